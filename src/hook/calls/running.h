/* running.h: adopts the calls that were running when a period began, by giving them frames.
 *
 * Usually only the starting thread does so, for a few calls, whose ranges begin then. In a period
 * with a snapshot, all calls of all threads show from its start. No tool takes a range that began
 * earlier or on another thread, so these are stated as facts (docs/formats.md): by the starting
 * thread for all others, and again by each thread at its first event, where it adopts them.
 *
 * These use Python's API, run no code of the program and keep no reference to a frame. */
#ifndef NA_RUNNING_H
#define NA_RUNNING_H

#include "hook/calls/thread.h"

/* The latest period that has a snapshot. */
extern NA_LOCAL _Atomic uint64_t na_snapshot_period;

/* Right after a start, adopts nvtxauto's innermost calls on this thread, so that what they go on to
 * call stays hidden, and all from the outermost call of `resumed_code` or of a function with lines
 * on, as resumptions. That address may be 0 or stale. */
void na_running_adopt_some(uintptr_t resumed_code);

/* The same after a window has opened at the entry of `frame`, perhaps in a loop whose lines are
 * wanted. */
void na_running_adopt_lines(na_pyframe *frame);

/* Call the first just before `period` begins, and the second once its events are on. With
 * `resumes`, the trace has had these calls in an earlier period. */
void na_running_begin_snapshot(uint64_t period, bool resumes);
void na_running_take_snapshot(void);

/* For the calling thread, if it `lacks_running`. It leaves out the call of `code`, if not NULL,
 * whose entry is being reported. `frame` is as in events.h. */
void na_running_adopt_all(na_hook_thread *thread, const PyObject *code, const na_pyframe *frame);

#endif
