/* read.h: reads an Nsight Systems export, or a recorder trace, into a nested na_trace.
 *
 * The file is opened read-only, and nothing is created beside it. No Python is involved. */
#ifndef NA_READ_H
#define NA_READ_H

#include "trace/model/job.h"
#include "trace/model/trace.h"

#define NA_TEXT_LIMIT (16 << 20) /* bytes in one name */
#define NA_TOO_DEEP ELOOP        /* the error for nesting past NA_DEPTH_LIMIT */
#define NA_DAMAGED EBADMSG       /* the error for a trace whose bytes are wrong */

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
};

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
} na_read_options;

typedef struct {
    size_t repaired;   /* ranges whose times were on the system clock */
    size_t backwards;  /* ranges that ended before they started, and now take no time */
    size_t unfiltered; /* ranges in the file */
    char problem[256]; /* what is wrong with the file, after EINVAL or NA_DAMAGED */
} na_read_outcome;

/* Returns 0 and stores a trace that the caller owns, or returns ENOMEM, ECANCELED, NA_TANGLED,
 * NA_TOO_DEEP, NA_DAMAGED, or EINVAL for any other file that cannot be read. */
int na_read(const char *path, const na_read_options *options, na_job *job, na_trace **trace,
            na_read_outcome *outcome);

#endif
