/* merged.h: what must change in a trace once `--torch` has added PyTorch's ranges to it.
 *
 * Ownership: a zeroed list is empty. The caller frees `items`, also after a failure. */
#ifndef NA_MERGED_H
#define NA_MERGED_H

#include "trace/model/trace.h"

/* Python reads these as they lie in memory. */
typedef struct {
    int64_t start, end;
    int64_t id; /* the row of a range, or the global id of a thread */
} na_interval;

typedef struct {
    na_interval *items;
    size_t count, capacity;
} na_intervals;

/* Lists the rows after `last_own_row` whose ranges cross one of the earlier rows, with times at
 * which they nest. Returns false when memory runs out. */
bool na_clip_merged(const na_trace *trace, int64_t last_own_row, na_intervals *clipped);

/* Lists the ranges called `name` as `pauses`. `held` gets the parts of those in which another
 * thread of the process stood still inside a range. Returns false when memory runs out. */
bool na_find_pauses(const na_trace *trace, const char *name, na_intervals *pauses,
                    na_intervals *held);

#endif
