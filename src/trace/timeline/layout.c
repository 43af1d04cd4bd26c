#include "trace/timeline/layout.h"

#include "support/vector.h"
#include "trace/timeline/lanes.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    na_layout *layout;
    na_job *job;
    int64_t *open_ends; /* of the items on the stack being built */
    uint32_t *loose;    /* items that wait to be spread over lanes */
    size_t open_capacity, loose_count, loose_capacity;
} builder;

/* Makes a track of the next `count` places in the layout's items. */
static bool add_track(na_layout *layout, na_track track, uint32_t count)
{
    if (!NA_RESERVE(layout->tracks, layout->track_capacity, layout->track_count + 1))
        return false;
    track.items = (na_slice){(uint32_t)layout->item_count, count};
    layout->tracks[layout->track_count++] = track;
    layout->item_count += count;
    return true;
}

static bool add_loose(builder *self, size_t number)
{
    if (!NA_RESERVE(self->loose, self->loose_capacity, self->loose_count + 1))
        return false;
    self->loose[self->loose_count++] = (uint32_t)number;
    return true;
}

/* Stores each loose item's lane in `lane_of`, and adds a track like `like` for each lane. */
static bool fill_lanes(builder *self, na_track like, uint32_t *lane_of, na_lanes *lanes)
{
    na_layout *layout = self->layout;
    for (size_t i = 0; i < self->loose_count; i++) {
        na_item item = na_item_numbered(layout->trace, self->loose[i]);
        if (!na_lanes_place(lanes, item.start, item.end, &lane_of[i]))
            return false;
    }
    size_t first_track = layout->track_count;
    for (like.lane = 0; like.lane < lanes->count; like.lane++) {
        if (!add_track(layout, like, lanes->sizes[like.lane]))
            return false;
    }
    for (size_t i = self->loose_count; i-- > 0;) {
        const na_track *track = &layout->tracks[first_track + lane_of[i]];
        layout->items[track->items.first + --lanes->sizes[lane_of[i]]] = self->loose[i];
    }
    return true;
}

/* Moves the loose items, which are in order of start, to as few lanes as they need. */
static int spread_loose(builder *self, na_track like, na_track_kind kind)
{
    if (self->loose_count == 0)
        return 0;
    like.kind = kind;
    na_lanes lanes = {0};
    uint32_t *lane_of = malloc(self->loose_count * sizeof *lane_of);
    bool done = lane_of && fill_lanes(self, like, lane_of, &lanes);
    free(lane_of);
    na_lanes_free(&lanes);
    size_t count = self->loose_count;
    self->loose_count = 0;
    if (!done)
        return ENOMEM;
    return na_job_advance(self->job, count) ? 0 : ECANCELED;
}

/* Takes the next of a thread's ranges and calls in nesting order. NA_NONE when both are spent. */
NA_INLINE uint32_t take_next(const na_trace *trace, na_slice *ranges, na_slice *calls)
{
    while (calls->count && trace->calls[calls->first].repeat)
        *calls = (na_slice){calls->first + 1, calls->count - 1};
    bool call_first = calls->count > 0;
    if (call_first && ranges->count) {
        const na_call *call = &trace->calls[calls->first];
        const na_range *range = &trace->ranges[ranges->first];
        call_first =
            call->start != range->start ? call->start < range->start : call->end > range->end;
    }
    na_slice *source = call_first ? calls : ranges;
    if (source->count == 0)
        return NA_NONE;
    source->count--;
    return source->first++ + (call_first ? (uint32_t)trace->range_count : 0);
}

/* Adds the nested track of a thread, and leaves what does not nest as loose items. */
static int add_stack(builder *self, na_track track, na_slice ranges, na_slice calls)
{
    na_layout *layout = self->layout;
    size_t depth = 0;
    uint32_t count = 0;
    for (uint32_t number; (number = take_next(layout->trace, &ranges, &calls)) != NA_NONE;) {
        na_item item = na_item_numbered(layout->trace, number);
        while (depth && na_ends_before(self->open_ends[depth - 1], &item))
            depth--;
        if (depth && self->open_ends[depth - 1] < item.end) {
            if (!add_loose(self, number))
                return ENOMEM;
            continue;
        }
        if (!NA_RESERVE(self->open_ends, self->open_capacity, depth + 1))
            return ENOMEM;
        self->open_ends[depth++] = item.end;
        layout->items[layout->item_count + count] = number;
        if (!na_job_tick(self->job, count++))
            return ECANCELED;
    }
    return count == 0 || add_track(layout, track, count) ? 0 : ENOMEM;
}

static int add_lanes(builder *self, na_track like, na_track_kind kind, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!add_loose(self, first + i))
            return ENOMEM;
    }
    return spread_loose(self, like, kind);
}

static int add_thread(builder *self, uint32_t index, bool with_cuda)
{
    const na_trace *trace = self->layout->trace;
    const na_thread *thread = &trace->threads[index];
    na_track like = {.kind = NA_TRACK_STACK, .process = thread->process, .thread = index};
    size_t first_mark =
        trace->range_count + trace->call_count + trace->gpu_op_count + thread->marks.first;
    int error = add_stack(self, like, thread->ranges, with_cuda ? thread->calls : (na_slice){0});
    if (!error)
        error = spread_loose(self, like, NA_TRACK_OVERLAP);
    if (!error)
        error = add_lanes(self, like, NA_TRACK_START_END, thread->start_end.first,
                          thread->start_end.count);
    return error ? error : add_lanes(self, like, NA_TRACK_MARKS, first_mark, thread->marks.count);
}

/* The bytes that tell streams apart come first, and then the place in time. */
typedef struct {
    uint32_t process, device, stream, op;
} stream_key;

static int compare_keys(const void *left, const void *right)
{
    const stream_key *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->stream != b->stream)
        return a->stream < b->stream ? -1 : 1;
    return (a->op > b->op) - (a->op < b->op);
}

static int add_streams(builder *self)
{
    const na_trace *trace = self->layout->trace;
    size_t count = trace->gpu_op_count;
    stream_key *keys = malloc((count + 1) * sizeof *keys);
    if (!keys)
        return ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const na_gpu_op *op = &trace->gpu_ops[i];
        keys[i] = (stream_key){op->process, op->device, op->stream, (uint32_t)i};
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    int error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        na_track like = {.process = keys[i].process, .thread = NA_NONE};
        if (!add_loose(self, trace->range_count + trace->call_count + keys[i].op))
            error = ENOMEM;
        else if (i + 1 == count || memcmp(&keys[i], &keys[i + 1], offsetof(stream_key, op)) != 0)
            error = spread_loose(self, like, NA_TRACK_STREAM);
    }
    free(keys);
    return error;
}

int na_layout_build(na_layout *layout, const na_trace *trace, bool with_cuda, na_job *job)
{
    *layout = (na_layout){.trace = trace};
    size_t total = trace->range_count + trace->call_count + trace->gpu_op_count + trace->mark_count;
    if (total >= NA_NONE)
        return EOVERFLOW;
    layout->items = malloc((total + 1) * sizeof *layout->items);
    if (!layout->items)
        return ENOMEM;
    na_job_stage(job, "Laying out", total);
    builder self = {.layout = layout, .job = job};
    int error = 0;
    for (uint32_t thread = 0; thread < trace->thread_count && !error; thread++)
        error = add_thread(&self, thread, with_cuda);
    if (!error && with_cuda)
        error = add_streams(&self);
    free(self.open_ends);
    free(self.loose);
    return error;
}

void na_layout_free(na_layout *layout)
{
    free(layout->tracks);
    free(layout->items);
    *layout = (na_layout){0};
}

void na_track_put_title(na_output *out, const na_layout *layout, const na_track *track)
{
    static const char *const suffixes[] = {
        [NA_TRACK_STACK] = "",
        [NA_TRACK_OVERLAP] = " (overlapping)",
        [NA_TRACK_START_END] = " (start/end ranges)",
        [NA_TRACK_MARKS] = " (marks)",
    };
    const na_trace *trace = layout->trace;
    if (track->kind == NA_TRACK_STREAM) {
        na_put_text(out, "GPU ");
        na_put_integer(out, na_stream_first_op(layout, track)->device);
        na_put_text(out, " stream ");
        na_put_integer(out, na_stream_first_op(layout, track)->stream);
        return;
    }
    const na_thread *thread = &trace->threads[track->thread];
    na_put_text(out, thread->name ? na_trace_text(trace, thread->name) : "Thread");
    na_put_char(out, ' ');
    na_put_integer(out, thread->tid);
    na_put_text(out, suffixes[track->kind]);
}
