/* Works out the distribution of each group of calls, and which of them are slow. */
#include "support/vector.h"
#include "trace/calls/calls.h"
#include "trace/gpu/activity.h"
#include "trace/model/sort.h"
#include "trace/reports/samples.h"

enum {
    LEAST_EXCESS_NS = 1000000,
    LONG_EXCESS_NS = 20000000, /* from here on, a fifth of the median is enough */
    DEVIATIONS = 9,            /* median absolute ones: six standard deviations of a bell curve */
};

#define IS_LONGER(a, b) ((a)->duration > (b)->duration)
NA_DEFINE_SORT(sort_slow, na_slow_call, IS_LONGER)

typedef struct {
    int64_t duration;
    uint32_t call;
} ranked_call;
NA_DEFINE_SORT(sort_ranked, ranked_call, IS_LONGER)

typedef enum {
    DURATION,
    DEVIATION,
    AWAITED,
    GPU,
    IDLE
} measure;

typedef struct {
    na_calls *calls;
    int64_t *values;         /* room for one of each call */
    uint32_t *seen_in_group; /* for each process, from 1 */
} judge;

static int list_members(na_calls *calls)
{
    calls->by_group = calloc(calls->count + 1, sizeof *calls->by_group);
    if (!calls->by_group)
        return ENOMEM;
    for (size_t i = 0; i < calls->count; i++)
        calls->groups[calls->items[i].group].members.count++;
    uint32_t first = 0;
    for (size_t group = 0; group < calls->group_count; group++) {
        uint32_t count = calls->groups[group].members.count;
        calls->groups[group].members = (na_slice){first, 0};
        first += count;
    }
    for (uint32_t i = 0; i < calls->count; i++) {
        na_slice *members = &calls->groups[calls->items[i].group].members;
        calls->by_group[members->first + members->count++] = i;
    }
    return 0;
}

/* The least value that `percent` of the group's calls do not exceed. */
static int64_t percentile(const judge *j, const na_call_group *group, measure what, size_t percent)
{
    const na_calls *calls = j->calls;
    size_t count = 0;
    if (what >= AWAITED && !calls->details)
        return 0;
    for (size_t at = 0; at < group->members.count; at++) {
        uint32_t call = calls->by_group[group->members.first + at];
        if (what >= GPU && calls->details[call].is_unprofiled)
            continue;
        int64_t duration = calls->items[call].duration;
        j->values[count++] = what == DURATION    ? duration
                             : what == DEVIATION ? llabs(duration - group->median)
                             : what == AWAITED   ? calls->details[call].awaited
                             : what == GPU       ? calls->details[call].gpu
                                                 : na_later(calls->details[call].idle, 0);
    }
    return count ? na_select(j->values, count, (count * percent + 99) / 100 - 1) : 0;
}

static int64_t least_excess(const judge *j, const na_call_group *group)
{
    int64_t notable = na_later(na_earlier(group->median, LONG_EXCESS_NS), group->median / 5);
    notable = na_later(notable, LEAST_EXCESS_NS);
    if (group->longest - group->median < notable)
        return notable;
    int64_t deviation = na_earlier(percentile(j, group, DEVIATION, 50), INT64_MAX / DEVIATIONS);
    return na_later(notable, deviation * DEVIATIONS);
}

/* What a call did before the capture is unknown, so nothing can say why it is long. */
static bool was_running(const na_calls *calls, uint32_t call)
{
    const unsigned both = NA_RANGE_CUT | NA_RANGE_BEGAN_BEFORE;
    return (calls->trace->ranges[calls->items[call].range].flags & both) == both;
}

static int judge_group(judge *j, uint32_t index, const na_numbering *numberings, na_job *job)
{
    na_calls *calls = j->calls;
    na_call_group *group = &calls->groups[index];
    const uint32_t *members = calls->by_group + group->members.first;
    for (size_t at = 0; at < group->members.count; at++) {
        group->total = na_add_saturated(group->total, calls->items[members[at]].duration);
        group->longest = na_later(group->longest, calls->items[members[at]].duration);
    }
    group->median = percentile(j, group, DURATION, 50);
    group->high = percentile(j, group, DURATION, 95);
    group->median_awaited = percentile(j, group, AWAITED, 50);
    group->median_gpu = percentile(j, group, GPU, 50);
    group->median_idle = percentile(j, group, IDLE, 50);

    int64_t least = least_excess(j, group);
    group->slow.first = (uint32_t)calls->slow_count;
    if (group->longest - group->median < least)
        return 0;
    bool is_one_process = calls->trace->process_count == 1;
    for (size_t at = 0; at < group->members.count; at++) {
        uint32_t process = is_one_process ? 0 : na_thread_of_call(calls, members[at])->process;
        bool is_first = j->seen_in_group[process] != index + 1;
        j->seen_in_group[process] = index + 1;
        int64_t duration = calls->items[members[at]].duration;
        if (duration - group->median >= least)
            duration -= na_paused_in(calls, members[at]);
        if (duration - group->median < least || was_running(calls, members[at]))
            continue;
        if (!NA_RESERVE(calls->slow, calls->slow_capacity, calls->slow_count + 1))
            return ENOMEM;
        calls->slow[calls->slow_count++] = (na_slow_call){
            .call = members[at],
            .is_warm_up = is_first && !numberings[process].is_mid_run,
            .duration = duration,
            .cause = calls->trace->ranges[calls->items[members[at]].range].label,
        };
        group->slow.count++;
    }
    return sort_slow(calls->slow + group->slow.first, group->slow.count, job);
}

int na_calls_judge(na_calls *calls, const na_numbering *numberings, na_job *job)
{
    judge j = {calls, calloc(calls->count + 1, sizeof(int64_t)),
               calloc(calls->trace->process_count + 1, sizeof(uint32_t))};
    int error = j.values && j.seen_in_group ? list_members(calls) : ENOMEM;
    for (uint32_t group = 0; group < calls->group_count && !error; group++)
        error = judge_group(&j, group, numberings, job);
    for (uint32_t i = 0; i < calls->slow_count; i++)
        calls->items[calls->slow[i].call].slow = i;
    free(j.values);
    free(j.seen_in_group);
    return error;
}

int na_calls_longest(const na_calls *calls, const uint32_t *among, size_t count, size_t most,
                     uint32_t *longest, na_job *job)
{
    if (most == 0)
        return 0;
    int64_t *values = calloc(count, sizeof *values);
    ranked_call *ranked = calloc(2 * most, sizeof *ranked);
    int error = values && ranked ? 0 : ENOMEM;
    if (!error) {
        for (size_t at = 0; at < count; at++)
            values[at] = calls->items[among ? among[at] : at].duration;
        int64_t least = na_select(values, count, count - most);
        size_t kept = 0, equal = 0;
        for (uint32_t at = 0; at < count; at++) {
            uint32_t call = among ? among[at] : at;
            int64_t duration = calls->items[call].duration;
            if (duration > least || (duration == least && equal++ < most))
                ranked[kept++] = (ranked_call){duration, call};
        }
        error = sort_ranked(ranked, kept, job);
    }
    for (size_t at = 0; at < most && !error; at++)
        longest[at] = ranked[at].call;
    free(values);
    free(ranked);
    return error;
}
