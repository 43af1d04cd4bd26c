#include "trace/model/strings.h"

#include "support/vector.h"

#include <stdlib.h>
#include <string.h>

/* The length of the valid UTF-8 sequence at `text`, or 0. */
static size_t sequence_length(const unsigned char *text, size_t available)
{
    unsigned lead = text[0];
    if (lead < 0x80)
        return lead != 0;
    size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
    if (length == 0 || length > available)
        return 0;
    unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (text[1] < lowest || text[1] > highest)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((text[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

static bool is_plain_ascii(const char *text, size_t length)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t word; at + 8 <= length; at += 8) {
        memcpy(&word, text + at, 8);
        seen |= word | (word - ones);
    }
    for (; at < length; at++)
        seen |= (unsigned char)(text[at] | (text[at] - 1));
    return (seen & ones * 0x80) == 0;
}

/* `to` has room for three times `length`. Returns the bytes written. */
static size_t copy_repaired(char *to, const char *text, size_t length)
{
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        size_t valid = sequence_length((const unsigned char *)text + at, length - at);
        memcpy(to + written, valid ? text + at : "\xEF\xBF\xBD", valid ? valid : 3);
        written += valid ? valid : 3;
        at += valid ? valid : 1;
    }
    return written;
}

/* Eight bytes a step: files with unregistered messages hash one string per row. */
static uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        if (length - at >= 8)
            memcpy(&word, text + at, 8);
        else
            memcpy(&word, text + at, length - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 29;
    }
    return hash;
}

bool na_strings_add(na_strings *pool, const char *text, size_t length, na_string *id)
{
    *id = 0;
    if (length == 0)
        return true;
    size_t used = pool->count ? pool->ends[pool->count] : 0;
    bool plain = is_plain_ascii(text, length);
    if (pool->count >= UINT32_MAX - 1 ||
        !NA_RESERVE(pool->bytes, pool->bytes_capacity, used + length * (plain ? 1 : 3) + 1) ||
        !NA_RESERVE(pool->ends, pool->ends_capacity, pool->count + 2))
        return false;
    char *next = pool->bytes + used;
    if (!plain) {
        length = copy_repaired(next, text, length);
        text = next;
    }
    /* Strings whose hashes collide take the keys that follow. */
    uint64_t key = hash_text(text, length);
    for (; (*id = (na_string)na_map_get(&pool->by_hash, key)) != 0; key++)
        if (na_strings_length(pool, *id) == length &&
            memcmp(na_strings_text(pool, *id), text, length) == 0)
            return true;
    if (!na_map_put(&pool->by_hash, key, pool->count + 1))
        return false;
    if (plain)
        memcpy(next, text, length);
    next[length] = '\0';
    pool->ends[0] = 0;
    pool->ends[++pool->count] = used + length + 1;
    *id = (na_string)pool->count;
    return true;
}

void na_strings_free(na_strings *pool)
{
    free(pool->bytes);
    free(pool->ends);
    na_map_free(&pool->by_hash);
    *pool = (na_strings){0};
}
