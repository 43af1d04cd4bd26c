/* paths.h: paths as data. A trace may come from either system, so a path's own form says whether it
 * is one of Windows. Nothing here allocates, locks or looks at a file. */
#ifndef NA_PATHS_H
#define NA_PATHS_H

#include <stdbool.h>
#include <stddef.h>

/* 2 for `C:/x` and `C:\x`, and 0 without a drive. */
size_t na_path_drive_length(const char *path);

/* True if it begins with a drive or a share. */
bool na_path_is_windows(const char *path);

/* Rewrites a path of Windows as traces have it: with `/`, a capital drive and no `\\?\`. */
void na_path_from_windows(char *path);

/* The same for a path that this system gave. One of Linux keeps a single leading `/`, so that it is
 * not taken for a share. */
void na_path_from_system(char *path);

/* Turns the capitals among the first `length` bytes into small letters, in Latin, Greek and
 * Cyrillic script. The length stays. */
void na_path_fold_case(char *path, size_t length);

/* Copies as much as fits, in a form that is equal for names which the path's system takes for the
 * same. Returns `out`. */
char *na_path_comparable(const char *path, char *out, size_t size);

#endif
