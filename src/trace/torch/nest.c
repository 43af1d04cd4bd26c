/* A trace nests its ranges by their times alone. The file rounds an event's start and its duration
 * apart, so an event may seem to end just after its caller, and would be taken for its sibling. */
#include "trace/torch/profile.h"

#include "support/vector.h"
#include "trace/model/sort.h"

enum {
    ROUNDING_NS = 1000 /* files before 2024 have whole microseconds */
};

static inline unsigned layer_of(const na_cpu_event *event)
{
    return event->kind == NA_TORCH_ANNOTATION ? NA_TORCH_OPERATOR : event->kind;
}

static inline bool event_precedes(const na_cpu_event *a, const na_cpu_event *b)
{
    if (a->thread != b->thread)
        return a->thread < b->thread;
    if (a->start != b->start || a->end != b->end)
        return a->start != b->start ? a->start < b->start : a->end > b->end;
    return layer_of(a) != layer_of(b) ? layer_of(a) < layer_of(b) : a->id < b->id;
}
NA_DEFINE_SORT(sort_events, na_cpu_event, event_precedes)

typedef struct {
    const na_cpu_event *event;
    int64_t stated_end;
    int64_t earliest; /* a callee that is moved to start before this would contain the last one */
} open_event;

/* `record_function` begins inside one Python call and ends inside another: those do overlap. */
static bool may_overlap(const na_cpu_event *a, const na_cpu_event *b)
{
    return (a->kind == NA_TORCH_ANNOTATION && b->kind == NA_TORCH_FUNCTION) ||
           (a->kind == NA_TORCH_FUNCTION && b->kind == NA_TORCH_ANNOTATION);
}

/* The event keeps its duration wherever it can, so that totals stay those of the file. */
static void fit_into(open_event *caller, na_cpu_event *event)
{
    int64_t excess = event->end - caller->event->end;
    int64_t outside = event->end - caller->stated_end, inside = caller->stated_end - event->start;
    if (excess > 0 && outside <= ROUNDING_NS && outside <= inside &&
        !may_overlap(caller->event, event)) {
        event->end -= excess;
        event->start -= excess;
        if (event->start < caller->earliest)
            event->start = caller->earliest < event->end ? caller->earliest : event->end;
    }
    caller->earliest = event->start + 1;
}

int na_torch_nest(na_torch_profile *profile, na_job *job)
{
    na_job_stage(job, "Nesting", profile->cpu_count);
    int error = sort_events(profile->cpu_events, profile->cpu_count, job);
    open_event *stack = NULL;
    size_t depth = 0, capacity = 0;
    for (size_t i = 0; !error && i < profile->cpu_count; i++) {
        na_cpu_event *event = &profile->cpu_events[i];
        while (depth > 0 && (stack[depth - 1].event->thread != event->thread ||
                             stack[depth - 1].stated_end <= event->start))
            depth--;
        int64_t stated_end = event->end;
        if (depth > 0)
            fit_into(&stack[depth - 1], event);
        if (!NA_RESERVE(stack, capacity, depth + 1))
            error = ENOMEM;
        else if (!na_job_tick(job, i))
            error = ECANCELED;
        else
            stack[depth++] = (open_event){event, stated_end, event->start};
    }
    free(stack);
    return error;
}
