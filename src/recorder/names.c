#include "recorder/names.h"

#include "recorder/segment.h"
#include "support/facts.h"
#include "support/map.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    na_map by_hash;
    uint32_t last_id;
} name_table;

static name_table domains, strings;
static name_table category_labels; /* names, and the numbers that the filters were asked about */
static na_map categories;          /* domain << 32 | category -> na_name in category_labels */
static na_map threads;             /* thread id -> text that this map owns */
static na_selection filters;
static bool met_default_domain;

_Atomic uint32_t na_names_verdicts;

static na_name *intern(name_table *table, const char *text)
{
    size_t length = strnlen(text, NA_LONGEST_TEXT);
    uint64_t hash = na_hash_bytes(text, length);
    na_name *first = na_map_pointer(na_map_get(&table->by_hash, hash));
    for (na_name *name = first; name; name = name->same_hash) {
        if (!strncmp(name->text, text, NA_LONGEST_TEXT))
            return name;
    }
    na_name *name = calloc(1, sizeof *name + length + 1);
    if (!name || !na_map_put(&table->by_hash, hash, (uintptr_t)name)) {
        free(name);
        na_segment_stop(NA_STOP_MEMORY, 0);
        return NULL;
    }
    name->same_hash = first;
    name->id = ++table->last_id;
    memcpy(name->text, text, length);
    return name;
}

static void write_domain(const na_name *domain)
{
    na_segment_write_text((na_block){.kind = NA_BLOCK_DOMAIN, .id = domain->id}, domain->text);
}

static void write_category(uint64_t key, const na_name *name)
{
    na_block block = {
        .kind = NA_BLOCK_CATEGORY, .domain = (uint32_t)(key >> 32), .category = (uint32_t)key};
    na_segment_write_text(block, name->text);
}

static void write_thread(uint64_t tid, const char *text)
{
    na_segment_write_text((na_block){.kind = NA_BLOCK_THREAD, .id = (uint32_t)tid}, text);
}

na_name *na_names_domain(const char *text)
{
    if (domains.last_id < NA_FACTS_DOMAIN_ID && !intern(&domains, NA_FACTS_DOMAIN))
        return NULL;
    uint32_t known = domains.last_id;
    na_name *domain = intern(&domains, text);
    if (domain && domain->id > known)
        write_domain(domain);
    return domain;
}

na_name *na_names_string(const char *text)
{
    return intern(&strings, text);
}

uint32_t na_names_write_unregistered(const char *text)
{
    na_segment_write_text((na_block){.kind = NA_BLOCK_STRING, .id = ++strings.last_id}, text);
    return strings.last_id;
}

static uint64_t category_key(uint32_t domain, uint32_t category)
{
    return (uint64_t)domain << 32 | category;
}

void na_names_category(uint32_t domain, uint32_t category, const char *text)
{
    uint64_t key = category_key(domain, category);
    const na_name *name = intern(&category_labels, text);
    if (name && na_map_get(&categories, key) != (uintptr_t)name &&
        na_map_put(&categories, key, (uintptr_t)name)) {
        write_category(key, name);
        na_names_verdicts++;
    }
}

void na_names_thread(uint32_t tid, const char *text)
{
    char *old = na_map_pointer(na_map_get(&threads, tid));
    if (old && !strcmp(old, text))
        return;
    write_thread(tid, text);
    char *copy = strdup(text);
    free(copy && na_map_put(&threads, tid, (uintptr_t)copy) ? old : copy);
}

void na_names_forget_thread(uint32_t tid)
{
    free(na_map_pointer(na_map_remove(&threads, tid)));
}

void na_names_forget_threads(void)
{
    for (size_t i = 0; i < threads.capacity; i++)
        free(na_map_pointer(threads.slots[i].value));
    na_map_free(&threads);
}

void na_names_write_all(void)
{
    for (size_t i = 0; i < domains.by_hash.capacity; i++) {
        const na_name *domain = na_map_pointer(domains.by_hash.slots[i].value);
        for (; domain; domain = domain->same_hash) {
            if (domain->id != NA_FACTS_DOMAIN_ID)
                write_domain(domain);
        }
    }
    for (size_t i = 0; i < categories.capacity; i++) {
        if (categories.slots[i].value)
            write_category(categories.slots[i].key, na_map_pointer(categories.slots[i].value));
    }
    for (size_t i = 0; i < threads.capacity; i++) {
        if (threads.slots[i].value)
            write_thread(threads.slots[i].key, na_map_pointer(threads.slots[i].value));
    }
}

bool na_names_select(const na_selection *selection)
{
    na_names_verdicts++;
    return na_selection_copy(&filters, selection ? selection : &(na_selection){0});
}

static bool filters_categories(void)
{
    return (filters.include_category && *filters.include_category) ||
           (filters.exclude_category && *filters.exclude_category);
}

bool na_names_allow(const na_name *domain, uint32_t category)
{
    met_default_domain |= !domain;
    const na_name *name =
        na_map_pointer(na_map_get(&categories, category_key(domain ? domain->id : 0, category)));
    if (!name && category && filters_categories()) {
        char number[16];
        snprintf(number, sizeof number, "%" PRIu32, category);
        name = intern(&category_labels, number);
    }
    return na_selection_allows(&filters, domain ? domain->text : NULL, name ? name->text : NULL);
}

static size_t list(const name_table *table, na_known_label *labels, size_t count)
{
    bool is_domain = table == &domains;
    for (size_t i = 0; i < table->by_hash.capacity; i++) {
        const na_name *name = na_map_pointer(table->by_hash.slots[i].value);
        for (; name; name = name->same_hash) {
            if (!is_domain || name->id != NA_FACTS_DOMAIN_ID)
                labels[count++] = (na_known_label){name->text, is_domain};
        }
    }
    return count;
}

na_known_label *na_names_labels(size_t *count)
{
    *count = 0;
    na_known_label *labels =
        calloc((size_t)domains.last_id + category_labels.last_id + 1, sizeof *labels);
    if (!labels)
        return NULL;
    if (met_default_domain)
        labels[(*count)++] = (na_known_label){NA_DEFAULT_DOMAIN, true};
    *count = list(&category_labels, labels, list(&domains, labels, *count));
    return labels;
}
