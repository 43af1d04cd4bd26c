#include "hook/manual/interpreter.h"

/* A tuple with a (module, function) pair of names for each na_helper. It is never freed, so that
 * threads can read it without a lock. */
static _Atomic(PyObject *) helper_names;

static PyObject *name_helpers(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *text;
    if (!PyArg_ParseTuple(arguments, "(UU)(UU)(UU)(UU)", &text, &text, &text, &text, &text, &text,
                          &text, &text))
        return NULL;
    helper_names = Py_NewRef(arguments);
    Py_RETURN_NONE;
}

int na_helpers_add(PyObject *module)
{
    static PyMethodDef functions[] = {{"name_helpers", name_helpers, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}

static PyObject *find_helper(na_helper helper)
{
    PyObject *names = helper_names, *module_name, *function_name;
    if (names == NULL)
        return PyErr_Format(PyExc_RuntimeError, "name_helpers() has not been called");
    if (!PyArg_Parse(PyTuple_GET_ITEM(names, helper), "(UU)", &module_name, &function_name))
        return NULL;
    /* Importing is slow even for a module that is loaded. */
    PyObject *module = PyImport_GetModule(module_name);
    if (module == NULL && !PyErr_Occurred())
        module = PyImport_Import(module_name);
    PyObject *function = module ? PyObject_GetAttr(module, function_name) : NULL;
    Py_XDECREF(module);
    return function;
}

PyObject *na_call_helper(na_helper helper, PyObject *const *arguments, size_t count)
{
    PyThreadState *thread = PyThreadState_Get();
    na_hide_from_profilers(thread, true);
    PyObject *function = find_helper(helper);
    PyObject *result = function ? PyObject_Vectorcall(function, arguments, count, NULL) : NULL;
    na_hide_from_profilers(thread, false);
    Py_XDECREF(function);
    return result;
}
