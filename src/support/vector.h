/* vector.h: growth for plain arrays that the caller owns and frees. */
#ifndef NA_VECTOR_H
#define NA_VECTOR_H

#include <stdbool.h>
#include <stddef.h>

/* Makes room for `needed` items. `items` is the address of the array's pointer. Returns false
 * and changes nothing when memory runs out. */
bool na_vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define NA_RESERVE(items, capacity, needed)                                                        \
    ((needed) <= (capacity) ||                                                                     \
     na_vector_grow(&(items), &(capacity), (needed), sizeof(__typeof__(*(items)))))

#endif
