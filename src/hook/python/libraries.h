/* libraries.h: asks native libraries that the program has loaded, PyTorch and the CUDA driver.
 *
 * Nothing here loads or initialises one. A symbol that is missing only leaves its question open. */
#ifndef NA_LIBRARIES_H
#define NA_LIBRARIES_H

#include <Python.h>

#include <stdint.h>

/* Adds the functions on libraries, which _hook.pyi describes. Returns -1 with an exception set. */
int na_libraries_add(PyObject *module);

/* How many operators PyTorch's profiler has made room for in this process, or -1 until the
 * module's `torch_operators` has found that out. Any thread may ask, without the interpreter. */
int64_t na_torch_operators(void);

#endif
