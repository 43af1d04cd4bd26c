/* cues.h: calls into our Python code at moments that it has asked for, on the program's threads.
 *
 * A cue is the end of a function that a rule of `configure` names. There are up to eight such
 * rules, and each is known by a bit, the first by the lowest. A reminder comes once PyTorch's
 * profiler has collected a number of operators.
 * Threads: any that is attached to the interpreter. `escaped` is as for na_callback_call. */
#ifndef NA_CUES_H
#define NA_CUES_H

#include "hook/functions/sites.h" /* Python.h comes before any system header */

#include "hook/delivery/state.h"

/* Adds the functions on cues, which _hook.pyi describes. Returns -1 with an exception set. */
int na_cues_add(PyObject *module);

/* A call of this function, whose site is a cue, has ended. */
void na_cues_give(const na_site *site, PyObject **escaped);

/* The main thread hears of a reminder at once. The others look here, when they take the general
 * path. */
extern NA_LOCAL _Atomic bool na_reminder_is_due;

void na_cues_remind(PyObject **escaped);

#endif
