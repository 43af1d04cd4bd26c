/* convert.h: turns the segments of spools into one trace. It changes no spool. */
#ifndef NA_CONVERT_H
#define NA_CONVERT_H

#include "trace/convert/timebase.h"

typedef struct {
    na_snapshot snapshot; /* zeroed but for its path; the caller frees it, after a failure too */
    na_timebase timebase;
    uint64_t process; /* its global id in the trace */
    uint64_t ranges;
    uint64_t dropped; /* for the reason in the snapshot's header */
    bool replaced;    /* it never closed, because its process became another by exec */
} na_conversion;

/* `output` names an empty file that nobody else uses. Segments that are not readable are left
 * out, and their state says why. Returns 0 or an errno value. If a segment was the cause, its
 * path is stored in `culprit`. */
int na_convert(na_conversion *segments, size_t count, const char *output, na_job *job,
               const char **culprit);

#endif
