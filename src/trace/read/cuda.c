/* Reads the CUDA tables: one worker takes the API calls, and another the work of the GPU. */
#include "trace/read/reader.h"

#include <stdio.h>
#include <stdlib.h>

#define CALL_TABLE "CUPTI_ACTIVITY_KIND_RUNTIME"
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
    size_t workers;
    na_database databases[2]; /* for the calls, and for the GPU's work */
    size_t call_capacity, op_capacity;
    na_gpu_kind kind; /* of the table being read */
    na_string names[NA_COUNT(gpu_tables)], copy_names[COPY_KINDS];
    int8_t *collectives; /* for each string: 1 if it names one, -1 if not, 0 until it is needed */
    na_map memory_names, device_names; /* from the file's numbers to strings */
    na_keys setups;
} cuda_reader;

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
    cuda_reader *self = context;
    na_trace *trace = self->reader->trace;
    int64_t result;
    na_call call = {
        .range = NA_NONE,
        .correlation = read_correlation(columns),
        .row = (uint32_t)trace->call_count,
        .has_result = na_column(columns[CALL_RESULT], &result),
    };
    call.result = (uint32_t)result;
    int error = read_times(&self->databases[0], columns, &call.start, &call.end);
    if (error)
        return error;
    na_string_column(self->reader, columns[CALL_NAME], &call.name);
    uint64_t global_id = (uint64_t)sqlite3_value_int64(columns[GLOBAL_ID]);
    if (trace->call_count >= NA_NONE - 1 ||
        !na_keys_add(&self->reader->calling_threads, &global_id, 1, &call.thread) ||
        !NA_RESERVE(trace->calls, self->call_capacity, trace->call_count + 1))
        return ENOMEM;
    trace->calls[trace->call_count++] = call;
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

static bool find_setup(cuda_reader *self, na_gpu_op *op, sqlite3_value **columns)
{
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
    uint64_t key[sizeof setup / sizeof(uint64_t)];
    memcpy(key, &setup, sizeof setup);
    return na_keys_add(&self->setups, key, NA_COUNT(key), &op->setup);
}

static int take_op(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    cuda_reader *self = context;
    na_trace *trace = self->reader->trace;
    na_gpu_op op = {
        .call = NA_NONE,
        .device = (uint32_t)sqlite3_value_int64(columns[DEVICE]),
        .stream = (uint32_t)sqlite3_value_int64(columns[STREAM]),
        .correlation = read_correlation(columns),
        .row = (uint32_t)trace->gpu_op_count,
        .setup = NA_NONE,
        .launched_in = NA_NONE,
        .kind = (uint8_t)self->kind,
    };
    int error = read_times(&self->databases[1], columns, &op.start, &op.end);
    if (error)
        return error;
    describe(self, &op, columns + DETAIL);
    uint64_t global_id = NA_PROCESS_OF(sqlite3_value_int64(columns[GLOBAL_ID]));
    if (trace->gpu_op_count >= NA_NONE - 1 ||
        (wants(self->reader, NA_PART_SETUPS) && !find_setup(self, &op, columns)) ||
        !na_keys_add(&self->reader->gpu_processes, &global_id, 1, &op.process) ||
        !NA_RESERVE(trace->gpu_ops, self->op_capacity, trace->gpu_op_count + 1))
        return ENOMEM;
    trace->gpu_ops[trace->gpu_op_count++] = op;
    return 0;
}

static int read_half(cuda_reader *self, size_t half)
{
    na_database *database = &self->databases[half];
    int error = na_database_open(database, self->reader->path, self->reader->job);
    if (!error && half == 0 && wants(self->reader, NA_PART_CALLS))
        error = na_database_scan(database, CALL_TABLE,
                                 "start end globalTid correlationId? nameId? returnValue?",
                                 NA_ALL_ROWS, take_call, self);
    for (size_t kind = 0; !error && half == 1 && kind < NA_COUNT(gpu_tables); kind++) {
        self->kind = (na_gpu_kind)kind;
        char columns[512];
        snprintf(columns, sizeof columns, "%s%s", gpu_tables[kind].columns,
                 wants(self->reader, NA_PART_SETUPS) ? gpu_tables[kind].setup_columns : "");
        if (wants(self->reader, na_part_of_work(self->kind)))
            error = na_database_scan(database, gpu_tables[kind].table, columns, NA_ALL_ROWS,
                                     take_op, self);
    }
    na_database_close(database);
    return error;
}

static int read_share(void *context, size_t worker)
{
    cuda_reader *self = context;
    int error = read_half(self, worker);
    return error || self->workers > 1 ? error : read_half(self, 1);
}

int na_read_cuda(na_reader *reader)
{
    uint64_t total = 0;
    for (size_t i = 0; i <= NA_COUNT(gpu_tables); i++) {
        if (!wants(reader,
                   i < NA_COUNT(gpu_tables) ? na_part_of_work((na_gpu_kind)i) : NA_PART_CALLS))
            continue;
        na_rows rows;
        const char *table = i < NA_COUNT(gpu_tables) ? gpu_tables[i].table : CALL_TABLE;
        int error = na_database_rows(&reader->database, table, &rows);
        if (error)
            return error;
        total += na_rows_count(rows);
    }
    if (total == 0)
        return 0;
    cuda_reader self = {.reader = reader};
    self.workers = na_job_workers(total, ROWS_PER_WORKER) > 1 ? 2 : 1;
    na_job_stage(reader->job, "Reading CUDA activity", total);
    int error = name_operations(&self);
    if (!error && wants(reader, NA_PART_SETUPS))
        error = name_memory_and_devices(&self);
    self.collectives = calloc(reader->trace->strings.count + 1, 1);
    if (!error)
        error = self.collectives ? na_job_parallel(reader->job, self.workers, read_share, &self)
                                 : ENOMEM;
    free(self.collectives);
    na_map_free(&self.memory_names);
    na_map_free(&self.device_names);
    reader->trace->setups = (na_gpu_setup *)self.setups.words;
    self.setups.words = NULL;
    na_keys_free(&self.setups);
    for (size_t i = 0; i < NA_COUNT(self.databases); i++)
        if (self.databases[i].problem[0])
            na_database_refuse(&reader->database, "%s", self.databases[i].problem);
    return error;
}
