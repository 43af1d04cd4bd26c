/* Finds the calls, numbers them, and adds their resumptions, their awaits and their GPU work. */
#include "support/instances.h"
#include "support/vector.h"
#include "trace/calls/calls.h"
#include "trace/calltree/gpu.h"
#include "trace/model/sort.h"

#define STARTS_BEFORE(a, b) ((a)->start < (b)->start)
NA_DEFINE_SORT(sort_calls, na_timed_call, STARTS_BEFORE)

typedef struct {
    na_calls *calls;
    const na_trace *trace;
    const bool *chosen;
    const na_numbering *numberings;
    na_job *job;
    uint32_t *group_of_label; /* from 1 */
    na_map groups_by_key;
    uint32_t *call_of_range; /* from 1, for a call's first range */
    bool has_resumptions;
} collector;

uint64_t na_common_key(const na_trace *trace, uint32_t label)
{
    const na_label *of = &trace->labels[label];
    char common[512];
    if (of->automatic || na_trace_length(trace, of->name) >= sizeof common)
        return of->tag;
    size_t length = na_common_name(na_trace_text(trace, of->name), common);
    return (na_hash_bytes(common, length) ^ of->domain) | UINT64_C(1) << 63;
}

/* Returns the label's group, from 1, or 0 without memory. */
NA_COLD static uint32_t find_group(collector *c, uint32_t label)
{
    na_calls *calls = c->calls;
    uint64_t key = na_common_key(c->trace, label);
    uint32_t group = (uint32_t)na_map_get(&c->groups_by_key, key);
    if (!group) {
        if (!NA_RESERVE(calls->groups, calls->group_capacity, calls->group_count + 1) ||
            !na_map_put(&c->groups_by_key, key, calls->group_count + 1))
            return 0;
        calls->groups[calls->group_count++] = (na_call_group){0};
        group = (uint32_t)calls->group_count;
    }
    return c->group_of_label[label] = group;
}

/* Until the calls are in order, `number` holds the process. */
static int take_ranges(collector *c, const na_thread *thread, na_slice slice)
{
    na_calls *calls = c->calls;
    for (uint32_t i = slice.first; i < slice.first + slice.count; i++) {
        const na_range *range = &c->trace->ranges[i];
        if (!na_job_tick(c->job, i))
            return ECANCELED;
        if (!c->chosen[range->label])
            continue;
        if (range->flags & NA_RANGE_RESUMED) {
            c->has_resumptions = true;
            continue;
        }
        uint32_t group = c->group_of_label[range->label];
        if ((!group && (group = find_group(c, range->label)) == 0) ||
            !NA_RESERVE(calls->items, calls->capacity, calls->count + 1))
            return ENOMEM;
        calls->items[calls->count++] = (na_timed_call){
            range->start, na_range_length(c->trace, range), i, thread->process, group - 1, NA_NONE};
    }
    return 0;
}

static int number_calls(collector *c)
{
    na_calls *calls = c->calls;
    uint32_t *counts = calloc(c->trace->process_count + 1, sizeof *counts);
    int error = counts ? sort_calls(calls->items, calls->count, c->job) : ENOMEM;
    for (size_t i = 0; i < calls->count && !error; i++) {
        uint32_t process = calls->items[i].number;
        calls->items[i].number = c->numberings[process].first_number + counts[process]++;
    }
    free(counts);
    return error;
}

static bool add_piece(na_calls *calls, uint32_t call, uint32_t item, uint32_t place)
{
    if (!NA_RESERVE(calls->pieces, calls->piece_capacity, calls->piece_count + 1))
        return false;
    calls->pieces[calls->piece_count] =
        (na_call_piece){item, place, calls->details[call].last_piece};
    calls->details[call].last_piece = (uint32_t)calls->piece_count++;
    return true;
}

static void extend(na_timed_call *call, int64_t end)
{
    call->duration = na_later(call->duration, end - call->start);
}

/* Outside a task, nothing says which call a resumption belongs to. It goes to the thread's latest
 * one, and only the time in which it ran counts. */
static int add_resumptions(collector *c, const na_thread *thread)
{
    na_calls *calls = c->calls;
    na_map latest = {0};
    bool has_room = true;
    uint32_t end = thread->ranges.first + thread->ranges.count;
    for (uint32_t i = thread->ranges.first; i < end && has_room; i++) {
        const na_range *range = &c->trace->ranges[i];
        if (!c->chosen[range->label])
            continue;
        uint32_t tag = c->trace->labels[range->label].tag, origin = na_origin_of(&calls->awaits, i);
        if (c->call_of_range[i]) {
            has_room = na_map_put(&latest, tag, c->call_of_range[i]);
            continue;
        }
        bool is_joined = origin != i || (calls->roles[range->label] & NA_ROLE_COROUTINE &&
                                         calls->awaits.tasks && calls->awaits.tasks[i]);
        uint32_t call = is_joined ? c->call_of_range[origin] : (uint32_t)na_map_get(&latest, tag);
        if (call-- == 0)
            continue;
        na_timed_call *item = &calls->items[call];
        if (is_joined)
            extend(item, range->end);
        else
            item->duration = na_earlier(na_add_saturated(item->duration, range->end - range->start),
                                        INT64_MAX - na_later(item->start, 0));
        calls->details[call].is_cut |= (range->flags & NA_RANGE_CUT) != 0;
        has_room = add_piece(calls, call, i, NA_NONE);
    }
    na_map_free(&latest);
    return has_room ? 0 : ENOMEM;
}

static int add_awaits(collector *c)
{
    na_calls *calls = c->calls;
    const na_awaits *awaits = &calls->awaits;
    for (uint32_t i = 0; i < awaits->count; i++) {
        const na_await *await = &awaits->items[i];
        for (uint32_t place = 0; place < await->chain.count; place++) {
            uint32_t call =
                c->call_of_range[awaits->origins[awaits->chains[await->chain.first + place]]];
            if (call-- == 0)
                continue;
            na_call_details *details = &calls->details[call];
            details->awaited = na_add_saturated(details->awaited, await->end - await->start);
            details->blocked = na_add_saturated(details->blocked, await->end - calls->ready[i]);
            extend(&calls->items[call], await->end);
            if (!add_piece(calls, call, i, place))
                return ENOMEM;
        }
        if (!na_job_tick(c->job, i))
            return ECANCELED;
    }
    return 0;
}

static int join_pieces(collector *c)
{
    na_calls *calls = c->calls;
    c->call_of_range = calloc(c->trace->range_count + 1, sizeof *c->call_of_range);
    if (!c->call_of_range)
        return ENOMEM;
    for (uint32_t i = 0; i < calls->count; i++)
        c->call_of_range[calls->items[i].range] = i + 1;
    int error = na_awaits_init(&calls->awaits, c->trace, calls->roles, c->job);
    for (size_t thread = 0; thread < c->trace->thread_count && !error; thread++)
        error = add_resumptions(c, &c->trace->threads[thread]);
    error = error ? error : na_calls_find_ready(calls, c->job);
    return error ? error : add_awaits(c);
}

static int add_gpu_work(collector *c)
{
    na_calls *calls = c->calls;
    na_gpu gpu;
    int error = na_gpu_init(&gpu, c->trace, true, c->job);
    for (size_t i = 0; i < calls->count && !error; i++) {
        const na_timed_call *call = &calls->items[i];
        uint32_t thread = na_trace_thread_of(c->trace, call->range);
        na_path sum = {0};
        error = na_gpu_count_inside(&gpu, thread, &c->trace->ranges[call->range], &sum, c->job);
        for (uint32_t at = calls->details[i].last_piece; at != NA_NONE && !error;) {
            const na_call_piece *piece = &calls->pieces[at];
            if (piece->place == NA_NONE)
                error =
                    na_gpu_count_inside(&gpu, thread, &c->trace->ranges[piece->item], &sum, c->job);
            at = piece->before;
        }
        calls->details[i].gpu = na_later(sum.values[NA_PATH_GPU], 0);
        uint32_t process = c->trace->threads[thread].process;
        int64_t end = call->start + call->duration;
        calls->details[i].idle = na_activity_idle(&gpu.activity, process, call->start, end);
        calls->details[i].is_unprofiled =
            na_activity_unprofiled(&gpu.activity, process, call->start, end) > call->duration / 10;
        error = error || na_job_tick(c->job, i) ? error : ECANCELED;
    }
    na_gpu_free(&gpu);
    return error;
}

static int add_details(collector *c)
{
    na_calls *calls = c->calls;
    na_call_details *details = calloc(calls->count + 1, sizeof *details);
    if (!details)
        return ENOMEM;
    for (size_t i = 0; i < calls->count; i++)
        details[i] = na_details_of(calls, i);
    calls->details = details;
    int error = c->has_resumptions ? join_pieces(c) : 0;
    return error || !c->trace->call_count ? error : add_gpu_work(c);
}

int na_calls_collect(na_calls *calls, const bool *chosen, const na_numbering *numberings,
                     na_job *job)
{
    const na_trace *trace = calls->trace;
    collector c = {
        .calls = calls, .trace = trace, .chosen = chosen, .numberings = numberings, .job = job};
    na_job_stage(job, "Finding calls", trace->range_count);
    c.group_of_label = calloc(trace->label_count + 1, sizeof *c.group_of_label);
    int error = c.group_of_label ? 0 : ENOMEM;
    for (size_t t = 0; t < trace->thread_count && !error; t++) {
        const na_thread *thread = &trace->threads[t];
        if (numberings[thread->process].first_number &&
            (error = take_ranges(&c, thread, thread->ranges)) == 0)
            error = take_ranges(&c, thread, thread->start_end);
    }
    error = error ? error : number_calls(&c);
    if (!error && (c.has_resumptions || trace->call_count))
        error = add_details(&c);
    free(c.group_of_label);
    free(c.call_of_range);
    na_map_free(&c.groups_by_key);
    return error;
}

void na_calls_free(na_calls *calls)
{
    na_awaits_free(&calls->awaits);
    free(calls->ready);
    free(calls->items);
    free(calls->details);
    free(calls->pieces);
    free(calls->groups);
    free(calls->by_group);
    free(calls->slow);
    free(calls->steps);
}
