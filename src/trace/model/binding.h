/* binding.h: what the Python bindings of the post-processor share. Only they include it.
 *
 *     na_python_job call;
 *     na_job *job = na_python_begin(&call, progress);   // releases the GIL
 *     int error = do_the_work(trace, job);              // 0 or an errno value
 *     if (!na_python_end(&call, error))                 // takes it back, and raises
 *         return NULL;
 */
#ifndef NA_BINDING_H
#define NA_BINDING_H

#include "support/binding.h" /* Python.h comes before any system header */

#include "support/os/threads.h"
#include "trace/model/job.h"
#include "trace/model/trace.h"

typedef struct {
    na_job job;
    PyThreadState *state;
    PyObject *progress;
} na_python_job;

static inline bool na_python_poll(na_job *job)
{
    na_python_job *call = (na_python_job *)job;
    PyEval_RestoreThread(call->state);
    bool go_on = PyErr_CheckSignals() == 0;
    if (go_on && call->progress && job->stage) {
        PyObject *result =
            PyObject_CallFunction(call->progress, "sKK", job->stage, (unsigned long long)job->done,
                                  (unsigned long long)job->total);
        go_on = result != NULL;
        Py_XDECREF(result);
    }
    call->state = PyEval_SaveThread();
    return go_on;
}

/* `progress` is NULL, None, or a borrowed callable(stage, done, total). */
static inline na_job *na_python_begin(na_python_job *call, PyObject *progress)
{
    *call = (na_python_job){.job = {.poll = na_python_poll, .owner = na_os_thread_self()},
                            .progress = progress == Py_None ? NULL : progress};
    call->state = PyEval_SaveThread();
    return &call->job;
}

/* Returns false with an exception set: what a signal handler or `progress` raised, MemoryError,
 * or the OSError for `error`, such as BrokenPipeError. */
static inline bool na_python_end(na_python_job *call, int error)
{
    PyEval_RestoreThread(call->state);
    if (call->job.cancelled && PyErr_Occurred())
        return false;
    if (error == ENOMEM) {
        PyErr_NoMemory();
    } else if (error) {
        errno = error;
        PyErr_SetFromErrno(PyExc_OSError);
    }
    return error == 0;
}

/* Borrows the trace in `Trace._capsule`. Returns NULL with an exception set for anything else. */
static inline const na_trace *na_python_trace(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, NA_TRACE_CAPSULE);
}

/* Returns a new reference, or NULL with an exception set. */
static inline PyObject *na_python_text(const na_trace *trace, na_string string)
{
    return PyUnicode_FromStringAndSize(na_trace_text(trace, string),
                                       (Py_ssize_t)na_trace_length(trace, string));
}

/* Copies an array, which may be NULL if it is empty. Returns as na_python_text does. */
static inline PyObject *na_python_bytes(const void *items, size_t count, size_t size)
{
    return PyBytes_FromStringAndSize(count ? items : "", (Py_ssize_t)(count * size));
}

#endif
