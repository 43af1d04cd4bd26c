#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/os/windows/win32.h"

static PyObject *console_mode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int descriptor;
    DWORD mode, added = 0;
    if (!PyArg_ParseTuple(arguments, "i|k", &descriptor, &added))
        return NULL;
    HANDLE console = na_win32_handle(descriptor);
    if (!GetConsoleMode(console, &mode))
        Py_RETURN_NONE;
    if (added && SetConsoleMode(console, mode | added))
        mode |= added;
    return PyLong_FromUnsignedLong(mode);
}

static PyObject *code_page_of_pipe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int descriptor;
    if (!PyArg_ParseTuple(arguments, "i", &descriptor))
        return NULL;
    bool is_pipe = GetFileType(na_win32_handle(descriptor)) == FILE_TYPE_PIPE;
    return PyLong_FromUnsignedLong(is_pipe ? GetConsoleOutputCP() : 0);
}

static PyObject *has_console(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(GetConsoleCP() != 0);
}

static PyObject *join_console(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    DWORD process;
    if (!PyArg_ParseTuple(arguments, "k", &process))
        return NULL;
    FreeConsole();
    /* A process that began a group of its own ignores Ctrl-C, and so would its children. */
    if (!AttachConsole(process) || !SetConsoleCtrlHandler(NULL, FALSE))
        return PyErr_SetFromWindowsErr(0);
    Py_RETURN_NONE;
}

static PyObject *set_stream(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    DWORD which;
    PyObject *handle;
    if (!PyArg_ParseTuple(arguments, "kO!", &which, &PyLong_Type, &handle))
        return NULL;
    return SetStdHandle(which, PyLong_AsVoidPtr(handle)) ? Py_NewRef(Py_None)
                                                         : PyErr_SetFromWindowsErr(0);
}

PyMethodDef na_console_functions[] = {
    {"code_page_of_pipe", code_page_of_pipe, METH_VARARGS, NULL},
    {"console_mode", console_mode, METH_VARARGS, NULL},
    {"has_console", has_console, METH_NOARGS, NULL},
    {"join_console", join_console, METH_VARARGS, NULL},
    {"set_stream", set_stream, METH_VARARGS, NULL},
    {0},
};
