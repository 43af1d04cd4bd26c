/* calls.h: every call of some functions or ranges, which of them were slow, and why.
 *
 * docs/explain.md has the rules in words. The three steps below run in order.
 * Ownership: na_calls_free releases what they made, also after a failure, and leaves `trace` and
 * `roles` to the caller. */
#ifndef NA_CALLS_H
#define NA_CALLS_H

#include "trace/model/awaits.h"

typedef struct {
    int64_t start, duration;
    uint32_t range;  /* its first */
    uint32_t number; /* in its process */
    uint32_t group;
    uint32_t slow; /* index of its na_slow_call, or NA_NONE */
} na_timed_call;

/* What only coroutines, generators and GPU traces have. */
typedef struct {
    int64_t awaited, blocked; /* `blocked` is a part of `awaited` */
    int64_t gpu, idle;
    uint32_t last_piece; /* NA_NONE without any */
    bool is_cut;
    bool is_unprofiled; /* PyTorch's profiler was off for much of it, so its GPU work is unknown */
} na_call_details;

/* A part of a call after its first range: a resumption, or a time of suspension. */
typedef struct {
    uint32_t item;   /* a range, or an na_await */
    uint32_t place;  /* of the call in that await's chain; NA_NONE for a range */
    uint32_t before; /* the call's previous piece, or NA_NONE */
} na_call_piece;

/* The calls that are compared with each other: of one function, or of ranges with a common name. */
typedef struct {
    na_slice members;                     /* in `by_group`, in order of start */
    na_slice slow;                        /* in `slow`, the longest first */
    int64_t total, median, high, longest; /* `high` is the 95th percentile */
    int64_t median_awaited, median_gpu, median_idle;
} na_call_group;

typedef enum {
    NA_SLOW_UNKNOWN, /* there were too many to look into */
    NA_SLOW_RUNNING,
    NA_SLOW_AWAITING,
    NA_SLOW_BLOCKED, /* other code held up its event loop */
} na_slow_reason;

typedef struct {
    uint32_t call;
    na_slow_reason reason;
    bool is_warm_up;
    int64_t duration; /* less na_paused_in */
    /* In `steps`: the labels beneath the call down to where most of its excess arose; or, if it was
     * blocked, those of the code that ran instead. */
    na_slice path;
    int64_t path_ns; /* the excess at the end of the path; or how long that code ran */
    uint32_t cause;  /* the label on the path that the user can best act on, else the call's own */
} na_slow_call;

typedef struct {
    const na_trace *trace;
    const na_roles *roles;
    na_awaits awaits;
    int64_t *ready; /* for each await: since when its loop had been too busy to resume it */

    na_timed_call *items;     /* by start */
    na_call_details *details; /* parallel to `items`, or NULL */
    na_call_piece *pieces;
    na_call_group *groups;
    uint32_t *by_group;
    na_slow_call *slow;
    uint32_t *steps;
    size_t count, piece_count, group_count, slow_count, step_count;
    size_t capacity, piece_capacity, group_capacity, slow_capacity, step_capacity;
} na_calls;

/* How the calls of one process are taken. */
typedef struct {
    uint32_t first_number; /* 0 leaves the process out */
    uint32_t is_mid_run;   /* the trace lacks its beginning, so no call is a warm-up */
} na_numbering;

/* Fills `items`, `details` and `pieces`. `chosen` is for each label, and `numberings` for each
 * process. The caller has set `trace` and `roles`, and zeroed the rest. */
int na_calls_collect(na_calls *calls, const bool *chosen, const na_numbering *numberings,
                     na_job *job);

/* Fills the groups' figures, and lists their slow calls. */
int na_calls_judge(na_calls *calls, const na_numbering *numberings, na_job *job);

/* Gives each slow call its reason, path and cause. */
int na_calls_explain(na_calls *calls, na_job *job);

void na_calls_free(na_calls *calls);

/* Fills `ready`. */
int na_calls_find_ready(na_calls *calls, na_job *job);

/* Stores the indexes of the `most` longest of `count` calls, the longest first, and returns 0 or an
 * errno value. `among` lists the calls, or is NULL for the first `count`. `most` is at most that.
 */
int na_calls_longest(const na_calls *calls, const uint32_t *among, size_t count, size_t most,
                     uint32_t *longest, na_job *job);

/* The same for equal names, and for manual ranges whose names differ only in their instance. */
uint64_t na_common_key(const na_trace *trace, uint32_t label);

static inline na_call_details na_details_of(const na_calls *calls, size_t call)
{
    bool is_cut = calls->trace->ranges[calls->items[call].range].flags & NA_RANGE_CUT;
    return calls->details ? calls->details[call]
                          : (na_call_details){.last_piece = NA_NONE, .is_cut = is_cut};
}

static inline const na_thread *na_thread_of_call(const na_calls *calls, size_t call)
{
    return &calls->trace->threads[na_trace_thread_of(calls->trace, calls->items[call].range)];
}

static inline int64_t na_paused_in(const na_calls *calls, size_t call)
{
    const na_timed_call *item = &calls->items[call];
    return na_paused(&calls->trace->processes[na_thread_of_call(calls, call)->process], item->start,
                     item->start + item->duration, item->duration);
}

#endif
