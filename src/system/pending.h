/* pending.h: for a pending call (Py_AddPendingCall) that runs Python code.
 *
 * Under a profile or trace function, Python 3.11 retries the first instruction of a function until
 * no pending call is queued. But it does not run one pending call inside another. So if a second is
 * queued while the first calls a function, the thread spins for ever. These two go around that
 * call, and switch the thread's profile and trace functions off on 3.11. */
#ifndef NA_SYSTEM_PENDING_H
#define NA_SYSTEM_PENDING_H

#include <Python.h>

static inline void na_pending_call_begin(void)
{
#if PY_MINOR_VERSION == 11
    PyThreadState_EnterTracing(PyThreadState_Get());
#endif
}

static inline void na_pending_call_end(void)
{
#if PY_MINOR_VERSION == 11
    PyThreadState_LeaveTracing(PyThreadState_Get());
#endif
}

#endif
