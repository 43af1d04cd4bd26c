#include "trace/calltree/gpu.h"

#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEVICE_TO_HOST = 2
};

static void widen(na_busy *busy, int64_t start, int64_t end)
{
    busy->start = start < busy->start ? start : busy->start;
    busy->end = end > busy->end ? end : busy->end;
}

static void add_spell(na_busy *busy, int64_t start, int64_t end)
{
    widen(busy, start, end);
    na_spell *last = busy->count ? &busy->spells[busy->count - 1] : NULL;
    if (last && start <= last->end) {
        last->end = end > last->end ? end : last->end;
    } else {
        busy->spells[busy->count] = (na_spell){start, end, na_busy_total(busy)};
        busy->count++;
    }
}

static void find_spells(na_gpu *gpu)
{
    const na_trace *trace = gpu->trace;
    for (size_t i = 0; i < trace->gpu_op_count; i++)
        gpu->busy[trace->gpu_ops[i].process].count++;
    na_spell *room = gpu->spells;
    for (size_t i = 0; i < trace->process_count; i++) {
        size_t ops = gpu->busy[i].count;
        gpu->busy[i] = (na_busy){.spells = room, .start = NA_TIME_LIMIT, .end = -NA_TIME_LIMIT};
        room += ops;
    }
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        const na_gpu_op *op = &trace->gpu_ops[i];
        add_spell(&gpu->busy[op->process], op->start, op->end);
    }
    for (size_t t = 0; t < trace->thread_count; t++) {
        const na_thread *thread = &trace->threads[t];
        na_busy *busy = &gpu->busy[thread->process];
        for (size_t i = 0; i < thread->ranges.count; i++) {
            const na_range *range = &trace->ranges[thread->ranges.first + i];
            widen(busy, range->start, range->end);
        }
        for (size_t i = 0; i < thread->calls.count; i++) {
            const na_call *call = &trace->calls[thread->calls.first + i];
            widen(busy, call->start, call->end);
        }
    }
}

static bool always_blocks(const char *name)
{
    return strstr(name, "Synchronize") ||
           (strstr(name, "Memcpy") && !strstr(name, "Async") && !strstr(name, "Graph"));
}

static int find_waits(na_gpu *gpu, na_job *job)
{
    const na_trace *trace = gpu->trace;
    enum {
        UNKNOWN,
        RETURNS,
        BLOCKS
    };
    uint8_t *verdicts = calloc(trace->strings.count + 1, 1);
    if (!verdicts)
        return ENOMEM;
    /* An "asynchronous" copy to pageable memory returns only when the data has arrived. That is
     * where tensor.item() and tensor.cpu() wait. */
    for (size_t i = 0; i < trace->gpu_op_count; i++) {
        const na_gpu_op *op = &trace->gpu_ops[i];
        if (op->kind == NA_GPU_MEMCPY && op->copy_kind == DEVICE_TO_HOST && op->call != NA_NONE &&
            op->end <= trace->calls[op->call].end)
            gpu->waits[op->call] = 1;
    }
    for (size_t t = 0; t < trace->thread_count && !job->cancelled; t++) {
        na_slice calls = trace->threads[t].calls;
        /* A runtime call may hold a driver call, whose time must not count again. */
        int64_t counted_until = -NA_TIME_LIMIT;
        for (size_t i = calls.first; i < calls.first + calls.count && na_job_tick(job, i); i++) {
            const na_call *call = &trace->calls[i];
            if (verdicts[call->name] == UNKNOWN)
                verdicts[call->name] =
                    always_blocks(na_trace_text(trace, call->name)) ? BLOCKS : RETURNS;
            bool blocked = gpu->waits[i] || verdicts[call->name] == BLOCKS;
            int64_t start = call->start > counted_until ? call->start : counted_until;
            gpu->waits[i] = 0;
            if (blocked && !call->repeat && call->end > start) {
                gpu->waits[i] = call->end - start;
                counted_until = call->end;
            }
        }
    }
    free(verdicts);
    return job->cancelled ? ECANCELED : 0;
}

int na_gpu_init(na_gpu *gpu, const na_trace *trace, na_job *job)
{
    *gpu = (na_gpu){
        .trace = trace,
        .busy = calloc(trace->process_count + 1, sizeof(na_busy)),
        .waits = calloc(trace->call_count + 1, sizeof(int64_t)),
        .spells = calloc(trace->gpu_op_count + 1, sizeof(na_spell)),
    };
    if (!gpu->busy || !gpu->waits || !gpu->spells)
        return ENOMEM;
    if (trace->gpu_op_count)
        find_spells(gpu);
    return find_waits(gpu, job);
}

void na_gpu_free(na_gpu *gpu)
{
    free(gpu->busy);
    free(gpu->waits);
    free(gpu->spells);
}

int64_t na_busy_total(const na_busy *busy)
{
    if (busy->count == 0)
        return 0;
    const na_spell *last = &busy->spells[busy->count - 1];
    return last->earlier + (last->end - last->start);
}

/* The first spell from `low` on that ends after `time`. It is mostly near, so steps double. */
static size_t spell_after(const na_busy *busy, size_t low, int64_t time)
{
    size_t high = low;
    for (size_t step = 1; high < busy->count && busy->spells[high].end <= time; step *= 2) {
        low = high + 1;
        high += step;
    }
    high = high < busy->count ? high : busy->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (busy->spells[middle].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int64_t busy_before(const na_busy *busy, size_t spell, int64_t time)
{
    if (spell == busy->count)
        return na_busy_total(busy);
    const na_spell *next = &busy->spells[spell];
    return next->earlier + (time > next->start ? time - next->start : 0);
}

int64_t na_busy_idle(const na_busy *busy, size_t *cursor, int64_t start, int64_t end)
{
    if (busy->count == 0)
        return 0;
    *cursor = spell_after(busy, *cursor, start);
    int64_t working =
        busy_before(busy, spell_after(busy, *cursor, end), end) - busy_before(busy, *cursor, start);
    return end - start - working;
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
    const na_busy *busy = &gpu->busy[process];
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
    size_t cursor = 0;
    int64_t covered_until = busy->start;
    *idle = 0;
    for (size_t i = 0; i < count; i++) {
        if (roots[i].start > covered_until)
            *idle += na_busy_idle(busy, &cursor, covered_until, roots[i].start);
        covered_until = roots[i].end > covered_until ? roots[i].end : covered_until;
    }
    *idle += na_busy_idle(busy, &cursor, covered_until, busy->end);
    free(roots);
    return 0;
}

void na_gpu_count(na_path *path, const na_gpu_op *op)
{
    na_path_count(path, NA_PATH_GPU_SELF, op->end - op->start);
    na_path_count(path, NA_PATH_GPU, op->end - op->start);
    if (op->kind == NA_GPU_KERNEL || op->kind == NA_GPU_GRAPH)
        na_path_count(path, NA_PATH_LAUNCHES, 1);
    else if (op->kind == NA_GPU_MEMCPY && op->bytes > 0)
        na_path_count(path, NA_PATH_BYTES, op->bytes);
}
