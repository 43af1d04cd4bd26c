/* reader.h: the state that the steps of reading share. read.c runs them in the order below.
 *
 * Each step returns 0 or an errno value. Whatever it allocated is freed with the reader. */
#ifndef NA_READER_H
#define NA_READER_H

#include "support/vector.h"
#include "trace/model/ids.h"
#include "trace/model/keys.h"
#include "trace/read/database.h"
#include "trace/read/read.h"

#include <errno.h>

/* NVTX_EVENTS.eventType */
enum {
    NA_EVENT_CATEGORY_NAME = 33,
    NA_EVENT_MARK = 34,
    NA_EVENT_THREAD_NAME = 39,
    NA_EVENT_PUSH_POP = 59,
    NA_EVENT_START_END = 60,
    NA_EVENT_IMPORTED_PUSH_POP = 70,
    NA_EVENT_IMPORTED_START_END = 71,
    NA_EVENT_DOMAIN_NAME = 75,
};

/* A flag of ranges that the file left without an end, until they get one. */
#define NA_RANGE_OPEN 0x80U
/* One of ranges that nsys ended with its capture. It gives them the time of some earlier event. */
#define NA_RANGE_CLOSED_BY_NSYS 0x40U

/* The words of a label's key, as the file has them. */
enum {
    NA_RAW_PROCESS,
    NA_RAW_DOMAIN,
    NA_RAW_CATEGORY_COLOR,
    NA_RAW_MESSAGE, /* a string of the trace, then one of the part: one of them is 0 */
    NA_RAW_WIDTH,
};

/* What a raw label stands for. */
typedef struct {
    na_string message;
    uint32_t label; /* NA_NONE where a filter drops it, and for facts and names */
    uint8_t flags;
    bool is_fact, is_note, is_spent, is_pid, is_tid, is_used, is_automatic;
    bool is_sought; /* it has the name that the overlap filter asks for */
} na_meaning;

/* The ranges of one thread and style in one part, by row. Their labels are raw. */
typedef struct {
    na_range *ranges;
    size_t count, capacity;
    uint64_t global_id;
    bool start_end;
} na_thread_ranges;

/* A row that is not a range: a mark, or one that gives a name, for the most part. */
typedef struct {
    int64_t time;
    uint64_t global_id;
    uint32_t label, row;
    int type;
} na_instant;

typedef struct na_reader na_reader;

/* The rows of NVTX_EVENTS that one worker reads. */
typedef struct {
    _Alignas(64) na_reader *reader;
    na_database database;
    na_rows rows;
    na_strings texts; /* messages that are not registered */
    na_keys labels, lane_keys;
    na_meaning *meanings; /* one for each of `labels` */
    na_thread_ranges *lanes, *last_lane;
    na_instant *events;
    na_payload *payloads;
    size_t lane_count, event_count, payload_count;
    size_t lane_capacity, event_capacity, payload_capacity;
    int64_t last_event, last_range[2]; /* the latest times: of other rows, and by style */
    size_t repaired, backwards, open;
} na_part;

/* A `cut` fact. */
typedef struct {
    int64_t time;
    uint32_t process;
    bool automatic_only;
} na_cut;

/* A counter as the file has it. */
typedef struct {
    na_sample *samples; /* by time; at least one */
    size_t count, capacity;
    uint64_t process;   /* its global id */
    uint64_t place;     /* orders counters as the file lists them */
    uint64_t domain_id; /* NA_NO_VALUE if the file does not say */
    na_string domain, group, field;
} na_raw_counter;

/* A capture's span on the file's clock, and by how much the system's clock is ahead of that one.
 * Where the file does not say, the end is NA_TIME_LIMIT and the offset 0. */
typedef struct {
    int64_t start, end, offset;
} na_capture;

struct na_reader {
    na_part parts[NA_WORKER_LIMIT];
    size_t part_count;
    const char *path;
    const na_read_options *options;
    na_job *job;
    na_trace *trace;
    na_read_outcome *outcome;
    na_database database;
    na_map string_ids; /* from StringIds.id to a na_string plus one */
    na_capture capture;
    na_capture *joined; /* by machine, in a trace that was joined from several; else NULL */
    int64_t first_capture_end;
    /* Until threads.c has run, a call's thread and an operation's process are numbers in these. */
    na_keys calling_threads, gpu_processes;
    na_map shared_tids;  /* for each thread whose id others held too: its global id -> the file's */
    na_map main_threads; /* a process's global id -> 1 + the thread id */
    bool *wanted_threads, *wanted_processes;
    bool filters_automatic; /* a filter drops some automatic ranges */
    na_cut *cuts;           /* by process, then by time */
    size_t cut_count;
    na_raw_counter *raw_counters;
    size_t raw_counter_count;
    /* What the overlap filter keeps, once na_choose_overlap has run. Without one, that is all. */
    struct {
        int64_t start, end, last_event;
        uint64_t owner, owner_mask; /* these bits of a thread's global id must be the owner's */
    } overlap;
};

/* Moves a range that nsys closed on another clock. Returns whether it was one. */
NA_COLD bool na_repair_clock(const na_reader *reader, uint64_t global_id, na_range *range);

int na_read_captures(na_reader *reader);   /* capture.c: when the capture ran */
int na_select_time(na_reader *reader);     /* spans.c: the trace's spans */
int na_read_events(na_reader *reader);     /* events.c: fills the parts */
int na_read_cuda(na_reader *reader);       /* cuda.c: calls and GPU work, as stored */
int na_read_counters(na_reader *reader);   /* counters.c: the raw counters */
int na_resolve_labels(na_reader *reader);  /* labels.c: the parts' meanings, and the labels */
int na_list_threads(na_reader *reader);    /* threads.c: threads and processes, with names */
int na_collect_facts(na_reader *reader);   /* facts.c: facts and cuts */
int na_collect_periods(na_reader *reader); /* periods.c: when `--torch` collected, and paused */
int na_select_threads(na_reader *reader);  /* filter.c */
int na_collect_costs(na_reader *reader);   /* costs.c: what tracing cost */
int na_collect_marks(na_reader *reader);   /* marks.c: marks, tasks and payloads */
int na_gather_ranges(na_reader *reader);   /* gather.c: the lanes become one array */
int na_link_cuda(na_reader *reader);       /* launches.c: which call launched what */
int na_nest_ranges(na_reader *reader);     /* nest.c: order, cuts, parents, and calls' ranges */
int na_label_launches(na_reader *reader);  /* launched_in.c: the range around each launch */
int na_keep_overlap(na_reader *reader); /* overlap.c: drops the rest, then links and nests again */
int na_select_counters(na_reader *reader); /* counters.c: those that the filters keep */

/* running.c, for labels.c, once that knows the facts: adds ranges, and their raw labels. */
int na_add_running_calls(na_reader *reader);

/* events.c: adds a range that has no row of its own. */
int na_add_range(na_part *part, na_range range, uint64_t global_id);

/* events.c: finds or adds a lane, which moves the others. Returns NULL when memory runs out. */
na_thread_ranges *na_part_lane(na_part *part, uint64_t global_id, bool start_end);

/* holders.c, for labels.c: once the facts are known, and before anything depends on threads. */
int na_separate_holders(na_reader *reader);

/* main_threads.c, for labels.c: right after that. */
int na_find_main_threads(na_reader *reader);
bool na_is_main_thread(const na_reader *reader, uint64_t global_id);

/* overlap.c, for labels.c. `domain` is that of some range whose message alone is the sought name.
 */
int na_choose_overlap(na_reader *reader, na_string domain);

/* launches.c: keeps the calls and the work that overlap, and links those. */
int na_relink_cuda(na_reader *reader);

static inline bool na_overlaps_time(const na_reader *reader, int64_t start, int64_t end)
{
    return start < reader->overlap.start ? end >= reader->overlap.start
                                         : start < reader->overlap.end;
}

static inline bool na_keeps_thread(const na_reader *reader, uint64_t global_id)
{
    return ((global_id ^ reader->overlap.owner) & reader->overlap.owner_mask) == 0;
}

static inline bool na_keeps_process(const na_reader *reader, uint64_t global_id)
{
    return !NA_PROCESS_OF((global_id ^ reader->overlap.owner) & reader->overlap.owner_mask);
}

/* True if the overlap filter keeps an event of the thread with this global id. */
static inline bool na_overlaps(const na_reader *reader, uint64_t global_id, int64_t start,
                               int64_t end)
{
    return na_overlaps_time(reader, start, end) && na_keeps_thread(reader, global_id);
}

static inline bool na_call_overlaps(const na_reader *reader, const na_call *call)
{
    return na_overlaps(reader, reader->trace->threads[call->thread].global_id, call->start,
                       call->end);
}

/* GPU work has no thread, and stays if it is of the same process. */
static inline bool na_work_overlaps(const na_reader *reader, const na_gpu_op *op)
{
    return na_overlaps_time(reader, op->start, op->end) &&
           na_keeps_process(reader, reader->trace->processes[op->process].global_id);
}

static inline unsigned na_part_of_work(na_gpu_kind kind)
{
    return kind == NA_GPU_KERNEL  ? NA_PART_KERNELS
           : kind == NA_GPU_GRAPH ? NA_PART_GRAPHS
                                  : NA_PART_MEMORY;
}

/* The index of a thread or process that na_list_threads has met. */
uint32_t na_thread_index(const na_trace *trace, uint64_t global_id);
uint32_t na_process_index(const na_trace *trace, uint64_t global_id);

/* Each of `texts` is one way to name the same thing. */
bool na_filter_passes(const na_filter *filter, const char *const *texts, size_t count);

/* True if the fact with this text is of `kind`, in a version that we know. */
bool na_fact_is(const char *text, const char *kind);

/* Adds the decoded value of a field to the trace's strings: empty if the fact lacks it. Returns
 * false when memory runs out. */
bool na_fact_field(na_trace *trace, na_string fact, const char *key, na_string *value);

/* The value of a field that is a whole number of up to 15 digits, so that a thousand times as much
 * cannot overflow. Anything else counts as 0. */
int64_t na_fact_number(const char *text, const char *key);

/* The string that a column of ids refers to. Returns false for NULL and for an unknown id. */
NA_INLINE bool na_string_column(const na_reader *reader, sqlite3_value *column, na_string *string)
{
    int64_t id;
    uint64_t found = na_column(column, &id) ? na_map_get(&reader->string_ids, (uint64_t)id) : 0;
    *string = found ? (na_string)(found - 1) : 0;
    return found != 0;
}

NA_INLINE int64_t na_optional_column(sqlite3_value *column)
{
    int64_t value;
    return na_column(column, &value) ? value : NA_NO_VALUE;
}

/* Adds the text of a column to a pool. Returns false when memory runs out. */
static inline bool na_text_column(na_strings *pool, sqlite3_value *column, na_string *string)
{
    const char *text = (const char *)sqlite3_value_text(column);
    return na_strings_add(pool, text, text ? (size_t)sqlite3_value_bytes(column) : 0, string);
}

NA_INLINE int na_check_times(na_database *database, int64_t start, int64_t end)
{
    bool fit = start >= -NA_TIME_LIMIT && start <= NA_TIME_LIMIT && end >= -NA_TIME_LIMIT &&
               end <= NA_TIME_LIMIT;
    return NA_LIKELY(fit) ? 0 : na_database_damaged(database, "a time is past 2^62");
}

/* spans.c: the two below, for a trace that has spans. */
bool na_meets_spans(const na_trace *trace, int64_t start, int64_t end);
void na_clip_to_spans(const na_trace *trace, int64_t *start, int64_t *end);

/* True if some of the time from `start` to `end` is selected. */
static inline bool na_in_span(const na_trace *trace, int64_t start, int64_t end)
{
    return !trace->spans.count || na_meets_spans(trace, start, end);
}

static inline bool na_is_past_spans(const na_trace *trace, int64_t time)
{
    return trace->spans.count && time > trace->spans.spells[trace->spans.count - 1].end;
}

/* Moves both times inwards, to the first and the last selected moment. If there is none between
 * them, both go to the next one, or else to the last of all. */
static inline void na_clip(const na_trace *trace, int64_t *start, int64_t *end)
{
    if (trace->spans.count)
        na_clip_to_spans(trace, start, end);
}

/* nest.c: where a range of the process ends, once the cuts are applied. */
int64_t na_end_after_cuts(const na_reader *reader, uint32_t process, const na_range *range);

/* Makes a slice cover the item at `index`, which follows those that it covers. */
static inline void na_slice_extend(na_slice *slice, size_t index)
{
    if (slice->count++ == 0)
        slice->first = (uint32_t)index;
}

#endif
