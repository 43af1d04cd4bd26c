/* Tells the merge of `--torch` what to change in a trace. */
#include "trace/reports/binding/functions.h"

#include "trace/reports/merged.h"

static PyObject *to_bytes(const na_intervals *list)
{
    return PyBytes_FromStringAndSize(list->count ? (const char *)list->items : "",
                                     (Py_ssize_t)(list->count * sizeof *list->items));
}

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
    PyObject *result =
        fits ? Py_BuildValue("NNN", to_bytes(&clipped), to_bytes(&pauses), to_bytes(&held))
             : PyErr_NoMemory();
    free(clipped.items);
    free(pauses.items);
    free(held.items);
    return result;
}
