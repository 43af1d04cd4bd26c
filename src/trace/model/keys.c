#include "trace/model/keys.h"

#include "support/vector.h"

#include <stdlib.h>

static void place(na_keys *keys, size_t number, size_t width)
{
    size_t at = na_keys_home(keys, &keys->words[number * width], width);
    while (keys->slots[at])
        at = (at + 1) & (keys->slot_count - 1);
    keys->slots[at] = (uint32_t)number + 1;
}

bool na_keys_insert(na_keys *keys, const uint64_t *key, size_t width, uint32_t *number)
{
    if (keys->count >= INT32_MAX ||
        !NA_RESERVE(keys->words, keys->words_capacity, (keys->count + 1) * width))
        return false;
    if (keys->count * 2 >= keys->slot_count) {
        size_t slot_count = keys->slot_count ? keys->slot_count * 2 : 64;
        uint32_t *slots = calloc(slot_count, sizeof *slots);
        if (!slots)
            return false;
        free(keys->slots);
        keys->slots = slots;
        keys->slot_count = slot_count;
        for (size_t i = 0; i < keys->count; i++)
            place(keys, i, width);
    }
    memcpy(&keys->words[keys->count * width], key, width * sizeof *key);
    place(keys, keys->count, width);
    *number = (uint32_t)keys->count++;
    return true;
}

void na_keys_free(na_keys *keys)
{
    free(keys->words);
    free(keys->slots);
    *keys = (na_keys){0};
}
