// Which elements a work-item takes, where they lie, and the loading of its updates. Part of scatter.cl.
//
// A piece is the consecutive elements that a work-group takes, dealt out in turn. With ITEMS = 2 and a work-group of 4:
//
//   elements   x x x x x x x x | x x ...
//   item       0 1 2 3 0 1 2 3 | 0 1
#pragma once

#include "geometry.h"
#include "loads.h"

#define FOR_PIECE(piece, k, number)                                                                        \
    UNROLL for (uint k = 0, number = (piece) * get_local_size(0) * ITEMS + get_local_id(0); k < ITEMS; k++, \
                number += get_local_size(0))
#define FOR_ITEMS(k, number) FOR_PIECE(get_group_id(0), k, number)

// A number past the end gets the last element's coordinates, so that loads need no branch.
INLINE void locate(int at[WB_MAX_RANK], uint number, uint count, const int *size, const Divisor *by) {
    number = min(number, count - 1);
    UNROLL for (int axis = LAST_AXIS; axis >= 0; axis--) {
        uint rest = axis > FIRST_AXIS ? quotient(number, by[axis]) : 0;
        at[axis] = axis >= FIRST_AXIS ? number - rest * size[axis] : 0;
        number = rest;
    }
}

// Updates go into y if IN_PLACE, else into the totals.
#if IN_PLACE
#define TARGETS y
#else
#define TARGETS totals
#endif

// An update's offsets in the indices and in the updates, and that of its target for the index 0.
typedef struct {
    int index, update, first_target;
} Place;

INLINE Place place_of(const Geometry *g, uint number) {
    int at[WB_MAX_RANK];
    locate(at, number, g->update_count, g->indices.size, g->by_index_size);
    Place place = {wb_offset(g->indices, at), wb_offset(g->updates, at)};
    UNROLL for (int axis = FIRST_AXIS; axis <= LAST_AXIS; axis++) at[axis] = axis == g->axis ? 0 : at[axis];
    place.first_target = wb_offset(g->TARGETS, at);
    return place;
}

INLINE Place plain_place_of(const Geometry *g, uint number) {
    number = min(number, g->update_count - 1u);
    uint row = quotient(number, g->by_pitch), slab = quotient(row, g->by_index_axis_size);
    return (Place){number, number, number + (slab * g->axis_size - row) * g->axis_pitch.TARGETS};
}

#define TARGET_OF(place, index, g) ((place).first_target + (int)(index) * (g)->axis_pitch.TARGETS)

typedef struct {
    int target, offset;  // in the targets, or -1 for none; and in the updates
    element value;
} Update;

INLINE void load_updates(Update *own, uint piece, Tensors tensors, const Geometry *g, bool last_reading) {
    Place places[ITEMS];
    if (g->plain) FOR_PIECE(piece, k, number) places[k] = plain_place_of(g, number);
    else FOR_PIECE(piece, k, number) places[k] = place_of(g, number);
    index_number chosen[ITEMS];
    UNROLL for (int k = 0; k < ITEMS; k++) {
        chosen[k] = load_index_once(tensors.indices + places[k].index, last_reading && g->streams);
        own[k].offset = places[k].update;
        if (last_reading) own[k].value = load_element_once(tensors.updates + own[k].offset, g->streams);
    }
    FOR_PIECE(piece, k, number) {
        bool wanted = resolve(&chosen[k], g->axis_size) & (number < g->update_count);
        own[k].target = wanted ? TARGET_OF(places[k], chosen[k], g) : -1;
    }
}
