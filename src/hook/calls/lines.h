/* lines.h: the ranges of source lines, for --lines.
 *
 * The line that runs has a frame right above its function's, with the same key and place. It lasts
 * until another line begins or the function leaves. These functions use Python's API, like those of
 * events.h, and `frame` is as there. */
#ifndef NA_LINES_H
#define NA_LINES_H

#include "hook/calls/thread.h"

/* Set by the backend: has it report the lines of a call that was running when the period began. */
extern NA_LOCAL void (*na_lines_follow_running)(PyObject *code);

/* `frame` has come to this line. A function that goes on in mid-line passes `is_resumed`. */
void na_lines_begin(PyObject *code, na_pyframe *frame, int line, bool is_resumed);

/* Ends the line of `frame`, whose next ones will not be reported. */
void na_lines_end(PyObject *code, const na_pyframe *frame);

/* Before 3.12: whether the innermost call may return to one with lines, and the evaluator not hear
 * of it, since both were running when the period began. */
bool na_lines_may_return_unseen(void);

/* For na_state.interrupt_line. */
void na_lines_interrupt(bool is_over);

/* The site of a line of the thread's innermost call, or NULL if that shows no lines. */
na_site *na_lines_lookup(na_hook_thread *thread, PyObject *code, na_pyframe *frame, int line);

#endif
