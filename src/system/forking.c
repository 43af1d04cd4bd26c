#include "system/forking.h"

#include "support/os/clock.h"
#include "support/os/signals.h"
#include "support/os/threads.h"

#include <stdatomic.h>

enum {
    PATIENCE_NS = 200000000, /* C code that forks may never return to its caller */
    WAIT_STEP_NS = 100000,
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

static void shield(void (*work)(PyObject *), PyObject *argument)
{
    if (!na_os_thread_is_main()) {
        work(argument);
        return;
    }
    bool was_in_handler = is_in_handler;
    is_in_handler = true;
    run_signal_handlers();
    na_os_thread_state before = na_os_begin_uninterrupted();
    work(argument);
    na_os_end_uninterrupted(before);
    run_signal_handlers();
    is_in_handler = was_in_handler;
    if (holds_exception()) {
        na_fork_note_caller();
        Py_AddPendingCall(raise_held, NULL);
    }
}

static void call_handler(PyObject *handler)
{
    PyObject *result = PyObject_CallNoArgs(handler);
    if (!result)
        PyErr_WriteUnraisable(handler);
    Py_XDECREF(result);
}

static PyObject *call_shielded(PyObject *handler, PyObject *Py_UNUSED(nothing))
{
    shield(call_handler, handler);
    Py_RETURN_NONE;
}

static PyObject *shield_handler(PyObject *Py_UNUSED(module), PyObject *handler)
{
    static PyMethodDef definition = {"fork_handler", call_shielded, METH_NOARGS, NULL};
    return PyCFunction_New(&definition, handler);
}

/* A list, of the main interpreter's. One that is added after a fork has no part in that fork. */
static PyObject *child_handlers;
static _Atomic Py_ssize_t added, due; /* `due` is 0 once they have all run */
static _Atomic uint32_t runner;       /* the thread that has taken them on */

static bool is_main_interpreter(void)
{
    return PyInterpreterState_Get() == PyInterpreterState_Main();
}

static void note_fork(void)
{
    due = added;
    runner = 0;
    is_in_handler = false; /* the parent's main thread may have been */
}

/* A program that embeds Python may start it again. */
static void forget_child_handlers(void)
{
    child_handlers = NULL;
    added = due = 0;
}

static bool prepare_child_handlers(void)
{
    static bool notes_forks;
    if (child_handlers || !is_main_interpreter())
        return true;
    notes_forks = notes_forks || na_os_at_fork(NULL, NULL, note_fork);
    Py_AtExit(forget_child_handlers);
    return notes_forks && (child_handlers = PyList_New(0));
}

static PyObject *add_child_handler(PyObject *Py_UNUSED(module), PyObject *handler)
{
    if (!is_main_interpreter())
        Py_RETURN_NONE; /* No other lives on in a child. */
    if (PyList_Append(child_handlers, handler) < 0)
        return NULL;
    added++;
    Py_RETURN_NONE;
}

static void run_child_handlers(PyObject *handlers)
{
    uint32_t none = 0;
    if (!atomic_compare_exchange_strong(&runner, &none, (uint32_t)na_os_thread_id()))
        return;
    for (Py_ssize_t at = 0; at < due; at++) {
        PyObject *handler = PySequence_GetItem(handlers, at);
        call_handler(handler);
        Py_DECREF(handler);
    }
    due = 0;
}

static PyObject *follow_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (due && !runner)
        shield(run_child_handlers, child_handlers);
    if (due && runner != (uint32_t)na_os_thread_id()) {
        PyThreadState *state = PyEval_SaveThread();
        while (due)
            na_os_sleep_ns(WAIT_STEP_NS);
        PyEval_RestoreThread(state);
    }
    Py_RETURN_NONE;
}

static PyObject *has_followed_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(!due);
}

int na_forking_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"add_child_handler", add_child_handler, METH_O, NULL},
        {"follow_fork", follow_fork, METH_NOARGS, NULL},
        {"has_followed_fork", has_followed_fork, METH_NOARGS, NULL},
        {"shield_fork_handler", shield_handler, METH_O, NULL},
        {0},
    };
    if (!prepare_child_handlers()) {
        PyErr_NoMemory();
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
