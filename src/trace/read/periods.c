/* Collects the facts that state a stretch of a process's time: `profiled` and `pause`. */
#include "trace/read/reader.h"

int na_collect_periods(na_reader *reader)
{
    na_trace *trace = reader->trace;
    for (size_t i = 0; i < trace->fact_count; i++) {
        const na_fact *fact = &trace->facts[i];
        const char *text = na_trace_text(trace, fact->text);
        bool is_pause = na_fact_is(text, "pause");
        if (!is_pause && !na_fact_is(text, "profiled"))
            continue;
        na_process *process = &trace->processes[trace->threads[fact->thread].process];
        int64_t end = na_earlier(fact->time + na_fact_number(text, "ns"), NA_TIME_LIMIT);
        if (!na_spells_add(is_pause ? &process->pauses : &process->profiled, fact->time, end))
            return ENOMEM;
    }
    return 0;
}
