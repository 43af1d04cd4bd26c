#include "trace/convert/counters.h"

#include "support/vector.h"
#include "trace/convert/database.h"

#include <errno.h>
#include <stdlib.h>

/* As in nsys, each process is a source, and a type's id is its source's plus a number from 1. */
#define FIRST_SOURCE UINT64_C(0x1000400000000)
#define SOURCE_OF(type_id) ((type_id) & ~UINT64_C(0xFFFF))

enum {
    HEAD_WORDS = 3,
    SOURCE_CLOCK = 3, /* what nsys gives for its counters */
};

bool na_counter_tables_add_type(na_counter_tables *tables, uint64_t process, na_string name,
                                uint32_t domain)
{
    if (!NA_RESERVE(tables->types, tables->type_capacity, tables->type_count + 1))
        return false;
    uint64_t id = FIRST_SOURCE + 1;
    if (tables->type_count) {
        const na_counter_type *last = &tables->types[tables->type_count - 1];
        bool has_room = SOURCE_OF(last->id + 1) == SOURCE_OF(last->id);
        id = last->process == process && has_room ? last->id + 1 : SOURCE_OF(last->id) + 0x10001;
    }
    tables->types[tables->type_count++] =
        (na_counter_type){id, process, name, domain, tables->field_count, 0};
    return true;
}

bool na_counter_tables_add_field(na_counter_tables *tables, na_counter_field field)
{
    if (!NA_RESERVE(tables->fields, tables->field_capacity, tables->field_count + 1))
        return false;
    tables->fields[tables->field_count++] = field;
    tables->types[tables->type_count - 1].field_count++;
    return true;
}

bool na_counter_tables_add_sample(na_counter_tables *tables, size_t type, int64_t time,
                                  uint64_t thread, const uint64_t *values)
{
    size_t count = values ? tables->types[type].field_count : 0;
    if (!NA_RESERVE(tables->samples, tables->word_capacity,
                    tables->word_count + HEAD_WORDS + count))
        return false;
    uint64_t *sample = tables->samples + tables->word_count;
    sample[0] = (uint64_t)time;
    sample[1] = thread;
    sample[2] = 2 * type + (values != NULL);
    if (values)
        memcpy(sample + HEAD_WORDS, values, count * sizeof *values);
    tables->word_count += HEAD_WORDS + count;
    return true;
}

/* With `has_key`, the first column is the table's primary key, which is `row` and is not stored. */
static void add_row(na_pages *pages, uint64_t row, bool has_key, const uint64_t *numbers,
                    size_t count)
{
    na_cell_buffer buffer;
    na_cell_cursor cell = {buffer.types, buffer.values};
    if (has_key)
        na_cell_null(&cell);
    for (size_t i = 0; i < count; i++)
        na_cell_integer(&cell, (int64_t)numbers[i]);
    na_pages_add(pages, row, &buffer, cell);
}

static void fill_sources(const na_counter_tables *tables, na_pages *pages, na_job *job)
{
    (void)job;
    for (size_t i = 0; i < tables->type_count; i++) {
        uint64_t id = tables->types[i].id;
        if (id == SOURCE_OF(id) + 1)
            add_row(pages, id - 1, true, (uint64_t[]){tables->source_name, SOURCE_CLOCK, 0}, 3);
    }
}

static void fill_types(const na_counter_tables *tables, na_pages *pages, na_job *job)
{
    (void)job;
    for (size_t i = 0; i < tables->type_count; i++) {
        const na_counter_type *type = &tables->types[i];
        add_row(pages, type->id, true, (uint64_t[]){SOURCE_OF(type->id), type->name, type->domain},
                3);
    }
}

static void fill_fields(const na_counter_tables *tables, na_pages *pages, na_job *job)
{
    (void)job;
    for (size_t i = 0; i < tables->type_count; i++) {
        const na_counter_type *type = &tables->types[i];
        for (size_t k = 0; k < type->field_count; k++) {
            const na_counter_field *field = &tables->fields[type->first_field + k];
            uint64_t row[] = {type->id, k, field->name, field->offset, field->size, field->type};
            add_row(pages, type->first_field + k + 1, false, row, NA_COUNT(row));
        }
    }
}

typedef struct {
    uint64_t id, time, thread;
    const na_counter_type *type;
    const uint64_t *values; /* or NULL */
    size_t next_word;
} sample_cursor;

/* Moves a cursor, which begins zeroed, to the next sample. False at the end, or after an error. */
static bool advance(const na_counter_tables *tables, sample_cursor *at, na_pages *pages,
                    na_job *job)
{
    if (!na_job_tick(job, at->id))
        pages->error = ECANCELED;
    if (pages->error || at->next_word == tables->word_count)
        return false;
    const uint64_t *words = tables->samples + at->next_word;
    at->id++;
    at->time = words[0];
    at->thread = words[1];
    at->type = &tables->types[words[2] / 2];
    at->values = words[2] % 2 ? words + HEAD_WORDS : NULL;
    at->next_word += HEAD_WORDS + (at->values ? at->type->field_count : 0);
    return true;
}

static void fill_events(const na_counter_tables *tables, na_pages *pages, na_job *job)
{
    for (sample_cursor at = {0}; advance(tables, &at, pages, job);)
        add_row(pages, at.id, true, (uint64_t[]){at.time, at.time, at.type->id, at.thread}, 4);
}

/* The table has a column for each type of field, in the order of their numbers. */
static void add_value(na_cell_cursor *cell, uint32_t type, uint64_t bits)
{
    for (uint32_t before = 0; before < type; before++)
        na_cell_null(cell);
    if (type < NA_FIELD_FLOAT) {
        na_cell_integer(cell, (int64_t)bits);
    } else {
        double real;
        memcpy(&real, &bits, sizeof real);
        na_cell_real(cell, real);
    }
}

static void fill_values(const na_counter_tables *tables, na_pages *pages, na_job *job)
{
    uint64_t row = 0;
    for (sample_cursor at = {0}; advance(tables, &at, pages, job);) {
        for (size_t k = 0; k < at.type->field_count; k++) {
            na_cell_buffer buffer;
            na_cell_cursor cell = {buffer.types, buffer.values};
            na_cell_integer(&cell, (int64_t)at.id);
            na_cell_integer(&cell, (int64_t)k);
            if (at.values)
                add_value(&cell, tables->fields[at.type->first_field + k].type, at.values[k]);
            na_pages_add(pages, ++row, &buffer, cell);
        }
    }
}

int na_counter_tables_write(const na_counter_tables *tables, const char *path, na_job *job)
{
#define NUMBER " INTEGER NOT NULL"
    static const struct {
        const char *name, *columns;
        void (*fill)(const na_counter_tables *tables, na_pages *pages, na_job *job);
    } parts[] = {
        {"GENERIC_EVENT_SOURCES",
         "sourceId" NUMBER " PRIMARY KEY, nameId" NUMBER ", timeSourceId" NUMBER
         ", sourceGroupId" NUMBER,
         fill_sources},
        {"GENERIC_EVENT_TYPES",
         "typeId" NUMBER " PRIMARY KEY, sourceId" NUMBER ", nameId" NUMBER ", domainId" NUMBER,
         fill_types},
        {"GENERIC_EVENT_TYPE_FIELDS",
         "typeId" NUMBER ", fieldIdx" NUMBER ", fieldNameId" NUMBER ", offset" NUMBER
         ", size" NUMBER ", type" NUMBER,
         fill_fields},
        {"GENERIC_EVENTS",
         "genericEventId" NUMBER " PRIMARY KEY, rawTimestamp" NUMBER ", timestamp" NUMBER
         ", typeId" NUMBER ", globalTid INTEGER",
         fill_events},
        {"GENERIC_EVENT_DATA",
         "genericEventId" NUMBER ", fieldIdx" NUMBER
         ", intVal INTEGER, uintVal INTEGER, floatVal REAL, doubleVal REAL",
         fill_values},
    };
    int error = 0;
    for (size_t i = 0; tables->word_count && !error && i < NA_COUNT(parts); i++) {
        na_pages pages;
        error = na_trace_file_add_table(path, parts[i].name, parts[i].columns, &pages);
        if (!error) {
            parts[i].fill(tables, &pages, job);
            error = na_pages_close(&pages);
        }
    }
    return error;
}

void na_counter_tables_free(na_counter_tables *tables)
{
    free(tables->types);
    free(tables->fields);
    free(tables->samples);
}
