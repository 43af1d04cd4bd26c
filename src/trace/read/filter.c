/* Matches patterns, and decides which processes and threads are wanted. */
#include "support/globs.h"
#include "trace/read/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool any_matches(na_globs globs, const char *const *texts, size_t count)
{
    for (; globs && *globs; globs++)
        for (size_t i = 0; i < count; i++)
            if (na_glob_matches(*globs, texts[i]))
                return true;
    return false;
}

bool na_filter_passes(const na_filter *filter, const char *const *texts, size_t count)
{
    bool includes_all = !filter->include || !*filter->include;
    return (includes_all || any_matches(filter->include, texts, count)) &&
           !any_matches(filter->exclude, texts, count);
}

static bool passes(const na_filter *filter, uint32_t number, const char *name)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%" PRIu32, number);
    const char *texts[] = {digits, name};
    return na_filter_passes(filter, texts, NA_COUNT(texts));
}

/* A process also goes by the role and the rank that its facts give it, as reports show them. */
static int select_by_role(na_reader *reader)
{
    na_trace *trace = reader->trace;
    for (size_t i = 0; i < trace->fact_count; i++) {
        const na_fact *fact = &trace->facts[i];
        na_string role, rank;
        if (!na_fact_is(na_trace_text(trace, fact->text), "process"))
            continue;
        if (!na_fact_field(trace, fact->text, "role", &role) ||
            !na_fact_field(trace, fact->text, "rank", &rank))
            return ENOMEM;
        const char *role_text = na_trace_text(trace, role), *number = na_trace_text(trace, rank);
        char ranked[32], both[320];
        snprintf(ranked, sizeof ranked, "rank %.20s", number);
        snprintf(both, sizeof both, "%.255s, %s", role_text, ranked);
        const char *texts[] = {role_text, ranked, both};
        reader->wanted_processes[trace->threads[fact->thread].process] |=
            na_filter_passes(&reader->options->process, texts, *number ? NA_COUNT(texts) : 1);
    }
    return 0;
}

int na_select_threads(na_reader *reader)
{
    const na_trace *trace = reader->trace;
    reader->wanted_processes = calloc(trace->process_count + 1, sizeof(bool));
    reader->wanted_threads = calloc(trace->thread_count + 1, sizeof(bool));
    if (!reader->wanted_processes || !reader->wanted_threads)
        return ENOMEM;
    for (size_t i = 0; i < trace->process_count; i++) {
        const na_process *process = &trace->processes[i];
        reader->wanted_processes[i] =
            passes(&reader->options->process, process->pid, na_trace_text(trace, process->name));
    }
    int error = select_by_role(reader);
    for (size_t i = 0; i < trace->thread_count; i++) {
        const na_thread *thread = &trace->threads[i];
        reader->wanted_threads[i] =
            reader->wanted_processes[thread->process] &&
            passes(&reader->options->thread, thread->tid, na_trace_text(trace, thread->name));
    }
    return error;
}
