/* map.h: a hash table from 64-bit keys to non-zero 64-bit values.
 *
 * A zeroed na_map is empty. It takes no lock. */
#ifndef NA_MAP_H
#define NA_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint64_t value; /* 0 in a free slot */
} na_map_slot;

typedef struct {
    na_map_slot *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
} na_map;

static inline size_t na_map_home(const na_map *map, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9E3779B97F4A7C15U;
    return (size_t)(key ^ key >> 32) & (map->capacity - 1);
}

/* Returns 0 for a key that is absent. */
static inline uint64_t na_map_get(const na_map *map, uint64_t key)
{
    if (map->count == 0)
        return 0;
    size_t at = na_map_home(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return map->slots[at].value;
}

/* Adds or replaces. Returns false and changes nothing when memory runs out. */
bool na_map_put(na_map *map, uint64_t key, uint64_t value);

/* Returns the value that the key had, or 0. */
uint64_t na_map_remove(na_map *map, uint64_t key);

void na_map_free(na_map *map);

/* A value that was stored as (uintptr_t)pointer. */
static inline void *na_map_pointer(uint64_t value)
{
    return (void *)(uintptr_t)value; // NOLINT(performance-no-int-to-ptr)
}

/* The same on every machine and in every run. */
uint64_t na_hash_bytes(const void *bytes, size_t length);

#endif
