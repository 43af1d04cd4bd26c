/* module.c: nvtxauto._native._torch, which _torch.pyi describes. */
#include "trace/convert/binding/writing.h"

#include "trace/torch/write.h"

#define CAPSULE "nvtxauto.torch_profile"

static void free_profile(PyObject *capsule)
{
    na_torch_profile *profile = PyCapsule_GetPointer(capsule, CAPSULE);
    na_torch_free(profile);
    free(profile);
}

static PyObject *list_strings(const na_strings *pool)
{
    PyObject *list = PyList_New(0);
    for (size_t id = 0; list && id <= pool->count; id++)
        na_python_append(&list, PyUnicode_FromString(na_strings_text(pool, (na_string)id)));
    return list;
}

static PyObject *list_threads(const na_torch_profile *profile)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < profile->thread_keys.count; i++) {
        const na_torch_thread *thread = &profile->threads[i];
        na_python_append(&list,
                         Py_BuildValue("(IIssN)", thread->pid, thread->tid,
                                       na_strings_text(&profile->labels, thread->name),
                                       na_strings_text(&profile->labels, thread->process_name),
                                       PyBool_FromLong(thread->has_events)));
    }
    return list;
}

static PyObject *list_devices(const na_torch_profile *profile)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < profile->device_count; i++) {
        const na_torch_device *device = &profile->devices[i];
        na_python_append(&list, Py_BuildValue("(LsLL)", (long long)device->id,
                                              na_strings_text(&profile->labels, device->name),
                                              (long long)device->memory,
                                              (long long)device->multiprocessors));
    }
    return list;
}

static PyObject *summarize(const na_torch_profile *profile)
{
    typedef unsigned long long count;
    return Py_BuildValue("{sNsNsNsNsLsKsKsKsKsKss}", "functions", list_strings(&profile->functions),
                         "gpu_names", list_strings(&profile->gpu_names), "threads",
                         list_threads(profile), "devices", list_devices(profile), "rank",
                         (long long)profile->rank, "calls", (count)profile->counts[NA_TORCH_CALL],
                         "mended", (count)profile->mended, "unreadable", (count)profile->unreadable,
                         "unsized", (count)profile->unsized, "unknown", (count)profile->unknown,
                         "unknown_category",
                         na_strings_text(&profile->labels, profile->unknown_category));
}

static PyObject *read_profile(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    PyObject *progress;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &progress))
        return NULL;
    na_torch_profile *profile = calloc(1, sizeof *profile);
    if (!profile)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(profile, CAPSULE, free_profile);
    if (!capsule) {
        free(profile);
        return NULL;
    }
    na_refusal refusal = {0};
    na_python_job call;
    na_job *job = na_python_begin(&call, progress);
    int error = na_torch_read(profile, path, job, &refusal);
    if (!error)
        error = na_torch_nest(profile, job);
    PyObject *result = NULL;
    if (na_python_end(&call, refusal.kind ? 0 : error))
        result = refusal.kind ? Py_BuildValue("(ss)", refusal.kind, refusal.cause)
                              : Py_BuildValue("(ON)", capsule, summarize(profile));
    Py_DECREF(capsule);
    return result;
}

/* The texts are borrowed from the tuple. The caller frees the items, after a failure too. */
static bool parse_names(PyObject *tuple, na_torch_names *names)
{
    if (!PyTuple_Check(tuple))
        return PyErr_BadArgument();
    names->count = (size_t)PyTuple_GET_SIZE(tuple);
    names->items = calloc(names->count + 1, sizeof *names->items);
    if (!names->items)
        return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < names->count; i++) {
        long long numbers[3] = {0};
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, (Py_ssize_t)i), "s|LLL",
                              &names->items[i].text, &numbers[0], &numbers[1], &numbers[2]))
            return false;
        for (size_t each = 0; each < NA_COUNT(numbers); each++)
            names->items[i].numbers[each] = numbers[each];
    }
    return true;
}

static bool describes(const na_torch_meanings *meanings, const na_torch_profile *profile)
{
    return (meanings->processes.count > 0 &&
            meanings->threads.count == profile->thread_keys.count &&
            meanings->functions.count == profile->functions.count + 1 &&
            meanings->gpu_names.count == profile->gpu_names.count + 1) ||
           PyErr_BadArgument();
}

static PyObject *write_trace(PyObject *module, PyObject *arguments)
{
    (void)module;
    na_torch_meanings meanings = {0};
    na_torch_names *lists[] = {&meanings.processes, &meanings.threads,   &meanings.categories,
                               &meanings.functions, &meanings.gpu_names, &meanings.facts};
    PyObject *capsule, *progress, *tuples[NA_COUNT(lists)];
    const char *output;
    if (!PyArg_ParseTuple(arguments, "OyOOOOOOO", &capsule, &output, &progress, &tuples[0],
                          &tuples[1], &tuples[2], &tuples[3], &tuples[4], &tuples[5]))
        return NULL;
    na_torch_profile *profile = PyCapsule_GetPointer(capsule, CAPSULE);
    bool succeeded = profile != NULL;
    for (size_t i = 0; succeeded && i < NA_COUNT(lists); i++)
        succeeded = parse_names(tuples[i], lists[i]);
    succeeded = succeeded && describes(&meanings, profile);
    if (succeeded) {
        na_writing_job writing;
        na_job *job = na_writing_begin(&writing, progress);
        succeeded = na_writing_end(&writing, na_torch_write(profile, &meanings, output, job));
    }
    for (size_t i = 0; i < NA_COUNT(lists); i++)
        free(lists[i]->items);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"read", read_profile, METH_VARARGS, NULL},
    {"write", write_trace, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nvtxauto._native._torch",
                                 .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__torch(void)
{
    return PyModuleDef_Init(&definition);
}
