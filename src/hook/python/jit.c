#include <Python.h>

#include "hook/python/jit.h"
#include "support/os/library.h"
#include "support/os/threads.h"

#if PY_MINOR_VERSION == 13

/* Only an interpreter that was built with the JIT has these, so we cannot link to them. NULL stands
 * for no optimiser. */
static PyObject *(*get)(void);
static int (*set)(PyObject *optimizer);

static void find_functions(void)
{
    get = na_os_symbol_beside(Py_None, "_Py_GetOptimizer");
    set = na_os_symbol_beside(Py_None, "_Py_SetTier2Optimizer");
}

void na_jit_pause(bool is_paused)
{
    static PyObject *set_aside;
    static na_os_once_flag once;
    na_os_once(&once, find_functions);
    if (!get || !set || is_paused == (set_aside != NULL))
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
