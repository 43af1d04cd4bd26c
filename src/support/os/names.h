/* names.h: what things are called on this system. */
#ifndef NA_OS_NAMES_H
#define NA_OS_NAMES_H

#include <stdbool.h>

extern const bool na_os_separates_by_backslash; /* in paths, as well as by `/` */
extern const char na_os_sqlite_without_locks[]; /* a VFS */
extern const char na_os_python_module[]; /* the built-in one behind `os` */

/* The file names of libraries. */
extern const char na_os_cuda_driver[], na_os_nsys_library[], na_os_torch_library[];

#endif
