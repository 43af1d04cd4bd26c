/* The extension `_hook`: configures, starts and stops tracing. Its stub, _hook.pyi, describes the
 * functions. Of those that change the hook's state, the caller runs one at a time.
 *
 * Includes between the folders point one way: backends, calls, functions, delivery, python.
 * manual/ uses only the last two. Nothing here imports a module or calls an object that the program
 * can replace. */
#include "hook/backends/backend.h"
#include "hook/calls/callbacks.h"
#include "hook/calls/cues.h"
#include "hook/calls/events.h"
#include "hook/calls/lines.h"
#include "hook/calls/rehearsal.h"
#include "hook/calls/running.h"
#include "hook/calls/unsent.h"
#include "hook/calls/windows.h"
#include "hook/delivery/facts.h"
#include "hook/delivery/holders.h"
#include "hook/delivery/last_flush.h"
#include "hook/functions/places.h"
#include "hook/functions/seen.h"
#include "hook/functions/source.h"
#include "hook/manual/manual.h"
#include "hook/python/libraries.h"
#include "support/os/threads.h"
#include "support/globs.h"

enum {
    MOST_FIELDS = 8
};

static uint64_t periods;
/* The calls of finished periods since `configure`, beyond those that sites count. */
static na_call_counts uncounted;

static PyObject *none_if(bool succeeded)
{
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *stdlib, *package, *launchers;
    return none_if(
        PyArg_ParseTuple(arguments, "UUO!", &stdlib, &package, &PyTuple_Type, &launchers) &&
        na_identity_init(stdlib, package, launchers));
}

static PyObject *glob_matches(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *glob, *name;
    if (!PyArg_ParseTuple(arguments, "UU", &glob, &name))
        return NULL;
    glob = PyUnicode_AsEncodedString(glob, "utf-8", "backslashreplace");
    name = glob ? PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace") : NULL;
    PyObject *matches =
        name ? PyBool_FromLong(na_glob_matches(PyBytes_AS_STRING(glob), PyBytes_AS_STRING(name)))
             : NULL;
    Py_XDECREF(glob);
    Py_XDECREF(name);
    return matches;
}

static PyObject *attach_outside(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(na_tool_attach_outside());
}

static PyObject *state_pid(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_state_process_holder();
    Py_RETURN_NONE;
}

static PyObject *raise_if(const char *failure)
{
    return failure ? PyErr_Format(PyExc_OSError, "%s", failure) : Py_NewRef(Py_None);
}

static PyObject *lend_descriptors(PyObject *Py_UNUSED(module), PyObject *lent)
{
    na_tool_lend_descriptors(lent == Py_True);
    Py_RETURN_NONE;
}

static PyObject *release_descriptors(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    na_tool_release_descriptors();
    Py_RETURN_NONE;
}

static PyObject *load_recorder(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *library;
    if (!PyArg_ParseTuple(arguments, "y", &library))
        return NULL;
    return raise_if(na_tool_load_recorder(library));
}

static PyObject *open_recorder(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    unsigned long long max_bytes;
    if (!PyArg_ParseTuple(arguments, "yK", &directory, &max_bytes))
        return NULL;
    return raise_if(na_tool_open_recorder(directory, max_bytes));
}

static PyObject *close_recorder(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromLong(na_tool_close_recorder());
}

static PyObject *select_labels(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    na_selection wanted;
    if (!PyArg_ParseTuple(arguments, "ssss", &wanted.include_domain, &wanted.exclude_domain,
                          &wanted.include_category, &wanted.exclude_category))
        return NULL;
    return na_tool_select(&wanted) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static bool require_stopped(void)
{
    if (na_state.period)
        PyErr_SetString(PyExc_RuntimeError, "calls are being traced already");
    return !na_state.period;
}

/* Has every function judged again at its next call. Needs na_hook_lock. */
static void forget_sites(void)
{
    na_state.token++;
    na_sites_clear();
}

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    na_hook_settings settings;
    if (!require_stopped() || !na_settings_parse(arguments, keywords, &settings))
        return NULL;
    na_hook_lock();
    forget_sites();
    na_settings_replace(&settings);
    na_domains_reset();
    na_budget_reset();
    na_sources_forget();
    na_state.interrupt_line = settings.has_lines ? na_lines_interrupt : NULL;
    na_hook_unlock();
    uncounted = (na_call_counts){0};
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned long long resumed_code;
    int is_nested, shows_running = false, resumes = false;
    if (!PyArg_ParseTuple(arguments, "Kp|pp", &resumed_code, &is_nested, &shows_running, &resumes))
        return NULL;
    if (na_state.period)
        Py_RETURN_NONE;
    if (!na_tool_is_listening() || !na_settings.domain)
        return PyErr_Format(PyExc_RuntimeError, "no NVTX tool is listening");
    if (!na_lookup_init())
        return NULL;
    PyObject *greenlet = na_loaded_module("greenlet");
    if (greenlet && PyModule_Check(greenlet))
        na_state.has_greenlets = true;
    Py_XDECREF(greenlet);

    if (na_tool.recorder)
        na_tool.recorder->resume();
    na_hook_lock();
    na_settings_announce_domains();
    if (na_settings.budget > 0)
        na_budget_start();
    na_costs.call = na_costs.resumption = na_costs.silent = na_costs.hidden = na_costs.line = 0;
    if (shows_running)
        na_running_begin_snapshot(periods + 1, resumes);
    na_state.period = ++periods;
    na_state.token++;
    na_hook_unlock();
    if (!na_backend_start(is_nested))
        return NULL;
    if (shows_running)
        na_running_take_snapshot();
    else
        na_running_adopt_some((uintptr_t)resumed_code);
    Py_RETURN_NONE;
}

static PyObject *rehearse(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *loop, *code;
    int route;
    if (!PyArg_ParseTuple(arguments, "OO!i", &loop, &PyCode_Type, &code, &route))
        return NULL;
    int64_t time = na_rehearse(loop, code, (na_route)route, na_backend_has_profile_slot());
    return time < 0 ? NULL : PyLong_FromLongLong(time);
}

static PyObject *other_tools(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return PyLong_FromUnsignedLong(na_backend_other_tools());
}

static PyObject *set_costs(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    long long call, resumption, silent, hidden, line = 0;
    if (!PyArg_ParseTuple(arguments, "LLLL|L", &call, &resumption, &silent, &hidden, &line))
        return NULL;
    na_costs.call = call;
    na_costs.resumption = resumption;
    na_costs.silent = silent;
    na_costs.hidden = hidden;
    na_costs.line = line;
    Py_RETURN_NONE;
}

static void end_period(void)
{
    na_state.period = 0;
    na_state.token++;
    na_backend_quiesce();

    na_hook_lock();
    if (na_settings.budget > 0)
        na_budget_stop();
    na_call_counts counts = na_threads_take_counts();
    if (!na_tool.recorder)
        na_unsent_mark_threads();
    na_hook_unlock();
    uncounted.silent += counts.silent;
    uncounted.live += counts.live;
    uncounted.too_short += counts.too_short;
    uncounted.spent_ns += counts.spent_ns;
    na_fact_dropped("min-duration", counts.too_short);

    if (na_tool.recorder)
        na_tool.recorder->pause();
    else
        NA_FACT("cut", "reason", "disable");
    if (na_this_thread->period)
        na_unsent_send(na_this_thread);
    /* Events that cannot be removed only cost time. */
    if (!na_backend_update())
        PyErr_Clear();
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    const na_hook_thread *own = na_this_thread;
    uintptr_t outermost_code = own->top == own->root ? 0 : (uintptr_t)own->root[1].key;
    if (na_state.period)
        end_period();
    return PyLong_FromUnsignedLongLong(outermost_code);
}

static PyObject *was_displaced(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(na_backend_was_displaced());
}

static PyObject *missed_lines(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(na_backend_take_missed_lines());
}

static PyObject *backend_name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyUnicode_FromString(na_backend_name());
}

static PyObject *clock_name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyUnicode_FromString(na_clock_is_counter ? "counter" : "monotonic");
}

static PyObject *read_clocks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    uint64_t ticks = 0, utc_ns = 0;
    na_clock_utc_pair(&ticks, &utc_ns);
    return Py_BuildValue("KK", (unsigned long long)ticks, (unsigned long long)utc_ns);
}

static PyObject *count_held(PyObject *Py_UNUSED(module), PyObject *gives_up)
{
    return PyLong_FromUnsignedLongLong(na_unsent_count_batched(gives_up == Py_True));
}

static PyObject *state(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *texts[2 * MOST_FIELDS + 2] = {0};
    Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    if (count % 2 == 0 || count > 2 * MOST_FIELDS + 1)
        return PyErr_Format(PyExc_TypeError, "a fact is a kind and up to %d pairs", MOST_FIELDS);
    for (Py_ssize_t at = 0; at < count; at++)
        if (!(texts[at] = PyBytes_AsString(PyTuple_GET_ITEM(arguments, at))))
            return NULL;
    na_fact_send(texts[0], texts + 1);
    Py_RETURN_NONE;
}

static PyObject *name_thread(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned int id;
    PyObject *text;
    char name[256];
    if (!PyArg_ParseTuple(arguments, "IO", &id, &text))
        return NULL;
    if (na_copy_text(text, name, sizeof name) && na_tool_is_listening())
        na_tool.nvtx.name_thread(id, name);
    Py_RETURN_NONE;
}

/* For gc.callbacks. A collection that starts while the hook handles an event gets no range, since
 * the thread's stack is being changed then. */
static PyObject *on_collection(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    NA_KEEP_LAST_ERROR;
    const char *phase;
    PyObject *details;
    if (!PyArg_ParseTuple(arguments, "sO", &phase, &details))
        return NULL;
    PyObject *number = na_dict_entry(details, "generation");
    long generation = number && PyLong_CheckExact(number) ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    PyErr_Clear();
    if (generation >= 0 && generation <= 2 && !PyThreadState_Get()->tracing)
        na_collect((int)generation, !strcmp(phase, "start"));
    Py_RETURN_NONE;
}

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *windows, *on_open, *on_close;
    if (!PyArg_ParseTuple(arguments, "O!OO", &PyTuple_Type, &windows, &on_open, &on_close) ||
        !require_stopped() || !na_lookup_init() || !na_windows_watch(windows, on_open, on_close))
        return NULL;
    na_hook_lock();
    forget_sites();
    na_hook_unlock();
    return none_if(na_backend_start(false));
}

static PyObject *unwatch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *counts = na_windows_unwatch();
    if (counts && !na_backend_update())
        Py_CLEAR(counts);
    return counts;
}

static PyObject *watch_spool(PyObject *Py_UNUSED(module), PyObject *on_lost)
{
    na_callbacks_watch_spool(on_lost);
    Py_RETURN_NONE;
}

static PyObject *uncounted_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue(
        "KKKK", (unsigned long long)uncounted.silent, (unsigned long long)uncounted.live,
        (unsigned long long)uncounted.too_short, (unsigned long long)uncounted.spent_ns);
}

static PyObject *seen(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *subject;
    if (!PyArg_ParseTuple(arguments, "s", &subject))
        return NULL;
    return !strcmp(subject, "categories")  ? na_seen_categories()
           : !strcmp(subject, "rules")     ? na_seen_rules()
           : !strcmp(subject, "functions") ? na_seen_functions()
                                           : na_seen_labels();
}

static PyMethodDef functions[] = {
    {"attach_outside", attach_outside, METH_NOARGS, NULL},
    {"backend_name", backend_name, METH_NOARGS, NULL},
    {"clock_name", clock_name, METH_NOARGS, NULL},
    {"close_recorder", close_recorder, METH_NOARGS, NULL},
    {"configure", (PyCFunction)(void (*)(void))configure, METH_VARARGS | METH_KEYWORDS, NULL},
    {"count_held", count_held, METH_O, NULL},
    {"glob_matches", glob_matches, METH_VARARGS, NULL},
    {"lend_descriptors", lend_descriptors, METH_O, NULL},
    {"load_recorder", load_recorder, METH_VARARGS, NULL},
    {"locate", locate, METH_VARARGS, NULL},
    {"missed_lines", missed_lines, METH_NOARGS, NULL},
    {"name_thread", name_thread, METH_VARARGS, NULL},
    {"on_collection", on_collection, METH_VARARGS, NULL},
    {"open_recorder", open_recorder, METH_VARARGS, NULL},
    {"other_tools", other_tools, METH_NOARGS, NULL},
    {"read_clocks", read_clocks, METH_NOARGS, NULL},
    {"rehearse", rehearse, METH_VARARGS, NULL},
    {"release_descriptors", release_descriptors, METH_NOARGS, NULL},
    {"seen", seen, METH_VARARGS, NULL},
    {"select", select_labels, METH_VARARGS, NULL},
    {"set_costs", set_costs, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"state", state, METH_VARARGS, NULL},
    {"state_pid", state_pid, METH_NOARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"uncounted_calls", uncounted_calls, METH_NOARGS, NULL},
    {"unwatch", unwatch, METH_NOARGS, NULL},
    {"was_displaced", was_displaced, METH_NOARGS, NULL},
    {"watch", watch, METH_VARARGS, NULL},
    {"watch_spool", watch_spool, METH_O, NULL},
    {0},
};

/* The child traces nothing until it is configured and started again. */
static void after_fork(void)
{
    na_state.lock = (na_os_mutex){0};
    na_state.period = 0;
    na_state.token++;
    na_threads_after_fork();
    na_tool_after_fork();
    na_backend_after_fork();
}

static bool initialise(void)
{
    na_clock_init();
    if (!na_threads_init() || !na_os_at_fork(NULL, NULL, after_fork)) {
        PyErr_NoMemory();
        return false;
    }
    return na_objects_init() && na_places_init() && na_backend_init();
}

static int execute(PyObject *module)
{
    static bool is_initialised;
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError,
                        "nvtxauto does not run in subinterpreters, since NVTX has one stack of "
                        "ranges per thread. Use it from the main interpreter");
        return -1;
    }
    if (!is_initialised && !initialise())
        return -1;
    is_initialised = true;
    if (na_last_flush_add(module) < 0 || na_cues_add(module) < 0 || na_libraries_add(module) < 0)
        return -1;
    return na_manual_add(module);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
#if PY_VERSION_HEX >= 0x030C0000
    /* Not true, but it lets `execute` run in a subinterpreter, and say why it refuses. */
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#if PY_VERSION_HEX >= 0x030D0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_hook",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__hook(void)
{
    return PyModuleDef_Init(&definition);
}
