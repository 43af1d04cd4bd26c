/* nester.h: finds the shortest range that contains another, in one sweep through time.
 *
 * Give it ranges in nesting order: by start, the longer first. It keeps only those that can still
 * be an answer: the earlier one of them ends, the shorter it is. For ranges that nest properly
 * that is the call stack. A zeroed na_nester is empty. */
#ifndef NA_NESTER_H
#define NA_NESTER_H

#include "support/compiler.h"
#include "trace/model/trace.h"

#include <errno.h>

/* The error for ranges that overlap so much that the sweep would take quadratic time. */
#define NA_TANGLED ERANGE

typedef struct {
    int64_t end, duration;
    uint32_t index, depth;
} na_open_range;

typedef struct {
    na_open_range *open; /* by end, the latest first */
    size_t count, capacity;
    uint64_t moved; /* the work that overlaps have cost */
} na_nester;

size_t na_nester_search(const na_nester *nester, int64_t end);
int na_nester_insert(na_nester *nester, size_t containing, na_open_range range);
void na_nester_free(na_nester *nester);

/* How many of the open ranges contain this span. The last of them is the shortest. `start` must
 * not be less than in the call before. */
NA_INLINE size_t na_nester_containing(na_nester *nester, int64_t start, int64_t end)
{
    size_t count = nester->count;
    while (count > 0 && nester->open[count - 1].end < start)
        count--;
    nester->count = count;
    if (NA_LIKELY(count == 0 || nester->open[count - 1].end >= end))
        return count;
    return na_nester_search(nester, end);
}

/* Adds a range, and stores its parent's index or NA_NONE, and its depth. Returns 0, ENOMEM or
 * NA_TANGLED. Of two parents that are equally short, the later one wins. */
NA_INLINE int na_nester_add(na_nester *nester, const na_range *range, uint32_t index,
                            uint32_t *parent, uint32_t *depth)
{
    size_t containing = na_nester_containing(nester, range->start, range->end);
    *parent = containing ? nester->open[containing - 1].index : NA_NONE;
    *depth = containing ? nester->open[containing - 1].depth + 1 : 0;
    na_open_range added = {range->end, range->end - range->start, index, *depth};
    if (NA_UNLIKELY(containing < nester->count || containing == nester->capacity))
        return na_nester_insert(nester, containing, added);
    nester->open[nester->count++] = added;
    return 0;
}

/* True if `a` comes before `b` in nesting order. */
static inline bool na_range_precedes(const na_range *a, const na_range *b)
{
    return a->start != b->start ? a->start < b->start : a->end > b->end;
}

/* Goes through a thread's ranges of both styles, in nesting order. */
typedef struct {
    const na_range *ranges;
    uint32_t next[2], last[2]; /* push/pop, then start/end */
} na_both_styles;

static inline na_both_styles na_both_styles_of(const na_trace *trace, const na_thread *thread)
{
    na_slice a = thread->ranges, b = thread->start_end;
    return (na_both_styles){
        trace->ranges, {a.first, b.first}, {a.first + a.count, b.first + b.count}};
}

/* Returns the next range and moves on, or returns NA_NONE if none is left that starts by `time`. */
NA_INLINE uint32_t na_next_range(na_both_styles *walk, int64_t time)
{
    uint32_t *next = walk->next;
    bool style = next[0] == walk->last[0] ||
                 (next[1] < walk->last[1] &&
                  na_range_precedes(&walk->ranges[next[1]], &walk->ranges[next[0]]));
    bool is_due = next[style] < walk->last[style] && walk->ranges[next[style]].start <= time;
    return is_due ? next[style]++ : NA_NONE;
}

#endif
