/* The overlap filter of read.h. It comes last, since nsys names a kernel after the range around its
 * launch even where the filter drops both. */
#include "trace/model/sort.h"
#include "trace/read/reader.h"

typedef struct {
    const na_range *range;
    uint64_t global_id;
} instance;

static inline bool instance_precedes(const instance *a, const instance *b)
{
    return a->range->start != b->range->start ? a->range->start < b->range->start
                                              : a->range->row < b->range->row;
}
NA_DEFINE_SORT(sort_instances, instance, instance_precedes)

typedef struct {
    instance *items;
    size_t count, capacity;
} instances;

static bool collect_sought(const na_part *part, instances *found)
{
    for (size_t number = 0; number < part->lane_count; number++) {
        const na_thread_ranges *lane = &part->lanes[number];
        for (size_t i = 0; i < lane->count; i++) {
            if (!part->meanings[lane->ranges[i].label].is_sought)
                continue;
            if (!NA_RESERVE(found->items, found->capacity, found->count + 1))
                return false;
            found->items[found->count++] = (instance){&lane->ranges[i], lane->global_id};
        }
    }
    return true;
}

static int refuse_range(na_reader *reader, size_t count, na_string domain)
{
    na_database *database = &reader->database;
    const char *name = na_trace_text(reader->trace, domain);
    if (count > 0)
        na_database_refuse(database, "the last range of that name is /%zu, counting from 0",
                           count - 1);
    else if (domain)
        na_database_refuse(database, "ranges of that name are in a domain, so add @%.150s", name);
    else
        na_database_refuse(database, "no range has exactly that name");
    return NA_NO_SUCH_RANGE;
}

static int choose_range(na_reader *reader, na_string domain)
{
    instances found = {0};
    int error = 0;
    for (size_t i = 0; !error && i < reader->part_count; i++)
        error = collect_sought(&reader->parts[i], &found) ? 0 : ENOMEM;
    if (!error)
        error = sort_instances(found.items, found.count, reader->job);
    uint64_t number = reader->options->overlap.instance;
    if (!error && number < found.count) {
        const na_range *range = found.items[number].range;
        if (!reader->options->overlap.threads_only) {
            reader->overlap.start = range->start;
            reader->overlap.end = range->flags & NA_RANGE_OPEN ? INT64_MAX : range->end;
        }
        uint64_t owner = reader->overlap.owner = found.items[number].global_id;
        bool is_main = na_is_main_thread(reader, owner);
        reader->overlap.owner_mask = is_main ? NA_PROCESS_OF(UINT64_MAX) : UINT64_MAX;
    } else if (!error) {
        error = refuse_range(reader, found.count, domain);
    }
    free(found.items);
    return error;
}

int na_choose_overlap(na_reader *reader, na_string domain)
{
    const na_overlap_filter *filter = &reader->options->overlap;
    reader->overlap.start = filter->is_set ? filter->start : INT64_MIN;
    reader->overlap.end = filter->is_set ? filter->end : INT64_MAX;
    if (!filter->is_set)
        return 0;
    int error = filter->range ? choose_range(reader, domain) : 0;
    reader->overlap.last_event = -NA_TIME_LIMIT;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            if (na_overlaps(reader, event->global_id, event->time, event->time))
                reader->overlap.last_event = na_later(reader->overlap.last_event, event->time);
        }
    }
    return error;
}

static void survey(const na_reader *reader, na_overlap_outcome *outcome)
{
    const na_trace *trace = reader->trace;
    outcome->start = reader->overlap.start;
    outcome->end = reader->overlap.end;
    outcome->parts =
        (trace->range_count ? NA_PART_RANGES : 0) | (trace->call_count ? NA_PART_CALLS : 0);
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        const na_gpu_op *op = &trace->gpu_ops[i];
        outcome->parts |= na_part_of_work(op->kind);
        if (op->call == NA_NONE)
            continue;
        bool ran = na_work_overlaps(reader, op),
             launched = na_call_overlaps(reader, &trace->calls[op->call]);
        outcome->ran_later += launched && !ran;
        outcome->launched_before += ran && !launched;
    }
    for (size_t i = 0; i < trace->thread_count; i++) {
        const na_thread *thread = &trace->threads[i];
        bool has_events = thread->ranges.count || thread->start_end.count || thread->calls.count;
        outcome->threads += has_events && !na_keeps_thread(reader, thread->global_id);
    }
}

/* Moves what it keeps to the end of the trace's ranges so far, and returns the latest time that the
 * file gives for it. A range that the file left open has only its start. */
static int64_t keep_ranges(na_reader *reader, const na_thread *thread, na_slice *slice)
{
    na_trace *trace = reader->trace;
    na_overlap_outcome *outcome = &reader->outcome->overlap;
    na_slice all = *slice;
    *slice = (na_slice){(uint32_t)trace->range_count, 0};
    int64_t last = -NA_TIME_LIMIT;
    for (uint32_t i = all.first; i < all.first + all.count; i++) {
        na_range range = trace->ranges[i];
        bool is_open = range.flags & NA_RANGE_CUT && na_trace_left_open(trace, &range);
        int64_t end = is_open ? range.start : range.end;
        if (!na_overlaps(reader, thread->global_id, range.start, end))
            continue;
        const na_label *label = &trace->labels[range.label];
        outcome->reaching += range.start < reader->overlap.start || end > reader->overlap.end;
        outcome->unnamed += label->report_domain != label->domain;
        last = na_later(last, end);
        trace->ranges[trace->range_count++] = range;
        slice->count++;
    }
    return last;
}

static void keep_all_ranges(na_reader *reader)
{
    na_trace *trace = reader->trace;
    int64_t push_pop = -NA_TIME_LIMIT, start_end = -NA_TIME_LIMIT;
    trace->range_count = 0;
    for (size_t i = 0; i < trace->thread_count; i++) {
        na_thread *thread = &trace->threads[i];
        push_pop = na_later(push_pop, keep_ranges(reader, thread, &thread->ranges));
        start_end = na_later(start_end, keep_ranges(reader, thread, &thread->start_end));
    }
    trace->open_end_push_pop = push_pop;
    trace->open_end_ranges = na_later(push_pop, start_end);
    trace->open_end = na_later(trace->open_end_ranges, reader->overlap.last_event);
    for (size_t i = 0; i < trace->range_count; i++)
        trace->ranges[i].end = na_end_of(trace, &trace->ranges[i], trace->open_end);
}

static void keep_instants(na_reader *reader)
{
    na_trace *trace = reader->trace;
    trace->mark_count = trace->spent_count = 0;
    for (size_t number = 0; number < trace->thread_count; number++) {
        na_thread *thread = &trace->threads[number];
        na_slice marks = thread->marks, spent = thread->spent;
        thread->marks = thread->spent = (na_slice){0};
        for (uint32_t i = marks.first; i < marks.first + marks.count; i++) {
            if (na_overlaps(reader, thread->global_id, trace->marks[i].time,
                            trace->marks[i].time)) {
                na_slice_extend(&thread->marks, trace->mark_count);
                trace->marks[trace->mark_count++] = trace->marks[i];
            }
        }
        for (uint32_t i = spent.first; i < spent.first + spent.count; i++) {
            if (na_overlaps(reader, thread->global_id, trace->spent[i].time,
                            trace->spent[i].time)) {
                na_slice_extend(&thread->spent, trace->spent_count);
                trace->spent[trace->spent_count++] = trace->spent[i];
            }
        }
    }
}

int na_keep_overlap(na_reader *reader)
{
    if (!reader->options->overlap.is_set)
        return 0;
    na_trace *trace = reader->trace;
    survey(reader, &reader->outcome->overlap);
    keep_all_ranges(reader);
    keep_instants(reader);
    size_t kept = 0;
    for (size_t i = 0; i < trace->other_op_count; i++)
        if (na_work_overlaps(reader, &trace->other_ops[i]))
            trace->other_ops[kept++] = trace->other_ops[i];
    trace->other_op_count = kept;
    int error = na_relink_cuda(reader);
    return error ? error : na_nest_ranges(reader);
}
