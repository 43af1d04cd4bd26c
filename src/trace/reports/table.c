#include "trace/reports/table.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH_BYTES = 32 << 20
};

void *na_table_new(size_t size, na_trace *trace, const na_field *fields)
{
    na_table *table = calloc(1, size);
    if (!table)
        return NULL;
    table->trace = na_trace_share(trace);
    for (; fields->name[0]; fields++)
        table->fields[table->field_count++] = *fields;
    return table;
}

void na_table_set_unit(na_table *table, na_time_unit unit)
{
    /* nsys multiplies by the reciprocal, and the last digit can tell. */
    static const struct {
        const char *name;
        double scale;
        int decimals;
    } units[] = {{"ns", 0, 0}, {"us", 1 / 1e3, 3}, {"ms", 1 / 1e6, 4}, {"sec", 1 / 1e9, 4}};
    table->time_scale = units[unit].scale;
    for (size_t i = 0; i < table->field_count; i++) {
        na_field *field = &table->fields[i];
        if (!field->is_time)
            continue;
        size_t length = strlen(field->name);
        snprintf(field->name + length, sizeof field->name - length, " (%s)", units[unit].name);
        if (unit == NA_NANOSECONDS)
            continue;
        table->whole_times |= (uint32_t)(field->type == NA_INTEGER) << i;
        field->type = NA_REAL;
        field->decimals = units[unit].decimals;
    }
}

void na_table_free(na_table *table)
{
    if (!table || table->sharers-- > 0)
        return;
    if (table->destroy)
        table->destroy(table);
    na_trace_free(table->trace);
    free(table);
}

int na_table_finish(na_table *table, int error, na_table **result)
{
    if (error)
        na_table_free(table);
    else
        *result = table;
    return error;
}

const na_cell *na_table_row(const na_table *table, na_cursor *cursor, size_t row)
{
    if (!table->fetch(table, cursor, row))
        return NULL;
    for (size_t i = 0; table->time_scale != 0 && i < table->field_count; i++) {
        na_cell *cell = &cursor->cells[i];
        if (table->fields[i].is_time)
            cell->real = table->time_scale *
                         (table->whole_times >> i & 1 ? (double)cell->integer : cell->real);
    }
    return cursor->cells;
}

size_t na_table_batch(const na_table *table, size_t most)
{
    size_t rows = BATCH_BYTES / (table->widest_row + 1) + 1;
    return rows < most ? rows : most;
}

void na_cursor_free(na_cursor *cursor)
{
    free(cursor->name.bytes);
    free(cursor->stack.bytes);
    for (size_t i = 0; i < NA_COUNT(cursor->texts); i++)
        free(cursor->texts[i].bytes);
    free(cursor->path);
    *cursor = (na_cursor){0};
}
