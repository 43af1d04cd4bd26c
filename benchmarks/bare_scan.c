/* The least that reading a trace takes: steps through the rows, and fetches each column that a
 * report needs. Usage: bare_scan TRACE */
#include <sqlite3.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    static const char *const queries[] = {
        "SELECT start, end, eventType, text, textId, globalTid, domainId FROM NVTX_EVENTS",
        "SELECT start, end, globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
        "SELECT start, end, globalPid, correlationId, demangledName FROM "
        "CUPTI_ACTIVITY_KIND_KERNEL",
    };
    sqlite3 *database;
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX;
    if (count != 2 || sqlite3_open_v2(arguments[1], &database, flags, NULL) != SQLITE_OK)
        return 1;
    unsigned long long sum = 0;
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(database, queries[i], -1, &statement, NULL) != SQLITE_OK)
            continue; /* a trace without CUDA */
        int columns = sqlite3_column_count(statement);
        while (sqlite3_step(statement) == SQLITE_ROW)
            for (int column = 0; column < columns; column++)
                sum += (unsigned long long)sqlite3_column_int64(statement, column);
        sqlite3_finalize(statement);
    }
    printf("%llu\n", sum);
    return sqlite3_close(database) != SQLITE_OK || sum == 0;
}
