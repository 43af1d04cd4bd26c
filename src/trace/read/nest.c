/* Puts each thread's ranges in order, and finds their parents in one sweep. */
#include "trace/model/nester.h"
#include "trace/model/sort.h"
#include "trace/read/reader.h"

NA_DEFINE_SORT(sort_ranges, na_range, na_range_precedes)

enum {
    RANGES_PER_WORKER = 50000
};

typedef struct {
    na_reader *reader;
    atomic_size_t next_thread;
} shared_work;

/* The first cut of `process` at or after `time`, or one of a later process, or the end. */
static size_t search_cuts(const na_reader *reader, uint32_t process, int64_t time)
{
    size_t low = 0, high = reader->cut_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const na_cut *cut = &reader->cuts[middle];
        if (cut->process != process ? cut->process < process : cut->time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t na_end_after_cuts(const na_reader *reader, uint32_t process, const na_range *range)
{
    for (size_t at = search_cuts(reader, process, range->start); at < reader->cut_count; at++) {
        const na_cut *cut = &reader->cuts[at];
        if (cut->process != process || cut->time >= range->end)
            break;
        if (!cut->automatic_only || reader->trace->labels[range->label].automatic)
            return cut->time;
    }
    return range->end;
}

/* Takes ranges in order of start. Returns true if it moved an end. */
static bool apply_cuts(const na_reader *reader, uint32_t process, na_range *ranges, size_t count)
{
    /* The next cut that applies to other ranges, and the next that applies to automatic ones. */
    size_t next[2], last = search_cuts(reader, process, INT64_MAX);
    next[0] = next[1] = search_cuts(reader, process, ranges[0].start);
    bool moved = false;
    for (size_t i = 0; i < count && (next[0] < last || next[1] < last); i++) {
        na_range *range = &ranges[i];
        bool automatic = reader->trace->labels[range->label].automatic;
        size_t at = next[automatic];
        while (at < last && (reader->cuts[at].time < range->start ||
                             (reader->cuts[at].automatic_only && !automatic)))
            at++;
        next[automatic] = at;
        if (at < last &&
            (reader->cuts[at].time <= range->end || range->flags & NA_RANGE_CLOSED_BY_NSYS)) {
            moved |= reader->cuts[at].time != range->end;
            range->end = reader->cuts[at].time;
            range->flags = (range->flags | NA_RANGE_CUT) & ~NA_RANGE_CLOSED_BY_NSYS;
        }
    }
    return moved;
}

/* Sorts before it moves ends, and stably afterwards: ranges that become identical keep their order.
 */
static int put_in_order(const na_reader *reader, const na_thread *thread, na_slice slice)
{
    if (slice.count == 0)
        return 0;
    na_range *ranges = &reader->trace->ranges[slice.first];
    int error = sort_ranges(ranges, slice.count, reader->job);
    if (error)
        return error;
    bool moved = apply_cuts(reader, thread->process, ranges, slice.count);
    for (size_t i = 0; reader->trace->spans.count && i < slice.count; i++) {
        int64_t start = ranges[i].start;
        na_clip(reader->trace, &ranges[i].start, &ranges[i].end);
        if (ranges[i].start > start && reader->trace->spans_are_calls)
            ranges[i].flags |= NA_RANGE_BEGAN_BEFORE;
        moved = true;
    }
    return moved ? sort_ranges(ranges, slice.count, reader->job) : 0;
}

/* One nester for each domain of a thread, or just the first when domains are ignored. */
typedef struct {
    na_keys domains;
    na_nester *nesters;
    size_t count, capacity;
} nester_set;

static na_nester *nester_for(nester_set *set, uint64_t domain)
{
    uint32_t number;
    if (!NA_RESERVE(set->nesters, set->capacity, set->count + 1) ||
        !na_keys_add(&set->domains, &domain, 1, &number))
        return NULL;
    if (number == set->count)
        set->nesters[set->count++] = (na_nester){0};
    return &set->nesters[number];
}

static bool follows_its_parent(const na_range *ranges, uint32_t index, uint32_t parent)
{
    uint32_t ancestor = index - 1;
    while (ancestor != NA_NONE && ancestor > parent)
        ancestor = ranges[ancestor].parent;
    return ancestor == parent;
}

static int find_parents(const na_reader *reader, na_thread *thread, nester_set *set)
{
    na_range *ranges = reader->trace->ranges;
    bool preorder = true, per_domain = reader->options->per_domain;
    na_nester *nester = nester_for(set, 0);
    for (uint32_t done = 0, i = thread->ranges.first; done < thread->ranges.count; done++, i++) {
        if (per_domain)
            nester = nester_for(set, reader->trace->labels[ranges[i].label].domain);
        uint32_t parent, depth;
        int error = nester ? na_nester_add(nester, &ranges[i], i, &parent, &depth) : ENOMEM;
        if (error)
            return error;
        if (NA_UNLIKELY(depth > NA_DEPTH_LIMIT))
            return NA_TOO_DEEP;
        ranges[i].parent = parent;
        ranges[i].depth = depth;
        preorder = preorder && (parent == NA_NONE || follows_its_parent(ranges, i, parent));
        if (!na_job_tick(reader->job, done))
            return ECANCELED;
    }
    thread->preorder = preorder;
    return 0;
}

static int place_calls(const na_reader *reader, const na_thread *thread)
{
    const na_range *ranges = reader->trace->ranges;
    uint32_t next = thread->ranges.first, last = next + thread->ranges.count;
    na_nester nester = {0};
    int error = 0;
    for (uint32_t i = 0; !error && i < thread->calls.count; i++) {
        na_call *call = &reader->trace->calls[thread->calls.first + i];
        for (uint32_t parent, depth; !error && next < last && ranges[next].start <= call->start;
             next++)
            error = na_nester_add(&nester, &ranges[next], next, &parent, &depth);
        size_t containing = na_nester_containing(&nester, call->start, call->end);
        call->range = containing ? nester.open[containing - 1].index : NA_NONE;
    }
    na_nester_free(&nester);
    return error;
}

static int nest_thread(const na_reader *reader, na_thread *thread)
{
    nester_set set = {0};
    int error = put_in_order(reader, thread, thread->ranges);
    if (!error)
        error = put_in_order(reader, thread, thread->start_end);
    if (!error)
        error = find_parents(reader, thread, &set);
    for (size_t i = 0; i < set.count; i++)
        na_nester_free(&set.nesters[i]);
    free(set.nesters);
    na_keys_free(&set.domains);
    return error ? error : place_calls(reader, thread);
}

static int nest_share(void *context, size_t worker)
{
    (void)worker;
    shared_work *work = context;
    na_trace *trace = work->reader->trace;
    int error = 0;
    for (size_t i; !error && (i = work->next_thread++) < trace->thread_count;)
        error = nest_thread(work->reader, &trace->threads[i]);
    return error;
}

/* A range that a cut has ended has its true end, so only the others are worth a note. */
static size_t count_repaired(const na_trace *trace)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->range_count; i++)
        count += (trace->ranges[i].flags & NA_RANGE_CLOSED_BY_NSYS) != 0;
    return count;
}

int na_nest_ranges(na_reader *reader)
{
    const na_trace *trace = reader->trace;
    na_job_stage(reader->job, "Nesting", trace->range_count);
    shared_work work = {.reader = reader};
    size_t workers =
        trace->thread_count > 1 ? na_job_workers(trace->range_count, RANGES_PER_WORKER) : 1;
    int error = na_job_parallel(reader->job, workers, nest_share, &work);
    if (reader->outcome->repaired)
        reader->outcome->repaired = count_repaired(trace);
    return error;
}
