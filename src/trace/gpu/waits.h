/* waits.h: what each CUDA call is for, and how long it kept its thread waiting for the GPU.
 *
 * The rules follow "API synchronization behavior" in CUDA's manual. It says only that any call may
 * block for want of a resource, so a full queue, of about 1,000 launches, is inferred. */
#ifndef NA_GPU_WAITS_H
#define NA_GPU_WAITS_H

#include "trace/gpu/activity.h"

/* What a call's name says. */
typedef enum {
    NA_ROLE_OTHER = 1,
    NA_ROLE_SYNCHRONIZE,
    NA_ROLE_COPY,    /* one that is not `Async`, and may have the host at an end */
    NA_ROLE_MEMSET,  /* one that is not `Async` */
    NA_ROLE_ENQUEUE, /* takes a place in the launch queue, though it launches no work */
    NA_ROLE_GRAPH_LAUNCH,
    NA_ROLE_ALLOCATE,
    NA_ROLE_FREE,
    NA_ROLE_LOAD, /* of a module or library of kernels */
} na_role;

typedef enum {
    NA_WAIT_NONE,
    NA_WAIT_SYNCHRONIZATION,
    NA_WAIT_PAGEABLE, /* a copy from or to pageable memory */
    NA_WAIT_QUEUE,    /* a full launch queue */
} na_wait_cause;

typedef struct {
    int64_t wait_ns;
    const na_gpu_op *op; /* the first that it launched, or NULL */
    uint32_t device;     /* that of `op`, else its process's busiest; NA_NONE without one */
    uint8_t role, cause;
} na_call_effect;

/* Stores an array with an item for each CUDA call, which the caller frees even after a failure. */
int na_find_waits(const na_activity *activity, na_job *job, na_call_effect **effects);

#endif
