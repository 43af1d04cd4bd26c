/* lock.h: the recorder's one lock, which no call's fast path takes.
 *
 * All system calls happen under it, so it also hides them from the program: errno is restored,
 * and the thread cannot be cancelled in between. Signals wait too, since a handler that calls exit
 * or fork needs the lock. */
#ifndef NA_RECORDER_LOCK_H
#define NA_RECORDER_LOCK_H

void na_lock(void);
void na_unlock(void);

#endif
