/* Writes a trace with the tables and columns of an nsys export: a made-up program of 300 functions
 * that repeats steps of nested calls. Usage: large_trace PATH RANGES KERNELS */
#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>

#define PROCESS "281544199503872" /* machine 1, process 4126 */
#define THREAD "281544199507998"
#define GPU_COLUMNS                                                                                \
    "start INTEGER, end INTEGER, deviceId INTEGER, contextId INTEGER, greenContextId INTEGER, "    \
    "streamId INTEGER, correlationId INTEGER, globalPid INTEGER, "

enum {
    FUNCTIONS = 300,
    KERNEL_NAMES = 20,
    DEEPEST = 14,
};

static const char *const schema =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
    "CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE NVTX_EVENTS (start INTEGER NOT NULL, end INTEGER, eventType INTEGER NOT NULL, "
    "rangeId INTEGER, category INTEGER, color INTEGER, text TEXT, globalTid INTEGER, "
    "endGlobalTid INTEGER, textId INTEGER, domainId INTEGER, uint64Value INTEGER, "
    "int64Value INTEGER, doubleValue REAL, uint32Value INTEGER, int32Value INTEGER, "
    "floatValue REAL, jsonTextId INTEGER, jsonText TEXT, binaryData TEXT);"
    "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start INTEGER, end INTEGER, eventClass INTEGER, "
    "globalTid INTEGER, correlationId INTEGER, nameId INTEGER, returnValue INTEGER);"
    "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (" GPU_COLUMNS "demangledName INTEGER, "
    "shortName INTEGER, mangledName INTEGER, registersPerThread DEFAULT 32, gridX DEFAULT 128, "
    "gridY DEFAULT 1, gridZ DEFAULT 1, blockX DEFAULT 256, blockY DEFAULT 1, blockZ DEFAULT 1, "
    "staticSharedMemory DEFAULT 0, dynamicSharedMemory DEFAULT 0);"
    "CREATE TABLE TARGET_INFO_GPU AS SELECT 0 AS id, 'GPU' AS name;"
    "CREATE TABLE ThreadNames (nameId INTEGER, priority INTEGER, globalTid INTEGER);"
    "CREATE TABLE ENUM_CUDA_MEMCPY_OPER (id INTEGER, label TEXT);"
    "CREATE TABLE ENUM_CUDA_MEM_KIND (id INTEGER, label TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 319) "
    "INSERT INTO StringIds SELECT i, CASE WHEN i < 300 THEN "
    "printf('package/module%d.py:%d(Class.method%d)', i / 10, i * 7, i) "
    "ELSE printf('void kernel%d<float>(float *, int)', i) END FROM n;"
    "INSERT INTO StringIds VALUES (999, 'cudaLaunchKernel_v7000');"
    "INSERT INTO NVTX_EVENTS (start, eventType, text, globalTid, domainId) "
    "VALUES (0, 75, 'python', " THREAD ", 1);";

static const char *const inserts[] = {
    "INSERT INTO NVTX_EVENTS (start, end, textId, eventType, category, color, globalTid, domainId)"
    " VALUES (?, ?, ?, 59, 1 + ?3 / 100, 4282000000 + ?3 / 100, " THREAD ", 1)",
    "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, 0, " THREAD ", ?, 999, 0)",
    "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, correlationId, demangledName, shortName, "
    "deviceId, contextId, streamId, globalPid) VALUES (?, ?, ?, ?, ?4, 0, 1, 7, " PROCESS ")",
};

typedef struct {
    int64_t start, end, function;
} range;

static sqlite3_stmt *statements[3];
static range step[1 << 18];
static size_t step_length;
static int64_t now = 1000000000, ranges, kernels, made, launched;

static void insert(int table, int64_t start, int64_t end, int64_t third, int64_t fourth)
{
    int64_t values[] = {start, end, third, fourth};
    for (int i = 0; i < sqlite3_bind_parameter_count(statements[table]); i++)
        sqlite3_bind_int64(statements[table], i + 1, values[i]);
    if (sqlite3_step(statements[table]) != SQLITE_DONE || sqlite3_reset(statements[table]))
        exit(1);
}

static int64_t random_below(int64_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(state >> 33) % limit;
}

/* What a function calls depends on the function alone, so call paths repeat as in real code. */
static void call(int64_t function, int depth)
{
    range *own = &step[step_length++];
    *own = (range){.start = now += 20 + random_below(200), .function = function};
    if (++made * kernels / ranges > launched) {
        launched++;
        insert(1, now + 5, now + 3000, launched, 0);
        insert(2, now + 4000, now + 5000 + random_below(3000), launched,
               FUNCTIONS + function % KERNEL_NAMES);
        now += 3100;
    }
    int callees = depth < 3 ? 3 : depth < DEEPEST ? "0121301"[function % 7] - '0' : 0;
    for (int i = 0; i < callees && made < ranges; i++)
        call((function * 31 + (int64_t)i * 17 + 5) % FUNCTIONS, depth + 1);
    own->end = now += 20 + random_below(200);
}

int main(int count, char **arguments)
{
    sqlite3 *database;
    if (count != 4 || sqlite3_open(arguments[1], &database) ||
        sqlite3_exec(database, schema, NULL, NULL, NULL))
        return 1;
    ranges = strtoll(arguments[2], NULL, 10);
    kernels = strtoll(arguments[3], NULL, 10);
    for (int i = 0; i < 3; i++)
        if (sqlite3_prepare_v2(database, inserts[i], -1, &statements[i], NULL))
            return 1;
    for (; made < ranges; step_length = 0) {
        call(random_below(2), 0);
        for (size_t i = 0; i < step_length; i++)
            insert(0, step[i].start, step[i].end, step[i].function, 0);
    }
    const char *without_cuda =
        "DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME; DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; COMMIT";
    return sqlite3_exec(database, kernels ? "COMMIT" : without_cuda, NULL, NULL, NULL);
}
