/* database.h: a trace file in the making, in the schema of nsys's export.
 *
 * Ranges and marks go straight to the file. All else is collected here, and written through
 * SQLite at the end. Functions return 0 or an errno value. */
#ifndef NA_CONVERT_DATABASE_H
#define NA_CONVERT_DATABASE_H

#include "trace/convert/events.h"
#include "trace/model/job.h"

/* A row of NVTX_EVENTS that names a domain, a category or a thread. */
typedef struct {
    int64_t time;
    uint64_t thread;
    uint32_t type, domain, category;
    na_string text;
} na_naming;

typedef struct {
    const char *path;
    na_strings strings;
    na_naming *namings;
    size_t naming_count, naming_capacity;
    na_map programs; /* global process id -> 1 + its name */
    uint32_t domain_count;
    int64_t duration;
    uint64_t start_utc_ns;
    na_events events;
} na_trace_file;

/* `database` is zeroed. `path` is borrowed, and names an empty file that nobody else uses.
 * Close the database only if this succeeds. */
int na_trace_file_create(na_trace_file *database, const char *path, bool is_large);

/* Returns false when memory runs out. */
bool na_trace_file_add_naming(na_trace_file *database, na_naming naming);

/* Finishes the file unless `error` is set, and frees all. Returns the first error. */
int na_trace_file_close(na_trace_file *database, int error, na_job *job);

/* Adds an empty table to a trace that is finished and still private. If that succeeds, the caller
 * fills and closes its pages. */
int na_trace_file_add_table(const char *path, const char *name, const char *columns,
                            na_pages *pages);

/* Adds each text as a mark at time 0 in the facts' domain, to a finished trace of ours or to an
 * export of nsys. A failure leaves the file as it was. */
int na_trace_file_add_facts(const char *path, const char *const *texts, size_t count, na_job *job);

#endif
