/* Reads NVTX counters from the GENERIC_EVENT tables, and keeps the selected part of each.
 *
 * A counter, or a group of them, is a type of event whose source is named GenericCounters. Other
 * sources, such as ftrace, ETW and GPU metrics, share the tables. Without a counter among the
 * types, the large tables are not opened. */
#include "support/selection.h"
#include "trace/model/output.h"
#include "trace/model/sort.h"
#include "trace/read/reader.h"

#include <float.h>
#include <math.h>

#define SOURCE_NAME "GenericCounters"

/* nsys exports a sample without a value as if NVTX's number for the reason were the bits of its
 * first field. Those of a float stand out, but those of an integer do not. */
typedef enum {
    HAS_VALUE,
    UNCHANGED,
    UNAVAILABLE,
} absence;

enum {
    FIELD_IS_FLOAT = 2, /* GENERIC_EVENT_TYPE_FIELDS.type */
};

/* A row of GENERIC_EVENTS: a sample of all fields of its type. */
typedef struct {
    int64_t id, time;
    uint32_t owner; /* a number in `owners` */
    absence absence;
} event;

typedef struct {
    na_string name;
    uint64_t domain;
} event_type;

typedef struct {
    na_reader *reader;
    na_map sources, types; /* by id: 1, and an index of `type_list` plus 1 */
    event_type *type_list;
    na_keys fields;   /* type and index, for each of `field_names` */
    na_keys owners;   /* type and process */
    na_keys counters; /* owner and field, for each of the reader's `raw_counters` */
    na_string *field_names;
    event *events;
    size_t type_capacity, type_count, field_capacity, counter_capacity;
    size_t event_capacity, event_count, last_found;
} collector;

#define ID_PRECEDES(a, b) ((a)->id < (b)->id)
#define TIME_PRECEDES(a, b) ((a)->time < (b)->time)
#define WAS_REGISTERED_BEFORE(a, b)                                                                \
    ((a)->process != (b)->process ? (a)->process < (b)->process : (a)->place < (b)->place)
NA_DEFINE_SORT(sort_events, event, ID_PRECEDES)
NA_DEFINE_SORT(sort_samples, na_sample, TIME_PRECEDES)
NA_DEFINE_SORT(sort_counters, na_raw_counter, WAS_REGISTERED_BEFORE)

/* What a map of ids holds for the id in a column, or 0. */
static uint64_t look_up(const na_map *map, sqlite3_value *column)
{
    int64_t id;
    return na_column(column, &id) ? na_map_get(map, (uint64_t)id) : 0;
}

static int take_source(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    collector *self = context;
    int64_t id;
    na_string name;
    na_string_column(self->reader, columns[1], &name);
    if (!na_column(columns[0], &id) ||
        strcmp(na_trace_text(self->reader->trace, name), SOURCE_NAME) != 0)
        return 0;
    return na_map_put(&self->sources, (uint64_t)id, 1) ? 0 : ENOMEM;
}

static int take_type(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    collector *self = context;
    int64_t id;
    if (!na_column(columns[0], &id) || !look_up(&self->sources, columns[1]))
        return 0;
    event_type type = {.domain = (uint64_t)na_optional_column(columns[3])};
    na_string_column(self->reader, columns[2], &type.name);
    if (!NA_RESERVE(self->type_list, self->type_capacity, self->type_count + 1))
        return ENOMEM;
    self->type_list[self->type_count++] = type;
    return na_map_put(&self->types, (uint64_t)id, self->type_count) ? 0 : ENOMEM;
}

static int take_field(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    collector *self = context;
    uint64_t type = look_up(&self->types, columns[0]);
    int64_t size;
    /* nsys exports text and half precision as if they were floats of four bytes. */
    bool is_misread = sqlite3_value_int64(columns[3]) == FIELD_IS_FLOAT &&
                      na_column(columns[4], &size) && size != sizeof(float);
    if (!type || is_misread)
        return 0;
    uint64_t key[] = {type - 1, (uint64_t)sqlite3_value_int64(columns[1])};
    uint32_t number;
    if (!NA_RESERVE(self->field_names, self->field_capacity, self->fields.count + 1) ||
        !na_keys_add(&self->fields, key, NA_COUNT(key), &number))
        return ENOMEM;
    na_string_column(self->reader, columns[2], &self->field_names[number]);
    return 0;
}

static int take_event(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    collector *self = context;
    uint64_t type = look_up(&self->types, columns[0]);
    if (!type)
        return 0;
    event found = {0};
    int64_t thread;
    if (!na_column(columns[1], &found.id) || !na_column(columns[2], &found.time) ||
        !na_column(columns[3], &thread) || found.time < -NA_TIME_LIMIT ||
        found.time > NA_TIME_LIMIT) {
        self->reader->outcome->unplaced_samples++;
        return 0;
    }
    uint64_t key[] = {type - 1, NA_PROCESS_OF(thread)};
    if (!na_keys_add(&self->owners, key, NA_COUNT(key), &found.owner) ||
        !NA_RESERVE(self->events, self->event_capacity, self->event_count + 1))
        return ENOMEM;
    self->events[self->event_count++] = found;
    return 0;
}

/* Values mostly come in the order of their events, so the last one found is tried first. */
static event *find_event(collector *self, int64_t id)
{
    size_t low = self->last_found, high = self->event_count;
    low += self->events[low].id < id && low + 1 < high;
    if (self->events[low].id != id) {
        for (low = 0; high - low > 1;) {
            size_t middle = low + (high - low) / 2;
            *(self->events[middle].id <= id ? &low : &high) = middle;
        }
    }
    self->last_found = low;
    return self->events[low].id == id ? &self->events[low] : NULL;
}

/* `columns` are those for signed, unsigned, float and double. SQLite stores NaN as NULL. */
static double value_in(sqlite3_value **columns, absence *absence)
{
    if (sqlite3_value_type(columns[0]) == SQLITE_INTEGER)
        return sqlite3_value_double(columns[0]);
    if (sqlite3_value_type(columns[1]) == SQLITE_INTEGER)
        return (double)(uint64_t)sqlite3_value_int64(columns[1]);
    for (size_t at = 2; at < 4; at++) {
        int type = sqlite3_value_type(columns[at]);
        if (type != SQLITE_FLOAT && type != SQLITE_INTEGER)
            continue;
        double value = sqlite3_value_double(columns[at]);
        double least = at == 2 ? FLT_TRUE_MIN : DBL_TRUE_MIN;
        if (value == least || value == 2 * least)
            *absence = value == least ? UNCHANGED : UNAVAILABLE;
        return value;
    }
    return NAN;
}

/* Returns NULL when memory runs out. */
static na_raw_counter *find_counter(collector *self, uint32_t owner, uint32_t field)
{
    na_reader *reader = self->reader;
    uint64_t key = na_pair(owner, field);
    uint32_t number;
    if (!NA_RESERVE(reader->raw_counters, self->counter_capacity, self->counters.count + 1) ||
        !na_keys_add(&self->counters, &key, 1, &number))
        return NULL;
    if (number == reader->raw_counter_count) {
        const uint64_t *ids = &self->owners.words[2 * (size_t)owner];
        reader->raw_counters[reader->raw_counter_count++] = (na_raw_counter){
            .process = ids[1],
            .place = na_pair((uint32_t)ids[0], field),
            .domain_id = self->type_list[ids[0]].domain,
            .group = self->type_list[ids[0]].name,
            .field = self->field_names[field],
        };
    }
    return &reader->raw_counters[number];
}

static int take_value(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    collector *self = context;
    int64_t id;
    event *sample = na_column(columns[0], &id) ? find_event(self, id) : NULL;
    if (!sample)
        return 0;
    uint64_t key[] = {self->owners.words[2 * (size_t)sample->owner],
                      (uint64_t)sqlite3_value_int64(columns[1])};
    absence absence = HAS_VALUE;
    double value = value_in(columns + 2, &absence);
    if (key[1] == 0)
        sample->absence = absence;
    uint32_t field;
    if (sample->absence == UNCHANGED || !na_keys_find(&self->fields, key, NA_COUNT(key), &field))
        return 0;
    na_raw_counter *counter = find_counter(self, sample->owner, field);
    if (!counter || !NA_RESERVE(counter->samples, counter->capacity, counter->count + 1))
        return ENOMEM;
    counter->samples[counter->count++] =
        (na_sample){sample->time, sample->absence == UNAVAILABLE ? NAN : value};
    return 0;
}

static int scan(collector *self, const char *table, const char *columns, na_row_handler handler)
{
    na_database *database = &self->reader->database;
    na_rows rows;
    int error = na_database_rows(database, table, &rows);
    na_job_stage(self->reader->job, "Reading counters", na_rows_count(rows));
    return error ? error : na_database_scan(database, table, columns, rows, handler, self);
}

static int collect(collector *self)
{
    na_reader *reader = self->reader;
    int error = scan(self, "GENERIC_EVENT_SOURCES", "sourceId? nameId?", take_source);
    if (!error && self->sources.count)
        error = scan(self, "GENERIC_EVENT_TYPES", "typeId? sourceId? nameId? domainId?", take_type);
    if (error || !self->type_count)
        return error;
    error = scan(self, "GENERIC_EVENT_TYPE_FIELDS", "typeId? fieldIdx? fieldNameId? type? size?",
                 take_field);
    if (!error)
        error = scan(self, "GENERIC_EVENTS", "typeId? genericEventId? timestamp? globalTid?",
                     take_event);
    if (!error)
        error = sort_events(self->events, self->event_count, reader->job);
    if (!error && self->event_count)
        error = scan(self, "GENERIC_EVENT_DATA",
                     "genericEventId? fieldIdx? intVal? uintVal? floatVal? doubleVal?", take_value);
    for (size_t i = 0; !error && i < reader->raw_counter_count; i++)
        error = sort_samples(reader->raw_counters[i].samples, reader->raw_counters[i].count,
                             reader->job);
    return error;
}

int na_read_counters(na_reader *reader)
{
    if (reader->options->skipped & NA_PART_COUNTERS)
        return 0;
    collector self = {.reader = reader};
    int error = collect(&self);
    na_map_free(&self.sources);
    na_map_free(&self.types);
    na_keys_free(&self.fields);
    na_keys_free(&self.owners);
    na_keys_free(&self.counters);
    free(self.type_list);
    free(self.field_names);
    free(self.events);
    return error;
}

/* Selecting */

/* Until when the process of the first of these counters is known to have run. */
static int64_t last_heard_of(const na_trace *trace, const na_raw_counter *raw, size_t count)
{
    na_slice threads = trace->processes[na_process_index(trace, raw->process)].threads;
    for (uint32_t i = 0; i < threads.count; i++)
        if (trace->threads[threads.first + i].ranges.count) /* in the selected time */
            return NA_TIME_LIMIT;
    int64_t last = -NA_TIME_LIMIT;
    for (size_t i = 0; i < count && raw[i].process == raw->process; i++)
        last = na_later(last, raw[i].samples[raw[i].count - 1].time);
    return last;
}

/* Keeps the samples in the trace's spans that start by `until`. A span begins with the value that
 * held by then, and there is no value from its end to the next span. */
static bool clip(const na_trace *trace, na_raw_counter *counter, int64_t until)
{
    na_sample *all = counter->samples, *kept = NULL;
    size_t count = 0, capacity = 0, next = 0;
    for (size_t i = 0; i < trace->spans.count && trace->spans.spells[i].start <= until; i++) {
        const na_spell *span = &trace->spans.spells[i];
        while (next < counter->count && all[next].time < span->start)
            next++;
        size_t first = next;
        while (next < counter->count && all[next].time <= span->end)
            next++;
        if (!NA_RESERVE(kept, capacity, count + (next - first) + 2)) {
            free(kept);
            return false;
        }
        if (count)
            kept[count++] = (na_sample){span[-1].end, NAN};
        if (first > 0 && (first == counter->count || all[first].time > span->start))
            kept[count++] = (na_sample){span->start, all[first - 1].value};
        memcpy(kept + count, all + first, (next - first) * sizeof *kept);
        count += next - first;
    }
    free(all);
    counter->samples = kept;
    counter->count = count;
    return true;
}

/* `DOMAIN:GROUP.FIELD`, as far as the file has those, and a number if the process has that twice.
 * `uses` counts them by process and name. */
static bool choose_name(na_trace *trace, const na_raw_counter *raw, uint32_t process, na_map *uses,
                        na_string *name)
{
    na_string group = raw->group == raw->field ? 0 : raw->group;
    na_output text = na_output_to(NA_TO_MEMORY, NULL);
    na_put_text(&text, na_trace_text(trace, raw->domain));
    na_put_text(&text, raw->domain ? ":" : "");
    na_put_text(&text, na_trace_text(trace, group));
    na_put_text(&text, group && raw->field ? "." : "");
    na_put_text(&text, group || raw->field ? na_trace_text(trace, raw->field) : "counter");
    bool stored = !text.error && na_strings_add(&trace->strings, text.bytes, text.length, name);
    uint64_t number = stored ? na_map_get(uses, na_pair(process, *name)) + 1 : 0;
    stored = stored && na_map_put(uses, na_pair(process, *name), number);
    if (stored && number > 1) {
        na_put_text(&text, " (");
        na_put_integer(&text, (int64_t)number);
        na_put_char(&text, ')');
        stored = !text.error && na_strings_add(&trace->strings, text.bytes, text.length, name);
    }
    na_output_close(&text);
    return stored;
}

/* nsys does not export a counter's domain, and a filter keeps what it cannot judge. */
static bool is_wanted(const na_reader *reader, const na_raw_counter *raw, uint32_t process)
{
    const char *domain =
        raw->domain ? na_trace_text(reader->trace, raw->domain) : NA_DEFAULT_DOMAIN;
    return reader->wanted_processes[process] && na_keeps_process(reader, raw->process) &&
           (raw->domain_id == (uint64_t)NA_NO_VALUE ||
            na_filter_passes(&reader->options->domain, &domain, 1));
}

static bool keep(na_reader *reader, na_raw_counter *raw, int64_t until, na_map *uses)
{
    na_trace *trace = reader->trace;
    na_counter counter = {.process = na_process_index(trace, raw->process)};
    if (!choose_name(trace, raw, counter.process, uses, &counter.name))
        return false;
    if (!is_wanted(reader, raw, counter.process))
        return true;
    if (trace->spans.count && !clip(trace, raw, until))
        return false;
    if (raw->count) {
        counter.samples = raw->samples;
        counter.sample_count = raw->count;
        raw->samples = NULL;
        trace->counters[trace->counter_count++] = counter;
    }
    return true;
}

int na_select_counters(na_reader *reader)
{
    size_t count = reader->raw_counter_count;
    if (count == 0)
        return 0;
    reader->trace->counters = calloc(count, sizeof(na_counter));
    int error =
        reader->trace->counters ? sort_counters(reader->raw_counters, count, reader->job) : ENOMEM;
    na_map uses = {0};
    int64_t until = 0;
    for (size_t i = 0; !error && i < count; i++) {
        na_raw_counter *raw = &reader->raw_counters[i];
        if (i == 0 || raw[-1].process != raw->process)
            until = last_heard_of(reader->trace, raw, count - i);
        if (!keep(reader, raw, until, &uses))
            error = ENOMEM;
        else if (!na_job_advance(reader->job, 0))
            error = ECANCELED;
    }
    na_map_free(&uses);
    return error;
}
