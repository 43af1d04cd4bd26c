/* Between rings the listener has no thread state, so Python knows nothing of it.
 *
 * From 3.12 on, os.fork warns if the system counts a second thread. So the listener ends before
 * the main thread forks. Some releases count only after the handlers of a fork have run, so it
 * comes back through a pending call, once os.fork has returned.
 *
 * No fork may come while another thread is inside one of our pending calls. The child would take
 * that thread to be at it still: it would run no pending call again, and from 3.13 on it would
 * write into the thread's freed state. So each of the two keeps out of the other's way. */
#include "system/listening.h"

#include "support/os/clock.h"
#include "support/os/listener.h"
#include "support/os/threads.h"
#include "system/forking.h"
#include "system/pending.h"

#include <stdatomic.h>

enum {
    PATIENCE_NS = 100000000,          /* for a listener that is in the middle of an answer */
    PENDING_PATIENCE_NS = 2000000000, /* a finalizer may fork while it holds what that call needs */
    TURN_STEP_NS = 100000,
    TURN_STEPS = 15,
};

#if PY_VERSION_HEX >= 0x030C0000
/* Unlike Py_AddPendingCall, this runs on whichever thread has the GIL. */
PyAPI_FUNC(int) _PyEval_AddPendingCall(PyInterpreterState *, int (*)(void *), void *, int flags);
#define ADD_PENDING_CALL(function) _PyEval_AddPendingCall(PyInterpreterState_Main(), function, 0, 0)
#else
#define ADD_PENDING_CALL(function) Py_AddPendingCall(function, NULL)
#endif

static _Atomic(PyObject *) on_ring, on_return; /* they are set once, and kept for good */
static bool has_stepped_aside;                 /* only the main thread uses it */
static _Atomic int forks;                      /* that are under way */
static _Atomic uint32_t pending_thread;        /* inside a pending call that lets go of the GIL */
static _Atomic bool is_owed;                   /* the listener's return, after those forks */

static void answer(void)
{
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE before = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallNoArgs(on_ring));
    PyErr_Clear();
    PyGILState_Release(before);
}

/* A thread that lets go of the GIL often, and each time for less than another needs to wake, is
 * never asked to hand it over. So it could keep the listener out for good. This gives it a turn. */
static _Atomic uint32_t turn_is_due_in; /* the process that has one queued */

static int give_turn(void *Py_UNUSED(nothing))
{
    pending_thread = na_os_thread_id();
    if (!forks && na_listener_is_answering()) {
        PyThreadState *state = PyEval_SaveThread();
        for (int step = 0; step < TURN_STEPS && na_listener_is_answering(); step++)
            na_os_sleep_ns(TURN_STEP_NS);
        PyEval_RestoreThread(state);
    }
    pending_thread = 0;
    turn_is_due_in = 0;
    return 0;
}

static void ask_for_turn(void)
{
#ifdef Py_GIL_DISABLED
    const bool has_gil = false;
#else
    const bool has_gil = true;
#endif
    uint32_t process = na_os_process_id();
    if (has_gil && Py_IsInitialized() && atomic_exchange(&turn_is_due_in, process) != process &&
        ADD_PENDING_CALL(give_turn) != 0)
        turn_is_due_in = 0;
}

static PyObject *start_listener(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *ring, *comeback;
    if (!PyArg_ParseTuple(arguments, "OO", &ring, &comeback))
        return NULL;
    if (!on_ring) {
        on_return = Py_NewRef(comeback);
        on_ring = Py_NewRef(ring);
    }
    return PyLong_FromLong(na_listener_start(answer, ask_for_turn));
}

static bool stop(void)
{
    PyThreadState *state = PyEval_SaveThread();
    int thread = na_listener_stop(PATIENCE_NS);
    PyEval_RestoreThread(state);
    return thread != 0;
}

static PyObject *stop_listener(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    stop();
    Py_RETURN_NONE;
}

static PyObject *watch_connection(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int connection;
    unsigned long long identity;
    if (!PyArg_ParseTuple(arguments, "iK", &connection, &identity))
        return NULL;
    na_listener_watch(connection, identity);
    Py_RETURN_NONE;
}

static void wait_for_pending_call(void)
{
    if (!pending_thread || pending_thread == na_os_thread_id())
        return;
    PyThreadState *state = PyEval_SaveThread();
    uint64_t end = na_clock_monotonic_ns() + PENDING_PATIENCE_NS;
    while (pending_thread && na_clock_monotonic_ns() < end)
        na_os_sleep_ns(TURN_STEP_NS);
    PyEval_RestoreThread(state);
}

static PyObject *before_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (on_ring && na_os_thread_is_main())
        has_stepped_aside = stop();
    forks++;
    wait_for_pending_call();
    Py_RETURN_NONE;
}

static bool takes_comeback(void)
{
    return !forks && atomic_exchange(&is_owed, false);
}

/* An exception here is that of a signal handler, and so the program's. */
static int come_back(void *Py_UNUSED(nothing))
{
#if PY_VERSION_HEX >= 0x030C0000
    if (na_fork_is_under_way() && Py_AddPendingCall(come_back, NULL) == 0)
        return 0;
#endif
    pending_thread = na_os_thread_id();
    is_owed = true;
    if (!takes_comeback()) {
        pending_thread = 0;
        return 0;
    }
    na_pending_call_begin();
    PyObject *result = PyObject_CallNoArgs(on_return);
    na_pending_call_end();
    pending_thread = 0;
    Py_XDECREF(result);
    if (!result && PyErr_ExceptionMatches(PyExc_RecursionError))
        PyErr_Clear();
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    /* The handlers may have been registered in the middle of this fork, which was not counted. */
    for (int count = forks; count > 0 && !atomic_compare_exchange_weak(&forks, &count, count - 1);)
        continue;
    if (!na_os_thread_is_main()) /* which may be blocked by now */
        return takes_comeback() ? PyObject_CallNoArgs(on_return) : Py_NewRef(Py_None);
    if (!has_stepped_aside && !is_owed)
        Py_RETURN_NONE;
    na_fork_note_caller();
    if (Py_AddPendingCall(come_back, NULL) < 0 && come_back(NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static void after_fork_in_child(void)
{
    forks = 0;
    is_owed = false;
    pending_thread = 0;
}

static void watch_forks(void)
{
    na_os_at_fork(NULL, NULL, after_fork_in_child);
}

static PyObject *ring(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int process, thread;
    if (!PyArg_ParseTuple(arguments, "ii", &process, &thread))
        return NULL;
    return PyBool_FromLong(na_listener_ring(process, thread) == 0);
}

int na_listening_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"listener_after_fork", after_fork, METH_NOARGS, NULL},
        {"listener_before_fork", before_fork, METH_NOARGS, NULL},
        {"ring", ring, METH_VARARGS, NULL},
        {"start_listener", start_listener, METH_VARARGS, NULL},
        {"stop_listener", stop_listener, METH_NOARGS, NULL},
        {"watch_connection", watch_connection, METH_VARARGS, NULL},
        {0},
    };
    static na_os_once_flag once;
    na_os_once(&once, watch_forks);
    return PyModule_AddFunctions(module, functions);
}
