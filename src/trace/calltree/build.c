#include "trace/calltree/build.h"

#include "support/instances.h"
#include "support/vector.h"
#include "trace/model/awaits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    na_calltree *tree;
    const na_trace *trace;
    na_calltree_options options;
    na_job *job;
    uint32_t *frame_of_tag; /* 0 until it is needed */
    na_map other_frames, merged_frames, frames_apart;
    uint32_t *mirrors; /* for each range of a helper thread: its row beneath the caller, or 0 */
    uint32_t *chain;   /* room for one range's ancestors */
    char *name;        /* room for a merged name */
    size_t chain_capacity, name_capacity;
    bool *in_coroutine; /* for each range; only for tasks */
    na_awaits awaits;
    na_meter meter; /* only for start/end ranges */
} builder;

/* Frames and rows alike: 0 means that memory ran out. */
static uint32_t new_frame(na_calltree *tree, na_frame_kind kind, uint32_t item)
{
    if (!NA_RESERVE(tree->frames, tree->frame_capacity, tree->frame_count + 1))
        return 0;
    tree->frames[tree->frame_count] = (na_frame){kind, item, NA_NONE, 0, false};
    return (uint32_t)tree->frame_count++;
}

static uint32_t keyed_frame(builder *b, na_map *frames, uint64_t key, na_frame_kind kind,
                            uint32_t item)
{
    uint32_t frame = (uint32_t)na_map_get(frames, key);
    if (frame)
        return frame;
    frame = new_frame(b->tree, kind, item);
    return frame && na_map_put(frames, key, frame) ? frame : 0;
}

/* Writes a layer's name with a `*` for each index in its place, as in `encoder.layer.*.ffn (FFN)`,
 * and returns the length. Unlike other names, it keeps an index at its end as a part. A layer
 * from PyTorch's profiler has no place, and is numbered as in `Linear_16`. */
static size_t common_layer_name(const char *name, char *out)
{
    size_t length = 0;
    for (const char *at = name; *at;) {
        bool begins_part = at == name || at[-1] == '.';
        size_t digits = begins_part || at[-1] == '_' ? strspn(at, "0123456789") : 0;
        bool is_index =
            digits && (begins_part ? at[digits] == '.' || at[digits] == ' ' : !at[digits]);
        out[length++] = *(is_index ? "*" : at);
        at += is_index ? digits : 1;
    }
    return length;
}

/* `domain` is NA_NONE for a task. */
static uint32_t merged_frame(builder *b, size_t (*merge)(const char *, char *), na_string name,
                             na_string domain, uint32_t item)
{
    na_string common;
    if (!NA_RESERVE(b->name, b->name_capacity, na_trace_length(b->trace, name) + 1) ||
        !na_strings_add(&b->tree->names, b->name, merge(na_trace_text(b->trace, name), b->name),
                        &common))
        return 0;
    uint32_t frame = keyed_frame(b, &b->merged_frames, (uint64_t)domain << 32 | common,
                                 domain == NA_NONE ? NA_FRAME_TASK : NA_FRAME_RANGE, item);
    if (frame) {
        b->tree->frames[frame].merged_name = common;
        b->tree->frames[frame].is_mixed |= b->tree->frames[frame].item != item;
    }
    return frame;
}

NA_COLD static uint32_t find_frame(builder *b, uint32_t process, uint32_t number)
{
    const na_label *label = &b->trace->labels[number];
    if (b->options.roles[number] & NA_ROLE_APART) {
        uint32_t frame = keyed_frame(b, &b->frames_apart, (uint64_t)process << 32 | number,
                                     NA_FRAME_RANGE, number);
        if (frame)
            b->tree->frames[frame].process = process;
        return frame;
    }
    bool is_layer = b->options.roles[number] & NA_ROLE_LAYER;
    return b->frame_of_tag[label->tag] =
               b->options.merge_names && (is_layer || !label->automatic)
                   ? merged_frame(b, is_layer ? common_layer_name : na_common_name, label->name,
                                  label->domain, number)
                   : new_frame(b->tree, NA_FRAME_RANGE, number);
}

NA_INLINE uint32_t range_row(builder *b, na_paths *paths, uint32_t parent, uint32_t process,
                             uint32_t label)
{
    uint32_t frame = b->frame_of_tag[b->trace->labels[label].tag];
    if (NA_UNLIKELY(!frame))
        frame = find_frame(b, process, label);
    return frame ? na_paths_child(paths, parent, frame) : 0;
}

static uint32_t other_row(builder *b, uint32_t parent, na_frame_kind kind, uint32_t item)
{
    uint32_t frame =
        kind == NA_FRAME_TASK && b->options.merge_names
            ? merged_frame(b, na_common_name, item, NA_NONE, item)
            : keyed_frame(b, &b->other_frames, (uint64_t)kind << 32 | item, kind, item);
    return frame ? na_paths_child(&b->tree->paths, parent, frame) : 0;
}

static uint32_t thread_row(builder *b, uint32_t thread)
{
    uint32_t process = other_row(b, 0, NA_FRAME_PROCESS, b->trace->threads[thread].process);
    return process ? other_row(b, process, NA_FRAME_THREAD, thread) : 0;
}

static uint32_t no_range_row(builder *b, uint32_t thread)
{
    uint32_t parent = thread_row(b, thread);
    return parent ? other_row(b, parent, NA_FRAME_NO_RANGE, 0) : 0;
}

/* Repeats the path of a helper thread's range beneath `caller`, which is a range too. */
static uint32_t mirror_row(builder *b, uint32_t caller, uint32_t process, uint32_t range)
{
    size_t length = 0;
    for (; range != NA_NONE && !b->mirrors[range]; range = b->trace->ranges[range].parent) {
        if (!NA_RESERVE(b->chain, b->chain_capacity, length + 1))
            return 0;
        b->chain[length++] = range;
    }
    uint32_t row = range != NA_NONE
                       ? b->mirrors[range]
                       : other_row(b, b->tree->row_of_range[caller], NA_FRAME_HELPER, 0);
    while (row && length--) {
        range = b->chain[length];
        row = range_row(b, &b->tree->paths, row, process, b->trace->ranges[range].label);
        b->mirrors[range] = row;
    }
    return row;
}

static uint32_t call_row(builder *b, uint32_t index)
{
    const na_call *call = &b->trace->calls[index];
    uint32_t caller = na_caller_of(&b->tree->gpu.links, index);
    if (caller != NA_NONE)
        return mirror_row(b, caller, b->trace->threads[call->thread].process, call->range);
    return call->range == NA_NONE ? no_range_row(b, call->thread)
                                  : b->tree->row_of_range[call->range];
}

static bool has_idle(const builder *b, uint32_t thread)
{
    uint32_t process = b->trace->threads[thread].process;
    return b->tree->gpu.activity.users[process].in_use &&
           (!b->options.idle_once || b->tree->gpu.drivers[process] == thread);
}

NA_INLINE void count_length(na_path *path, const na_process *process, int64_t start, int64_t end,
                            int64_t length)
{
    if (length > path->values[NA_PATH_LONGEST])
        na_path_count_length(path, length - na_paused(process, start, end, length));
}

/* `activity` is NULL for a range that gets no idle time. */
NA_INLINE void count_range(na_path *path, const na_trace *trace, uint32_t process,
                           const na_range *range, const na_activity *activity)
{
    int64_t length = na_range_length(trace, range);
    path->values[range->flags & NA_RANGE_RESUMED ? NA_PATH_RESUMPTIONS : NA_PATH_CALLS]++;
    path->values[NA_PATH_CUT] += (range->flags & NA_RANGE_CUT) != 0;
    na_path_count(path, NA_PATH_TOTAL, length);
    count_length(path, &trace->processes[process], range->start, range->end, length);
    if (!activity)
        return;
    na_path_count(path, NA_PATH_IDLE,
                  na_activity_idle(activity, process, range->start, range->end));
    if (activity->users[process].unprofiled_ns)
        na_path_count(path, NA_PATH_UNPROFILED,
                      na_activity_unprofiled(activity, process, range->start, range->end));
}

/* The task that range number `index` begins or resumes, or 0. `seen` counts the thread's task
 * facts that came before the previous range. */
static na_string task_of(builder *b, const na_thread *thread, size_t index, size_t *seen)
{
    const na_range *range = &b->trace->ranges[index];
    bool inside = range->parent != NA_NONE && b->in_coroutine[range->parent];
    b->in_coroutine[index] = inside || b->options.roles[range->label] & NA_ROLE_COROUTINE;
    if (inside || !b->in_coroutine[index])
        return 0;
    while (*seen < thread->tasks.count &&
           b->trace->tasks[thread->tasks.first + *seen].time <= range->start)
        ++*seen;
    return *seen ? b->trace->tasks[thread->tasks.first + *seen - 1].name : 0;
}

static int add_ranges(builder *b, uint32_t thread_index)
{
    const na_thread *thread = &b->trace->threads[thread_index];
    if (thread->ranges.count == 0)
        return 0;
    uint32_t top = thread_row(b, thread_index);
    if (!top)
        return ENOMEM;
    na_paths *paths = &b->tree->paths;
    const na_activity *activity = has_idle(b, thread_index) ? &b->tree->gpu.activity : NULL;
    uint32_t *row_of_range = b->tree->row_of_range, process = thread->process;
    size_t tasks_seen = 0, end = (size_t)thread->ranges.first + thread->ranges.count;
    for (size_t i = thread->ranges.first; i < end; i++) {
        const na_range *range = &b->trace->ranges[i];
        uint32_t parent = range->parent == NA_NONE ? top : row_of_range[range->parent];
        na_string task = b->in_coroutine ? task_of(b, thread, i, &tasks_seen) : 0;
        if (task) {
            parent = other_row(b, parent, NA_FRAME_TASK, task);
            if (!parent)
                return ENOMEM;
            count_range(&paths->rows[parent], b->trace, process, range, activity);
        }
        uint32_t row = range_row(b, paths, parent, process, range->label);
        if (!row)
            return ENOMEM;
        row_of_range[i] = row;
        count_range(&paths->rows[row], b->trace, process, range, activity);
        uint32_t origin = na_origin_of(&b->awaits, (uint32_t)i);
        if (origin != i) {
            int64_t start = b->trace->ranges[origin].start;
            count_length(&paths->rows[row_of_range[origin]], &b->trace->processes[process], start,
                         range->end, na_trace_elapsed(b->trace, start, range->end));
        }
        if (!na_job_tick(b->job, i))
            return ECANCELED;
    }
    if (na_has_overhead(b->trace))
        na_overhead_charge(paths->rows, row_of_range, b->trace, thread);
    return 0;
}

/* A coroutine that took an exception ran without its callers, so a chain's rows are not always
 * those of its ranges. */
static int add_await(builder *b, const na_await *await)
{
    na_paths *paths = &b->tree->paths;
    const uint32_t *chain = b->awaits.chains + await->chain.first;
    uint32_t process = b->trace->threads[na_trace_thread_of(b->trace, chain[0])].process;
    uint32_t row = b->tree->row_of_range[chain[0]], above = paths->rows[row].parent;
    int64_t ns = na_trace_elapsed(b->trace, await->start, await->end);
    if (b->tree->frames[paths->rows[above].frame].kind == NA_FRAME_TASK)
        na_path_count(&paths->rows[above], NA_PATH_AWAITED, ns);
    for (uint32_t at = 0; at < await->chain.count; at++) {
        if (at && (row = range_row(b, paths, row, process, b->trace->ranges[chain[at]].label)) == 0)
            return ENOMEM;
        na_path_count(&paths->rows[row], NA_PATH_AWAITED, ns);
    }
    na_path_count(&paths->rows[row], NA_PATH_AWAITED_WITHIN, ns);
    return 0;
}

static uint32_t op_row(builder *b, const na_gpu_op *op)
{
    uint32_t row;
    if (op->call != NA_NONE) {
        row = call_row(b, op->call);
    } else {
        row = other_row(b, 0, NA_FRAME_PROCESS, op->process);
        row = row ? other_row(b, row, NA_FRAME_NO_LAUNCH, 0) : 0;
    }
    if (row && b->options.kernels) {
        row = other_row(b, row, NA_FRAME_KERNEL, op->name);
        if (row)
            b->tree->paths.rows[row].values[NA_PATH_CALLS]++;
    }
    return row;
}

static int add_cuda(builder *b)
{
    const na_trace *trace = b->trace;
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        uint32_t row = op_row(b, &trace->gpu_ops[i]);
        if (!row)
            return ENOMEM;
        na_gpu_count(&b->tree->paths.rows[row], &trace->gpu_ops[i]);
        if (!na_job_tick(b->job, i))
            return ECANCELED;
    }
    for (uint32_t i = 0; i < trace->call_count; i++) {
        if (!b->tree->gpu.effects[i].cause)
            continue;
        uint32_t row = call_row(b, i);
        if (!row)
            return ENOMEM;
        na_gpu_count_wait(&b->tree->paths.rows[row], &b->tree->gpu.effects[i]);
    }
    return 0;
}

/* Gives every call and every thread a row, and moves the helpers' ranges to their mirrors. */
static int follow_links(builder *b)
{
    const na_trace *trace = b->trace;
    na_calltree *tree = b->tree;
    tree->row_of_call = calloc(trace->call_count + 1, sizeof(uint32_t));
    tree->no_range_rows = calloc(trace->thread_count + 1, sizeof(uint32_t));
    if (!tree->row_of_call || !tree->no_range_rows)
        return ENOMEM;
    for (uint32_t i = 0; i < trace->call_count; i++)
        if ((tree->row_of_call[i] = call_row(b, i)) == 0)
            return ENOMEM;
    for (uint32_t t = 0; t < trace->thread_count; t++) {
        if ((tree->no_range_rows[t] = no_range_row(b, t)) == 0)
            return ENOMEM;
        na_slice ranges = b->mirrors ? trace->threads[t].ranges : (na_slice){0};
        for (uint32_t i = ranges.first; i < ranges.first + ranges.count; i++) {
            uint32_t parent = trace->ranges[i].parent;
            if (!b->mirrors[i] && (parent == NA_NONE || !b->mirrors[parent]))
                continue;
            if ((tree->row_of_range[i] = mirror_row(b, 0, trace->threads[t].process, i)) == 0)
                return ENOMEM;
        }
    }
    return 0;
}

static int add_idle_outside_ranges(builder *b, uint32_t process)
{
    uint32_t driver = b->tree->gpu.drivers[process];
    if (driver == NA_NONE || !has_idle(b, driver))
        return 0;
    int64_t idle = 0;
    int error = na_gpu_idle_outside_ranges(&b->tree->gpu, process, &idle);
    if (error || idle == 0)
        return error;
    uint32_t row = no_range_row(b, driver);
    if (!row)
        return ENOMEM;
    na_path_count(&b->tree->paths.rows[row], NA_PATH_IDLE, idle);
    return 0;
}

/* Passes values up to the parents, and works out self times. */
static void sum_up(na_calltree *tree)
{
    na_path *rows = tree->paths.rows;
    for (size_t i = tree->paths.count; i-- > 0;) {
        /* So far `self` has collected the children's totals. Children that overlap each other can
         * add up to more than their parent. */
        int64_t *values = rows[i].values;
        int64_t rest = values[NA_PATH_TOTAL] - values[NA_PATH_SELF];
        values[NA_PATH_SELF] = rest > 0 ? rest : 0;
        if (i == 0)
            break;
        na_path *parent = &rows[rows[i].parent];
        bool heading = tree->frames[parent->frame].kind <= NA_FRAME_THREAD;
        na_path_add(parent, &rows[i], heading ? NA_PATH_TOTAL : NA_PATH_GPU, NA_PATH_VALUES);
        na_path_count(parent, NA_PATH_SELF, values[NA_PATH_TOTAL]);
    }
}

static int add_start_end(builder *b, uint32_t thread_index)
{
    const na_thread *thread = &b->trace->threads[thread_index];
    na_paths *paths = &b->tree->start_end;
    na_gpu *gpu = &b->tree->gpu;
    if (thread->start_end.count && !b->meter.trace && !na_meter_init(&b->meter, b->trace))
        return ENOMEM;
    int error = 0;
    for (size_t i = 0; i < thread->start_end.count && !error; i++) {
        const na_range *range = &b->trace->ranges[thread->start_end.first + i];
        uint32_t row = range_row(b, paths, 0, thread->process, range->label);
        if (!row)
            return ENOMEM;
        na_path *path = &paths->rows[row];
        count_range(path, b->trace, thread->process, range, &gpu->activity);
        path->values[NA_PATH_SELF] = path->values[NA_PATH_TOTAL];
        bool on_one_thread = !(range->flags & NA_RANGE_OTHER_THREAD);
        if (on_one_thread)
            na_path_count(path, NA_PATH_OVERHEAD_SELF,
                          na_meter_read(&b->meter, thread_index, range->start, range->end));
        if (b->trace->call_count && on_one_thread)
            error = na_gpu_count_inside(gpu, thread_index, range, path, b->job);
        error = error || na_job_tick(b->job, i) ? error : ECANCELED;
    }
    return error;
}

static int build(builder *b)
{
    const na_trace *trace = b->trace;
    na_job_stage(b->job, "Merging call paths", trace->range_count + trace->gpu_op_count);
    int error = na_gpu_init(&b->tree->gpu, trace, b->options.link_threads, b->job);
    if (!error && b->tree->gpu.links.callers) {
        b->mirrors = calloc(trace->range_count + 1, sizeof *b->mirrors);
        error = b->mirrors ? 0 : ENOMEM;
    }
    error = error ? error : na_awaits_init(&b->awaits, trace, b->options.roles, b->job);
    for (uint32_t thread = 0; thread < trace->thread_count && !error; thread++)
        error = add_ranges(b, thread);
    for (size_t i = 0; i < b->awaits.count && !error; i++)
        error = add_await(b, &b->awaits.items[i]);
    error = error ? error : add_cuda(b);
    for (uint32_t process = 0; process < trace->process_count && !error; process++)
        error = add_idle_outside_ranges(b, process);
    if (!error && b->options.follow_links)
        error = follow_links(b);
    if (!error)
        sum_up(b->tree);
    for (uint32_t thread = 0; thread < trace->thread_count && !error; thread++)
        error = add_start_end(b, thread);
    if (error || !na_has_overhead(trace))
        return error;
    na_paths *paths = &b->tree->paths;
    na_overhead_sum_up(paths->rows, paths->count);
    na_overhead_sum_up(b->tree->start_end.rows, b->tree->start_end.count);
    b->tree->is_corrected = b->options.corrects;
    if (b->tree->is_corrected)
        na_overhead_subtract(paths->rows, paths->count);
    return 0;
}

int na_calltree_build(na_calltree *tree, const na_trace *trace, na_calltree_options options,
                      na_job *job)
{
    *tree = (na_calltree){.row_of_range = calloc(trace->range_count + 1, sizeof(uint32_t))};
    builder b = {
        .tree = tree,
        .trace = trace,
        .options = options,
        .job = job,
        .frame_of_tag = calloc(trace->tag_count + 1, sizeof(uint32_t)),
        .in_coroutine = options.by_task ? calloc(trace->range_count + 1, sizeof(bool)) : NULL,
    };
    new_frame(tree, NA_FRAME_ROOT, 0);
    bool ready = b.frame_of_tag && tree->row_of_range && (b.in_coroutine || !options.by_task) &&
                 tree->frames && na_paths_init(&tree->paths) && na_paths_init(&tree->start_end);
    int error = ready ? build(&b) : ENOMEM;
    free(b.frame_of_tag);
    free(b.mirrors);
    free(b.chain);
    free(b.name);
    free(b.in_coroutine);
    na_awaits_free(&b.awaits);
    na_meter_free(&b.meter);
    na_map_free(&b.other_frames);
    na_map_free(&b.merged_frames);
    na_map_free(&b.frames_apart);
    return error;
}

void na_calltree_free(na_calltree *tree)
{
    na_paths_free(&tree->paths);
    na_paths_free(&tree->start_end);
    na_gpu_free(&tree->gpu);
    na_strings_free(&tree->names);
    free(tree->frames);
    free(tree->row_of_range);
    free(tree->row_of_call);
    free(tree->no_range_rows);
}
