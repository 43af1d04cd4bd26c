#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/compiler.h"
#include "support/os/threads.h"
#include "support/os/windows/win32.h"

static PyObject *host_name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    wchar_t name[256];
    DWORD length = NA_COUNT(name);
    if (!GetComputerNameExW(ComputerNamePhysicalDnsHostname, name, &length))
        length = 0;
    return PyUnicode_FromWideChar(name, length);
}

static PyObject *is_alive(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned process;
    if (!PyArg_ParseTuple(arguments, "I", &process))
        return NULL;
    return PyBool_FromLong(na_os_process_exists(process));
}

static PyObject *remove_in_use(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    int error = na_win32_delete_in_use(path);
    return error ? na_raise_errno(error) : Py_NewRef(Py_None);
}

int na_os_add_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"host_name", host_name, METH_NOARGS, NULL},
        {"is_alive", is_alive, METH_VARARGS, NULL},
        {"remove_in_use", remove_in_use, METH_VARARGS, NULL},
        {0},
    };
    if (PyModule_AddFunctions(module, na_child_functions) < 0 ||
        PyModule_AddFunctions(module, na_connection_functions) < 0 ||
        PyModule_AddFunctions(module, na_detached_functions) < 0 ||
        PyModule_AddFunctions(module, na_console_functions) < 0 ||
        PyModule_AddFunctions(module, na_file_functions) < 0 ||
        PyModule_AddFunctions(module, na_process_functions) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
