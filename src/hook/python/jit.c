#include <Python.h>

#include "hook/python/jit.h"

#if PY_MINOR_VERSION == 13

/* Only an interpreter that was built with the JIT has these. NULL stands for no optimiser. */
__attribute__((weak)) PyAPI_FUNC(PyObject *) _Py_GetOptimizer(void);
__attribute__((weak)) PyAPI_FUNC(int) _Py_SetTier2Optimizer(PyObject *optimizer);

void na_jit_pause(bool is_paused)
{
    static PyObject *set_aside;
    if (!_Py_GetOptimizer || !_Py_SetTier2Optimizer || is_paused == (set_aside != NULL))
        return;
    if (is_paused) {
        set_aside = _Py_GetOptimizer();
        _Py_SetTier2Optimizer(NULL);
    } else {
        _Py_SetTier2Optimizer(set_aside);
        Py_CLEAR(set_aside);
    }
}

#else

void na_jit_pause(bool is_paused)
{
    (void)is_paused;
}

#endif
