// What every max pooling kernel shares: the window, the sizes, and where each plane of NCHW lies.
//
// YOLO's SPPF block pools 5x5 three times in a row, and each image of its output holds four slots of C planes:
//
//   | x | pool(x) | pool(pool(x)) | pool(pool(pool(x))) |
//
// Fused, one launch writes them all. Otherwise launch number `step` pools slot `step` into the next.
#pragma once

#ifndef WINDOW_H
#define WINDOW_H 5  // the window's rows and columns,
#define WINDOW_W 5
#define STRIDE_H 1  // the distance from one window to the next,
#define STRIDE_W 1
#define PAD_TOP 2  // and how far the first begins outside the image
#define PAD_LEFT 2
#endif
#ifndef GENERAL
#define GENERAL 0  // 1: the path for any window
#endif
#ifndef SEPARABLE
#define SEPARABLE 1  // 1: a maximum across, then one down: 8 comparisons for 5x5; 0: all 24 at once
#endif
#ifndef SPPF
#define SPPF 0  // 1: the output is the SPPF block's
#endif
#ifndef FUSED
#define FUSED 0  // 1: the block's three poolings in one pass
#endif

#define LEVELS (FUSED ? 3 : 1)
#define SPPF_SLOTS 4
#define RADIUS 2  // of the 5x5 window

typedef struct {
    int planes, channels, height, width, out_height, out_width, step;
    int pitch, scratch_rows;  // of a thread's scratch, on a CPU
} Sizes;

// Elements ahead of a plane of an SPPF output. The plane's next slot is `channels` planes further on.
INLINE size_t slot_start(Sizes sizes, int plane, int slot) {
    size_t image = plane / sizes.channels;
    return (plane + (image * (SPPF_SLOTS - 1) + slot) * sizes.channels) * sizes.height * sizes.width;
}

INLINE size_t input_start(Sizes sizes, int plane) {
    if (SPPF && !FUSED && sizes.step) return slot_start(sizes, plane, sizes.step);
    return (size_t)plane * sizes.height * sizes.width;
}

// `level` counts this launch's poolings from 0.
INLINE size_t output_start(Sizes sizes, int plane, int level) {
    if (SPPF) return slot_start(sizes, plane, sizes.step + level + 1);
    return (size_t)plane * sizes.out_height * sizes.out_width;
}

INLINE bool copies_input(Sizes sizes) { return SPPF && (FUSED || sizes.step == 0); }
