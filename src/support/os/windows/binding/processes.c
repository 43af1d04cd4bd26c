#include "support/os/windows/binding/functions.h" /* Python.h comes before any system header */

#include "support/compiler.h"
#include "support/os/windows/win32.h"

#include <psapi.h>
#include <tlhelp32.h>
#include <winternl.h>

enum {
    /* In RTL_USER_PROCESS_PARAMETERS, where the headers show only padding. */
    ENVIRONMENT_AT = 0x80,
    ENVIRONMENT_SIZE_AT = 0x3f0,
    LARGEST_TEXT = 1 << 24,
    MOST_LIBRARIES = 1024, /* The program comes first, and Python mostly soon after it. */
};

/* Calls `look` with a handle of the process that the argument names. None if there is none. */
static PyObject *look_at(PyObject *id, DWORD access, PyObject *(*look)(HANDLE process))
{
    DWORD number = PyLong_AsUnsignedLongMask(id);
    if (PyErr_Occurred())
        return NULL;
    HANDLE process = OpenProcess(access, FALSE, number);
    if (!process)
        Py_RETURN_NONE;
    PyObject *result = look(process);
    CloseHandle(process);
    return result;
}

static bool read_basics(HANDLE process, PROCESS_BASIC_INFORMATION *basics)
{
    return NT_SUCCESS(
        NtQueryInformationProcess(process, ProcessBasicInformation, basics, sizeof *basics, NULL));
}

static PyObject *origin(HANDLE process)
{
    PROCESS_BASIC_INFORMATION basics;
    FILETIME made, unused;
    if (!read_basics(process, &basics) || basics.ExitStatus != STILL_ACTIVE ||
        !GetProcessTimes(process, &made, &unused, &unused, &unused))
        Py_RETURN_NONE;
    return Py_BuildValue("KK", basics.InheritedFromUniqueProcessId, na_win32_utc_ns(made));
}

static PyObject *origin_of(PyObject *Py_UNUSED(module), PyObject *id)
{
    return look_at(id, PROCESS_QUERY_LIMITED_INFORMATION, origin);
}

static bool peek(HANDLE process, const void *base, size_t offset, void *to, size_t size)
{
    return ReadProcessMemory(process, (const char *)base + offset, to, size, NULL);
}

static PyObject *text_at(HANDLE process, const void *address, size_t size)
{
    wchar_t *text = size < LARGEST_TEXT ? PyMem_Malloc(size) : NULL;
    PyObject *result = text && peek(process, address, 0, text, size)
                           ? PyUnicode_FromWideChar(text, (Py_ssize_t)(size / sizeof *text))
                           : Py_NewRef(Py_None);
    PyMem_Free(text);
    return result;
}

static PyObject *parameters(HANDLE process)
{
    PROCESS_BASIC_INFORMATION basics;
    void *block, *environment;
    UNICODE_STRING line;
    size_t size;
    if (!read_basics(process, &basics) ||
        !peek(process, basics.PebBaseAddress, offsetof(PEB, ProcessParameters), (void *)&block,
              sizeof block) ||
        !peek(process, block, offsetof(RTL_USER_PROCESS_PARAMETERS, CommandLine), &line,
              sizeof line) ||
        !peek(process, block, ENVIRONMENT_AT, (void *)&environment, sizeof environment) ||
        !peek(process, block, ENVIRONMENT_SIZE_AT, &size, sizeof size))
        Py_RETURN_NONE;
    return Py_BuildValue("NN", text_at(process, line.Buffer, line.Length),
                         text_at(process, environment, size));
}

static PyObject *parameters_of(PyObject *Py_UNUSED(module), PyObject *id)
{
    return look_at(id, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ, parameters);
}

static PyObject *libraries(HANDLE process)
{
    HMODULE all[MOST_LIBRARIES] = {0};
    EnumProcessModules(process, all, sizeof all, &(DWORD){0});
    PyObject *paths = PyList_New(0);
    for (size_t at = 0; paths && at < MOST_LIBRARIES && all[at]; at++) {
        wchar_t path[4 * MAX_PATH];
        DWORD length = GetModuleFileNameExW(process, all[at], path, NA_COUNT(path));
        na_python_append(&paths, PyUnicode_FromWideChar(path, length));
    }
    return paths;
}

static PyObject *libraries_of(PyObject *Py_UNUSED(module), PyObject *id)
{
    return look_at(id, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, libraries);
}

static PyObject *all_processes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *found = PyList_New(0);
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return found;
    PROCESSENTRY32W each = {.dwSize = sizeof each};
    for (BOOL has = Process32FirstW(snapshot, &each); has && found;
         has = Process32NextW(snapshot, &each))
        na_python_append(&found, Py_BuildValue("kk", each.th32ProcessID, each.th32ParentProcessID));
    CloseHandle(snapshot);
    return found;
}

static PyObject *process_of_thread(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned id;
    if (!PyArg_ParseTuple(arguments, "I", &id))
        return NULL;
    DWORD process = 0;
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, id);
    if (thread) {
        if (WaitForSingleObject(thread, 0) == WAIT_TIMEOUT)
            process = GetProcessIdOfThread(thread);
        CloseHandle(thread);
    }
    return PyLong_FromUnsignedLong(process);
}

PyMethodDef na_process_functions[] = {
    {"all_processes", all_processes, METH_NOARGS, NULL},
    {"libraries_of", libraries_of, METH_O, NULL},
    {"origin_of", origin_of, METH_O, NULL},
    {"parameters_of", parameters_of, METH_O, NULL},
    {"process_of_thread", process_of_thread, METH_VARARGS, NULL},
    {0},
};
