/* Says why a call was slow: lays its call paths over those of typical calls, and finds the deepest
 * one that holds most of the difference. */
#include "support/compiler.h"
#include "support/vector.h"
#include "trace/calls/calls.h"
#include "trace/gpu/activity.h"

#include <errno.h>
#include <stdlib.h>

enum {
    TYPICAL_CALLS = 32,
    /* The calls of a recursion hold each other's ranges, and many tasks can wait for one turn of a
     * loop. So the work is bounded: this many visits of each range, and a few more. */
    VISITS = 8,
    SPARE_VISITS = 20000000,
};

/* A call path within a call. Node 0 is the call itself. */
typedef struct {
    uint32_t parent, depth;
    uint32_t label; /* as in the call at hand */
    bool is_touched;
    int64_t typical, current; /* the sum over the typical calls, and the call at hand */
} node;

typedef struct {
    na_calls *calls;
    const na_trace *trace;
    node *nodes;
    uint32_t *touched; /* the nodes of the call at hand */
    size_t node_count, node_capacity, touched_count, touched_capacity;
    na_map by_key;
    uint32_t *likeness;      /* for each label: the same number for those that match up, or 0 */
    uint32_t *node_of_range; /* of the ranges that were visited last */
    na_map by_blocker;       /* a slow call that this range blocked, from 1 */
    int64_t visits;          /* that are left */
    bool lacks_memory;
} comparer;

/* A name that occurs just once, such as `aten::mm, op_id = 7`, matches up with others of its kind.
 * One that recurs, such as `layer 3`, only with itself. */
static bool find_likeness(comparer *c)
{
    const na_trace *trace = c->trace;
    uint8_t *uses = calloc(trace->tag_count + 1, 1);
    na_map numbers = {0};
    bool has_room = uses != NULL;
    for (size_t i = 0; has_room && i < trace->range_count; i++) {
        uint8_t *count = &uses[trace->labels[trace->ranges[i].label].tag];
        *count = *count ? 2 : 1;
    }
    for (uint32_t label = 0; has_room && label < trace->label_count; label++) {
        uint32_t tag = trace->labels[label].tag;
        uint64_t key = uses[tag] > 1 ? tag : na_common_key(trace, label);
        c->likeness[label] = (uint32_t)na_map_get(&numbers, key);
        if (!c->likeness[label])
            has_room = na_map_put(&numbers, key, c->likeness[label] = label + 1);
    }
    free(uses);
    na_map_free(&numbers);
    return has_room;
}

/* Adds time to a child of `parent`, and returns it; or 0 without memory. */
static uint32_t add(comparer *c, uint32_t parent, uint32_t range, int64_t ns)
{
    uint32_t label = c->trace->ranges[range].label;
    uint64_t key = (uint64_t)parent << 32 | c->likeness[label];
    uint32_t index = (uint32_t)na_map_get(&c->by_key, key);
    if (NA_UNLIKELY(!index)) {
        index = (uint32_t)c->node_count;
        if (!NA_RESERVE(c->nodes, c->node_capacity, c->node_count + 1) ||
            !NA_RESERVE(c->touched, c->touched_capacity, c->node_count + 1) ||
            !na_map_put(&c->by_key, key, index)) {
            c->lacks_memory = true;
            return 0;
        }
        c->nodes[c->node_count++] = (node){.parent = parent, .depth = c->nodes[parent].depth + 1};
    }
    node *at = &c->nodes[index];
    if (!at->is_touched)
        c->touched[c->touched_count++] = index;
    at->is_touched = true;
    at->label = label;
    at->current = na_add_saturated(at->current, ns);
    c->visits--;
    return index;
}

/* The first push/pop range of the thread that starts at `time` or later, or the index past them. */
static uint32_t first_from(const na_trace *trace, const na_thread *thread, int64_t time)
{
    uint32_t low = thread->ranges.first, high = low + thread->ranges.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (trace->ranges[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds the ranges that lie within one, beneath `base`. */
static void add_inside(comparer *c, uint32_t base, uint32_t outer)
{
    const na_range *ranges = c->trace->ranges;
    const na_thread *thread = &c->trace->threads[na_trace_thread_of(c->trace, outer)];
    uint32_t first = ranges[outer].flags & NA_RANGE_START_END
                         ? first_from(c->trace, thread, ranges[outer].start)
                         : outer + 1;
    uint32_t end = thread->ranges.first + thread->ranges.count;
    for (uint32_t i = first; i < end && ranges[i].start < ranges[outer].end; i++) {
        uint32_t parent = ranges[i].parent;
        parent = parent != NA_NONE && parent >= first ? c->node_of_range[parent] : base;
        int64_t ns = ranges[i].end - ranges[i].start;
        ns -= na_paused(&c->trace->processes[thread->process], ranges[i].start, ranges[i].end, ns);
        c->node_of_range[i] = ranges[i].end > ranges[outer].end ? parent : add(c, parent, i, ns);
    }
}

/* Time in which the task may have been ready is on no path. */
static void add_await(comparer *c, const na_call_piece *piece)
{
    const na_awaits *awaits = &c->calls->awaits;
    const na_await *await = &awaits->items[piece->item];
    const na_range *resumed = &c->trace->ranges[await->resumed];
    uint32_t at = 0;
    for (uint32_t place = piece->place + 1; place < await->chain.count; place++) {
        /* A callee that took an exception ran while the call itself stayed suspended. */
        int64_t ran = place <= await->place ? resumed->end - resumed->start : 0;
        int64_t ns = na_add_saturated(c->calls->ready[piece->item] - await->start, ran);
        at = add(c, at, awaits->chains[await->chain.first + place], ns);
        if (place == await->place)
            add_inside(c, at, await->resumed);
    }
}

static void add_call(comparer *c, uint32_t call)
{
    const na_calls *calls = c->calls;
    add_inside(c, 0, calls->items[call].range);
    for (uint32_t at = na_details_of(calls, call).last_piece; at != NA_NONE;) {
        const na_call_piece *piece = &calls->pieces[at];
        if (piece->place == NA_NONE)
            add_inside(c, 0, piece->item);
        else
            add_await(c, piece);
        at = piece->before;
    }
}

static void end_call(comparer *c, bool is_typical)
{
    for (; c->touched_count; c->touched_count--) {
        node *at = &c->nodes[c->touched[c->touched_count - 1]];
        at->typical = na_add_saturated(at->typical, is_typical ? at->current : 0);
        at->current = 0;
        at->is_touched = false;
    }
}

static bool is_actionable(const comparer *c, uint32_t label)
{
    return !c->trace->labels[label].automatic ||
           c->calls->roles[label] &
               (NA_ROLE_OWN | NA_ROLE_LINE | NA_ROLE_LAYER | NA_ROLE_COLLECTION);
}

/* Stores the deepest path that has over half of `excess`. Without `typical_calls`, all of a path's
 * time is excess. */
static void choose_path(comparer *c, na_slow_call *slow, int64_t excess, int64_t typical_calls)
{
    na_calls *calls = c->calls;
    uint32_t best = 0;
    slow->path_ns = excess;
    for (size_t i = 0; i < c->touched_count; i++) {
        const node *at = &c->nodes[c->touched[i]];
        int64_t more = at->current - (typical_calls ? at->typical / typical_calls : 0);
        if (more > excess / 2 && at->depth > c->nodes[best].depth) {
            best = c->touched[i];
            slow->path_ns = more;
        }
    }
    uint32_t depth = c->nodes[best].depth;
    if (!NA_RESERVE(calls->steps, calls->step_capacity, calls->step_count + depth)) {
        c->lacks_memory = true;
        return;
    }
    slow->path = (na_slice){(uint32_t)calls->step_count, depth};
    calls->step_count += depth;
    bool is_settled = false;
    for (uint32_t at = best; at; at = c->nodes[at].parent) {
        uint32_t label = calls->steps[slow->path.first + --depth] = c->nodes[at].label;
        if (!is_settled && ((is_settled = is_actionable(c, label)) || at == best))
            slow->cause = label;
    }
}

/* The longest range that ran while the call may have been ready, or NA_NONE. */
static uint32_t find_blocker(comparer *c, uint32_t call)
{
    const na_calls *calls = c->calls;
    const na_range *ranges = c->trace->ranges;
    const na_thread *thread = na_thread_of_call(calls, call);
    uint32_t blocker = NA_NONE, end = thread->ranges.first + thread->ranges.count;
    int64_t longest = 0;
    for (uint32_t at = calls->details[call].last_piece; at != NA_NONE;
         at = calls->pieces[at].before) {
        uint32_t await = calls->pieces[at].item;
        if (calls->pieces[at].place == NA_NONE)
            continue;
        int64_t until = calls->awaits.items[await].end;
        uint32_t i = first_from(c->trace, thread, calls->ready[await]);
        for (; i < end && until - ranges[i].start > longest; c->visits--) {
            int64_t length = ranges[i].end - ranges[i].start;
            if (ranges[i].end > until || length == 0) {
                i++;
                continue;
            }
            blocker = length > longest ? i : blocker;
            longest = na_later(longest, length);
            i = first_from(c->trace, thread, ranges[i].end);
        }
    }
    return blocker;
}

static void blame_blocker(comparer *c, na_slow_call *slow, uint32_t blocker)
{
    slow->reason = NA_SLOW_BLOCKED;
    slow->is_warm_up = false;
    uint64_t known = na_map_get(&c->by_blocker, blocker);
    if (known) {
        const na_slow_call *other = &c->calls->slow[known - 1];
        slow->path = other->path;
        slow->path_ns = other->path_ns;
        slow->cause = other->cause;
        return;
    }
    int64_t length = c->trace->ranges[blocker].end - c->trace->ranges[blocker].start;
    add_inside(c, add(c, 0, blocker, length), blocker);
    choose_path(c, slow, length, 0);
    end_call(c, false);
    c->lacks_memory |= !na_map_put(&c->by_blocker, blocker, (uint64_t)(slow - c->calls->slow) + 1);
}

static int explain_group(comparer *c, const na_call_group *group, na_job *job)
{
    na_calls *calls = c->calls;
    na_map_free(&c->by_key);
    c->node_count = 1;
    int64_t typical_calls = 0, blocked = 0, awaited = 0;
    size_t usual = group->members.count - group->slow.count, seen = 0;
    for (size_t at = 0; at < group->members.count; at++) {
        uint32_t call = calls->by_group[group->members.first + at];
        if (calls->items[call].slow != NA_NONE || ++seen * TYPICAL_CALLS % usual >= TYPICAL_CALLS)
            continue;
        add_call(c, call);
        end_call(c, true);
        typical_calls++;
        blocked = na_add_saturated(blocked, na_details_of(calls, call).blocked);
        awaited = na_add_saturated(awaited, na_details_of(calls, call).awaited);
    }
    typical_calls = na_later(typical_calls, 1);
    for (size_t at = 0; at < group->slow.count && c->visits > 0; at++) {
        na_slow_call *slow = &calls->slow[group->slow.first + at];
        na_call_details details = na_details_of(calls, slow->call);
        int64_t excess = slow->duration - group->median;
        /* A task only may have been ready, whereas the rest of its delay is certain. So that rest
         * is the cause unless it is small. */
        int64_t held = na_later(details.blocked - blocked / typical_calls, 0);
        bool is_blocked = excess - held < excess / 3;
        uint32_t blocker = is_blocked ? find_blocker(c, slow->call) : NA_NONE;
        if (blocker != NA_NONE) {
            blame_blocker(c, slow, blocker);
        } else {
            bool awaits = details.awaited - awaited / typical_calls - held > (excess - held) / 2;
            slow->reason = awaits ? NA_SLOW_AWAITING : NA_SLOW_RUNNING;
            add_call(c, slow->call);
            choose_path(c, slow, is_blocked ? excess : excess - held, typical_calls);
            end_call(c, false);
        }
        if (!na_job_advance(job, 1))
            return ECANCELED;
    }
    return c->lacks_memory ? ENOMEM : 0;
}

int na_calls_explain(na_calls *calls, na_job *job)
{
    const na_trace *trace = calls->trace;
    if (calls->slow_count == 0)
        return 0;
    na_job_stage(job, "Comparing calls", calls->slow_count);
    comparer c = {
        .calls = calls,
        .trace = trace,
        .nodes = calloc(1, sizeof(node)),
        .node_capacity = 1,
        .likeness = calloc(trace->label_count + 1, sizeof(uint32_t)),
        .node_of_range = calloc(trace->range_count + 1, sizeof(uint32_t)),
        .visits = (int64_t)trace->range_count * VISITS + SPARE_VISITS,
    };
    int error = c.nodes && c.likeness && c.node_of_range && find_likeness(&c) ? 0 : ENOMEM;
    for (size_t group = 0; group < calls->group_count && !error && c.visits > 0; group++)
        if (calls->groups[group].slow.count)
            error = explain_group(&c, &calls->groups[group], job);
    free(c.nodes);
    free(c.touched);
    free(c.likeness);
    free(c.node_of_range);
    na_map_free(&c.by_key);
    na_map_free(&c.by_blocker);
    return error;
}
