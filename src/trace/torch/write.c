#include "trace/torch/write.h"

#include "support/facts.h"
#include "trace/model/ids.h"
#include "trace/convert/database.h"
#include "trace/model/spells.h"

#include <errno.h>
#include <stdlib.h>

#define GPU_COLUMNS                                                                                \
    "start INTEGER NOT NULL, end INTEGER NOT NULL, deviceId INTEGER NOT NULL,"                     \
    " contextId INTEGER NOT NULL, streamId INTEGER NOT NULL, correlationId INTEGER,"               \
    " globalPid INTEGER,"

enum {
    PYTHON_DOMAIN = 1,
    FACTS_DOMAIN,
    FIRST_UNUSED_TID = 1 << 23,
    LARGE_EVENT_COUNT = 100000,
};

/* Columns that no row fills come last. `nsys stats` needs them to be there. */
static const struct {
    const char *name, *columns;
} tables[] = {
    [NA_TORCH_CALL] = {"CUPTI_ACTIVITY_KIND_RUNTIME",
                       "start INTEGER NOT NULL, end INTEGER NOT NULL, eventClass INTEGER NOT NULL,"
                       " globalTid INTEGER, correlationId INTEGER, nameId INTEGER NOT NULL,"
                       " returnValue INTEGER"},
    [NA_TORCH_KERNEL] = {"CUPTI_ACTIVITY_KIND_KERNEL", GPU_COLUMNS
                         " demangledName INTEGER NOT NULL, shortName INTEGER NOT NULL,"
                         " registersPerThread INTEGER, gridX INTEGER, gridY INTEGER, gridZ INTEGER,"
                         " blockX INTEGER, blockY INTEGER, blockZ INTEGER,"
                         " staticSharedMemory INTEGER, dynamicSharedMemory INTEGER,"
                         " mangledName INTEGER, greenContextId INTEGER, graphNodeId INTEGER"},
    [NA_TORCH_MEMCPY] = {"CUPTI_ACTIVITY_KIND_MEMCPY", GPU_COLUMNS
                         " bytes INTEGER NOT NULL, copyKind INTEGER NOT NULL, srcKind INTEGER,"
                         " dstKind INTEGER, greenContextId INTEGER, graphNodeId INTEGER"},
    [NA_TORCH_MEMSET] = {"CUPTI_ACTIVITY_KIND_MEMSET", GPU_COLUMNS
                         " bytes INTEGER NOT NULL, memKind INTEGER, greenContextId INTEGER,"
                         " graphNodeId INTEGER, value INTEGER"},
};

typedef struct {
    na_torch_profile *profile;
    const na_torch_meanings *meanings;
    na_job *job;
    int64_t zero;                                 /* the earliest time of the profile */
    na_string *functions, *kernels, *short_names; /* the trace's strings, by the profile's */
    na_map launchers;      /* with several processes: the global id of each correlation id's */
    uint32_t unidentified; /* threads so far */
    bool lacks_memory;
    na_trace_file file;
} writer;

static na_string add_text(writer *self, const char *text)
{
    na_string id;
    self->lacks_memory |= !na_strings_add(&self->file.strings, text, strlen(text), &id);
    return id;
}

static void add_naming(writer *self, na_naming naming, const char *text)
{
    naming.text = add_text(self, text);
    self->lacks_memory |= !na_trace_file_add_naming(&self->file, naming);
}

static uint64_t global_id_of(const na_torch_name *process_or_thread)
{
    return (uint64_t)process_or_thread->numbers[0];
}

static void name_thread(writer *self, uint64_t thread, const char *name)
{
    if (name[0])
        add_naming(self, (na_naming){.thread = thread, .type = NA_TYPE_THREAD_NAME}, name);
}

static void name_process(writer *self, const na_torch_name *process)
{
    const na_torch_names *categories = &self->meanings->categories;
    na_naming naming = {.thread = global_id_of(process), .type = NA_TYPE_DOMAIN};
    self->lacks_memory |= !na_map_put(&self->file.programs, NA_PROCESS_OF(naming.thread),
                                      add_text(self, process->text) + UINT64_C(1));
    naming.domain = PYTHON_DOMAIN;
    if (self->profile->counts[NA_TORCH_FUNCTION])
        add_naming(self, naming, "python");
    naming.type = NA_TYPE_CATEGORY;
    for (naming.category = 1; naming.category <= categories->count; naming.category++)
        add_naming(self, naming, categories->items[naming.category - 1].text);
    naming.domain = 0;
    naming.category = NA_TORCH_ANNOTATION;
    add_naming(self, naming, "annotation");
    naming.category = NA_TORCH_OPERATOR;
    add_naming(self, naming, "operator");
}

static void add_names(writer *self)
{
    const na_torch_meanings *meanings = self->meanings;
    for (size_t i = 0; i < meanings->functions.count; i++)
        self->functions[i] = add_text(self, meanings->functions.items[i].text);
    for (size_t i = 0; i < meanings->gpu_names.count; i++) {
        self->kernels[i] = add_text(self, na_strings_text(&self->profile->gpu_names, (na_string)i));
        self->short_names[i] = add_text(self, meanings->gpu_names.items[i].text);
    }
    for (size_t i = 0; i < meanings->processes.count; i++)
        name_process(self, &meanings->processes.items[i]);
    for (size_t i = 0; i < meanings->threads.count; i++)
        name_thread(self, global_id_of(&meanings->threads.items[i]),
                    meanings->threads.items[i].text);
    uint64_t main_thread = global_id_of(&meanings->processes.items[0]);
    add_naming(self, (na_naming){0, main_thread, NA_TYPE_DOMAIN, .domain = FACTS_DOMAIN},
               NA_FACTS_DOMAIN);
    for (size_t i = 0; i < meanings->facts.count; i++)
        *na_events_add(&self->file.events) =
            (na_row){.thread = main_thread,
                     .text = add_text(self, meanings->facts.items[i].text),
                     .domain = FACTS_DOMAIN,
                     .type = NA_TYPE_MARK};
}

/* The stacks of the threads that the profiler could not identify follow each other under the tid 0,
 * and would nest in each other. Each gets a tid that Linux does not use. */
static uint64_t thread_of(writer *self, const na_cpu_event *event)
{
    const na_torch_name *thread = &self->meanings->threads.items[event->thread];
    uint64_t id = global_id_of(thread);
    if (id != NA_PROCESS_OF(id) || event->kind != NA_TORCH_FUNCTION)
        return id;
    bool begins_thread = self->meanings->functions.items[event->name].numbers[1];
    self->unidentified += begins_thread && self->unidentified < FIRST_UNUSED_TID - 1;
    if (self->unidentified < 2)
        return id;
    id += FIRST_UNUSED_TID + self->unidentified;
    if (begins_thread)
        name_thread(self, id, thread->text);
    return id;
}

static int add_ranges(writer *self)
{
    const na_torch_meanings *meanings = self->meanings;
    for (size_t i = 0; i < self->profile->cpu_count; i++) {
        const na_cpu_event *event = &self->profile->cpu_events[i];
        na_row row = {.start = event->start - self->zero,
                      .end = event->end - self->zero,
                      .thread = thread_of(self, event),
                      .text = event->name,
                      .category = event->kind == NA_TORCH_MARK ? 0 : event->kind,
                      .type = event->kind == NA_TORCH_MARK ? NA_TYPE_MARK : NA_TYPE_PUSH_POP};
        if (event->kind == NA_TORCH_FUNCTION) {
            row.text = self->functions[event->name];
            row.domain = PYTHON_DOMAIN;
            row.category = (uint32_t)meanings->functions.items[event->name].numbers[0];
        }
        if (event->kind != NA_TORCH_CALL)
            *na_events_add(&self->file.events) = row;
        if (!na_job_tick(self->job, i))
            return ECANCELED;
    }
    return self->lacks_memory ? ENOMEM : 0;
}

static void add_number(na_cell_cursor *cell, int64_t number)
{
    if (number == NA_ABSENT)
        na_cell_null(cell);
    else
        na_cell_integer(cell, number);
}

static void add_call(writer *self, na_pages *pages, const na_cpu_event *call)
{
    uint64_t thread = global_id_of(&self->meanings->threads.items[call->thread]);
    na_cell_buffer buffer;
    na_cell_cursor cell = {buffer.types, buffer.values};
    na_cell_integer(&cell, call->start - self->zero);
    na_cell_integer(&cell, call->end - self->zero);
    na_cell_integer(&cell, 0);
    na_cell_integer(&cell, (int64_t)thread);
    add_number(&cell, call->id);
    na_cell_integer(&cell, call->name);
    na_pages_add(pages, pages->last_row + 1, &buffer, cell);
    if (self->meanings->processes.count > 1 && call->id != NA_ABSENT &&
        !na_map_put(&self->launchers, (uint64_t)call->id, NA_PROCESS_OF(thread)))
        pages->error = ENOMEM;
}

static void add_work(const writer *self, na_pages *pages, const na_gpu_event *work)
{
    uint64_t process = na_map_get(&self->launchers, (uint64_t)work->correlation);
    if (!process)
        process = NA_PROCESS_OF(global_id_of(&self->meanings->processes.items[0]));
    na_cell_buffer buffer;
    na_cell_cursor cell = {buffer.types, buffer.values};
    na_cell_integer(&cell, work->start - self->zero);
    na_cell_integer(&cell, work->end - self->zero);
    na_cell_integer(&cell, work->device == NA_ABSENT ? 0 : work->device);
    na_cell_integer(&cell, work->context == NA_ABSENT ? 0 : work->context);
    na_cell_integer(&cell, work->stream == NA_ABSENT ? 0 : work->stream);
    add_number(&cell, work->correlation);
    na_cell_integer(&cell, (int64_t)process);
    if (work->kind == NA_TORCH_KERNEL) {
        na_cell_integer(&cell, self->kernels[work->name]);
        na_cell_integer(&cell, self->short_names[work->name]);
        add_number(&cell, work->registers);
        for (size_t axis = 0; axis < NA_COUNT(work->grid); axis++)
            add_number(&cell, work->grid[axis]);
        for (size_t axis = 0; axis < NA_COUNT(work->block); axis++)
            add_number(&cell, work->block[axis]);
        add_number(&cell, work->shared_memory); /* the file has only the sum of both kinds */
        add_number(&cell, work->shared_memory == NA_ABSENT ? NA_ABSENT : 0);
    } else {
        const int64_t *kinds = self->meanings->gpu_names.items[work->name].numbers;
        na_cell_integer(&cell, work->bytes);
        if (work->kind == NA_TORCH_MEMCPY) {
            na_cell_integer(&cell, kinds[0]);
            na_cell_integer(&cell, kinds[1]);
        }
        na_cell_integer(&cell, kinds[2]);
    }
    na_pages_add(pages, pages->last_row + 1, &buffer, cell);
}

static int write_table(writer *self, const char *output, na_torch_kind kind)
{
    const na_torch_profile *profile = self->profile;
    na_pages pages;
    int error = na_trace_file_add_table(output, tables[kind].name, tables[kind].columns, &pages);
    if (error)
        return error;
    for (size_t i = 0; kind == NA_TORCH_CALL && i < profile->cpu_count; i++)
        if (profile->cpu_events[i].kind == kind)
            add_call(self, &pages, &profile->cpu_events[i]);
    for (size_t i = 0; kind != NA_TORCH_CALL && i < profile->gpu_count; i++)
        if (profile->gpu_events[i].kind == kind)
            add_work(self, &pages, &profile->gpu_events[i]);
    error = na_pages_close(&pages);
    return error ? error : na_job_advance(self->job, 0) ? 0 : ECANCELED;
}

static void measure_span(writer *self)
{
    const na_torch_profile *profile = self->profile;
    int64_t first = INT64_MAX, last = 0;
    for (size_t i = 0; i < profile->cpu_count; i++) {
        first = na_earlier(first, profile->cpu_events[i].start);
        last = na_later(last, profile->cpu_events[i].end);
    }
    for (size_t i = 0; i < profile->gpu_count; i++) {
        first = na_earlier(first, profile->gpu_events[i].start);
        last = na_later(last, profile->gpu_events[i].end);
    }
    self->zero = na_earlier(first, last);
    self->file.duration = last - self->zero;
    self->file.start_utc_ns = (uint64_t)(profile->base_utc_ns + self->zero);
}

static int write_file(writer *self, const char *output)
{
    na_torch_profile *profile = self->profile;
    measure_span(self);
    int error = na_trace_file_create(&self->file, output,
                                     profile->cpu_count + profile->gpu_count > LARGE_EVENT_COUNT);
    if (error)
        return error;
    self->file.strings = profile->names;
    profile->names = (na_strings){0};
    add_names(self);
    error = add_ranges(self);
    error = na_trace_file_close(&self->file, error, self->job);
    for (unsigned kind = 0; !error && kind < NA_COUNT(tables); kind++)
        if (tables[kind].name && profile->counts[kind])
            error = write_table(self, output, (na_torch_kind)kind);
    return error;
}

int na_torch_write(na_torch_profile *profile, const na_torch_meanings *meanings, const char *output,
                   na_job *job)
{
    size_t functions = meanings->functions.count, kernels = meanings->gpu_names.count;
    writer *self = calloc(1, sizeof *self);
    na_string *strings = calloc(functions + 2 * kernels, sizeof *strings);
    int error = ENOMEM;
    if (self && strings) {
        self->profile = profile;
        self->meanings = meanings;
        self->job = job;
        self->functions = strings;
        self->kernels = strings + functions;
        self->short_names = self->kernels + kernels;
        na_job_stage(job, "Converting", profile->cpu_count);
        error = write_file(self, output);
        na_map_free(&self->launchers);
    }
    free(strings);
    free(self);
    return error;
}
