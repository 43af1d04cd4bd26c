#include "trace/reports/reports.h"

#include "trace/reports/decimal.h"

na_report *na_report_named(const char *name)
{
    static const struct {
        const char *name;
        na_report *report;
    } reports[] = {
        {"nvtx_pushpop_trace", na_nvtx_pushpop_trace},
        {"nvtx_sum", na_nvtx_sum},
        {"nvtx_pushpop_sum", na_nvtx_pushpop_sum},
        {"nvtx_startend_sum", na_nvtx_startend_sum},
        {"nvtx_kern_sum", na_nvtx_kern_sum},
        {"nvtx_gpu_proj_sum", na_nvtx_gpu_proj_sum},
        {"cuda_gpu_kern_sum", na_cuda_gpu_kern_sum},
        {"cuda_api_sum", na_cuda_api_sum},
        {"cuda_gpu_mem_time_sum", na_cuda_gpu_mem_time_sum},
        {"cuda_gpu_mem_size_sum", na_cuda_gpu_mem_size_sum},
        {"cuda_gpu_trace", na_cuda_gpu_trace},
        {"cuda_api_trace", na_cuda_api_trace},
        {"cuda_gpu_sum", na_cuda_gpu_sum},
        {"cuda_api_gpu_sum", na_cuda_api_gpu_sum},
        {"cuda_gpu_kern_gb_sum", na_cuda_gpu_kern_gb_sum},
        {"cuda_kern_exec_sum", na_cuda_kern_exec_sum},
        {"cuda_kern_exec_trace", na_cuda_kern_exec_trace},
        {"nvtx_gpu_proj_trace", na_nvtx_gpu_proj_trace},
        {"ranges", na_range_listing},
        {"gpu_work", na_gpu_work_listing},
    };
    for (size_t i = 0; i < NA_COUNT(reports); i++)
        if (strcmp(reports[i].name, name) == 0)
            return reports[i].report;
    return NULL;
}

const na_gpu_setup *na_setup_of(const na_trace *trace, const na_gpu_op *op)
{
    return op->setup == NA_NONE ? &na_unknown_setup : &trace->setups[op->setup];
}

na_cell na_megabytes_cell(double bytes)
{
    return na_real_cell(na_round_as_printed(bytes / 1e6, 3));
}

size_t na_longest_label(const na_trace *trace)
{
    size_t longest = 0;
    for (size_t i = 0; i < trace->label_count; i++) {
        const na_label *label = &trace->labels[i];
        size_t length = na_trace_length(trace, label->name) +
                        na_trace_length(trace, label->domain) +
                        na_trace_length(trace, label->category) + 2;
        longest = length > longest ? length : longest;
    }
    return longest;
}
