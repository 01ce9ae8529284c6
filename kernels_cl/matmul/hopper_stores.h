// Writes a tile's sums. Part of hopper.h.
//
// A team of warps cuts its sums into boxes, whose rows are 128 bytes if they can be, and puts as many at a time as
// there is room for in its own part of local memory. The copy engine takes them from there, while the team goes on.
// If the rows of out aren't aligned for the engine, the warps do that, with neighbouring lanes on neighbouring columns.
#pragma once

#define ENGINE_STORES (OUT_ALIGNMENT == 16)

// A team is one warp, whose part is cut across its columns. If TURNED, it is several, and theirs is cut down its rows.
#define TEAM (TURNED ? 128 / (WARP_N * RESULT_BYTES) : 1)
#define TEAMS (MULTIPLYING_WARPS / TEAM)
#define BOX_ROWS (TURNED ? PANEL_WIDTH(WARP_M * RESULT_BYTES) / RESULT_BYTES : WARP_M)
#define BOX_ROW_BYTES PANEL_WIDTH(TEAM * WARP_N * RESULT_BYTES)
#define BOX_COLUMNS (BOX_ROW_BYTES / RESULT_BYTES)
#define BOX_BYTES (BOX_ROWS * BOX_ROW_BYTES)
#define BOXES (TEAM * WARP_M * WARP_N * RESULT_BYTES / BOX_BYTES)
#define BOX_PAIRS (LANE_SUMS / 2 / BOXES)

// The boxes get what the ring leaves of a compute unit's local memory.
#define SPARE_BYTES ((RESIDENT == 1 ? 226 : 112) * 1024 - RING_BARRIER_BYTES - RING_BYTES)
#define BOXES_THAT_FIT (SPARE_BYTES / (TEAMS * BOX_BYTES))
#define BOXES_AT_ONCE (BOXES_THAT_FIT < BOXES ? BOXES_THAT_FIT : BOXES)
#define STAGING_BYTES (TEAMS * BOXES_AT_ONCE * BOX_BYTES)

#if BOXES_AT_ONCE < 1
#error unsupported: the ring leaves no local memory for the results
#endif

INLINE void make_out_map(__global TensorMap *map, uint staging, Output output, uint batches) {
    Boxes boxes = {output.first, output.n, output.m, batches, (ulong)output.n * RESULT_BYTES,
                   RESULT_BYTES, BOX_COLUMNS, BOX_ROWS, true};
    if (ENGINE_STORES) make_tensor_map(map, staging, boxes);
}

INLINE void meet_in_team(uint team) {
    if (TEAM == 1) meet_in_warp();
    else asm volatile("bar.sync %0, %1;" : : "r"(1 + team), "n"(32 * TEAM) : "memory");
}

// `corner` is that of the team's part.
INLINE Corner corner_of_box(uint3 corner, uint box) {
    return (Corner){corner.y + !TURNED * box * BOX_COLUMNS, corner.x + TURNED * box * BOX_ROWS, corner.z};
}

INLINE uint place_in_box(uint row, uint column) {
    return swizzled(row * BOX_ROW_BYTES + column * RESULT_BYTES, BOX_ROW_BYTES);
}

#if RESULT_BYTES == 4

// `member` is the warp's number in its team.
INLINE void stage_box(Output output, const sum *sums, uint to, uint first_column, uint member) {
    UNROLL for (int pair = 0; pair < BOX_PAIRS; pair++) {
        uint2 at = place_of_pair(pair) + (uint2)(0, member * WARP_N);
        uint2 bits = results_of(output, four_of(sums, pair / 2), pair % 2, first_column + at.y);
        store_local_pair(to + place_in_box(at.x, at.y), bits);
    }
}

#else

#if TURNED
#define STORE_MATRICES "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16"
#else
#define STORE_MATRICES "stmatrix.sync.aligned.m8n8.x4.shared.b16"
#endif

// Four pairs of each lane make a square of 16, as four matrices of 8. Each lane gives the address of one of their rows.
INLINE void stage_box(Output output, const sum *sums, uint to, uint first_column, uint member) {
    UNROLL for (int square = 0; square < BOX_PAIRS / 4; square++, sums += 8) {
        uint bits[4];
        UNROLL for (int i = 0; i < 4; i++) bits[i] = round_pair((float2)(sums[2 * i], sums[2 * i + 1]) * output.alpha);
        uint far = 16 * square + LANE / 16 * 8, near = LANE / 8 % 2 * 8;
        uint place = place_in_box((TURNED ? far : near) + LANE % 8, TURNED ? member * WARP_N + near : far);
        asm volatile("//sm_90a " STORE_MATRICES " [%0], {%1, %2, %3, %4};"
                     : : "r"(to + place), "r"(bits[0]), "r"(bits[1]), "r"(bits[2]), "r"(bits[3]) : "memory");
    }
}

#endif

// Each member takes its share of the rows. A lane moves 4 bytes at a time, or 2 if the rows are of an odd length.
INLINE void copy_box(Output output, Corner at, uint from, uint member) {
    const uint bytes = OUT_ALIGNMENT < 4 ? 2 : 4, lanes_across = min(BOX_ROW_BYTES / bytes, 32u);
    const uint rows_at_once = 32 / lanes_across, elements = bytes / RESULT_BYTES, share = BOX_ROWS / TEAM;
    UNROLL for (uint first = 0; first < BOX_COLUMNS; first += lanes_across * elements) {
        uint row = member * share + LANE / lanes_across, column = first + LANE % lanes_across * elements;
        int rows = at.column + column < output.n ? output.m - at.row : 0;
        __global result *to = address_in(output, at.matrix, at.row + row, at.column + column);
        uint words[BOX_ROWS / TEAM];
        UNROLL for (uint i = 0; i < share; i += rows_at_once) {
            uint place = from + place_in_box(row + i, column);
            words[i] = bytes == 2 ? load_local_short(place) : load_local_word(place);
        }
        UNROLL for (uint i = 0; i < share; i += rows_at_once, to += (size_t)rows_at_once * output.n) {
            if ((int)(row + i) < rows && bytes == 2) *(__global ushort *)to = words[i];
            if ((int)(row + i) < rows && bytes == 4) *(__global uint *)to = words[i];
        }
    }
}

// `corner` is that of the warp's part.
INLINE void store_sums(Output output, __global const TensorMap *map, const sum *sums, uint staging, uint3 corner,
                       uint warp) {
    uint team = warp / TEAM, member = warp % TEAM;
    corner.y -= member * WARP_N;
    staging += team * BOXES_AT_ONCE * BOX_BYTES;
    UNROLL for (int first = 0; first < BOXES; first += BOXES_AT_ONCE) {
        const int end = first + BOXES_AT_ONCE < BOXES ? first + BOXES_AT_ONCE : BOXES;
        AWAIT_STORES_READING(0);
        meet_in_team(team);
        UNROLL for (int i = 0, box = first; i < BOXES_AT_ONCE; i++, box++) {
            uint column = corner_of_box(corner, box).column;
            if (box < end) stage_box(output, sums + 2 * box * BOX_PAIRS, staging + i * BOX_BYTES, column, member);
        }
        if (ENGINE_STORES) publish_local_writes();
        meet_in_team(team);
        if (!ENGINE_STORES) {
            _Pragma("unroll 1") for (int box = first; box < end; box++)
                copy_box(output, corner_of_box(corner, box), staging + (box - first) * BOX_BYTES, member);
        } else if (member == 0 && is_elected()) {
            for (int box = first; box < end; box++) {
                Corner at = corner_of_box(corner, box);
                if (at.row < output.m && at.column < output.n) store_box(map, at, staging + (box - first) * BOX_BYTES);
            }
            close_stores();
        }
    }
}
