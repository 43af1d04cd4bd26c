#include "recorder/registry.h"

#include "recorder/lock.h"
#include "recorder/names.h"
#include "recorder/recording.h"

/* All four kinds have these ranges of ids. */
#define FIRST_CHOSEN_ID NVTX_PAYLOAD_SCHEMA_ID_STATIC_START
#define FIRST_GIVEN_ID NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START

static na_map entries;

/* A domain's life lasts until it is destroyed. An id that was chosen in an earlier one is free. */
static na_map past_lives; /* domain -> how often it was destroyed */
static na_map born_in;    /* key of an entry -> that count when it was added */
static na_map replaced;   /* such entries, which another thread or a counter may still use */
static _Atomic uint32_t replacements;

/* Returns 0 for an id that cannot be registered. Those that we give are unique in the process. */
static uint64_t key_of(na_registered_kind kind, nvtxDomainHandle_t domain, uint64_t id)
{
    if (id < FIRST_CHOSEN_ID || id >= 2 * FIRST_GIVEN_ID)
        return 0;
    uint64_t owner = id < FIRST_GIVEN_ID ? na_domain_id(domain) : 0;
    return (uint64_t)kind << 62 | owner << 33 | id;
}

uint64_t na_registered_add(na_registered_kind kind, nvtxDomainHandle_t domain, uint64_t id,
                           void *item)
{
    static uint64_t given;
    if (id >= FIRST_GIVEN_ID)
        return 0;
    na_lock();
    id = id ? id : FIRST_GIVEN_ID + given++;
    uint64_t key = key_of(kind, domain, id);
    uint64_t life = id < FIRST_GIVEN_ID ? na_map_get(&past_lives, na_domain_id(domain)) : 0;
    uint64_t known = na_map_get(&entries, key);
    bool is_free = key && (!known || na_map_get(&born_in, key) != life);
    bool added = is_free && (!life || na_map_put(&born_in, key, life)) &&
                 (!known || na_map_put(&replaced, known, 1)) &&
                 na_map_put(&entries, key, (uintptr_t)item);
    replacements += added && known;
    na_unlock();
    return added ? id : 0;
}

void na_call_destroy_domain(nvtxDomainHandle_t domain)
{
    uint32_t id = na_domain_id(domain);
    na_lock();
    na_map_put(&past_lives, id, na_map_get(&past_lives, id) + 1);
    na_unlock();
}

void *na_registered_find(na_registered_kind kind, nvtxDomainHandle_t domain, uint64_t id)
{
    uint64_t key = key_of(kind, domain, id);
    na_recording_thread *thread = key ? na_recording_this_thread() : NULL;
    if (!thread)
        return NULL;
    uint32_t version = replacements;
    if (NA_UNLIKELY(thread->registered_version != version)) {
        na_map_free(&thread->registered);
        thread->registered_version = version;
    }
    uint64_t item = na_map_get(&thread->registered, key);
    if (NA_UNLIKELY(!item)) {
        na_lock();
        item = na_map_get(&entries, key);
        if (item)
            na_map_put(&thread->registered, key, item);
        na_unlock();
    }
    return na_map_pointer(item);
}
