#include "trace/convert/replay.h"

#include "support/facts.h"
#include "support/vector.h"

#include <stdlib.h>

na_string na_replay_text(na_replay *replay, const char *text, size_t length)
{
    na_string id = 0;
    na_replay_require(replay, na_strings_add(&replay->database->strings, text, length, &id));
    return id;
}

static void add_fact(na_replay *replay, uint32_t tid, int64_t time, na_string text)
{
    *na_events_add(&replay->database->events) = (na_row){
        .start = time,
        .thread = na_replay_thread(replay, tid),
        .text = text,
        .domain = (uint32_t)na_map_get(&replay->domains, NA_FACTS_DOMAIN_ID),
        .type = NA_TYPE_MARK,
    };
    if (time > replay->database->duration)
        replay->database->duration = time;
}

void na_replay_fact(na_replay *replay, uint32_t tid, int64_t time, const char *text)
{
    add_fact(replay, tid, time, na_replay_text(replay, text, strlen(text)));
}

static void add_naming(na_replay *replay, na_naming naming)
{
    na_replay_require(replay, na_trace_file_add_naming(replay->database, naming));
}

/* Each segment's domains get ids of their own: a process that execs keeps its pid, and numbers
 * its domains and categories anew. */
static void add_domain(na_replay *replay, uint32_t id, na_naming naming)
{
    if (id == 0 || na_map_get(&replay->domains, id))
        return;
    naming.type = NA_TYPE_DOMAIN;
    naming.domain = ++replay->database->domain_count;
    na_replay_require(replay, na_map_put(&replay->domains, id, naming.domain));
    add_naming(replay, naming);
}

static void add_site(na_replay *replay, const na_block *block, na_string text)
{
    uint32_t domain = (uint32_t)na_map_get(&replay->domains, block->domain);
    if (block->id != replay->site_count + 1)
        replay->snapshot->damaged = true;
    else if (na_replay_require(replay, NA_RESERVE(replay->sites, replay->site_capacity, block->id)))
        replay->sites[replay->site_count++] =
            (na_site_row){text, domain, block->category, block->color};
}

static void add_toggle(na_replay *replay, const na_block *block, int64_t time)
{
    size_t count = replay->toggle_count;
    bool is_pause = block->kind == NA_BLOCK_PAUSE;
    if (is_pause != (count % 2 == 0)) /* a child that was forked during a pause resumes first */
        return;
    time += is_pause; /* after a range that ended on the same tick */
    if (count && time < replay->toggles[count - 1])
        time = replay->toggles[count - 1];
    if (!na_replay_require(replay, NA_RESERVE(replay->toggles, replay->toggle_capacity, count + 1)))
        return;
    replay->toggles[replay->toggle_count++] = time;
    if (is_pause)
        na_replay_fact(replay, block->id, time, NA_FACTS_VERSION "\tcut\treason=disable");
}

static void add_counter(na_replay *replay, const na_block *block, na_string name)
{
    static const char source[] = "GenericCounters";
    na_counter_tables *tables = replay->counters;
    na_map *known = &replay->program->counters;
    uint64_t type = na_map_get(known, block->counter.id);
    replay->new_counter = 0;
    /* An earlier segment may have stopped before it had all of the fields. */
    if (type && tables->types[type - 1].field_count == block->counter.field_count)
        return;
    tables->source_name = na_replay_text(replay, source, sizeof source - 1);
    uint32_t domain = (uint32_t)na_map_get(&replay->domains, block->counter.domain);
    bool added = na_counter_tables_add_type(tables, replay->process, name, domain) &&
                 na_map_put(known, block->counter.id, tables->type_count);
    if (na_replay_require(replay, added))
        replay->new_counter = block->counter.id;
}

static void add_field(na_replay *replay, const na_block *block, na_string name)
{
    na_counter_field field = {name, block->field.type, block->field.offset, block->field.size};
    if (field.type > NA_FIELD_DOUBLE)
        replay->snapshot->damaged = true;
    else if (replay->new_counter && block->field.counter == replay->new_counter)
        na_replay_require(replay, na_counter_tables_add_field(replay->counters, field));
}

static void define(na_replay *replay, const na_block *block, na_string text)
{
    int64_t time = na_timebase_ns(&replay->timebase, block->written.ticks);
    na_naming naming = {.time = time,
                        .thread = na_replay_thread(replay, replay->snapshot->main_thread),
                        .text = text};
    switch (block->kind) {
    case NA_BLOCK_DOMAIN:
        add_domain(replay, block->id, naming);
        break;
    case NA_BLOCK_CATEGORY:
        naming.type = NA_TYPE_CATEGORY;
        naming.domain = (uint32_t)na_map_get(&replay->domains, block->domain);
        naming.category = block->category;
        add_naming(replay, naming);
        break;
    case NA_BLOCK_THREAD:
        naming.type = NA_TYPE_THREAD_NAME;
        naming.thread = na_replay_thread(replay, block->id);
        add_naming(replay, naming);
        break;
    case NA_BLOCK_STRING:
        na_replay_require(replay, na_map_put(&replay->strings, block->id, text + 1ULL));
        break;
    case NA_BLOCK_SITE:
        add_site(replay, block, text);
        break;
    case NA_BLOCK_FACT:
        add_fact(replay, block->id, time, text);
        break;
    case NA_BLOCK_COUNTER:
        add_counter(replay, block, text);
        break;
    case NA_BLOCK_FIELD:
        add_field(replay, block, text);
        break;
    default:
        add_toggle(replay, block, time);
    }
}

void na_replay_definitions(na_replay *replay)
{
    const na_snapshot *snapshot = replay->snapshot;
    na_block facts = {
        .kind = NA_BLOCK_DOMAIN, .written = snapshot->header.opened, .id = NA_FACTS_DOMAIN_ID};
    define(replay, &facts, na_replay_text(replay, NA_FACTS_DOMAIN, strlen(NA_FACTS_DOMAIN)));

    char *text = NULL;
    size_t capacity = 0;
    int *error = na_replay_error(replay);
    for (size_t i = snapshot->stream_block_count; i < snapshot->block_count && !*error; i++) {
        const na_indexed_block *entry = &snapshot->blocks[i];
        if (!na_replay_require(replay, NA_RESERVE(text, capacity, entry->block.length + 1)))
            break;
        *error =
            na_job_tick(replay->job, i) ? na_snapshot_read(replay->log, entry, text) : ECANCELED;
        if (!*error)
            define(replay, &entry->block, na_replay_text(replay, text, entry->block.length));
    }
    free(text);
}
