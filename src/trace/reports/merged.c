#include "trace/reports/merged.h"

#include "support/vector.h"
#include "trace/gpu/stretch.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_HELD_NS = 10000000 /* twice Python's switch interval */
};

static bool add(na_intervals *list, int64_t start, int64_t end, int64_t id)
{
    if (!NA_RESERVE(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count++] = (na_interval){start, end, id};
    return true;
}

/* A sweep through one thread. Both stacks hold open ranges, with their indexes as ids. */
typedef struct {
    const na_trace *trace;
    na_intervals own, merged, *clipped;
} clipper;

/* A `record_function` block belongs between the calls that open and close it, however short its
 * body is. An operator crosses a call only as far as the clocks differ, and keeps its larger part.
 */
static bool goes_inside(const clipper *self, const na_interval *merged, int64_t inside_ns)
{
    const na_label *label = &self->trace->labels[self->trace->ranges[merged->id].label];
    return inside_ns > merged->end - merged->start - inside_ns &&
           strcmp(na_trace_text(self->trace, label->category), "annotation") != 0;
}

static bool finish(const clipper *self, const na_interval *merged)
{
    const na_range *stored = &self->trace->ranges[merged->id];
    return (merged->start == stored->start && merged->end == stored->end) ||
           add(self->clipped, merged->start, merged->end, stored->row);
}

static bool close_until(clipper *self, int64_t time)
{
    while (self->own.count && self->own.items[self->own.count - 1].end <= time)
        self->own.count--;
    while (self->merged.count && self->merged.items[self->merged.count - 1].end <= time)
        if (!finish(self, &self->merged.items[--self->merged.count]))
            return false;
    return true;
}

/* Deals with the calls that a merged range starts in and outlasts. */
static void clip_start(const clipper *self, na_interval *merged)
{
    for (size_t at = self->own.count; at-- > 0 && self->own.items[at].end < merged->end;) {
        int64_t end = na_later(self->own.items[at].end, merged->start);
        if (goes_inside(self, merged, end - merged->start))
            merged->end = end;
        else
            merged->start = end;
    }
}

/* Deals with the open merged ranges that end inside a call. */
static void clip_ends(const clipper *self, const na_range *call)
{
    for (size_t at = self->merged.count; at-- > 0 && self->merged.items[at].end < call->end;) {
        na_interval *merged = &self->merged.items[at];
        if (merged->end <= call->start || merged->start >= call->start)
            continue;
        if (goes_inside(self, merged, merged->end - call->start))
            merged->start = call->start;
        else
            merged->end = call->start;
    }
}

bool na_clip_merged(const na_trace *trace, int64_t last_own_row, na_intervals *clipped)
{
    clipper self = {.trace = trace, .clipped = clipped};
    bool fits = true;
    for (size_t thread = 0; fits && thread < trace->thread_count; thread++) {
        na_slice ranges = trace->threads[thread].ranges;
        for (uint32_t i = ranges.first; fits && i < ranges.first + ranges.count; i++) {
            const na_range *range = &trace->ranges[i];
            bool is_own = range->row <= last_own_row;
            fits = close_until(&self, range->start) &&
                   add(is_own ? &self.own : &self.merged, range->start, range->end, i);
            if (is_own)
                clip_ends(&self, range);
            else if (fits)
                clip_start(&self, &self.merged.items[self.merged.count - 1]);
        }
        fits = fits && close_until(&self, INT64_MAX);
    }
    free(self.own.items);
    free(self.merged.items);
    return fits;
}

static bool add_held(const na_trace *trace, uint32_t thread, const na_range *pause,
                     na_intervals *held)
{
    for (na_stretch at = na_stretch_at(trace, thread, pause->start); at.start < pause->end;
         na_stretch_next(&at)) {
        int64_t start = na_later(at.start, pause->start), end = na_earlier(at.end, pause->end);
        if (at.range != NA_NONE && end - start >= LEAST_HELD_NS &&
            !add(held, start, end, (int64_t)trace->threads[thread].global_id))
            return false;
    }
    return true;
}

static bool add_pause(const na_trace *trace, uint32_t range, na_intervals *pauses,
                      na_intervals *held)
{
    const na_range *pause = &trace->ranges[range];
    uint32_t owner = na_trace_thread_of(trace, range);
    na_slice threads = trace->processes[trace->threads[owner].process].threads;
    for (uint32_t thread = threads.first; thread < threads.first + threads.count; thread++)
        if (thread != owner && !add_held(trace, thread, pause, held))
            return false;
    return add(pauses, pause->start, pause->end, (int64_t)trace->threads[owner].global_id);
}

bool na_find_pauses(const na_trace *trace, const char *name, na_intervals *pauses,
                    na_intervals *held)
{
    for (uint32_t label = 0; label < trace->label_count; label++) {
        if (strcmp(na_trace_text(trace, trace->labels[label].name), name) != 0)
            continue;
        for (uint32_t i = 0; i < trace->range_count; i++)
            if (trace->ranges[i].label == label && !add_pause(trace, i, pauses, held))
                return false;
    }
    return true;
}
