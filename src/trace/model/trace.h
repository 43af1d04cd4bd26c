/* trace.h: a trace in memory: nested ranges, marks, counters, threads, CUDA calls and GPU work.
 *
 * Ownership: src/trace/read builds a trace, and na_trace_free releases all of it. Python holds
 * it in a capsule named NA_TRACE_CAPSULE, and everyone else borrows it.
 * Threads: a finished trace never changes, so any number of threads may read it without the GIL.
 *
 * Times are nanoseconds on the file's clock. They may be negative, lie within NA_TIME_LIMIT of
 * zero, and no end precedes its start. Items refer to each other by index, NA_NONE for none. */
#ifndef NA_TRACE_H
#define NA_TRACE_H

#include "trace/model/spells.h"
#include "trace/model/strings.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NA_TRACE_CAPSULE "nvtxauto.trace"
#define NA_NONE UINT32_MAX
#define NA_TIME_LIMIT ((INT64_C(1) << 62) - 1)
#define NA_NO_VALUE INT64_MIN /* a number that the file does not give */
#define NA_DEPTH_LIMIT ((1U << 24) - 1)

/* What many ranges or marks have in common. Labels are distinct, but two may share a `tag`. */
typedef struct {
    na_string name;     /* the message */
    na_string domain;   /* empty for the default domain and for one that was never named */
    na_string category; /* its name, else its number in decimal; empty for none */
    uint32_t tag;       /* below tag_count; equal for labels with the same domain and name */
    /* The same two for nsys's reports, which do not know the name of a domain that was created
     * outside the time of --filter-time or --filter-nvtx. */
    na_string report_domain;
    uint32_t report_tag;
    uint32_t color; /* ARGB, 0 for none */
    bool automatic; /* in a domain of automatic ranges (docs/formats.md) */
} na_label;

enum {
    NA_RANGE_START_END = 1,     /* otherwise push/pop */
    NA_RANGE_CUT = 2,           /* did not finish: ended by a `cut` fact or by the capture's end */
    NA_RANGE_RESUMED = 4,       /* an automatic range that resumes a generator, and is not a call */
    NA_RANGE_OTHER_THREAD = 8,  /* a start/end range that another thread ended */
    NA_RANGE_BEGAN_BEFORE = 16, /* its start and its cost lie before the capture or selected call */
};

typedef struct {
    int64_t start, end;
    uint32_t parent; /* the shortest push/pop range of the thread that contains this one. Always
                        a lower index. NA_NONE for a root and for every start/end range. */
    uint32_t label;
    uint32_t row;        /* its row id in NVTX_EVENTS */
    uint32_t depth : 24; /* 0 without a parent */
    uint32_t flags : 8;
} na_range;

typedef struct {
    int64_t time;
    uint32_t label, thread, row;
} na_mark;

/* A mark in the reserved domain. Such marks are not among the trace's marks. */
typedef struct {
    int64_t time;
    uint32_t thread; /* NA_NONE for a note, which is about the whole trace */
    na_string text;  /* still encoded */
} na_fact;

/* A `task` fact: from `time` on, the thread runs this asyncio task, or none if `name` is empty. */
typedef struct {
    int64_t time;
    uint32_t thread;
    na_string name;
    uint64_t id; /* tells apart live tasks of one name; 0 if the fact has none */
} na_task;

/* A `cost` fact: from `time` on, each automatic range of the process cost the program this much. */
typedef struct {
    int64_t time, call_ps, resumption_ps;
    uint32_t process;
    bool revises;
} na_cost;

/* Further cost on a thread: a `spent` fact, or an automatic range that a filter left out. */
typedef struct {
    int64_t time, ps;
} na_spent_time;

/* The numeric payload of a range or mark. */
typedef struct {
    uint32_t row;
    bool is_real;
    union {
        int64_t integer;
        double real;
    };
} na_payload;

typedef struct {
    int64_t time;
    double value; /* holds until the next sample; NaN also for one that was unavailable */
} na_sample;

/* An NVTX counter of one process, or one field of a group of counters. */
typedef struct {
    na_sample *samples; /* by time; at least one */
    size_t sample_count;
    na_string name; /* with its domain and its group, where the file has those */
    uint32_t process;
} na_counter;

/* A call of the CUDA runtime or driver API. */
typedef struct {
    int64_t start, end;
    na_string name; /* as stored, with any suffix such as _v7000 */
    uint32_t thread;
    uint32_t range; /* the shortest push/pop range of the thread that contains the whole call */
    uint32_t correlation; /* NA_NONE if the file has none, here and in GPU work */
    uint32_t original;    /* the first call of the process with this correlation id: often itself */
    uint32_t row;         /* counts the calls in the order of the file */
    int64_t result : 48;  /* what the function returned, if `has_result` */
    /* Windows packs bit fields together only if their types are of one size. */
    uint64_t has_result : 8;
    uint64_t repeat : 8; /* the file stores this call twice: count only the other, with the work */
} na_call;

typedef enum {
    NA_GPU_KERNEL,
    NA_GPU_MEMCPY,
    NA_GPU_MEMSET,
    NA_GPU_GRAPH, /* a graph that was traced as a whole */
} na_gpu_kind;

/* CUPTI's numbers for the directions of a copy, as far as they have the host at an end. */
enum {
    NA_COPY_TO_DEVICE = 1,
    NA_COPY_TO_HOST = 2,
    NA_COPY_TO_ARRAY = 3,
    NA_COPY_FROM_ARRAY = 4,
    NA_COPY_WITHIN_HOST = 9,
};

/* The host memory that a copy or memset touches. */
typedef enum {
    NA_MEMORY_UNKNOWN, /* the file does not say, or there is none */
    NA_MEMORY_PAGEABLE,
    NA_MEMORY_PINNED, /* or managed */
} na_host_memory;

enum {
    NA_GRID = 0,
    NA_BLOCK = 3,
};

/* How GPU work was set up, and where it ran. Much work shares one. A number that does not apply is
 * NA_NO_VALUE, and such a name is empty. */
typedef struct {
    int64_t sizes[6];                      /* X, Y and Z of the grid, then of the block */
    int64_t registers;                     /* for each thread */
    int64_t static_shared, dynamic_shared; /* bytes of shared memory */
    int64_t context, green_context;
    na_string source_memory, target_memory; /* such as `Pinned`; a memset has only the first */
    na_string device_name;
    uint32_t unused; /* in place of padding: setups are compared as words */
} na_gpu_setup;

extern const na_gpu_setup na_unknown_setup;

typedef struct {
    int64_t start, end;
    int64_t bytes;  /* of a memcpy or memset */
    uint32_t call;  /* the call that launched it, or NA_NONE. One call may launch many. */
    na_string name; /* demangled, or `[CUDA memcpy Host-to-Device]`, `[CUDA memset]`, ... */
    na_string short_name, mangled_name; /* equal to `name` where the file has no other */
    uint32_t process;
    uint32_t device, stream; /* the file's numbers, 0 if it has none */
    uint32_t correlation;
    uint32_t row;   /* counts the work in the order of the file: kernels, copies, memsets, graphs */
    uint32_t setup; /* NA_NONE if setups were not read */
    /* The label of the range that started last around its launch, in either style, or NA_NONE. */
    uint32_t launched_in;
    uint8_t kind;        /* a na_gpu_kind */
    uint8_t copy_kind;   /* CUPTI's: one of NA_COPY_*, 8 for device to device, ... */
    uint8_t memory;      /* a na_host_memory */
    bool collective : 1; /* a kernel that exchanges data between GPUs, such as NCCL's */
    bool ran_before : 1; /* its process ran work of this name before the selected time */
} na_gpu_op;

/* The word for what it is, in tables and exports. */
static inline const char *na_gpu_kind_name(const na_gpu_op *op)
{
    static const char *const names[] = {[NA_GPU_KERNEL] = "kernel",
                                        [NA_GPU_MEMCPY] = "memcpy",
                                        [NA_GPU_MEMSET] = "memset",
                                        [NA_GPU_GRAPH] = "graph"};
    return names[op->kind];
}

static inline bool na_copies_to_host(const na_gpu_op *op)
{
    return op->copy_kind == NA_COPY_TO_HOST || op->copy_kind == NA_COPY_FROM_ARRAY;
}

static inline bool na_copies_from_host(const na_gpu_op *op)
{
    return op->copy_kind == NA_COPY_TO_DEVICE || op->copy_kind == NA_COPY_TO_ARRAY;
}

/* The items from index `first` up to, but not including, `first + count`. */
typedef struct {
    uint32_t first, count;
} na_slice;

typedef struct {
    uint64_t global_id; /* nsys's globalTid; made up if an earlier thread had the same */
    uint32_t tid, process;
    na_string name;
    /* From the ThreadNames table alone. Without a row there, the priority is NA_NO_VALUE. */
    na_string system_name;
    int64_t priority;
    /* Push/pop ranges in nesting order: by start, then the longer first, then by row. */
    na_slice ranges;
    na_slice start_end; /* also in `ranges`, right after those, and in the same order */
    na_slice marks, tasks, spent, calls; /* each by time */
    /* True if a range's parent is always the latest earlier range of one less depth. Ranges that
     * overlap without containment, or nesting by domain, break that: follow `parent` then. */
    bool preorder;
    bool is_main;
} na_thread;

typedef struct {
    uint64_t global_id; /* nsys's globalPid; made up if an earlier process had the same */
    uint32_t pid;
    na_string name; /* from the PROCESSES table; `process` facts are parsed in Python */
    na_slice threads;
    na_slice costs; /* by time */
    bool goes_on;   /* it launched kernels after the selected time */
    /* With `--torch`: when PyTorch's profiler collected, which is all the time if there are none;
     * and when its starts and stops held up every thread. Neither is clipped to the selection. */
    na_spells profiled, pauses;
} na_process;

typedef struct {
    na_strings strings;
    na_label *labels;
    na_process *processes; /* by global_id */
    na_thread *threads;    /* by global_id, and so grouped by process; some have no ranges */
    na_range *ranges;      /* grouped by thread, like marks, tasks, spent and calls */
    na_mark *marks;
    na_task *tasks;
    na_spent_time *spent;
    na_cost *costs; /* grouped by process; also those outside the selected span */
    na_call *calls;
    na_gpu_op *gpu_ops; /* by start */
    na_gpu_setup *setups;
    na_fact *facts;       /* by time; all but `task` and `spent` */
    na_payload *payloads; /* by row; read only on request */
    na_counter *counters; /* grouped by process; read only on request */
    size_t label_count, process_count, thread_count, range_count, mark_count, task_count,
        spent_count, cost_count, call_count, gpu_op_count, fact_count, payload_count, tag_count,
        counter_count;

    int64_t start, end; /* span of all ranges, marks, samples, calls and GPU work, or 0 and 0 */
    bool per_domain;    /* each domain was nested apart */

    /* The time that was selected: none for all of it, one span for --start and --end, and any
     * number for --call. Ranges and CUDA calls start and end inside them. One that covers several
     * stays one, so its length is na_trace_elapsed, not the difference of its ends. */
    na_spells spans;
    bool spans_are_calls;

    /* Work that ran in that time and that the filters left out, by start and without its calls. It
     * is in no report, but the GPU was not idle meanwhile. */
    na_gpu_op *other_ops;
    size_t other_op_count;

    /* Ranges that the file left without an end stop at the last NVTX event, and are cut. nsys's
     * nested report stops them at the last push/pop event, and its GPU reports at the last range's.
     */
    int64_t open_end, open_end_push_pop, open_end_ranges;
    uint32_t *open_rows; /* sorted */
    size_t open_count;

    atomic_size_t sharers; /* owners besides the first */
} na_trace;

/* Adds an owner, who calls na_trace_free too. For what must outlive the capsule. */
static inline na_trace *na_trace_share(na_trace *trace)
{
    trace->sharers++;
    return trace;
}

/* The last owner's call frees the trace and all that it holds. NULL is allowed. */
void na_trace_free(na_trace *trace);

/* The index of the thread that owns range number `range`. A binary search. */
uint32_t na_trace_thread_of(const na_trace *trace, uint32_t range);

/* The payload of the range or mark with this row, or NULL. A binary search. */
const na_payload *na_trace_payload(const na_trace *trace, uint32_t row);

/* True if the file left this range without an end. A binary search. */
bool na_trace_left_open(const na_trace *trace, const na_range *range);

/* The end of a range, where one that the file left open stops at `open_end` at the latest. */
static inline int64_t na_end_of(const na_trace *trace, const na_range *range, int64_t open_end)
{
    if (range->end <= open_end || !na_trace_left_open(trace, range))
        return range->end;
    return na_later(open_end, range->start);
}

/* The selected time between two moments of the trace, such as the ends of a range. */
static inline int64_t na_trace_elapsed(const na_trace *trace, int64_t start, int64_t end)
{
    if (trace->spans.count < 2)
        return end - start;
    return na_spells_before(&trace->spans, end) - na_spells_before(&trace->spans, start);
}

static inline int64_t na_range_length(const na_trace *trace, const na_range *range)
{
    return na_trace_elapsed(trace, range->start, range->end);
}

/* The part of a call's `length` in which `--torch` held up its process. No call is slow for that.
 */
static inline int64_t na_paused(const na_process *process, int64_t start, int64_t end,
                                int64_t length)
{
    if (process->pauses.count == 0)
        return 0;
    return na_earlier(length, na_spells_before(&process->pauses, end) -
                                  na_spells_before(&process->pauses, start));
}

/* The picoseconds that an automatic range with these flags cost, if it starts at `time`. Before the
 * first `cost` fact of its process, that one holds. */
static inline int64_t na_trace_cost(const na_trace *trace, const na_process *process, int64_t time,
                                    unsigned flags)
{
    if (process->costs.count == 0 || flags & NA_RANGE_BEGAN_BEFORE)
        return 0;
    const na_cost *cost = &trace->costs[process->costs.first];
    for (uint32_t count = process->costs.count; count > 1; count -= count / 2)
        if (cost[count / 2].time <= time)
            cost += count / 2;
    return flags & NA_RANGE_RESUMED ? cost->resumption_ps : cost->call_ps;
}

/* Valid UTF-8 that ends in a NUL and has none inside. It may hold control characters. */
static inline const char *na_trace_text(const na_trace *trace, na_string string)
{
    return na_strings_text(&trace->strings, string);
}

static inline size_t na_trace_length(const na_trace *trace, na_string string)
{
    return na_strings_length(&trace->strings, string);
}

/* Adds without overflow: a damaged file can hold any times. */
static inline int64_t na_add_saturated(int64_t sum, int64_t term)
{
    int64_t result;
    if (__builtin_add_overflow(sum, term, &result))
        return term > 0 ? INT64_MAX : INT64_MIN;
    return result;
}

#endif
