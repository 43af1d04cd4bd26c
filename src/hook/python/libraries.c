#include "hook/python/libraries.h"

#include "support/os/library.h"
#include "support/os/names.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The profiler has no call that tells its size. But it stores operators in blocks, and numbers
 * those with this variable, `counter_` in the constructor of its EventBlock. */
#define BLOCK_COUNTER                                                                              \
    "_ZZN5torch8profiler4impl19ThreadLocalSubqueue14TorchOpStorage10EventBlockINS1_"               \
    "21KinetoObserverContext5EventELm512EEC4EvE8counter_"
#define LOG_LEVEL "_ZN9libkineto6Logger14severityLevel_E"

enum {
    BLOCK_OPERATORS = 512
};

static _Atomic(_Atomic uint64_t *) blocks;

int64_t na_torch_operators(void)
{
    _Atomic uint64_t *count = blocks;
    return count ? (int64_t)(*count * BLOCK_OPERATORS) : -1;
}

static PyObject *torch_operators(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    if (!blocks)
        blocks = na_os_loaded_symbol(na_os_torch_library, BLOCK_COUNTER);
    return PyLong_FromLongLong(na_torch_operators());
}

/* The variable KINETO_LOG_LEVEL is read once, so it would silence the program's own profiler too.
 * A call that sets the level, as the first one does, has its way. */
static PyObject *call_silenced(PyObject *call, _Atomic int *level)
{
    int silent = INT_MAX, before = level ? atomic_exchange(level, silent) : 0;
    PyObject *result = PyObject_CallNoArgs(call);
    if (level)
        atomic_compare_exchange_strong(level, &silent, before);
    return result;
}

static PyObject *call_profiler(PyObject *Py_UNUSED(module), PyObject *calls)
{
    _Atomic int *level =
        getenv("KINETO_LOG_LEVEL") ? NULL : na_os_loaded_symbol(na_os_torch_library, LOG_LEVEL);
    PyObject *result = Py_NewRef(Py_None);
    for (Py_ssize_t at = 0; result && at < PyTuple_GET_SIZE(calls); at++)
        Py_SETREF(result, call_silenced(PyTuple_GET_ITEM(calls, at), level));
    return result;
}

static PyObject *cut_exit_of_forks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_os_skip_exit_handlers_in_forks();
    Py_RETURN_NONE;
}

/* Before the driver is initialised, and in a child that was forked after that, its calls fail. */
static PyObject *uses_cuda(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    int (*get_device)(int *, int) = na_os_loaded_symbol(na_os_cuda_driver, "cuDeviceGet");
    int (*get_count)(int *) = na_os_loaded_symbol(na_os_cuda_driver, "cuDeviceGetCount");
    int (*get_state)(int, unsigned *, int *) =
        na_os_loaded_symbol(na_os_cuda_driver, "cuDevicePrimaryCtxGetState");
    int count = 0, device = 0, is_active = 0;
    if (!get_device || !get_count || !get_state || get_count(&count) != 0)
        Py_RETURN_FALSE;
    for (int at = 0; at < count; at++)
        if (!get_device(&device, at) && !get_state(device, &(unsigned){0}, &is_active) && is_active)
            Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

int na_libraries_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"call_profiler", call_profiler, METH_VARARGS, NULL},
        {"cut_exit_of_forks", cut_exit_of_forks, METH_NOARGS, NULL},
        {"torch_operators", torch_operators, METH_NOARGS, NULL},
        {"uses_cuda", uses_cuda, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
