/* Finds each process's main thread.
 *
 * On Linux that has the id of the process. On Windows it never has, and the `pid` fact names it.
 * Without that fact, a process is taken for one of Windows if none of its threads has its id, and
 * all of its ids are multiples of four, unless another process's fact shows that the trace is of
 * Linux. The first thread with a range or a CUDA call is then the main one. */
#include "trace/read/reader.h"

bool na_is_main_thread(const na_reader *reader, uint64_t global_id)
{
    uint64_t known = na_map_get(&reader->main_threads, NA_PROCESS_OF(global_id));
    return NA_TID_OF(global_id) == (known ? known - 1 : NA_PID_OF(global_id));
}

static bool is_known(const na_reader *reader, uint64_t global_id)
{
    return na_map_get(&reader->main_threads, NA_PROCESS_OF(global_id));
}

static int set_main(na_reader *reader, uint64_t global_id, uint32_t tid)
{
    return na_map_put(&reader->main_threads, NA_PROCESS_OF(global_id), tid + 1) ? 0 : ENOMEM;
}

static int take_facts(na_reader *reader, const na_part *part, bool *is_linux)
{
    for (size_t i = 0; i < part->event_count; i++) {
        const na_meaning *meaning = &part->meanings[part->events[i].label];
        if (!meaning->is_pid)
            continue;
        uint64_t id = part->events[i].global_id;
        int64_t tid = na_fact_number(na_trace_text(reader->trace, meaning->message), "main");
        *is_linux |= !tid;
        if (tid && set_main(reader, id, NA_TID_OF(tid)))
            return ENOMEM;
    }
    return 0;
}

static int check_for_linux(na_reader *reader, uint64_t global_id)
{
    uint64_t shared = na_map_get(&reader->shared_tids, global_id);
    uint32_t pid = NA_PID_OF(global_id), tid = NA_TID_OF(shared ? shared : global_id);
    bool is_linux = tid == pid || (tid | pid) % 4;
    return is_linux && !is_known(reader, global_id) ? set_main(reader, global_id, pid) : 0;
}

static int check_named_thread(void *reader, int64_t row, sqlite3_value **columns)
{
    (void)row;
    return check_for_linux(reader, (uint64_t)sqlite3_value_int64(columns[0]));
}

/* `firsts` holds, by process, how long before NA_TIME_LIMIT the earliest thread so far began. */
static int keep_if_first(na_reader *reader, na_map *firsts, uint64_t global_id, int64_t time)
{
    uint64_t lead = (uint64_t)NA_TIME_LIMIT - (uint64_t)time;
    if (!NA_TID_OF(global_id) || lead <= na_map_get(firsts, NA_PROCESS_OF(global_id)))
        return 0;
    return na_map_put(firsts, NA_PROCESS_OF(global_id), lead)
               ? set_main(reader, global_id, NA_TID_OF(global_id))
               : ENOMEM;
}

static bool is_guessed(const na_reader *reader, const na_map *firsts, uint64_t global_id)
{
    return !is_known(reader, global_id) || na_map_get(firsts, NA_PROCESS_OF(global_id));
}

static int take_first_threads(na_reader *reader)
{
    na_map firsts = {0};
    int error = 0;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t number = 0; number < part->lane_count; number++) {
            const na_thread_ranges *lane = &part->lanes[number];
            size_t count = is_guessed(reader, &firsts, lane->global_id) ? lane->count : 0;
            for (size_t i = 0; !error && i < count; i++)
                error = keep_if_first(reader, &firsts, lane->global_id, lane->ranges[i].start);
        }
    }
    const na_keys *callers = &reader->calling_threads;
    bool has_guessed_caller = false;
    for (size_t i = 0; i < callers->count; i++)
        has_guessed_caller |= is_guessed(reader, &firsts, callers->words[i]);
    for (size_t i = 0; has_guessed_caller && !error && i < reader->trace->call_count; i++) {
        const na_call *call = &reader->trace->calls[i];
        if (is_guessed(reader, &firsts, callers->words[call->thread]))
            error = keep_if_first(reader, &firsts, callers->words[call->thread], call->start);
    }
    na_map_free(&firsts);
    return error;
}

int na_find_main_threads(na_reader *reader)
{
    int error = 0;
    bool is_linux = false;
    for (size_t i = 0; !error && i < reader->part_count; i++)
        error = take_facts(reader, &reader->parts[i], &is_linux);
    if (is_linux)
        return error;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++)
        for (size_t i = 0; !error && i < part->lane_count; i++)
            error = check_for_linux(reader, part->lanes[i].global_id);
    for (size_t i = 0; !error && i < reader->calling_threads.count; i++)
        error = check_for_linux(reader, reader->calling_threads.words[i]);
    if (!error)
        error = na_database_scan(&reader->database, "ThreadNames", "globalTid?", NA_ALL_ROWS,
                                 check_named_thread, reader);
    return error ? error : take_first_threads(reader);
}
