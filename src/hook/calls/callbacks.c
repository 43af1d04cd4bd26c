#include "hook/calls/callbacks.h"

#include "hook/delivery/tool.h"

/* How many frames a callback may go beyond the program's recursion limit. */
enum {
    HEADROOM = 200
};

_Atomic(PyObject *) na_spool_callback;

static void add_headroom(int frames)
{
#if PY_MINOR_VERSION == 12 || PY_MINOR_VERSION == 13 /* these count calls through C apart */
    PyThreadState_Get()->c_recursion_remaining += frames;
#endif
#if PY_VERSION_HEX >= 0x030C0000
    PyThreadState_Get()->py_recursion_remaining += frames;
#elif PY_VERSION_HEX >= 0x030B0000
    PyThreadState_Get()->recursion_remaining += frames;
#else
    PyThreadState_Get()->recursion_depth -= frames;
#endif
}

/* No callback can guard against running out of stack or memory. The interpreter's MemoryError has
 * no arguments, unlike one from a handler that watches the program's memory. */
static bool is_failure_of_the_call(PyObject *exception)
{
    const PyObject *type = (PyObject *)Py_TYPE(exception);
    PyObject *arguments = ((PyBaseExceptionObject *)exception)->args;
    return type == PyExc_RecursionError ||
           (type == PyExc_MemoryError && (!arguments || PyTuple_GET_SIZE(arguments) == 0));
}

/* Takes the current exception, without its traceback, which holds our frames. */
static PyObject *take_exception(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyException_SetTraceback(exception, Py_None);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

/* Inside a compiled call, torch.compile would compile our callbacks too. This gives it another
 * handler for the thread's frames, as torch.compiler.disable does with None. Returns a new
 * reference to the one it had, or NULL. */
static PyObject *swap_compiler(PyObject *handler)
{
    PyObject *set = na_module_global("torch._C._dynamo.eval_frame", "set_eval_frame");
    PyObject *earlier = set && PyCFunction_Check(set) ? PyObject_CallOneArg(set, handler) : NULL;
    Py_XDECREF(set);
    PyErr_Clear();
    return earlier;
}

PyObject *na_callback_call(PyObject *callback, PyObject *argument, PyObject **escaped)
{
    add_headroom(HEADROOM);
    PyObject *compiler = swap_compiler(Py_None);
    PyObject *result = PyObject_Vectorcall(callback, &argument, argument ? 1 : 0, NULL);
    PyObject *exception = result ? NULL : take_exception();
    if (compiler)
        Py_XDECREF(swap_compiler(compiler));
    Py_XDECREF(compiler);
    add_headroom(-HEADROOM);
    if (exception && is_failure_of_the_call(exception))
        Py_DECREF(exception);
    else if (exception)
        Py_XSETREF(*escaped, exception);
    return result;
}

void na_callback_raise(PyObject *escaped)
{
    PyErr_Restore(Py_NewRef(Py_TYPE(escaped)), escaped, NULL);
}

void na_callbacks_watch_spool(PyObject *callback)
{
    PyObject *earlier = atomic_exchange(&na_spool_callback, Py_NewRef(callback));
    Py_XDECREF(earlier);
}

void na_callbacks_check_spool(PyObject **escaped)
{
    const na_recorder *recorder = na_tool.recorder;
    if (!recorder || !recorder->has_lost_spool() || !Py_IsInitialized())
        return;
    PyObject *callback = atomic_exchange(&na_spool_callback, NULL), *none = NULL;
    if (!callback)
        return;
    PyObject *result = na_callback_call(callback, NULL, escaped);
    if (result == Py_True || !atomic_compare_exchange_strong(&na_spool_callback, &none, callback))
        Py_DECREF(callback);
    Py_XDECREF(result);
}
