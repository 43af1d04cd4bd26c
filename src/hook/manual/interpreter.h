/* interpreter.h: what manual annotations need from CPython, the same on every version. */
#ifndef NA_MANUAL_INTERPRETER_H
#define NA_MANUAL_INTERPRETER_H

#include <Python.h>

#include "support/compiler.h"

#ifndef Py_BEGIN_CRITICAL_SECTION /* before 3.13 there is always a GIL */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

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

/* Calls module.function(*arguments) hidden from profilers, ours included, so that neither its
 * imports nor its callees become ranges. Returns a new reference, or NULL with an exception. */
PyObject *na_call_helper(const char *module, const char *function, PyObject *const *arguments,
                         size_t count);

#endif
