/* entropy.h: random bytes from the kernel, which need no descriptor and no path. */
#ifndef NA_OS_ENTROPY_H
#define NA_OS_ENTROPY_H

#include <stdbool.h>
#include <stddef.h>

/* Fills up to 256 bytes. Returns false if the kernel refuses, or has none yet. */
bool na_os_random_bytes(void *bytes, size_t size);

#endif
