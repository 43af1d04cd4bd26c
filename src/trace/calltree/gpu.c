#include "trace/calltree/gpu.h"

#include "support/vector.h"
#include "trace/model/sort.h"

uint32_t na_gpu_owner(const na_gpu *gpu, uint32_t call)
{
    uint32_t caller = na_caller_of(&gpu->links, call);
    return caller == NA_NONE ? gpu->trace->calls[call].thread
                             : na_trace_thread_of(gpu->trace, caller);
}

static int find_drivers(na_gpu *gpu)
{
    const na_trace *trace = gpu->trace;
    gpu->drivers = calloc(trace->process_count + 1, sizeof *gpu->drivers);
    uint32_t *calls = gpu->drivers ? calloc(trace->thread_count + 1, sizeof *calls) : NULL;
    if (!calls)
        return ENOMEM;
    for (uint32_t i = 0; i < trace->call_count; i++)
        calls[na_gpu_owner(gpu, i)]++;
    for (size_t process = 0; process < trace->process_count; process++) {
        na_slice threads = trace->processes[process].threads;
        uint32_t driver = threads.count ? threads.first : NA_NONE;
        for (uint32_t t = threads.first; t < threads.first + threads.count; t++)
            driver = calls[t] > calls[driver] ? t : driver;
        gpu->drivers[process] = driver;
    }
    free(calls);
    return 0;
}

int na_gpu_init(na_gpu *gpu, const na_trace *trace, bool links_threads, na_job *job)
{
    *gpu = (na_gpu){.trace = trace};
    int error = na_activity_init(&gpu->activity, trace, job);
    error = error ? error : na_find_waits(&gpu->activity, job, &gpu->effects);
    if (!error && links_threads)
        error = na_find_links(trace, job, &gpu->links);
    return error ? error : find_drivers(gpu);
}

void na_gpu_free(na_gpu *gpu)
{
    na_activity_free(&gpu->activity);
    free(gpu->effects);
    free(gpu->links.callers);
    free(gpu->drivers);
    free(gpu->sums);
}

typedef struct {
    int64_t start, end;
} interval;

static int by_start(const void *left, const void *right)
{
    int64_t a = ((const interval *)left)->start, b = ((const interval *)right)->start;
    return (a > b) - (a < b);
}

int na_gpu_idle_outside_ranges(const na_gpu *gpu, uint32_t process, int64_t *idle)
{
    const na_trace *trace = gpu->trace;
    const na_gpu_user *user = &gpu->activity.users[process];
    na_slice threads = trace->processes[process].threads;
    interval *roots = NULL;
    size_t count = 0, capacity = 0;
    for (size_t t = threads.first; t < threads.first + threads.count; t++) {
        na_slice ranges = trace->threads[t].ranges;
        for (size_t i = ranges.first; i < ranges.first + ranges.count; i++) {
            if (trace->ranges[i].parent != NA_NONE)
                continue;
            if (!NA_RESERVE(roots, capacity, count + 1)) {
                free(roots);
                return ENOMEM;
            }
            roots[count++] = (interval){trace->ranges[i].start, trace->ranges[i].end};
        }
    }
    if (count)
        qsort(roots, count, sizeof *roots, by_start);
    int64_t covered_until = user->start;
    *idle = 0;
    for (size_t i = 0; i < count; i++) {
        if (roots[i].start > covered_until)
            *idle += na_activity_idle(&gpu->activity, process, covered_until, roots[i].start);
        covered_until = roots[i].end > covered_until ? roots[i].end : covered_until;
    }
    if (covered_until < user->end)
        *idle += na_activity_idle(&gpu->activity, process, covered_until, user->end);
    free(roots);
    return 0;
}

void na_gpu_count(na_path *path, const na_gpu_op *op)
{
    na_path_count(path, NA_PATH_GPU_SELF, op->end - op->start);
    na_path_count(path, NA_PATH_GPU, op->end - op->start);
    if (op->collective)
        na_path_count(path, NA_PATH_COMMUNICATION, op->end - op->start);
    if (op->kind == NA_GPU_KERNEL || op->kind == NA_GPU_GRAPH)
        na_path_count(path, NA_PATH_LAUNCHES, 1);
    else if (op->kind == NA_GPU_MEMCPY && op->bytes > 0)
        na_path_count(path, NA_PATH_BYTES, op->bytes);
}

void na_gpu_count_wait(na_path *path, const na_call_effect *effect)
{
    if (effect->cause) {
        na_path_count(path, NA_PATH_WAIT, effect->wait_ns);
        na_path_count(path, NA_PATH_WAIT + effect->cause, effect->wait_ns);
    }
}

#define SUM_PRECEDES(a, b)                                                                         \
    ((a)->thread != (b)->thread ? (a)->thread < (b)->thread : (a)->start < (b)->start)
NA_DEFINE_SORT(sort_sums, na_running_sum, SUM_PRECEDES)

static void add_sums(int64_t *sums, const int64_t *terms)
{
    for (int i = 0; i < NA_PATH_VALUES - NA_PATH_GPU; i++)
        sums[i] = na_add_saturated(sums[i], terms[i]);
}

/* The first sum stays zero, so that a difference needs no special case. */
static int sum_calls(na_gpu *gpu, na_job *job)
{
    const na_trace *trace = gpu->trace;
    gpu->sums = calloc(trace->call_count + 1, sizeof *gpu->sums);
    if (!gpu->sums)
        return ENOMEM;
    na_running_sum *sums = gpu->sums + 1;
    for (uint32_t i = 0; i < trace->call_count; i++) {
        na_path path = {0};
        na_gpu_count_wait(&path, &gpu->effects[i]);
        sums[i] = (na_running_sum){na_gpu_owner(gpu, i), i, trace->calls[i].start, {0}};
        add_sums(sums[i].sums, &path.values[NA_PATH_GPU]);
    }
    for (const na_gpu_op *op = trace->gpu_ops; op < trace->gpu_ops + trace->gpu_op_count; op++) {
        na_path path = {0};
        na_gpu_count(&path, op);
        if (op->call != NA_NONE)
            add_sums(sums[op->call].sums, &path.values[NA_PATH_GPU]);
    }
    int error = sort_sums(sums, trace->call_count, job);
    for (size_t i = 0; i < trace->call_count; i++)
        add_sums(sums[i].sums, gpu->sums[i].sums);
    return error;
}

/* How many calls come before `time` on `thread`, with those of all earlier threads. */
static size_t calls_before(const na_gpu *gpu, uint32_t thread, int64_t time)
{
    const na_running_sum wanted = {.thread = thread, .start = time};
    size_t low = 0, high = gpu->trace->call_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (SUM_PRECEDES(&gpu->sums[middle + 1], &wanted))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int na_gpu_count_inside(na_gpu *gpu, uint32_t thread, const na_range *range, na_path *path,
                        na_job *job)
{
    int error = gpu->sums ? 0 : sum_calls(gpu, job);
    if (error)
        return error;
    size_t first = calls_before(gpu, thread, range->start);
    size_t end = calls_before(gpu, thread, range->end + 1);
    for (int nested = 0;
         nested < 2 && end > first && gpu->trace->calls[gpu->sums[end].call].end > range->end;
         nested++)
        end--; /* a runtime call that is still open, and the driver call inside it */
    for (int i = 0; i < NA_PATH_VALUES - NA_PATH_GPU; i++)
        na_path_count(path, NA_PATH_GPU + i, gpu->sums[end].sums[i] - gpu->sums[first].sums[i]);
    path->values[NA_PATH_GPU_SELF] = path->values[NA_PATH_GPU];
    return 0;
}
