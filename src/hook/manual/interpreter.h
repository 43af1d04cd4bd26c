/* interpreter.h: what manual annotations need from CPython, the same on every version. */
#ifndef NA_MANUAL_INTERPRETER_H
#define NA_MANUAL_INTERPRETER_H

#include "hook/python/frames.h"

#define NA_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define NA_WITH_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)
#define NA_STATIC_TYPE .ob_base = {PyObject_HEAD_INIT(NULL) 0}

#ifndef Py_GIL_DISABLED
/* Gives its first reference to an object of a static type that was kept on a free list. */
NA_INLINE void na_revive(PyObject *object)
{
#ifdef Py_REF_DEBUG
    PyObject_Init(object, Py_TYPE(object));
#else
    Py_SET_REFCNT(object, 1);
#endif
}
#endif

/* The parts of manual annotations that are written in Python. */
typedef enum {
    NA_HELPER_DECORATE,
    NA_HELPER_PACK_PAYLOAD,
    NA_HELPER_FIND_COLOR,
    NA_HELPER_GET_COUNTER,
    NA_HELPER_IS_FROM_SIGNAL_HANDLER,
} na_helper;

/* Adds name_helpers(), by which Python says where the helpers are. */
int na_helpers_add(PyObject *module);

/* Calls a helper hidden from profilers, ours included, so that neither its imports nor its callees
 * become ranges. Returns a new reference, or NULL with an exception. */
PyObject *na_call_helper(na_helper helper, PyObject *const *arguments, size_t count);

/* Whether the pending exception only says that we could not read what the program gave. Otherwise
 * the program must see it: KeyboardInterrupt, say, or whatever a signal's handler raised. An
 * exception stays pending either way. */
bool na_error_may_be_ignored(void);

#endif
