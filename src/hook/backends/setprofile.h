/* setprofile.h: events from each thread's profile function, before 3.12. evaluator.c steers it.
 *
 * It hears C functions too, and needs no C stack. But it slows every instruction, and a thread can
 * have only one such function. All of this needs the GIL. */
#ifndef NA_SETPROFILE_H
#define NA_SETPROFILE_H

#include "hook/functions/objects.h"

/* Gets each entry and exit of a Python function, after it was handled. */
typedef void (*na_setprofile_watcher)(const na_pyframe *frame, bool is_entry);

/* Returns false with an exception set. */
bool na_setprofile_init(void);

/* Takes every free slot, and those of later threads. Returns false if another profiler has one.
 * `watcher` may be NULL. */
bool na_setprofile_start(na_setprofile_watcher watcher);
void na_setprofile_stop(void);

/* On 3.10, a thread that C code made gets the function only at another thread's event, or here. */
void na_setprofile_reach_new_threads(void);

bool na_setprofile_is_on(const PyThreadState *state);

/* Whether another profiler has taken any thread's slot since the last call, or still has one. */
bool na_setprofile_take_displaced(void);

/* The calling thread's next event is of this frame, whose entry has been handled already. */
void na_setprofile_skip_entry(const na_pyframe *frame);

#endif
