#include "system/forking.h"

#include "support/os/clock.h"
#include "support/os/signals.h"
#include "support/os/threads.h"

enum {
    PATIENCE_NS = 200000000 /* C code that forks may never return to its caller */
};

/* Only the main thread uses these. */
static const PyFrameObject *caller; /* an address, which may be stale */
static uint64_t deadline_ns;
static bool is_in_handler;
static struct {
    PyObject *type, *value, *traceback;
    uint32_t process; /* a child inherits the rest */
} held;

void na_fork_note_caller(void)
{
    caller = PyEval_GetFrame();
    deadline_ns = na_clock_monotonic_ns() + PATIENCE_NS;
}

bool na_fork_is_under_way(void)
{
    return caller && caller != PyEval_GetFrame() && na_clock_monotonic_ns() < deadline_ns;
}

static bool holds_exception(void)
{
    return held.type && held.process == na_os_process_id();
}

static int raise_held(void *Py_UNUSED(nothing))
{
    if (is_in_handler || !holds_exception() ||
        (na_fork_is_under_way() && Py_AddPendingCall(raise_held, NULL) == 0))
        return 0;
    PyErr_Restore(held.type, held.value, held.traceback);
    held.type = held.value = held.traceback = NULL;
    return -1;
}

static void run_signal_handlers(void)
{
    while (PyErr_CheckSignals() < 0) {
        PyObject *type = held.type, *value = held.value, *traceback = held.traceback;
        PyErr_Fetch(&held.type, &held.value, &held.traceback);
        held.process = na_os_process_id();
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
}

static PyObject *call_shielded(PyObject *handler, PyObject *Py_UNUSED(nothing))
{
    if (!na_os_thread_is_main())
        return PyObject_CallNoArgs(handler);
    is_in_handler = true;
    run_signal_handlers();
    na_os_thread_state before = na_os_begin_uninterrupted();
    PyObject *result = PyObject_CallNoArgs(handler);
    if (!result)
        PyErr_WriteUnraisable(handler);
    Py_XDECREF(result);
    na_os_end_uninterrupted(before);
    run_signal_handlers();
    is_in_handler = false;
    if (holds_exception()) {
        na_fork_note_caller();
        Py_AddPendingCall(raise_held, NULL);
    }
    Py_RETURN_NONE;
}

PyObject *na_shield_fork_handler(PyObject *Py_UNUSED(module), PyObject *handler)
{
    static PyMethodDef definition = {"fork_handler", call_shielded, METH_NOARGS, NULL};
    return PyCFunction_New(&definition, handler);
}
