/* module.c: nvtxauto._native._calltree. Tables cross into Python as bytes; see _calltree.pyi. */
#include "trace/model/binding_roles.h"

#include "support/instances.h"
#include "support/patterns.h"
#include "trace/calltree/losses.h"
#include "trace/calltree/reshape.h"

#define PATHS_CAPSULE "nvtxauto.paths"

static PyObject *rows_to_bytes(const na_path *rows, size_t count)
{
    return na_python_bytes(rows, count, sizeof *rows);
}

/* The same for rows that are needed no more. They are given back as they are copied, so that a
 * large tree is never in memory twice. */
static PyObject *rows_moved_to_bytes(na_paths *paths)
{
    const size_t rows_at_once = 16384;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(paths->count * sizeof(na_path)));
    while (bytes && paths->count) {
        size_t kept = paths->count > rows_at_once ? paths->count - rows_at_once : 0;
        memcpy(PyBytes_AS_STRING(bytes) + kept * sizeof(na_path), paths->rows + kept,
               (paths->count - kept) * sizeof(na_path));
        na_path *shrunk = kept ? realloc(paths->rows, kept * sizeof(na_path)) : NULL;
        paths->rows = shrunk ? shrunk : paths->rows;
        paths->capacity = paths->count = kept;
    }
    return bytes;
}

/* The number and the busy time of each GPU that the process used. */
static PyObject *describe_gpus(const na_activity *activity, na_slice devices)
{
    PyObject *gpus = PyList_New(0);
    for (uint32_t i = devices.first; gpus && i < devices.first + devices.count; i++) {
        const na_device *device = &activity->devices[i];
        if (device->in_use)
            na_python_append(&gpus, Py_BuildValue("IL", device->number,
                                                  (long long)na_spells_total(&device->busy)));
    }
    return gpus;
}

static PyObject *describe_frame(const na_calltree *tree, const na_trace *trace, na_frame frame)
{
    if (frame.kind == NA_FRAME_PROCESS) {
        const na_gpu_user *user = &tree->gpu.activity.users[frame.item];
        return Py_BuildValue("iINLLL", (int)frame.kind, frame.item,
                             describe_gpus(&tree->gpu.activity, user->devices),
                             (long long)user->start, (long long)user->start + user->span_ns,
                             (long long)user->unprofiled_ns);
    }
    na_label label = {0};
    if (frame.kind == NA_FRAME_RANGE)
        label = trace->labels[frame.item];
    else if (frame.kind == NA_FRAME_TASK || frame.kind == NA_FRAME_KERNEL)
        label.name = frame.item;
    const char *name = na_trace_text(trace, label.name);
    const char *merged =
        frame.merged_name ? na_strings_text(&tree->names, frame.merged_name) : NULL;
    return Py_BuildValue(
        "iIsssOz", (int)frame.kind, frame.kind == NA_FRAME_THREAD ? frame.item : frame.process,
        frame.is_mixed && merged ? merged : name, na_trace_text(trace, label.domain),
        na_trace_text(trace, label.category), label.automatic ? Py_True : Py_False, merged);
}

static bool has_cuda(const na_trace *trace)
{
    return trace->call_count || trace->gpu_op_count;
}

static PyObject *describe_tree(na_calltree *tree, const na_trace *trace, bool keeps_rows)
{
    PyObject *frames = PyList_New(0);
    for (size_t i = 0; frames && i < tree->frame_count; i++)
        na_python_append(&frames, describe_frame(tree, trace, tree->frames[i]));
    if (!frames)
        return NULL;
    na_paths *paths = &tree->paths;
    return Py_BuildValue(
        "NNNOL", keeps_rows ? rows_to_bytes(paths->rows, paths->count) : rows_moved_to_bytes(paths),
        rows_to_bytes(tree->start_end.rows, tree->start_end.count), frames,
        has_cuda(trace) ? Py_True : Py_False, (long long)tree->gpu.links.doubtful_ns);
}

/* Asks `claim` for the frames' claims, and returns the tree's losses. */
static PyObject *audit(const na_calltree *tree, PyObject *described, PyObject *claim,
                       PyObject *progress)
{
    PyObject *claims = PyObject_CallOneArg(claim, described), *result = NULL;
    if (!claims)
        return NULL;
    if (!PyBytes_Check(claims) || (size_t)PyBytes_GET_SIZE(claims) != tree->frame_count) {
        Py_DECREF(claims);
        return PyErr_Format(PyExc_ValueError, "not a claim for each frame");
    }
    const uint8_t *of_frames = (const uint8_t *)PyBytes_AS_STRING(claims);
    na_meter meter = {0};
    na_timings timings = {0};
    na_losses losses = {0};
    na_python_job call;
    na_job *job = na_python_begin(&call, progress);
    int error = na_meter_init(&meter, tree->gpu.trace) ? 0 : ENOMEM;
    if (!error)
        error = na_timings_init(&timings, tree, of_frames, &meter, job);
    if (!error)
        error = na_losses_init(&losses, tree, &timings, of_frames, &meter, job);
    if (na_python_end(&call, error))
        result = Py_BuildValue(
            "NNNN", na_python_bytes(losses.items, losses.count, sizeof(na_loss)),
            na_python_bytes(losses.splits, tree->gpu.activity.device_count,
                            sizeof(na_device_split)),
            na_python_bytes(timings.items, timings.count, sizeof(na_timing)),
            na_python_bytes(timings.warm_ends, tree->gpu.trace->process_count, sizeof(int64_t)));
    na_losses_free(&losses);
    na_timings_free(&timings);
    na_meter_free(&meter);
    Py_DECREF(claims);
    return result;
}

/* Returns the tree, or with `claim` its losses. */
static PyObject *build_for(PyObject *capsule, na_calltree_options options, PyObject *roles,
                           PyObject *claim, PyObject *progress)
{
    const na_trace *trace = na_python_trace(capsule);
    PyObject *result = NULL;
    options.roles = trace ? na_python_roles(trace, roles) : NULL;
    if (options.roles) {
        options.corrects = options.corrects && !has_cuda(trace);
        na_calltree tree;
        na_python_job call;
        int error = na_calltree_build(&tree, trace, options, na_python_begin(&call, progress));
        result = na_python_end(&call, error) ? describe_tree(&tree, trace, claim != NULL) : NULL;
        if (result && claim)
            Py_SETREF(result, audit(&tree, result, claim, progress));
        na_calltree_free(&tree);
    }
    free((void *)options.roles);
    return result;
}

static PyObject *build(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *roles, *progress;
    int kernels, merge_names, link_threads, idle_once, by_task;
    if (!PyArg_ParseTuple(arguments, "OpppppO!O", &capsule, &kernels, &merge_names, &link_threads,
                          &idle_once, &by_task, &PyDict_Type, &roles, &progress))
        return NULL;
    na_calltree_options options = {.kernels = kernels,
                                   .merge_names = merge_names,
                                   .link_threads = link_threads,
                                   .idle_once = idle_once,
                                   .by_task = by_task};
    return build_for(capsule, options, roles, NULL, progress);
}

static PyObject *find_losses(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *roles, *claim, *progress;
    int raw;
    if (!PyArg_ParseTuple(arguments, "OpO!OO", &capsule, &raw, &PyDict_Type, &roles, &claim,
                          &progress))
        return NULL;
    na_calltree_options options = {
        .merge_names = true, .link_threads = true, .follow_links = true, .corrects = !raw};
    return build_for(capsule, options, roles, claim, progress);
}

/* An "O&" converter. Rows may have come from another machine, so their links are checked. */
static int parse_source(PyObject *tuple, void *address)
{
    na_source *source = address;
    Py_ssize_t row_bytes, frame_bytes, rule_count;
    long long least_total, least_gpu;
    if (!PyArg_ParseTuple(tuple, "y#y#y#LL", &source->rows, &row_bytes, &source->frames,
                          &frame_bytes, &source->rules, &rule_count, &least_total, &least_gpu))
        return 0;
    source->count = (size_t)row_bytes / sizeof(na_path);
    source->least_total = least_total;
    source->least_gpu = least_gpu;
    bool valid = source->count > 0 && source->count * sizeof(na_path) == (size_t)row_bytes &&
                 (size_t)frame_bytes == (size_t)rule_count * sizeof(uint32_t);
    for (size_t i = 0; valid && i < source->count; i++)
        valid =
            (i == 0 || source->rows[i].parent < i) && source->rows[i].frame < (size_t)rule_count;
    if (!valid)
        PyErr_SetString(PyExc_ValueError, "not a table of call paths");
    return valid;
}

static void free_table(PyObject *capsule)
{
    na_paths *paths = PyCapsule_GetPointer(capsule, PATHS_CAPSULE);
    na_paths_free(paths);
    free(paths);
}

static PyObject *new_table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    na_paths *paths = malloc(sizeof *paths);
    if (!paths || !na_paths_init(paths)) {
        free(paths);
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(paths, PATHS_CAPSULE, free_table);
    if (!capsule) {
        na_paths_free(paths);
        free(paths);
    }
    return capsule;
}

static PyObject *rows(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const na_paths *paths = PyCapsule_GetPointer(capsule, PATHS_CAPSULE);
    return paths ? rows_to_bytes(paths->rows, paths->count) : NULL;
}

static PyObject *graft(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    na_source source;
    int wants_share;
    if (!PyArg_ParseTuple(arguments, "OO&p", &capsule, parse_source, &source, &wants_share))
        return NULL;
    na_paths *sum = PyCapsule_GetPointer(capsule, PATHS_CAPSULE);
    if (!sum)
        return NULL;
    na_path *share = NULL;
    na_python_job call;
    int error =
        na_paths_graft(sum, &source, wants_share ? &share : NULL, na_python_begin(&call, NULL));
    PyObject *result =
        na_python_end(&call, error) ? rows_to_bytes(share, share ? sum->count : 0) : NULL;
    free(share);
    return result;
}

static PyObject *invert(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    na_source source;
    Py_ssize_t depth;
    if (!PyArg_ParseTuple(arguments, "O&n", parse_source, &source, &depth))
        return NULL;
    na_paths paths;
    if (!na_paths_init(&paths))
        return PyErr_NoMemory();
    na_python_job call;
    int error = na_paths_invert(&paths, &source, (size_t)depth, na_python_begin(&call, NULL));
    PyObject *result = na_python_end(&call, error) ? rows_to_bytes(paths.rows, paths.count) : NULL;
    na_paths_free(&paths);
    return result;
}

static PyObject *less_overhead(PyObject *Py_UNUSED(module), PyObject *table)
{
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(table, &data, &size) < 0)
        return NULL;
    size_t count = (size_t)size / sizeof(na_path);
    PyObject *copy = na_python_bytes(data, count, sizeof(na_path));
    if (copy)
        na_overhead_subtract((na_path *)PyBytes_AS_STRING(copy), count);
    return copy;
}

static PyObject *fit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *pattern, *name, *domain, *module_name, *file;
    int automatic;
    if (!PyArg_ParseTuple(arguments, "ysspss", &pattern, &name, &domain, &automatic, &module_name,
                          &file))
        return NULL;
    na_subject_texts texts;
    na_subject subject = na_subject_of_range(name, domain, automatic, module_name, file, &texts);
    unsigned ways = na_pattern_fits(pattern, &subject);
    return PyLong_FromLong(ways == NA_FITS_SCRIPT ? 1 : ways ? 2 : 0);
}

static PyObject *common_name(PyObject *Py_UNUSED(module), PyObject *text)
{
    const char *name = PyUnicode_AsUTF8(text);
    char *common = name ? PyMem_Malloc(strlen(name) + 1) : NULL;
    if (!common)
        return name ? PyErr_NoMemory() : NULL;
    PyObject *result =
        PyUnicode_FromStringAndSize(common, (Py_ssize_t)na_common_name(name, common));
    PyMem_Free(common);
    return result;
}

static PyMethodDef methods[] = {
    {"build", build, METH_VARARGS, NULL},
    {"new_table", new_table, METH_NOARGS, NULL},
    {"graft", graft, METH_VARARGS, NULL},
    {"rows", rows, METH_O, NULL},
    {"invert", invert, METH_VARARGS, NULL},
    {"less_overhead", less_overhead, METH_O, NULL},
    {"fit", fit, METH_VARARGS, NULL},
    {"common_name", common_name, METH_O, NULL},
    {"find_losses", find_losses, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "nvtxauto._native._calltree",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__calltree(void)
{
    return PyModuleDef_Init(&definition);
}
