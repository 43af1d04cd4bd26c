/* nvtx_kern_sum: the kernels that each range launched, by thread, range name and kernel name.
 *
 * It takes the ranges of one thread, name and style at a time, which is called a bucket here. */
#include "support/vector.h"
#include "trace/model/sort.h"
#include "trace/reports/attribution.h"
#include "trace/reports/summary.h"

static const na_field fields[] = {
    {"NVTX Range", NA_TEXT, 0, false},   {"Style", NA_TEXT, 0, false},
    {"PID", NA_INTEGER, 0, false},       {"TID", NA_INTEGER, 0, false},
    {"NVTX Inst", NA_INTEGER, 0, false}, {"Kern Inst", NA_INTEGER, 0, false},
    {"Total Time", NA_INTEGER, 0, true}, NA_TIME_FIELDS(""),
    {"Kernel Name", NA_TEXT, 0, false},  {"", NA_TEXT, 0, false},
};

/* The kernels of one name in the current bucket. */
typedef struct {
    na_samples durations;
    na_string name;
    uint32_t ranges, kernels, last_range;
} group;

typedef struct {
    const na_trace *trace;
    unsigned options;
    na_job *job;
    na_attribution attribution;
    na_summary *summary;
    group *groups;
    size_t group_count, group_capacity, pairs;
    uint32_t *group_of_name; /* plus one; by na_string */
    uint32_t *bucket_of_op;  /* the last that counted it */
    bool *in_a_range;        /* by launch */
    uint32_t bucket;
} builder;

typedef struct {
    uint64_t bucket; /* the tag and the style */
    const na_launcher *launcher;
} sorted_launcher;

#define BUCKET_PRECEDES(a, b) ((a)->bucket < (b)->bucket)
NA_DEFINE_SORT(sort_launchers, sorted_launcher, BUCKET_PRECEDES)

static int add_kernel(builder *self, uint32_t index, uint32_t range)
{
    const na_gpu_op *op = &self->trace->gpu_ops[index];
    na_string name = na_kernel_name(op, self->options);
    if (!self->group_of_name[name]) {
        if (!NA_RESERVE(self->groups, self->group_capacity, self->group_count + 1))
            return ENOMEM;
        self->groups[self->group_count++] = (group){.name = name, .last_range = NA_NONE};
        self->group_of_name[name] = (uint32_t)self->group_count;
    }
    group *into = &self->groups[self->group_of_name[name] - 1];
    into->ranges += into->last_range != range;
    into->last_range = range;
    into->kernels += self->bucket_of_op[index] != self->bucket;
    self->bucket_of_op[index] = self->bucket;
    if (!na_job_tick(self->job, self->pairs++))
        return ECANCELED;
    if (self->pairs > NA_PAIR_LIMIT)
        return NA_TOO_MANY_PAIRS;
    return na_samples_add(&into->durations, op->end - op->start) ? 0 : ENOMEM;
}

static int add_launch(builder *self, const na_launch *launch, uint32_t range)
{
    int error = 0;
    for (uint32_t i = launch->work.first; !error && i < na_slice_end(launch->work); i++)
        error = add_kernel(self, self->attribution.ops[i], range);
    return error;
}

/* `thread` and `range` are NULL for kernels that have none. */
static void end_bucket(builder *self, const na_thread *thread, const na_range *range)
{
    const na_trace *trace = self->trace;
    na_summary *summary = self->summary;
    for (size_t i = 0; i < self->group_count; i++) {
        group *each = &self->groups[i];
        na_statistics statistics = na_samples_reduce(&each->durations);
        if (range)
            na_add_range_name(summary, &trace->labels[range->label]);
        else
            na_add_cell(summary, na_null_cell());
        na_add_cell(summary, range ? na_style_cell(range) : na_null_cell());
        na_add_cell(summary, thread ? na_integer_cell(trace->processes[thread->process].pid)
                                    : na_null_cell());
        na_add_cell(summary, thread ? na_integer_cell(thread->tid) : na_null_cell());
        na_add_integer(summary, each->ranges);
        na_add_integer(summary, each->kernels);
        na_add_integer(summary, statistics.total);
        na_add_times(summary, &statistics);
        na_add_cell(summary, na_string_cell(&trace->strings, each->name));
        self->group_of_name[each->name] = 0;
    }
    self->group_count = 0;
    self->bucket++;
}

static int add_launcher(builder *self, const na_launcher *launcher)
{
    int error = 0;
    for (uint32_t i = launcher->launches.first; !error && i < na_slice_end(launcher->launches);
         i++) {
        if (self->attribution.launches[i].end > launcher->end)
            continue;
        self->in_a_range[i] = true;
        error = add_launch(self, &self->attribution.launches[i], launcher->range);
    }
    return error;
}

static int add_thread(builder *self, size_t number)
{
    const na_trace *trace = self->trace;
    na_slice launchers = self->attribution.threads[number].launchers;
    na_slice launches = self->attribution.threads[number].launches;
    sorted_launcher *sorted = calloc(launchers.count + 1, sizeof *sorted);
    if (!sorted)
        return ENOMEM;
    for (uint32_t i = 0; i < launchers.count; i++) {
        const na_launcher *launcher = &self->attribution.launchers[launchers.first + i];
        const na_range *range = &trace->ranges[launcher->range];
        uint64_t tag = trace->labels[range->label].report_tag;
        sorted[i] = (sorted_launcher){tag << 1 | (range->flags & NA_RANGE_START_END), launcher};
    }
    int error = sort_launchers(sorted, launchers.count, self->job);
    for (uint32_t i = 0; !error && i < launchers.count; i++) {
        error = add_launcher(self, sorted[i].launcher);
        if (!error && (i + 1 == launchers.count || sorted[i + 1].bucket != sorted[i].bucket))
            end_bucket(self, &trace->threads[number], &trace->ranges[sorted[i].launcher->range]);
    }
    free(sorted);
    for (uint32_t i = launches.first; !error && i < na_slice_end(launches); i++)
        if (!self->in_a_range[i])
            error = add_launch(self, &self->attribution.launches[i], NA_NONE);
    if (!error)
        end_bucket(self, &trace->threads[number], NULL);
    return error;
}

static int add_rows(builder *self)
{
    const na_trace *trace = self->trace;
    int error = na_attribute(trace, true, self->job, &self->attribution);
    self->group_of_name = calloc(trace->strings.count + 1, sizeof *self->group_of_name);
    self->bucket_of_op = calloc(trace->gpu_op_count + 1, sizeof *self->bucket_of_op);
    self->in_a_range = calloc(self->attribution.launch_count + 1, sizeof *self->in_a_range);
    if (!self->group_of_name || !self->bucket_of_op || !self->in_a_range)
        return ENOMEM;
    na_job_stage(self->job, "Summing", self->attribution.pair_count);
    for (size_t i = 0; !error && i < trace->thread_count; i++)
        error = add_thread(self, i);
    for (uint32_t i = 0; !error && i < trace->gpu_op_count; i++)
        if (trace->gpu_ops[i].kind == NA_GPU_KERNEL && trace->gpu_ops[i].call == NA_NONE)
            error = add_kernel(self, i, NA_NONE);
    if (!error)
        end_bucket(self, NULL, NULL);
    return error;
}

int na_nvtx_kern_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const na_order order[] = {{0, false}, {2, false},  {3, false}, {6, true},
                                     {1, false}, {12, false}, {-1, false}};
    builder self = {.trace = trace, .options = options, .job = job, .bucket = 1};
    self.summary = na_summary_new(trace, fields);
    int error = self.summary ? add_rows(&self) : ENOMEM;
    for (size_t i = 0; i < self.group_count; i++)
        na_samples_free(&self.groups[i].durations);
    free(self.groups);
    free(self.group_of_name);
    free(self.bucket_of_op);
    free(self.in_a_range);
    na_attribution_free(&self.attribution);
    return na_summary_finish(self.summary, error, order, job, table);
}
