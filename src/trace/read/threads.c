/* Lists the threads and processes that have events, and finds their names. */
#include "trace/model/sort.h"
#include "trace/read/reader.h"

#define ID_PRECEDES(a, b) (*(a) < *(b))
NA_DEFINE_SORT(sort_ids, uint64_t, ID_PRECEDES)

/* Threads and processes both begin with their global id. Returns NA_NONE for an unknown one. */
static uint32_t search(const void *items, size_t count, size_t size, uint64_t global_id)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t found = *(const uint64_t *)((const char *)items + middle * size);
        if (found == global_id)
            return (uint32_t)middle;
        if (found < global_id)
            low = middle + 1;
        else
            high = middle;
    }
    return NA_NONE;
}

uint32_t na_thread_index(const na_trace *trace, uint64_t global_id)
{
    return search(trace->threads, trace->thread_count, sizeof(na_thread), global_id);
}

uint32_t na_process_index(const na_trace *trace, uint64_t global_id)
{
    return search(trace->processes, trace->process_count, sizeof(na_process), global_id);
}

static bool meet(na_keys *ids, uint64_t global_id)
{
    uint32_t number;
    return na_keys_add(ids, &global_id, 1, &number);
}

static bool meet_all(const na_reader *reader, na_keys *threads, na_keys *processes)
{
    bool fits = true;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; fits && i < part->lane_count; i++)
            fits = meet(threads, part->lanes[i].global_id);
        for (size_t i = 0; fits && i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            if (event->type == NA_EVENT_MARK && !part->meanings[event->label].is_note)
                fits = meet(threads, event->global_id);
        }
    }
    for (size_t i = 0; fits && i < reader->calling_threads.count; i++)
        fits = meet(threads, reader->calling_threads.words[i]);
    for (size_t i = 0; fits && i < threads->count; i++)
        fits = meet(processes, NA_PROCESS_OF(threads->words[i]));
    for (size_t i = 0; fits && i < reader->gpu_processes.count; i++)
        fits = meet(processes, reader->gpu_processes.words[i]);
    for (size_t i = 0; fits && i < reader->raw_counter_count; i++)
        fits = meet(processes, reader->raw_counters[i].process);
    return fits;
}

/* Sorts the keys' words, which spoils the tables. */
static int make_lists(na_reader *reader, na_keys *threads, na_keys *processes)
{
    na_trace *trace = reader->trace;
    int error = sort_ids(threads->words, threads->count, reader->job);
    if (error || (error = sort_ids(processes->words, processes->count, reader->job)) != 0)
        return error;
    trace->threads = calloc(threads->count + 1, sizeof *trace->threads);
    trace->processes = calloc(processes->count + 1, sizeof *trace->processes);
    if (!trace->threads || !trace->processes)
        return ENOMEM;
    for (size_t i = 0; i < processes->count; i++) {
        uint64_t id = processes->words[i];
        trace->processes[i] = (na_process){.global_id = id, .pid = NA_PID_OF(id)};
    }
    trace->process_count = processes->count;
    for (size_t i = 0; i < threads->count; i++) {
        uint64_t id = threads->words[i];
        uint32_t process = na_process_index(trace, NA_PROCESS_OF(id));
        uint64_t shared = na_map_get(&reader->shared_tids, id);
        trace->threads[i] = (na_thread){.global_id = id,
                                        .tid = NA_TID_OF(shared ? shared : id),
                                        .process = process,
                                        .is_main = na_is_main_thread(reader, id),
                                        .priority = NA_NO_VALUE};
        na_slice_extend(&trace->processes[process].threads, i);
    }
    trace->thread_count = threads->count;
    return 0;
}

/* A thread may have several rows. The last of those with the highest priority counts. */
static int take_thread_name(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    const na_reader *reader = context;
    uint64_t id = (uint64_t)sqlite3_value_int64(columns[0]);
    uint32_t index = na_thread_index(reader->trace, id);
    if (index == NA_NONE || na_map_get(&reader->shared_tids, id)) /* A row has no time. */
        return 0;
    na_thread *thread = &reader->trace->threads[index];
    int64_t priority = na_optional_column(columns[2]);
    na_string name;
    na_string_column(reader, columns[1], &name);
    if (!thread->name || (name && priority >= thread->priority)) {
        thread->name = thread->system_name = name;
        thread->priority = priority;
    }
    return 0;
}

static int take_process_name(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    na_trace *trace = context;
    uint32_t process = na_process_index(trace, NA_PROCESS_OF(sqlite3_value_int64(columns[0])));
    bool stored = process == NA_NONE ||
                  na_text_column(&trace->strings, columns[1], &trace->processes[process].name);
    return stored ? 0 : ENOMEM;
}

static int find_names(na_reader *reader)
{
    na_trace *trace = reader->trace;
    int error = na_database_scan(&reader->database, "ThreadNames", "globalTid? nameId? priority?",
                                 NA_ALL_ROWS, take_thread_name, reader);
    /* The name that the program gave through NVTX beats the operating system's. */
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            uint32_t thread = event->type == NA_EVENT_THREAD_NAME
                                  ? na_thread_index(trace, event->global_id)
                                  : NA_NONE;
            if (thread != NA_NONE && part->meanings[event->label].message)
                trace->threads[thread].name = part->meanings[event->label].message;
        }
    }
    return error ? error
                 : na_database_scan(&reader->database, "PROCESSES", "globalPid? name?", NA_ALL_ROWS,
                                    take_process_name, trace);
}

int na_list_threads(na_reader *reader)
{
    na_keys threads = {0}, processes = {0};
    int error =
        meet_all(reader, &threads, &processes) ? make_lists(reader, &threads, &processes) : ENOMEM;
    na_keys_free(&threads);
    na_keys_free(&processes);
    return error ? error : find_names(reader);
}
