/* Reads the CUDA tables: the API calls, and the work of the GPU. Workers share each table by row
 * id, and write straight into the trace's arrays. */
#include "support/os/files.h"
#include "trace/read/reader.h"

#include <stdio.h>
#include <stdlib.h>

#define CALL_TABLE "CUPTI_ACTIVITY_KIND_RUNTIME"
#define CALL_COLUMNS "start end globalTid correlationId? nameId? returnValue?"
#define GPU_COLUMNS "start end globalPid? correlationId? deviceId? streamId? "
#define SETUP_COLUMNS "contextId? greenContextId? "
#define SHAPE_COLUMNS                                                                              \
    "gridX? gridY? gridZ? blockX? blockY? blockZ? registersPerThread? staticSharedMemory? "        \
    "dynamicSharedMemory?"

enum {
    START,
    END,
    GLOBAL_ID,
    CORRELATION,
    CALL_NAME,
    CALL_RESULT,
    DEVICE = CALL_NAME,
    STREAM,
    DETAIL, /* the first column that depends on the table */
};

enum {
    COPY_KINDS = 256,
    ROWS_PER_WORKER = 20000,
    SMALLEST_ROW = 8, /* bytes in the file */
};

static const struct {
    const char *table, *name;
    const char *columns;
    size_t column_count;
    const char *setup_columns; /* they follow the others */
} gpu_tables[] = {
    [NA_GPU_KERNEL] = {"CUPTI_ACTIVITY_KIND_KERNEL", "",
                       GPU_COLUMNS "demangledName? shortName? mangledName? ", DETAIL + 3,
                       SETUP_COLUMNS SHAPE_COLUMNS},
    [NA_GPU_MEMCPY] = {"CUPTI_ACTIVITY_KIND_MEMCPY", "",
                       GPU_COLUMNS "bytes? srcKind? dstKind? copyKind? ", DETAIL + 4,
                       SETUP_COLUMNS},
    [NA_GPU_MEMSET] = {"CUPTI_ACTIVITY_KIND_MEMSET", "[CUDA memset]",
                       GPU_COLUMNS "bytes? memKind? ", DETAIL + 2, SETUP_COLUMNS},
    [NA_GPU_GRAPH] = {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "[CUDA graph]", GPU_COLUMNS, DETAIL,
                      SETUP_COLUMNS},
};

/* Files before 2022.3 have no tables of these. */
static const char *const copy_labels[] = {
    "Unknown",
    "Host-to-Device",
    "Device-to-Host",
    "Host-to-Array",
    "Array-to-Host",
    "Array-to-Array",
    "Array-to-Device",
    "Device-to-Array",
    "Device-to-Device",
    "Host-to-Host",
    "Peer-to-Peer",
    "Unified Host-to-Device",
    "Unified Device-to-Host",
    "Unified Device-to-Device",
};
static const char *const memory_labels[] = {
    "Pageable", "Pinned",        "Device",         "Array",
    "Managed",  "Device Static", "Managed Static", "Unknown",
};

typedef struct {
    na_reader *reader;
    size_t call_capacity, op_capacity;
    na_string names[NA_COUNT(gpu_tables)], copy_names[COPY_KINDS];
    /* For each string: 1 if it names one, -1 if not, 0 until it is needed. */
    _Atomic int8_t *collectives;
    na_map memory_names, device_names; /* from the file's numbers to strings */
    na_keys setups;
    /* The table that is being read. */
    const char *table;
    char columns[512];
    bool has_calls;
    na_gpu_kind kind;
} cuda_reader;

/* The rows of that table that one worker reads. */
typedef struct {
    _Alignas(64) cuda_reader *cuda;
    na_database database;
    na_rows rows;
    na_slice items;         /* where they are in the trace's array */
    na_keys owners, setups; /* its own numbers for threads or processes, and for setups */
} share;

#define SETUP_WORDS (sizeof(na_gpu_setup) / sizeof(uint64_t))

static bool wants(const na_reader *reader, unsigned part)
{
    return !(reader->options->skipped & part);
}

static int name_copy(cuda_reader *self, size_t kind, const char *label)
{
    char name[128];
    snprintf(name, sizeof name, "[CUDA memcpy %.100s]", label);
    na_strings *strings = &self->reader->trace->strings;
    return na_strings_add(strings, name, strlen(name), &self->copy_names[kind]) ? 0 : ENOMEM;
}

static int take_copy_label(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    int64_t kind;
    const char *label = (const char *)sqlite3_value_text(columns[1]);
    bool usable = na_column(columns[0], &kind) && kind >= 0 && kind < COPY_KINDS && label;
    return usable ? name_copy(context, (size_t)kind, label) : 0;
}

static int name_operations(cuda_reader *self)
{
    for (size_t kind = 0; kind < NA_COUNT(gpu_tables); kind++) {
        const char *name = gpu_tables[kind].name;
        if (!na_strings_add(&self->reader->trace->strings, name, strlen(name), &self->names[kind]))
            return ENOMEM;
    }
    for (size_t kind = 0; kind < COPY_KINDS; kind++)
        if (name_copy(self, kind, copy_labels[kind < NA_COUNT(copy_labels) ? kind : 0]))
            return ENOMEM;
    return na_database_scan(&self->reader->database, "ENUM_CUDA_MEMCPY_OPER", "id? label?",
                            NA_ALL_ROWS, take_copy_label, self);
}

typedef struct {
    na_strings *strings;
    na_map *names;
} name_table;

static int take_name(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    name_table *into = context;
    na_string name;
    bool stored =
        na_text_column(into->strings, columns[1], &name) &&
        (!name || na_map_put(into->names, (uint64_t)sqlite3_value_int64(columns[0]), name));
    return stored ? 0 : ENOMEM;
}

static int name_memory_and_devices(cuda_reader *self)
{
    na_strings *strings = &self->reader->trace->strings;
    for (size_t kind = 0; kind < NA_COUNT(memory_labels); kind++) {
        na_string name;
        if (!na_strings_add(strings, memory_labels[kind], strlen(memory_labels[kind]), &name) ||
            !na_map_put(&self->memory_names, kind, name))
            return ENOMEM;
    }
    na_database *database = &self->reader->database;
    name_table memory = {strings, &self->memory_names}, devices = {strings, &self->device_names};
    int error = na_database_scan(database, "ENUM_CUDA_MEM_KIND", "id? label?", NA_ALL_ROWS,
                                 take_name, &memory);
    return error ? error
                 : na_database_scan(database, "TARGET_INFO_GPU", "id? name?", NA_ALL_ROWS,
                                    take_name, &devices);
}

static int read_times(na_database *database, sqlite3_value **columns, int64_t *start, int64_t *end)
{
    *start = sqlite3_value_int64(columns[START]);
    if (!na_column(columns[END], end) || *end < *start)
        *end = *start;
    return na_check_times(database, *start, *end);
}

static uint32_t read_correlation(sqlite3_value **columns)
{
    int64_t correlation;
    return na_column(columns[CORRELATION], &correlation) ? (uint32_t)correlation : NA_NONE;
}

static int take_call(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    share *own = context;
    cuda_reader *self = own->cuda;
    na_trace *trace = self->reader->trace;
    int64_t result;
    na_call call = {
        .range = NA_NONE,
        .correlation = read_correlation(columns),
        .has_result = na_column(columns[CALL_RESULT], &result),
    };
    call.result = result;
    int error = read_times(&own->database, columns, &call.start, &call.end);
    if (error)
        return error;
    na_string_column(self->reader, columns[CALL_NAME], &call.name);
    uint64_t global_id = (uint64_t)sqlite3_value_int64(columns[GLOBAL_ID]);
    size_t at = own->items.first + own->items.count++;
    if (at >= NA_NONE - 1 || !na_keys_add(&own->owners, &global_id, 1, &call.thread) ||
        !NA_RESERVE(trace->calls, self->call_capacity, at + 1))
        return ENOMEM;
    trace->calls[at] = call;
    return 0;
}

/* From nsys's numbers for the kinds of memory. */
static na_host_memory host_memory(sqlite3_value *column)
{
    int64_t kind;
    if (!na_column(column, &kind))
        return NA_MEMORY_UNKNOWN;
    return kind == 0                             ? NA_MEMORY_PAGEABLE
           : kind == 1 || kind == 4 || kind == 6 ? NA_MEMORY_PINNED
                                                 : NA_MEMORY_UNKNOWN;
}

/* Goes by the kernel's own name: the types of its arguments may come from any library. */
static bool names_collective(const char *name)
{
    static const char *const signs[] = {
        "nccl",
        "rccl",
        "msccl",
        "nvshmem",
        "cross_device_reduce",
        "deep_ep::",
        "_all_reduce_kernel",
        "_all_gather_kernel",
    };
    const char *end = name + strcspn(name, "<(");
    while (!strncmp(end, "(anonymous", strlen("(anonymous")) ||
           !strncmp(end, "<unnamed>", strlen("<unnamed>")))
        end += 1 + strcspn(end + 1, "<(");
    for (size_t i = 0; i < NA_COUNT(signs); i++) {
        const char *found = strstr(name, signs[i]);
        if (found && found < end)
            return true;
    }
    return false;
}

static bool is_collective(const cuda_reader *self, na_string name)
{
    if (!self->collectives[name])
        self->collectives[name] =
            names_collective(na_trace_text(self->reader->trace, name)) ? 1 : -1;
    return self->collectives[name] > 0;
}

static void describe(const cuda_reader *self, na_gpu_op *op, sqlite3_value **details)
{
    op->name = self->names[op->kind];
    if (op->kind == NA_GPU_KERNEL && !na_string_column(self->reader, details[0], &op->name))
        na_string_column(self->reader, details[1], &op->name);
    if (op->kind == NA_GPU_MEMCPY || op->kind == NA_GPU_MEMSET) {
        int64_t bytes = sqlite3_value_int64(details[0]);
        op->bytes = bytes > 0 ? bytes : 0;
        op->memory = (uint8_t)host_memory(details[1]);
    }
    if (op->kind == NA_GPU_MEMCPY) {
        na_host_memory target = host_memory(details[2]);
        if (!op->memory || target == NA_MEMORY_PAGEABLE)
            op->memory = (uint8_t)target;
        int64_t kind = sqlite3_value_int64(details[3]);
        op->copy_kind = kind > 0 && kind < COPY_KINDS ? (uint8_t)kind : 0;
        op->name = self->copy_names[op->copy_kind];
    }
    if (op->kind != NA_GPU_KERNEL || !na_string_column(self->reader, details[1], &op->short_name))
        op->short_name = op->name;
    if (op->kind != NA_GPU_KERNEL || !na_string_column(self->reader, details[2], &op->mangled_name))
        op->mangled_name = op->name;
    op->collective = op->kind == NA_GPU_KERNEL && is_collective(self, op->name);
}

static na_string memory_name(const cuda_reader *self, sqlite3_value *column)
{
    return (na_string)na_map_get(&self->memory_names, (uint64_t)na_optional_column(column));
}

static bool find_setup(share *own, na_gpu_op *op, sqlite3_value **columns)
{
    const cuda_reader *self = own->cuda;
    sqlite3_value **column = columns + gpu_tables[op->kind].column_count;
    na_gpu_setup setup = na_unknown_setup;
    setup.device_name = (na_string)na_map_get(&self->device_names, op->device);
    setup.context = na_optional_column(*column++);
    setup.green_context = na_optional_column(*column++);
    if (op->kind == NA_GPU_KERNEL) {
        for (size_t i = 0; i < NA_COUNT(setup.sizes); i++)
            setup.sizes[i] = na_optional_column(*column++);
        setup.registers = na_optional_column(*column++);
        setup.static_shared = na_optional_column(*column++);
        setup.dynamic_shared = na_optional_column(*column);
    } else if (op->kind != NA_GPU_GRAPH) {
        setup.source_memory = memory_name(self, columns[DETAIL + 1]);
        if (op->kind == NA_GPU_MEMCPY)
            setup.target_memory = memory_name(self, columns[DETAIL + 2]);
    }
    uint64_t key[SETUP_WORDS];
    memcpy(key, &setup, sizeof setup);
    return na_keys_add(&own->setups, key, SETUP_WORDS, &op->setup);
}

static int take_op(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    share *own = context;
    cuda_reader *self = own->cuda;
    na_trace *trace = self->reader->trace;
    na_gpu_op op = {
        .call = NA_NONE,
        .device = (uint32_t)sqlite3_value_int64(columns[DEVICE]),
        .stream = (uint32_t)sqlite3_value_int64(columns[STREAM]),
        .correlation = read_correlation(columns),
        .setup = NA_NONE,
        .launched_in = NA_NONE,
        .kind = (uint8_t)self->kind,
    };
    int error = read_times(&own->database, columns, &op.start, &op.end);
    if (error)
        return error;
    describe(self, &op, columns + DETAIL);
    uint64_t global_id = NA_PROCESS_OF(sqlite3_value_int64(columns[GLOBAL_ID]));
    size_t at = own->items.first + own->items.count++;
    if (at >= NA_NONE - 1 ||
        (wants(self->reader, NA_PART_SETUPS) && !find_setup(own, &op, columns)) ||
        !na_keys_add(&own->owners, &global_id, 1, &op.process) ||
        !NA_RESERVE(trace->gpu_ops, self->op_capacity, at + 1))
        return ENOMEM;
    trace->gpu_ops[at] = op;
    return 0;
}

static int read_share(void *context, size_t worker)
{
    share *own = &((share *)context)[worker];
    const cuda_reader *self = own->cuda;
    int error = na_database_open(&own->database, self->reader->path, self->reader->job);
    if (!error)
        error = na_database_scan(&own->database, self->table, self->columns, own->rows,
                                 self->has_calls ? take_call : take_op, own);
    na_database_close(&own->database);
    return error;
}

/* Adds a share's keys to those of the whole trace, and puts their numbers there in place of the
 * share's first words, which spoils its table. */
static bool join_keys(na_keys *own, size_t width, na_keys *all)
{
    for (size_t i = 0; i < own->count; i++) {
        uint32_t number;
        if (!na_keys_add(all, &own->words[i * width], width, &number))
            return false;
        own->words[i] = number;
    }
    return true;
}

/* Appends a share's items to the trace's. They move only if the table lacks some row ids. */
static bool join_share(cuda_reader *self, share *own)
{
    na_reader *reader = self->reader;
    na_trace *trace = reader->trace;
    if (!join_keys(&own->owners, 1,
                   self->has_calls ? &reader->calling_threads : &reader->gpu_processes) ||
        !join_keys(&own->setups, SETUP_WORDS, &self->setups))
        return false;
    for (uint32_t i = own->items.first; i < own->items.first + own->items.count; i++) {
        if (self->has_calls) {
            na_call *call = &trace->calls[i];
            call->thread = (uint32_t)own->owners.words[call->thread];
            call->row = (uint32_t)trace->call_count++;
            if (call->row != i)
                trace->calls[call->row] = *call;
        } else {
            na_gpu_op *op = &trace->gpu_ops[i];
            op->process = (uint32_t)own->owners.words[op->process];
            op->setup = op->setup == NA_NONE ? NA_NONE : (uint32_t)own->setups.words[op->setup];
            op->row = (uint32_t)trace->gpu_op_count++;
            if (op->row != i)
                trace->gpu_ops[op->row] = *op;
        }
    }
    return true;
}

/* Several workers need room for every row id beforehand, since the array must not move. That is
 * out of the question if there are more ids than the file could hold rows. */
static size_t prepare_workers(cuda_reader *self, size_t first, uint64_t ids)
{
    na_trace *trace = self->reader->trace;
    size_t workers = na_job_workers(ids, ROWS_PER_WORKER);
    if (workers == 1 || ids >= NA_NONE - 1 - first ||
        ids > na_os_file_size_at(self->reader->path) / SMALLEST_ROW)
        return 1;
    bool has_room = self->has_calls ? NA_RESERVE(trace->calls, self->call_capacity, first + ids)
                                    : NA_RESERVE(trace->gpu_ops, self->op_capacity, first + ids);
    return has_room ? workers : 1;
}

static int read_table(cuda_reader *self, na_rows rows)
{
    na_reader *reader = self->reader;
    if (rows.last < rows.first)
        return 0;
    size_t first = self->has_calls ? 0 : reader->trace->gpu_op_count;
    size_t workers = prepare_workers(self, first, na_rows_count(rows));
    share shares[NA_WORKER_LIMIT];
    for (size_t i = 0; i < workers; i++) {
        shares[i] = (share){.cuda = self, .rows = na_rows_share(rows, i, workers)};
        shares[i].items.first = (uint32_t)(first + (size_t)(shares[i].rows.first - rows.first));
    }
    int error = na_job_parallel(reader->job, workers, read_share, shares);
    for (share *each = shares; each < shares + workers; each++) {
        if (each->database.problem[0])
            na_database_refuse(&reader->database, "%s", each->database.problem);
        if (!error && !join_share(self, each))
            error = ENOMEM;
        na_keys_free(&each->owners);
        na_keys_free(&each->setups);
    }
    return error;
}

/* Tables have the number of their kind of work, and that of the calls comes last. */
static void choose_table(cuda_reader *self, size_t number)
{
    self->has_calls = number == NA_COUNT(gpu_tables);
    self->kind = self->has_calls ? NA_GPU_KERNEL : (na_gpu_kind)number;
    self->table = self->has_calls ? CALL_TABLE : gpu_tables[self->kind].table;
    bool has_setups = !self->has_calls && wants(self->reader, NA_PART_SETUPS);
    snprintf(self->columns, sizeof self->columns, "%s%s",
             self->has_calls ? CALL_COLUMNS : gpu_tables[self->kind].columns,
             has_setups ? gpu_tables[self->kind].setup_columns : "");
}

int na_read_cuda(na_reader *reader)
{
    cuda_reader self = {.reader = reader};
    na_rows rows[NA_COUNT(gpu_tables) + 1];
    uint64_t total = 0;
    int error = 0;
    for (size_t i = 0; !error && i < NA_COUNT(rows); i++) {
        choose_table(&self, i);
        rows[i] = NA_NO_ROWS;
        if (wants(reader, self.has_calls ? NA_PART_CALLS : na_part_of_work(self.kind)))
            error = na_database_rows(&reader->database, self.table, &rows[i]);
        total += na_rows_count(rows[i]);
    }
    if (error || total == 0)
        return error;
    na_job_stage(reader->job, "Reading CUDA activity", total);
    error = name_operations(&self);
    if (!error && wants(reader, NA_PART_SETUPS))
        error = name_memory_and_devices(&self);
    self.collectives = calloc(reader->trace->strings.count + 1, sizeof *self.collectives);
    if (!self.collectives)
        error = ENOMEM;
    for (size_t i = 0; !error && i < NA_COUNT(rows); i++) {
        choose_table(&self, i);
        error = read_table(&self, rows[i]);
    }
    free((void *)self.collectives);
    na_map_free(&self.memory_names);
    na_map_free(&self.device_names);
    reader->trace->setups = (na_gpu_setup *)self.setups.words;
    self.setups.words = NULL;
    na_keys_free(&self.setups);
    return error;
}
