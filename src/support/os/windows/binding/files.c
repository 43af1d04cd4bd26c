#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/os/windows/win32.h"

static PyObject *may_add_files(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    HANDLE folder;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (na_win32_open(path, FILE_ADD_FILE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, &folder))
        Py_RETURN_FALSE;
    CloseHandle(folder);
    Py_RETURN_TRUE;
}

static PyObject *is_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    wchar_t *wide = na_win32_path(path);
    if (!wide)
        Py_RETURN_FALSE;
    HANDLE file = CreateFileW(wide, DELETE, 0, NULL, OPEN_EXISTING, 0, NULL);
    bool is_refused = file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_SHARING_VIOLATION;
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
    free(wide);
    return PyBool_FromLong(is_refused);
}

PyMethodDef na_file_functions[] = {
    {"is_open", is_open, METH_VARARGS, NULL},
    {"may_add_files", may_add_files, METH_VARARGS, NULL},
    {0},
};
