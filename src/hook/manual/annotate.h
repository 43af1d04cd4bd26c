/* annotate.h: Python's annotate, a context manager and a decorator. */
#ifndef NA_MANUAL_ANNOTATE_H
#define NA_MANUAL_ANNOTATE_H

#include <Python.h>

int na_annotate_add(PyObject *module);

#endif
