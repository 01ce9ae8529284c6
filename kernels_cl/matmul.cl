// out[b] = alpha * op(x[pairs[b].x]) op(y[pairs[b].y]), for f32, f16, bf16, and int8 with a scale for each column.
//
//   matmul/hopper.h   for NVIDIA's Hopper: its copy engine feeds wgmma or, in f32, plain multiply-adds
//   matmul/mma.h      for NVIDIA's tensor cores from sm_80, and for small products on Hopper: every type but f32
//   matmul/tiled.h    for any GPU: a work-group passes slices of both operands through local memory
//   matmul/serial.h   for CPUs: one work-item makes a whole tile
//   matmul/vector.h   for M = 1 or N = 1, and a few rows by a small matrix
//
// matmul/types.h has the types and the transposes.

#ifndef COPY_ENGINE
#define COPY_ENGINE 0  // 1: build hopper.h
#endif
#ifndef TENSOR_CORES
#define TENSOR_CORES 0  // 1: otherwise, build mma.h
#endif
#ifndef SERIAL
#define SERIAL 0  // 1: build serial.h
#endif

#if COPY_ENGINE
#include "matmul/hopper.h"
#elif TENSOR_CORES
#include "matmul/mma.h"
#elif defined(ONE_ROW)
#include "matmul/vector.h"
#elif SERIAL
#include "matmul/serial.h"
#else
#include "matmul/tiled.h"
#endif
