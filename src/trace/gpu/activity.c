#include "trace/gpu/activity.h"

#include "support/map.h"
#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>

bool na_spells_of(na_spells *spells, const na_device *device, bool (*wanted)(const na_gpu_op *op))
{
    for (size_t i = 0; i < device->op_count; i++) {
        const na_gpu_op *op = device->ops[i];
        if ((!wanted || wanted(op)) && !na_spells_add(spells, na_device_clamp(device, op->start),
                                                      na_device_clamp(device, op->end)))
            return false;
    }
    return device->watched.count == 1 || na_spells_intersect(spells, &device->watched);
}

typedef enum {
    NO_WORK,
    LAUNCHED_WORK,
    ALL_WORK
} work_choice;

/* Fills the zeroed `both` with `times`, and with the times at which some of the work ran. */
static bool unite(na_spells *both, const na_spells *times, const na_device *device,
                  work_choice work)
{
    bool fits = true;
    size_t op_count = work == NO_WORK ? 0 : device->op_count;
    for (size_t i = 0, j = 0; fits && i + j < times->count + op_count;) {
        const na_spell *span = &times->spells[i];
        if (j == op_count || (i < times->count && span->start < device->ops[j]->start)) {
            fits = na_spells_add(both, span->start, span->end);
            i++;
        } else {
            const na_gpu_op *op = device->ops[j++];
            fits = (work == LAUNCHED_WORK && op->call == NA_NONE) ||
                   na_spells_add(both, op->start, op->end);
        }
    }
    return fits;
}

static bool find_watched(const na_trace *trace, na_device *device)
{
    na_spells *watched = &device->watched, known = {0};
    bool fits = trace->spans.count ? unite(watched, &trace->spans, device,
                                           trace->spans_are_calls ? LAUNCHED_WORK : NO_WORK)
                                   : na_spells_add(watched, -NA_TIME_LIMIT, NA_TIME_LIMIT);
    const na_spells *profiled = &trace->processes[device->process].profiled;
    if (!fits || profiled->count == 0)
        return fits;
    int64_t first = watched->spells[0].start;
    fits = unite(&known, profiled, device, ALL_WORK) && na_spells_intersect(watched, &known);
    free(known.spells);
    return fits && (watched->count || na_spells_add(watched, first, first));
}

int64_t na_activity_unprofiled(const na_activity *activity, uint32_t process, int64_t start,
                               int64_t end)
{
    const na_gpu_user *user = &activity->users[process];
    if (!user->unprofiled_ns)
        return 0;
    return na_later(0, na_trace_elapsed(activity->trace, start, end) -
                           na_device_elapsed(&activity->devices[user->busiest], start, end));
}

int64_t na_activity_idle(const na_activity *activity, uint32_t process, int64_t start, int64_t end)
{
    const na_gpu_user *user = &activity->users[process];
    int64_t idle = 0;
    for (uint32_t i = 0; i < user->devices.count; i++) {
        na_device *device = &activity->devices[user->devices.first + i];
        if (device->in_use)
            idle = na_add_saturated(idle, na_device_elapsed(device, start, end) -
                                              na_spells_within(&device->busy, start, end));
    }
    return user->in_use > 1 ? idle / user->in_use : idle;
}

static bool add_op(na_activity *activity, na_map *numbers, const na_gpu_op *op)
{
    uint64_t key = (uint64_t)op->process << 32 | op->device;
    uint64_t number = na_map_get(numbers, key);
    if (!number) {
        number = activity->device_count + 1;
        if (!NA_RESERVE(activity->devices, activity->device_capacity, number) ||
            !na_map_put(numbers, key, number))
            return false;
        activity->devices[activity->device_count++] =
            (na_device){.process = op->process, .number = op->device};
    }
    na_device *device = &activity->devices[number - 1];
    if (device->op_count == device->op_capacity &&
        !na_vector_grow((void *)&device->ops, &device->op_capacity, device->op_count + 1,
                        sizeof(const na_gpu_op *)))
        return false;
    device->ops[device->op_count++] = op;
    return true;
}

static int compare_devices(const void *left, const void *right)
{
    const na_device *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static int list_devices(na_activity *activity, na_job *job)
{
    const na_trace *trace = activity->trace;
    na_map numbers = {0};
    int error = 0;
    for (size_t i = 0, j = 0; !error && i + j < trace->gpu_op_count + trace->other_op_count;) {
        bool is_other =
            i == trace->gpu_op_count ||
            (j < trace->other_op_count && trace->other_ops[j].start < trace->gpu_ops[i].start);
        const na_gpu_op *op = is_other ? &trace->other_ops[j++] : &trace->gpu_ops[i++];
        error = !add_op(activity, &numbers, op) ? ENOMEM : na_job_tick(job, i + j) ? 0 : ECANCELED;
    }
    na_map_free(&numbers);
    if (activity->device_count)
        qsort(activity->devices, activity->device_count, sizeof(na_device), compare_devices);
    return error;
}

static void widen(na_gpu_user *user, int64_t start, int64_t end)
{
    user->start = na_earlier(start, user->start);
    user->end = na_later(end, user->end);
}

static void add_threads(na_gpu_user *user, const na_trace *trace, na_slice threads)
{
    for (uint32_t t = threads.first; t < threads.first + threads.count; t++) {
        const na_thread *thread = &trace->threads[t];
        for (size_t i = 0; i < thread->ranges.count; i++) {
            const na_range *range = &trace->ranges[thread->ranges.first + i];
            widen(user, range->start, range->end);
        }
        for (size_t i = 0; i < thread->calls.count; i++) {
            const na_call *call = &trace->calls[thread->calls.first + i];
            widen(user, call->start, call->end);
        }
    }
}

int na_activity_init(na_activity *activity, const na_trace *trace, na_job *job)
{
    *activity =
        (na_activity){trace, .users = calloc(trace->process_count + 1, sizeof(na_gpu_user))};
    int error = activity->users ? list_devices(activity, job) : ENOMEM;
    if (error)
        return error;
    na_device *devices = activity->devices;
    for (uint32_t i = 0; i < activity->device_count; i++) {
        na_spells *busy = &devices[i].busy;
        if (!find_watched(trace, &devices[i]) || !na_spells_of(busy, &devices[i], NULL))
            return ENOMEM;
        na_gpu_user *user = &activity->users[devices[i].process];
        if (user->devices.count == 0) {
            *user = (na_gpu_user){{i, 0}, 0, i, NA_TIME_LIMIT, -NA_TIME_LIMIT, 0, 0};
            add_threads(user, trace, trace->processes[devices[i].process].threads);
        }
        user->devices.count++;
        widen(user, busy->spells[0].start, busy->spells[busy->count - 1].end);
        if (na_spells_total(busy) > na_spells_total(&devices[user->busiest].busy))
            user->busiest = i;
    }
    for (size_t i = 0; i < activity->device_count; i++) {
        na_gpu_user *user = &activity->users[devices[i].process];
        devices[i].in_use = na_spells_total(&devices[i].busy) >=
                            na_spells_total(&devices[user->busiest].busy) / 100;
        user->in_use += devices[i].in_use;
        user->span_ns =
            na_later(user->span_ns, na_device_elapsed(&devices[i], user->start, user->end));
    }
    for (size_t i = 0; i < trace->process_count; i++) {
        na_gpu_user *user = &activity->users[i];
        if (!user->in_use || trace->processes[i].profiled.count == 0)
            continue;
        user->unprofiled_ns =
            na_later(0, na_trace_elapsed(trace, user->start, user->end) - user->span_ns);
        user->start = na_device_clamp(&devices[user->busiest], user->start);
        user->end = na_device_clamp(&devices[user->busiest], user->end);
    }
    return 0;
}

void na_activity_free(na_activity *activity)
{
    for (size_t i = 0; i < activity->device_count; i++) {
        free((void *)activity->devices[i].ops);
        free(activity->devices[i].watched.spells);
        free(activity->devices[i].busy.spells);
    }
    free(activity->devices);
    free(activity->users);
}
