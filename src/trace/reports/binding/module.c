#include "trace/reports/binding/functions.h"

#include "trace/model/nester.h"
#include "trace/read/read.h"
#include "trace/reports/reports.h"

void na_python_refuse(const char *kind, PyObject *cause)
{
    PyObject *arguments = Py_BuildValue("Ns", cause, kind);
    if (arguments)
        PyErr_SetObject(PyExc_ValueError, arguments);
    Py_XDECREF(arguments);
}

bool na_python_end_or_refuse(na_python_job *call, int error)
{
    if (error != NA_TANGLED && error != NA_TOO_DEEP && error != NA_STACK_TOO_DEEP &&
        error != NA_TOO_MANY_PAIRS)
        return na_python_end(call, error);
    if (!na_python_end(call, 0))
        return false;
    PyObject *cause;
    if (error == NA_TANGLED)
        cause = PyUnicode_FromString("too many of its ranges overlap without nesting");
    else if (error == NA_TOO_MANY_PAIRS)
        cause = PyUnicode_FromFormat(
            "it has more than the limit of %d pairs of a range and a launch", NA_PAIR_LIMIT);
    else
        cause = PyUnicode_FromFormat("its ranges nest deeper than the limit of %u levels",
                                     error == NA_TOO_DEEP ? NA_DEPTH_LIMIT + 1 : NA_STACK_LIMIT);
    na_python_refuse("nesting", cause);
    return false;
}

static PyMethodDef functions[] = {
    {"read", na_python_read, METH_VARARGS, NULL},
    {"contents", na_python_contents, METH_O, NULL},
    {"facts", na_python_facts, METH_VARARGS, NULL},
    {"fit_merged", na_python_fit_merged, METH_VARARGS, NULL},
    {"report", na_python_report, METH_VARARGS, NULL},
    {"rows", na_python_rows, METH_VARARGS, NULL},
    {"write", na_python_write, METH_VARARGS, NULL},
    {"arrow", na_python_arrow, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static int add_constants(PyObject *module)
{
    return PyModule_AddIntConstant(module, "ALL_BUT_RANGES", ~NA_PART_RANGES);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_constants},
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "nvtxauto._native._trace",
    .m_doc = "Reads traces, and makes and writes their reports.",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__trace(void)
{
    return PyModuleDef_Init(&definition);
}
