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

PyMethodDef na_console_functions[] = {
    {"code_page_of_pipe", code_page_of_pipe, METH_VARARGS, NULL},
    {"console_mode", console_mode, METH_VARARGS, NULL},
    {0},
};
