/* Trace.gpu_work(): a row for each kernel, copy, memset and graph, by start. */
#include "trace/gpu/links.h"
#include "trace/reports/cuda_names.h"

#include <stdlib.h>

static const na_field fields[] = {
    {"kind", NA_TEXT, 0, false},
    {"name", NA_TEXT, 0, false},
    {"start_ns", NA_INTEGER, 0, false},
    {"end_ns", NA_INTEGER, 0, false},
    {"duration_ns", NA_INTEGER, 0, false},
    {"pid", NA_INTEGER, 0, false},
    {"device", NA_INTEGER, 0, false},
    {"stream", NA_INTEGER, 0, false},
    {"collective", NA_BOOLEAN, 0, false},
    {"bytes", NA_INTEGER, 0, false},
    {"pageable", NA_BOOLEAN, 0, false},
    {"tid", NA_INTEGER, 0, false},
    {"launch_start_ns", NA_INTEGER, 0, false},
    {"launch_end_ns", NA_INTEGER, 0, false},
    {"range_id", NA_INTEGER, 0, false},
    {"caller_id", NA_INTEGER, 0, false},
    {"range", NA_TEXT, 0, false},
    {"caller", NA_TEXT, 0, false},
    {"", NA_TEXT, 0, false},
};

typedef struct {
    na_table table;
    na_links links;
} listing;

static na_cell id_of(const na_trace *trace, uint32_t range)
{
    return range == NA_NONE ? na_null_cell() : na_integer_cell(trace->ranges[range].row);
}

static na_cell name_of(const na_trace *trace, uint32_t range)
{
    return range == NA_NONE
               ? na_null_cell()
               : na_string_cell(&trace->strings, trace->labels[trace->ranges[range].label].name);
}

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const na_trace *trace = table->trace;
    const na_gpu_op *op = &trace->gpu_ops[row];
    const na_call *call = op->call == NA_NONE ? NULL : &trace->calls[op->call];
    const char *kind = na_gpu_kind_name(op);
    bool has_bytes = op->kind == NA_GPU_MEMCPY || op->kind == NA_GPU_MEMSET;
    na_cell *cell = cursor->cells;
    *cell++ = na_text_cell(kind, strlen(kind));
    *cell++ = na_string_cell(&trace->strings, op->name);
    *cell++ = na_integer_cell(op->start);
    *cell++ = na_integer_cell(op->end);
    *cell++ = na_integer_cell(op->end - op->start);
    *cell++ = na_integer_cell(trace->processes[op->process].pid);
    *cell++ = na_integer_cell(op->device);
    *cell++ = na_integer_cell(op->stream);
    *cell++ = na_integer_cell(op->collective);
    *cell++ = has_bytes ? na_integer_cell(op->bytes) : na_null_cell();
    *cell++ = op->memory ? na_integer_cell(op->memory == NA_MEMORY_PAGEABLE) : na_null_cell();
    *cell++ = call ? na_integer_cell(trace->threads[call->thread].tid) : na_null_cell();
    *cell++ = call ? na_integer_cell(call->start) : na_null_cell();
    *cell++ = call ? na_integer_cell(call->end) : na_null_cell();
    uint32_t range = call ? call->range : NA_NONE;
    uint32_t caller = call ? na_caller_of(&((const listing *)table)->links, op->call) : NA_NONE;
    *cell++ = id_of(trace, range);
    *cell++ = id_of(trace, caller);
    *cell++ = name_of(trace, range);
    *cell = name_of(trace, caller);
    return true;
}

static void destroy(na_table *table)
{
    free(((listing *)table)->links.callers);
}

int na_gpu_work_listing(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    listing *self = na_table_new(sizeof *self, trace, fields);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch;
    self->table.destroy = destroy;
    self->table.row_count = trace->gpu_op_count;
    self->table.widest_row = 2 * na_longest_cuda_name(trace) + strlen("kernel");
    int error = na_find_links(trace, job, &self->links);
    return na_table_finish(&self->table, error, table);
}
