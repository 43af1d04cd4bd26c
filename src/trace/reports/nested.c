/* nvtx_pushpop_trace: a row for each push/pop range, with its place in the nesting. */
#include "trace/model/sort.h"
#include "trace/reports/range_stack.h"
#include "trace/reports/reports.h"
#include "trace/reports/summary.h"

static const na_field fields[] = {
    {"Start", NA_INTEGER, 0, true},
    {"End", NA_INTEGER, 0, true},
    {"Duration", NA_INTEGER, 0, true},
    {"DurChild", NA_INTEGER, 0, true},
    {"DurNonChild", NA_INTEGER, 0, true},
    {"Name", NA_TEXT, 0, false},
    {"PID", NA_INTEGER, 0, false},
    {"TID", NA_INTEGER, 0, false},
    {"Lvl", NA_INTEGER, 0, false},
    {"NumChild", NA_INTEGER, 0, false},
    {"RangeId", NA_INTEGER, 0, false},
    {"ParentId", NA_INTEGER, 0, false},
    {"RangeStack", NA_TEXT, 0, false},
    {"NameTree", NA_TEXT, 0, false},
    {"", NA_TEXT, 0, false},
};

enum {
    BYTES_PER_LEVEL = NA_STACK_BYTES_PER_LEVEL + 2 /* NameTree has two dashes */
};

typedef const na_range *range_pointer;

typedef struct {
    na_table table;
    range_pointer *rows;
    int64_t *child_time;
    uint32_t *child_count;
} nested_table;

static inline bool row_precedes(const range_pointer *a, const range_pointer *b)
{
    if ((*a)->start != (*b)->start)
        return (*a)->start < (*b)->start;
    return (*a)->end != (*b)->end ? (*a)->end < (*b)->end : (*a)->row < (*b)->row;
}
NA_DEFINE_SORT(sort_rows, range_pointer, row_precedes) // NOLINT(bugprone-sizeof-expression)

NA_INLINE int64_t end_of(const na_trace *trace, const na_range *range)
{
    return na_end_of(trace, range, trace->open_end_push_pop);
}

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const nested_table *self = (const nested_table *)table;
    const na_trace *trace = table->trace;
    const na_range *range = self->rows[row];
    uint32_t index = (uint32_t)(range - trace->ranges);
    const na_thread *thread = na_cursor_thread(cursor, trace, index);

    size_t indent = (size_t)range->depth * 2;
    na_output *name = na_rewind(&cursor->name);
    na_put_repeated(name, '-', indent);
    na_put_range_name(name, trace, &trace->labels[range->label]);
    na_put_char(name, '\0');
    na_cell stack;
    if (name->error || !na_range_stack(trace->ranges, index, cursor, &stack))
        return false;

    int64_t end = end_of(trace, range), length = na_trace_elapsed(trace, range->start, end);
    na_cell *cell = cursor->cells;
    *cell++ = na_integer_cell(range->start);
    *cell++ = na_integer_cell(end);
    *cell++ = na_integer_cell(length);
    *cell++ = na_integer_cell(self->child_time[index]);
    *cell++ = na_integer_cell(length - self->child_time[index]);
    *cell++ = na_text_cell(name->bytes + indent, name->length - indent - 1);
    *cell++ = na_integer_cell(trace->processes[thread->process].pid);
    *cell++ = na_integer_cell(thread->tid);
    *cell++ = na_integer_cell(range->depth);
    *cell++ = na_integer_cell(self->child_count[index]);
    *cell++ = na_integer_cell(range->row);
    *cell++ = range->depth ? na_integer_cell(trace->ranges[range->parent].row) : na_null_cell();
    *cell++ = stack;
    *cell = na_text_cell(name->bytes, name->length - 1);
    cell->is_indented = indent > 0;
    return true;
}

static void destroy(na_table *table)
{
    nested_table *self = (nested_table *)table;
    free((void *)self->rows);
    free(self->child_time);
    free(self->child_count);
}

static int order_rows(nested_table *self, na_job *job)
{
    na_table *table = &self->table;
    const na_trace *trace = table->trace;
    self->rows = (range_pointer *)calloc(trace->range_count + 1, sizeof(range_pointer));
    if (!self->rows)
        return ENOMEM;
    size_t deepest = 0, count = 0;
    for (size_t i = 0; i < trace->range_count; i++) {
        const na_range *range = &trace->ranges[i];
        if (!(range->flags & NA_RANGE_START_END))
            self->rows[count++] = range;
        deepest = range->depth > deepest ? range->depth : deepest;
    }
    if (deepest >= NA_STACK_LIMIT)
        return NA_STACK_TOO_DEEP;
    table->widest_row = 2 * na_longest_label(trace) + (deepest + 1) * BYTES_PER_LEVEL;
    table->row_count = count;
    return sort_rows(self->rows, count, job);
}

static int count_children(nested_table *self)
{
    const na_trace *trace = self->table.trace;
    self->child_time = calloc(trace->range_count + 1, sizeof *self->child_time);
    self->child_count = calloc(trace->range_count + 1, sizeof *self->child_count);
    if (!self->child_time || !self->child_count)
        return ENOMEM;
    for (const na_range *range = trace->ranges; range < trace->ranges + trace->range_count;
         range++) {
        if (range->parent == NA_NONE)
            continue;
        int64_t *time = &self->child_time[range->parent];
        *time =
            na_add_saturated(*time, na_trace_elapsed(trace, range->start, end_of(trace, range)));
        self->child_count[range->parent]++;
    }
    return 0;
}

int na_nvtx_pushpop_trace(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    nested_table *self = na_table_new(sizeof *self, trace, fields);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch;
    self->table.destroy = destroy;
    int error = order_rows(self, job);
    if (!error)
        error = count_children(self);
    return na_table_finish(&self->table, error, table);
}
