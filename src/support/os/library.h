/* library.h: shared libraries. */
#ifndef NA_OS_LIBRARY_H
#define NA_OS_LIBRARY_H

/* Loads the library for good, and returns the address of its symbol `name`. Or returns NULL and
 * stores the reason, which holds until the thread's next call, in `failure`. */
void *na_os_library_symbol(const char *path, const char *name, const char **failure);

/* The address of `name` in the library with this file name, or NULL unless that is loaded. */
void *na_os_loaded_symbol(const char *library, const char *name);

/* The address of `name` if the program or library that holds `neighbour` exports it, or NULL. */
void *na_os_symbol_beside(const void *neighbour, const char *name);

/* From now on, a forked child that calls exit runs only the exit handlers that are registered after
 * this call. Its streams are still flushed. It needs glibc, and does nothing elsewhere. */
void na_os_skip_exit_handlers_in_forks(void);

/* Runs what exit would run for the loaded library with this file name, and for no other. */
void na_os_library_run_exit_handlers(const char *name);

#endif
