#include "hook/manual/interpreter.h"

/* A tuple with a (module, function) pair of names for each na_helper. It is never freed, so that
 * threads can read it without a lock. */
static _Atomic(PyObject *) helper_names;

static PyObject *name_helpers(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *text;
    if (!PyArg_ParseTuple(arguments, "(UU)(UU)(UU)(UU)(UU)", &text, &text, &text, &text, &text,
                          &text, &text, &text, &text, &text))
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

/* A handler may also interrupt the helper, so the helper's own failure is judged in its turn. */
bool na_error_may_be_ignored(void)
{
    for (int turn = 0; turn < 2 && PyErr_ExceptionMatches(PyExc_Exception); turn++) {
        PyObject *type = NULL, *error = NULL, *traceback = NULL;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
        PyObject *answer = traceback && PyException_SetTraceback(error, traceback) == 0
                               ? na_call_helper(NA_HELPER_IS_FROM_SIGNAL_HANDLER, &error, 1)
                               : Py_NewRef(Py_False);
        if (answer != NULL) {
            bool is_from_handler = answer == Py_True;
            Py_DECREF(answer);
            PyErr_Restore(type, error, traceback);
            return !is_from_handler;
        }
        Py_DECREF(type);
        Py_DECREF(error);
        Py_DECREF(traceback);
    }
    return PyErr_ExceptionMatches(PyExc_Exception);
}
