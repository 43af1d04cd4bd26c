/* descriptors.h: opens files inside a program that has used up its descriptors or called chroot.
 *
 * na_os_descriptors_reserve takes four: one of the root directory, against which paths are then
 * resolved, and three spares. An opened file takes the place of a spare, and becomes one again when
 * it is closed. If the program closes ours, as daemons do, files are opened in the usual way.
 * Threads: the caller serialises all calls but na_os_descriptor_move_up.
 * Fork: a child inherits all of it. Exec: all are closed. */
#ifndef NA_OS_DESCRIPTORS_H
#define NA_OS_DESCRIPTORS_H

#include <stdbool.h>

/* Moves a close-on-exec descriptor to the lowest free number from 10 on, and returns that. So the
 * program's own files get the numbers that they get untraced, and ours are still below a limit that
 * it lowers. If none is free the descriptor stays, unless it has the number of a standard stream:
 * then it is closed, and the result is -1. A negative argument is returned, with errno unchanged.
 */
int na_os_descriptor_move_up(int descriptor);

void na_os_descriptors_reserve(void);

/* Closes all four, for good. */
void na_os_descriptors_release(void);

/* Frees the spares for other code to use, or takes them again. */
void na_os_descriptors_lend(bool lent);

/* For this folder's own use. They work as open, close, unlink and access do. A file that is opened
 * with O_CREAT becomes readable and writable by its owner, whatever the umask. */
int na_os_reserved_open(const char *path, int flags, unsigned mode);
void na_os_reserved_close(int descriptor);
void na_os_reserved_unlink(const char *path);
bool na_os_reserved_is_missing(const char *path);

/* Takes the place of na_os_reserved_close for a descriptor that the program has closed. */
void na_os_reserved_forget(void);

#endif
