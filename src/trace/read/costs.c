/* Collects what tracing cost the program: the facts `cost` and `spent` (docs/formats.md). */
#include "trace/model/sort.h"
#include "trace/read/reader.h"

#define COST_PRECEDES(a, b)                                                                        \
    ((a)->process != (b)->process ? (a)->process < (b)->process : (a)->time < (b)->time)
NA_DEFINE_SORT(sort_costs, na_cost, COST_PRECEDES)

#define SPENT_PRECEDES(a, b) ((a)->time < (b)->time)
NA_DEFINE_SORT(sort_spent, na_spent_time, SPENT_PRECEDES)

static int collect_range_costs(na_reader *reader)
{
    na_trace *trace = reader->trace;
    size_t capacity = 0;
    for (size_t i = 0; i < trace->fact_count; i++) {
        const na_fact *fact = &trace->facts[i];
        const char *text = na_trace_text(trace, fact->text);
        if (!na_fact_is(text, "cost"))
            continue;
        if (!NA_RESERVE(trace->costs, capacity, trace->cost_count + 1))
            return ENOMEM;
        trace->costs[trace->cost_count++] = (na_cost){
            .time = fact->time,
            .call_ps = na_fact_number(text, "call_ps"),
            .resumption_ps = na_fact_number(text, "resumption_ps"),
            .process = trace->threads[fact->thread].process,
            .revises = na_fact_number(text, "revises") == 1,
        };
    }
    int error = sort_costs(trace->costs, trace->cost_count, reader->job);
    for (size_t i = 0; !error && i < trace->cost_count; i++) {
        na_cost *cost = &trace->costs[i];
        if (cost->revises && i > 0 && cost[-1].process == cost->process) {
            cost[-1].call_ps = cost->call_ps;
            cost[-1].resumption_ps = cost->resumption_ps;
        }
        na_slice_extend(&trace->processes[cost->process].costs, i);
    }
    return error;
}

/* Only counts until the trace has its array. */
static void add_spent(const na_reader *reader, uint32_t thread, int64_t time, int64_t ps)
{
    na_trace *trace = reader->trace;
    if (ps == 0 || !reader->wanted_threads[thread] ||
        !na_in_span(trace, time, time + trace->spans_are_calls))
        return;
    na_slice *slice = &trace->threads[thread].spent;
    if (trace->spent)
        trace->spent[slice->first + slice->count] = (na_spent_time){time, ps};
    slice->count++;
}

/* A range that a filter leaves out was still traced, at the expense of the range around it. */
static void add_filtered_ranges(const na_reader *reader, const na_part *part,
                                const na_thread_ranges *lane)
{
    const na_trace *trace = reader->trace;
    uint32_t thread = na_thread_index(trace, lane->global_id);
    const na_process *process = &trace->processes[trace->threads[thread].process];
    if (lane->start_end || process->costs.count == 0)
        return;
    for (const na_range *range = lane->ranges; range < lane->ranges + lane->count; range++) {
        const na_meaning *meaning = &part->meanings[range->label];
        if (meaning->is_automatic && meaning->label == NA_NONE)
            add_spent(reader, thread, range->start,
                      na_trace_cost(trace, process, range->start, meaning->flags));
    }
}

static void add_all_spent(const na_reader *reader)
{
    const na_trace *trace = reader->trace;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            const na_meaning *meaning = &part->meanings[event->label];
            if (event->type == NA_EVENT_MARK && meaning->is_spent)
                add_spent(reader, na_thread_index(trace, event->global_id), event->time,
                          na_fact_number(na_trace_text(trace, meaning->message), "ns") * 1000);
        }
        for (size_t i = 0; reader->filters_automatic && i < part->lane_count; i++)
            add_filtered_ranges(reader, part, &part->lanes[i]);
    }
}

int na_collect_costs(na_reader *reader)
{
    na_trace *trace = reader->trace;
    int error = collect_range_costs(reader);
    if (error)
        return error;
    add_all_spent(reader);
    for (size_t i = 0; i < trace->thread_count; i++) {
        na_slice *slice = &trace->threads[i].spent;
        size_t count = slice->count;
        *slice = (na_slice){(uint32_t)trace->spent_count, 0};
        trace->spent_count += count;
    }
    if (trace->spent_count == 0)
        return 0;
    trace->spent = calloc(trace->spent_count, sizeof *trace->spent);
    if (!trace->spent)
        return ENOMEM;
    add_all_spent(reader);
    for (size_t i = 0; !error && i < trace->thread_count; i++) {
        na_slice slice = trace->threads[i].spent;
        error = sort_spent(&trace->spent[slice.first], slice.count, reader->job);
    }
    return error;
}
