/* sort.h: a stable merge sort that does next to nothing where items are in order already.
 *
 * NA_DEFINE_SORT(name, type, before) defines
 *
 *     static int name(type *items, size_t count, na_job *job);
 *
 * which returns 0, ENOMEM or ECANCELED. `before(a, b)` takes two pointers. It needs room for half
 * of the items at most. It is a macro so that the comparison is inlined. */
#ifndef NA_SORT_H
#define NA_SORT_H

#include "trace/model/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define NA_DEFINE_SORT(name, type, before)                                                         \
    static void name##_merge(type *items, size_t half, size_t count, type *spare)                  \
    {                                                                                              \
        size_t low = 0, high = half - 1; /* what precedes all of the second half stays put */      \
        while (low < high) {                                                                       \
            size_t middle = low + (high - low) / 2;                                                \
            if (before(&items[half], &items[middle]))                                              \
                high = middle;                                                                     \
            else                                                                                   \
                low = middle + 1;                                                                  \
        }                                                                                          \
        memcpy(spare, &items[low], (half - low) * sizeof *items);                                  \
        type *left = spare, *left_end = spare + (half - low), *right = &items[half];               \
        for (type *to = &items[low]; left < left_end;)                                             \
            *to++ = right < items + count && before(right, left) ? *right++ : *left++;             \
    }                                                                                              \
                                                                                                   \
    static bool name##_part(type *items, size_t count, type *spare, na_job *job)                   \
    {                                                                                              \
        if (count <= 16) {                                                                         \
            for (size_t i = 1; i < count; i++) {                                                   \
                type item = items[i];                                                              \
                size_t at = i;                                                                     \
                for (; at > 0 && before(&item, &items[at - 1]); at--)                              \
                    items[at] = items[at - 1];                                                     \
                items[at] = item;                                                                  \
            }                                                                                      \
            return true;                                                                           \
        }                                                                                          \
        size_t half = count / 2;                                                                   \
        if (!name##_part(items, half, spare, job) ||                                               \
            !name##_part(items + half, count - half, spare, job))                                  \
            return false;                                                                          \
        if (before(&items[half], &items[half - 1]))                                                \
            name##_merge(items, half, count, spare);                                               \
        return count < 0x10000 || na_job_advance(job, 0);                                          \
    }                                                                                              \
                                                                                                   \
    static int name(type *items, size_t count, na_job *job)                                        \
    {                                                                                              \
        size_t ordered = 1;                                                                        \
        while (ordered < count && !before(&items[ordered], &items[ordered - 1]))                   \
            ordered++;                                                                             \
        if (ordered >= count)                                                                      \
            return 0;                                                                              \
        type *spare = malloc(count / 2 * sizeof *items);                                           \
        int error = !spare ? ENOMEM : name##_part(items, count, spare, job) ? 0 : ECANCELED;       \
        free(spare);                                                                               \
        return error;                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

#endif
