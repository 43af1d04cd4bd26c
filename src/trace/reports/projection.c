/* nvtx_gpu_proj_trace and nvtx_gpu_proj_sum: each range projected onto the GPU work that it
 * launched, alone and by name and style. */
#include "support/vector.h"
#include "trace/model/keys.h"
#include "trace/model/nester.h"
#include "trace/model/sort.h"
#include "trace/reports/attribution.h"
#include "trace/reports/range_stack.h"
#include "trace/reports/summary.h"

static const na_field trace_fields[] = {
    {"Name", NA_TEXT, 0, false},
    {"Projected Start", NA_INTEGER, 0, true},
    {"Projected Duration", NA_INTEGER, 0, true},
    {"Orig Start", NA_INTEGER, 0, true},
    {"Orig Duration", NA_INTEGER, 0, true},
    {"Style", NA_TEXT, 0, false},
    {"PID", NA_INTEGER, 0, false},
    {"TID", NA_INTEGER, 0, false},
    {"NumGPUOps", NA_INTEGER, 0, false},
    {"Lvl", NA_INTEGER, 0, false},
    {"NumChild", NA_INTEGER, 0, false},
    {"RangeId", NA_INTEGER, 0, false},
    {"ParentId", NA_INTEGER, 0, false},
    {"RangeStack", NA_TEXT, 0, false},
    {"", NA_TEXT, 0, false},
};

static const na_field sum_fields[] = {
    {"Range", NA_TEXT, 0, false},
    {"Style", NA_TEXT, 0, false},
    {"Total Proj Time", NA_INTEGER, 0, true},
    {"Total Range Time", NA_INTEGER, 0, true},
    {"Range Instances", NA_INTEGER, 0, false},
    NA_TIME_FIELDS("Proj "),
    {"Total GPU Ops", NA_INTEGER, 0, false},
    {"Avg GPU Ops", NA_REAL, 1, false},
    {"Avg Range Lvl", NA_REAL, 1, false},
    {"Avg Num Child", NA_REAL, 1, false},
    {"", NA_TEXT, 0, false},
};

/* A range that launched work. */
typedef struct {
    int64_t start, end; /* of that work */
    uint32_t range, launches;
    uint32_t parent, level; /* among the ranges of both styles */
} projection;

/* Gets each projection after that of its parent. Returns 0 to go on. */
typedef int projection_handler(void *context, const projection *each);

typedef struct {
    const na_trace *trace;
    na_job *job;
    projection_handler *handler;
    void *context;
    na_attribution attribution;
    uint32_t *counted_for; /* by call: the last range that counted it, plus one */
} projector;

static int project(projector *self, const na_launcher *launcher, uint32_t parent, uint32_t level)
{
    projection made = {INT64_MAX, INT64_MIN, launcher->range, 0, parent, level};
    for (uint32_t i = launcher->launches.first; i < na_slice_end(launcher->launches); i++) {
        const na_launch *launch = &self->attribution.launches[i];
        if (launch->end > launcher->end)
            continue;
        made.start = na_earlier(made.start, launch->work_start);
        made.end = na_later(made.end, launch->work_end);
        made.launches += self->counted_for[launch->original] != launcher->range + 1;
        self->counted_for[launch->original] = launcher->range + 1;
    }
    bool goes_on = na_job_advance(self->job, launcher->launches.count);
    return goes_on ? self->handler(self->context, &made) : ECANCELED;
}

/* Levels here come from nesting both styles together, so it merges the thread's two lists. */
static int project_thread(projector *self, size_t number, na_nester *nester)
{
    const na_trace *trace = self->trace;
    const na_thread *thread = &trace->threads[number];
    na_slice launchers = self->attribution.threads[number].launchers;
    const na_launcher *all = self->attribution.launchers;
    na_both_styles walk = na_both_styles_of(trace, thread);
    uint32_t next_launcher[] = {launchers.first, launchers.first};
    while (next_launcher[1] < na_slice_end(launchers) &&
           all[next_launcher[1]].range < thread->start_end.first)
        next_launcher[1]++;

    int error = 0;
    for (uint32_t left = launchers.count; !error && left > 0;) {
        uint32_t index = na_next_range(&walk, INT64_MAX), parent, level;
        na_range range = trace->ranges[index];
        bool style = range.flags & NA_RANGE_START_END;
        if (range.flags & NA_RANGE_OTHER_THREAD)
            continue;
        range.end = na_end_of(trace, &range, trace->open_end_ranges);
        error = na_nester_add(nester, &range, index, &parent, &level);
        if (trace->per_domain) {
            parent = range.parent;
            level = range.depth;
        }
        if (!error && next_launcher[style] < na_slice_end(launchers) &&
            all[next_launcher[style]].range == index) {
            error = project(self, &all[next_launcher[style]++], parent, level);
            left--;
        }
    }
    return error;
}

static int project_all(const na_trace *trace, projection_handler *handler, void *context,
                       na_job *job)
{
    projector self = {.trace = trace, .job = job, .handler = handler, .context = context};
    self.counted_for = calloc(trace->call_count + 1, sizeof *self.counted_for);
    int error = self.counted_for ? na_attribute(trace, false, job, &self.attribution) : ENOMEM;
    na_job_stage(job, "Projecting", self.attribution.pair_count);
    for (size_t i = 0; !error && i < trace->thread_count; i++) {
        na_nester nester = {0};
        error = project_thread(&self, i, &nester);
        na_nester_free(&nester);
    }
    free(self.counted_for);
    na_attribution_free(&self.attribution);
    return error;
}

static int64_t length_of(const na_trace *trace, const na_range *range)
{
    return na_trace_elapsed(trace, range->start, na_end_of(trace, range, trace->open_end_ranges));
}

typedef struct {
    uint32_t row;       /* of the range */
    uint32_t projected; /* an index of `projected` */
} entry;

#define ENTRY_PRECEDES(a, b) ((a)->row < (b)->row)
NA_DEFINE_SORT(sort_entries, entry, ENTRY_PRECEDES)

typedef struct {
    na_table table;
    na_range *projected; /* with the times of the work, and parents that are in this array too */
    struct {
        uint32_t range, launches, children;
    } * origins;
    entry *entries;
    uint32_t *place_of_range; /* in `projected`, plus one; only while the table is made */
    size_t projected_capacity, origin_capacity, deepest;
} listing;

static bool fetch(const na_table *table, na_cursor *cursor, size_t row)
{
    const listing *self = (const listing *)table;
    const na_trace *trace = table->trace;
    uint32_t index = self->entries[row].projected;
    const na_range *work = &self->projected[index];
    const na_range *range = &trace->ranges[self->origins[index].range];
    const na_thread *thread = na_cursor_thread(cursor, trace, self->origins[index].range);
    na_put_range_name(na_rewind(&cursor->name), trace, &trace->labels[range->label]);
    na_cell *cell = cursor->cells;
    *cell++ = na_buffer_cell(&cursor->name);
    *cell++ = na_integer_cell(work->start);
    *cell++ = na_integer_cell(work->end - work->start);
    *cell++ = na_integer_cell(range->start);
    *cell++ = na_integer_cell(length_of(trace, range));
    *cell++ = na_style_cell(range);
    *cell++ = na_integer_cell(trace->processes[thread->process].pid);
    *cell++ = na_integer_cell(thread->tid);
    *cell++ = na_integer_cell(self->origins[index].launches);
    *cell++ = na_integer_cell(work->depth);
    *cell++ = na_integer_cell(self->origins[index].children);
    *cell++ = na_integer_cell(work->row);
    *cell++ = work->depth ? na_integer_cell(self->projected[work->parent].row) : na_null_cell();
    return na_range_stack(self->projected, index, cursor, cell) && !cursor->name.error;
}

static void destroy(na_table *table)
{
    listing *self = (listing *)table;
    free(self->projected);
    free(self->origins);
    free(self->entries);
}

static int list_projection(void *context, const projection *each)
{
    listing *self = context;
    size_t index = self->table.row_count;
    if (!NA_RESERVE(self->projected, self->projected_capacity, index + 1) ||
        !NA_RESERVE(self->origins, self->origin_capacity, index + 1))
        return ENOMEM;
    na_range work = {.start = each->start, .end = each->end};
    work.row = self->table.trace->ranges[each->range].row;
    work.parent = each->parent == NA_NONE ? NA_NONE : self->place_of_range[each->parent] - 1;
    if (work.parent != NA_NONE) {
        work.depth = self->projected[work.parent].depth + 1;
        self->origins[work.parent].children++;
    }
    self->deepest = work.depth > self->deepest ? work.depth : self->deepest;
    self->projected[index] = work;
    self->origins[index].range = each->range;
    self->origins[index].launches = each->launches;
    self->origins[index].children = 0;
    self->place_of_range[each->range] = (uint32_t)++self->table.row_count;
    return self->deepest < NA_STACK_LIMIT ? 0 : NA_STACK_TOO_DEEP;
}

static int order_rows(listing *self, na_job *job)
{
    self->entries = calloc(self->table.row_count + 1, sizeof *self->entries);
    if (!self->entries)
        return ENOMEM;
    for (uint32_t i = 0; i < self->table.row_count; i++)
        self->entries[i] = (entry){self->projected[i].row, i};
    return sort_entries(self->entries, self->table.row_count, job);
}

int na_nvtx_gpu_proj_trace(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    listing *self = na_table_new(sizeof *self, trace, trace_fields);
    if (!self)
        return ENOMEM;
    self->table.fetch = fetch;
    self->table.destroy = destroy;
    self->place_of_range = calloc(trace->range_count + 1, sizeof *self->place_of_range);
    int error = self->place_of_range ? project_all(trace, list_projection, self, job) : ENOMEM;
    free(self->place_of_range);
    self->table.widest_row = na_longest_label(trace) + strlen("StartEnd") +
                             (self->deepest + 1) * NA_STACK_BYTES_PER_LEVEL;
    return na_table_finish(&self->table, error ? error : order_rows(self, job), table);
}

/* One row of the summary. */
typedef struct {
    na_samples projected;
    const na_range *example;
    int64_t range_time, launches, levels, children;
} group;

typedef struct {
    const na_trace *trace;
    na_keys keys; /* a tag and a style */
    group *groups;
    size_t group_count, group_capacity;
} builder;

static group *group_of(builder *self, const na_range *range)
{
    uint64_t key =
        na_pair(self->trace->labels[range->label].report_tag, range->flags & NA_RANGE_START_END);
    uint32_t number;
    if (!NA_RESERVE(self->groups, self->group_capacity, self->group_count + 1) ||
        !na_keys_add(&self->keys, &key, 1, &number))
        return NULL;
    if (number == self->group_count)
        self->groups[self->group_count++] = (group){.example = range};
    return &self->groups[number];
}

static int add_projection(void *context, const projection *each)
{
    builder *self = context;
    const na_range *range = &self->trace->ranges[each->range];
    group *into = group_of(self, range);
    if (!into || !na_samples_add(&into->projected, each->end - each->start))
        return ENOMEM;
    into->range_time = na_add_saturated(into->range_time, length_of(self->trace, range));
    into->launches += each->launches;
    into->levels += each->level;
    if (each->parent == NA_NONE)
        return 0;
    group *above = group_of(self, &self->trace->ranges[each->parent]);
    if (!above)
        return ENOMEM;
    above->children++;
    return 0;
}

static void add_row(const na_trace *trace, na_summary *summary, group *each)
{
    na_statistics statistics = na_samples_reduce(&each->projected);
    na_add_range_name(summary, &trace->labels[each->example->label]);
    na_add_cell(summary, na_style_cell(each->example));
    na_add_integer(summary, statistics.total);
    na_add_integer(summary, each->range_time);
    na_add_integer(summary, statistics.count);
    na_add_times(summary, &statistics);
    na_add_integer(summary, each->launches);
    na_add_rounded(summary, (double)each->launches / (double)statistics.count);
    na_add_rounded(summary, (double)each->levels / (double)statistics.count);
    na_add_rounded(summary, (double)each->children / (double)statistics.count);
}

int na_nvtx_gpu_proj_sum(na_trace *trace, unsigned options, na_job *job, na_table **table)
{
    (void)options;
    static const na_order order[] = {{2, true}, {0, false}, {1, false}, {-1, false}};
    builder self = {.trace = trace};
    na_summary *summary = na_summary_new(trace, sum_fields);
    int error = summary ? project_all(trace, add_projection, &self, job) : ENOMEM;
    for (size_t i = 0; i < self.group_count; i++) {
        if (!error && self.groups[i].projected.count > 0)
            add_row(trace, summary, &self.groups[i]);
        na_samples_free(&self.groups[i].projected);
    }
    free(self.groups);
    na_keys_free(&self.keys);
    return na_summary_finish(summary, error, order, job, table);
}
