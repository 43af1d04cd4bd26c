/* binding.h: the functions of nvtxauto._native._system that only one system has.
 *
 * They serve that system's file in nvtxauto/_base/system/, and no other extension links them. */
#ifndef NA_OS_BINDING_H
#define NA_OS_BINDING_H

#include "support/binding.h" /* Python.h comes before any system header */

/* Adds those that _system.pyi lists for this system. Returns -1 with an exception set. */
int na_os_add_functions(PyObject *module);

static inline PyObject *na_raise_errno(int error)
{
    errno = error == EINTR ? EAGAIN : error; /* EINTR would run signal handlers */
    return PyErr_SetFromErrno(PyExc_OSError);
}

#endif
