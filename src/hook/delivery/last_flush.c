#include "hook/delivery/last_flush.h"

#include "support/os/library.h"
#include "support/os/names.h"
#include "support/os/sudden_exit.h"

static PyObject *before_exit;

/* The exit handlers of other libraries must not run: they wait for threads that are still busy. */
static void flush_nsys(void)
{
    na_os_library_run_exit_handlers(na_os_nsys_library);
}

/* The flush keeps the GIL, so that the program does not run on after its end. */
static _Noreturn void finish(void)
{
    if (!na_os_sudden_exit_claim())
        PyEval_SaveThread(); /* for the thread that has claimed it */
    else if (!PyObject_CallNoArgs(before_exit))
        PyErr_Clear();
    na_os_sudden_exit_finish();
}

static PyObject *flush_and_exit(PyObject *Py_UNUSED(module), PyObject *arguments,
                                PyObject *keywords)
{
    static char *names[] = {"status", NULL};
    int status;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "i:_exit", names, &status))
        return NULL;
    na_os_sudden_exit_begin(status);
    finish();
}

static PyObject *flush_and_die(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    if (na_os_sudden_exit_has_begun())
        finish();
    Py_RETURN_NONE;
}

static PyObject *flush_at_sudden_exit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static PyMethodDef definition = {"_exit", (PyCFunction)(void (*)(void))flush_and_exit,
                                     METH_VARARGS | METH_KEYWORDS,
                                     "_exit($module, /, status)\n--\n\n"
                                     "Exit with this status, without normal exit processing."};
    PyObject *function;
    int relay_signal;
    if (!PyArg_ParseTuple(arguments, "Oi", &function, &relay_signal))
        return NULL;
    Py_XSETREF(before_exit, Py_NewRef(function));
    na_os_sudden_exit_install(flush_nsys, relay_signal);
    /* With the original's module and name, it is pickled as the original. */
    PyObject *home = PyUnicode_FromString(na_os_python_module);
    PyObject *replacement = home ? PyCFunction_NewEx(&definition, NULL, home) : NULL;
    Py_XDECREF(home);
    return replacement;
}

static PyObject *flush_in_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_os_sudden_exit_adopt();
    Py_RETURN_NONE;
}

static PyObject *flush_after_python(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    Py_AtExit(na_os_sudden_exit_flush_before_sigint);
    Py_RETURN_NONE;
}

int na_last_flush_add(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"flush_after_python", flush_after_python, METH_NOARGS, NULL},
        {"flush_and_die", flush_and_die, METH_VARARGS, NULL},
        {"flush_at_sudden_exit", flush_at_sudden_exit, METH_VARARGS, NULL},
        {"flush_in_fork", flush_in_fork, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
