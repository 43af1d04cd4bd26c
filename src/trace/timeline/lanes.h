/* lanes.h: gives each interval the lowest lane that is free when it starts.
 *
 * A zeroed na_lanes is empty. Intervals must come in order of start. */
#ifndef NA_LANES_H
#define NA_LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t key;
    uint32_t lane;
} na_lane_entry;

typedef struct {
    na_lane_entry *entries; /* a binary heap, the least key first */
    size_t count, capacity;
} na_lane_heap;

typedef struct {
    na_lane_heap busy; /* keyed by when the lane comes free */
    na_lane_heap idle; /* keyed by lane */
    uint32_t *sizes;   /* how many intervals each lane holds */
    size_t count, capacity;
} na_lanes;

/* Stores the interval's lane. Returns false when memory runs out. */
bool na_lanes_place(na_lanes *lanes, int64_t start, int64_t end, uint32_t *lane);

void na_lanes_free(na_lanes *lanes);

#endif
