#include "trace/convert/database.h"

#include "support/facts.h"
#include "support/os/files.h"
#include "support/os/names.h"
#include "support/vector.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>

#define APPLICATION_ID "1314280513" /* "NVTA" */
#define TRACE_VERSION "1"

/* A failed conversion is thrown away whole, so the file needs no journal. */
#define NO_JOURNAL "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"

#define EVENTS_TABLE                                                                               \
    "NVTX_EVENTS (start INTEGER NOT NULL, end INTEGER, eventType INTEGER NOT NULL,"                \
    " rangeId INTEGER, category INTEGER, color INTEGER, text TEXT, globalTid INTEGER,"             \
    " endGlobalTid INTEGER, textId INTEGER, domainId INTEGER, uint64Value INTEGER,"                \
    " int64Value INTEGER, doubleValue REAL, uint32Value INTEGER, int32Value INTEGER,"              \
    " floatValue REAL)"

static const char schema[] =
    "PRAGMA auto_vacuum = NONE;" NO_JOURNAL "BEGIN;"
    "PRAGMA application_id = " APPLICATION_ID "; PRAGMA user_version = " TRACE_VERSION ";"
    "CREATE TABLE " EVENTS_TABLE ";"
    "CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE ThreadNames (nameId INTEGER NOT NULL, priority INTEGER, globalTid INTEGER);"
    "CREATE TABLE PROCESSES (globalPid INTEGER, pid INTEGER, name TEXT);"
    "CREATE TABLE ANALYSIS_DETAILS (globalVid INTEGER NOT NULL, duration INTEGER NOT NULL,"
    " startTime INTEGER NOT NULL, stopTime INTEGER NOT NULL);"
    "CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER, utcTime TEXT,"
    " localTime TEXT);"
    "COMMIT;";

/* A connection that does nothing more after its first error. */
typedef struct {
    sqlite3 *handle;
    sqlite3_stmt *statement;
    int error;
    na_job *job;
    size_t steps;
} connection;

static void check(connection *sql, int result)
{
    if (sql->error || result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW)
        return;
    int cause = sqlite3_system_errno(sql->handle);
    if (!cause && result == SQLITE_IOERR) /* After a failed commit, 3.40 has it only in the file. */
        sqlite3_file_control(sql->handle, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
    sql->error = result == SQLITE_NOMEM  ? ENOMEM
                 : result == SQLITE_FULL ? ENOSPC
                 : cause                 ? na_os_file_errno(cause)
                                         : EIO;
}

/* The file is private, so it needs no locks, which some cluster file systems refuse. */
static connection open_file(const char *path, na_job *job)
{
    connection sql = {.job = job};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    char *spelled = na_os_file_long_path(path);
    int result =
        sqlite3_open_v2(spelled ? spelled : path, &sql.handle, flags, na_os_sqlite_without_locks);
    free(spelled);
    check(&sql, result);
    if (result == SQLITE_CANTOPEN && strlen(path) > na_os_sqlite_longest_path)
        sql.error = ENAMETOOLONG;
    return sql;
}

static int close_file(connection *sql)
{
    sqlite3_finalize(sql->statement);
    sqlite3_close(sql->handle);
    return sql->error;
}

static void execute(connection *sql, const char *text)
{
    if (!sql->error)
        check(sql, sqlite3_exec(sql->handle, text, NULL, NULL, NULL));
}

static void prepare(connection *sql, const char *text)
{
    sqlite3_finalize(sql->statement);
    sql->statement = NULL;
    if (!sql->error)
        check(sql, sqlite3_prepare_v2(sql->handle, text, -1, &sql->statement, NULL));
}

/* Runs the prepared statement with these numbers, and then `text` if it is not NULL. */
static void run(connection *sql, const int64_t *numbers, int count, const char *text)
{
    if (sql->error)
        return;
    for (int i = 0; i < count; i++)
        sqlite3_bind_int64(sql->statement, i + 1, numbers[i]);
    if (text)
        check(sql, sqlite3_bind_text(sql->statement, count + 1, text, -1, SQLITE_STATIC));
    check(sql, sqlite3_step(sql->statement));
    sqlite3_reset(sql->statement);
    if (!na_job_tick(sql->job, sql->steps++))
        sql->error = ECANCELED;
}

/* Closes the connection, and opens the pages of an empty table. */
static int open_pages(connection *sql, const char *path, const char *table, na_pages *pages)
{
    prepare(sql, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?");
    if (!sql->error)
        check(sql, sqlite3_bind_text(sql->statement, 1, table, -1, SQLITE_STATIC));
    if (!sql->error)
        check(sql, sqlite3_step(sql->statement));
    uint32_t root = (uint32_t)sqlite3_column_int(sql->statement, 0);
    uint32_t page_size = (uint32_t)sqlite3_column_int(sql->statement, 1);
    int error = close_file(sql);
    if (!error && na_pages_open(pages, path, page_size, root))
        error = na_pages_close(pages);
    return error;
}

int na_trace_file_create(na_trace_file *database, const char *path, bool is_large)
{
    database->path = path;
    connection sql = open_file(path, NULL);
    execute(&sql, is_large ? "PRAGMA page_size = 32768" : "PRAGMA page_size = 4096");
    execute(&sql, schema);
    return open_pages(&sql, path, "NVTX_EVENTS", &database->events.pages);
}

int na_trace_file_add_table(const char *path, const char *name, const char *columns,
                            na_pages *pages)
{
    char *text = sqlite3_mprintf(NO_JOURNAL "CREATE TABLE %s (%s)", name, columns);
    if (!text)
        return ENOMEM;
    connection sql = open_file(path, NULL);
    execute(&sql, text);
    sqlite3_free(text);
    return open_pages(&sql, path, name, pages);
}

bool na_trace_file_add_naming(na_trace_file *database, na_naming naming)
{
    if (!NA_RESERVE(database->namings, database->naming_capacity, database->naming_count + 1))
        return false;
    database->namings[database->naming_count++] = naming;
    return true;
}

static void apply_corrections(connection *sql, const na_events *events)
{
    prepare(sql, "UPDATE NVTX_EVENTS SET end = ?2, endGlobalTid = nullif(?3, 0) WHERE rowid = ?1");
    for (size_t i = 0; i < events->correction_count; i++) {
        const na_correction *fix = &events->corrections[i];
        if (fix->end >= 0)
            run(sql, (int64_t[]){(int64_t)fix->row, fix->end, (int64_t)fix->end_thread}, 3, NULL);
    }
    prepare(sql, "DELETE FROM NVTX_EVENTS WHERE rowid = ?");
    for (size_t i = 0; i < events->correction_count; i++) {
        if (events->corrections[i].end < 0)
            run(sql, (int64_t[]){(int64_t)events->corrections[i].row}, 1, NULL);
    }
}

static void write_strings(connection *sql, const na_strings *strings)
{
    prepare(sql, "INSERT INTO StringIds VALUES (?, ?)");
    for (size_t id = 1; id <= strings->count; id++)
        run(sql, (int64_t[]){(int64_t)id}, 1, na_strings_text(strings, (na_string)id));
}

static void write_namings(connection *sql, const na_trace_file *database)
{
    prepare(sql, "INSERT INTO NVTX_EVENTS (start, eventType, globalTid, domainId, category, text)"
                 " VALUES (?, ?, ?, ?, nullif(?, 0), ?)");
    for (size_t i = 0; i < database->naming_count; i++) {
        const na_naming *row = &database->namings[i];
        run(sql,
            (int64_t[]){row->time, row->type, (int64_t)row->thread, row->domain, row->category}, 5,
            na_strings_text(&database->strings, row->text));
    }
    /* A thread has one row here, with its last name. */
    na_map named = {0};
    prepare(sql, "INSERT INTO ThreadNames (nameId, globalTid) VALUES (?, ?)");
    for (size_t i = database->naming_count; i-- > 0;) {
        const na_naming *row = &database->namings[i];
        if (row->type != NA_TYPE_THREAD_NAME || !row->text || na_map_get(&named, row->thread))
            continue;
        run(sql, (int64_t[]){row->text, (int64_t)row->thread}, 2, NULL);
        if (!na_map_put(&named, row->thread, 1))
            sql->error = ENOMEM;
    }
    na_map_free(&named);
}

static void write_run(connection *sql, const na_trace_file *database)
{
    prepare(sql, "INSERT INTO PROCESSES VALUES (?1, ?1 >> 24 & 0xFFFFFF, ?2)");
    for (size_t i = 0; i < database->programs.capacity; i++) {
        na_map_slot process = database->programs.slots[i];
        if (process.value)
            run(sql, (int64_t[]){(int64_t)process.key}, 1,
                na_strings_text(&database->strings, (na_string)(process.value - 1)));
    }
    prepare(sql, "INSERT INTO ANALYSIS_DETAILS VALUES (1 << 48, ?1, 0, ?1)");
    run(sql, &database->duration, 1, NULL);
    prepare(sql, "INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (?1,"
                 " strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch'),"
                 " strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch', 'localtime'))");
    run(sql, (int64_t[]){(int64_t)(database->start_utc_ns % (UINT64_C(1) << 62))}, 1, NULL);
}

int na_trace_file_close(na_trace_file *database, int error, na_job *job)
{
    if (error)
        database->events.pages.error = error;
    error = na_events_close(&database->events);
    if (!error) {
        connection sql = open_file(database->path, job);
        execute(&sql, NO_JOURNAL "BEGIN");
        apply_corrections(&sql, &database->events);
        write_strings(&sql, &database->strings);
        write_namings(&sql, database);
        write_run(&sql, database);
        execute(&sql, "COMMIT");
        error = close_file(&sql);
    }
    free(database->events.corrections);
    free(database->namings);
    na_map_free(&database->programs);
    na_strings_free(&database->strings);
    return error;
}

/* Runs a query, with `numbers` as its parameters, and stores its first row there. False if none. */
static bool select_row(connection *sql, const char *query, int64_t *numbers)
{
    prepare(sql, query);
    if (sql->error)
        return false;
    for (int i = 0; i < sqlite3_bind_parameter_count(sql->statement); i++)
        sqlite3_bind_int64(sql->statement, i + 1, numbers[i]);
    int result = sqlite3_step(sql->statement);
    check(sql, result);
    for (int i = 0; result == SQLITE_ROW && i < sqlite3_column_count(sql->statement); i++)
        numbers[i] = sqlite3_column_int64(sql->statement, i);
    sqlite3_reset(sql->statement);
    return result == SQLITE_ROW;
}

/* Stores the thread and the id of a facts' domain that the file has, or returns false. */
static bool find_facts_domain(connection *sql, int64_t place[3])
{
#define DOMAIN_ROW                                                                                 \
    "SELECT globalTid, domainId, rowid FROM NVTX_EVENTS WHERE eventType = 75"                      \
    " AND text = '" NA_FACTS_DOMAIN "' AND globalTid NOT NULL ORDER BY rowid"
    /* The table has no index. We write the names of domains last, and nsys among the first. */
    bool is_ours = select_row(
        sql, "SELECT 1 FROM pragma_application_id WHERE application_id = " APPLICATION_ID, place);
    if (!select_row(sql, is_ours ? DOMAIN_ROW " DESC" : DOMAIN_ROW, place))
        return false;
    /* Readers list each thread that has a mark, so prefer one that they list already. */
    select_row(sql,
               "SELECT globalTid FROM NVTX_EVENTS WHERE rowid BETWEEN ?3 - 10000 AND ?3 + 10000"
               " AND eventType IN (34, 59, 60) AND globalTid >> 24 = ?1 >> 24",
               place);
    return true;
}

/* Names a new domain on a thread that the file knows, and stores the thread and the id. */
static void add_facts_domain(connection *sql, int64_t place[3])
{
#define THREAD_IN(table)                                                                           \
    {                                                                                              \
        "SELECT 1 FROM pragma_table_info('" table "') WHERE name = 'globalTid'",                   \
            "SELECT globalTid FROM " table " WHERE globalTid NOT NULL"                             \
    }
    static const struct {
        const char *has_column, *first_thread;
    } tables[] = {THREAD_IN("NVTX_EVENTS"), THREAD_IN("CUPTI_ACTIVITY_KIND_RUNTIME"),
                  THREAD_IN("ThreadNames")};
    place[0] = INT64_C(1) << 48;
    for (size_t i = 0; i < NA_COUNT(tables); i++) {
        if (select_row(sql, tables[i].has_column, &place[2]) &&
            select_row(sql, tables[i].first_thread, &place[0]))
            break;
    }
    select_row(sql, "SELECT ifnull(max(domainId), 0) + 1 FROM NVTX_EVENTS", &place[1]);
    prepare(sql, "INSERT INTO NVTX_EVENTS (start, eventType, globalTid, domainId, text)"
                 " VALUES (0, 75, ?, ?, ?)");
    run(sql, place, 2, NA_FACTS_DOMAIN);
}

int na_trace_file_add_facts(const char *path, const char *const *texts, size_t count, na_job *job)
{
    /* Beyond the limit, SQLite could not even undo its changes. */
    if (na_os_file_size_at(path) > na_os_file_size_limit())
        return EFBIG;
    connection sql = open_file(path, job);
    /* The journal undoes a failure. Syncing would wait until the whole trace is on the disk. */
    execute(&sql, "PRAGMA synchronous = OFF; BEGIN; CREATE TABLE IF NOT EXISTS " EVENTS_TABLE);
    int64_t place[3] = {0};
    if (!find_facts_domain(&sql, place))
        add_facts_domain(&sql, place);
    prepare(&sql, "INSERT INTO NVTX_EVENTS (start, eventType, globalTid, domainId, text)"
                  " VALUES (0, 34, ?, ?, ?)");
    for (size_t i = 0; i < count; i++)
        run(&sql, place, 2, texts[i]);
    execute(&sql, count ? "COMMIT" : "ROLLBACK");
    return close_file(&sql);
}
