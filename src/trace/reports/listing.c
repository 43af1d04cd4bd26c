/* Trace.ranges(): a row for each range of either style, by thread and in nesting order. */
#include "trace/reports/reports.h"

#include <stdlib.h>

static const na_field fields[] = {
    {"id", NA_INTEGER, 0, false},
    {"parent_id", NA_INTEGER, 0, false},
    {"depth", NA_INTEGER, 0, false},
    {"name", NA_TEXT, 0, false},
    {"start_ns", NA_INTEGER, 0, false},
    {"end_ns", NA_INTEGER, 0, false},
    {"duration_ns", NA_INTEGER, 0, false},
    {"self_ns", NA_INTEGER, 0, false},
    {"domain", NA_TEXT, 0, false},
    {"category", NA_TEXT, 0, false},
    {"style", NA_TEXT, 0, false},
    {"pid", NA_INTEGER, 0, false},
    {"tid", NA_INTEGER, 0, false},
    {"thread", NA_TEXT, 0, false},
    {"cut", NA_BOOLEAN, 0, false},
    {"resumed", NA_BOOLEAN, 0, false},
    {"payload_int", NA_INTEGER, 0, false},
    {"payload_float", NA_REAL, 0, false},
    {"", NA_TEXT, 0, false},
};

enum {
    PAYLOAD_FIELDS = 2
};

typedef struct {
    na_table table;
    int64_t *self_time;
} listing;

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const na_trace *trace = table->trace;
    const na_range *range = &trace->ranges[row];
    const na_label *label = &trace->labels[range->label];
    const na_thread *thread = na_cursor_thread(cursor, trace, (uint32_t)row);
    const na_payload *payload = trace->payload_count ? na_trace_payload(trace, range->row) : NULL;
    na_cell *cell = cursor->cells;
    *cell++ = na_integer_cell(range->row);
    *cell++ = range->depth ? na_integer_cell(trace->ranges[range->parent].row) : na_null_cell();
    *cell++ = na_integer_cell(range->depth);
    *cell++ = na_string_cell(&trace->strings, label->name);
    *cell++ = na_integer_cell(range->start);
    *cell++ = na_integer_cell(range->end);
    *cell++ = na_integer_cell(na_range_length(trace, range));
    *cell++ = na_integer_cell(((const listing *)table)->self_time[row]);
    *cell++ = na_optional_string_cell(trace, label->domain);
    *cell++ = na_optional_string_cell(trace, label->category);
    *cell++ = na_style_cell(range);
    *cell++ = na_integer_cell(trace->processes[thread->process].pid);
    *cell++ = na_integer_cell(thread->tid);
    *cell++ = na_optional_string_cell(trace, thread->name);
    *cell++ = na_integer_cell((range->flags & NA_RANGE_CUT) != 0);
    *cell++ = na_integer_cell((range->flags & NA_RANGE_RESUMED) != 0);
    *cell++ = payload && !payload->is_real ? na_integer_cell(payload->integer) : na_null_cell();
    *cell = payload && payload->is_real ? na_real_cell(payload->real) : na_null_cell();
    return true;
}

static void destroy(na_table *table)
{
    free(((listing *)table)->self_time);
}

/* Children can overlap each other, and the time that they share is taken off only once. */
static bool find_self_times(listing *self)
{
    const na_trace *trace = self->table.trace;
    self->self_time = calloc(trace->range_count + 1, sizeof *self->self_time);
    int64_t *covered_until = calloc(trace->range_count + 1, sizeof *covered_until);
    bool fits = self->self_time && covered_until;
    for (size_t i = 0; fits && i < trace->range_count; i++) {
        const na_range *range = &trace->ranges[i];
        self->self_time[i] = na_range_length(trace, range);
        covered_until[i] = range->start;
        if (range->parent == NA_NONE || range->end <= covered_until[range->parent])
            continue;
        int64_t *until = &covered_until[range->parent];
        self->self_time[range->parent] -=
            na_trace_elapsed(trace, na_later(range->start, *until), range->end);
        *until = range->end;
    }
    free(covered_until);
    return fits;
}

int na_range_listing(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)job;
    listing *self = na_table_new(sizeof *self, trace, fields);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch;
    self->table.destroy = destroy;
    self->table.row_count = trace->range_count;
    if (!(options & NA_WITH_PAYLOADS))
        self->table.field_count -= PAYLOAD_FIELDS;
    size_t longest_thread = 0;
    for (size_t i = 0; i < trace->thread_count; i++) {
        size_t length = na_trace_length(trace, trace->threads[i].name);
        longest_thread = length > longest_thread ? length : longest_thread;
    }
    self->table.widest_row = na_longest_label(trace) + longest_thread + strlen("StartEnd");
    return na_table_finish(&self->table, find_self_times(self) ? 0 : ENOMEM, table);
}
