#include "trace/model/trace.h"

#include <stdlib.h>

_Static_assert(sizeof(na_range) == 32, "docs/reports.md states the bytes per range");
_Static_assert(sizeof(na_call) == 48 && sizeof(na_gpu_op) == 72, "and these");

const na_gpu_setup na_unknown_setup = {
    .sizes = {NA_NO_VALUE, NA_NO_VALUE, NA_NO_VALUE, NA_NO_VALUE, NA_NO_VALUE, NA_NO_VALUE},
    .registers = NA_NO_VALUE,
    .static_shared = NA_NO_VALUE,
    .dynamic_shared = NA_NO_VALUE,
    .context = NA_NO_VALUE,
    .green_context = NA_NO_VALUE,
};

void na_trace_free(na_trace *trace)
{
    if (!trace || trace->sharers-- > 0)
        return;
    na_strings_free(&trace->strings);
    free(trace->labels);
    for (size_t i = 0; trace->processes && i < trace->process_count; i++) {
        free(trace->processes[i].profiled.spells);
        free(trace->processes[i].pauses.spells);
    }
    free(trace->processes);
    free(trace->threads);
    free(trace->ranges);
    free(trace->marks);
    free(trace->tasks);
    free(trace->spent);
    free(trace->costs);
    free(trace->calls);
    free(trace->gpu_ops);
    free(trace->setups);
    free(trace->other_ops);
    free(trace->spans.spells);
    free(trace->facts);
    free(trace->payloads);
    for (size_t i = 0; i < trace->counter_count; i++)
        free(trace->counters[i].samples);
    free(trace->counters);
    free(trace->open_rows);
    free(trace);
}

uint32_t na_trace_thread_of(const na_trace *trace, uint32_t range)
{
    size_t low = 0, high = trace->thread_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (trace->threads[middle].ranges.first <= range)
            low = middle;
        else
            high = middle;
    }
    return (uint32_t)low;
}

static int compare_rows(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

bool na_trace_left_open(const na_trace *trace, const na_range *range)
{
    return trace->open_count > 0 && bsearch(&range->row, trace->open_rows, trace->open_count,
                                            sizeof range->row, compare_rows);
}

const na_payload *na_trace_payload(const na_trace *trace, uint32_t row)
{
    size_t low = 0, high = trace->payload_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (trace->payloads[middle].row < row)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < trace->payload_count && trace->payloads[low].row == row;
    return found ? &trace->payloads[low] : NULL;
}
