/* annotate.h: Python's annotate, a context manager and a decorator. */
#ifndef NA_MANUAL_ANNOTATE_H
#define NA_MANUAL_ANNOTATE_H

#include "hook/manual/registry.h"

extern NA_LOCAL PyTypeObject na_annotate_type;

int na_annotate_add(PyObject *module);

/* Pushes the range of an annotate object, for a call that cannot suspend. Returns the domain to
 * pop, or NULL with an exception. */
na_handle *na_annotate_push(PyObject *annotation);

#endif
