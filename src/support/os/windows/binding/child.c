#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/os/windows/child.h"

static PyObject *start_child(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *first, *second, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "UU", &first, &second))
        return NULL;
    wchar_t *program = PyUnicode_AsWideCharString(first, NULL);
    wchar_t *line = program ? PyUnicode_AsWideCharString(second, NULL) : NULL;
    if (line) {
        DWORD child, error = na_child_start(program, line, &child);
        result = error ? PyErr_SetFromWindowsErr((int)error) : PyLong_FromUnsignedLong(child);
    }
    PyMem_Free(program);
    PyMem_Free(line);
    return result;
}

static PyObject *status_of(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    DWORD child, status;
    if (!PyArg_ParseTuple(arguments, "k", &child))
        return NULL;
    return na_child_has_ended(child, &status) ? PyLong_FromUnsignedLong(status)
                                              : Py_NewRef(Py_None);
}

static PyObject *begin_relay(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    HANDLE news;
    DWORD error = na_child_begin_relay(&news);
    return error ? PyErr_SetFromWindowsErr((int)error) : PyLong_FromVoidPtr(news);
}

static PyObject *relay(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return PyLong_FromLong(na_child_take_signal());
}

static PyObject *end_relay(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_child_end_relay();
    Py_RETURN_NONE;
}

static PyObject *free_children(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_child_free_all();
    Py_RETURN_NONE;
}

static PyObject *leave_console(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    FreeConsole();
    Py_RETURN_NONE;
}

PyMethodDef na_child_functions[] = {
    {"begin_relay", begin_relay, METH_NOARGS, NULL},
    {"end_relay", end_relay, METH_NOARGS, NULL},
    {"free_children", free_children, METH_NOARGS, NULL},
    {"leave_console", leave_console, METH_NOARGS, NULL},
    {"relay", relay, METH_VARARGS, NULL},
    {"start_child", start_child, METH_VARARGS, NULL},
    {"status_of", status_of, METH_VARARGS, NULL},
    {0},
};
