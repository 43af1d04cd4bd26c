/* profile.h: what a trace of PyTorch's profiler holds, in memory: about 32 bytes for an event.
 *
 * Times are nanoseconds after `base_utc_ns`. Names are kept as the file has them, each once, and
 * _storage/torch_trace.py works out what they mean. Functions return 0 or an errno value. */
#ifndef NA_TORCH_PROFILE_H
#define NA_TORCH_PROFILE_H

#include "trace/model/keys.h"
#include "trace/model/strings.h"
#include "trace/torch/json.h"

#define NA_ABSENT (-1) /* in place of a number that the file lacks */

/* Of two events that start and end together, the one of the earlier kind is the outer. Annotations
 * and operators count as one kind in that. */
typedef enum {
    NA_TORCH_FUNCTION,
    NA_TORCH_ANNOTATION,
    NA_TORCH_OPERATOR,
    NA_TORCH_CALL, /* of a GPU's runtime or driver */
    NA_TORCH_MARK,
    NA_TORCH_KERNEL,
    NA_TORCH_MEMCPY,
    NA_TORCH_MEMSET,
    NA_TORCH_KINDS,
} na_torch_kind;

typedef struct {
    int64_t start, end;
    int64_t id;     /* a call's correlation id. Those of other kinds rise in the order of entry. */
    na_string name; /* in `functions` for a function, else in `names` */
    uint32_t thread : 24, kind : 8;
} na_cpu_event;

typedef struct {
    int64_t start, end, correlation, bytes;
    na_string name; /* in `gpu_names` */
    int32_t device, context, stream, registers, shared_memory, grid[3], block[3];
    uint8_t kind;
} na_gpu_event;

typedef struct {
    uint32_t pid, tid;
    na_string name; /* in `labels`, like the next */
    na_string process_name;
    bool has_events;
} na_torch_thread;

typedef struct {
    int64_t id, memory, multiprocessors;
    na_string name; /* in `labels` */
} na_torch_device;

/* A zeroed one is empty. */
typedef struct {
    na_strings names, functions, gpu_names, labels;
    na_cpu_event *cpu_events;
    na_gpu_event *gpu_events;
    na_torch_thread *threads;
    na_torch_device *devices;
    size_t cpu_count, gpu_count, device_count;
    size_t cpu_capacity, gpu_capacity, thread_capacity, device_capacity;
    na_keys thread_keys;   /* numbers the threads, and has their count */
    na_map bytes_of_calls; /* by correlation id: ROCm states a size with the call */
    uint64_t counts[NA_TORCH_KINDS];
    uint64_t mended, unreadable; /* events that were not valid */
    uint64_t unsized;            /* copies whose size the file lacks */
    uint64_t unknown;            /* events of a category that we do not know */
    na_string unknown_category;  /* the first of those, in `labels` */
    int64_t base_utc_ns, rank;
    bool is_from_pytorch;
} na_torch_profile;

/* EINVAL comes with a refusal. Free the profile after a failure too. */
int na_torch_read(na_torch_profile *profile, const char *path, na_job *job, na_refusal *refusal);

/* Adds an item of "traceEvents", whose numbers are text. Returns false when memory runs out. */
bool na_torch_add_event(na_torch_profile *profile, yyjson_val *event);

/* Sorts each thread's events by time, and moves those back in that rounding pushed out of their
 * callers. */
int na_torch_nest(na_torch_profile *profile, na_job *job);

void na_torch_free(na_torch_profile *profile);

#endif
