/* threads.h: what the operating system knows about the calling thread. */
#ifndef NA_THREADS_H
#define NA_THREADS_H

#include <stdbool.h>
#include <stddef.h>

bool na_os_thread_is_main(void);

/* Writes "" if it has no name. `size` is 16 or more. */
void na_os_thread_name(char *name, size_t size);

#endif
