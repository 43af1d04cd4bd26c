/* birth.h: tells a process from an earlier one that had its id. Any thread may ask. */
#ifndef NA_OS_BIRTH_H
#define NA_OS_BIRTH_H

#include <stdbool.h>
#include <stdint.h>

/* Two times on the monotonic clock, in microseconds. */
typedef struct {
    uint64_t since; /* from when this library knows the process: an exec or a fork renews it */
    uint64_t born;  /* when the process was made, to within 16 ms; 0 if that is unknown */
} na_birth;

/* The first call reads a file, unless the process was forked from one that had called it. */
na_birth na_os_birth(void);

/* For two that have the same id, in the order of their `since`. */
static inline bool na_is_same_process(na_birth earlier, na_birth later)
{
    return later.born <= earlier.since;
}

#endif
