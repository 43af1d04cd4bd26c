#include "trace/reports/summary.h"

#include "support/vector.h"
#include "trace/model/sort.h"
#include "trace/reports/decimal.h"

#define NULL_VALUE INT64_MIN /* no field can hold it, and as a real it is minus zero */

typedef union {
    int64_t integer; /* also the id of a text */
    double real;
} value;

/* Sorting moves these. The first key is copied in where it is a number, since it decides most. */
typedef struct {
    const na_summary *summary;
    const value *values;
    int64_t key;
} row_handle;

struct na_summary {
    na_table table;
    value *values;
    size_t count, capacity, field;
    size_t longest[NA_FIELD_LIMIT];
    row_handle *rows;
    const na_order *order;
    na_strings texts;
    na_output scratch;
    bool failed;
};

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const na_summary *self = (const na_summary *)table;
    const value *values = self->rows[row].values;
    for (size_t i = 0; i < table->field_count; i++) {
        if (values[i].integer == NULL_VALUE)
            cursor->cells[i] = na_null_cell();
        else if (table->fields[i].type == NA_TEXT)
            cursor->cells[i] = na_string_cell(&self->texts, (na_string)values[i].integer);
        else
            cursor->cells[i] = na_integer_cell(values[i].integer); /* or the bits of a real */
    }
    return true;
}

static void destroy(na_table *table)
{
    na_summary *self = (na_summary *)table;
    free(self->values);
    free(self->rows);
    na_strings_free(&self->texts);
    na_output_close(&self->scratch);
}

na_summary *na_summary_new(na_trace *trace, const na_field *fields)
{
    na_summary *self = na_table_new(sizeof *self, trace, fields);
    if (self) {
        self->table.fetch = fetch;
        self->table.destroy = destroy;
        self->scratch = na_output_to(NA_TO_MEMORY, NULL);
    }
    return self;
}

void na_add_cell(na_summary *self, na_cell cell)
{
    value added = {.integer = cell.is_null ? NULL_VALUE : cell.integer};
    if (!cell.is_null && self->table.fields[self->field].type == NA_TEXT) {
        na_string text;
        self->failed |= !na_strings_add(&self->texts, cell.text, cell.length, &text);
        added.integer = text;
        if (cell.length > self->longest[self->field])
            self->longest[self->field] = cell.length;
    }
    if (NA_RESERVE(self->values, self->capacity, self->count + 1))
        self->values[self->count++] = added;
    else
        self->failed = true;
    if (++self->field == self->table.field_count)
        self->field = 0;
}

void na_add_integer(na_summary *self, int64_t integer)
{
    na_add_cell(self, na_integer_cell(integer));
}

void na_add_rounded(na_summary *self, double real)
{
    na_add_cell(self, na_real_cell(na_round(real, self->table.fields[self->field].decimals)));
}

void na_add_times(na_summary *self, const na_statistics *statistics)
{
    if (statistics->count == 0) {
        for (int i = 0; i < 4; i++)
            na_add_cell(self, na_null_cell());
        na_add_rounded(self, 0);
        return;
    }
    na_add_rounded(self, statistics->mean);
    na_add_rounded(self, statistics->median);
    na_add_integer(self, statistics->minimum);
    na_add_integer(self, statistics->maximum);
    na_add_rounded(self, statistics->deviation);
}

void na_add_range_name(na_summary *self, const na_label *label)
{
    self->scratch.length = 0;
    na_put_range_name(&self->scratch, self->table.trace, label);
    self->failed |= self->scratch.error != 0;
    na_add_cell(self, na_text_cell(self->scratch.bytes, self->scratch.length));
}

void na_summary_add_shares(na_summary *self)
{
    size_t width = self->table.field_count;
    int64_t sum = 0;
    for (size_t at = 0; !self->failed && at < self->count; at += width)
        sum = na_add_saturated(sum, self->values[at + 1].integer);
    for (size_t at = 0; !self->failed && at < self->count; at += width) {
        if (sum > 0)
            self->values[at].real =
                na_round((double)self->values[at + 1].integer * 100 / (double)sum, 1);
    }
}

/* Reals are never negative here, so their bits order as they do. */
static int compare(const na_summary *self, int field, value a, value b)
{
    if (a.integer == b.integer)
        return 0;
    if (self->table.fields[field].type != NA_TEXT || a.integer == NULL_VALUE ||
        b.integer == NULL_VALUE)
        return a.integer < b.integer ? -1 : 1;
    return strcmp(na_strings_text(&self->texts, (na_string)a.integer),
                  na_strings_text(&self->texts, (na_string)b.integer));
}

static inline bool row_precedes(const row_handle *a, const row_handle *b)
{
    if (a->key != b->key)
        return a->key < b->key;
    for (const na_order *by = a->summary->order; by->field >= 0; by++) {
        int sign = compare(a->summary, by->field, a->values[by->field], b->values[by->field]);
        if (sign)
            return (sign < 0) != by->descending;
    }
    return false;
}
NA_DEFINE_SORT(sort_rows, row_handle, row_precedes)

static int put_in_order(na_summary *self, const na_order *order, na_job *job)
{
    na_table *table = &self->table;
    table->row_count = self->count / table->field_count;
    self->order = order;
    self->rows = calloc(table->row_count + 1, sizeof *self->rows);
    if (!self->rows)
        return ENOMEM;
    bool has_key = table->fields[order->field].type != NA_TEXT;
    for (size_t i = 0; i < table->row_count; i++) {
        const value *values = &self->values[i * table->field_count];
        int64_t key = has_key ? values[order->field].integer : 0;
        self->rows[i] = (row_handle){self, values, order->descending ? ~key : key};
    }
    return sort_rows(self->rows, table->row_count, job);
}

int na_summary_finish(na_summary *self, int error, const na_order *order, na_job *job,
                      na_table **table)
{
    if (!self)
        return ENOMEM;
    if (!error)
        error = self->failed ? ENOMEM : put_in_order(self, order, job);
    if (error) {
        na_table_free(&self->table);
        return error;
    }
    for (size_t i = 0; i < self->table.field_count; i++)
        self->table.widest_row += self->longest[i];
    *table = &self->table;
    return 0;
}
