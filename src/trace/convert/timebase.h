/* timebase.h: puts all segments on one clock, in nanoseconds since the first was opened.
 *
 * Segments that counted the same ticks share one rate, so their events keep their exact order.
 * Other machines and boots are aligned by UTC. */
#ifndef NA_CONVERT_TIMEBASE_H
#define NA_CONVERT_TIMEBASE_H

#include "trace/convert/snapshot.h"

typedef struct {
    uint64_t zero_ticks;
    double zero_ns, ns_per_tick;
    uint32_t machine; /* from 0, one for each boot */
} na_timebase;

/* Fills one timebase for each snapshot, and returns the UTC time of 0. */
uint64_t na_timebase_fit(const na_snapshot *const *snapshots, size_t count, na_timebase *bases);

NA_INLINE double na_timebase_exact_ns(const na_timebase *base, uint64_t ticks)
{
    return base->zero_ns + (double)(int64_t)(ticks - base->zero_ticks) * base->ns_per_tick;
}

/* The result is never negative, and far from overflow whatever a damaged file says. */
NA_INLINE int64_t na_timebase_ns(const na_timebase *base, uint64_t ticks)
{
    double ns = na_timebase_exact_ns(base, ticks);
    ns = ns > 0 ? ns : 0;
    return (int64_t)(ns < 0x1p60 ? ns : 0x1p60);
}

#endif
