/* unsent.h: ranges that a thread has yet to send to an outside tool when a period ends.
 *
 * Only a thread itself can pop its live ranges and submit its batch. So one that holds any when
 * another thread stops tracing sends them at its next event, and events stay on until it has. */
#ifndef NA_UNSENT_H
#define NA_UNSENT_H

#include "hook/calls/thread.h"

/* Ends the calling thread's past period: pops, flushes, and empties its stack. */
void na_unsent_send(na_hook_thread *thread);

/* Sets `has_unsent` of the threads that hold ranges. Needs na_hook_lock, right after a period. */
void na_unsent_mark_threads(void);

/* True if a thread with unsent ranges is inside this code. */
bool na_unsent_includes(const void *key);

/* Counts the batched ranges that other threads hold. Giving them up states them as dropped, and
 * keeps them out of a later capture. Only between periods. */
uint64_t na_unsent_count_batched(bool gives_up);

/* Has the batch flushed when the current Python thread ends, which is before `join` returns and
 * while the tool still knows the thread. Sets `may_batch`. Uses Python's API. */
void na_unsent_send_at_thread_end(na_hook_thread *thread);

#endif
