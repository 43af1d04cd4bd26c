/* layout.h: a trace arranged in tracks, on each of which items nest properly.
 *
 * Viewers cannot draw two items that overlap on one track unless one contains the other. So a
 * thread's push/pop ranges form one nested track, and whatever may overlap freely is spread over
 * lanes: tracks whose items follow one another.
 *
 * Ownership: a layout borrows its trace, and costs four bytes an item. */
#ifndef NA_LAYOUT_H
#define NA_LAYOUT_H

#include "support/compiler.h"
#include "trace/model/job.h"
#include "trace/model/output.h"
#include "trace/model/trace.h"

typedef enum {
    NA_TRACK_STACK,     /* a thread's push/pop ranges and CUDA calls: the only kind that nests */
    NA_TRACK_OVERLAP,   /* those of them that straddle the end of another */
    NA_TRACK_START_END, /* the start/end ranges that a thread began */
    NA_TRACK_MARKS,
    NA_TRACK_STREAM, /* the work of one GPU stream */
} na_track_kind;

typedef struct {
    na_track_kind kind;
    uint32_t process;
    uint32_t thread; /* NA_NONE for a stream */
    uint32_t lane;   /* the lanes of one thread or stream are consecutive tracks, from lane 0 */
    na_slice items;  /* in the layout's `items`; by start, then the longer first */
} na_track;

typedef struct {
    const na_trace *trace;
    na_track *tracks; /* threads in the trace's order, then streams by process, device and number */
    uint32_t *items;  /* numbers that count through ranges, calls, GPU work and marks */
    size_t track_count, track_capacity, item_count;
} na_layout;

typedef enum {
    NA_ITEM_RANGE,
    NA_ITEM_CALL,
    NA_ITEM_GPU,
    NA_ITEM_MARK,
} na_item_kind;

typedef struct {
    int64_t start, end;
    na_item_kind kind;
    uint32_t index; /* in the trace's array of that kind */
} na_item;

/* Fills `layout`, which the caller frees even on failure. Without `with_cuda` it leaves out CUDA
 * calls and GPU work. Returns 0, ENOMEM, EOVERFLOW or ECANCELED. */
int na_layout_build(na_layout *layout, const na_trace *trace, bool with_cuda, na_job *job);

void na_layout_free(na_layout *layout);

/* Writes a title such as `MainThread 4711 (marks)` or `GPU 0 stream 7`. Lanes share theirs. */
void na_track_put_title(na_output *out, const na_layout *layout, const na_track *track);

NA_INLINE na_item na_item_numbered(const na_trace *trace, uint32_t number)
{
    if (NA_LIKELY(number < trace->range_count)) {
        const na_range *range = &trace->ranges[number];
        return (na_item){range->start, range->end, NA_ITEM_RANGE, number};
    }
    number -= (uint32_t)trace->range_count;
    if (number < trace->call_count)
        return (na_item){trace->calls[number].start, trace->calls[number].end, NA_ITEM_CALL,
                         number};
    number -= (uint32_t)trace->call_count;
    if (number < trace->gpu_op_count)
        return (na_item){trace->gpu_ops[number].start, trace->gpu_ops[number].end, NA_ITEM_GPU,
                         number};
    number -= (uint32_t)trace->gpu_op_count;
    return (na_item){trace->marks[number].time, trace->marks[number].time, NA_ITEM_MARK, number};
}

static inline const na_gpu_op *na_stream_first_op(const na_layout *layout, const na_track *stream)
{
    na_item first = na_item_numbered(layout->trace, layout->items[stream->items.first]);
    return &layout->trace->gpu_ops[first.index];
}

/* True if an earlier item that ends at `end` is over when `item` starts, and cannot contain it. */
NA_INLINE bool na_ends_before(int64_t end, const na_item *item)
{
    return end <= item->start && end < item->end;
}

/* The label of a range or mark, else NULL. */
NA_INLINE const na_label *na_item_label(const na_trace *trace, const na_item *item)
{
    if (item->kind == NA_ITEM_RANGE)
        return &trace->labels[trace->ranges[item->index].label];
    return item->kind == NA_ITEM_MARK ? &trace->labels[trace->marks[item->index].label] : NULL;
}

/* For a kernel, its demangled name. */
NA_INLINE na_string na_item_name(const na_trace *trace, const na_item *item)
{
    if (item->kind == NA_ITEM_CALL)
        return trace->calls[item->index].name;
    if (item->kind == NA_ITEM_GPU)
        return trace->gpu_ops[item->index].name;
    return na_item_label(trace, item)->name;
}

#endif
