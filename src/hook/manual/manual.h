/* manual.h: annotations that the user writes, with the interface of NVIDIA's nvtx package.
 *
 * Arguments are checked in the same way whether or not a tool listens, so that a program never
 * fails only while it is profiled. Nothing is said to NVTX until a tool listens. */
#ifndef NA_MANUAL_H
#define NA_MANUAL_H

#include <Python.h>

/* Adds the types and functions to `module`, which may be a second import of it.
 * Returns 0, or -1 with an exception. */
int na_manual_add(PyObject *module);

#endif
