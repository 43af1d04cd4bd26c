/* paths.h: a call tree as a table, with one row for each distinct call path.
 *
 * Row 0 is the root, a parent comes before its children, and a row never moves. A frame is a
 * number that stands for a function, a thread or the like; the table does not know which.
 * nvtxauto/_analysis/paths.py reads these rows as they lie in memory.
 * Ownership: the caller frees a table with na_paths_free. One thread uses it at a time. */
#ifndef NA_PATHS_H
#define NA_PATHS_H

#include "support/compiler.h"
#include "support/map.h"
#include "trace/model/trace.h"

enum {
    /* These belong to the row alone. */
    NA_PATH_CALLS,
    NA_PATH_RESUMPTIONS,
    NA_PATH_CUT,
    NA_PATH_SELF,
    NA_PATH_GPU_SELF,
    NA_PATH_OVERHEAD_SELF, /* the part of NA_PATH_SELF that tracing cost */
    NA_PATH_LONGEST, /* call; of a coroutine, from its start to its result. It is never added up. */
    /* These include all that is beneath the row. */
    NA_PATH_TOTAL,
    NA_PATH_OVERHEAD, /* the part of NA_PATH_TOTAL that tracing cost */
    NA_PATH_IDLE,
    NA_PATH_UNPROFILED, /* the part of NA_PATH_TOTAL in which nothing is known of the GPU */
    NA_PATH_AWAITED,    /* time in which the row's own calls were suspended; no part of the total */
    NA_PATH_GPU,
    NA_PATH_LAUNCHES,
    NA_PATH_BYTES,
    NA_PATH_WAIT,
    NA_PATH_SYNC_WAIT, /* the three parts of NA_PATH_WAIT, in the order of na_wait_cause */
    NA_PATH_COPY_WAIT,
    NA_PATH_QUEUE_WAIT,
    NA_PATH_COMMUNICATION,  /* a part of NA_PATH_GPU */
    NA_PATH_AWAITED_WITHIN, /* the same, or else that of the coroutines beneath the row */
    NA_PATH_VALUES,
};

typedef struct {
    uint32_t parent, frame;
    uint32_t first_child, next_sibling; /* 0 for none */
    int64_t values[NA_PATH_VALUES];
} na_path;

typedef struct {
    na_path *rows;
    size_t count, capacity;
    na_map by_key;
} na_paths;

/* Makes a table that holds only the root, whose frame is 0. Returns false without memory. */
bool na_paths_init(na_paths *paths);

void na_paths_free(na_paths *paths);

/* The slow half of na_paths_child. */
uint32_t na_paths_append(na_paths *paths, uint32_t parent, uint32_t frame);

/* Returns the row of `frame` under `parent`, which it adds if need be, or 0 without memory.
 * Pointers to rows do not outlast this call. */
NA_INLINE uint32_t na_paths_child(na_paths *paths, uint32_t parent, uint32_t frame)
{
    uint64_t row = na_map_get(&paths->by_key, (uint64_t)parent << 32 | frame);
    return NA_LIKELY(row) ? (uint32_t)row : na_paths_append(paths, parent, frame);
}

NA_INLINE void na_path_count(na_path *path, int value, int64_t amount)
{
    path->values[value] = na_add_saturated(path->values[value], amount);
}

NA_INLINE void na_path_count_length(na_path *path, int64_t length)
{
    if (length > path->values[NA_PATH_LONGEST])
        path->values[NA_PATH_LONGEST] = length;
}

/* Adds the values from `first` up to, but not including, `end`. */
static inline void na_path_add(na_path *sum, const na_path *term, int first, int end)
{
    for (int value = first; value < end; value++) {
        if (value == NA_PATH_LONGEST)
            na_path_count_length(sum, term->values[value]);
        else
            na_path_count(sum, value, term->values[value]);
    }
}

#endif
