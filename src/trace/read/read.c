#include "trace/read/reader.h"

#include <stdio.h>
#include <stdlib.h>

static int refuse_nvprof(na_reader *reader)
{
    bool is_nvprofs;
    int error = na_database_has(&reader->database, "StringTable", &is_nvprofs);
    if (!error && is_nvprofs)
        error = na_database_has(&reader->database, "CUPTI_ACTIVITY_KIND_RUNTIME", &is_nvprofs);
    if (error || !is_nvprofs)
        return error;
    na_database_refuse(&reader->database, "it is a database of nvprof or the Visual Profiler");
    return NA_OF_NVPROF;
}

static int check_schema(na_reader *reader)
{
    static const char *const known[] = {"NVTX_EVENTS", "StringIds", "CUPTI_ACTIVITY_KIND_RUNTIME",
                                        "CUPTI_ACTIVITY_KIND_KERNEL", "ANALYSIS_DETAILS"};
    bool exists = false;
    int error = refuse_nvprof(reader);
    for (size_t i = 0; !error && !exists && i < NA_COUNT(known); i++)
        error = na_database_has(&reader->database, known[i], &exists);
    if (error || exists)
        return error;
    return na_database_refuse(&reader->database, "it is a SQLite database, but not a trace: it has "
                                                 "no NVTX_EVENTS, StringIds or CUDA table");
}

static int take_string(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    na_reader *reader = context;
    uint64_t id = (uint64_t)sqlite3_value_int64(columns[0]);
    na_string string;
    bool stored = na_text_column(&reader->trace->strings, columns[1], &string) &&
                  na_map_put(&reader->string_ids, id, (uint64_t)string + 1);
    return stored ? 0 : ENOMEM;
}

static int read_strings(na_reader *reader)
{
    return na_database_scan(&reader->database, "StringIds", "id value", NA_ALL_ROWS, take_string,
                            reader);
}

static void widen(na_trace *trace, int64_t start, int64_t end)
{
    trace->start = start < trace->start ? start : trace->start;
    trace->end = end > trace->end ? end : trace->end;
}

static int measure_span(na_reader *reader)
{
    na_trace *trace = reader->trace;
    trace->start = INT64_MAX;
    trace->end = INT64_MIN;
    for (size_t i = 0; i < trace->range_count; i++)
        if (trace->ranges[i].parent == NA_NONE)
            widen(trace, trace->ranges[i].start, trace->ranges[i].end);
    for (size_t i = 0; i < trace->mark_count; i++)
        widen(trace, trace->marks[i].time, trace->marks[i].time);
    for (size_t i = 0; i < trace->call_count; i++)
        widen(trace, trace->calls[i].start, trace->calls[i].end);
    for (size_t i = 0; i < trace->gpu_op_count; i++)
        widen(trace, trace->gpu_ops[i].start, trace->gpu_ops[i].end);
    for (size_t i = 0; i < trace->counter_count; i++) {
        const na_counter *counter = &trace->counters[i];
        widen(trace, counter->samples[0].time, counter->samples[counter->sample_count - 1].time);
    }
    if (trace->start > trace->end)
        trace->start = trace->end = 0;
    return 0;
}

static void free_part(na_part *part)
{
    na_database_close(&part->database);
    na_strings_free(&part->texts);
    na_keys_free(&part->labels);
    na_keys_free(&part->lane_keys);
    for (size_t i = 0; i < part->lane_count; i++)
        free(part->lanes[i].ranges);
    free(part->lanes);
    free(part->meanings);
    free(part->events);
    free(part->payloads);
}

static void free_reader(na_reader *reader)
{
    for (size_t i = 0; i < reader->part_count; i++)
        free_part(&reader->parts[i]);
    na_database_close(&reader->database);
    na_map_free(&reader->string_ids);
    na_map_free(&reader->shared_tids);
    na_map_free(&reader->main_threads);
    na_keys_free(&reader->calling_threads);
    na_keys_free(&reader->gpu_processes);
    free(reader->wanted_threads);
    free(reader->wanted_processes);
    for (size_t i = 0; i < reader->raw_counter_count; i++)
        free(reader->raw_counters[i].samples);
    free(reader->raw_counters);
    free(reader->cuts);
    free(reader->joined);
    na_trace_free(reader->trace);
}

int na_read(const char *path, const na_read_options *options, na_job *job, na_trace **trace,
            na_read_outcome *outcome)
{
    static int (*const steps[])(na_reader *) = {
        check_schema,     read_strings,      na_read_captures,   na_select_time,
        na_read_events,   na_read_cuda,      na_read_counters,   na_resolve_labels,
        na_list_threads,  na_collect_facts,  na_collect_periods, na_select_threads,
        na_collect_costs, na_collect_marks,  na_gather_ranges,   na_link_cuda,
        na_nest_ranges,   na_label_launches, na_keep_overlap,    na_select_counters,
        measure_span,
    };
    *outcome = (na_read_outcome){0};
    na_reader reader = {.path = path, .options = options, .job = job, .outcome = outcome};
    reader.trace = calloc(1, sizeof *reader.trace);
    int error = reader.trace ? na_database_open(&reader.database, path, job) : ENOMEM;
    for (size_t i = 0; !error && i < NA_COUNT(steps); i++)
        error = steps[i](&reader);
    if (!error) {
        reader.trace->per_domain = options->per_domain;
        *trace = reader.trace;
        reader.trace = NULL;
    }
    snprintf(outcome->problem, sizeof outcome->problem, "%s", reader.database.problem);
    free_reader(&reader);
    return error;
}
