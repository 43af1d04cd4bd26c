/* Reads a trace into a capsule, and tells Python what it holds. */
#include "trace/reports/binding/functions.h"

#include "support/compiler.h"
#include "trace/read/read.h"

static void free_trace(PyObject *capsule)
{
    na_trace_free(PyCapsule_GetPointer(capsule, NA_TRACE_CAPSULE));
}

/* A converter for a tuple of bytes, which must outlive the list. */
static int to_globs(PyObject *tuple, void *address)
{
    const char ***globs = (const char ***)address;
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return 0;
    *globs = (const char **)PyMem_Calloc((size_t)count + 1, sizeof(char *));
    if (!*globs) {
        PyErr_NoMemory();
        return 0;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (((*globs)[i] = PyBytes_AsString(PyTuple_GET_ITEM(tuple, i))) == NULL)
            return 0;
    return 1;
}

/* A converter for a list of starts and ends, into the options' calls. */
static int to_calls(PyObject *list, void *address)
{
    na_read_options *options = address;
    Py_ssize_t count = PyList_Size(list);
    if (count < 0)
        return 0;
    options->calls = PyMem_Calloc((size_t)count + 1, sizeof(na_spell));
    if (!options->calls) {
        PyErr_NoMemory();
        return 0;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        long long start, end;
        if (!PyArg_Parse(PyList_GET_ITEM(list, i), "(LL)", &start, &end))
            return 0;
        options->calls[options->call_count++] = (na_spell){.start = start, .end = end};
    }
    return 1;
}

/* A converter for None, or for the fields of an overlap filter from `start` on. */
static int to_overlap(PyObject *value, void *address)
{
    long long start, end;
    unsigned long long instance;
    const char *range;
    int threads_only;
    if (value == Py_None)
        return 1;
    if (!PyArg_ParseTuple(value, "LLzKp", &start, &end, &range, &instance, &threads_only))
        return 0;
    *(na_overlap_filter *)address =
        (na_overlap_filter){true, start, end, range, instance, threads_only};
    return 1;
}

static PyObject *read_trace(const char *path, const na_read_options *options, PyObject *progress)
{
    na_python_job call;
    na_trace *trace = NULL;
    na_read_outcome outcome;
    int error = na_read(path, options, na_python_begin(&call, progress), &trace, &outcome);
    const char *refused = error == EINVAL             ? "format"
                          : error == NA_DAMAGED       ? "damage"
                          : error == NA_OF_NVPROF     ? "nvprof"
                          : error == NA_NO_SUCH_RANGE ? "range"
                                                      : NULL;
    if (!na_python_end_or_refuse(&call, refused ? 0 : error)) {
        na_trace_free(trace);
        return NULL;
    }
    if (refused) {
        na_python_refuse(refused, PyUnicode_FromFormat("%s", outcome.problem));
        return NULL;
    }
    PyObject *capsule = PyCapsule_New(trace, NA_TRACE_CAPSULE, free_trace);
    if (!capsule) {
        na_trace_free(trace);
        return NULL;
    }
    const na_overlap_outcome *overlap = &outcome.overlap;
    return Py_BuildValue("N{snsnsnsnsn}(LLInnnnn)", capsule, "clock", (Py_ssize_t)outcome.repaired,
                         "backwards", (Py_ssize_t)outcome.backwards, "unfiltered",
                         (Py_ssize_t)outcome.unfiltered, "open", (Py_ssize_t)trace->open_count,
                         "unplaced", (Py_ssize_t)outcome.unplaced_samples,
                         (long long)overlap->start, (long long)overlap->end, overlap->parts,
                         (Py_ssize_t)overlap->reaching, (Py_ssize_t)overlap->ran_later,
                         (Py_ssize_t)overlap->launched_before, (Py_ssize_t)overlap->threads,
                         (Py_ssize_t)overlap->unnamed);
}

PyObject *na_python_read(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    int per_domain, payloads;
    long long start, end;
    PyObject *progress, *result = NULL;
    na_read_options options = {0};
    na_globs *lists[] = {&options.name.include,     &options.name.exclude,
                         &options.domain.include,   &options.domain.exclude,
                         &options.category.include, &options.category.exclude,
                         &options.process.include,  &options.thread.include};
    if (PyArg_ParseTuple(arguments, "yIppLLO&(O&O&O&O&O&O&O&O&)O&O", &path, &options.skipped,
                         &per_domain, &payloads, &start, &end, to_calls, &options, to_globs,
                         lists[0], to_globs, lists[1], to_globs, lists[2], to_globs, lists[3],
                         to_globs, lists[4], to_globs, lists[5], to_globs, lists[6], to_globs,
                         lists[7], to_overlap, &options.overlap, &progress)) {
        options.per_domain = per_domain;
        options.payloads = payloads;
        options.has_span = start > -NA_TIME_LIMIT || end < NA_TIME_LIMIT;
        options.start = start;
        options.end = end;
        result = read_trace(path, &options, progress);
    }
    PyMem_Free(options.calls);
    for (size_t i = 0; i < NA_COUNT(lists); i++)
        PyMem_Free((void *)*lists[i]);
    return result;
}

static PyObject *count_items(const na_trace *trace)
{
    Py_ssize_t push_pop = 0, kinds[NA_GPU_GRAPH + 1] = {0};
    for (size_t i = 0; i < trace->thread_count; i++)
        push_pop += trace->threads[i].ranges.count;
    for (size_t i = 0; i < trace->gpu_op_count; i++)
        kinds[trace->gpu_ops[i].kind]++;
    Py_ssize_t ranges = (Py_ssize_t)trace->range_count;
    Py_ssize_t calls = (Py_ssize_t)trace->call_count, kernels = kinds[NA_GPU_KERNEL];
    Py_ssize_t memory = kinds[NA_GPU_MEMCPY] + kinds[NA_GPU_MEMSET];
    return Py_BuildValue(
        "{snsnsnsnsnsnsnsnsnsnsn}", "ranges", ranges, "push_pop", push_pop, "start_end",
        ranges - push_pop, "marks", (Py_ssize_t)trace->mark_count, "calls", calls, "kernels",
        kernels, "memory", memory, "work", kernels + memory, "cuda", calls + kernels + memory,
        "gpu_ops", (Py_ssize_t)trace->gpu_op_count, "counters", (Py_ssize_t)trace->counter_count);
}

PyObject *na_python_contents(PyObject *module, PyObject *capsule)
{
    (void)module;
    const na_trace *trace = na_python_trace(capsule);
    if (!trace)
        return NULL;
    PyObject *processes = PyList_New(0), *threads = PyList_New(0);
    for (size_t i = 0; processes && i < trace->process_count; i++) {
        const na_process *process = &trace->processes[i];
        na_python_append(&processes,
                         Py_BuildValue("Is", process->pid, na_trace_text(trace, process->name)));
    }
    for (size_t i = 0; processes && threads && i < trace->thread_count; i++) {
        const na_thread *thread = &trace->threads[i];
        na_python_append(&threads, Py_BuildValue("IIsN", thread->process, thread->tid,
                                                 na_trace_text(trace, thread->name),
                                                 PyBool_FromLong(thread->is_main)));
    }
    return Py_BuildValue("NNN", processes, threads, count_items(trace));
}

PyObject *na_python_facts(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    const char *prefix;
    if (!PyArg_ParseTuple(arguments, "Os", &capsule, &prefix))
        return NULL;
    const na_trace *trace = na_python_trace(capsule);
    PyObject *facts = trace ? PyList_New(0) : NULL;
    for (size_t i = 0; facts && i < trace->fact_count; i++) {
        const na_fact *fact = &trace->facts[i];
        const char *text = na_trace_text(trace, fact->text);
        long process = fact->thread == NA_NONE ? -1 : (long)trace->threads[fact->thread].process;
        if (strncmp(text, prefix, strlen(prefix)) == 0)
            na_python_append(&facts, Py_BuildValue("ls", process, text));
    }
    return facts;
}
