/* file.h: a file that stays ours inside a program that knows nothing of it.
 *
 * Daemons close every descriptor, and the numbers go to their own files. So each use checks that
 * the descriptor still leads to this file, and opens it again otherwise.
 * An open or mapped file carries a shared lock, by which readers tell that its writer is alive.
 * Functions return 0 or an errno value. Nothing here is thread-safe. */
#ifndef NA_RECORDER_FILE_H
#define NA_RECORDER_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

typedef struct {
    char path[PATH_MAX];
    int descriptor;
    dev_t device;
    ino_t inode;
} na_file;

/* Creates `file->path`, which must not exist. */
int na_file_create(na_file *file, mode_t mode);

/* Writes all the parts, and changes them on the way. */
int na_file_write(na_file *file, uint64_t offset, struct iovec *parts, int count);

/* Maps a part that has been written, so that a store cannot fail for want of space. */
int na_file_map(na_file *file, uint64_t offset, size_t length, void **address);

/* Allocates blocks if it can, and leaves the size alone. */
void na_file_reserve(na_file *file, uint64_t offset, uint64_t length);

/* An open file that has moved along with its `directory` does not count. */
bool na_file_was_deleted(const na_file *file, const char *directory);

int na_file_truncate(na_file *file, uint64_t length);
void na_file_close(na_file *file);

#endif
