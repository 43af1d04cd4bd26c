/* module.c: nvtxauto._native._system, which _system.pyi describes. */
#include "system/listening.h" /* Python.h comes before any system header */

#include "support/os/binding.h"
#include "support/os/channel.h"
#include "support/os/clock.h"
#include "support/os/entropy.h"
#include "support/os/files.h"
#include "support/os/signals.h"
#include "support/os/threads.h"
#include "system/forking.h"
#include "system/watching.h"

static PyObject *now_ns(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromUnsignedLongLong(na_clock_monotonic_ns());
}

static PyObject *random_bytes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    char bytes[8];
    return PyBytes_FromStringAndSize(bytes,
                                     na_os_random_bytes(bytes, sizeof bytes) ? sizeof bytes : 0);
}

static PyObject *nap(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned long long ns;
    if (!PyArg_ParseTuple(arguments, "K", &ns))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    na_os_sleep_ns(ns);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *write_error(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *bytes;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &length))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    na_os_held_signals held = na_os_hold_write_signals();
    for (size_t sent = 0; sent < (size_t)length;)
        if (na_os_file_write_some(2, bytes + sent, (size_t)length - sent, &sent))
            break;
    na_os_discard_write_signals(held);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *is_locked(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    int file;
    bool is_kept = false;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (!na_os_file_open(path, false, &file)) {
        na_os_file_is_kept(file, &is_kept);
        na_os_file_close(file);
    }
    return PyBool_FromLong(is_kept);
}

static PyObject *openable(PyObject *Py_UNUSED(module), PyObject *path)
{
    const char *text = PyUnicode_Check(path) ? PyUnicode_AsUTF8(path) : NULL;
    PyErr_Clear(); /* Only the system knows what to make of a name that is not text. */
    char *spelled = text ? na_os_file_long_path(text) : NULL;
    PyObject *result = spelled ? PyUnicode_FromString(spelled) : Py_NewRef(path);
    free(spelled);
    return result;
}

static PyObject *listen_at(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    int descriptor;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    int error = na_channel_listen(name, &descriptor);
    return error ? na_raise_errno(error) : PyLong_FromLong(descriptor);
}

static PyObject *connect_to(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    unsigned user = 0;
    int descriptor;
    if (!PyArg_ParseTuple(arguments, "s|I", &name, &user))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int error = na_channel_connect(name, user, &descriptor);
    unsigned long long identity = error ? 0 : na_channel_identity(descriptor);
    PyEval_RestoreThread(state);
    return identity ? Py_BuildValue("iK", descriptor, identity)
                    : na_raise_errno(error ? error : EBADF);
}

static PyObject *accept_one(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int listener, connection, process;
    if (!PyArg_ParseTuple(arguments, "i", &listener))
        return NULL;
    bool is_trusted;
    int error = na_channel_accept(listener, &connection, &process, &is_trusted);
    return error ? na_raise_errno(error)
                 : Py_BuildValue("iiO", connection, process, is_trusted ? Py_True : Py_False);
}

static PyObject *connection_identity(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int connection;
    if (!PyArg_ParseTuple(arguments, "i", &connection))
        return NULL;
    return PyLong_FromUnsignedLongLong(na_channel_identity(connection));
}

/* The GIL must not change hands between this and the use: the program could run for long. */
static int check_identity(int connection, uint64_t identity)
{
    return !identity || na_channel_identity(connection) == identity ? 0 : EBADF;
}

static PyObject *send_message(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int connection;
    const char *bytes;
    Py_ssize_t length;
    unsigned long long identity = 0;
    if (!PyArg_ParseTuple(arguments, "iy#|K", &connection, &bytes, &length, &identity))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int error = check_identity(connection, identity);
    if (!error)
        error = na_channel_send(connection, bytes, (size_t)length);
    PyEval_RestoreThread(state);
    return error ? na_raise_errno(error) : Py_NewRef(Py_None);
}

static int receive_part(int connection, uint64_t identity, void *bytes, size_t length)
{
    int error = check_identity(connection, identity);
    return error ? error : na_channel_receive(connection, bytes, length);
}

static PyObject *receive_message(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int connection, error;
    uint64_t length = 0;
    unsigned long long patience_ns = 0, identity = 0, start = na_clock_monotonic_ns();
    if (!PyArg_ParseTuple(arguments, "i|KK", &connection, &patience_ns, &identity))
        return NULL;
    do {
        if (PyErr_CheckSignals() < 0)
            return NULL;
        PyThreadState *state = PyEval_SaveThread();
        error = check_identity(connection, identity);
        if (!error)
            error = na_channel_wait(connection);
        if (!error)
            error = receive_part(connection, identity, &length, sizeof length);
        PyEval_RestoreThread(state);
    } while (error == EAGAIN && (!patience_ns || na_clock_monotonic_ns() - start < patience_ns));
    if (error == EAGAIN)
        return PyBytes_FromString("");
    PyObject *message =
        error ? na_raise_errno(error) : PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length);
    if (message && (error = receive_part(connection, identity, PyBytes_AS_STRING(message), length)))
        Py_SETREF(message, na_raise_errno(error));
    return message;
}

static PyObject *compile_program(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *source;
    Py_ssize_t length;
    PyObject *name;
    if (!PyArg_ParseTuple(arguments, "s#U", &source, &length, &name))
        return NULL;
    if (memchr(source, 0, (size_t)length))
        return PyErr_Format(PyExc_SyntaxError, "source code cannot contain null bytes");
    bool is_decoded = PyUnicode_Check(PyTuple_GET_ITEM(arguments, 0));
    PyCompilerFlags flags = {is_decoded ? PyCF_IGNORE_COOKIE : 0, PY_MINOR_VERSION};
    return Py_CompileStringObject(source, name, Py_file_input, &flags, -1);
}

static PyMethodDef functions[] = {
    {"accept", accept_one, METH_VARARGS, NULL},
    {"compile_program", compile_program, METH_VARARGS, NULL},
    {"connect", connect_to, METH_VARARGS, NULL},
    {"connection_identity", connection_identity, METH_VARARGS, NULL},
    {"is_locked", is_locked, METH_VARARGS, NULL},
    {"listen", listen_at, METH_VARARGS, NULL},
    {"nap", nap, METH_VARARGS, NULL},
    {"now_ns", now_ns, METH_NOARGS, NULL},
    {"openable", openable, METH_O, NULL},
    {"random_bytes", random_bytes, METH_NOARGS, NULL},
    {"receive", receive_message, METH_VARARGS, NULL},
    {"send", send_message, METH_VARARGS, NULL},
    {"watch_calls", na_watch_calls, METH_VARARGS, NULL},
    {"write_error", write_error, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, na_forking_add},
    {Py_mod_exec, na_listening_add},
    {Py_mod_exec, na_os_add_functions},
#ifdef Py_mod_multiple_interpreters
    /* So that in a subinterpreter it is the hook that refuses, in its own words. */
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nvtxauto._native._system",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__system(void)
{
    return PyModuleDef_Init(&definition);
}
