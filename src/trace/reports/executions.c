/* cuda_kern_exec_trace and cuda_kern_exec_sum: the time from each launch to its kernel's end, split
 * into the call, the wait in the queue and the kernel. A kernel without a call is left out. */
#include "support/vector.h"
#include "trace/model/keys.h"
#include "trace/model/sort.h"
#include "trace/reports/attribution.h"
#include "trace/reports/cuda_names.h"
#include "trace/reports/summary.h"

static const na_field trace_fields[] = {
    {"API Start", NA_INTEGER, 0, true},
    {"API Dur", NA_INTEGER, 0, true},
    {"Queue Start", NA_INTEGER, 0, true},
    {"Queue Dur", NA_INTEGER, 0, true},
    {"Kernel Start", NA_INTEGER, 0, true},
    {"Kernel Dur", NA_INTEGER, 0, true},
    {"Total Dur", NA_INTEGER, 0, true},
    {"PID", NA_INTEGER, 0, false},
    {"TID", NA_INTEGER, 0, false},
    {"DevId", NA_INTEGER, 0, false},
    {"API Function", NA_TEXT, 0, false},
    {"GridXYZ", NA_TEXT, 0, false},
    {"BlockXYZ", NA_TEXT, 0, false},
    {"Kernel Name", NA_TEXT, 0, false},
    {"", NA_TEXT, 0, false},
};

static const na_field sum_fields[] = {
    {"PID", NA_INTEGER, 0, false},
    {"TID", NA_INTEGER, 0, false},
    {"DevId", NA_INTEGER, 0, false},
    {"Count", NA_INTEGER, 0, false},
    {"QCount", NA_INTEGER, 0, false},
    NA_TIME_FIELDS("T"),
    NA_TIME_FIELDS("A"),
    NA_TIME_FIELDS("Q"),
    NA_TIME_FIELDS("K"),
    {"API Name", NA_TEXT, 0, false},
    {"Kernel Name", NA_TEXT, 0, false},
    {"", NA_TEXT, 0, false},
};

/* In the order of the summary's fields. */
enum {
    TOTAL,
    API,
    QUEUE,
    KERNEL,
    PHASES,
};

typedef struct {
    const na_call *call;
    const na_gpu_op *kernel;
} execution;

/* The queue's time is NA_NO_VALUE if the kernel began before the call had returned. */
static void measure(const na_trace *trace, execution of, int64_t times[PHASES])
{
    times[TOTAL] = na_later(of.call->end, of.kernel->end) - of.call->start;
    times[API] = na_trace_elapsed(trace, of.call->start, of.call->end);
    times[QUEUE] = of.kernel->start < of.call->end ? NA_NO_VALUE : of.kernel->start - of.call->end;
    times[KERNEL] = of.kernel->end - of.kernel->start;
}

/* Stores an array that the caller frees in any case. */
static int list_executions(const na_trace *trace, execution **executions, size_t *count)
{
    na_attribution found;
    int error = na_list_launches(trace, true, &found);
    *executions = error ? NULL : calloc(found.pair_count + 1, sizeof **executions);
    *count = 0;
    for (size_t i = 0; *executions && i < found.launch_count; i++) {
        const na_launch *launch = &found.launches[i];
        for (uint32_t at = launch->work.first; at < na_slice_end(launch->work); at++)
            (*executions)[(*count)++] =
                (execution){&trace->calls[launch->call], &trace->gpu_ops[found.ops[at]]};
    }
    na_attribution_free(&found);
    return error || *executions ? error : ENOMEM;
}

static inline bool execution_precedes(const execution *a, const execution *b)
{
    if (a->call->start != b->call->start)
        return a->call->start < b->call->start;
    if (a->kernel != b->kernel)
        return a->kernel->row < b->kernel->row;
    return a->call->end != b->call->end ? a->call->end < b->call->end
                                        : a->call->name < b->call->name;
}
NA_DEFINE_SORT(sort_executions, execution, execution_precedes)

typedef struct {
    na_table table;
    execution *executions;
    unsigned options;
} listing;

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const listing *self = (const listing *)table;
    const na_trace *trace = table->trace;
    execution each = self->executions[row];
    const na_thread *thread = &trace->threads[each.call->thread];
    const na_gpu_setup *setup = na_setup_of(trace, each.kernel);
    int64_t times[PHASES];
    measure(trace, each, times);
    na_output *texts = cursor->texts;
    na_cell *cell = cursor->cells;
    *cell++ = na_integer_cell(each.call->start);
    *cell++ = na_integer_cell(times[API]);
    *cell++ = times[QUEUE] == NA_NO_VALUE ? na_null_cell() : na_integer_cell(each.call->end);
    *cell++ = na_optional_cell(times[QUEUE]);
    *cell++ = na_integer_cell(each.kernel->start);
    *cell++ = na_integer_cell(times[KERNEL]);
    *cell++ = na_integer_cell(times[TOTAL]);
    *cell++ = na_integer_cell(trace->processes[thread->process].pid);
    *cell++ = na_integer_cell(thread->tid);
    *cell++ = na_integer_cell(each.kernel->device);
    *cell++ = na_call_name_cell(trace, each.call->name, &texts[0]);
    *cell++ = na_dimensions_cell(&setup->sizes[NA_GRID], &texts[1]);
    *cell++ = na_dimensions_cell(&setup->sizes[NA_BLOCK], &texts[2]);
    *cell = na_work_name_cell(trace, each.kernel, self->options, &cursor->name);
    return !texts[0].error && !texts[1].error && !texts[2].error && !cursor->name.error;
}

static void destroy(na_table *table)
{
    free(((listing *)table)->executions);
}

int na_cuda_kern_exec_trace(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    listing *self = na_table_new(sizeof *self, trace, trace_fields);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch;
    self->table.destroy = destroy;
    self->table.widest_row = 2 * (na_longest_cuda_name(trace) + NA_DIMENSIONS_BYTES);
    self->options = options;
    int error = list_executions(trace, &self->executions, &self->table.row_count);
    if (!error)
        error = sort_executions(self->executions, self->table.row_count, job);
    return na_table_finish(&self->table, error, table);
}

/* One row of the summary. */
typedef struct {
    na_samples phases[PHASES];
    uint32_t thread, device;
    na_string call_name, kernel_name;
} group;

typedef struct {
    na_cuda_names names;
    na_keys keys;
    group *groups;
    size_t group_count, group_capacity;
} builder;

static bool add_execution(builder *self, execution each)
{
    na_string call_name, kernel_name;
    if (!na_number_call(&self->names, each.call, &call_name) ||
        !na_number_work(&self->names, each.kernel, &kernel_name))
        return false;
    uint32_t thread = each.call->thread, device = each.kernel->device, number;
    uint64_t key[] = {na_pair(thread, device), na_pair(call_name, kernel_name)};
    if (!NA_RESERVE(self->groups, self->group_capacity, self->group_count + 1) ||
        !na_keys_add(&self->keys, key, NA_COUNT(key), &number))
        return false;
    if (number == self->group_count)
        self->groups[self->group_count++] = (group){
            .thread = thread, .device = device, .call_name = call_name, .kernel_name = kernel_name};
    int64_t times[PHASES];
    measure(self->names.trace, each, times);
    for (size_t i = 0; i < PHASES; i++)
        if (times[i] != NA_NO_VALUE && !na_samples_add(&self->groups[number].phases[i], times[i]))
            return false;
    return true;
}

static void add_row(const builder *self, na_summary *summary, group *each)
{
    const na_trace *trace = self->names.trace;
    const na_thread *thread = &trace->threads[each->thread];
    na_add_integer(summary, trace->processes[thread->process].pid);
    na_add_integer(summary, thread->tid);
    na_add_integer(summary, each->device);
    na_add_integer(summary, (int64_t)each->phases[TOTAL].count);
    na_add_integer(summary, (int64_t)each->phases[QUEUE].count);
    for (na_samples *phase = each->phases; phase < each->phases + PHASES; phase++) {
        na_statistics statistics = phase->count ? na_samples_reduce(phase) : (na_statistics){0};
        na_add_times(summary, &statistics);
    }
    na_add_cell(summary, na_string_cell(&self->names.pool, each->call_name));
    na_add_cell(summary, na_string_cell(&self->names.pool, each->kernel_name));
}

int na_cuda_kern_exec_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const na_order order[] = {{5, true},   {0, false},  {1, false}, {2, false},
                                     {25, false}, {26, false}, {-1, false}};
    builder self = {.names = {.trace = trace, .options = options}};
    execution *executions;
    size_t count;
    int error = list_executions(trace, &executions, &count);
    na_job_stage(job, "Summing", count);
    for (size_t i = 0; !error && i < count; i++)
        error = !add_execution(&self, executions[i]) ? ENOMEM : na_job_tick(job, i) ? 0 : ECANCELED;
    free(executions);
    na_summary *summary = na_summary_new(trace, sum_fields);
    for (size_t i = 0; i < self.group_count; i++) {
        if (summary && !error)
            add_row(&self, summary, &self.groups[i]);
        for (size_t phase = 0; phase < PHASES; phase++)
            na_samples_free(&self.groups[i].phases[phase]);
    }
    free(self.groups);
    na_keys_free(&self.keys);
    na_cuda_names_free(&self.names);
    return na_summary_finish(summary, error, order, job, table);
}
