#include "trace/reports/attribution.h"

#include "support/vector.h"

#include <stdlib.h>

static bool counts(const na_gpu_op *op, bool kernels_only)
{
    return op->call != NA_NONE &&
           (kernels_only ? op->kind == NA_GPU_KERNEL : op->kind != NA_GPU_GRAPH);
}

/* Fills `ops`, and returns the slice of it that each call owns. */
static na_slice *group_by_call(const na_trace *trace, bool kernels_only, na_attribution *result)
{
    na_slice *work = calloc(trace->call_count + 1, sizeof *work);
    result->ops = calloc(trace->gpu_op_count + 1, sizeof *result->ops);
    if (!work || !result->ops) {
        free(work);
        return NULL;
    }
    for (size_t i = 0; i < trace->gpu_op_count; i++)
        if (counts(&trace->gpu_ops[i], kernels_only))
            work[trace->gpu_ops[i].call].count++;
    for (size_t i = 0; i < trace->call_count; i++) {
        work[i + 1].first = na_slice_end(work[i]);
        work[i].count = 0;
    }
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        if (!counts(&trace->gpu_ops[i], kernels_only))
            continue;
        na_slice *slice = &work[trace->gpu_ops[i].call];
        result->ops[slice->first + slice->count++] = (uint32_t)i;
    }
    return work;
}

static int list_launches(const na_trace *trace, const na_slice *work, na_attribution *result)
{
    size_t capacity = 0;
    for (size_t i = 0; i < trace->call_count; i++) {
        const na_call *call = &trace->calls[i];
        na_launch launch = {call->start,          call->end,   INT64_MAX,     INT64_MIN,
                            work[call->original], (uint32_t)i, call->original};
        if (launch.work.count == 0)
            continue;
        for (uint32_t at = launch.work.first; at < na_slice_end(launch.work); at++) {
            const na_gpu_op *op = &trace->gpu_ops[result->ops[at]];
            launch.work_start = op->start < launch.work_start ? op->start : launch.work_start;
            launch.work_end = op->end > launch.work_end ? op->end : launch.work_end;
        }
        if ((result->pair_count += launch.work.count) > NA_PAIR_LIMIT)
            return NA_TOO_MANY_PAIRS;
        if (!NA_RESERVE(result->launches, capacity, result->launch_count + 1))
            return ENOMEM;
        na_slice *of_thread = &result->threads[call->thread].launches;
        if (of_thread->count++ == 0)
            of_thread->first = (uint32_t)result->launch_count;
        result->launches[result->launch_count++] = launch;
    }
    return 0;
}

/* The first launch from `low` on that starts after `time`. It looks nearby first. */
static uint32_t first_after(const na_launch *launches, uint32_t low, uint32_t high, int64_t time)
{
    for (uint64_t step = 1; low < high; step *= 2) {
        uint32_t half = (high - low) / 2;
        uint32_t probe = low + (step <= half ? (uint32_t)step - 1 : half);
        if (launches[probe].start <= time)
            low = probe + 1;
        else
            high = probe;
    }
    return low;
}

typedef struct {
    const na_trace *trace;
    na_attribution *result;
    na_job *job;
    size_t capacity;
} finder;

static int list_launchers(finder *self, na_slice ranges, na_slice launches)
{
    na_attribution *result = self->result;
    uint32_t first = launches.first, last = na_slice_end(launches);
    for (uint32_t i = ranges.first; i < na_slice_end(ranges) && first < last; i++) {
        const na_range *range = &self->trace->ranges[i];
        if (!na_job_tick(self->job, i))
            return ECANCELED;
        first = first_after(result->launches, first, last, range->start - 1);
        int64_t end = na_end_of(self->trace, range, self->trace->open_end_ranges);
        uint32_t past = first_after(result->launches, first, last, end), inside = first;
        if ((result->pair_count += past - first) > NA_PAIR_LIMIT)
            return NA_TOO_MANY_PAIRS;
        while (inside < past && result->launches[inside].end > end)
            inside++;
        if (inside == past || range->flags & NA_RANGE_OTHER_THREAD)
            continue;
        if (!NA_RESERVE(result->launchers, self->capacity, result->launcher_count + 1))
            return ENOMEM;
        result->launchers[result->launcher_count++] =
            (na_launcher){end, i, {inside, past - inside}};
    }
    return 0;
}

int na_list_launches(const na_trace *trace, bool kernels_only, na_attribution *result)
{
    *result = (na_attribution){.threads = calloc(trace->thread_count + 1, sizeof *result->threads)};
    na_slice *work = result->threads ? group_by_call(trace, kernels_only, result) : NULL;
    int error = work ? list_launches(trace, work, result) : ENOMEM;
    free(work);
    return error;
}

int na_attribute(const na_trace *trace, bool kernels_only, na_job *job, na_attribution *result)
{
    int error = na_list_launches(trace, kernels_only, result);
    result->pair_count = 0;
    na_job_stage(job, "Attributing GPU work", trace->range_count);
    finder self = {trace, result, job, 0};
    for (size_t i = 0; !error && i < trace->thread_count; i++) {
        uint32_t first = (uint32_t)result->launcher_count;
        error = list_launchers(&self, trace->threads[i].ranges, result->threads[i].launches);
        if (!error)
            error = list_launchers(&self, trace->threads[i].start_end, result->threads[i].launches);
        result->threads[i].launchers = (na_slice){first, (uint32_t)result->launcher_count - first};
    }
    return error;
}

void na_attribution_free(na_attribution *attribution)
{
    free(attribution->ops);
    free(attribution->launches);
    free(attribution->launchers);
    free(attribution->threads);
    *attribution = (na_attribution){0};
}
