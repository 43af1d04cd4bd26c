/* module.c: nvtxauto._native._cuda, which _cuda.pyi describes.
 *
 * The driver is loaded at the first call, and never initialised by us: that would break a program
 * that forks afterwards. So these calls use only the contexts that the program has made. */
#include <Python.h>

#include "support/os/library.h"
#include "support/os/names.h"

#include <stdbool.h>

enum {
    NOT_INITIALIZED = 3, /* values of CUresult */
    STUB_LIBRARY = 34,
    CAPTURE_IMPLICIT = 906,
    NO_DRIVER = -1,
    NO_FUNCTION = -2,
    NO_CONTEXT = -3,
};

#define LEGACY_STREAM ((void *)1)

/* The first failure of a series of calls. */
typedef struct {
    int status;
    const char *function;
} outcome;

static void *driver_function(const char *name)
{
    const char *failure;
    return na_os_library_symbol(na_os_cuda_driver, name, &failure);
}

static bool check(outcome *result, const char *name, int status)
{
    if (status && !result->status)
        *result = (outcome){status, name};
    return status == 0;
}

static int missing(void)
{
    return driver_function("cuDriverGetVersion") ? NO_FUNCTION : NO_DRIVER;
}

/* Calls the driver's function `name`, whose parameters have these `types`. True if it succeeds. */
#define CALL(result, name, types, ...)                                                             \
    check(result, name,                                                                            \
          driver_function(name) ? ((int(*) types)driver_function(name))(__VA_ARGS__) : missing())

static PyObject *report(outcome result)
{
    const char *text = "error";
    switch (result.status) {
    case 0:
        Py_RETURN_NONE;
    case NO_DRIVER:
        return PyErr_Format(PyExc_RuntimeError, "there is no CUDA driver (%s cannot be loaded)",
                            na_os_cuda_driver);
    case NO_FUNCTION:
        return PyErr_Format(PyExc_RuntimeError,
                            "the CUDA driver has no %s: it is older than CUDA 11", result.function);
    case NO_CONTEXT:
        return PyErr_Format(PyExc_RuntimeError,
                            "%s needs a CUDA context: use the GPU once before the region",
                            result.function);
    case CAPTURE_IMPLICIT:
        return PyErr_Format(PyExc_RuntimeError,
                            "a CUDA graph was being captured, which a wait for the GPU would "
                            "spoil: end the region or window after that");
    case STUB_LIBRARY:
        return PyErr_Format(PyExc_RuntimeError,
                            "%s is the CUDA Toolkit's stub, not a driver: take the stubs "
                            "folder out of LD_LIBRARY_PATH",
                            na_os_cuda_driver);
    default:
        CALL(&result, "cuGetErrorName", (int, const char **), result.status, &text);
        return PyErr_Format(PyExc_RuntimeError, "%s failed with %s (%d)", result.function,
                            text ? text : "error", result.status);
    }
}

static void call_in(outcome *result, void *context, const char *name)
{
    if (CALL(result, "cuCtxPushCurrent_v2", (void *), context)) {
        /* Asking about the legacy stream fails, harmlessly, while any blocking stream captures. */
        if (strcmp(name, "cuCtxSynchronize") != 0 ||
            CALL(result, "cuStreamIsCapturing", (void *, int *), LEGACY_STREAM, &(int){0}))
            CALL(result, name, (void), );
        CALL(result, "cuCtxPopCurrent_v2", (void **), &context);
    }
}

/* Calls `name` in the context `first`, if there is one, and in the primary context of each device
 * on which that is active. Unless it is for `all`, one context is enough, and needed. */
static outcome call_in_contexts(const char *name, void *first, bool all)
{
    outcome result = {0};
    int count = 0, device = 0, is_active = 0;
    bool was_called = first != NULL;
    if (!CALL(&result, "cuDeviceGetCount", (int *), &count) && result.status == NOT_INITIALIZED)
        result.status = 0;
    if (first && !result.status)
        call_in(&result, first, name);
    for (int at = 0; at < count && !result.status && (all || !was_called); at++) {
        void *context = NULL;
        if (!CALL(&result, "cuDeviceGet", (int *, int), &device, at) ||
            !CALL(&result, "cuDevicePrimaryCtxGetState", (int, unsigned *, int *), device,
                  &(unsigned){0}, &is_active) ||
            !is_active ||
            !CALL(&result, "cuDevicePrimaryCtxRetain", (void **, int), &context, device))
            continue;
        if (context != first)
            call_in(&result, context, name);
        was_called = true;
        CALL(&result, "cuDevicePrimaryCtxRelease_v2", (int), device);
    }
    check(&result, name, all || was_called ? 0 : NO_CONTEXT);
    return result;
}

static PyObject *without_gil(const char *name, PyObject *context, bool all)
{
    void *first = PyLong_AsVoidPtr(context);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    outcome result = call_in_contexts(name, first, all);
    PyEval_RestoreThread(state);
    return report(result);
}

static PyObject *start_profiler(PyObject *Py_UNUSED(module), PyObject *context)
{
    return without_gil("cuProfilerStart", context, false);
}

static PyObject *stop_profiler(PyObject *Py_UNUSED(module), PyObject *context)
{
    return without_gil("cuProfilerStop", context, false);
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *context;
    int is_capturing;
    if (!PyArg_ParseTuple(arguments, "Op", &context, &is_capturing))
        return NULL;
    if (is_capturing)
        return report((outcome){.status = CAPTURE_IMPLICIT});
    return without_gil("cuCtxSynchronize", context, true);
}

static PyObject *is_capturing(PyObject *Py_UNUSED(module), PyObject *handle)
{
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    int status = 0;
    bool is_known = CALL(&(outcome){0}, "cuStreamIsCapturing", (void *, int *), stream, &status);
    return PyBool_FromLong(is_known && status != 0);
}

static PyObject *current_context(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    void *context = NULL;
    bool found = CALL(&(outcome){0}, "cuCtxGetCurrent", (void **), &context);
    return PyLong_FromVoidPtr(found ? context : NULL);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    outcome result = {0};
    int number = 0;
    return CALL(&result, "cuDriverGetVersion", (int *), &number) ? PyLong_FromLong(number)
                                                                 : report(result);
}

static PyMethodDef functions[] = {
    {"current_context", current_context, METH_NOARGS, NULL},
    {"is_capturing", is_capturing, METH_O, NULL},
    {"start_profiler", start_profiler, METH_O, NULL},
    {"stop_profiler", stop_profiler, METH_O, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {"version", version, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nvtxauto._native._cuda",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__cuda(void)
{
    return PyModuleDef_Init(&definition);
}
