#include "support/os/binding.h" /* Python.h comes before any system header */

#include "support/os/linux/inheritance.h"
#include "support/os/linux/process.h"

/* Returns a list that ends in NULL, for PyMem_Free. It borrows the tuple's bytes. */
static char **borrow_words(PyObject *tuple)
{
    char **words = (char **)PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple) + 1, sizeof *words);
    if (!words)
        PyErr_NoMemory();
    for (Py_ssize_t at = 0; words && at < PyTuple_GET_SIZE(tuple); at++) {
        if (!(words[at] = PyBytes_AsString(PyTuple_GET_ITEM(tuple, at)))) {
            PyMem_Free((void *)words);
            return NULL;
        }
    }
    return words;
}

static PyObject *spawn(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *first, *second, *result = NULL;
    int passed, process;
    if (!PyArg_ParseTuple(arguments, "O!O!i", &PyTuple_Type, &first, &PyTuple_Type, &second,
                          &passed))
        return NULL;
    char **command = borrow_words(first), **environment = command ? borrow_words(second) : NULL;
    if (environment) {
        int error = na_process_spawn_detached(command, environment, passed, &process);
        result = error ? na_raise_errno(error) : PyLong_FromLong(process);
    }
    PyMem_Free((void *)command);
    PyMem_Free((void *)environment);
    return result;
}

static PyObject *die_with_parent(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int parent;
    if (!PyArg_ParseTuple(arguments, "i", &parent))
        return NULL;
    na_process_die_with(parent);
    Py_RETURN_NONE;
}

static PyObject *begin_relay(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    int descriptor, error = na_process_begin_relay(&descriptor);
    return error ? na_raise_errno(error) : PyLong_FromLong(descriptor);
}

static PyObject *relay(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int process, is_apart;
    if (!PyArg_ParseTuple(arguments, "ip", &process, &is_apart))
        return NULL;
    return PyLong_FromLong(na_process_relay(process, is_apart));
}

static PyObject *status_of(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int child, status;
    if (!PyArg_ParseTuple(arguments, "i", &child))
        return NULL;
    return na_process_has_ended(child, &status) ? PyLong_FromLong(status) : Py_NewRef(Py_None);
}

static PyObject *pass_on(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int status;
    if (!PyArg_ParseTuple(arguments, "i", &status))
        return NULL;
    if (status < 0)
        na_process_die_of(-status);
    return PyLong_FromLong(status < 0 ? 128 - status : status);
}

static PyObject *is_alive(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int process;
    if (!PyArg_ParseTuple(arguments, "i", &process))
        return NULL;
    return PyBool_FromLong(na_process_is_alive(process));
}

static PyObject *release_inheritance(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int kept = -1;
    if (!PyArg_ParseTuple(arguments, "|i", &kept))
        return NULL;
    na_inheritance_release(kept);
    Py_RETURN_NONE;
}

static PyObject *send_inheritance(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    int link[2], error = na_inheritance_send(link);
    return error ? na_raise_errno(error) : Py_BuildValue("ii", link[0], link[1]);
}

static PyObject *be_parent(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int link;
    PyObject *words;
    if (!PyArg_ParseTuple(arguments, "iO!", &link, &PyTuple_Type, &words))
        return NULL;
    char **command = borrow_words(words);
    if (command)
        na_inheritance_be_parent(link, command);
    return NULL;
}

static PyObject *news_from_parent(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int link, number;
    if (!PyArg_ParseTuple(arguments, "i", &link))
        return NULL;
    return na_inheritance_receive(link, &number) ? Py_NewRef(Py_None) : PyLong_FromLong(number);
}

static PyObject *end_relay(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_process_end_relay();
    Py_RETURN_NONE;
}

int na_os_add_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"be_parent", be_parent, METH_VARARGS, NULL},
        {"begin_relay", begin_relay, METH_NOARGS, NULL},
        {"die_with_parent", die_with_parent, METH_VARARGS, NULL},
        {"end_relay", end_relay, METH_NOARGS, NULL},
        {"is_alive", is_alive, METH_VARARGS, NULL},
        {"news_from_parent", news_from_parent, METH_VARARGS, NULL},
        {"pass_on", pass_on, METH_VARARGS, NULL},
        {"relay", relay, METH_VARARGS, NULL},
        {"release_inheritance", release_inheritance, METH_VARARGS, NULL},
        {"send_inheritance", send_inheritance, METH_NOARGS, NULL},
        {"spawn", spawn, METH_VARARGS, NULL},
        {"status_of", status_of, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
