#include "trace/gpu/links.h"

#include "support/map.h"
#include "trace/gpu/stretch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* How well a blocked thread explains a call of another. The strongest must be alone. */
enum {
    IS_BLOCKED = 1,
    LAUNCHES_TOO,   /* it also launches GPU work itself */
    IS_IN_BACKWARD, /* the range that it is blocked in has `backward` in its name */
};

enum {
    LEAST_PERCENT = 90, /* of a thread's launches must have a caller, or the rest is chance */
    PAUSE_FACTOR = 3,   /* a burst of calls follows a pause of this many times their spacing */
};

/* The best caller of one call so far. */
typedef struct {
    uint32_t range;
    uint8_t strength;
    bool is_plausible; /* some thread could be its caller */
    bool is_clear;     /* and that one has no rival */
} verdict;

typedef struct {
    const na_trace *trace;
    verdict *verdicts;           /* for each call */
    bool *is_launch;             /* for each call */
    const na_gpu_op **first_ops; /* for each thread: the first work that it launched, or NULL */
    na_map streams;              /* has the stream_key of all work */
    bool *is_caller;             /* for each thread */
} linker;

typedef struct {
    int64_t start, end;
} span;

static bool is_autograd(const na_trace *trace, const na_thread *thread)
{
    return strstr(na_trace_text(trace, thread->name), "autograd") != NULL;
}

/* The outermost range around a call, or the call itself. A caller must wait for all of it, so a
 * Python thread with a life of its own has none. `root` remembers the last one. */
static span extent_of(const na_trace *trace, const na_call *call, uint32_t *root)
{
    if (call->range == NA_NONE)
        return (span){call->start, call->end};
    const na_range *known = *root == NA_NONE ? NULL : &trace->ranges[*root];
    if (!known || call->start < known->start || call->end > known->end)
        for (*root = call->range; trace->ranges[*root].parent != NA_NONE;)
            *root = trace->ranges[*root].parent;
    return (span){trace->ranges[*root].start, trace->ranges[*root].end};
}

/* Whether the calls from `first` up to `end` are a burst: a thread that is always at work has
 * calls in every stretch, but no pause before them. */
static bool is_burst(const na_trace *trace, na_slice calls, uint32_t first, uint32_t end)
{
    if (first == calls.first || end < first + 2)
        return true;
    int64_t start = trace->calls[first].start;
    return (start - trace->calls[first - 1].start) / PAUSE_FACTOR >
           (trace->calls[end - 1].start - start) / (end - first - 1);
}

static uint64_t stream_key(uint32_t thread, const na_gpu_op *op)
{
    return (uint64_t)thread << 40 ^ (uint64_t)op->device << 32 ^ op->stream;
}

/* What a stretch of `thread` says about the calls of another from `first` on. */
static verdict judge(const linker *self, uint32_t thread, const na_stretch *quiet, na_slice calls,
                     uint32_t first)
{
    const na_trace *trace = self->trace;
    const na_range *range = quiet->range == NA_NONE ? NULL : &trace->ranges[quiet->range];
    const char *name = range ? na_trace_text(trace, trace->labels[range->label].name) : "";
    if (quiet->call != NA_NONE || strstr(name, "sleep"))
        return (verdict){0};
    if (strstr(name, "backward") || strstr(name, "Backward"))
        return (verdict){quiet->range, IS_IN_BACKWARD, true, true};
    bool is_whole_range = range && range->start == quiet->start && range->end == quiet->end;
    uint32_t end = na_first_call_after(trace, calls, quiet->end - 1);
    bool is_filled =
        end >= first + 2 && quiet->end <= NA_TIME_LIMIT &&
        trace->calls[end - 1].end - trace->calls[first].start >= (quiet->end - quiet->start) / 2;
    if (!(is_whole_range || is_filled) || !is_burst(trace, calls, first, end))
        return (verdict){0};
    /* A thread that loads ahead has a stream of its own. Loggers and progress bars are blocked all
     * the time, so they can only be rivals. */
    bool launches = self->first_ops[thread] != NULL;
    const na_gpu_op *work = self->first_ops[trace->calls[first].thread];
    bool shares_stream = na_map_get(&self->streams, stream_key(thread, work)) != 0;
    bool plausible = trace->threads[thread].is_main
                         ? shares_stream || (!launches && trace->calls[first].range == NA_NONE)
                         : shares_stream && is_filled;
    return (verdict){quiet->range, launches ? LAUNCHES_TOO : IS_BLOCKED, plausible, plausible};
}

static void compare(linker *self, na_slice calls, uint32_t thread)
{
    na_stretch quiet = {.end = INT64_MIN};
    verdict offer = {0};
    uint32_t root = NA_NONE;
    for (uint32_t i = calls.first; i < calls.first + calls.count; i++) {
        const na_call *call = &self->trace->calls[i];
        if (call->start >= quiet.end) {
            quiet = na_stretch_at(self->trace, thread, call->start);
            offer = judge(self, thread, &quiet, calls, i);
        }
        if (!offer.strength)
            continue;
        span extent = extent_of(self->trace, call, &root);
        if (extent.start < quiet.start || extent.end > quiet.end)
            continue;
        verdict *best = &self->verdicts[i];
        bool is_plausible = best->is_plausible || offer.is_plausible;
        if (offer.strength > best->strength)
            *best = offer;
        else if (offer.strength == best->strength)
            best->is_clear = false;
        best->is_plausible = is_plausible;
    }
}

/* A thread's ranges are in order of start, so the last one's root is the last to end. */
static bool may_overlap(const na_trace *trace, na_slice calls, na_slice ranges)
{
    if (ranges.count == 0 ||
        trace->ranges[ranges.first].start > trace->calls[calls.first + calls.count - 1].start)
        return false;
    const na_range *last = &trace->ranges[ranges.first + ranges.count - 1];
    while (last->parent != NA_NONE)
        last = &trace->ranges[last->parent];
    return last->end > trace->calls[calls.first].start;
}

static void judge_thread(linker *self, uint32_t helper)
{
    const na_trace *trace = self->trace;
    const na_thread *thread = &trace->threads[helper];
    na_slice calls = thread->calls, others = trace->processes[thread->process].threads;
    bool has_company = false;
    for (uint32_t t = others.first; t < others.first + others.count; t++) {
        if (t != helper && may_overlap(trace, calls, trace->threads[t].ranges) &&
            !is_autograd(trace, &trace->threads[t])) {
            compare(self, calls, t);
            has_company = true;
        }
    }
    size_t launches = 0, explained = 0;
    verdict *first = &self->verdicts[calls.first], *end = first + calls.count;
    for (size_t i = calls.first; i < calls.first + calls.count; i++) {
        launches += self->is_launch[i];
        explained += self->is_launch[i] && self->verdicts[i].is_plausible;
    }
    bool is_helper = explained * 100 >= launches * LEAST_PERCENT || is_autograd(trace, thread);
    /* Without ranges its work belongs to no code, which is worth a word in any case. */
    bool is_unexplained = has_company && thread->ranges.count == 0;
    for (verdict *each = first; each < end; each++) {
        each->is_clear &= is_helper && each->range != NA_NONE;
        each->is_plausible = (each->is_plausible && is_helper) || is_unexplained;
        if (each->is_clear)
            self->is_caller[na_trace_thread_of(trace, each->range)] = true;
    }
}

static int link_all(linker *self, na_job *job, na_links *links)
{
    const na_trace *trace = self->trace;
    for (uint32_t t = 0; t < trace->thread_count; t++) {
        if (self->first_ops[t] && !trace->threads[t].is_main) {
            judge_thread(self, t);
            if (!na_job_advance(job, 0))
                return ECANCELED;
        }
    }
    for (size_t i = 0; i < trace->call_count; i++) {
        verdict *each = &self->verdicts[i];
        if (self->is_caller[trace->calls[i].thread])
            *each = (verdict){0};
        links->callers[i] = each->is_clear ? each->range : NA_NONE;
    }
    for (const na_gpu_op *op = trace->gpu_ops; op < trace->gpu_ops + trace->gpu_op_count; op++)
        if (op->call != NA_NONE && self->verdicts[op->call].is_plausible &&
            !self->verdicts[op->call].is_clear)
            links->doubtful_ns = na_add_saturated(links->doubtful_ns, op->end - op->start);
    return 0;
}

/* Stores whether any thread but a main one launches work. */
static int list_launches(linker *self, bool *has_helpers)
{
    const na_trace *trace = self->trace;
    for (const na_gpu_op *op = trace->gpu_ops; op < trace->gpu_ops + trace->gpu_op_count; op++) {
        if (op->call == NA_NONE)
            continue;
        uint32_t thread = trace->calls[op->call].thread;
        self->is_launch[op->call] = true;
        if (!self->first_ops[thread])
            self->first_ops[thread] = op;
        *has_helpers |= !trace->threads[thread].is_main;
        if (!na_map_put(&self->streams, stream_key(thread, op), 1))
            return ENOMEM;
    }
    return 0;
}

int na_find_links(const na_trace *trace, na_job *job, na_links *links)
{
    *links = (na_links){0};
    if (trace->gpu_op_count == 0)
        return 0;
    linker self = {
        .trace = trace,
        .is_launch = calloc(trace->call_count + 1, sizeof(bool)),
        .first_ops = (const na_gpu_op **)calloc(trace->thread_count + 1, sizeof(const na_gpu_op *)),
        .is_caller = calloc(trace->thread_count + 1, sizeof(bool)),
    };
    bool has_helpers = false;
    int error = self.is_launch && self.first_ops && self.is_caller
                    ? list_launches(&self, &has_helpers)
                    : ENOMEM;
    if (!error && has_helpers) {
        self.verdicts = calloc(trace->call_count + 1, sizeof(verdict));
        links->callers = calloc(trace->call_count + 1, sizeof(uint32_t));
        error = self.verdicts && links->callers ? link_all(&self, job, links) : ENOMEM;
    }
    free(self.verdicts);
    free(self.is_launch);
    free((void *)self.first_ops);
    free(self.is_caller);
    na_map_free(&self.streams);
    return error;
}
