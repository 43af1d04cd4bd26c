#include "trace/reports/cuda_names.h"

#include "trace/model/keys.h"

#include <stdlib.h>

/* The label whose message goes before the name, or NA_NONE. */
static uint32_t prefix_of(const na_gpu_op *op, unsigned options)
{
    return options & NA_NVTX_NAMES && op->kind == NA_GPU_KERNEL ? op->launched_in : NA_NONE;
}

na_cell na_work_name_cell(const na_trace *trace, const na_gpu_op *op, unsigned options,
                          na_output *buffer)
{
    na_cell name = na_string_cell(&trace->strings, na_kernel_name(op, options));
    uint32_t label = prefix_of(op, options);
    if (label == NA_NONE)
        return name;
    na_put_text(na_rewind(buffer), na_trace_text(trace, trace->labels[label].name));
    na_put_char(buffer, '/');
    na_put(buffer, name.text, name.length);
    return na_buffer_cell(buffer);
}

na_cell na_call_name_cell(const na_trace *trace, na_string name, na_output *buffer)
{
    const size_t suffix = strlen("_v7000");
    na_cell whole = na_string_cell(&trace->strings, name);
    if (whole.length < suffix || memcmp(whole.text + whole.length - suffix, "_v", 2) != 0)
        return whole;
    na_put(na_rewind(buffer), whole.text, whole.length - suffix);
    return na_buffer_cell(buffer);
}

na_cell na_dimensions_cell(const int64_t sizes[3], na_output *buffer)
{
    na_rewind(buffer);
    for (size_t i = 0; i < 3; i++) {
        int64_t size = sizes[i] > 0 ? sizes[i] : 0;
        size_t padding = (size_t)(size < 10) + (size < 100) + (size < 1000); /* to four digits */
        na_put(buffer, "    ", padding + (i > 0));
        na_put_integer(buffer, size);
    }
    return na_buffer_cell(buffer);
}

size_t na_longest_cuda_name(const na_trace *trace)
{
    size_t longest = 0;
    for (size_t i = 1; i <= trace->strings.count; i++) {
        size_t length = na_trace_length(trace, (na_string)i);
        longest = length > longest ? length : longest;
    }
    return longest + na_longest_label(trace);
}

NA_COLD static bool learn(na_cuda_names *names, na_map *known, uint64_t key, na_cell name,
                          na_string *id)
{
    return !names->buffer.error && na_strings_add(&names->pool, name.text, name.length, id) &&
           na_map_put(known, key, (uint64_t)*id + 1);
}

bool na_number_work(na_cuda_names *names, const na_gpu_op *op, na_string *id)
{
    uint64_t key = na_pair(prefix_of(op, names->options), na_kernel_name(op, names->options));
    uint64_t found = na_map_get(&names->work, key);
    *id = (na_string)(found - 1);
    return found || learn(names, &names->work, key,
                          na_work_name_cell(names->trace, op, names->options, &names->buffer), id);
}

bool na_number_call(na_cuda_names *names, const na_call *call, na_string *id)
{
    uint64_t found = na_map_get(&names->calls, call->name);
    *id = (na_string)(found - 1);
    return found || learn(names, &names->calls, call->name,
                          na_call_name_cell(names->trace, call->name, &names->buffer), id);
}

void na_cuda_names_free(na_cuda_names *names)
{
    na_strings_free(&names->pool);
    na_map_free(&names->work);
    na_map_free(&names->calls);
    free(names->buffer.bytes);
}
