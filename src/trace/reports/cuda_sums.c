/* The summaries of CUDA calls, kernels and memory operations: each alone, and together. */
#include "support/vector.h"
#include "trace/model/keys.h"
#include "trace/model/sort.h"
#include "trace/reports/cuda_names.h"
#include "trace/reports/summary.h"

#include <stdlib.h>

#define TEXT(name)                                                                                 \
    {                                                                                              \
        name, NA_TEXT, 0, false                                                                    \
    }
#define TIME_SUMMARY(count, ...)                                                                   \
    {                                                                                              \
        {"Time (%)", NA_REAL, 1, false}, {"Total Time", NA_INTEGER, 0, true},                      \
            {count, NA_INTEGER, 0, false}, NA_TIME_FIELDS(""), __VA_ARGS__                         \
    }

typedef enum {
    CALLS = 1,
    KERNELS = 2,
    MEMORY = 4,
} category;

/* What a summary tells apart or shows, besides times and names. */
typedef enum {
    PLAIN,
    CATEGORY,
    SHAPE,   /* the grid and the block */
    VERSION, /* of a function: its name is still shown without it */
    SIZE,    /* in place of the time */
} detail;

typedef struct {
    unsigned categories;
    detail detail;
    na_field fields[12];
    na_order order[4];
} layout;

/* One row. */
typedef struct {
    na_samples values;
    const na_gpu_setup *shape; /* with SHAPE */
    na_string name, version;   /* the latter is the whole name, in the trace, with VERSION */
    category category;
} group;

/* The order of rows that are alike in all else. */
static bool group_precedes(const group *a, const group *b)
{
    for (size_t i = 0; a->shape && i < NA_COUNT(a->shape->sizes); i++)
        if (a->shape->sizes[i] != b->shape->sizes[i])
            return a->shape->sizes[i] < b->shape->sizes[i];
    return a->version < b->version;
}
NA_DEFINE_SORT(sort_groups, group, group_precedes)

typedef struct {
    const na_trace *trace;
    const layout *how;
    na_cuda_names names;
    na_keys keys, shapes;
    group *groups;
    size_t group_count, group_capacity;
} builder;

/* `variant` tells apart rows of one name and category. */
NA_INLINE bool add_value(builder *self, group like, uint32_t variant, int64_t value)
{
    uint64_t key[] = {na_pair(like.category, like.name), variant};
    uint32_t number;
    if (!NA_RESERVE(self->groups, self->group_capacity, self->group_count + 1) ||
        !na_keys_add(&self->keys, key, NA_COUNT(key), &number))
        return false;
    if (number == self->group_count)
        self->groups[self->group_count++] = like;
    return na_samples_add(&self->groups[number].values, value);
}

static bool add_call(builder *self, uint32_t index)
{
    const na_call *call = &self->trace->calls[index];
    group like = {.version = self->how->detail == VERSION ? call->name : 0, .category = CALLS};
    return na_number_call(&self->names, call, &like.name) &&
           add_value(self, like, like.version,
                     na_trace_elapsed(self->trace, call->start, call->end));
}

static bool add_work(builder *self, uint32_t index)
{
    const na_gpu_op *op = &self->trace->gpu_ops[index];
    group like = {.category = op->kind == NA_GPU_KERNEL ? KERNELS : MEMORY};
    if (op->kind == NA_GPU_GRAPH || !(self->how->categories & like.category))
        return true;
    uint32_t shape = 0;
    if (self->how->detail == SHAPE) {
        like.shape = na_setup_of(self->trace, op);
        if (!na_keys_add(&self->shapes, (const uint64_t *)like.shape->sizes,
                         NA_COUNT(like.shape->sizes), &shape))
            return false;
    }
    return na_number_work(&self->names, op, &like.name) &&
           add_value(self, like, shape,
                     self->how->detail == SIZE ? op->bytes : op->end - op->start);
}

static int add_each(builder *self, size_t count, bool (*add)(builder *, uint32_t), na_job *job)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!add(self, i))
            return ENOMEM;
        if (!na_job_tick(job, i))
            return ECANCELED;
    }
    return 0;
}

static void add_sizes(na_summary *summary, const na_statistics *statistics)
{
    na_add_cell(summary, na_megabytes_cell((double)statistics->total));
    na_add_integer(summary, statistics->count);
    na_add_cell(summary, na_megabytes_cell(statistics->mean));
    na_add_cell(summary, na_megabytes_cell(statistics->median));
    na_add_cell(summary, na_megabytes_cell((double)statistics->minimum));
    na_add_cell(summary, na_megabytes_cell((double)statistics->maximum));
    na_add_cell(summary, na_megabytes_cell(statistics->deviation));
}

static int add_row(builder *self, na_summary *summary, group *each)
{
    na_statistics statistics = na_samples_reduce(&each->values);
    detail detail = self->how->detail;
    if (detail == SIZE) {
        add_sizes(summary, &statistics);
    } else {
        na_add_cell(summary, na_null_cell());
        na_add_integer(summary, statistics.total);
        na_add_integer(summary, statistics.count);
        na_add_times(summary, &statistics);
    }
    if (detail == CATEGORY) {
        const char *name = each->category == CALLS     ? "CUDA_API"
                           : each->category == KERNELS ? "CUDA_KERNEL"
                                                       : "MEMORY_OPER";
        na_add_cell(summary, na_text_cell(name, strlen(name)));
    }
    for (int i = 0; detail == SHAPE && i < 2; i++) {
        na_cell sizes =
            na_dimensions_cell(&each->shape->sizes[i ? NA_BLOCK : NA_GRID], &self->names.buffer);
        if (self->names.buffer.error)
            return ENOMEM;
        na_add_cell(summary, sizes);
    }
    na_add_cell(summary, na_string_cell(&self->names.pool, each->name));
    if (detail == SIZE)
        na_add_integer(summary, statistics.total);
    return 0;
}

static int summarize(na_trace *trace, const layout *how, unsigned options, na_job *job,
                     na_table **table)
{
    builder self = {.trace = trace, .how = how, .names = {.trace = trace, .options = options}};
    na_summary *summary = na_summary_new(trace, how->fields);
    int error = summary ? 0 : ENOMEM;
    if (!error && how->categories & CALLS)
        error = add_each(&self, trace->call_count, add_call, job);
    if (!error && how->categories != CALLS)
        error = add_each(&self, trace->gpu_op_count, add_work, job);
    if (!error)
        error = sort_groups(self.groups, self.group_count, job);
    for (size_t i = 0; i < self.group_count; i++) {
        if (!error)
            error = add_row(&self, summary, &self.groups[i]);
        na_samples_free(&self.groups[i].values);
    }
    free(self.groups);
    na_keys_free(&self.keys);
    na_keys_free(&self.shapes);
    na_cuda_names_free(&self.names);
    if (!error && how->detail != SIZE)
        na_summary_add_shares(summary);
    error = na_summary_finish(summary, error, how->order, job, table);
    if (!error && how->detail == SIZE)
        (*table)->field_count--; /* the exact total only decides the order */
    return error;
}

int na_cuda_gpu_kern_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {KERNELS,
                               PLAIN,
                               TIME_SUMMARY("Instances", TEXT("Name")),
                               {{1, true}, {2, false}, {8, false}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_gpu_kern_gb_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {
        KERNELS,
        SHAPE,
        TIME_SUMMARY("Instances", TEXT("GridXYZ"), TEXT("BlockXYZ"), TEXT("Name")),
        {{1, true}, {2, false}, {10, false}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_api_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {
        CALLS, VERSION, TIME_SUMMARY("Num Calls", TEXT("Name")), {{1, true}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_gpu_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {KERNELS | MEMORY,
                               CATEGORY,
                               TIME_SUMMARY("Instances", TEXT("Category"), TEXT("Operation")),
                               {{1, true}, {9, false}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_api_gpu_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {CALLS | KERNELS | MEMORY,
                               CATEGORY,
                               TIME_SUMMARY("Instances", TEXT("Category"), TEXT("Operation")),
                               {{1, true}, {9, false}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_gpu_mem_time_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {MEMORY,
                               PLAIN,
                               TIME_SUMMARY("Count", TEXT("Operation")),
                               {{1, true}, {8, false}, {-1, false}}};
    return summarize(trace, &how, options, job, table);
}

int na_cuda_gpu_mem_size_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    static const layout how = {
        MEMORY,
        SIZE,
        {{"Total (MB)", NA_REAL, 3, false},
         {"Count", NA_INTEGER, 0, false},
         {"Avg (MB)", NA_REAL, 3, false},
         {"Med (MB)", NA_REAL, 3, false},
         {"Min (MB)", NA_REAL, 3, false},
         {"Max (MB)", NA_REAL, 3, false},
         {"StdDev (MB)", NA_REAL, 3, false},
         TEXT("Operation"),
         {"Bytes", NA_INTEGER, 0, false}},
        {{8, true}, {7, false}, {-1, false}},
    };
    return summarize(trace, &how, options, job, table);
}
