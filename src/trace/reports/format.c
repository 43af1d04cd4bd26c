#include "trace/reports/format.h"

#include "trace/reports/decimal.h"
#include "trace/reports/escape.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum {
    MEASURED_ROWS = 100000, /* a wider cell further down is shown whole, and out of line */
    ROWS_PER_TURN = 16384,
};

/* What one worker needs. The first writes to the destination, and the others to memory. */
typedef struct {
    _Alignas(64) na_cursor cursor;
    na_output buffer, number;
} desk;

typedef struct {
    desk desks[NA_WORKER_LIMIT];
    const na_table *table;
    na_format_options options;
    na_output *out;
    size_t widths[NA_FIELD_LIMIT];
    size_t first_row, rows_per_turn;
} writer;

NA_INLINE void put_number(na_output *out, const na_field *field, const na_cell *cell)
{
    if (field->type == NA_INTEGER)
        na_put_integer(out, cell->integer);
    else if (field->type == NA_REAL)
        na_put_real(out, cell->real, field->decimals);
    else
        na_put_text(out, cell->integer ? "true" : "false");
}

static void put_separated_row(const writer *self, na_output *out, const na_cell *cells)
{
    bool tabs = self->options.format == NA_TSV;
    size_t count = self->table->field_count;
    for (size_t i = 0; i < count; i++) {
        const na_field *field = &self->table->fields[i];
        if (!cells[i].is_null && field->type == NA_TEXT)
            na_put_separated(out, &cells[i], tabs, self->options.terminal);
        else if (!cells[i].is_null)
            put_number(out, field, &cells[i]);
        na_put_char(out, (char)(i + 1 == count ? '\n' : tabs ? '\t' : ','));
    }
}

static void put_json_row(const writer *self, na_output *out, const na_cell *cells, size_t row)
{
    for (size_t i = 0; i < self->table->field_count; i++) {
        const na_field *field = &self->table->fields[i];
        na_put_text(out, i == 0 ? "  {\n    \"" : ",\n    \"");
        na_put_text(out, field->name);
        na_put_text(out, "\": ");
        if (cells[i].is_null || (field->type == NA_REAL && !isfinite(cells[i].real)))
            na_put_text(out, "\"\"");
        else if (field->type == NA_TEXT)
            na_put_json(out, cells[i].text, cells[i].length);
        else
            put_number(out, field, &cells[i]);
    }
    na_put_text(out, row + 1 < self->options.row_count ? "\n  },\n" : "\n  }\n");
}

static void put_border(const writer *self, na_output *out, size_t field)
{
    bool boxed = self->options.format == NA_TABLE;
    if (field == self->table->field_count)
        na_put_text(out, boxed ? " |\n" : "\n");
    else
        na_put_text(out, field == 0 ? (boxed ? "| " : " ") : (boxed ? " | " : "  "));
}

/* Leaves a number's text in `number`. */
static size_t measure(const writer *self, desk *at, size_t field, const na_cell *cell)
{
    at->number.length = 0;
    if (cell->is_null)
        return 0;
    if (self->table->fields[field].type == NA_TEXT)
        return na_put_visible(NULL, cell, self->options.widest_text);
    put_number(&at->number, &self->table->fields[field], cell);
    return at->number.length;
}

static void put_aligned_row(const writer *self, desk *at, na_output *out, const na_cell *cells)
{
    for (size_t i = 0; i < self->table->field_count; i++) {
        put_border(self, out, i);
        size_t width = self->table->fields[i].type == NA_TEXT && !cells[i].is_null
                           ? na_put_visible(out, &cells[i], self->options.widest_text)
                           : measure(self, at, i, &cells[i]);
        na_put_repeated(out, ' ', width < self->widths[i] ? self->widths[i] - width : 0);
        if (self->table->fields[i].type != NA_TEXT && width > 0)
            na_put(out, at->number.bytes, width);
    }
    put_border(self, out, self->table->field_count);
}

static void put_rule(const writer *self)
{
    bool boxed = self->options.format == NA_TABLE;
    for (size_t i = 0; i < self->table->field_count; i++) {
        na_put_text(self->out, boxed ? "+" : i == 0 ? " " : "  ");
        na_put_repeated(self->out, '-', self->widths[i] + (boxed ? 2 : 0));
    }
    na_put_text(self->out, boxed ? "+\n" : "\n");
}

static int begin_aligned(writer *self, na_job *job)
{
    const na_table *table = self->table;
    for (size_t i = 0; self->options.header && i < table->field_count; i++)
        self->widths[i] = strlen(table->fields[i].name);
    for (size_t row = 0; row < self->options.row_count && row < MEASURED_ROWS; row++) {
        const na_cell *cells = na_table_row(table, &self->desks[0].cursor, row);
        if (!cells || !na_job_tick(job, row))
            return cells ? ECANCELED : ENOMEM;
        for (size_t i = 0; i < table->field_count; i++) {
            size_t width = measure(self, &self->desks[0], i, &cells[i]);
            self->widths[i] = width > self->widths[i] ? width : self->widths[i];
        }
    }
    if (self->options.format == NA_TABLE)
        put_rule(self);
    if (!self->options.header)
        return 0;
    for (size_t i = 0; i < table->field_count; i++) {
        size_t padding = self->widths[i] - strlen(table->fields[i].name);
        put_border(self, self->out, i);
        na_put_repeated(self->out, ' ', padding / 2);
        na_put_text(self->out, table->fields[i].name);
        na_put_repeated(self->out, ' ', padding - padding / 2);
    }
    put_border(self, self->out, table->field_count);
    put_rule(self);
    return 0;
}

static int begin(writer *self, na_job *job)
{
    na_format format = self->options.format;
    if (format == NA_COLUMN || format == NA_TABLE)
        return begin_aligned(self, job);
    if (format == NA_JSON)
        na_put_text(self->out, "[\n");
    size_t count = format != NA_JSON && self->options.header ? self->table->field_count : 0;
    for (size_t i = 0; i < count; i++) {
        na_put_text(self->out, self->table->fields[i].name);
        na_put_text(self->out, i + 1 == count ? "\n" : format == NA_TSV ? "\t" : ",");
    }
    return 0;
}

static int write_turn(void *context, size_t worker)
{
    writer *self = context;
    desk *at = &self->desks[worker];
    na_output *out = worker == 0 ? self->out : &at->buffer;
    size_t first = self->first_row + worker * self->rows_per_turn;
    for (size_t row = first;
         !out->error && row < first + self->rows_per_turn && row < self->options.row_count; row++) {
        const na_cell *cells = na_table_row(self->table, &at->cursor, row);
        if (!cells)
            return ENOMEM;
        if (self->options.format == NA_CSV || self->options.format == NA_TSV)
            put_separated_row(self, out, cells);
        else if (self->options.format == NA_JSON)
            put_json_row(self, out, cells, row);
        else
            put_aligned_row(self, at, out, cells);
    }
    return out->error ? out->error : at->number.error;
}

/* Sends a worker's text on, without copying it if the destination is a file. */
static int pass_on(na_output *buffer, na_output *out)
{
    na_output direct = *buffer;
    buffer->length = 0;
    if (out->fd == NA_TO_MEMORY && direct.length > 0)
        na_put(out, direct.bytes, direct.length);
    if (out->fd == NA_TO_MEMORY || na_output_flush(out))
        return out->error;
    direct.fd = out->fd;
    direct.job = out->job;
    return na_output_flush(&direct);
}

int na_table_write(const na_table *table, const na_format_options *options, na_output *out,
                   na_job *job)
{
    writer self = {.table = table, .options = *options, .out = out};
    if (options->widest_text == 0)
        self.options.widest_text = SIZE_MAX;
    self.rows_per_turn = na_table_batch(table, ROWS_PER_TURN);
    size_t workers = na_job_workers(options->row_count, ROWS_PER_TURN);
    for (size_t i = 0; i < workers; i++)
        self.desks[i].buffer = self.desks[i].number = na_output_to(NA_TO_MEMORY, NULL);

    int error = begin(&self, job);
    na_job_stage(job, "Writing", options->row_count);
    for (; !error && self.first_row < options->row_count;
         self.first_row += workers * self.rows_per_turn) {
        error = na_job_parallel(job, workers, write_turn, &self);
        for (size_t i = 1; !error && i < workers; i++)
            error = pass_on(&self.desks[i].buffer, out);
        if (!error && !na_job_advance(job, workers * self.rows_per_turn))
            error = ECANCELED;
    }
    if (!error && options->format == NA_TABLE)
        put_rule(&self);
    if (!error && options->format == NA_JSON)
        na_put_text(out, "]\n");
    for (size_t i = 0; i < workers; i++) {
        na_cursor_free(&self.desks[i].cursor);
        na_output_close(&self.desks[i].buffer);
        na_output_close(&self.desks[i].number);
    }
    return error ? error : out->error;
}
