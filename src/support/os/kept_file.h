/* kept_file.h: a file that we keep open inside a program that knows nothing of it.
 *
 * Daemons close every descriptor, and the numbers go to their own files. So each use checks that
 * the descriptor still leads to this file, and opens it again otherwise. Paths are absolute, and
 * descriptors.h says how they are opened.
 * An open or mapped file carries a lock, by which readers tell that its writer is alive.
 * Functions return 0 or an errno value.
 * Threads: the caller serialises all calls, and makes them between na_os_begin_uninterrupted and
 * na_os_end_uninterrupted, so that a write past RLIMIT_FSIZE only fails. */
#ifndef NA_OS_KEPT_FILE_H
#define NA_OS_KEPT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    NA_OS_PATH_BYTES = 4096,
    NA_OS_MOST_PARTS = 3,
};

typedef struct {
    char path[NA_OS_PATH_BYTES];
    int descriptor;
    uint64_t device, inode;
} na_kept_file;

typedef struct {
    const void *bytes;
    size_t length;
} na_os_bytes;

/* Creates `file->path`, which must not exist. Only its owner may use a private file. */
int na_kept_file_create(na_kept_file *file, bool is_private);

/* Writes all of up to NA_OS_MOST_PARTS parts, one after the other. */
int na_kept_file_write(na_kept_file *file, uint64_t offset, const na_os_bytes *parts, int count);

/* Writes the file's first bytes. If it has them already, no limit on its size can stop that. */
int na_kept_file_write_start(na_kept_file *file, na_os_bytes start);

/* Maps a part that has been written, so that a store cannot fail for want of space. A file that is
 * mapped cannot be truncated. */
int na_kept_file_map(na_kept_file *file, uint64_t offset, size_t length, void **address);
void na_kept_file_unmap(void *address, size_t length);

/* Keeps further stores out of the file. It takes one step, so another thread may be storing. */
void na_kept_file_detach(void *address, size_t length);

/* Allocates blocks at or past the file's end if it can, and leaves the size alone. */
void na_kept_file_reserve(na_kept_file *file, uint64_t offset, uint64_t length);

/* The free bytes of the file's disk, or UINT64_MAX if it does not say. */
uint64_t na_kept_file_disk_room(na_kept_file *file);

/* An open file that has moved along with its `directory` does not count. */
bool na_kept_file_was_deleted(const na_kept_file *file, const char *directory);

int na_kept_file_truncate(na_kept_file *file, uint64_t length);
void na_kept_file_close(na_kept_file *file);
void na_kept_file_delete(const na_kept_file *file);

/* Appends zeros to a file that other processes append to as well, and creates it if need be.
 * Returns its size after them, or 0. The file is open during this call only. */
uint64_t na_os_append_zeros(const char *path, uint64_t count);

#endif
