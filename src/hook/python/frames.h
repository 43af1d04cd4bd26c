/* frames.h: the interpreter's own record of a running call, the same on every version.
 *
 * Before 3.12 it is what a frame evaluator is given, which on 3.11 is no Python object. Those
 * versions no longer change. Every other folder of the hook may include this one. */
#ifndef NA_PYTHON_FRAMES_H
#define NA_PYTHON_FRAMES_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frameobject.h>

#include "support/compiler.h"

#include <stdbool.h>

#define NA_HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)
#define NA_IS_3_11 (PY_VERSION_HEX >= 0x030B0000 && !NA_HAS_MONITORING)

#ifndef Py_BEGIN_CRITICAL_SECTION /* before 3.13 there is always a GIL */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

#if NA_IS_3_11
#include <internal/pycore_frame.h>
typedef _PyInterpreterFrame na_pyframe;
#else
typedef PyFrameObject na_pyframe;
#endif

NA_INLINE na_pyframe *na_pyframe_of(PyFrameObject *object)
{
#if NA_IS_3_11
    return object->f_frame;
#else
    return object;
#endif
}

/* NULL if the thread runs no Python code. */
na_pyframe *na_pyframe_current(void);

/* These return a new reference, or NULL. The first gives NULL unless the frame runs `code`. */
PyObject *na_pyframe_globals(na_pyframe *frame, const PyCodeObject *code);
PyObject *na_pyframe_first_argument(na_pyframe *frame, PyObject *name);

/* The line in which a suspended or running call stands. */
int na_pyframe_line(na_pyframe *frame);

/* The frame object of whoever called `frame`, which is the current frame or is about to be. */
PyFrameObject *na_pyframe_caller(na_pyframe *frame);

/* While a thread is hidden, no profiler or debugger hears of its calls, ours included. It nests. */
void na_hide_from_profilers(PyThreadState *state, bool is_hidden);

#if !NA_HAS_MONITORING

enum {
    NA_CAN_SUSPEND = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR
};

/* Has `on_end` called as the thread ends, unless that is arranged already under `name`. It gets a
 * capsule of that name, for na_is_own_thread_end. */
void na_watch_thread_end(PyThreadState *state, const char *name, PyCapsule_Destructor on_end);

/* False after a fork and at shutdown, when another thread clears up for the one that is watched. */
bool na_is_own_thread_end(PyObject *capsule);

/* Whether the thread is inside any Python function. */
bool na_runs_python(const PyThreadState *state);

/* Whether `frame`, which may be stale, is one of the thread's running calls and runs `code`. */
bool na_pyframe_is_running(const na_pyframe *frame, const void *code);

/* Whether the thread's innermost call has begun but has run none of its own code. With `ended`,
 * which is that call, it looks at the caller. Never true on 3.10, where no thread pauses there. */
bool na_pyframe_is_at_entry(const PyThreadState *state, const na_pyframe *ended);

/* The caller of a running call, or NULL. */
NA_INLINE const na_pyframe *na_pyframe_beneath(const na_pyframe *frame)
{
#if NA_IS_3_11
    return frame->previous;
#else
    return frame->f_back;
#endif
}

/* At an entry: whether a generator goes on, rather than begins. */
NA_INLINE bool na_pyframe_is_resumed(const na_pyframe *frame)
{
    PyCodeObject *code = frame->f_code;
#if NA_IS_3_11
    return code->co_flags & NA_CAN_SUSPEND &&
           frame->prev_instr > _PyCode_CODE(code) + code->_co_firsttraceable;
#else
    return code->co_flags & NA_CAN_SUSPEND && frame->f_lasti >= 0;
#endif
}

/* 3.10 marks a frame as running only after its entry is reported. Other threads may run meanwhile,
 * and must not resume the generator that this one resumes. So the first marks it early, and the
 * second takes its result and undoes that. `frame` may be NULL. */
NA_INLINE int na_pyframe_hold(na_pyframe *frame)
{
#if !NA_IS_3_11
    if (frame) {
        int before = (int)frame->f_state;
        frame->f_state = FRAME_EXECUTING;
        return before;
    }
#endif
    (void)frame;
    return 0;
}

NA_INLINE void na_pyframe_release(na_pyframe *frame, int held)
{
#if !NA_IS_3_11
    if (frame)
        frame->f_state = (PyFrameState)held;
#endif
    (void)frame, (void)held;
}

/* Whether a generator stands where it last yielded. `throw()` makes such a one the caller of the
 * generator that it delegates to, without running it. */
bool na_pyframe_is_at_yield(const na_pyframe *frame);

/* At an exit with `result`: whether a generator yields, rather than ends. */
bool na_pyframe_is_suspended(const na_pyframe *frame, const PyObject *result);

#endif

#endif
