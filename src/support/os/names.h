/* names.h: what things are called on this system. */
#ifndef NA_OS_NAMES_H
#define NA_OS_NAMES_H

#include <stdbool.h>

extern const bool na_os_separates_by_backslash;  /* in paths, as well as by `/` */
extern const char na_os_sqlite_without_locks[];  /* a VFS */
extern const unsigned na_os_sqlite_longest_path; /* that it opens */
extern const char na_os_python_module[];         /* the built-in one behind `os` */

/* The file names of libraries. */
extern const char na_os_cuda_driver[], na_os_nsys_library[], na_os_torch_library[];

/* Folders whose files can be mapped even where a spool's cannot, or NULL. */
extern const char *const na_os_memory_folder, *const na_os_temporary_folder;

/* Of the `long double` of the system's usual compiler, which need not be ours. */
extern const unsigned na_os_long_double_size;

#endif
