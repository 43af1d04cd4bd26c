#include "support/map.h"

#include <stdlib.h>

static na_map_slot *find_slot(const na_map *map, uint64_t key)
{
    size_t at = na_map_home(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static bool grow(na_map *map)
{
    na_map grown = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t at = 0; at < map->capacity; at++)
        if (map->slots[at].value)
            *find_slot(&grown, map->slots[at].key) = map->slots[at];
    free(map->slots);
    *map = grown;
    return true;
}

bool na_map_put(na_map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return false;
    na_map_slot *slot = find_slot(map, key);
    map->count += slot->value == 0;
    *slot = (na_map_slot){key, value};
    return true;
}

uint64_t na_map_remove(na_map *map, uint64_t key)
{
    if (map->count == 0)
        return 0;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(find_slot(map, key) - map->slots);
    uint64_t value = map->slots[hole].value;
    if (!value)
        return 0;
    /* Later entries of the run move back, so that no probe stops early at the hole. */
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - na_map_home(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
    return value;
}

void na_map_free(na_map *map)
{
    free(map->slots);
    *map = (na_map){0};
}

uint64_t na_hash_bytes(const void *bytes, size_t length)
{
    uint64_t hash = 0xCBF29CE484222325U; /* FNV-1a */
    for (size_t at = 0; at < length; at++)
        hash = (hash ^ ((const unsigned char *)bytes)[at]) * 0x100000001B3U;
    return hash;
}
