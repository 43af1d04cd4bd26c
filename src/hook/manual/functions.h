/* functions.h: mark, push_range and the other functions that take their domain by name. */
#ifndef NA_MANUAL_FUNCTIONS_H
#define NA_MANUAL_FUNCTIONS_H

#include <Python.h>

int na_functions_add(PyObject *module);

#endif
