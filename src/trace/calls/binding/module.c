/* module.c: nvtxauto._native._calls. _calls.pyi describes its functions. */
#include "trace/model/binding_roles.h"

#include "support/patterns.h"
#include "trace/calls/listing.h"
#include "trace/reports/binding/capsule.h"

/* How well a pattern names a label. */
enum {
    NO_FIT,
    LOOSE_FIT,
    LIBRARY_FUNCTION,
    MANUAL_RANGE,
    OWN_FUNCTION
};

static char fit_of(const char *pattern, const na_subject *subject, bool automatic, na_roles roles)
{
    unsigned ways = na_pattern_fits(pattern, subject);
    /* A window has a range, such as `step:10-12`, which is not what `step` means. */
    if (!automatic && ways)
        return ways == NA_FITS_LOOSELY && strchr(subject->name, ':') ? LOOSE_FIT : MANUAL_RANGE;
    if (ways & (NA_FITS_EXACTLY | NA_FITS_FUNCTION))
        return roles & (NA_ROLE_OWN | NA_ROLE_LAYER) ? OWN_FUNCTION : LIBRARY_FUNCTION;
    return ways ? LOOSE_FIT : NO_FIT;
}

static PyObject *match(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *places, *by_name;
    const char *pattern;
    if (!PyArg_ParseTuple(arguments, "OyO!O!", &capsule, &pattern, &PyDict_Type, &places,
                          &PyDict_Type, &by_name))
        return NULL;
    const na_trace *trace = na_python_trace(capsule);
    na_roles *roles = trace ? na_python_roles(trace, by_name) : NULL;
    PyObject *fits = roles ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)trace->label_count) : NULL;
    for (size_t i = 0; fits && i < trace->label_count; i++) {
        const na_label *label = &trace->labels[i];
        const char *module = "", *file = "";
        PyObject *name = label->automatic ? na_python_text(trace, label->name) : NULL;
        PyObject *place = name ? PyDict_GetItemWithError(places, name) : NULL;
        Py_XDECREF(name);
        if (PyErr_Occurred() || (place && !PyArg_ParseTuple(place, "ss", &module, &file))) {
            Py_CLEAR(fits);
            break;
        }
        na_subject_texts texts;
        na_subject subject = na_subject_of_range(na_trace_text(trace, label->name),
                                                 na_trace_text(trace, label->domain),
                                                 label->automatic, module, file, &texts);
        PyBytes_AS_STRING(fits)[i] = fit_of(pattern, &subject, label->automatic, roles[i]);
    }
    free(roles);
    return fits;
}

/* The calls that a `_Choice` names. */
typedef struct {
    na_calls calls;
    na_trace *trace;
    na_roles *roles;
    const bool *chosen;
    const na_numbering *numberings;
} choice;

/* Returns false with an exception set. Otherwise the caller calls `release`. */
static bool parse_choice(PyObject *tuple, choice *c)
{
    PyObject *capsule, *by_name;
    Py_ssize_t labels, bytes;
    *c = (choice){0};
    if (!PyArg_ParseTuple(tuple, "OO!y#y#", &capsule, &PyDict_Type, &by_name, &c->chosen, &labels,
                          &c->numberings, &bytes) ||
        (c->trace = PyCapsule_GetPointer(capsule, NA_TRACE_CAPSULE)) == NULL)
        return false;
    if ((size_t)labels != c->trace->label_count ||
        (size_t)bytes != c->trace->process_count * sizeof(na_numbering)) {
        PyErr_SetString(PyExc_ValueError, "not a choice from this trace");
        return false;
    }
    c->roles = na_python_roles(c->trace, by_name);
    c->calls = (na_calls){.trace = c->trace, .roles = c->roles};
    return c->roles != NULL;
}

static void release(choice *c)
{
    na_calls_free(&c->calls);
    free(c->roles);
}

static int study(choice *c, na_job *job)
{
    int error = na_calls_collect(&c->calls, c->chosen, c->numberings, job);
    error = error ? error : na_calls_judge(&c->calls, c->numberings, job);
    return error ? error : na_calls_explain(&c->calls, job);
}

static PyObject *table(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple, *progress;
    Py_ssize_t slowest;
    choice c;
    if (!PyArg_ParseTuple(arguments, "OnO", &tuple, &slowest, &progress) ||
        !parse_choice(tuple, &c))
        return NULL;
    na_table *made = NULL;
    na_python_job call;
    na_job *job = na_python_begin(&call, progress);
    int error = study(&c, job);
    error = error ? error : na_calls_listing(&c.calls, c.trace, (size_t)slowest, job, &made);
    release(&c);
    if (na_python_end(&call, error))
        return na_python_table(made);
    na_table_free(made);
    return NULL;
}

static void append_span(PyObject **spans, int64_t start, int64_t end)
{
    na_python_append(spans, Py_BuildValue("LL", (long long)start, (long long)end));
}

/* A coroutine's call is one span, and a generator's is one for each of its steps. */
static void append_spans(PyObject **spans, const na_calls *calls, size_t index)
{
    const na_timed_call *call = &calls->items[index];
    const na_range *ranges = calls->trace->ranges;
    na_call_details details = na_details_of(calls, index);
    append_span(spans, call->start,
                details.awaited ? call->start + call->duration : ranges[call->range].end);
    for (uint32_t at = details.awaited ? NA_NONE : details.last_piece; *spans && at != NA_NONE;) {
        const na_call_piece *piece = &calls->pieces[at];
        if (piece->place == NA_NONE)
            append_span(spans, ranges[piece->item].start, ranges[piece->item].end);
        at = piece->before;
    }
}

static PyObject *spans(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple;
    unsigned long long first, last;
    choice c;
    if (!PyArg_ParseTuple(arguments, "OKK", &tuple, &first, &last) || !parse_choice(tuple, &c))
        return NULL;
    na_python_job call;
    int error = na_calls_collect(&c.calls, c.chosen, c.numberings, na_python_begin(&call, NULL));
    PyObject *found = na_python_end(&call, error) ? PyList_New(0) : NULL;
    uint32_t lowest = UINT32_MAX, highest = 0;
    for (size_t i = 0; found && i < c.calls.count; i++) {
        uint32_t number = c.calls.items[i].number;
        lowest = number < lowest ? number : lowest;
        highest = number > highest ? number : highest;
        if (number >= first && number <= last)
            append_spans(&found, &c.calls, i);
    }
    release(&c);
    return found ? Py_BuildValue("NII", found, lowest, highest) : NULL;
}

static PyObject *describe_label(const na_trace *trace, uint32_t index)
{
    const na_label *label = &trace->labels[index];
    return Py_BuildValue("sssO", na_trace_text(trace, label->name),
                         na_trace_text(trace, label->domain), na_trace_text(trace, label->category),
                         label->automatic ? Py_True : Py_False);
}

static PyObject *describe_call(const na_calls *calls, uint32_t index)
{
    const na_timed_call *call = &calls->items[index];
    na_slow_call slow = call->slow == NA_NONE ? (na_slow_call){0} : calls->slow[call->slow];
    na_call_details details = na_details_of(calls, index);
    PyObject *path = PyList_New(0);
    for (uint32_t at = 0; path && at < slow.path.count; at++)
        na_python_append(&path, describe_label(calls->trace, calls->steps[slow.path.first + at]));
    return Py_BuildValue(
        "NNIILLOOOsLLLLLLO", describe_label(calls->trace, calls->trace->ranges[call->range].label),
        path, na_thread_of_call(calls, index)->process, call->number, (long long)call->start,
        (long long)call->duration, call->slow != NA_NONE ? Py_True : Py_False,
        slow.is_warm_up ? Py_True : Py_False, details.is_cut ? Py_True : Py_False,
        na_slow_reason_name(slow.reason), (long long)slow.path_ns, (long long)details.awaited,
        (long long)details.blocked, (long long)details.gpu, (long long)details.idle,
        (long long)na_paused_in(calls, index), details.is_unprofiled ? Py_True : Py_False);
}

/* The longest call in each of up to `most` equal runs of the group's calls. */
static PyObject *describe_course(const na_calls *calls, const na_call_group *group, size_t most)
{
    size_t count = group->members.count, runs = count < most ? count : most;
    const uint32_t *members = calls->by_group + group->members.first;
    PyObject *course = PyList_New(0);
    for (size_t run = 0; course && run < runs; run++) {
        const na_timed_call *longest = &calls->items[members[run * count / runs]];
        for (size_t at = run * count / runs; at < (run + 1) * count / runs; at++)
            if (calls->items[members[at]].duration > longest->duration)
                longest = &calls->items[members[at]];
        na_python_append(&course, Py_BuildValue("LO", (long long)longest->duration,
                                                longest->slow != NA_NONE ? Py_True : Py_False));
    }
    return course;
}

static PyObject *describe_group(const na_calls *calls, const na_call_group *group, size_t listed,
                                size_t runs)
{
    const uint32_t *members = calls->by_group + group->members.first;
    size_t count = group->members.count;
    listed = listed < count ? listed : count;
    uint32_t *longest = calloc(listed + 1, sizeof *longest);
    if (!longest || na_calls_longest(calls, members, count, listed, longest, &(na_job){0})) {
        free(longest);
        return PyErr_NoMemory();
    }
    PyObject *described = PyList_New(0);
    for (size_t at = 0; described && at < listed; at++)
        na_python_append(&described, describe_call(calls, longest[at]));
    free(longest);
    uint32_t process = na_thread_of_call(calls, members[0])->process;
    bool is_shared = false;
    for (size_t at = 1; at < count && !is_shared && calls->trace->process_count > 1; at++)
        is_shared = na_thread_of_call(calls, members[at])->process != process;
    int64_t excess = 0;
    for (uint32_t at = 0; at < group->slow.count; at++)
        excess =
            na_add_saturated(excess, calls->slow[group->slow.first + at].duration - group->median);
    return Py_BuildValue("NNNNOnILLLLLLLL", describe_call(calls, members[0]),
                         describe_call(calls, members[count - 1]), described,
                         describe_course(calls, group, runs), is_shared ? Py_True : Py_False,
                         (Py_ssize_t)count, group->slow.count, (long long)excess,
                         (long long)group->total, (long long)group->median, (long long)group->high,
                         (long long)group->longest, (long long)group->median_awaited,
                         (long long)group->median_gpu, (long long)group->median_idle);
}

static PyObject *summarize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple, *progress;
    Py_ssize_t most, listed, runs;
    choice c;
    if (!PyArg_ParseTuple(arguments, "OnnnO", &tuple, &most, &listed, &runs, &progress) ||
        !parse_choice(tuple, &c))
        return NULL;
    na_python_job call;
    int error = study(&c, na_python_begin(&call, progress));
    PyObject *groups = na_python_end(&call, error) ? PyList_New(0) : NULL;
    size_t count = c.calls.group_count;
    for (size_t shown = 0; groups && shown < (size_t)most && shown < count; shown++) {
        na_call_group *largest = c.calls.groups;
        for (na_call_group *group = largest; group < c.calls.groups + count; group++)
            largest = group->total > largest->total ? group : largest;
        na_python_append(&groups, describe_group(&c.calls, largest, (size_t)listed, (size_t)runs));
        largest->total = -1;
    }
    release(&c);
    return groups ? Py_BuildValue("Nn", groups, (Py_ssize_t)count) : NULL;
}

static PyMethodDef methods[] = {
    {"match", match, METH_VARARGS, NULL},
    {"table", table, METH_VARARGS, NULL},
    {"spans", spans, METH_VARARGS, NULL},
    {"summarize", summarize, METH_VARARGS, NULL},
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
    .m_name = "nvtxauto._native._calls",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__calls(void)
{
    return PyModuleDef_Init(&definition);
}
