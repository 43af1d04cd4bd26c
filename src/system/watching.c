#include "system/watching.h"

#include <stdbool.h>

/* A watched function's definition is the first field of this. It is never freed. */
typedef struct {
    PyMethodDef definition;
    PyObject *original, *before, *after;
} watch;

/* Returns false if the callback raised an exception for the program. The callback deals with its
 * own failures, but cannot guard against running out of stack. */
static bool call_back(PyObject *callback, PyObject *const *arguments, Py_ssize_t count,
                      PyObject *result)
{
    /* At shutdown Python empties the callback's modules, while finalizers still make calls. */
    if (callback == Py_None || !Py_IsInitialized())
        return true;
    PyObject *given = PyTuple_New(count);
    for (Py_ssize_t at = 0; given && at < count; at++)
        PyTuple_SET_ITEM(given, at, Py_NewRef(arguments[at]));
    PyObject *answer = given ? PyObject_CallFunctionObjArgs(callback, given, result, NULL) : NULL;
    if (!given || (!answer && PyErr_Occurred() == PyExc_RecursionError))
        PyErr_Clear();
    Py_XDECREF(given);
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

static PyObject *call_watched(PyObject *function, PyObject *const *arguments, size_t flagged_count,
                              PyObject *keywords)
{
    const watch *watched = (const watch *)((PyCFunctionObject *)function)->m_ml;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (!call_back(watched->before, arguments, count, Py_None))
        return NULL;
    PyObject *result = PyObject_Vectorcall(watched->original, arguments, flagged_count, keywords);
    if (result && !call_back(watched->after, arguments, count, result))
        Py_CLEAR(result);
    return result;
}

PyObject *na_watch_calls(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *object, *before, *after;
    if (!PyArg_ParseTuple(arguments, "OOO", &object, &before, &after))
        return NULL;
    PyCFunctionObject *function = (PyCFunctionObject *)object;
    if (!PyCFunction_CheckExact(object) || function->vectorcall == call_watched)
        Py_RETURN_NONE;
    PyObject *original = PyCFunction_NewEx(function->m_ml, function->m_self, function->m_module);
    if (!original)
        return NULL;
    watch *watched = PyMem_RawMalloc(sizeof *watched);
    if (!watched) {
        Py_DECREF(original);
        return PyErr_NoMemory();
    }
    *watched = (watch){*function->m_ml, original, Py_NewRef(before), Py_NewRef(after)};
    /* Callers that know a function's calling convention go straight to its C code. With none, they
     * all go through `vectorcall`. */
    watched->definition.ml_flags = 0;
    function->m_ml = &watched->definition;
    function->vectorcall = call_watched;
    Py_RETURN_NONE;
}
