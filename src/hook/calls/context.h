/* context.h: who is running on a thread: its name, its asyncio task, its greenlet.
 *
 * Each works on the calling thread, unless it says otherwise, and uses Python's API (see
 * objects.h). */
#ifndef NA_CONTEXT_H
#define NA_CONTEXT_H

#include "hook/calls/thread.h"

/* For a thread that joins a period. */
void na_context_reset(na_hook_thread *thread);

/* Tells the tool the thread's name, or uses up one of `naming_tries`. */
void na_context_name_thread(na_hook_thread *thread);

/* The same for another thread, which `threading` knows as `ident` and tools as `id`. */
void na_context_name_other_thread(unsigned long ident, uint32_t id);

/* States the task that a thread runs in a snapshot. Its `loop` is NULL for the calling one. */
void na_context_state_running_task(PyObject *loop, uint32_t thread_id);

/* States the `task` fact if another task runs than last time. */
void na_context_follow_task(na_hook_thread *thread);

/* The same for the quick path, where an exception may be set. Returns false if it has not done so,
 * or if the thread is no longer up to date. */
bool na_context_try_follow_task(na_hook_thread *thread);

/* Returns a number for the running greenlet, to compare with `thread->greenlet`. */
uintptr_t na_context_greenlet(na_hook_thread *thread);

#endif
