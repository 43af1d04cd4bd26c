/* files.h: plain reading and writing, for the code that converts and reads traces.
 *
 * Functions that return an int return 0 or an errno value. Any thread may call them. */
#ifndef NA_OS_FILES_H
#define NA_OS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* If libraries such as SQLite and Python cannot open a path as it is, since it is too long for
 * them, returns a spelling that they can, for free(). Otherwise NULL. */
char *na_os_file_long_path(const char *path);

/* Opens a file that exists, to read or else to write. It does not wait if the path is a FIFO. */
int na_os_file_open(const char *path, bool to_write, int *file);
int na_os_file_close(int file);

/* Each returns 0 for anything but a regular file. */
uint64_t na_os_file_size(int file);
uint64_t na_os_file_size_at(const char *path);

/* The offset up to which this process may write to a file. */
uint64_t na_os_file_size_limit(void);

/* Each moves all of `length` bytes. Reading returns ENODATA at the end of the file. */
int na_os_file_read(int file, void *bytes, size_t length, uint64_t offset);
int na_os_file_write(int file, const void *bytes, size_t length, uint64_t offset);

/* Writes to a file, a pipe or in UTF-8 to a terminal, and adds the bytes written to `sent`. They
 * are fewer than `length`, or none, if a signal arrives or the reader is slow. */
int na_os_file_write_some(int file, const void *bytes, size_t length, size_t *sent);

/* Tells whether a process has the file open as a na_kept_file. Fails where there are no locks. */
int na_os_file_is_kept(int file, bool *is_kept);

/* The errno value for one of the system's own error codes, which SQLite passes on. */
int na_os_file_errno(int code);

#endif
