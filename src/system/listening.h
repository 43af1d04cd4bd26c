/* listening.h: runs Python code on the listener of support/os/listener.h.
 *
 * CPython does not share the GIL fairly, so while that code runs, pending calls make the GIL's
 * holder stand back. */
#ifndef NA_SYSTEM_LISTENING_H
#define NA_SYSTEM_LISTENING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Adds the functions that _system.pyi describes. Returns -1 with an exception set. */
int na_listening_add(PyObject *module);

#endif
