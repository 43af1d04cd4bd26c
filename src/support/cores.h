/* cores.h: what work on several cores needs from the operating system. */
#ifndef NA_CORES_H
#define NA_CORES_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* The cores that this process may run on: at least 1. */
size_t na_cores_available(void);

/* Joins `thread`, or returns false if it still runs after `milliseconds`. */
bool na_cores_join(pthread_t thread, long milliseconds);

#endif
