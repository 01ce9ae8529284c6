// Hopper's tensor copy engine (TMA): one work-item asks for a box of a matrix, and the hardware copies and swizzles it.
//
// The engine reads a matrix's shape from a tensor map, 128 bytes of global memory. OpenCL's host can't make one, since
// it doesn't know a buffer's address, so each work-group makes its own. What a box has past the matrix's edge is loaded
// as zeros, and is not stored. Addresses in local memory are 32-bit numbers. The includer defines INLINE.
#pragma once

#define TENSOR_MAP_BYTES 128

typedef struct {
    uchar opaque[TENSOR_MAP_BYTES];
} TensorMap;

// A stack of row-major matrices, and the box that one copy moves. Sizes are in elements.
typedef struct {
    __global const void *first;  // a multiple of 16
    uint columns, rows, matrices;
    ulong row_bytes;  // from one row to the next: a multiple of 16
    // Constants. A box is up to 256 each way. Rows of 32, 64 or 128 bytes can be swizzled, as wgmma expects them.
    uint element_bytes, box_columns, box_rows;
    bool swizzled;
} Boxes;

// Where a box starts.
typedef struct {
    int column, row, matrix;
} Corner;

#define SET_FIELD(field, draft, ...) \
    asm volatile("//sm_90a tensormap.replace.tile." field ";" : : "r"(draft), __VA_ARGS__ : "memory")
#define SET_CHOICE(name, draft, choice) SET_FIELD(name ".shared::cta.b1024.b32 [%0], %1", draft, "n"(choice))
#define SET_AXIS(draft, axis, size, box)                                                          \
    SET_FIELD("global_dim.shared::cta.b1024.b32 [%0], " #axis ", %1", draft, "r"((uint)(size))); \
    SET_FIELD("box_dim.shared::cta.b1024.b32 [%0], " #axis ", %1", draft, "r"((uint)(box)));     \
    SET_FIELD("element_stride.shared::cta.b1024.b32 [%0], " #axis ", %1", draft, "n"(1))

// Fields that are left at zero mean bytes, no swizzle, no interleaving, and zeros past the edge.
INLINE void draft_tensor_map(uint draft, Boxes boxes) {
    SET_FIELD("global_address.shared::cta.b1024.b64 [%0], %1", draft, "l"(boxes.first));
    SET_CHOICE("rank", draft, 3 - 1);
    SET_AXIS(draft, 0, boxes.columns, boxes.box_columns);
    SET_AXIS(draft, 1, boxes.rows, boxes.box_rows);
    SET_AXIS(draft, 2, boxes.matrices, 1);
    SET_FIELD("global_stride.shared::cta.b1024.b64 [%0], 0, %1", draft, "l"(boxes.row_bytes));
    SET_FIELD("global_stride.shared::cta.b1024.b64 [%0], 1, %1", draft, "l"(boxes.row_bytes * boxes.rows));
    if (boxes.element_bytes == 2) SET_CHOICE("elemtype", draft, 1);
    if (boxes.element_bytes == 4) SET_CHOICE("elemtype", draft, 2);
    uint swizzle_bytes = boxes.swizzled * boxes.box_columns * boxes.element_bytes;
    if (swizzle_bytes == 32) SET_CHOICE("swizzle_mode", draft, 1);
    if (swizzle_bytes == 64) SET_CHOICE("swizzle_mode", draft, 2);
    if (swizzle_bytes == 128) SET_CHOICE("swizzle_mode", draft, 3);
}

INLINE void meet_in_warp(void) { asm volatile("bar.warp.sync 0xffffffff;" : : : "memory"); }

// A whole warp makes a map, by way of 128 aligned bytes of local memory at `draft`. Other warps of the work-group may
// use the map after a barrier.
INLINE void make_tensor_map(__global TensorMap *map, uint draft, Boxes boxes) {
    uint lane = (uint)get_local_id(0) % 32;
    asm volatile("st.shared.u32 [%0], 0;" : : "r"(draft + 4 * lane) : "memory");
    meet_in_warp();
    if (lane == 0) draft_tensor_map(draft, boxes);
    meet_in_warp();
    asm volatile("//sm_90a tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
                 "[%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
                 : : "l"(map), "r"(draft) : "memory");
    // The fence only asks the engine to drop the map from its cache. This waits until it has.
    asm volatile("//sm_90a cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" : : : "memory");
}

// Whether this is the one lane that a converged warp chooses. The compiler then knows that copies aren't repeated.
INLINE bool is_elected(void) {
    uint elected;
    asm volatile("//sm_90a {.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

// Loads count their bytes, a box's zeros included, at the mbarrier `arrival`: see expect_bytes in ring.h.
// `to` is a multiple of 128, and of 8 rows if they are swizzled.
INLINE void load_box(uint to, __global const TensorMap *map, Corner at, uint arrival) {
    asm volatile("//sm_90a cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];"
                 : : "r"(to), "l"(map), "r"(at.column), "r"(at.row), "r"(at.matrix), "r"(arrival) : "memory");
}

// The engine and wgmma read local memory by another route than the one by which work-items write it. So each writer
// calls this, before it meets the work-item that starts the reading.
INLINE void publish_local_writes(void) { asm volatile("//sm_90a fence.proxy.async.shared::cta;" : : : "memory"); }

// Stores are closed in sets. A work-group must not end before they have read its local memory.
INLINE void store_box(__global const TensorMap *map, Corner at, uint from) {
    asm volatile("//sm_90a cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 : : "l"(map), "r"(at.column), "r"(at.row), "r"(at.matrix), "r"(from) : "memory");
}
INLINE void close_stores(void) { asm volatile("//sm_90a cp.async.bulk.commit_group;" : : : "memory"); }
#define AWAIT_STORES_READING(sets_left) \
    asm volatile("//sm_90a cp.async.bulk.wait_group.read %0;" : : "n"(sets_left) : "memory")
