/* activity.h: when each GPU ran the work of each process.
 *
 * Ownership: na_activity_free releases what na_activity_init made, also after a failure. The trace
 * is borrowed for as long. */
#ifndef NA_GPU_ACTIVITY_H
#define NA_GPU_ACTIVITY_H

#include "trace/model/job.h"
#include "trace/model/trace.h"

/* One GPU, as one process used it. */
typedef struct {
    uint32_t process, number;
    const na_gpu_op **ops; /* by start, with those that the filters left out */
    size_t op_count, op_capacity;
    /* The time that the trace tells of: its spans, and if those are calls, also the time in which
     * their work ran; with `--torch`, as far as PyTorch's profiler collected then. Outside it the
     * GPU is neither busy nor idle. Never empty. */
    na_spells watched;
    na_spells busy;
    /* False if it ran under 1% of what the process's busiest GPU did. Ranks often touch GPU 0
     * once, and that must not make them look half idle. */
    bool in_use;
} na_device;

/* What one process did with GPUs. */
typedef struct {
    na_slice devices;
    uint32_t in_use;       /* how many of the devices */
    uint32_t busiest;      /* index of a device */
    int64_t start, end;    /* span of its push/pop ranges, CUDA calls and GPU work */
    int64_t span_ns;       /* how much of that span is watched */
    int64_t unprofiled_ns; /* selected time that is not watched, since PyTorch's profiler was off */
} na_gpu_user;

typedef struct {
    const na_trace *trace;
    na_device *devices; /* by process, then by number */
    size_t device_count, device_capacity;
    na_gpu_user *users; /* for each process */
} na_activity;

int na_activity_init(na_activity *activity, const na_trace *trace, na_job *job);
void na_activity_free(na_activity *activity);

/* The time between `start` and `end` in which a GPU of the process had none of its work: the mean
 * over those in use, and 0 without any. */
int64_t na_activity_idle(const na_activity *activity, uint32_t process, int64_t start, int64_t end);

/* The selected time between `start` and `end` in which PyTorch's profiler was off, so that nothing
 * is known of the process's GPUs. It is 0 without any. */
int64_t na_activity_unprofiled(const na_activity *activity, uint32_t process, int64_t start,
                               int64_t end);

/* Fills the zeroed `spells` with the times at which the device ran work that is `wanted`, or any
 * work for NULL. The caller frees spells->spells. Returns false when memory runs out. */
bool na_spells_of(na_spells *spells, const na_device *device, bool (*wanted)(const na_gpu_op *op));

/* The nearest moment from the start of what is watched to its end. */
static inline int64_t na_device_clamp(const na_device *device, int64_t time)
{
    const na_spells *watched = &device->watched;
    return na_later(watched->spells[0].start,
                    na_earlier(time, watched->spells[watched->count - 1].end));
}

/* How much of the time between `start` and `end` is watched. */
static inline int64_t na_device_elapsed(na_device *device, int64_t start, int64_t end)
{
    return device->watched.count == 1
               ? na_device_clamp(device, end) - na_device_clamp(device, start)
               : na_spells_within(&device->watched, start, end);
}

#endif
