#include "trace/timeline/lanes.h"

#include "support/vector.h"

#include <stdlib.h>

static bool heap_push(na_lane_heap *heap, int64_t key, uint32_t lane)
{
    if (!NA_RESERVE(heap->entries, heap->capacity, heap->count + 1))
        return false;
    size_t at = heap->count++;
    for (; at && heap->entries[(at - 1) / 2].key > key; at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = (na_lane_entry){key, lane};
    return true;
}

static uint32_t heap_pop(na_lane_heap *heap)
{
    na_lane_entry *entries = heap->entries;
    uint32_t least = entries[0].lane;
    na_lane_entry last = entries[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        if (child + 1 < heap->count && entries[child + 1].key < entries[child].key)
            child++;
        if (entries[child].key >= last.key)
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return least;
}

bool na_lanes_place(na_lanes *lanes, int64_t start, int64_t end, uint32_t *lane)
{
    while (lanes->busy.count && lanes->busy.entries[0].key <= start) {
        uint32_t freed = heap_pop(&lanes->busy);
        if (!heap_push(&lanes->idle, freed, freed))
            return false;
    }
    if (lanes->idle.count) {
        *lane = heap_pop(&lanes->idle);
    } else {
        if (!NA_RESERVE(lanes->sizes, lanes->capacity, lanes->count + 1))
            return false;
        *lane = (uint32_t)lanes->count++;
        lanes->sizes[*lane] = 0;
    }
    lanes->sizes[*lane]++;
    return heap_push(&lanes->busy, end, *lane);
}

void na_lanes_free(na_lanes *lanes)
{
    free(lanes->busy.entries);
    free(lanes->idle.entries);
    free(lanes->sizes);
    *lanes = (na_lanes){0};
}
