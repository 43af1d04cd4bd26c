/* binding.h: what all the code that makes Python's objects shares. */
#ifndef NA_SUPPORT_BINDING_H
#define NA_SUPPORT_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Appends `item` and drops the reference to it. If either is NULL, or if that fails, it clears
 * the list. */
static inline void na_python_append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

#endif
