/* cuda_names.h: the texts by which the CUDA reports name calls and GPU work. */
#ifndef NA_CUDA_NAMES_H
#define NA_CUDA_NAMES_H

#include "trace/reports/reports.h"

#define NA_DIMENSIONS_BYTES 64 /* the most that na_dimensions_cell makes */

/* These three may write to `buffer`, and their cell is valid unless that has an error. */

/* The name as the report's options want it. With NA_NVTX_NAMES a kernel's is message/kernel. */
na_cell na_work_name_cell(const na_trace *trace, const na_gpu_op *op, unsigned options,
                          na_output *buffer);

/* The function's name, without a version such as _v7000. */
na_cell na_call_name_cell(const na_trace *trace, na_string name, na_output *buffer);

/* The three sizes of a grid or a block. */
na_cell na_dimensions_cell(const int64_t sizes[3], na_output *buffer);

/* The most bytes that a name of the first two kinds has, or any other string of the trace. */
size_t na_longest_cuda_name(const na_trace *trace);

/* Numbers those names, so that equal texts have equal ids in `pool`. Give it the trace and the
 * options, and zero the rest. */
typedef struct {
    const na_trace *trace;
    unsigned options;
    na_strings pool;
    na_map work, calls; /* from what a name is made of to its id plus one */
    na_output buffer;
} na_cuda_names;

/* Both return false when memory runs out. */
bool na_number_work(na_cuda_names *names, const na_gpu_op *op, na_string *id);
bool na_number_call(na_cuda_names *names, const na_call *call, na_string *id);

void na_cuda_names_free(na_cuda_names *names);

#endif
