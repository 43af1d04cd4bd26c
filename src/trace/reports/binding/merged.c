/* Tells the merge of `--torch` what to change in a trace. */
#include "trace/reports/binding/functions.h"

#include "trace/reports/merged.h"

PyObject *na_python_fit_merged(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    long long last_own_row;
    const char *pause_name;
    if (!PyArg_ParseTuple(arguments, "OLs", &capsule, &last_own_row, &pause_name))
        return NULL;
    const na_trace *trace = na_python_trace(capsule);
    if (!trace)
        return NULL;
    na_intervals clipped = {0}, pauses = {0}, held = {0};
    bool fits = na_clip_merged(trace, last_own_row, &clipped) &&
                na_find_pauses(trace, pause_name, &pauses, &held);
    size_t size = sizeof *clipped.items;
    PyObject *result =
        fits ? Py_BuildValue("NNN", na_python_bytes(clipped.items, clipped.count, size),
                             na_python_bytes(pauses.items, pauses.count, size),
                             na_python_bytes(held.items, held.count, size))
             : PyErr_NoMemory();
    free(clipped.items);
    free(pauses.items);
    free(held.items);
    return result;
}
