/* module.c: nvtxauto._native._convert, which _convert.pyi describes. */
#include "trace/convert/binding/writing.h"

#include "trace/convert/convert.h"
#include "trace/convert/database.h"

static PyObject *describe(const na_conversion *segment)
{
    static const char *const states[] = {
        [NA_SEGMENT_EMPTY] = "empty",     [NA_SEGMENT_FOREIGN] = "foreign",
        [NA_SEGMENT_NEWER] = "newer",     [NA_SEGMENT_CLOSED] = "closed",
        [NA_SEGMENT_CRASHED] = "crashed", [NA_SEGMENT_RUNNING] = "running",
    };
    const na_snapshot *snapshot = &segment->snapshot;
    return Py_BuildValue(
        "(NsIKKIN(Kdd)KK)", PyUnicode_DecodeFSDefault(snapshot->buffers_path),
        states[snapshot->state], snapshot->header.pid, (unsigned long long)segment->ranges,
        (unsigned long long)segment->dropped,
        na_snapshot_is_readable(snapshot) ? snapshot->header.stop_reason : 0,
        PyBool_FromLong(snapshot->damaged), (unsigned long long)segment->timebase.zero_ticks,
        segment->timebase.zero_ns, segment->timebase.ns_per_tick,
        (unsigned long long)segment->process, (unsigned long long)snapshot->header.opened.ticks);
}

static PyObject *run(na_conversion *segments, Py_ssize_t count, const char *output,
                     PyObject *progress)
{
    const char *culprit = NULL;
    na_writing_job writing;
    na_job *job = na_writing_begin(&writing, progress);
    int error = na_convert(segments, (size_t)count, output, job, &culprit);
    bool blame = culprit && error != ECANCELED && error != ENOMEM;
    if (!na_writing_end(&writing, blame ? 0 : error))
        return NULL;
    if (blame) {
        errno = error;
        return PyErr_SetFromErrnoWithFilename(PyExc_OSError, culprit);
    }
    PyObject *results = PyTuple_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        PyObject *result = describe(&segments[i]);
        if (result)
            PyTuple_SET_ITEM(results, i, result);
        else
            Py_CLEAR(results);
    }
    return results;
}

static PyObject *convert(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *logs, *progress;
    const char *output;
    if (!PyArg_ParseTuple(arguments, "O!yO", &PyTuple_Type, &logs, &output, &progress))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(logs);
    na_conversion *segments = calloc((size_t)count + 1, sizeof *segments);
    if (!segments)
        return PyErr_NoMemory();
    bool parsed = true;
    for (Py_ssize_t i = 0; parsed && i < count; i++)
        parsed = PyArg_Parse(PyTuple_GET_ITEM(logs, i), "y", &segments[i].snapshot.path);
    PyObject *results = parsed ? run(segments, count, output, progress) : NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        na_snapshot_free(&segments[i].snapshot);
    free(segments);
    return results;
}

static PyObject *add_facts(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    PyObject *facts;
    if (!PyArg_ParseTuple(arguments, "yO!", &path, &PyTuple_Type, &facts))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(facts);
    const char **texts = calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return PyErr_NoMemory();
    bool succeeded = true;
    for (Py_ssize_t i = 0; succeeded && i < count; i++)
        succeeded = PyArg_Parse(PyTuple_GET_ITEM(facts, i), "y", &texts[i]);
    if (succeeded) {
        na_writing_job writing;
        na_job *job = na_writing_begin(&writing, NULL);
        succeeded =
            na_writing_end(&writing, na_trace_file_add_facts(path, texts, (size_t)count, job));
    }
    free(texts);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"add_facts", add_facts, METH_VARARGS, NULL},
    {"convert", convert, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nvtxauto._native._convert",
                                 .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__convert(void)
{
    return PyModuleDef_Init(&definition);
}
