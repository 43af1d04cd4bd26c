#include "trace/calltree/timings.h"

#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LOOP_CALLS = 3, /* a path with this many calls is the body of a loop */
};

typedef struct {
    int64_t total_ns, run_ns; /* the second is its thread's */
    uint32_t count, seen;
    uint32_t timing; /* its index plus 1, or 0 */
    uint32_t loop;   /* the outermost row above it that is a loop, or 0 */
    size_t samples;  /* where its own begin */
} tally;

typedef struct {
    na_timings *result;
    const na_calltree *tree;
    const na_trace *trace;
    tally *tallies; /* for each row */
    int64_t *samples;
    const uint8_t *claims;
    na_meter *meter;
} timer;

/* The last kernel to appear for the first time, of those that appear in the first third of the
 * device's work and still run in its second half. Without one it is the first work, or NULL if that
 * is not new either. `last` has room for each string. */
static const na_gpu_op *last_newcomer(const na_device *device, size_t *last)
{
    const na_gpu_op *newcomer = device->ops[0]->ran_before ? NULL : device->ops[0];
    for (size_t i = 0; i < device->op_count; i++)
        last[device->ops[i]->name] = i;
    for (size_t i = 0; i < device->op_count / 3; i++) {
        if (last[device->ops[i]->name] >= device->op_count / 2 && !device->ops[i]->ran_before)
            newcomer = device->ops[i];
        last[device->ops[i]->name] = 0;
    }
    return newcomer;
}

static int choose_rows(timer *self)
{
    const na_paths *paths = &self->tree->paths;
    na_timings *result = self->result;
    for (size_t i = 0; i < self->trace->range_count; i++) {
        tally *each = &self->tallies[self->tree->row_of_range[i]];
        each->count++;
        each->total_ns =
            na_add_saturated(each->total_ns, na_range_length(self->trace, &self->trace->ranges[i]));
    }
    self->tallies[0] = (tally){0}; /* of the start/end ranges */
    size_t samples = 0;
    for (uint32_t row = 1; row < paths->count; row++) {
        uint32_t parent = paths->rows[row].parent;
        tally *each = &self->tallies[row], *above = &self->tallies[parent];
        bool is_thread = self->tree->frames[paths->rows[row].frame].kind == NA_FRAME_THREAD;
        each->run_ns = is_thread ? paths->rows[row].values[NA_PATH_TOTAL] : above->run_ns;
        each->loop = above->loop ? above->loop : above->count >= LOOP_CALLS ? parent : 0;
        if (!each->count || each->total_ns < each->run_ns / 1000)
            continue;
        if (!NA_RESERVE(result->items, result->capacity, result->count + 1))
            return ENOMEM;
        result->items[result->count++] = (na_timing){.row = row, .count = each->count};
        each->timing = (uint32_t)result->count;
        each->samples = samples;
        samples += each->count < NA_TIMING_SAMPLES ? each->count : NA_TIMING_SAMPLES;
    }
    self->samples = calloc(samples + 1, sizeof *self->samples);
    return self->samples ? 0 : ENOMEM;
}

static uint32_t stride_of(const tally *each)
{
    return (each->count - 1) / NA_TIMING_SAMPLES + 1;
}

static void measure(timer *self, uint32_t index, tally *each, uint32_t process)
{
    int64_t warm_end = self->result->warm_ends[process];
    const na_range *range = &self->trace->ranges[index];
    na_timing *timing = &self->result->items[each->timing - 1];
    int64_t length = na_range_length(self->trace, range);
    if (self->tree->is_corrected && self->claims[self->tree->paths.rows[timing->row].frame])
        length = na_meter_net_length(self->meter, index);
    else
        length -= na_paused(&self->trace->processes[process], range->start, range->end, length);
    timing->total_ns = na_add_saturated(timing->total_ns, length);
    if (each->seen == 0) {
        timing->first_start = range->start;
        timing->first_end = range->end;
        timing->first_ns = length;
    }
    if (length >= timing->longest_ns) {
        timing->longest_start = range->start;
        timing->longest_end = range->end;
        timing->longest_ns = length;
    }
    if (each->seen % stride_of(each) == 0)
        self->samples[each->samples + each->seen / stride_of(each)] = length;
    if (each->loop ? self->tallies[each->loop].seen > 1 : range->start > warm_end)
        timing->later_ns = na_add_saturated(timing->later_ns, length);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int measure_all(timer *self, na_job *job)
{
    const na_trace *trace = self->trace;
    for (const na_thread *thread = trace->threads; thread < trace->threads + trace->thread_count;
         thread++) {
        for (size_t i = thread->ranges.first; i < thread->ranges.first + thread->ranges.count;
             i++) {
            tally *each = &self->tallies[self->tree->row_of_range[i]];
            if (each->timing)
                measure(self, (uint32_t)i, each, thread->process);
            each->seen++;
            if (!na_job_tick(job, i))
                return ECANCELED;
        }
    }
    for (size_t i = 0; i < self->result->count; i++) {
        const tally *each = &self->tallies[self->result->items[i].row];
        size_t count = (each->count - 1) / stride_of(each) + 1;
        int64_t *samples = &self->samples[each->samples];
        qsort(samples, count, sizeof *samples, compare_times);
        self->result->items[i].median_ns = samples[(count - 1) / 2];
    }
    return 0;
}

/* Returns the end of the outermost loop's first turn, if `op` was launched in it and it took half
 * as long again as is usual. Else when `op` began. */
static int64_t end_of_slow_turn(const timer *self, const na_gpu_op *op)
{
    int64_t end = op->start;
    uint32_t row = op->call == NA_NONE ? 0 : self->tree->row_of_call[op->call];
    for (; row; row = self->tree->paths.rows[row].parent) {
        if (!self->tallies[row].timing)
            continue;
        const na_timing *turn = &self->result->items[self->tallies[row].timing - 1];
        if (turn->count >= LOOP_CALLS && turn->first_ns / 3 > turn->median_ns / 2)
            end = na_later(end, turn->first_end);
    }
    return end;
}

int na_timings_init(na_timings *timings, const na_calltree *tree, const uint8_t *claims,
                    na_meter *meter, na_job *job)
{
    const na_trace *trace = tree->gpu.trace;
    const na_activity *activity = &tree->gpu.activity;
    *timings = (na_timings){.warm_ends = calloc(trace->process_count + 1, sizeof(int64_t))};
    timer self = {timings, tree,   trace, calloc(tree->paths.count, sizeof(tally)),
                  NULL,    claims, meter};
    size_t *last = calloc(trace->strings.count + 1, sizeof *last);
    const na_gpu_op **newcomers =
        (const na_gpu_op **)calloc(trace->process_count + 1, sizeof(const na_gpu_op *));
    int error =
        timings->warm_ends && self.tallies && last && newcomers ? choose_rows(&self) : ENOMEM;
    for (size_t i = 0; !error && i < trace->process_count; i++) {
        const na_gpu_user *user = &activity->users[i];
        if (user->in_use)
            newcomers[i] = last_newcomer(&activity->devices[user->busiest], last);
        timings->warm_ends[i] = newcomers[i]   ? newcomers[i]->start
                                : user->in_use ? user->start
                                               : NA_TIME_LIMIT;
    }
    error = error ? error : measure_all(&self, job);
    for (size_t i = 0; !error && i < trace->process_count; i++)
        if (newcomers[i])
            timings->warm_ends[i] = end_of_slow_turn(&self, newcomers[i]);
    free((void *)newcomers);
    free(last);
    free(self.tallies);
    free(self.samples);
    return error;
}

void na_timings_free(na_timings *timings)
{
    free(timings->items);
    free(timings->warm_ends);
}
