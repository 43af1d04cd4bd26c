#include "hook/calls/windows.h"

#include "hook/calls/callbacks.h"
#include "hook/delivery/state.h"
#include "hook/functions/settings.h"
#include "support/map.h"

typedef struct {
    unsigned long long first, last, calls;
    /* The frames of its calls that have not ended. Calls overlap through recursion, threads and
     * `await`, so the last to start need not be the last to end. */
    na_map running;
} window;

static window windows[NA_MOST_WINDOWS];
_Atomic size_t na_windows_pending;
static PyObject *open_callback, *close_callback; /* these need na_hook_lock */

bool na_windows_watch(PyObject *wanted, PyObject *on_open, PyObject *on_close)
{
    if (na_window_count > 0 || PyTuple_GET_SIZE(wanted) > NA_MOST_WINDOWS) {
        PyErr_SetString(PyExc_RuntimeError, "one run can watch up to 64 windows at a time");
        return false;
    }
    size_t count = 0;
    char **patterns = na_window_patterns; /* no thread reads them while their count is 0 */
    for (; count < (size_t)PyTuple_GET_SIZE(wanted); count++) {
        window *added = &windows[count];
        const char *pattern;
        *added = (window){0};
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(wanted, count), "sKK", &pattern, &added->first,
                              &added->last) ||
            !(patterns[count] = strdup(pattern))) {
            while (count > 0)
                free(patterns[--count]);
            return PyErr_Occurred() ? false : PyErr_NoMemory() != NULL;
        }
    }
    PyObject *earlier_open = open_callback, *earlier_close = close_callback;
    na_hook_lock();
    open_callback = Py_NewRef(on_open);
    close_callback = Py_NewRef(on_close);
    na_windows_pending = na_window_count = count;
    na_hook_unlock();
    Py_XDECREF(earlier_open);
    Py_XDECREF(earlier_close);
    return true;
}

PyObject *na_windows_unwatch(void)
{
    na_hook_lock();
    size_t count = na_window_count;
    na_windows_pending = na_window_count = 0;
    na_hook_unlock();
    PyObject *counts = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; index < count; index++) {
        free(na_window_patterns[index]);
        na_map_free(&windows[index].running);
        PyObject *calls = counts ? PyLong_FromUnsignedLongLong(windows[index].calls) : NULL;
        if (calls)
            PyList_SET_ITEM(counts, index, calls);
        else
            Py_CLEAR(counts);
    }
    return counts;
}

/* Takes over the reference to `callback`, which a later watch may replace meanwhile. */
static void call_back(PyObject *callback, uint64_t chosen, PyObject **escaped)
{
    for (int index = 0; index < NA_MOST_WINDOWS && chosen >> index; index++) {
        if (chosen >> index & 1) {
            PyObject *number = PyLong_FromLong(index); /* a small int, which exists already */
            Py_XDECREF(na_callback_call(callback, number, escaped));
            Py_XDECREF(number);
        }
    }
    Py_XDECREF(callback);
}

void na_windows_enter(uint64_t matching, const na_pyframe *given, PyObject **escaped)
{
    uintptr_t frame = (uintptr_t)(given ? given : na_pyframe_current());
    uint64_t opened = 0;
    na_hook_lock();
    for (size_t index = 0; index < na_window_count; index++) {
        window *at = &windows[index];
        if (!(matching >> index & 1) || ++at->calls < at->first || at->calls > at->last)
            continue;
        na_map_put(&at->running, frame, 1);
        opened |= (uint64_t)(at->calls == at->first) << index;
    }
    PyObject *callback = opened ? Py_NewRef(open_callback) : NULL;
    na_hook_unlock();
    call_back(callback, opened, escaped);
}

void na_windows_leave(uint64_t matching, const na_pyframe *given, PyObject **escaped)
{
    uintptr_t frame = (uintptr_t)(given ? given : na_pyframe_current());
    uint64_t closed = 0;
    na_hook_lock();
    for (size_t index = 0; index < na_window_count; index++) {
        window *at = &windows[index];
        if (matching >> index & 1 && na_map_remove(&at->running, frame) && at->running.count == 0 &&
            at->calls >= at->last) {
            closed |= UINT64_C(1) << index;
            na_windows_pending--;
        }
    }
    PyObject *callback = closed ? Py_NewRef(close_callback) : NULL;
    na_hook_unlock();
    call_back(callback, closed, escaped);
}
