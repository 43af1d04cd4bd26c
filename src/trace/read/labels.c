/* Turns the ids in the file's rows into names, once for each distinct combination of them. */
#include "support/facts.h"
#include "support/patterns.h"
#include "support/selection.h"
#include "trace/read/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DOMAIN_KEY_WIDTH = 2, /* process and domain, with which a raw label begins */
    NAME_KEY_WIDTH = 3,   /* process, domain, and category or 0 */
    /* A pattern that fits some range in one of these ways is not also read as a module or file. */
    BY_NAME = NA_FITS_EXACTLY | NA_FITS_FUNCTION | NA_FITS_NAME | NA_FITS_DEFINITION,
};

typedef struct {
    na_reader *reader;
    na_keys named; /* the domains and categories that have a name */
    na_string *names;
    na_map automatic; /* the names of the automatic domains */
    /* Only with patterns for names: the module and file of each function, by its range's name; and
     * the addresses of the patterns that fit some range BY_NAME. */
    na_map functions, fit_by_name;
    na_keys overlapping;     /* the process and number of the domains that were created within the
                                overlap */
    na_string sought_domain; /* for na_choose_overlap */
    na_keys labels, tags;
    size_t name_capacity, label_capacity;
    na_string facts_domain;
    bool has_snapshot;
} resolver;

static const uint64_t *raw_label(const na_part *part, size_t number)
{
    return &part->labels.words[number * NA_RAW_WIDTH];
}

static uint32_t category_of(const uint64_t *raw)
{
    return (uint32_t)(raw[NA_RAW_CATEGORY_COLOR] >> 32);
}

static int resolve_messages(resolver *self, na_part *part)
{
    part->meanings = calloc(part->labels.count + 1, sizeof *part->meanings);
    if (!part->meanings)
        return ENOMEM;
    for (size_t i = 0; i < part->labels.count; i++) {
        uint64_t message = raw_label(part, i)[NA_RAW_MESSAGE];
        na_string text = (na_string)message;
        part->meanings[i] = (na_meaning){.message = (na_string)(message >> 32), .label = NA_NONE};
        if (text &&
            !na_strings_add(&self->reader->trace->strings, na_strings_text(&part->texts, text),
                            na_strings_length(&part->texts, text), &part->meanings[i].message))
            return ENOMEM;
        if (!na_job_tick(self->reader->job, i))
            return ECANCELED;
    }
    na_strings_free(&part->texts);
    return 0;
}

static int collect_names(resolver *self, na_part *part)
{
    for (size_t i = 0; i < part->event_count; i++) {
        const na_instant *event = &part->events[i];
        const uint64_t *raw = raw_label(part, event->label);
        bool is_category = event->type == NA_EVENT_CATEGORY_NAME && category_of(raw);
        if (event->type != NA_EVENT_DOMAIN_NAME && !is_category)
            continue;
        uint64_t key[] = {raw[NA_RAW_PROCESS], raw[NA_RAW_DOMAIN],
                          is_category ? category_of(raw) : 0};
        uint32_t number;
        if (!NA_RESERVE(self->names, self->name_capacity, self->named.count + 1) ||
            !na_keys_add(&self->named, key, NAME_KEY_WIDTH, &number))
            return ENOMEM;
        self->names[number] = part->meanings[event->label].message;
    }
    return 0;
}

static na_string name_of(const resolver *self, const uint64_t *raw, uint32_t category)
{
    uint64_t key[] = {raw[NA_RAW_PROCESS], raw[NA_RAW_DOMAIN], category};
    uint32_t number;
    return na_keys_find(&self->named, key, NAME_KEY_WIDTH, &number) ? self->names[number] : 0;
}

static void name_domains_of_counters(const resolver *self)
{
    for (size_t i = 0; i < self->reader->raw_counter_count; i++) {
        na_raw_counter *counter = &self->reader->raw_counters[i];
        uint64_t raw[] = {
            [NA_RAW_PROCESS] = counter->process, [NA_RAW_DOMAIN] = counter->domain_id};
        counter->domain = name_of(self, raw, 0);
    }
}

static bool filters_names(const resolver *self)
{
    const na_filter *filter = &self->reader->options->name;
    return (filter->include && *filter->include) || (filter->exclude && *filter->exclude);
}

static bool learn_from_fact(resolver *self, na_string fact)
{
    na_trace *trace = self->reader->trace;
    na_string name, module, file;
    if (na_fact_is(na_trace_text(trace, fact), "domain"))
        return na_fact_field(trace, fact, "name", &name) && na_map_put(&self->automatic, name, 1);
    if (!filters_names(self) || !na_fact_is(na_trace_text(trace, fact), "function"))
        return true;
    return na_fact_field(trace, fact, "name", &name) &&
           na_fact_field(trace, fact, "module", &module) &&
           na_fact_field(trace, fact, "file", &file) &&
           (!(module || file) || na_map_put(&self->functions, name, na_pair(module, file)));
}

static int find_facts(resolver *self, na_part *part)
{
    na_trace *trace = self->reader->trace;
    for (size_t i = 0; i < part->event_count; i++) {
        const na_instant *event = &part->events[i];
        na_meaning *meaning = &part->meanings[event->label];
        if (event->type != NA_EVENT_MARK || meaning->is_fact ||
            name_of(self, raw_label(part, event->label), 0) != self->facts_domain)
            continue;
        meaning->is_fact = true;
        const char *text = na_trace_text(trace, meaning->message);
        meaning->is_note = na_fact_is(text, "note");
        meaning->is_spent = na_fact_is(text, "spent");
        meaning->is_pid = na_fact_is(text, "pid");
        meaning->is_tid = na_fact_is(text, "tid");
        self->has_snapshot |= na_fact_is(text, "snapshot");
        if (!learn_from_fact(self, meaning->message))
            return ENOMEM;
    }
    return 0;
}

static int assume_default_domain(resolver *self, na_part *part)
{
    (void)part;
    na_string name;
    bool stored = self->automatic.count > 0 || (na_strings_add(&self->reader->trace->strings,
                                                               "python", strlen("python"), &name) &&
                                                na_map_put(&self->automatic, name, 1));
    return stored ? 0 : ENOMEM;
}

/* Only what a range or an ordinary mark uses becomes a label. */
static int find_used(resolver *self, na_part *part)
{
    (void)self;
    for (size_t i = 0; i < part->event_count; i++) {
        na_meaning *meaning = &part->meanings[part->events[i].label];
        meaning->is_used |= part->events[i].type == NA_EVENT_MARK && !meaning->is_fact;
    }
    for (size_t number = 0; number < part->lane_count; number++) {
        const na_thread_ranges *lane = &part->lanes[number];
        for (size_t i = 0; i < lane->count; i++)
            part->meanings[lane->ranges[i].label].is_used = true;
    }
    return 0;
}

static int find_sought(resolver *self, na_part *part)
{
    const na_trace *trace = self->reader->trace;
    const char *sought = self->reader->options->overlap.range;
    for (size_t i = 0; sought && i < part->labels.count; i++) {
        na_meaning *meaning = &part->meanings[i];
        size_t length = na_trace_length(trace, meaning->message);
        if (!meaning->is_used ||
            strncmp(sought, na_trace_text(trace, meaning->message), length) != 0)
            continue;
        na_string domain = name_of(self, raw_label(part, i), 0);
        const char *rest = sought + length;
        meaning->is_sought =
            domain ? *rest == '@' && strcmp(rest + 1, na_trace_text(trace, domain)) == 0 : !*rest;
        if (domain && !*rest)
            self->sought_domain = domain;
    }
    return 0;
}

static int find_overlapping_domains(resolver *self, na_part *part)
{
    for (size_t i = 0; i < part->event_count; i++) {
        const na_instant *event = &part->events[i];
        uint32_t number;
        if (event->type == NA_EVENT_DOMAIN_NAME &&
            na_overlaps(self->reader, event->global_id, event->time, event->time) &&
            !na_keys_add(&self->overlapping, raw_label(part, event->label), DOMAIN_KEY_WIDTH,
                         &number))
            return ENOMEM;
    }
    return 0;
}

static na_subject subject_of(const resolver *self, na_string name, na_string domain,
                             na_subject_texts *texts)
{
    const na_trace *trace = self->reader->trace;
    bool automatic = na_map_get(&self->automatic, domain) != 0;
    uint64_t place = automatic ? na_map_get(&self->functions, name) : 0;
    return na_subject_of_range(na_trace_text(trace, name), na_trace_text(trace, domain), automatic,
                               na_trace_text(trace, (na_string)(place >> 32)),
                               na_trace_text(trace, (na_string)place), texts);
}

static int try_pattern(resolver *self, const na_part *part, const char *pattern)
{
    na_subject_texts texts;
    uint64_t key = (uintptr_t)pattern;
    for (size_t i = 0; i < part->labels.count && !na_map_get(&self->fit_by_name, key); i++) {
        if (!part->meanings[i].is_used)
            continue;
        na_string domain = name_of(self, raw_label(part, i), 0);
        na_subject subject = subject_of(self, part->meanings[i].message, domain, &texts);
        if (na_pattern_fits(pattern, &subject) & BY_NAME && !na_map_put(&self->fit_by_name, key, 1))
            return ENOMEM;
        if (i % 0x4000 == 0x3FFF && !na_job_advance(self->reader->job, 0))
            return ECANCELED;
    }
    return 0;
}

static int try_patterns(resolver *self, na_part *part)
{
    const na_filter *filter = &self->reader->options->name;
    int error = 0;
    for (na_globs glob = filter->include; !error && glob && *glob; glob++)
        error = try_pattern(self, part, *glob);
    for (na_globs glob = filter->exclude; !error && glob && *glob; glob++)
        error = try_pattern(self, part, *glob);
    return error;
}

static bool any_fits(const resolver *self, na_globs patterns, const na_subject *subject)
{
    for (; patterns && *patterns; patterns++) {
        unsigned ways = na_pattern_fits(*patterns, subject);
        if (ways & BY_NAME || (ways && !na_map_get(&self->fit_by_name, (uintptr_t)*patterns)))
            return true;
    }
    return false;
}

static bool has_wanted_name(const resolver *self, const na_label *label)
{
    const na_filter *filter = &self->reader->options->name;
    na_subject_texts texts;
    na_subject subject = subject_of(self, label->name, label->domain, &texts);
    return (!filter->include || !*filter->include || any_fits(self, filter->include, &subject)) &&
           !any_fits(self, filter->exclude, &subject);
}

static bool is_wanted(const resolver *self, const na_label *label)
{
    const na_reader *reader = self->reader;
    const char *domain =
        label->domain ? na_trace_text(reader->trace, label->domain) : NA_DEFAULT_DOMAIN;
    const char *category = na_trace_text(reader->trace, label->category);
    return (!filters_names(self) || has_wanted_name(self, label)) &&
           na_filter_passes(&reader->options->domain, &domain, 1) &&
           na_filter_passes(&reader->options->category, &category, label->category ? 1 : 0);
}

static int add_label(resolver *self, const uint64_t *raw, na_meaning *meaning)
{
    na_trace *trace = self->reader->trace;
    na_label label = {
        .name = meaning->message,
        .domain = name_of(self, raw, 0),
        .category = category_of(raw) ? name_of(self, raw, category_of(raw)) : 0,
        .color = (uint32_t)raw[NA_RAW_CATEGORY_COLOR],
    };
    if (category_of(raw) && !label.category) {
        char digits[16];
        size_t length = (size_t)snprintf(digits, sizeof digits, "%" PRIu32, category_of(raw));
        if (!na_strings_add(&trace->strings, digits, length, &label.category))
            return ENOMEM;
    }
    label.automatic = meaning->is_automatic = na_map_get(&self->automatic, label.domain) != 0;
    if (label.automatic && label.color >> 24 == NA_ALPHA_RESUMED) {
        meaning->flags = NA_RANGE_RESUMED;
        label.color |= NA_ALPHA_CALL << 24;
    }
    if (!is_wanted(self, &label)) {
        self->reader->filters_automatic |= label.automatic;
        return 0;
    }
    uint32_t number;
    if (na_keys_find(&self->overlapping, raw, DOMAIN_KEY_WIDTH, &number))
        label.report_domain = label.domain;
    uint64_t key[] = {na_pair(label.domain, label.name), na_pair(label.report_domain, label.name),
                      na_pair(label.category, label.color)};
    if (!NA_RESERVE(trace->labels, self->label_capacity, trace->label_count + 1) ||
        !na_keys_add(&self->tags, key, 1, &label.tag) ||
        !na_keys_add(&self->tags, key + 1, 1, &label.report_tag) ||
        !na_keys_add(&self->labels, key, NA_COUNT(key), &meaning->label))
        return ENOMEM;
    trace->labels[meaning->label] = label;
    trace->label_count = self->labels.count;
    trace->tag_count = self->tags.count;
    return 0;
}

static int add_labels(resolver *self, na_part *part)
{
    int error = 0;
    for (size_t i = 0; !error && i < part->labels.count; i++) {
        if (part->meanings[i].is_used)
            error = add_label(self, raw_label(part, i), &part->meanings[i]);
        if (!na_job_tick(self->reader->job, i))
            error = ECANCELED;
    }
    na_keys_free(&part->labels);
    return error;
}

typedef int pass(resolver *self, na_part *part);

static int run_passes(resolver *self, pass *const *passes, size_t count)
{
    int error = 0;
    for (size_t number = 0; number < count; number++)
        for (size_t i = 0; !error && i < self->reader->part_count; i++)
            error = passes[number](self, &self->reader->parts[i]);
    return error;
}

int na_resolve_labels(na_reader *reader)
{
    static pass *const naming[] = {resolve_messages, collect_names, find_facts,
                                   assume_default_domain};
    static pass *const choosing[] = {find_used, find_sought};
    static pass *const labelling[] = {find_overlapping_domains, try_patterns, add_labels};
    resolver self = {.reader = reader};
    uint64_t total = 0;
    for (size_t i = 0; i < reader->part_count; i++)
        total += 2 * reader->parts[i].labels.count;
    na_job_stage(reader->job, "Reading names", total);
    int error = na_strings_add(&reader->trace->strings, NA_FACTS_DOMAIN, strlen(NA_FACTS_DOMAIN),
                               &self.facts_domain)
                    ? 0
                    : ENOMEM;
    if (!error)
        error = run_passes(&self, naming, NA_COUNT(naming));
    name_domains_of_counters(&self);
    if (!error && self.has_snapshot)
        error = na_add_running_calls(reader);
    if (!error)
        error = run_passes(&self, choosing, NA_COUNT(choosing));
    if (!error)
        error = na_separate_holders(reader);
    if (!error)
        error = na_find_main_threads(reader);
    if (!error)
        error = na_choose_overlap(reader, self.sought_domain);
    if (!error)
        error = run_passes(&self, labelling, NA_COUNT(labelling));
    na_keys_free(&self.named);
    na_keys_free(&self.overlapping);
    na_keys_free(&self.labels);
    na_keys_free(&self.tags);
    na_map_free(&self.automatic);
    na_map_free(&self.functions);
    na_map_free(&self.fit_by_name);
    free(self.names);
    return error;
}
