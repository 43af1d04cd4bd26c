/* format.h: writes a table as text, in the layouts of `nsys stats`. */
#ifndef NA_FORMAT_H
#define NA_FORMAT_H

#include "trace/reports/table.h"

typedef enum {
    NA_COLUMN,
    NA_TABLE,
    NA_CSV,
    NA_TSV,
    NA_JSON,
} na_format;

typedef struct {
    na_format format;
    bool header;
    bool terminal;      /* spell control characters out in CSV and TSV too */
    size_t widest_text; /* characters, in the aligned formats; 0 for no limit */
    size_t row_count;   /* at most the table's */
} na_format_options;

/* Returns 0 or an errno value. It does not flush `out`. */
int na_table_write(const na_table *table, const na_format_options *options, na_output *out,
                   na_job *job);

#endif
