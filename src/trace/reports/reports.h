/* reports.h: the reports. Their columns, values and order are those of `nsys stats`.
 *
 * Each returns 0 and stores a table that the caller owns, or returns ENOMEM, ECANCELED, or one of
 * the errors below. The table shares the trace. */
#ifndef NA_REPORTS_H
#define NA_REPORTS_H

#include "trace/reports/table.h"

#include <errno.h>

/* RangeStack makes the nested report grow with the square of the depth. */
#define NA_STACK_LIMIT 10000
#define NA_STACK_TOO_DEEP EMLINK

/* A launch counts once for each range that contains it. */
#define NA_PAIR_LIMIT 1000000000
#define NA_TOO_MANY_PAIRS E2BIG

/* The options of the kernel reports. */
enum {
    NA_BASE_NAMES = 1,
    NA_MANGLED_NAMES = 2,
    NA_NVTX_NAMES = 4,
};

typedef int na_report(na_trace *trace, unsigned options, na_job *job, na_table **table);

na_report na_nvtx_pushpop_trace;                                  /* nested.c */
na_report na_nvtx_sum, na_nvtx_pushpop_sum, na_nvtx_startend_sum; /* range_sums.c */
na_report na_nvtx_kern_sum;                                       /* range_kernels.c */
na_report na_nvtx_gpu_proj_sum, na_nvtx_gpu_proj_trace;           /* projection.c */
na_report na_cuda_gpu_kern_sum, na_cuda_api_sum;                  /* cuda_sums.c */
na_report na_cuda_gpu_mem_time_sum, na_cuda_gpu_mem_size_sum;     /* cuda_sums.c */
na_report na_cuda_gpu_sum, na_cuda_api_gpu_sum;                   /* cuda_sums.c */
na_report na_cuda_gpu_kern_gb_sum;                                /* cuda_sums.c */
na_report na_cuda_gpu_trace, na_cuda_api_trace;                   /* cuda_traces.c */
na_report na_cuda_kern_exec_sum, na_cuda_kern_exec_trace;         /* executions.c */

/* Not one of nsys's: every range, with plain column names. In listing.c. */
#define NA_WITH_PAYLOADS 8
na_report na_range_listing;

/* Nor this: every kernel, copy and memset. In gpu_work.c. */
na_report na_gpu_work_listing;

/* Returns NULL for a name that is not a report. `ranges` and `gpu_work` are the listings. */
na_report *na_report_named(const char *name);

/* The most bytes that the name, domain and category of one label have, with separators. */
size_t na_longest_label(const na_trace *trace);

/* How the work was set up. All is unknown if the setups were not read. */
const na_gpu_setup *na_setup_of(const na_trace *trace, const na_gpu_op *op);

/* For a field with three decimals. */
na_cell na_megabytes_cell(double bytes);

static inline na_string na_kernel_name(const na_gpu_op *op, unsigned options)
{
    if (options & NA_BASE_NAMES)
        return op->short_name;
    return options & NA_MANGLED_NAMES ? op->mangled_name : op->name;
}

#endif
