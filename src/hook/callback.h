/* callback.h: calls from an event into our Python code, which must not raise in the program. */
#ifndef NA_CALLBACK_H
#define NA_CALLBACK_H

#include "hook/objects.h"

/* Takes what a call of `callback` returned, or NULL and its exception. */
void na_callback_finish(PyObject *callback, PyObject *result);

#endif
