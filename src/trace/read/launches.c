/* Orders the CUDA calls and the GPU's work, links each operation to the call that launched it, and
 * filters both. Work follows its call: it stays if the call does. */
#include "trace/model/sort.h"
#include "trace/read/reader.h"

static inline bool call_precedes(const na_call *a, const na_call *b)
{
    if (a->thread != b->thread)
        return a->thread < b->thread;
    return a->start != b->start ? a->start < b->start : a->end > b->end;
}
NA_DEFINE_SORT(sort_calls, na_call, call_precedes)

#define OP_PRECEDES(a, b) ((a)->start < (b)->start)
NA_DEFINE_SORT(sort_ops, na_gpu_op, OP_PRECEDES)

#define FILTERED_OUT UINT64_MAX /* in place of a call's index plus one */

static void renumber(na_reader *reader)
{
    na_trace *trace = reader->trace;
    uint64_t *threads = reader->calling_threads.words, *processes = reader->gpu_processes.words;
    for (size_t i = 0; i < reader->calling_threads.count; i++)
        threads[i] = na_thread_index(trace, threads[i]);
    for (size_t i = 0; i < reader->gpu_processes.count; i++)
        processes[i] = na_process_index(trace, processes[i]);
    for (size_t i = 0; i < trace->call_count; i++)
        trace->calls[i].thread = (uint32_t)threads[trace->calls[i].thread];
    for (size_t i = 0; i < trace->gpu_op_count; i++)
        trace->gpu_ops[i].process = (uint32_t)processes[trace->gpu_ops[i].process];
}

/* `launches` leads from a process and a correlation id to the first call that has them. */
static int keep_calls(na_reader *reader, bool by_overlap, na_map *launches)
{
    na_trace *trace = reader->trace;
    size_t kept = 0;
    for (size_t i = 0; i < trace->call_count; i++) {
        na_call call = trace->calls[i];
        if (by_overlap && !na_call_overlaps(reader, &call))
            continue;
        bool wanted =
            reader->wanted_threads[call.thread] && na_in_span(trace, call.start, call.end);
        na_clip(trace, &call.start, &call.end);
        call.original = (uint32_t)kept;
        call.repeat = false;
        if (call.correlation != NA_NONE) {
            uint64_t key = na_pair(trace->threads[call.thread].process, call.correlation);
            uint64_t first = na_map_get(launches, key);
            if (first && first != FILTERED_OUT) {
                const na_call *other = &trace->calls[first - 1];
                call.original = (uint32_t)(first - 1);
                call.repeat = other->thread == call.thread && call.end <= other->end;
            } else if (!na_map_put(launches, key, wanted ? kept + 1 : FILTERED_OUT)) {
                return ENOMEM;
            }
        }
        if (wanted) {
            na_slice_extend(&trace->threads[call.thread].calls, kept);
            trace->calls[kept++] = call;
        }
        if (!na_job_tick(reader->job, i))
            return ECANCELED;
    }
    trace->call_count = kept;
    return 0;
}

/* Remembers work outside the selected time, which tells whether that time holds a warm-up or a
 * shut-down. `earlier` has the process and name of all that came before it. */
static bool note_outside(const na_reader *reader, const na_gpu_op *op, na_map *earlier)
{
    const na_trace *trace = reader->trace;
    if (op->kind == NA_GPU_KERNEL || op->kind == NA_GPU_GRAPH)
        trace->processes[op->process].goes_on |=
            na_is_past_spans(trace, op->start) || op->start >= reader->overlap.end;
    bool is_earlier = op->start < reader->overlap.start ||
                      (trace->spans.count && op->start < trace->spans.spells[0].start);
    return !is_earlier || na_map_put(earlier, na_pair(op->process, op->name), 1);
}

static void mark_repeats(na_gpu_op *ops, size_t count, const na_map *earlier)
{
    for (size_t i = 0; i < count; i++)
        ops[i].ran_before |= na_map_get(earlier, na_pair(ops[i].process, ops[i].name)) != 0;
}

static int keep_ops(na_reader *reader, bool by_overlap, const na_map *launches, na_map *earlier)
{
    na_trace *trace = reader->trace;
    na_globs threads = reader->options->thread.include;
    size_t kept = 0, capacity = trace->other_op_count;
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        na_gpu_op op = trace->gpu_ops[i];
        uint64_t call = na_map_get(launches, na_pair(op.process, op.correlation));
        bool overlaps = !by_overlap || na_work_overlaps(reader, &op);
        bool ran =
            overlaps && reader->wanted_processes[op.process] && na_in_span(trace, op.start, op.end);
        op.call = call && call != FILTERED_OUT ? (uint32_t)(call - 1) : NA_NONE;
        if (call ? overlaps && call != FILTERED_OUT : ran && !(threads && *threads)) {
            trace->gpu_ops[kept++] = op;
        } else if (!note_outside(reader, &op, earlier)) {
            return ENOMEM;
        } else if (ran) {
            if (!NA_RESERVE(trace->other_ops, capacity, trace->other_op_count + 1))
                return ENOMEM;
            trace->other_ops[trace->other_op_count++] = op;
        }
        if (!na_job_tick(reader->job, i))
            return ECANCELED;
    }
    trace->gpu_op_count = kept;
    return 0;
}

static int link_work(na_reader *reader, bool by_overlap)
{
    na_trace *trace = reader->trace;
    na_job_stage(reader->job, "Linking CUDA activity", trace->call_count + trace->gpu_op_count);
    na_map launches = {0}, earlier = {0};
    int error = sort_calls(trace->calls, trace->call_count, reader->job);
    if (!error)
        error = keep_calls(reader, by_overlap, &launches);
    if (!error)
        error = keep_ops(reader, by_overlap, &launches, &earlier);
    if (!error && earlier.count) {
        mark_repeats(trace->gpu_ops, trace->gpu_op_count, &earlier);
        mark_repeats(trace->other_ops, trace->other_op_count, &earlier);
    }
    na_map_free(&earlier);
    na_map_free(&launches);
    if (!error)
        error = sort_ops(trace->other_ops, trace->other_op_count, reader->job);
    return error ? error : sort_ops(trace->gpu_ops, trace->gpu_op_count, reader->job);
}

int na_link_cuda(na_reader *reader)
{
    renumber(reader);
    return link_work(reader, false);
}

int na_relink_cuda(na_reader *reader)
{
    for (size_t i = 0; i < reader->trace->thread_count; i++)
        reader->trace->threads[i].calls = (na_slice){0};
    return link_work(reader, true);
}
