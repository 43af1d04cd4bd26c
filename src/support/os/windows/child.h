/* child.h: starts a program, and lets this process stand in for it.
 *
 * The two share a console, which gives Ctrl-C and Ctrl-Break to each of them, so there is nothing
 * to pass on: this process only has to survive them.
 * Threads: one thread makes all the calls. Functions return 0 or a Win32 error. */
#ifndef NA_OS_CHILD_H
#define NA_OS_CHILD_H

#include "support/os/windows/win32.h"

/* Starts a program with this process's variables, folder, streams and inheritable handles, and
 * begins the relay. It is killed when this process ends, but its own children are not. Its id is
 * not used again while this process lives. `line` is its command line, and may be written to. */
DWORD na_child_start(const wchar_t *program, wchar_t *line, DWORD *child);

/* Lets the children outlive this process after all. */
void na_child_free_all(void);

/* Tells whether a child has ended, and then stores its exit status. */
bool na_child_has_ended(DWORD child, DWORD *status);

/* From now on the console's signals do not end this process. When the console is closed, it lives
 * for as long as Windows allows. The event is set when a signal comes or a child ends. */
DWORD na_child_begin_relay(HANDLE *news);

/* Resets the event. Returns SIGINT or SIGBREAK if a signal has come since the last call, or 0. */
int na_child_take_signal(void);

/* The program has ended, and Ctrl-C acts again. The other signals stay without effect. */
void na_child_end_relay(void);

#endif
