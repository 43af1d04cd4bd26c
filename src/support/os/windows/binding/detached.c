/* Starts a supervisor beside the program. It gets a free end of the listener's pipe as its stdin,
 * so the address stays taken, and a first process can connect, while its Python starts. */
#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/os/windows/pipes.h"

enum {
    STREAMS = 3
};

/* Returns a copy of a handle, or else one of the null device. */
static HANDLE inheritable(HANDLE given)
{
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE own = GetCurrentProcess(), copy;
    if (given != INVALID_HANDLE_VALUE &&
        DuplicateHandle(own, given, own, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS))
        return copy;
    return CreateFileW(L"NUL", GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited,
                       OPEN_EXISTING, 0, NULL);
}

/* The process inherits nothing but `streams`. It needs our console to write to it, and in a group
 * of its own Ctrl-C passes it by. If we have none, Windows would open a window for it. */
static DWORD start(const wchar_t *program, wchar_t *line, wchar_t *variables, HANDLE *streams,
                   PROCESS_INFORMATION *started)
{
    const DWORD flags = CREATE_NEW_PROCESS_GROUP | (GetConsoleCP() ? 0 : CREATE_NO_WINDOW) |
                        CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    STARTUPINFOEXW startup = {.StartupInfo = {.cb = sizeof startup,
                                              .dwFlags = STARTF_USESTDHANDLES,
                                              .hStdInput = streams[0],
                                              .hStdOutput = streams[1],
                                              .hStdError = streams[2]}};
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    LPPROC_THREAD_ATTRIBUTE_LIST list = startup.lpAttributeList = malloc(size);
    DWORD error = ERROR_NOT_ENOUGH_MEMORY;
    if (list && InitializeProcThreadAttributeList(list, 1, 0, &size)) {
        bool has_started =
            UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, (void *)streams,
                                      STREAMS * sizeof *streams, NULL, NULL) &&
            CreateProcessW(program, line, NULL, NULL, TRUE, flags, variables, NULL,
                           &startup.StartupInfo, started);
        error = has_started ? 0 : GetLastError();
        DeleteProcThreadAttributeList(list);
    }
    free(list);
    return error;
}

static PyObject *start_with_listener(const wchar_t *program, wchar_t *line, wchar_t *variables,
                                     int listener)
{
    HANDLE end;
    int refusal = na_channel_make_end(listener, &end);
    if (refusal)
        return na_raise_errno(refusal);
    HANDLE streams[STREAMS] = {inheritable(end), inheritable(INVALID_HANDLE_VALUE),
                               inheritable(na_win32_handle(2))};
    CloseHandle(end);
    PROCESS_INFORMATION started = {0};
    DWORD error = start(program, line, variables, streams, &started);
    for (int at = 0; at < STREAMS; at++)
        CloseHandle(streams[at]);
    if (error)
        return PyErr_SetFromWindowsErr((int)error);
    CloseHandle(started.hThread);
    return PyLong_FromVoidPtr(started.hProcess);
}

static PyObject *spawn(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *first, *second, *third;
    int listener;
    if (!PyArg_ParseTuple(arguments, "UUUi", &first, &second, &third, &listener))
        return NULL;
    wchar_t *program = PyUnicode_AsWideCharString(first, NULL);
    wchar_t *line = program ? PyUnicode_AsWideCharString(second, NULL) : NULL;
    wchar_t *variables = line ? PyUnicode_AsWideCharString(third, &(Py_ssize_t){0}) : NULL;
    PyObject *result = variables ? start_with_listener(program, line, variables, listener) : NULL;
    PyMem_Free(program);
    PyMem_Free(line);
    PyMem_Free(variables);
    return result;
}

static PyObject *inherited_listener(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    /* A hidden console that is ours alone says nothing of how the other end of stderr reads. */
    if (GetConsoleProcessList(&(DWORD){0}, 1) == 1)
        SetConsoleOutputCP(CP_UTF8);
    HANDLE own = GetCurrentProcess(), end;
    if (!DuplicateHandle(own, na_win32_handle(0), own, &end, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return PyErr_SetFromWindowsErr(0);
    int listener, error = na_channel_adopt(name, end, &listener);
    return error ? na_raise_errno(error) : PyLong_FromLong(listener);
}

PyMethodDef na_detached_functions[] = {
    {"inherited_listener", inherited_listener, METH_VARARGS, NULL},
    {"spawn", spawn, METH_VARARGS, NULL},
    {0},
};
