#include "hook/calls/cues.h"

#include "hook/calls/callbacks.h"
#include "hook/python/libraries.h"
#include "system/pending.h"

enum {
    POLL_NS = 10000000
};

_Atomic bool na_reminder_is_due;

static _Atomic(PyObject *) callback; /* it is set once, and kept for good */
static _Atomic unsigned followed;
static _Atomic bool is_queued;

/* The watcher is a thread outside the interpreter, and lives while `threshold` is not negative. */
static na_os_mutex watcher_lock;
static bool has_watcher;
static _Atomic int64_t threshold = -1;

void na_cues_give(const na_site *site, PyObject **escaped)
{
    PyObject *cue = site->cue & followed ? PyLong_FromLong(site->cue) : NULL;
    if (cue)
        Py_XDECREF(na_callback_call(callback, cue, escaped));
    Py_XDECREF(cue);
    PyErr_Clear();
}

void na_cues_remind(PyObject **escaped)
{
    na_reminder_is_due = false;
    if (threshold >= 0)
        Py_XDECREF(na_callback_call(callback, Py_None, escaped));
}

static int remind_main_thread(void *unused)
{
    (void)unused;
    PyObject *escaped = NULL;
    na_pending_call_begin();
    na_cues_remind(&escaped);
    na_pending_call_end();
    is_queued = false;
    if (escaped)
        na_callback_raise(escaped);
    return escaped ? -1 : 0;
}

static void *watch(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        na_os_sleep_ns(POLL_NS);
        na_os_mutex_lock(&watcher_lock);
        goes_on = has_watcher = threshold >= 0;
        if (goes_on && (threshold == 0 || na_torch_operators() >= threshold)) {
            na_reminder_is_due = true;
            if (!atomic_exchange(&is_queued, true) && Py_AddPendingCall(remind_main_thread, NULL))
                is_queued = false;
        }
        na_os_mutex_unlock(&watcher_lock);
    }
    return unused;
}

/* A fork must not come while the watcher holds the lock of the interpreter's pending calls. */
static void before_fork(void)
{
    na_os_mutex_lock(&watcher_lock);
}

static void after_fork_in_parent(void)
{
    na_os_mutex_unlock(&watcher_lock);
}

static void after_fork_in_child(void)
{
    watcher_lock = (na_os_mutex){0};
    has_watcher = false;
    threshold = -1;
}

static PyObject *set_cue_callback(PyObject *Py_UNUSED(module), PyObject *function)
{
    if (callback)
        return PyErr_Format(PyExc_RuntimeError, "cues have a callback already");
    if (!na_os_at_fork(before_fork, after_fork_in_parent, after_fork_in_child))
        return PyErr_NoMemory();
    callback = Py_NewRef(function);
    Py_RETURN_NONE;
}

static PyObject *follow_cues(PyObject *Py_UNUSED(module), PyObject *cues)
{
    unsigned long bits = PyLong_AsUnsignedLong(cues);
    if (PyErr_Occurred())
        return NULL;
    followed = callback ? (unsigned)bits : 0;
    Py_RETURN_NONE;
}

static PyObject *remind(PyObject *Py_UNUSED(module), PyObject *operators)
{
    int64_t wanted = operators == Py_None || !callback ? -1 : PyLong_AsLongLong(operators);
    if (PyErr_Occurred())
        return NULL;
    na_os_mutex_lock(&watcher_lock);
    threshold = wanted;
    if (wanted >= 0 && !has_watcher)
        has_watcher = na_os_thread_start_detached(watch);
    bool will_remind = has_watcher;
    na_os_mutex_unlock(&watcher_lock);
    return PyBool_FromLong(will_remind);
}

int na_cues_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"follow_cues", follow_cues, METH_O, NULL},
        {"remind", remind, METH_O, NULL},
        {"set_cue_callback", set_cue_callback, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
