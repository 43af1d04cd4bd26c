/* cuda_gpu_trace and cuda_api_trace: a row for each piece of GPU work, and for each CUDA call. */
#include "trace/model/sort.h"
#include "trace/reports/cuda_names.h"

static const na_field work_fields[] = {
    {"Start", NA_INTEGER, 0, true},      {"Duration", NA_INTEGER, 0, true},
    {"CorrId", NA_INTEGER, 0, false},    {"GrdX", NA_INTEGER, 0, false},
    {"GrdY", NA_INTEGER, 0, false},      {"GrdZ", NA_INTEGER, 0, false},
    {"BlkX", NA_INTEGER, 0, false},      {"BlkY", NA_INTEGER, 0, false},
    {"BlkZ", NA_INTEGER, 0, false},      {"Reg/Trd", NA_INTEGER, 0, false},
    {"StcSMem (MB)", NA_REAL, 3, false}, {"DymSMem (MB)", NA_REAL, 3, false},
    {"Bytes (MB)", NA_REAL, 3, false},   {"Throughput (MB/s)", NA_REAL, 3, false},
    {"SrcMemKd", NA_TEXT, 0, false},     {"DstMemKd", NA_TEXT, 0, false},
    {"Device", NA_TEXT, 0, false},       {"Ctx", NA_INTEGER, 0, false},
    {"GreenCtx", NA_INTEGER, 0, false},  {"Strm", NA_INTEGER, 0, false},
    {"Name", NA_TEXT, 0, false},         {"", NA_TEXT, 0, false},
};

static const na_field call_fields[] = {
    {"Start", NA_INTEGER, 0, true},     {"Duration", NA_INTEGER, 0, true},
    {"Name", NA_TEXT, 0, false},        {"Result", NA_INTEGER, 0, false},
    {"CorrID", NA_INTEGER, 0, false},   {"Pid", NA_INTEGER, 0, false},
    {"Tid", NA_INTEGER, 0, false},      {"T-Pri", NA_INTEGER, 0, false},
    {"Thread Name", NA_TEXT, 0, false}, {"", NA_TEXT, 0, false},
};

typedef struct {
    int64_t start;
    uint32_t row, index; /* in the file, and in the trace */
} entry;

#define ENTRY_PRECEDES(a, b)                                                                       \
    ((a)->start != (b)->start ? (a)->start < (b)->start : (a)->row < (b)->row)
NA_DEFINE_SORT(sort_entries, entry, ENTRY_PRECEDES)

typedef struct {
    na_table table;
    entry *entries;
    unsigned options;
} listing;

static na_cell correlation_cell(uint32_t correlation)
{
    return correlation == NA_NONE ? na_null_cell() : na_integer_cell(correlation);
}

static na_cell size_cell(int64_t bytes)
{
    return bytes == NA_NO_VALUE ? na_null_cell() : na_megabytes_cell((double)bytes);
}

/* nsys counts how many such operations fit in a second, rounded down, and multiplies. */
static na_cell throughput_cell(const na_gpu_op *op)
{
    if (op->end == op->start)
        return na_null_cell();
    int64_t per_second = 1000000000 / (op->end - op->start);
    return na_megabytes_cell((double)op->bytes * (double)per_second);
}

static bool fetch_work(const na_table *table, na_cursor *cursor, size_t row)
{
    const listing *self = (const listing *)table;
    const na_trace *trace = table->trace;
    const na_gpu_op *op = &trace->gpu_ops[self->entries[row].index];
    const na_gpu_setup *setup = na_setup_of(trace, op);
    na_output *device = na_rewind(&cursor->texts[0]);
    na_put_text(device, na_trace_text(trace, setup->device_name));
    na_put_text(device, " (");
    na_put_integer(device, op->device);
    na_put_char(device, ')');

    na_cell *cell = cursor->cells;
    *cell++ = na_integer_cell(op->start);
    *cell++ = na_integer_cell(op->end - op->start);
    *cell++ = correlation_cell(op->correlation);
    for (size_t i = 0; i < NA_COUNT(setup->sizes); i++)
        *cell++ = na_optional_cell(setup->sizes[i]);
    *cell++ = na_optional_cell(setup->registers);
    *cell++ = size_cell(setup->static_shared);
    *cell++ = size_cell(setup->dynamic_shared);
    *cell++ = op->kind == NA_GPU_KERNEL ? na_null_cell() : size_cell(op->bytes);
    *cell++ = op->kind == NA_GPU_KERNEL ? na_null_cell() : throughput_cell(op);
    *cell++ = na_optional_string_cell(trace, setup->source_memory);
    *cell++ = na_optional_string_cell(trace, setup->target_memory);
    *cell++ = na_buffer_cell(device);
    *cell++ = setup->context ? na_optional_cell(setup->context) : na_null_cell();
    *cell++ = setup->green_context ? na_optional_cell(setup->green_context) : na_null_cell();
    *cell++ = op->stream ? na_integer_cell(op->stream) : na_null_cell();
    *cell = na_work_name_cell(trace, op, self->options, &cursor->name);
    return !device->error && !cursor->name.error;
}

static bool fetch_call(const na_table *table, na_cursor *cursor, size_t row)
{
    const na_trace *trace = table->trace;
    const na_call *call = &trace->calls[((const listing *)table)->entries[row].index];
    const na_thread *thread = &trace->threads[call->thread];
    na_cell *cell = cursor->cells;
    *cell++ = na_integer_cell(call->start);
    *cell++ = na_integer_cell(na_trace_elapsed(trace, call->start, call->end));
    *cell++ = na_call_name_cell(trace, call->name, &cursor->name);
    *cell++ = call->has_result ? na_integer_cell(call->result) : na_null_cell();
    *cell++ = correlation_cell(call->correlation);
    bool has_thread = thread->global_id != 0;
    *cell++ = has_thread ? na_integer_cell(trace->processes[thread->process].pid) : na_null_cell();
    *cell++ = has_thread ? na_integer_cell(thread->tid) : na_null_cell();
    *cell++ = na_optional_cell(thread->priority);
    *cell = na_optional_string_cell(trace, thread->system_name);
    return !cursor->name.error;
}

static void destroy(na_table *table)
{
    free(((listing *)table)->entries);
}

/* Returns NULL when memory runs out. */
static listing *new_listing(na_trace *trace, const na_field *fields, size_t most)
{
    listing *self = na_table_new(sizeof *self, trace, fields);
    if (!self)
        return NULL;
    self->table.destroy = destroy;
    self->table.widest_row = 4 * na_longest_cuda_name(trace) + NA_DIMENSIONS_BYTES;
    self->entries = calloc(most + 1, sizeof *self->entries);
    if (self->entries)
        return self;
    na_table_free(&self->table);
    return NULL;
}

int na_cuda_gpu_trace(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    listing *self = new_listing(trace, work_fields, trace->gpu_op_count);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch_work;
    self->options = options;
    for (uint32_t i = 0; i < trace->gpu_op_count; i++) {
        const na_gpu_op *op = &trace->gpu_ops[i];
        if (op->kind != NA_GPU_GRAPH)
            self->entries[self->table.row_count++] = (entry){op->start, op->row, i};
    }
    return na_table_finish(&self->table, sort_entries(self->entries, self->table.row_count, job),
                           table);
}

int na_cuda_api_trace(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    listing *self = new_listing(trace, call_fields, trace->call_count);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch_call;
    self->table.row_count = trace->call_count;
    for (uint32_t i = 0; i < trace->call_count; i++)
        self->entries[i] = (entry){trace->calls[i].start, trace->calls[i].row, i};
    return na_table_finish(&self->table, sort_entries(self->entries, trace->call_count, job),
                           table);
}
