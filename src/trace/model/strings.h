/* strings.h: a pool that keeps each distinct string once, so that equal ids mean equal text.
 *
 * A zeroed na_strings is empty, and id 0 is always the empty string. It takes no lock.
 * A pointer into the pool lasts until the next string is added. */
#ifndef NA_STRINGS_H
#define NA_STRINGS_H

#include "support/map.h"

typedef uint32_t na_string;

typedef struct {
    char *bytes;
    size_t *ends; /* string i, with its NUL, lies between ends[i - 1] and ends[i] */
    size_t count; /* the highest id */
    size_t bytes_capacity, ends_capacity;
    na_map by_hash;
} na_strings;

/* Stores the id of `text`, which must not point into the pool. Each byte that is NUL or not valid
 * UTF-8 becomes U+FFFD. Returns false when memory runs out. */
bool na_strings_add(na_strings *pool, const char *text, size_t length, na_string *id);

void na_strings_free(na_strings *pool);

static inline const char *na_strings_text(const na_strings *pool, na_string id)
{
    return id ? pool->bytes + pool->ends[id - 1] : "";
}

static inline size_t na_strings_length(const na_strings *pool, na_string id)
{
    return id ? pool->ends[id] - pool->ends[id - 1] - 1 : 0;
}

#endif
