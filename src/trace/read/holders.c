/* Tells apart the processes and threads that held one id in turn, by the facts `pid` and `tid`.
 *
 * Each later holder gets a global id that the file does not use: a process by another machine
 * number, and a thread by another thread id. Its events then move there, by their time. A trace
 * in which no id is used again has none of its rows touched. */
#include "support/os/birth.h"
#include "trace/model/sort.h"
#include "trace/read/reader.h"

#include <stdlib.h>

enum {
    MOST_LATER_PROCESSES = (1 << 15) - 1, /* the machine numbers with the top bit set */
    MOST_LATER_THREADS = 1 << 22,         /* counted down from the highest thread id */
};

/* From `time` on, the events of `id` are those of `holder`. */
typedef struct {
    uint64_t id, holder;
    int64_t time;
    na_birth birth; /* as its fact states */
} turn;

/* By id, then by time. */
typedef struct {
    turn *items;
    size_t count, capacity;
} turns;

#define TURN_PRECEDES(a, b) ((a)->id != (b)->id ? (a)->id < (b)->id : (a)->time < (b)->time)
NA_DEFINE_SORT(sort_turns, turn, TURN_PRECEDES)

static uint64_t holder_at(const turns *list, uint64_t id, int64_t time)
{
    const turn sought = {.id = id, .time = time};
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (TURN_PRECEDES(&sought, &list->items[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return low > 0 && list->items[low - 1].id == id ? list->items[low - 1].holder : id;
}

/* `list` has turns of processes, or else of threads. */
static uint64_t moved(const turns *list, bool of_processes, uint64_t id, int64_t time)
{
    return of_processes ? holder_at(list, NA_PROCESS_OF(id), time) | NA_TID_OF(id)
                        : holder_at(list, id, time);
}

static int collect_turns(const na_reader *reader, bool of_processes, turns *list)
{
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            const na_meaning *meaning = &part->meanings[event->label];
            uint64_t id = event->global_id;
            /* On Linux a process keeps its main thread, whatever programs it runs in turn. */
            if (of_processes ? !meaning->is_pid
                             : !meaning->is_tid || NA_TID_OF(id) == NA_PID_OF(id))
                continue;
            if (!NA_RESERVE(list->items, list->capacity, list->count + 1))
                return ENOMEM;
            const char *text = na_trace_text(reader->trace, meaning->message);
            list->items[list->count++] = (turn){
                .id = of_processes ? NA_PROCESS_OF(id) : id,
                .time = event->time,
                .birth = {(uint64_t)na_fact_number(text, "since"),
                          (uint64_t)na_fact_number(text, "born")},
            };
        }
    }
    return sort_turns(list->items, list->count, reader->job);
}

static bool is_new_holder(bool of_processes, const turn *before, const turn *next)
{
    if (of_processes)
        return before->id == next->id && !na_is_same_process(before->birth, next->birth);
    return !next->birth.since ||
           (before->id == next->id && before->birth.since != next->birth.since);
}

/* Keeps the turns at which an id changes hands, and gives each its holder. */
static int choose_holders(na_reader *reader, bool of_processes, turns *list)
{
    size_t kept = 0, most = of_processes ? MOST_LATER_PROCESSES : MOST_LATER_THREADS;
    turn before = {0};
    for (size_t i = 0; i < list->count && kept < most; i++) {
        turn next = list->items[i];
        if (is_new_holder(of_processes, &before, &next)) {
            next.holder = of_processes ? (next.id << 16 >> 16) | (UINT64_C(0xFFFF) - kept) << 48
                                       : NA_PROCESS_OF(next.id) | (0xFFFFFF - kept);
            if (!of_processes && !(na_map_put(&reader->shared_tids, next.holder, next.id) &&
                                   na_map_put(&reader->shared_tids, next.id, next.id)))
                return ENOMEM;
            list->items[kept++] = next;
        }
        before = next;
    }
    list->count = kept;
    return 0;
}

static int move_ranges(na_part *part, const turns *list, bool of_processes)
{
    for (size_t number = 0, count = part->lane_count; number < count; number++) {
        const na_thread_ranges from = part->lanes[number];
        size_t kept = 0;
        for (size_t i = 0; i < from.count; i++) {
            uint64_t id = moved(list, of_processes, from.global_id, from.ranges[i].start);
            if (id == from.global_id) {
                from.ranges[kept++] = from.ranges[i];
                continue;
            }
            na_thread_ranges *to = na_part_lane(part, id, from.start_end);
            if (!to || !NA_RESERVE(to->ranges, to->capacity, to->count + 1))
                return ENOMEM;
            to->ranges[to->count++] = from.ranges[i];
        }
        part->lanes[number].count = kept;
    }
    return 0;
}

/* `owner` is a number in `owners`. */
static bool move_owner(na_keys *owners, uint32_t *owner, int64_t time, const turns *list,
                       bool of_processes)
{
    uint64_t id = moved(list, of_processes, owners->words[*owner], time);
    return na_keys_add(owners, &id, 1, owner);
}

static int move_events(na_reader *reader, const turns *list, bool of_processes)
{
    for (na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            na_instant *event = &part->events[i];
            event->global_id = moved(list, of_processes, event->global_id, event->time);
        }
        if (move_ranges(part, list, of_processes))
            return ENOMEM;
    }
    const na_trace *trace = reader->trace;
    for (size_t i = 0; i < trace->call_count; i++) {
        na_call *call = &trace->calls[i];
        if (!move_owner(&reader->calling_threads, &call->thread, call->start, list, of_processes))
            return ENOMEM;
    }
    for (size_t i = 0; of_processes && i < trace->gpu_op_count; i++) {
        na_gpu_op *op = &trace->gpu_ops[i];
        if (!move_owner(&reader->gpu_processes, &op->process, op->start, list, true))
            return ENOMEM;
    }
    /* Each holder registers counters of its own. A batch may be dated before its process began. */
    for (size_t i = 0; of_processes && i < reader->raw_counter_count; i++) {
        na_raw_counter *counter = &reader->raw_counters[i];
        counter->process =
            holder_at(list, counter->process, counter->samples[counter->count - 1].time);
    }
    return 0;
}

static int separate(na_reader *reader, bool of_processes)
{
    turns list = {0};
    int error = collect_turns(reader, of_processes, &list);
    if (!error)
        error = choose_holders(reader, of_processes, &list);
    if (!error && list.count)
        error = move_events(reader, &list, of_processes);
    free(list.items);
    return error;
}

/* Processes come first, so that the threads of two of them are never compared. */
int na_separate_holders(na_reader *reader)
{
    int error = separate(reader, true);
    return error ? error : separate(reader, false);
}
