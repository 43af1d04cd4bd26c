/* read.h: reads an Nsight Systems export, or a recorder trace, into a nested na_trace.
 *
 * The file is opened read-only, and nothing is created beside it. No Python is involved.
 *
 * The tables are scanned on several cores. Each thread's ranges are then sorted, and nested in one
 * sweep with no recursion. Processes and threads can share an id (holders.c), so tell them apart by
 * their index, and never by `pid` or `tid`. */
#ifndef NA_READ_H
#define NA_READ_H

#include "trace/model/job.h"
#include "trace/model/trace.h"

#define NA_TEXT_LIMIT (16 << 20) /* bytes in one name */
#define NA_TOO_DEEP ELOOP        /* the error for nesting past NA_DEPTH_LIMIT */
#define NA_NO_SUCH_RANGE ESRCH   /* the error for an overlap filter whose range is not there */
#define NA_DAMAGED EBADMSG       /* the error for a trace whose bytes are wrong */
#define NA_OF_NVPROF ENOTSUP     /* the error for a database of nvprof, which has other tables */

/* Shell patterns. The list ends with NULL, and may be NULL itself. */
typedef const char *const *na_globs;

typedef struct {
    na_globs include, exclude; /* with nothing to include, all is included */
} na_filter;

/* The parts of a trace that a reader can do without. */
enum {
    NA_PART_RANGES = 1, /* all of NVTX_EVENTS: marks and facts too */
    NA_PART_CALLS = 2,
    NA_PART_KERNELS = 4,
    NA_PART_MEMORY = 8,
    NA_PART_GRAPHS = 16,
    NA_PART_SETUPS = 32,
    NA_PART_LAUNCHED_IN = 64, /* that field of GPU work */
    NA_PART_COUNTERS = 128,
};

/* nsys's --filter-time and --filter-nvtx: keep, whole, each event that overlaps a span of time. GPU
 * work goes by its own time, and not by its launch. */
typedef struct {
    bool is_set;
    int64_t start, end; /* `end` is not part of it */
    /* If not NULL, this range gives the time instead. It is a message or message@domain, and
     * `instance` counts those ranges by start, from 0. Only its thread is kept then, or its whole
     * process if that is the main thread. */
    const char *range;
    uint64_t instance;
    bool threads_only; /* keep all the time of those threads */
} na_overlap_filter;

/* What such a filter did. */
typedef struct {
    int64_t start, end;
    unsigned parts;         /* those that had events before it */
    size_t reaching;        /* ranges that were kept, and reach past the time */
    size_t ran_later;       /* GPU work that was left out, though its launch was kept */
    size_t launched_before; /* and the reverse */
    size_t threads;         /* that had ranges or calls, and were left out */
    size_t unnamed;         /* ranges whose domain has no name in the reports */
} na_overlap_outcome;

typedef struct {
    unsigned skipped; /* parts. The tables that only they need are not read. */
    bool per_domain, payloads;
    bool has_span;
    int64_t start, end; /* keep what touches this span, and clip it */
    /* With any of these, keep only what lies in one of them too. They may overlap, and the reader
     * sorts them. At least one must touch the span. */
    na_spell *calls;
    size_t call_count;
    na_filter name, domain, category, process, thread;
    na_overlap_filter overlap; /* applies to what the others leave */
} na_read_options;

typedef struct {
    size_t repaired;         /* ranges whose times were on the system clock */
    size_t backwards;        /* ranges that ended before they started, and now take no time */
    size_t unfiltered;       /* ranges in the file */
    size_t unplaced_samples; /* of counters, left out since they lack a time or a process */
    na_overlap_outcome overlap;
    char problem[256]; /* what is wrong, if the file is refused */
} na_read_outcome;

/* Returns 0 and stores a trace that the caller owns, or returns ENOMEM, ECANCELED, NA_TANGLED,
 * NA_TOO_DEEP, NA_NO_SUCH_RANGE, NA_DAMAGED, NA_OF_NVPROF, or EINVAL for any other file that
 * cannot be read. */
int na_read(const char *path, const na_read_options *options, na_job *job, na_trace **trace,
            na_read_outcome *outcome);

#endif
