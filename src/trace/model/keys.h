/* keys.h: numbers distinct fixed-size keys 0, 1, 2, ... in the order that they first appear.
 *
 * A zeroed na_keys is empty. A key is a few 64-bit words, the same count in every call on one
 * table. It takes no lock. */
#ifndef NA_KEYS_H
#define NA_KEYS_H

#include "support/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t *words; /* key i starts at words[i * width] */
    uint32_t *slots; /* a key's number plus one, or 0 */
    size_t count, words_capacity, slot_count;
} na_keys;

/* Adds a key that is absent. Returns false when memory runs out. */
bool na_keys_insert(na_keys *keys, const uint64_t *key, size_t width, uint32_t *number);

void na_keys_free(na_keys *keys);

NA_INLINE size_t na_keys_home(const na_keys *keys, const uint64_t *key, size_t width)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < width; i++) {
        hash = (hash ^ key[i]) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    return (size_t)(hash * 0x9E3779B97F4A7C15U >> 32) & (keys->slot_count - 1);
}

NA_INLINE bool na_keys_find(const na_keys *keys, const uint64_t *key, size_t width,
                            uint32_t *number)
{
    if (keys->count == 0)
        return false;
    size_t at = na_keys_home(keys, key, width);
    for (; keys->slots[at]; at = (at + 1) & (keys->slot_count - 1)) {
        if (memcmp(&keys->words[(keys->slots[at] - 1) * width], key, width * sizeof *key) == 0) {
            *number = keys->slots[at] - 1;
            return true;
        }
    }
    return false;
}

/* Finds the key or adds it. Returns false when memory runs out. */
NA_INLINE bool na_keys_add(na_keys *keys, const uint64_t *key, size_t width, uint32_t *number)
{
    return NA_LIKELY(na_keys_find(keys, key, width, number)) ||
           na_keys_insert(keys, key, width, number);
}

/* Two 32-bit numbers as one word of a key. */
static inline uint64_t na_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

#endif
