/* names.h: what things are called on this system. */
#ifndef NA_OS_NAMES_H
#define NA_OS_NAMES_H

extern const char na_os_sqlite_without_locks[]; /* a VFS */

#endif
