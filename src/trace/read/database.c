#include "trace/read/database.h"

#include "support/os/files.h"
#include "trace/read/read.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int na_database_refuse(na_database *database, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above
    vsnprintf(database->problem, sizeof database->problem, format, arguments);
    va_end(arguments);
    return EINVAL;
}

int na_database_damaged(na_database *database, const char *how)
{
    na_database_refuse(database, "it is damaged (%s)", how);
    return NA_DAMAGED;
}

static int check(na_database *database, int status)
{
    switch (status) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return 0;
    case SQLITE_NOMEM:
        return ENOMEM;
    case SQLITE_TOOBIG:
        return na_database_refuse(database, "it holds a name longer than the limit of %d MB",
                                  NA_TEXT_LIMIT >> 20);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return na_database_damaged(database, sqlite3_errstr(status));
    default:
        return na_database_refuse(database, "SQLite says: %s",
                                  sqlite3_errmsg(database->connection));
    }
}

/* `immutable` keeps SQLite from taking locks and from making files beside this one. It would also
 * hide the rows that are still in a write-ahead log, so such a file is opened the usual way. */
static char *make_uri(const char *path)
{
    char *log = sqlite3_mprintf("%s-wal", path);
    bool has_log = log && na_os_file_size_at(log) > 0;
    sqlite3_free(log);

    sqlite3_str *uri = sqlite3_str_new(NULL);
    bool is_special = !path[0] || path[0] == ':'; /* as in `:memory:` */
    sqlite3_str_appendall(uri, path[0] == '/' ? "file://" : is_special ? "file:./" : "file:");
    for (; *path; path++) {
        if (strchr("%?#", *path))
            sqlite3_str_appendf(uri, "%%%02X", *path);
        else
            sqlite3_str_appendchar(uri, 1, *path);
    }
    sqlite3_str_appendall(uri, has_log ? "?mode=ro" : "?immutable=1");
    return sqlite3_str_finish(uri);
}

int na_database_open(na_database *database, const char *path, na_job *job)
{
    *database = (na_database){.job = job};
    char *spelled = na_os_file_long_path(path), *uri = make_uri(spelled ? spelled : path);
    free(spelled);
    if (!uri)
        return ENOMEM;
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int status = sqlite3_open_v2(uri, &database->connection, flags, NULL);
    sqlite3_free(uri);
    if (status != SQLITE_OK)
        return check(database, status);
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, NA_TEXT_LIMIT);
    /* Each page is read once, so a small cache that stays in the processor's is the fastest. */
    const char *settings = "PRAGMA trusted_schema=OFF; PRAGMA cache_size=32";
    return check(database, sqlite3_exec(database->connection, settings, NULL, NULL, NULL));
}

void na_database_close(na_database *database)
{
    sqlite3_close(database->connection);
    database->connection = NULL;
}

/* Runs a query for one integer, and leaves `value` alone if it gives none. */
static int ask(na_database *database, int64_t *value, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (!sql)
        return ENOMEM;
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL);
    if (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW &&
        sqlite3_column_type(statement, 0) != SQLITE_NULL)
        *value = sqlite3_column_int64(statement, 0);
    int error = check(database, status);
    sqlite3_finalize(statement);
    sqlite3_free(sql);
    return error;
}

int na_database_has(na_database *database, const char *table, bool *exists)
{
    int64_t found = 0;
    int error = ask(database, &found,
                    "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name LIKE %Q AND "
                    "rootpage > 0 AND sql LIKE 'CREATE TABLE%%'",
                    table);
    *exists = found;
    return error;
}

int na_database_rows(na_database *database, const char *table, na_rows *rows)
{
    *rows = NA_NO_ROWS;
    bool exists;
    int error = na_database_has(database, table, &exists);
    if (error || !exists)
        return error;
    error = ask(database, &rows->first, "SELECT min(_rowid_) FROM %s", table);
    return error ? error : ask(database, &rows->last, "SELECT max(_rowid_) FROM %s", table);
}

typedef struct {
    na_database *database;
    na_row_handler handler;
    void *context;
    size_t seen;
    int64_t first_row, last_row;
    int error;
} scan;

/* Rows arrive as the arguments of an aggregate function. That keeps SQLite inside its own loop,
 * and is much faster than stepping a statement and asking for each column. */
static void take_row(sqlite3_context *call, int count, sqlite3_value **values)
{
    (void)count;
    scan *self = sqlite3_user_data(call);
    int64_t row = sqlite3_value_int64(values[0]);
    if (NA_UNLIKELY(self->seen > 0 ? row <= self->last_row : row < self->first_row))
        self->error = na_database_damaged(self->database, "rows are out of order");
    else if (!na_job_tick(self->database->job, self->seen++))
        self->error = ECANCELED;
    else
        self->error = self->handler(self->context, row, values + 1);
    self->last_row = row;
    if (NA_UNLIKELY(self->error))
        sqlite3_result_error_code(call, SQLITE_ABORT);
}

static void end_rows(sqlite3_context *call)
{
    (void)call;
}

static int append_columns(na_database *database, const char *table, const char *columns,
                          sqlite3_str *sql)
{
    while (*(columns += strspn(columns, " "))) {
        int length = (int)strcspn(columns, " ?");
        int64_t exists = 0;
        int error =
            ask(database, &exists, "SELECT 1 FROM pragma_table_info(%Q) WHERE name LIKE '%.*s'",
                table, length, columns);
        if (error)
            return error;
        bool optional = columns[length] == '?';
        if (!exists && !optional)
            return na_database_refuse(database, "its table %s has no column %.*s", table, length,
                                      columns);
        sqlite3_str_appendf(sql, exists ? ", [%.*s]" : ", NULL", length, columns);
        columns += length + optional;
    }
    return 0;
}

int na_database_scan(na_database *database, const char *table, const char *columns, na_rows rows,
                     na_row_handler handler, void *context)
{
    bool exists;
    int error = na_database_has(database, table, &exists);
    if (error || !exists)
        return error;

    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "SELECT take_row(_rowid_");
    error = append_columns(database, table, columns, text);
    sqlite3_str_appendf(text, ") FROM %s NOT INDEXED WHERE _rowid_ BETWEEN %lld AND %lld", table,
                        (long long)rows.first, (long long)rows.last);
    char *sql = sqlite3_str_finish(text);
    if (!error && !sql)
        error = ENOMEM;
    if (!error) {
        scan self = {
            .database = database, .handler = handler, .context = context, .first_row = rows.first};
        int status = sqlite3_create_function(database->connection, "take_row", -1, SQLITE_UTF8,
                                             &self, NULL, take_row, end_rows);
        if (status == SQLITE_OK)
            status = sqlite3_exec(database->connection, sql, NULL, NULL, NULL);
        error = self.error ? self.error : check(database, status);
    }
    sqlite3_free(sql);
    return error;
}
