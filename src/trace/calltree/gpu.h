/* gpu.h: when each process kept a GPU busy, and what each CUDA call launched or waited for.
 *
 * Ownership: na_gpu_free releases what na_gpu_init made, also after a failure. The trace is
 * borrowed for as long. */
#ifndef NA_CALLTREE_GPU_H
#define NA_CALLTREE_GPU_H

#include "trace/calltree/paths.h"
#include "trace/model/job.h"

typedef struct {
    int64_t start, end;
    int64_t earlier; /* the busy time before `start` */
} na_spell;

/* The times at which any GPU ran work of one process: in order, and apart from each other. */
typedef struct {
    na_spell *spells;
    size_t count;
    int64_t start, end; /* span of the process's push/pop ranges, CUDA calls and GPU work */
} na_busy;

typedef struct {
    const na_trace *trace;
    na_busy *busy;  /* for each process */
    int64_t *waits; /* for each CUDA call: how long it blocked on the GPU */
    na_spell *spells;
} na_gpu;

int na_gpu_init(na_gpu *gpu, const na_trace *trace, na_job *job);
void na_gpu_free(na_gpu *gpu);

/* The idle time between `start` and `end`; 0 for a process that has no GPU work. `cursor` begins
 * at 0 and speeds up a series of calls, in which `start` must never go back. */
int64_t na_busy_idle(const na_busy *busy, size_t *cursor, int64_t start, int64_t end);

int64_t na_busy_total(const na_busy *busy);

/* Stores the idle time during which no thread of the process had a push/pop range open. */
int na_gpu_idle_outside_ranges(const na_gpu *gpu, uint32_t process, int64_t *idle);

/* Adds the time, the launch and the bytes of `op` to `path`. */
void na_gpu_count(na_path *path, const na_gpu_op *op);

#endif
