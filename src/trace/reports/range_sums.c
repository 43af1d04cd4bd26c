/* nvtx_sum, nvtx_pushpop_sum and nvtx_startend_sum: the durations of ranges, by name and style. */
#include "trace/reports/reports.h"
#include "trace/reports/summary.h"

#include <stdlib.h>

#define FIRST_FIELDS                                                                               \
    {"Time (%)", NA_REAL, 1, false}, {"Total Time", NA_INTEGER, 0, true},                          \
        {"Instances", NA_INTEGER, 0, false}, NA_TIME_FIELDS("")

enum {
    PUSH_POP = 1,
    START_END = 2,
};

typedef struct {
    na_samples durations;
    const na_range *example;
} group;

static int add_rows(const na_trace *trace, bool start_end, bool shows_style, na_summary *summary,
                    na_job *job)
{
    group *groups = calloc(trace->tag_count + 1, sizeof *groups);
    if (!groups)
        return ENOMEM;
    int error = 0;
    for (size_t number = 0; number < trace->thread_count; number++) {
        const na_thread *thread = &trace->threads[number];
        na_slice slice = start_end ? thread->start_end : thread->ranges;
        for (size_t i = slice.first; !error && i < slice.first + slice.count; i++) {
            const na_range *range = &trace->ranges[i];
            group *into = &groups[trace->labels[range->label].report_tag];
            into->example = range;
            if (!na_samples_add(&into->durations, na_range_length(trace, range)))
                error = ENOMEM;
            else if (!na_job_tick(job, i))
                error = ECANCELED;
        }
    }
    for (group *each = groups; each < groups + trace->tag_count; each++) {
        if (!error && each->example) {
            na_statistics statistics = na_samples_reduce(&each->durations);
            na_add_cell(summary, na_null_cell());
            na_add_integer(summary, statistics.total);
            na_add_integer(summary, statistics.count);
            na_add_times(summary, &statistics);
            if (shows_style)
                na_add_cell(summary, na_style_cell(each->example));
            na_add_range_name(summary, &trace->labels[each->example->label]);
        }
        na_samples_free(&each->durations);
    }
    free(groups);
    return error;
}

static int summarize(na_trace *trace, unsigned styles, na_job *job, na_table **table)
{
    static const na_field with_style[] = {FIRST_FIELDS,
                                          {"Style", NA_TEXT, 0, false},
                                          {"Range", NA_TEXT, 0, false},
                                          {"", NA_TEXT, 0, false}};
    static const na_field without[] = {
        FIRST_FIELDS, {"Range", NA_TEXT, 0, false}, {"", NA_TEXT, 0, false}};
    static const na_order orders[][3] = {{{1, true}, {8, false}, {-1, false}},
                                         {{1, true}, {9, false}, {-1, false}}};
    bool both = styles == (PUSH_POP | START_END);
    na_summary *summary = na_summary_new(trace, both ? with_style : without);
    if (!summary)
        return ENOMEM;
    na_job_stage(job, "Summing", trace->range_count);
    int error = styles & PUSH_POP ? add_rows(trace, false, both, summary, job) : 0;
    if (!error && styles & START_END)
        error = add_rows(trace, true, both, summary, job);
    na_summary_add_shares(summary);
    return na_summary_finish(summary, error, orders[both], job, table);
}

int na_nvtx_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    return summarize(trace, PUSH_POP | START_END, job, table);
}

int na_nvtx_pushpop_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    return summarize(trace, PUSH_POP, job, table);
}

int na_nvtx_startend_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    return summarize(trace, START_END, job, table);
}
