/* Finds the range that the `nvtx-name` option of the reports names a kernel after: of those around
 * its launch, in either style, the one that started last. */
#include "trace/model/nester.h"
#include "trace/read/reader.h"

#include <stdlib.h>

typedef struct {
    int64_t end;
    uint32_t range;
} candidate;

typedef struct {
    const na_trace *trace;
    /* The ranges that can still be the answer, by start. Each ends before the one below it. */
    candidate *stack;
    size_t count, capacity;
    uint32_t *innermost; /* by original call: its range, plus one */
} finder;

static bool push(finder *self, uint32_t index)
{
    const na_range *range = &self->trace->ranges[index];
    if (range->flags & NA_RANGE_OTHER_THREAD)
        return true;
    int64_t end = na_end_of(self->trace, range, self->trace->open_end_ranges);
    while (self->count > 0 && self->stack[self->count - 1].end <= end)
        self->count--;
    if (!NA_RESERVE(self->stack, self->capacity, self->count + 1))
        return false;
    self->stack[self->count++] = (candidate){end, index};
    return true;
}

/* The stack holds the ranges that start no later than the call. */
static void place(finder *self, const na_call *call)
{
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->stack[middle].end >= call->end)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return;
    const na_range *ranges = self->trace->ranges;
    uint32_t found = self->stack[low - 1].range, *best = &self->innermost[call->original];
    if (!*best || ranges[*best - 1].start <= ranges[found].start)
        *best = found + 1;
}

static int search_thread(finder *self, const na_thread *thread, na_job *job)
{
    na_both_styles walk = na_both_styles_of(self->trace, thread);
    self->count = 0;
    for (uint32_t i = 0; i < thread->calls.count; i++) {
        const na_call *call = &self->trace->calls[thread->calls.first + i];
        for (uint32_t range; (range = na_next_range(&walk, call->start)) != NA_NONE;)
            if (!push(self, range))
                return ENOMEM;
        place(self, call);
        if (!na_job_tick(job, i))
            return ECANCELED;
    }
    return 0;
}

int na_label_launches(na_reader *reader)
{
    na_trace *trace = reader->trace;
    if (reader->options->skipped & NA_PART_LAUNCHED_IN)
        return 0;
    finder self = {.trace = trace, .innermost = calloc(trace->call_count + 1, sizeof(uint32_t))};
    int error = self.innermost ? 0 : ENOMEM;
    na_job_stage(reader->job, "Attributing GPU work", trace->call_count);
    for (size_t i = 0; !error && i < trace->thread_count; i++)
        error = search_thread(&self, &trace->threads[i], reader->job);
    for (size_t i = 0; !error && i < trace->gpu_op_count; i++) {
        na_gpu_op *op = &trace->gpu_ops[i];
        if (op->call != NA_NONE && self.innermost[op->call])
            op->launched_in = trace->ranges[self.innermost[op->call] - 1].label;
    }
    free(self.stack);
    free(self.innermost);
    return error;
}
