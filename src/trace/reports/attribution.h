/* attribution.h: which GPU work each range launched, by nsys's rule.
 *
 * Work belongs to every range of the calling thread, of either style, that contains the whole API
 * call. A call that the file stores twice launches its work twice. Graphs that were traced as a
 * whole, and ranges that another thread ended, are left out. */
#ifndef NA_ATTRIBUTION_H
#define NA_ATTRIBUTION_H

#include "trace/reports/reports.h"

/* A call that has GPU work. */
typedef struct {
    int64_t start, end;
    int64_t work_start, work_end;
    na_slice work; /* in `ops` of the attribution */
    uint32_t call;
    uint32_t original; /* equal for the calls that have the same work */
} na_launch;

/* A range, with the launches that start inside it. At least one of them also ends inside. */
typedef struct {
    int64_t end;
    uint32_t range;
    na_slice launches;
} na_launcher;

typedef struct {
    uint32_t *ops;          /* indexes of the trace's GPU work, grouped by call */
    na_launch *launches;    /* grouped by thread, then by start */
    na_launcher *launchers; /* by range */
    struct {
        na_slice launches, launchers;
    } * threads;
    size_t launch_count, launcher_count;
    uint64_t
        pair_count; /* the sum of the launchers' launches, or without them of the launches' work */
} na_attribution;

/* Returns 0, ENOMEM, ECANCELED or NA_TOO_MANY_PAIRS. Free the result in any case. */
int na_attribute(const na_trace *trace, bool kernels_only, na_job *job, na_attribution *result);

/* The same, but it finds only the launches, and no launchers. */
int na_list_launches(const na_trace *trace, bool kernels_only, na_attribution *result);

void na_attribution_free(na_attribution *attribution);

static inline uint32_t na_slice_end(na_slice slice)
{
    return slice.first + slice.count;
}

#endif
