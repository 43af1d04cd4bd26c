#include "trace/calltree/build.h"

#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    na_calltree *tree;
    const na_trace *trace;
    na_calltree_options options;
    na_job *job;
    uint32_t *frame_of_tag; /* 0 until it is needed */
    na_map other_frames;
    uint32_t *row_of_range;
    bool *in_coroutine; /* for each range; only for tasks */
} builder;

/* Frames and rows alike: 0 means that memory ran out. */
static uint32_t new_frame(na_calltree *tree, na_frame_kind kind, uint32_t item)
{
    if (!NA_RESERVE(tree->frames, tree->frame_capacity, tree->frame_count + 1))
        return 0;
    tree->frames[tree->frame_count] = (na_frame){kind, item};
    return (uint32_t)tree->frame_count++;
}

NA_INLINE uint32_t range_row(builder *b, na_paths *paths, uint32_t parent, uint32_t label)
{
    uint32_t *frame = &b->frame_of_tag[b->trace->labels[label].tag];
    if (NA_UNLIKELY(!*frame))
        *frame = new_frame(b->tree, NA_FRAME_RANGE, label);
    return *frame ? na_paths_child(paths, parent, *frame) : 0;
}

static uint32_t other_row(builder *b, uint32_t parent, na_frame_kind kind, uint32_t item)
{
    uint64_t key = (uint64_t)kind << 32 | item;
    uint32_t frame = (uint32_t)na_map_get(&b->other_frames, key);
    if (!frame) {
        frame = new_frame(b->tree, kind, item);
        if (!frame || !na_map_put(&b->other_frames, key, frame))
            return 0;
    }
    return na_paths_child(&b->tree->paths, parent, frame);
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

static uint32_t call_row(builder *b, const na_call *call)
{
    return call->range == NA_NONE ? no_range_row(b, call->thread) : b->row_of_range[call->range];
}

NA_INLINE void count_range(na_path *path, const na_range *range, int64_t idle)
{
    path->values[range->flags & NA_RANGE_RESUMED ? NA_PATH_RESUMPTIONS : NA_PATH_CALLS]++;
    path->values[NA_PATH_CUT] += (range->flags & NA_RANGE_CUT) != 0;
    na_path_count(path, NA_PATH_TOTAL, range->end - range->start);
    na_path_count(path, NA_PATH_IDLE, idle);
}

/* The task that range number `index` begins or resumes, or 0. `seen` counts the thread's task
 * facts that came before the previous range. */
static na_string task_of(builder *b, const na_thread *thread, size_t index, size_t *seen)
{
    const na_range *range = &b->trace->ranges[index];
    bool inside = range->parent != NA_NONE && b->in_coroutine[range->parent];
    b->in_coroutine[index] = inside || b->options.coroutines[range->label];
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
    const na_busy *busy = &b->tree->gpu.busy[thread->process];
    size_t cursor = 0, tasks_seen = 0, end = (size_t)thread->ranges.first + thread->ranges.count;
    for (size_t i = thread->ranges.first; i < end; i++) {
        const na_range *range = &b->trace->ranges[i];
        uint32_t parent = range->parent == NA_NONE ? top : b->row_of_range[range->parent];
        int64_t idle = busy->count ? na_busy_idle(busy, &cursor, range->start, range->end) : 0;
        na_string task = b->in_coroutine ? task_of(b, thread, i, &tasks_seen) : 0;
        if (task) {
            parent = other_row(b, parent, NA_FRAME_TASK, task);
            if (!parent)
                return ENOMEM;
            count_range(&paths->rows[parent], range, idle);
        }
        uint32_t row = range_row(b, paths, parent, range->label);
        if (!row)
            return ENOMEM;
        b->row_of_range[i] = row;
        count_range(&paths->rows[row], range, idle);
        if (!na_job_tick(b->job, i))
            return ECANCELED;
    }
    return 0;
}

static uint32_t op_row(builder *b, const na_gpu_op *op)
{
    uint32_t row;
    if (op->call != NA_NONE) {
        row = call_row(b, &b->trace->calls[op->call]);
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
    for (size_t i = 0; i < trace->call_count; i++) {
        if (!b->tree->gpu.waits[i])
            continue;
        uint32_t row = call_row(b, &trace->calls[i]);
        if (!row)
            return ENOMEM;
        na_path_count(&b->tree->paths.rows[row], NA_PATH_WAIT, b->tree->gpu.waits[i]);
    }
    return 0;
}

/* Idle time that no range explains goes to the thread that made the most CUDA calls. */
static int add_idle_outside_ranges(builder *b, uint32_t process)
{
    const na_trace *trace = b->trace;
    na_slice threads = trace->processes[process].threads;
    if (b->tree->gpu.busy[process].count == 0 || threads.count == 0)
        return 0;
    int64_t idle = 0;
    int error = na_gpu_idle_outside_ranges(&b->tree->gpu, process, &idle);
    if (error || idle == 0)
        return error;
    uint32_t driver = threads.first;
    for (uint32_t t = threads.first; t < threads.first + threads.count; t++) {
        if (trace->threads[t].calls.count > trace->threads[driver].calls.count)
            driver = t;
    }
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

/* The first of the thread's calls that starts at `time` or later. */
static size_t first_call_from(const na_trace *trace, na_slice calls, int64_t time)
{
    size_t low = calls.first, high = low + calls.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (trace->calls[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns what all earlier CUDA calls launched and waited for, for each call and one more. */
static na_path *sum_calls(const builder *b)
{
    const na_trace *trace = b->trace;
    na_path *sums = calloc(trace->call_count + 1, sizeof *sums);
    if (!sums)
        return NULL;
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        if (trace->gpu_ops[i].call != NA_NONE)
            na_gpu_count(&sums[trace->gpu_ops[i].call + 1], &trace->gpu_ops[i]);
    }
    for (size_t i = 0; i < trace->call_count; i++) {
        sums[i + 1].values[NA_PATH_WAIT] = b->tree->gpu.waits[i];
        na_path_add(&sums[i + 1], &sums[i], NA_PATH_GPU, NA_PATH_VALUES);
    }
    return sums;
}

/* A start/end range gets the work of the calls that its own thread made inside it. */
static void count_calls_inside(const na_trace *trace, const na_path *sums, na_slice calls,
                               const na_range *range, na_path *path)
{
    size_t first = first_call_from(trace, calls, range->start);
    size_t end = first_call_from(trace, calls, range->end + 1);
    for (int nested = 0; nested < 2 && end > first && trace->calls[end - 1].end > range->end;
         nested++)
        end--; /* a runtime call that is still open, and the driver call inside it */
    for (int value = NA_PATH_GPU; value < NA_PATH_VALUES; value++)
        na_path_count(path, value, sums[end].values[value] - sums[first].values[value]);
    path->values[NA_PATH_GPU_SELF] = path->values[NA_PATH_GPU];
}

static int add_start_end(builder *b)
{
    const na_trace *trace = b->trace;
    na_paths *paths = &b->tree->start_end;
    na_path *sums = NULL;
    int error = 0;
    for (size_t t = 0; t < trace->thread_count && !error; t++) {
        const na_thread *thread = &trace->threads[t];
        const na_busy *busy = &b->tree->gpu.busy[thread->process];
        size_t cursor = 0;
        for (size_t i = 0; i < thread->start_end.count && !error; i++) {
            const na_range *range = &trace->ranges[thread->start_end.first + i];
            uint32_t row = range_row(b, paths, 0, range->label);
            if (!sums && thread->calls.count)
                sums = sum_calls(b);
            if (!row || (!sums && thread->calls.count)) {
                error = ENOMEM;
                break;
            }
            na_path *path = &paths->rows[row];
            count_range(path, range, na_busy_idle(busy, &cursor, range->start, range->end));
            path->values[NA_PATH_SELF] = path->values[NA_PATH_TOTAL];
            if (thread->calls.count && !(range->flags & NA_RANGE_OTHER_THREAD))
                count_calls_inside(trace, sums, thread->calls, range, path);
            error = na_job_tick(b->job, i) ? 0 : ECANCELED;
        }
    }
    free(sums);
    return error;
}

static int build(builder *b)
{
    const na_trace *trace = b->trace;
    na_job_stage(b->job, "Merging call paths", trace->range_count + trace->gpu_op_count);
    int error = na_gpu_init(&b->tree->gpu, trace, b->job);
    for (uint32_t thread = 0; thread < trace->thread_count && !error; thread++)
        error = add_ranges(b, thread);
    error = error ? error : add_cuda(b);
    for (uint32_t process = 0; process < trace->process_count && !error; process++)
        error = add_idle_outside_ranges(b, process);
    if (error)
        return error;
    sum_up(b->tree);
    return add_start_end(b);
}

int na_calltree_build(na_calltree *tree, const na_trace *trace, na_calltree_options options,
                      na_job *job)
{
    *tree = (na_calltree){0};
    builder b = {
        .tree = tree,
        .trace = trace,
        .options = options,
        .job = job,
        .frame_of_tag = calloc(trace->tag_count + 1, sizeof(uint32_t)),
        .row_of_range = calloc(trace->range_count + 1, sizeof(uint32_t)),
        .in_coroutine = options.coroutines ? calloc(trace->range_count + 1, sizeof(bool)) : NULL,
    };
    new_frame(tree, NA_FRAME_ROOT, 0);
    bool ready = b.frame_of_tag && b.row_of_range && (b.in_coroutine || !options.coroutines) &&
                 tree->frames && na_paths_init(&tree->paths) && na_paths_init(&tree->start_end);
    int error = ready ? build(&b) : ENOMEM;
    free(b.frame_of_tag);
    free(b.row_of_range);
    free(b.in_coroutine);
    na_map_free(&b.other_frames);
    return error;
}

void na_calltree_free(na_calltree *tree)
{
    na_paths_free(&tree->paths);
    na_paths_free(&tree->start_end);
    na_gpu_free(&tree->gpu);
    free(tree->frames);
}
