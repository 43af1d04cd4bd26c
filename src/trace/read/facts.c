/* Collects the facts (docs/formats.md), and decodes the few that change how ranges are read. */
#include "support/facts.h"
#include "trace/model/sort.h"
#include "trace/read/reader.h"

#define FACT_PRECEDES(a, b) ((a)->time < (b)->time)
NA_DEFINE_SORT(sort_facts, na_fact, FACT_PRECEDES)

#define CUT_PRECEDES(a, b) ((a)->process < (b)->process)
NA_DEFINE_SORT(sort_cuts, na_cut, CUT_PRECEDES)

bool na_fact_is(const char *text, const char *kind)
{
    static const char version[] = NA_FACTS_VERSION "\t";
    if (strncmp(text, version, strlen(version)) != 0)
        return false;
    text += strlen(version);
    size_t length = strlen(kind);
    return strncmp(text, kind, length) == 0 && (text[length] == '\t' || text[length] == '\0');
}

/* Where the encoded value of a field begins, or NULL. */
static const char *find_value(const char *text, const char *key)
{
    size_t key_length = strlen(key);
    while ((text = strchr(text, '\t')) != NULL)
        if (strncmp(++text, key, key_length) == 0 && text[key_length] == '=')
            return text + key_length + 1;
    return NULL;
}

int64_t na_fact_number(const char *text, const char *key)
{
    text = find_value(text, key);
    if (!text)
        return 0;
    size_t digits = strspn(text, "0123456789");
    return digits <= 15 && digits == strcspn(text, "\t") && digits ? strtoll(text, NULL, 10) : 0;
}

bool na_fact_field(na_trace *trace, na_string fact, const char *key, na_string *value)
{
    *value = 0;
    const char *text = find_value(na_trace_text(trace, fact), key);
    if (!text)
        return true;
    char *decoded = malloc(strcspn(text, "\t") + 1);
    if (!decoded)
        return false;
    size_t length = 0;
    while (*text && *text != '\t') {
        const char *escaped = strncmp(text, "%25", 3) == 0   ? "%"
                              : strncmp(text, "%09", 3) == 0 ? "\t"
                              : strncmp(text, "%0A", 3) == 0 ? "\n"
                                                             : NULL;
        decoded[length++] = *(escaped ? escaped : text);
        text += escaped ? 3 : 1;
    }
    bool stored = na_strings_add(&trace->strings, decoded, length, value);
    free(decoded);
    return stored;
}

static int collect_cuts(na_reader *reader)
{
    na_trace *trace = reader->trace;
    size_t capacity = 0;
    for (size_t i = 0; i < trace->fact_count; i++) {
        const na_fact *fact = &trace->facts[i];
        if (!na_fact_is(na_trace_text(trace, fact->text), "cut"))
            continue;
        na_string reason;
        if (!na_fact_field(trace, fact->text, "reason", &reason) ||
            !NA_RESERVE(reader->cuts, capacity, reader->cut_count + 1))
            return ENOMEM;
        reader->cuts[reader->cut_count++] = (na_cut){
            .time = fact->time,
            .process = trace->threads[fact->thread].process,
            .automatic_only = strcmp(na_trace_text(trace, reason), "disable") == 0,
        };
    }
    return sort_cuts(reader->cuts, reader->cut_count, reader->job);
}

int na_collect_facts(na_reader *reader)
{
    na_trace *trace = reader->trace;
    size_t capacity = 0;
    for (const na_part *part = reader->parts; part < reader->parts + reader->part_count; part++) {
        for (size_t i = 0; i < part->event_count; i++) {
            const na_instant *event = &part->events[i];
            const na_meaning *meaning = &part->meanings[event->label];
            if (event->type != NA_EVENT_MARK || !meaning->is_fact || meaning->is_spent ||
                na_fact_is(na_trace_text(trace, meaning->message), "task"))
                continue;
            if (!NA_RESERVE(trace->facts, capacity, trace->fact_count + 1))
                return ENOMEM;
            uint32_t thread = meaning->is_note ? NA_NONE : na_thread_index(trace, event->global_id);
            trace->facts[trace->fact_count++] = (na_fact){event->time, thread, meaning->message};
        }
    }
    int error = sort_facts(trace->facts, trace->fact_count, reader->job);
    return error ? error : collect_cuts(reader);
}
