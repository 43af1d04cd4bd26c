/* build.h: merges the ranges of a trace by call path, and puts GPU work on those paths.
 *
 * Beneath the root come the processes, then their threads, then the ranges.
 * Ownership: na_calltree_free releases what na_calltree_build made, also after a failure. */
#ifndef NA_CALLTREE_BUILD_H
#define NA_CALLTREE_BUILD_H

#include "trace/calltree/gpu.h"

/* What a frame stands for, and what its `item` is. */
typedef enum {
    NA_FRAME_ROOT,
    NA_FRAME_PROCESS,   /* index of a process */
    NA_FRAME_THREAD,    /* index of a thread */
    NA_FRAME_RANGE,     /* index of a label */
    NA_FRAME_TASK,      /* its name */
    NA_FRAME_KERNEL,    /* name of a kernel, copy or memset */
    NA_FRAME_NO_RANGE,  /* under a thread: what it did outside every range */
    NA_FRAME_NO_LAUNCH, /* under a process: GPU work whose launch is not in the trace */
} na_frame_kind;

typedef struct {
    na_frame_kind kind;
    uint32_t item;
} na_frame;

typedef struct {
    bool kernels;           /* GPU work gets rows of its own */
    const bool *coroutines; /* for each label; NULL unless tasks get rows of their own */
} na_calltree_options;

typedef struct {
    na_paths paths;
    na_paths start_end; /* the start/end ranges of all threads, directly beneath the root */
    na_frame *frames;   /* of both tables */
    size_t frame_count, frame_capacity;
    na_gpu gpu;
} na_calltree;

int na_calltree_build(na_calltree *tree, const na_trace *trace, na_calltree_options options,
                      na_job *job);
void na_calltree_free(na_calltree *tree);

#endif
