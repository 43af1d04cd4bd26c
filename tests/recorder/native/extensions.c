/* extensions.c: programs that use NVTX's extensions: extensions NAME [SPOOL].
 *
 * Without a spool, the program leaves the choice of tool to its environment. */
#include "harness.h"

#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <nvtx3/nvToolsExtSync.h>
#include <time.h>

#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define KIND(name) NVTX_PAYLOAD_SCHEMA_FLAG_##name
#define CLOCK(name) NVTX_TIMESTAMP_TYPE_##name
#define MESSAGE FLAG(EVENT_MESSAGE)
#define HANDLE TYPE(NVTX_REGISTERED_STRING_HANDLE)

typedef nvtxPayloadSchemaEntry_t entry;
#define ENTRIES(...) (entry[]){__VA_ARGS__}, sizeof((entry[]){__VA_ARGS__}) / sizeof(entry)
#define STATIC(flags, ...) schema(NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, flags, ENTRIES(__VA_ARGS__))
#define DYNAMIC(flags, ...) schema(NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC, flags, ENTRIES(__VA_ARGS__))
#define DATA(id, value) (&(nvtxPayloadData_t){id, sizeof(value), &(value)})
#define ON(clock)                                                                                  \
    (&(nvtxSemanticsTime_t){{sizeof(nvtxSemanticsTime_t), NVTX_SEMANTIC_ID_TIME_V1, 1}, clock}     \
          .header)
#define TIME(role, clock)                                                                          \
    {                                                                                              \
        FLAG(TIMESTAMP) | (role), TYPE(INT64), "time", .semantics = ON(clock)                      \
    }
#define NAMED(text)                                                                                \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION,                                             \
                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,                               \
                              .messageType = NVTX_MESSAGE_TYPE_ASCII,                              \
                              .message.ascii = (text)})

static const na_recorder *recorder;
static const char *spool;
static nvtxDomainHandle_t domain;

typedef struct {
    nvtxStringHandle_t message;
    uint32_t category, color;
} look;

typedef struct {
    int64_t start, end;
    look look;
} past;

static uint64_t schema(uint64_t type, uint64_t flags, const entry *entries, size_t count)
{
    nvtxPayloadSchemaAttr_t attributes = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                       NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                          .type = type,
                                          .flags = flags,
                                          .entries = entries,
                                          .numEntries = count};
    return nvtxPayloadSchemaRegister(domain, &attributes);
}

#define LOOK_ENTRIES                                                                               \
    {MESSAGE, HANDLE, "message"}, {0, TYPE(CATEGORY), "category"},                                 \
    {                                                                                              \
        0, TYPE(COLOR_ARGB), "color"                                                               \
    }

static uint64_t range_schema(uint64_t flags, uint64_t clock)
{
    return STATIC(flags, TIME(FLAG(RANGE_BEGIN), clock), TIME(FLAG(RANGE_END), clock),
                  LOOK_ENTRIES);
}

static look look_of(const char *text)
{
    return (look){nvtxDomainRegisterStringA(domain, text), 3, 0xFF00FF00};
}

static uint64_t counter(const char *name, uint64_t schema_id, uint64_t clock)
{
    nvtxCounterAttr_t attributes = {sizeof attributes, schema_id, name, .semantics = ON(clock)};
    return nvtxCounterRegister(domain, &attributes);
}

enum {
    PERFORMANCE_COUNTER = 100,
    FILE_TIME
};

/* CLOCK_THREAD_CPUTIME_ID stands for the tool's own clock. */
static int64_t now(clockid_t clock)
{
#ifdef _WIN32
    LARGE_INTEGER steps;
    QueryPerformanceCounter(&steps);
    if (clock == FILE_TIME || clock == CLOCK_REALTIME)
        GetSystemTimePreciseAsFileTime((FILETIME *)&steps);
    if (clock == CLOCK_REALTIME) /* MinGW's own is coarse. */
        return (steps.QuadPart - 116444736000000000) * 100;
    if (clock >= PERFORMANCE_COUNTER)
        return steps.QuadPart;
#endif
    struct timespec time;
    clock_gettime(clock, &time);
    return clock == CLOCK_THREAD_CPUTIME_ID ? nvtxTimestampGet()
                                            : time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Submits a range that took 2 ms, inside a live one that began and ends 2 ms from it. */
static void submit_range(const char *name, uint64_t schema_id, clockid_t clock)
{
    past range = {.look = look_of(name)};
    nvtxDomainRangePushEx(domain, NAMED("around"));
    usleep(2000);
    range.start = now(clock);
    usleep(2000);
    range.end = now(clock);
    usleep(2000);
    nvtxDomainRangePop(domain);
    nvtxEventSubmit(domain, DATA(schema_id, range), 1);
}

static void live_events(void)
{
    look other = look_of("not a name");
    uint64_t id = STATIC(0, LOOK_ENTRIES);
    nvtxRangePushA("outer");
    nvtxRangePushW(L"wide");
    nvtxMarkA("mark");
    nvtxRangePop();
    nvtxRangeEnd(nvtxRangeStartA("start"));
    nvtxRangePopPayload(NULL, NULL, 0);

    nvtxDomainRangePushEx(domain, NAMED("popped with a payload"));
    nvtxRangePopPayload(domain, DATA(id, other), 1);
    nvtxEventAttributes_t attributes = *NAMED("attributes with a payload");
    nvtxPayloadData_t data;
    NVTX_PAYLOAD_EVTATTR_SET_DATA(attributes, &data, id, &other, sizeof other);
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxDomainMarkEx(domain, &attributes);
    nvtxDomainRangePop(domain);
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
}

static void calls_without_events(void)
{
    nvtxSyncUserAttributes_t lock = {.version = NVTX_VERSION, .size = sizeof lock};
    nvtxSyncUser_t handle = nvtxDomainSyncUserCreate(domain, &lock);
    nvtxDomainSyncUserAcquireStart(handle);
    nvtxDomainSyncUserAcquireSuccess(handle);
    nvtxDomainSyncUserReleasing(handle);
    nvtxDomainSyncUserDestroy(handle);
    nvtxMemHeapUnregister(domain, NULL);
    nvtxDomainDestroy(nvtxDomainCreateA("destroyed"));
    CHECK(nvtxScopeRegister(domain, &(nvtxScopeAttr_t){sizeof(nvtxScopeAttr_t), "a/b"}));
}

static void deferred_events(void)
{
    const clockid_t tool = CLOCK_THREAD_CPUTIME_ID;
    uint64_t pushed = range_schema(KIND(RANGE_PUSHPOP), CLOCK(TOOL_PROVIDED));
    submit_range("pushed", pushed, tool);
    submit_range("started", range_schema(KIND(RANGE_STARTEND), CLOCK(TOOL_PROVIDED)), tool);
    submit_range("no kind", range_schema(0, CLOCK(TOOL_PROVIDED)), tool);
    uint64_t registered = nvtxTimeDomainRegister(
        domain, &(nvtxTimeDomainAttr_t){.timestampTypeId = CLOCK(CPU_CLOCK_GETTIME_MONOTONIC)});
    submit_range("registered clock", range_schema(KIND(RANGE_PUSHPOP), registered),
                 CLOCK_MONOTONIC);

    past batch[] = {{.look = look_of("parent")}, {.look = look_of("child")}};
    for (int i = 0; i < 4; i++) {
        usleep(100);
        *(i < 2 ? &batch[i].start : &batch[3 - i].end) = nvtxTimestampGet();
    }
    nvtxEventBatchSubmit(
        domain, &(nvtxEventBatch_t){pushed, sizeof batch, batch, NVTX_SCOPE_CURRENT_SW_THREAD});
    struct {
        int64_t time;
        look look;
    } mark = {nvtxTimestampGet(), look_of("deferred mark")};
    uint64_t id = STATIC(KIND(MARK), TIME(FLAG(MARK), CLOCK(TOOL_PROVIDED)), LOOK_ENTRIES);
    nvtxEventSubmit(domain, DATA(id, mark), 1);
}

static void samples(void)
{
    nvtxCounterSampleInt64(domain, counter("integer", TYPE(INT64), CLOCK(TOOL_PROVIDED)), -5);
    uint64_t id = counter("real", TYPE(FLOAT64), CLOCK(TOOL_PROVIDED));
    nvtxCounterSampleFloat64(domain, id, 0.5);
    double values[] = {1.5, 2.5};
    int64_t times[2];
    for (int i = 0; i < 2; i++) {
        usleep(1000);
        times[i] = nvtxTimestampGet();
    }
    nvtxCounterBatchSubmit(
        domain, &(nvtxCounterBatch_t){id, values, sizeof values, 0, times, sizeof times});
    struct {
        int8_t small;
        float single;
        uint64_t large;
    } group = {-1, 0.25F, UINT64_MAX};
    id = STATIC(KIND(COUNTER_GROUP), {FLAG(COUNTER), TYPE(INT8), "small"},
                {FLAG(COUNTER), TYPE(FLOAT), "single"}, {FLAG(COUNTER), TYPE(UINT64), "large"});
    nvtxCounterSample(domain, counter("group", id, CLOCK(TOOL_PROVIDED)), &group, sizeof group);
}

/* nsys 2026.1 has no handler for these calls, or makes nothing of these times. */
static void events_that_nsys_ignores(void)
{
    domain = nvtxDomainCreateA("beyond");
    uint64_t id = STATIC(0, LOOK_ENTRIES);
    look first = look_of("replaced"), second = look_of("from a payload");
    nvtxPayloadData_t both[] = {*DATA(id, first), *DATA(id, second)};
    nvtxRangePushPayload(domain, both, 2);
    nvtxMarkPayload(domain, both, 2);
    nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, both, 2), both, 1);
    nvtxRangePopPayload(domain, both, 1);
    submit_range("UTC", range_schema(KIND(RANGE_PUSHPOP), CLOCK(CPU_CLOCK_GETTIME_REALTIME)),
                 CLOCK_REALTIME);
}

static void every_call(void)
{
    CHECK(nvtxDomainIsEnabled(domain) && nvtxDomainIsEnabled(NULL));
    live_events();
    calls_without_events();
    deferred_events();
    samples();
    events_that_nsys_ignores();
}

static void mark(uint64_t schema_id, const void *payload, size_t size)
{
    nvtxMarkPayload(domain, &(nvtxPayloadData_t){schema_id, size, payload}, 1);
}

static void layouts(void)
{
    mark(STATIC(0, {MESSAGE, TYPE(CSTRING), .arrayOrUnionDetail = 8}), "embedded!", 9);
    const char *text = "copied";
    mark(STATIC(0, {MESSAGE | FLAG(DEEP_COPY), TYPE(CSTRING)}), &text, sizeof text);
    text = "referenced";
    uint64_t pointer = STATIC(0, {MESSAGE | FLAG(POINTER), TYPE(CSTRING)});
    nvtxPayloadData_t pair[] = {*DATA(pointer, text),
                                {NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED, 5, text}};
    nvtxMarkPayload(domain, pair, 2);
    uint64_t terminated = DYNAMIC(0, {MESSAGE | FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING_UTF16)},
                                  {0, TYPE(CATEGORY)});
    mark(terminated, u"é😀\0\7", 12);
    uint64_t counted =
        DYNAMIC(0, {0, TYPE(UINT8)}, {MESSAGE | FLAG(ARRAY_LENGTH_INDEX), TYPE(CSTRING)});
    mark(counted, "\7counted and more", 17);
    struct {
        char pad;
        look look;
    } nested = {0, look_of("nested")};
    uint64_t inner = STATIC(0, LOOK_ENTRIES);
    mark(STATIC(0, {0, TYPE(CHAR)}, {0, inner}), &nested, sizeof nested);

    /* Five marks whose names cannot be read. */
    text = (const char *)8;
    mark(pointer, &text, sizeof text);
    mark(terminated, u"no end", 12);
    mark(counted, "\77short", 6);
    mark(inner, &nested, 7);
    mark(NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, &nested, sizeof nested);
    CHECK(nvtxPayloadSchemaRegister(domain, NULL) == 0 && nvtxCounterRegister(domain, NULL) == 0);

    /* Events of different sizes in one batch. */
    struct {
        int64_t time;
        char text[8];
        int64_t next_time;
        char next_text[2];
    } batch = {now(CLOCK_MONOTONIC), "dynamic", now(CLOCK_MONOTONIC), "d"};
    uint64_t id = DYNAMIC(KIND(MARK), {FLAG(TIMESTAMP), TYPE(INT64)},
                          {MESSAGE | FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING)});
    nvtxEventBatchSubmit(domain, &(nvtxEventBatch_t){id, 26, &batch});

    /* Four ranges that cannot be placed, and half of one. */
    int64_t time = now(CLOCK_MONOTONIC);
    look lost = look_of("lost");
    past ranges[] = {{1, 2, lost}, {time, INT64_MAX, lost}, {time, time - 1000, lost}};
    id = range_schema(0, CLOCK(CPU_CLOCK_GETTIME_MONOTONIC));
    nvtxEventBatchSubmit(domain, &(nvtxEventBatch_t){id, sizeof ranges, ranges});
    nvtxEventSubmit(domain, DATA(range_schema(0, CLOCK(GPU_GLOBALTIMER)), ranges[0]), 1);
    nvtxEventSubmit(domain, DATA(STATIC(0, TIME(FLAG(RANGE_BEGIN), 1)), ranges[0]), 1);
    past early = {1, time, look_of("began before the capture")};
    nvtxEventSubmit(domain, DATA(id, early), 1);
}

/* Asks for the slots as a library does that was built with other headers. */
static void other_versions(void)
{
    int (*initialize)(nvtxExtModuleInfo_t *) = recorder_symbol("InitializeInjectionNvtxExtension");
    intptr_t slots[3] = {0};
    nvtxExtModuleSegment_t segment = {0, 2, slots};
    nvtxExtModuleInfo_t module = {3, sizeof module, NVTX_EXT_PAYLOAD_MODULEID, 0x103, 1, &segment};
    CHECK(initialize(&module) && slots[0] && slots[1] && !slots[2]);
    module.moduleId = NVTX_EXT_COUNTERS_MODULEID;
    module.compatId = 0x101;
    CHECK(initialize(&module));
    ((void (*)(nvtxDomainHandle_t, void *, int64_t))slots[1])(domain, NULL, 1);
}

static void odd_samples(void)
{
    uint64_t id = counter("gaps", TYPE(INT32), CLOCK(CPU_CLOCK_GETTIME_MONOTONIC));
    nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_UNCHANGED);
    nvtxCounterSampleFloat64(domain, id, 4.0);
    nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_UNCHANGED);
    nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_UNAVAILABLE);
    nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_ZERO);
    /* Three samples that are lost. */
    nvtxCounterSampleFloat64(domain, id, 4.5);
    nvtxCounterSample(domain, id, "", 1);
    nvtxCounterSampleInt64(domain, 12345, 1);

    int32_t values[] = {1, 2, 3};
    usleep(3000);
    int64_t pair[] = {now(CLOCK_MONOTONIC) - 1000000, 100000};
    nvtxCounterBatch_t batch = {.counters = values, sizeof values, 0, pair, sizeof pair};
    batch.counterId = counter("from the start", TYPE(INT32), CLOCK(CPU_CLOCK_GETTIME_MONOTONIC));
    batch.flags = NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR;
    nvtxCounterBatchSubmit(domain, &batch);
    batch.counterId = counter("to the end", TYPE(INT32), CLOCK(CPU_CLOCK_GETTIME_MONOTONIC));
    batch.flags = NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR;
    nvtxCounterBatchSubmit(domain, &batch);
    batch.counterId = counter("on a GPU's clock", TYPE(INT32), CLOCK(GPU_GLOBALTIMER));
    nvtxCounterBatchSubmit(domain, &batch);

    struct {
        int64_t time;
        uint16_t half, brain;
        int16_t array[2];
        char text[8];
    } group = {nvtxTimestampGet(), 0xBE00, 0x4020, {7, -8}, "lost"};
    id = STATIC(0, TIME(0, CLOCK(TOOL_PROVIDED)), {0, TYPE(FLOAT16), "half"},
                {0, TYPE(BF16), "brain"}, {FLAG(ARRAY_FIXED_SIZE), TYPE(INT16), "array", NULL, 2},
                {0, TYPE(CSTRING), "text", NULL, 8});
    id = counter("timed", id, CLOCK(NONE));
    nvtxCounterBatchSubmit(domain, &(nvtxCounterBatch_t){id, &group, sizeof group});
}

/* Types whose size differs between systems, as each system's usual compiler lays them out. */
static void native_types(void)
{
    struct {
        long negative;
        unsigned long positive;
        wchar_t letter;
        short after_letter;
#ifdef _WIN32
        double longest;
#else
        long double longest;
#endif
        char last;
    } group = {-3, 4, L'x', 5, 6.5, 7};
    uint64_t id = STATIC(0, {0, TYPE(LONG), "long"}, {0, TYPE(ULONG), "ulong"}, {0, TYPE(WCHAR)},
                         {0, TYPE(SHORT), "short"}, {0, TYPE(LONGDOUBLE), "long double"},
                         {0, TYPE(CHAR), "char"});
    nvtxCounterSample(domain, counter("c", id, CLOCK(NONE)), &group, sizeof group);
#ifdef _WIN32
    submit_range("counter", range_schema(0, CLOCK(WIN_QPC)), PERFORMANCE_COUNTER);
    submit_range("file time", range_schema(0, CLOCK(WIN_GSTAFTP)), FILE_TIME);
#endif
}

static void unusual_arguments(void)
{
    layouts();
    odd_samples();
    other_versions();
}

static void *sample_often(void *id)
{
    for (int i = 0; i < 3000; i++)
        nvtxCounterSampleInt64(domain, *(uint64_t *)id, 1000);
    return NULL;
}

/* The samples that must be kept count from 1. The others are negative. */
static void lasting_counters(void)
{
    recorder->close();
    uint64_t id = NVTX_COUNTER_ID_STATIC_START;
    nvtxCounterAttr_t attributes = {sizeof attributes, TYPE(INT64), "lasts", .counterId = id};
    CHECK(nvtxCounterRegister(domain, &attributes) == id &&
          !nvtxCounterRegister(domain, &attributes));
    CHECK(nvtxDomainIsEnabled(domain));
    nvtxCounterSampleInt64(domain, id, 1);
    CHECK(recorder->open(spool, 0, NULL) == 0);
    nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_UNCHANGED);
    recorder->pause();
    nvtxCounterSampleInt64(domain, id, -1);
    CHECK(nvtxDomainIsEnabled(domain));
    recorder->resume();
    nvtxCounterSampleInt64(domain, id, 2);
    CHECK(recorder->open(spool, 0, &(na_selection){.exclude_domain = "lib\n"}) == 0);
    nvtxCounterSampleInt64(domain, id, -2);
    nvtxCounterSampleInt64(domain, 12345, -3);
    CHECK(recorder->open(spool, 0, NULL) == 0);
    nvtxCounterSampleInt64(domain, id, 3);
#ifndef _WIN32
    if (fork() == 0) {
        nvtxCounterSampleInt64(domain, id, 4);
        _exit(0);
    }
    wait(NULL);
#endif
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, sample_often, &id) == 0);
    sample_often(&id);
    pthread_join(thread, NULL);
    nvtxCounterSampleInt64(domain, id, 5);
    die();
}

static void many_samples(bool have_values)
{
    CHECK(recorder->open(spool, 1000000, NULL) == 0);
    static const int64_t values[200] = {INT64_MAX};
    uint64_t id = STATIC(0, {FLAG(ARRAY_FIXED_SIZE), TYPE(DOUBLE), "wide", NULL, 200});
    id = counter("many", id, CLOCK(NONE));
    for (int i = 0; i < 1000; i++) {
        if (have_values)
            nvtxCounterSample(domain, id, values, sizeof values);
        else
            nvtxCounterSampleNoValue(domain, id, NVTX_COUNTER_SAMPLE_UNAVAILABLE);
    }
}

static void too_many_samples(void)
{
    many_samples(true);
}

static void too_many_gaps(void)
{
    many_samples(false);
}

/* Two lives of one domain, as of a library that is loaded twice, give one id to other counters. */
static void destroyed_domain(void)
{
    nvtxCounterAttr_t attributes[] = {
        {sizeof *attributes, TYPE(INT64), "first", .counterId = NVTX_COUNTER_ID_STATIC_START},
        {sizeof *attributes, TYPE(DOUBLE), "second", .counterId = NVTX_COUNTER_ID_STATIC_START},
    };
    for (int i = 0; i < 2; i++) {
        domain = nvtxDomainCreateA("reloaded");
        CHECK(nvtxCounterRegister(domain, &attributes[i]) == NVTX_COUNTER_ID_STATIC_START);
        CHECK(nvtxCounterRegister(domain, &attributes[i]) == 0);
        nvtxCounterSampleInt64(domain, NVTX_COUNTER_ID_STATIC_START, i + 1);
        nvtxDomainDestroy(domain);
    }
}

int main(int count, char **arguments)
{
    prepare(arguments);
    if (count > 2) {
        recorder = load_recorder();
        spool = arguments[2];
        CHECK(recorder->open(spool, 0, NULL) == 0);
    }
    domain = nvtxDomainCreateA("lib");
    const char *name = arguments[1];
    (!strcmp(name, "every_call")          ? every_call
     : !strcmp(name, "unusual_arguments") ? unusual_arguments
     : !strcmp(name, "native_types")      ? native_types
     : !strcmp(name, "lasting_counters")  ? lasting_counters
     : !strcmp(name, "destroyed_domain")  ? destroyed_domain
     : !strcmp(name, "too_many_gaps")     ? too_many_gaps
                                          : too_many_samples)();
    return 0;
}
