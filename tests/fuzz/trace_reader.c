/* A libFuzzer target: reads its input as a trace, checks what the model promises, and makes and
 * writes every report and the call tree with its losses.
 * The header's last unused byte chooses the options. */
#include "trace/calltree/losses.h"
#include "trace/read/read.h"
#include "trace/reports/arrow.h"
#include "trace/reports/format.h"
#include "trace/reports/reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CHOICE_OFFSET = 91,
    ROWS_WRITTEN = 40,
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_thread(const na_trace *trace, const na_thread *thread)
{
    for (uint32_t i = thread->ranges.first; i < thread->ranges.first + thread->ranges.count; i++) {
        const na_range *range = &trace->ranges[i];
        require(range->start <= range->end && range->label < trace->label_count);
        require(range->start >= trace->start && range->end <= trace->end);
        if (range->parent == NA_NONE) {
            require(range->depth == 0);
            continue;
        }
        require(range->parent >= thread->ranges.first && range->parent < i);
        const na_range *parent = &trace->ranges[range->parent];
        require(parent->start <= range->start && parent->end >= range->end);
        require(parent->depth + 1 == range->depth);
    }
    for (uint32_t i = thread->calls.first; i < thread->calls.first + thread->calls.count; i++) {
        const na_call *call = &trace->calls[i];
        require(call->original <= i && &trace->threads[call->thread] == thread);
        require(call->range == NA_NONE || (trace->ranges[call->range].start <= call->start &&
                                           trace->ranges[call->range].end >= call->end));
    }
}

static void check_counter(const na_trace *trace, const na_counter *counter)
{
    require(counter->sample_count > 0 && counter->process < trace->process_count);
    int64_t time = trace->start;
    for (size_t i = 0; i < counter->sample_count; time = counter->samples[i++].time)
        require(counter->samples[i].time >= time);
    require(time <= trace->end);
}

static void use_table(na_table *table, unsigned choice, na_job *job)
{
    na_table_set_unit(table, (na_time_unit)(choice % 4));
    na_format_options options = {
        .format = (na_format)(choice % 5),
        .header = true,
        .terminal = choice % 3 == 0,
        .widest_text = choice % 7,
        .row_count = table->row_count < ROWS_WRITTEN ? table->row_count : ROWS_WRITTEN,
    };
    na_output out = na_output_to(NA_TO_MEMORY, job);
    require(na_table_write(table, &options, &out, job) == 0);
    na_output_close(&out);

    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    require(na_arrow_stream(table, &stream) == 0 && stream.get_next(&stream, &batch) == 0);
    if (batch.release)
        batch.release(&batch);
    stream.release(&stream);
}

static void use_tree(const na_trace *trace, unsigned choice, na_job *job)
{
    na_calltree tree;
    na_timings timings;
    na_losses losses;
    na_meter meter;
    na_roles *roles = calloc(trace->label_count + 1, sizeof *roles);
    require(roles != NULL);
    for (size_t i = 0; i < trace->label_count; i++)
        roles[i] = trace->labels[i].automatic ? (na_roles)(choice + i) : 0;
    na_calltree_options options = {.roles = roles,
                                   .merge_names = true,
                                   .link_threads = true,
                                   .follow_links = true,
                                   .corrects = choice & 1};
    require(na_calltree_build(&tree, trace, options, job) == 0);
    uint8_t *claims = calloc(tree.frame_count, 1);
    require(claims != NULL);
    claims[choice % tree.frame_count] = NA_LOSS_CLAIMED | (choice & NA_CLAIM_IS_FINAL);
    require(na_meter_init(&meter, trace));
    require(na_timings_init(&timings, &tree, claims, &meter, job) == 0);
    require(na_losses_init(&losses, &tree, &timings, claims, &meter, job) == 0);
    free(claims);
    na_meter_free(&meter);
    na_losses_free(&losses);
    na_timings_free(&timings);
    na_calltree_free(&tree);
    free(roles);
}

static void use_trace(na_trace *trace, unsigned choice, na_job *job)
{
    static na_report *const reports[] = {
        na_nvtx_pushpop_trace,    na_nvtx_sum,
        na_nvtx_pushpop_sum,      na_nvtx_startend_sum,
        na_nvtx_kern_sum,         na_nvtx_gpu_proj_sum,
        na_cuda_api_sum,          na_cuda_gpu_kern_sum,
        na_cuda_gpu_mem_time_sum, na_cuda_gpu_mem_size_sum,
        na_range_listing,         na_gpu_work_listing,
        na_cuda_gpu_trace,        na_cuda_api_trace,
        na_cuda_gpu_sum,          na_cuda_api_gpu_sum,
        na_cuda_gpu_kern_gb_sum,  na_cuda_kern_exec_sum,
        na_cuda_kern_exec_trace,  na_nvtx_gpu_proj_trace,
    };
    for (size_t i = 0; i < trace->thread_count; i++)
        check_thread(trace, &trace->threads[i]);
    for (size_t i = 0; i < trace->counter_count; i++)
        check_counter(trace, &trace->counters[i]);
    for (unsigned i = 0; i < NA_COUNT(reports); i++) {
        na_table *table;
        if (reports[i](trace, choice >> 3, job, &table) == 0) {
            use_table(table, choice + i, job);
            na_table_free(table);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const patterns[] = {"*[1a]*", NULL};
    unsigned choice = size > CHOICE_OFFSET ? data[CHOICE_OFFSET] : 0;
    na_spell calls[] = {
        {.start = 400000000, .end = 700000000}, {.end = 200}, {.start = 300, .end = 90000}};
    na_read_options options = {
        .per_domain = choice & 1,
        .payloads = true,
        .has_span = choice & 2,
        .start = 100,
        .end = 500000000,
        .calls = calls,
        .call_count = choice & 64 ? sizeof calls / sizeof *calls : 0,
        .name.exclude = choice & 4 ? patterns : NULL,
        .thread.include = choice & 128 ? patterns : NULL,
        .overlap = {.is_set = choice & 16,
                    .start = 150,
                    .end = 600000000,
                    .range = choice & 32 ? "step" : NULL},
    };
    char path[4096];
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/trace-XXXXXX", folder ? folder : "/tmp");
    int fd = mkstemp(path);
    require(fd >= 0 && write(fd, data, size) == (ssize_t)size && close(fd) == 0);

    na_job job = {0};
    na_trace *trace;
    na_read_outcome outcome;
    int error = na_read(path, &options, &job, &trace, &outcome);
    unlink(path);
    if (!error) {
        use_trace(trace, choice, &job);
        use_tree(trace, choice, &job);
        na_trace_free(trace);
    }
    return 0;
}
