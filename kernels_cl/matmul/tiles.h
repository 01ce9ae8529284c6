// The tunables that tiled.h and serial.h share.
#pragma once

#ifndef TILE_M
#define TILE_M 64  // rows that a group makes
#endif
#ifndef TILE_N
#define TILE_N 64  // columns that a group makes
#endif
#ifndef TILE_K
#define TILE_K 16  // values of k in a slice: a multiple of 4
#endif
#ifndef ITEM_M
#define ITEM_M 4  // rows that an item makes: a multiple of 4, except in serial.h
#endif
#ifndef ITEM_N
#define ITEM_N 4  // columns that an item makes: a multiple of VEC
#endif
#ifndef VEC
#define VEC 4  // columns in a vector: 1, 2, 4, 8 or 16. From 4, global memory is read in fours where it is aligned
#endif
