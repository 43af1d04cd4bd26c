#include "hook/manual/interpreter.h"

static void hide_from_profilers(PyThreadState *thread, int hidden)
{
#if PY_VERSION_HEX >= 0x030B0000
    if (hidden)
        PyThreadState_EnterTracing(thread);
    else
        PyThreadState_LeaveTracing(thread);
#else
    thread->tracing += hidden ? 1 : -1;
    thread->cframe->use_tracing =
        !thread->tracing && (thread->c_tracefunc != NULL || thread->c_profilefunc != NULL);
#endif
}

/* Importing is slow even for a module that is loaded. */
static PyObject *find_module(const char *name)
{
    PyObject *key = PyUnicode_FromString(name);
    if (key == NULL)
        return NULL;
    PyObject *module = PyImport_GetModule(key);
    if (module == NULL && !PyErr_Occurred())
        module = PyImport_Import(key);
    Py_DECREF(key);
    return module;
}

PyObject *na_call_helper(const char *module, const char *function, PyObject *const *arguments,
                         size_t count)
{
    PyThreadState *thread = PyThreadState_Get();
    hide_from_profilers(thread, 1);
    PyObject *home = find_module(module);
    PyObject *helper = home ? PyObject_GetAttrString(home, function) : NULL;
    PyObject *result = helper ? PyObject_Vectorcall(helper, arguments, count, NULL) : NULL;
    hide_from_profilers(thread, 0);
    Py_XDECREF(helper);
    Py_XDECREF(home);
    return result;
}
