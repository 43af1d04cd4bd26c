/* sudden_exit.h: lets a little work run before the process ends by _exit or by a signal.
 *
 * The first such ending decides the exit status, and starts a watchdog. From then on the process
 * ends with that status within five seconds, even if the work hangs or crashes, or another thread
 * calls exit. Windows has no such signals, and only guards against work that hangs.
 * Threads: any thread may call anything, but for installing and adopting.
 * Fork: a child ends at once, as if nothing were installed, unless it adopts what is. */
#ifndef NA_OS_SUDDEN_EXIT_H
#define NA_OS_SUDDEN_EXIT_H

#include <stdbool.h>

/* Takes over SIGTERM, SIGHUP and SIGQUIT, where they have their default action. Each of them then
 * sends `relay_signal` to the calling thread, whose handler is to claim and finish the exit. If
 * that has not begun a second later, the process finishes by itself. `flush` runs at most once. */
void na_os_sudden_exit_install(void (*flush)(void), int relay_signal);

/* For the one thread of a new child: what its parent installed now holds for this process. */
void na_os_sudden_exit_adopt(void);

/* Decides on _exit(status), unless the process is ending already. In a child that has not adopted
 * the installation, it does not return. */
void na_os_sudden_exit_begin(int status);
bool na_os_sudden_exit_has_begun(void);

/* Returns true to one thread, which has three seconds for work of its own before it finishes. */
bool na_os_sudden_exit_claim(void);

/* Calls `flush` and ends the process. If another thread has claimed the exit, waits for that. */
_Noreturn void na_os_sudden_exit_finish(void);

/* For a process that is about to kill itself with SIGINT: calls `flush`, and returns. */
void na_os_sudden_exit_flush_before_sigint(void);

#endif
