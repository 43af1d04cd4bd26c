/* The least that storing ranges through SQLite takes: bare_insert FILE ROWS.
 *
 * It inserts made-up rows into the columns that a range needs, 100 to a statement, in one
 * transaction without a journal. */
#include <sqlite3.h>
#include <stdlib.h>

enum {
    ROWS_PER_STATEMENT = 100,
    COLUMNS = 8
};

int main(int count, char **arguments)
{
    sqlite3 *file;
    sqlite3_stmt *insert;
    if (count != 3 ||
        sqlite3_open_v2(arguments[1], &file,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL))
        return 1;
    sqlite3_str *text = sqlite3_str_new(file);
    for (int row = 0; row < ROWS_PER_STATEMENT; row++)
        sqlite3_str_appendf(text, "%s(?,?,?,?,?,?,?,?)",
                            row ? "," : "INSERT INTO NVTX_EVENTS VALUES");
    if (sqlite3_exec(file,
                     "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
                     "CREATE TABLE NVTX_EVENTS (start INTEGER, end INTEGER, eventType INTEGER,"
                     " category INTEGER, color INTEGER, globalTid INTEGER, textId INTEGER,"
                     " domainId INTEGER)",
                     NULL, NULL, NULL) ||
        sqlite3_prepare_v2(file, sqlite3_str_value(text), -1, &insert, NULL))
        return 1;
    for (long long row = 0, rows = atoll(arguments[2]); row < rows; row++) {
        long long values[COLUMNS] = {row * 100, row * 100 + 50, 59, 1, 0xFF336699, 1LL << 48, 7, 2};
        int place = (int)(row % ROWS_PER_STATEMENT);
        for (int column = 0; column < COLUMNS; column++)
            sqlite3_bind_int64(insert, place * COLUMNS + column + 1, values[column]);
        if (place == ROWS_PER_STATEMENT - 1 &&
            (sqlite3_step(insert) != SQLITE_DONE || sqlite3_reset(insert)))
            return 1;
    }
    sqlite3_finalize(insert);
    sqlite3_free(sqlite3_str_finish(text));
    return sqlite3_exec(file, "COMMIT", NULL, NULL, NULL) || sqlite3_close(file);
}
