/* listener.h: a thread that sleeps until another process rings for it.
 *
 * The ring is a signal to that thread alone, which keeps it blocked and waits for it, or on Windows
 * an event. So there is no handler, no descriptor, and no call of the program's that is
 * interrupted. Threads: the caller serialises na_listener_start. Fork: a child has no listener.
 *
 * A handler could not get into a process that is blocked in C, and a flag that the hook polls would
 * need the hook to be on. */
#ifndef NA_OS_LISTENER_H
#define NA_OS_LISTENER_H

#include <stdbool.h>
#include <stdint.h>

/* Starts the thread unless there is one. Returns its id, or 0 if none can be had.
 *
 * It calls `answer` after a ring, and soon after either end has closed `connection`, unless that is
 * -1. Rings that come meanwhile count as one. While an answer lasts, a second thread calls `urge`,
 * ever less often, and never during a fork. */
int na_listener_start(void (*answer)(void), void (*urge)(void));
bool na_listener_is_answering(void);                       /* on another thread than the caller's */
void na_listener_watch(int connection, uint64_t identity); /* as na_channel_identity gave it */

/* Ends the thread, and waits until the system no longer counts it, but not beyond `patience_ns`.
 * A ring may be lost. Returns the id that it had, or 0. `answer` may call this too. */
int na_listener_stop(uint64_t patience_ns);

/* Returns 0, or an errno value: ESRCH if there is no such thread. */
int na_listener_ring(int process, int thread);

#endif
