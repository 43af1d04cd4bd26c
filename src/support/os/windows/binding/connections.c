#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/os/windows/pipes.h"

#include <math.h>

static bool has_no_interrupt(void)
{
    PyGILState_STATE before = PyGILState_Ensure();
    int raised = PyErr_CheckSignals();
    PyGILState_Release(before);
    return !raised;
}

static PyObject *those_ready(const int *descriptors, bool *are_ready, size_t count, double seconds)
{
    DWORD milliseconds = seconds < 0 ? INFINITE : (DWORD)fmin(ceil(seconds * 1000), INFINITE - 1);
    PyThreadState *state = PyEval_SaveThread();
    int error = na_pipe_poll(descriptors, are_ready, count, milliseconds, has_no_interrupt);
    PyEval_RestoreThread(state);
    if (PyErr_Occurred())
        return NULL;
    PyObject *found = error ? na_raise_errno(error) : PyList_New(0);
    for (size_t at = 0; found && at < count; at++)
        if (are_ready[at])
            na_python_append(&found, PyLong_FromLong(descriptors[at]));
    return found;
}

static PyObject *readable(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *given;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O!d", &PyTuple_Type, &given, &seconds))
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(given);
    int *descriptors = PyMem_Malloc(count * (sizeof(int) + sizeof(bool)));
    if (!descriptors)
        return PyErr_NoMemory();
    for (size_t at = 0; at < count && !PyErr_Occurred(); at++)
        descriptors[at] = PyLong_AsLong(PyTuple_GET_ITEM(given, at));
    PyObject *found = PyErr_Occurred()
                          ? NULL
                          : those_ready(descriptors, (bool *)(descriptors + count), count, seconds);
    PyMem_Free(descriptors);
    return found;
}

static PyObject *receive_some(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int connection;
    unsigned most;
    if (!PyArg_ParseTuple(arguments, "iI", &connection, &most))
        return NULL;
    char *bytes = PyMem_Malloc(most);
    if (!bytes)
        return PyErr_NoMemory();
    size_t count = 0;
    PyThreadState *state = PyEval_SaveThread();
    int error = na_pipe_transfer(na_pipe_handle(connection), bytes, most, false, &count);
    PyEval_RestoreThread(state);
    PyObject *result = error && error != EPIPE
                           ? na_raise_errno(error)
                           : PyBytes_FromStringAndSize(bytes, (Py_ssize_t)count);
    PyMem_Free(bytes);
    return result;
}

static PyObject *disconnect(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int descriptor;
    if (!PyArg_ParseTuple(arguments, "i", &descriptor))
        return NULL;
    na_channel_close(descriptor);
    Py_RETURN_NONE;
}

PyMethodDef na_connection_functions[] = {
    {"disconnect", disconnect, METH_VARARGS, NULL},
    {"readable", readable, METH_VARARGS, NULL},
    {"receive_some", receive_some, METH_VARARGS, NULL},
    {0},
};
