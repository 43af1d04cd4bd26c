/* database.h: passes the rows of a SQLite table to a function, as fast as SQLite can.
 *
 * One thread uses a connection. Functions return 0 or an errno value; EINVAL and NA_DAMAGED
 * come with `problem`. */
#ifndef NA_DATABASE_H
#define NA_DATABASE_H

#include "support/compiler.h"
#include "trace/read/read.h"

#include <sqlite3.h>

typedef struct {
    sqlite3 *connection;
    na_job *job;
    char problem[256];
} na_database;

/* The row ids from `first` to `last`. Empty if `last` is less. */
typedef struct {
    int64_t first, last;
} na_rows;

#define NA_ALL_ROWS ((na_rows){INT64_MIN, INT64_MAX})
#define NA_NO_ROWS ((na_rows){1, 0})

/* Gets the columns that the scan asked for. Returns 0 to go on. */
typedef int (*na_row_handler)(void *context, int64_t row, sqlite3_value **columns);

/* Close the database even if this fails. */
int na_database_open(na_database *database, const char *path, na_job *job);
void na_database_close(na_database *database);

/* Stores what is wrong, and returns EINVAL. */
__attribute__((format(printf, 2, 3))) int na_database_refuse(na_database *database,
                                                             const char *format, ...);

/* Stores how the file is damaged, and returns NA_DAMAGED. */
int na_database_damaged(na_database *database, const char *how);

/* Only a stored table counts: a view could run for ever. */
int na_database_has(na_database *database, const char *table, bool *exists);

/* The lowest and highest row id. Empty for a table that is empty or absent. */
int na_database_rows(na_database *database, const char *table, na_rows *rows);

/* Calls `handler` for each row, by row id. A table that is absent has no rows. `columns` holds
 * names and spaces. A name that ends in `?` may be absent, and is NULL then. */
int na_database_scan(na_database *database, const char *table, const char *columns, na_rows rows,
                     na_row_handler handler, void *context);

static inline uint64_t na_rows_count(na_rows rows)
{
    return rows.last < rows.first ? 0 : (uint64_t)rows.last - (uint64_t)rows.first + 1;
}

/* One of `count` equal shares of the rows. If there are several, the rows are fewer than 2^32. */
static inline na_rows na_rows_share(na_rows rows, size_t number, size_t count)
{
    uint64_t all = na_rows_count(rows);
    if (count == 1)
        return rows;
    return (na_rows){rows.first + (int64_t)(all * number / count),
                     rows.first + (int64_t)(all * (number + 1) / count - 1)};
}

/* Stores the integer. Returns false for NULL. */
NA_INLINE bool na_column(sqlite3_value *column, int64_t *value)
{
    *value = sqlite3_value_int64(column);
    return *value != 0 || sqlite3_value_type(column) != SQLITE_NULL;
}

#endif
