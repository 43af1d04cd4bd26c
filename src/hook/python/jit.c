#include <Python.h>

#include "hook/python/jit.h"
#include "support/os/library.h"

#if PY_MINOR_VERSION == 13

/* Only an interpreter that was built with the JIT has the two functions, so we cannot link to them.
 * NULL stands for no optimiser. */
void na_jit_pause(bool is_paused)
{
    static PyObject *set_aside;
    if (is_paused == (set_aside != NULL))
        return;
    PyObject *(*get)(void) = na_os_symbol_beside(Py_None, "_Py_GetOptimizer");
    int (*set)(PyObject *) = get ? na_os_symbol_beside(Py_None, "_Py_SetTier2Optimizer") : NULL;
    if (!set)
        return;
    if (is_paused) {
        set_aside = get();
        set(NULL);
    } else {
        set(set_aside);
        Py_CLEAR(set_aside);
    }
}

#else

void na_jit_pause(bool is_paused)
{
    (void)is_paused;
}

#endif
