/* counters.h: the counters of a trace, which go into the GENERIC_EVENT tables as nsys's do.
 *
 * Only one table at a time can be written by pages, so samples wait in memory until the rest of
 * the file is finished. A zeroed na_counter_tables is empty. */
#ifndef NA_CONVERT_COUNTERS_H
#define NA_CONVERT_COUNTERS_H

#include "recorder/format.h"
#include "trace/model/job.h"
#include "trace/model/strings.h"

typedef struct {
    na_string name;
    uint32_t type, offset, size; /* as in a block of the log */
} na_counter_field;

/* A counter, or a group of them, of one process. */
typedef struct {
    uint64_t id, process;
    na_string name;
    uint32_t domain;
    size_t first_field, field_count;
} na_counter_type;

typedef struct {
    na_string source_name;
    na_counter_type *types;
    na_counter_field *fields;
    uint64_t *samples; /* for each: time, thread, 2 * its type's index + has values, the values */
    size_t type_count, type_capacity, field_count, field_capacity, word_count, word_capacity;
} na_counter_tables;

/* These return false when memory runs out. A field belongs to the type that was added last. */
bool na_counter_tables_add_type(na_counter_tables *tables, uint64_t process, na_string name,
                                uint32_t domain);
bool na_counter_tables_add_field(na_counter_tables *tables, na_counter_field field);

/* `values` has one for each field of the type with that index, or is NULL. */
bool na_counter_tables_add_sample(na_counter_tables *tables, size_t type, int64_t time,
                                  uint64_t thread, const uint64_t *values);

/* Adds the tables to a finished trace, if there is a sample. Returns 0 or an errno value. */
int na_counter_tables_write(const na_counter_tables *tables, const char *path, na_job *job);
void na_counter_tables_free(na_counter_tables *tables);

#endif
