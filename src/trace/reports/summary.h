/* summary.h: a table whose rows are stored, built cell by cell from left to right.
 *
 * Adding never fails: after memory runs out, cells are dropped and na_summary_finish says so. */
#ifndef NA_SUMMARY_H
#define NA_SUMMARY_H

#include "trace/reports/samples.h"
#include "trace/reports/table.h"

/* The fields that na_add_times fills. */
#define NA_TIME_FIELDS(prefix)                                                                     \
    {prefix "Avg", NA_REAL, 1, true}, {prefix "Med", NA_REAL, 1, true},                            \
        {prefix "Min", NA_INTEGER, 0, true}, {prefix "Max", NA_INTEGER, 0, true},                  \
    {                                                                                              \
        prefix "StdDev", NA_REAL, 1, true                                                          \
    }

typedef struct na_summary na_summary;

/* Sort by this field. Null comes first, and text goes by its bytes. */
typedef struct {
    int field; /* -1 ends a list */
    bool descending;
} na_order;

/* Returns NULL when memory runs out. */
na_summary *na_summary_new(na_trace *trace, const na_field *fields);

void na_add_cell(na_summary *summary, na_cell cell); /* it copies text */
void na_add_integer(na_summary *summary, int64_t value);
void na_add_rounded(na_summary *summary, double value); /* to the decimals of its field */
/* Of no values, the deviation is 0 and the rest is null. */
void na_add_times(na_summary *summary, const na_statistics *statistics);
void na_add_range_name(na_summary *summary, const na_label *label); /* domain:message */

/* Sets the first field of each row to the share that its second has of all rows', in percent. */
void na_summary_add_shares(na_summary *summary);

/* Sorts the rows, stores the table and returns 0. If `error` is not 0, or if something fails, it
 * frees the summary and returns that errno value. `summary` may be NULL. */
int na_summary_finish(na_summary *summary, int error, const na_order *order, na_job *job,
                      na_table **table);

/* Writes domain:message. */
static inline void na_put_range_name(na_output *out, const na_trace *trace, const na_label *label)
{
    na_put(out, na_trace_text(trace, label->report_domain),
           na_trace_length(trace, label->report_domain));
    na_put_char(out, ':');
    na_put(out, na_trace_text(trace, label->name), na_trace_length(trace, label->name));
}

#endif
