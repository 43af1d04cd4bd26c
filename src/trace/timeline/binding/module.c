/* The extension nvtxauto._native._timeline. nvtxauto/_timeline.pyi describes its functions. */
#include "trace/model/binding.h"
#include "trace/timeline/binding/calls.h"
#include "trace/timeline/callgraph.h"
#include "trace/timeline/fold.h"
#include "trace/timeline/perfetto.h"
#include "trace/timeline/speedscope.h"
#include "trace/timeline/steps.h"

#include <math.h>

/* Returns a list of make(trace, entry) for `count` entries of `size` bytes, or NULL. */
static PyObject *list_of(const na_trace *trace, const void *entries, size_t count, size_t size,
                         PyObject *(*make)(const na_trace *, const void *))
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *value = make(trace, (const char *)entries + i * size);
        if (value)
            PyList_SET_ITEM(list, (Py_ssize_t)i, value);
        else
            Py_CLEAR(list);
    }
    return list;
}

typedef struct {
    const na_trace *trace;
    const char **process_names; /* each borrowed from the arguments; free with PyMem_Free */
    int fd;
    PyObject *progress;
} export_request;

/* Parses (capsule, fd, process names, progress). Returns false with an exception set. */
static bool parse_export(PyObject *arguments, export_request *request)
{
    PyObject *capsule, *names;
    if (!PyArg_ParseTuple(arguments, "OiO!O", &capsule, &request->fd, &PyTuple_Type, &names,
                          &request->progress))
        return false;
    request->trace = na_python_trace(capsule);
    if (!request->trace)
        return false;
    size_t count = request->trace->process_count;
    request->process_names = (const char **)PyMem_Calloc(count + 1, sizeof(const char *));
    if (!request->process_names) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, (Py_ssize_t)i);
        request->process_names[i] = name ? PyUnicode_AsUTF8(name) : NULL;
        if (!request->process_names[i]) {
            PyMem_Free((void *)request->process_names);
            return false;
        }
    }
    return true;
}

/* Writes speedscope's profiles if there is a `summary` to fill, else a Perfetto trace. */
static bool run_export(const export_request *request, na_speedscope *summary)
{
    na_python_job call;
    na_job *job = na_python_begin(&call, request->progress);
    na_output out = na_output_to(request->fd, job);
    na_layout layout;
    int error = na_layout_build(&layout, request->trace, true, job);
    if (!error && summary)
        error = na_speedscope_write(&layout, request->process_names, &out, summary, job);
    else if (!error)
        error = na_perfetto_write(&layout, request->process_names, &out, job);
    int close_error = na_output_close(&out);
    na_layout_free(&layout);
    bool done = na_python_end(&call, error ? error : close_error);
    PyMem_Free((void *)request->process_names);
    return done;
}

static PyObject *write_perfetto(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    export_request request;
    if (!parse_export(arguments, &request) || !run_export(&request, NULL))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *make_frame(const na_trace *trace, const void *entry)
{
    return na_python_text(trace, *(const na_string *)entry);
}

static PyObject *write_speedscope_profiles(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    export_request request;
    na_speedscope summary = {0};
    PyObject *result = NULL;
    if (parse_export(arguments, &request) && run_export(&request, &summary))
        result = Py_BuildValue("Nn",
                               list_of(request.trace, summary.frames, summary.frame_count,
                                       sizeof(na_string), make_frame),
                               (Py_ssize_t)summary.fullest);
    free(summary.frames);
    return result;
}

static PyObject *make_tag(const na_trace *trace, uint32_t label)
{
    if (label == NA_NONE)
        Py_RETURN_NONE;
    return Py_BuildValue("NNN", na_python_text(trace, trace->labels[label].domain),
                         na_python_text(trace, trace->labels[label].name),
                         PyBool_FromLong(trace->labels[label].automatic));
}

static PyObject *make_edge(const na_trace *trace, const void *entry)
{
    const na_edge *edge = entry;
    bool is_sum = edge->caller == NA_ANY_CALLER;
    return Py_BuildValue("NNNIILL", PyBool_FromLong(is_sum),
                         make_tag(trace, is_sum ? NA_NONE : edge->caller),
                         make_tag(trace, edge->callee), edge->calls, edge->primitive_calls,
                         (long long)edge->self_ns, (long long)edge->total_ns);
}

static PyObject *call_graph(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *progress;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &progress))
        return NULL;
    const na_trace *trace = na_python_trace(capsule);
    if (!trace)
        return NULL;
    na_python_job call;
    na_job *job = na_python_begin(&call, progress);
    na_layout layout;
    na_callgraph graph = {0};
    int error = na_layout_build(&layout, trace, false, job);
    if (!error)
        error = na_callgraph_build(&layout, &graph, job);
    na_layout_free(&layout);
    PyObject *result = NULL;
    if (na_python_end(&call, error))
        result = list_of(trace, graph.edges, graph.count, sizeof(na_edge), make_edge);
    free(graph.edges);
    return result;
}

static PyObject *make_style(const na_trace *trace, const void *entry)
{
    static const char *const kinds[] = {[NA_ITEM_RANGE] = "range",
                                        [NA_ITEM_CALL] = "call",
                                        [NA_ITEM_GPU] = "gpu",
                                        [NA_ITEM_MARK] = "mark"};
    const na_item *item = entry;
    const na_label *label = na_item_label(trace, item);
    na_label plain = {.name = na_item_name(trace, item)};
    label = label ? label : &plain;
    bool is_collective = item->kind == NA_ITEM_GPU && trace->gpu_ops[item->index].collective;
    return Py_BuildValue("sNNNIN", is_collective ? "collective" : kinds[item->kind],
                         na_python_text(trace, label->name), na_python_text(trace, label->domain),
                         na_python_text(trace, label->category), label->color,
                         PyBool_FromLong(label->automatic));
}

static PyObject *fold(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *progress;
    unsigned box_limit;
    if (!PyArg_ParseTuple(arguments, "OIO", &capsule, &box_limit, &progress))
        return NULL;
    const na_call_numbers *numbering = na_python_numbering(capsule);
    if (!numbering)
        return NULL;
    const na_trace *trace = numbering->trace;
    na_python_job call;
    na_job *job = na_python_begin(&call, progress);
    na_output out = na_output_to(NA_TO_MEMORY, job);
    na_layout layout;
    na_fold summary = {0};
    int error = na_layout_build(&layout, trace, true, job);
    if (!error)
        error = na_fold_write(&layout, numbering, box_limit, &out, &summary, job);
    na_layout_free(&layout);
    PyObject *result = NULL;
    if (na_python_end(&call, error))
        result = Py_BuildValue(
            "s#NnLLLnn", out.bytes, (Py_ssize_t)out.length,
            list_of(trace, summary.styles, summary.style_count, sizeof(na_item), make_style),
            (Py_ssize_t)summary.box_count, (long long)trace->start, (long long)trace->end,
            (long long)summary.threshold_ns, (Py_ssize_t)summary.folded,
            (Py_ssize_t)summary.omitted);
    na_output_close(&out);
    free(summary.styles);
    return result;
}

/* JSON has no number for what is not finite. Python and JavaScript both read these texts. */
static PyObject *make_value(double value)
{
    if (!isfinite(value))
        return PyUnicode_FromString(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    bool is_whole = value == floor(value) && fabs(value) < 0x1p53;
    return is_whole ? PyLong_FromDouble(value) : PyFloat_FromDouble(value);
}

static PyObject *make_steps(const na_step *steps, size_t count, int64_t previous)
{
    PyObject *fields = PyList_New(0);
    for (const na_step *step = steps; fields && step < steps + count; previous = step++->start) {
        na_python_append(&fields, PyLong_FromLongLong(step->start - previous));
        na_python_append(&fields, make_value(step->last));
        na_python_append(&fields, PyLong_FromSize_t(step->count));
        if (step->count == 1)
            continue;
        na_python_append(&fields, PyLong_FromLongLong(step->end - step->start));
        na_python_append(&fields, make_value(step->low));
        na_python_append(&fields, make_value(step->high));
        na_python_append(&fields, PyLong_FromSize_t(step->missing));
    }
    return fields;
}

static PyObject *fold_counters(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    unsigned counter_limit, step_limit;
    if (!PyArg_ParseTuple(arguments, "OII", &capsule, &counter_limit, &step_limit))
        return NULL;
    const na_trace *trace = na_python_trace(capsule);
    if (!trace)
        return NULL;
    size_t count = trace->counter_count < counter_limit ? trace->counter_count : counter_limit;
    size_t most = na_steps_share(trace, count, step_limit);
    na_step *steps = malloc(most * sizeof *steps);
    PyObject *counters = steps ? PyList_New(0) : PyErr_NoMemory();
    for (size_t i = 0; counters && i < count; i++) {
        const na_counter *counter = &trace->counters[i];
        size_t used = na_steps_of(counter, most, steps);
        na_python_append(&counters,
                         Py_BuildValue("NInnN", na_python_text(trace, counter->name),
                                       counter->process, (Py_ssize_t)counter->sample_count,
                                       (Py_ssize_t)used, make_steps(steps, used, trace->start)));
    }
    free(steps);
    return counters;
}

static PyMethodDef functions[] = {
    {"write_perfetto", write_perfetto, METH_VARARGS, NULL},
    {"write_speedscope_profiles", write_speedscope_profiles, METH_VARARGS, NULL},
    {"call_graph", call_graph, METH_VARARGS, NULL},
    {"fold", fold, METH_VARARGS, NULL},
    {"fold_counters", fold_counters, METH_VARARGS, NULL},
    {"labels", na_python_labels, METH_O, NULL},
    {"number_calls", na_python_number_calls, METH_VARARGS, NULL},
    {"plot_calls", na_python_plot_calls, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nvtxauto._native._timeline",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__timeline(void)
{
    return PyModuleDef_Init(&definition);
}
