/* Makes ranges of the calls that were running when a capture began, from the facts `snapshot`,
 * `running` and `returned` (docs/formats.md). They join the lanes as if the file had rows for them.
 *
 * 1. The thread that starts the capture states `snapshot`, then `running` for each call of every
 *    other thread, outermost first.
 * 2. At its first event, each thread states its own `running` calls, and `returned` with their
 *    count. A call with the name that the snapshot has at its level goes on. Any other ends the
 *    calls from that level on, and begins here. Others' facts about this thread no longer count.
 * 3. The thread states `returned` whenever one of the calls ends. Before Python 3.12, that is at
 *    its next traced call, or when the thread ends.
 *
 * A range begins at the `snapshot`, a nanosecond after its caller. It is a resumption if a window
 * counts its function's calls, or if the trace has had it before another profile took over. */
#include "trace/model/sort.h"
#include "trace/read/reader.h"

typedef enum {
    OTHER,
    DOMAIN_NAME,
    SNAPSHOT,
    RUNNING,
    RETURNED,
    TASK,
} step_kind;

/* A row that matters here. */
typedef struct {
    na_instant *event;
    na_part *part;
    step_kind kind;
} step;

static bool step_precedes(const step *a, const step *b)
{
    uint64_t first = NA_PROCESS_OF(a->event->global_id),
             second = NA_PROCESS_OF(b->event->global_id);
    return first != second ? first < second : a->event->time < b->event->time;
}
NA_DEFINE_SORT(sort_steps, step, step_precedes)

/* One thread's running calls since a snapshot, outermost first. Their labels are raw. */
typedef struct {
    uint64_t global_id;
    na_range *calls;
    size_t count, capacity;
    int64_t latest; /* a further call begins after this */
    bool has_stated_its_own;
} stack;

typedef struct {
    na_reader *reader;
    na_part *home; /* takes the ranges and their labels */
    size_t meaning_capacity;
    step *steps;
    size_t step_count, step_capacity;
    na_map domains;   /* the current process's ids, plus one, by name */
    int64_t snapshot; /* the time of that process's latest, or NA_NO_VALUE */
    na_keys threads;  /* numbers the stacks */
    stack *stacks;
    size_t stack_capacity;
} builder;

static step_kind kind_of(const na_trace *trace, const na_meaning *meaning)
{
    if (!meaning->is_fact)
        return OTHER;
    const char *text = na_trace_text(trace, meaning->message);
    return na_fact_is(text, "snapshot")                                 ? SNAPSHOT
           : na_fact_is(text, "running")                                ? RUNNING
           : na_fact_is(text, "returned")                               ? RETURNED
           : na_fact_is(text, "task") && na_fact_number(text, "thread") ? TASK
                                                                        : OTHER;
}

static int list_steps(builder *b, na_part *part)
{
    for (na_instant *event = part->events; event < part->events + part->event_count; event++) {
        step_kind kind = event->type == NA_EVENT_DOMAIN_NAME ? DOMAIN_NAME
                         : event->type == NA_EVENT_MARK
                             ? kind_of(b->reader->trace, &part->meanings[event->label])
                             : OTHER;
        if (kind == OTHER)
            continue;
        if (!NA_RESERVE(b->steps, b->step_capacity, b->step_count + 1))
            return ENOMEM;
        b->steps[b->step_count++] = (step){event, part, kind};
    }
    return 0;
}

static int end_calls(builder *b, stack *thread, size_t level, int64_t time)
{
    int error = 0;
    while (!error && thread->count > level) {
        na_range call = thread->calls[--thread->count];
        call.end = thread->latest = na_later(time, call.start);
        error = na_add_range(b->home, call, thread->global_id);
    }
    return error;
}

/* The calls that never returned end here, unless a `cut` fact shortens them, as it usually does. */
static int end_snapshot(builder *b, int64_t time)
{
    int error = 0;
    for (size_t i = 0; i < b->threads.count; i++) {
        error = error ? error : end_calls(b, &b->stacks[i], 0, time);
        free(b->stacks[i].calls);
    }
    na_keys_free(&b->threads);
    b->snapshot = NA_NO_VALUE;
    return error;
}

static stack *stack_of(builder *b, uint64_t global_id)
{
    size_t known = b->threads.count;
    uint32_t number;
    if (!NA_RESERVE(b->stacks, b->stack_capacity, known + 1) ||
        !na_keys_add(&b->threads, &global_id, 1, &number))
        return NULL;
    if (number == known)
        b->stacks[number] = (stack){.global_id = global_id, .latest = b->snapshot};
    return &b->stacks[number];
}

static bool find_label(builder *b, uint64_t global_id, na_string fact, uint32_t *label)
{
    na_trace *trace = b->reader->trace;
    na_string name, domain;
    if (!na_fact_field(trace, fact, "name", &name) ||
        !na_fact_field(trace, fact, "domain", &domain))
        return false;
    const char *text = na_trace_text(trace, fact);
    uint64_t domain_id = na_map_get(&b->domains, domain);
    uint64_t key[NA_RAW_WIDTH] = {
        [NA_RAW_PROCESS] = NA_PROCESS_OF(global_id),
        [NA_RAW_DOMAIN] = domain_id ? domain_id - 1 : 0,
        [NA_RAW_CATEGORY_COLOR] = na_pair((uint32_t)na_fact_number(text, "category"),
                                          (uint32_t)na_fact_number(text, "color")),
        [NA_RAW_MESSAGE] = na_pair(name, 0),
    };
    na_part *home = b->home;
    size_t known = home->labels.count;
    if (!NA_RESERVE(home->meanings, b->meaning_capacity, known + 1) ||
        !na_keys_add(&home->labels, key, NA_RAW_WIDTH, label))
        return false;
    if (*label == known)
        home->meanings[known] = (na_meaning){.message = name, .label = NA_NONE};
    return true;
}

/* A call that the snapshot has at this level goes on. Any other takes the place of what is there.
 */
static int begin_call(builder *b, stack *thread, size_t level, const na_instant *event,
                      na_string fact)
{
    na_range call = {.row = event->row, .flags = NA_RANGE_CUT | NA_RANGE_BEGAN_BEFORE};
    if (!find_label(b, thread->global_id, fact, &call.label))
        return ENOMEM;
    if (level < thread->count && thread->calls[level].label == call.label)
        return 0;
    int error = end_calls(b, thread, level, event->time);
    if (error || !NA_RESERVE(thread->calls, thread->capacity, thread->count + 1))
        return ENOMEM;
    /* Each begins a nanosecond after its caller, so that nesting by time is exact. */
    call.start = thread->latest = na_earlier(thread->latest + 1, NA_TIME_LIMIT);
    thread->calls[thread->count++] = call;
    return 0;
}

static int take_step(builder *b, const step *at)
{
    na_instant *event = at->event;
    na_string message = at->part->meanings[event->label].message;
    if (at->kind == DOMAIN_NAME) {
        uint64_t id = at->part->labels.words[event->label * NA_RAW_WIDTH + NA_RAW_DOMAIN];
        return na_map_put(&b->domains, message, id + 1) ? 0 : ENOMEM;
    }
    if (at->kind == SNAPSHOT) {
        int error = end_snapshot(b, event->time);
        b->snapshot = event->time;
        return error;
    }
    if (b->snapshot == NA_NO_VALUE)
        return 0;
    const char *text = na_trace_text(b->reader->trace, message);
    uint32_t other = NA_TID_OF(na_fact_number(text, "thread"));
    size_t level = (size_t)na_fact_number(text, "level");
    stack *thread = stack_of(b, other ? NA_PROCESS_OF(event->global_id) | other : event->global_id);
    if (!thread)
        return ENOMEM;
    /* A thread may have had its first event before the starting one came to it. */
    bool is_outdated = thread->has_stated_its_own && thread->global_id != event->global_id;
    thread->has_stated_its_own |= !other;
    if (at->kind == TASK) {
        event->global_id = thread->global_id;
        event->time = b->snapshot;
        event->type = is_outdated ? 0 : event->type;
        return 0;
    }
    return is_outdated           ? 0
           : at->kind == RUNNING ? begin_call(b, thread, level, event, message)
                                 : end_calls(b, thread, level, event->time);
}

int na_add_running_calls(na_reader *reader)
{
    builder b = {.reader = reader, .home = reader->parts, .snapshot = NA_NO_VALUE};
    b.meaning_capacity = b.home->labels.count;
    int error = 0;
    for (size_t i = 0; !error && i < reader->part_count; i++)
        error = list_steps(&b, &reader->parts[i]);
    error = error ? error : sort_steps(b.steps, b.step_count, reader->job);
    for (size_t i = 0; i < b.step_count; i++) {
        uint64_t process = NA_PROCESS_OF(b.steps[i].event->global_id);
        error = error ? error : take_step(&b, &b.steps[i]);
        if (i + 1 == b.step_count || process != NA_PROCESS_OF(b.steps[i + 1].event->global_id)) {
            error = end_snapshot(&b, reader->trace->open_end) ? ENOMEM : error;
            na_map_free(&b.domains);
        }
    }
    free(b.stacks);
    free(b.steps);
    return error;
}
