#include "hook/backends/backend.h"

#if NA_HAS_MONITORING

#include "hook/calls/events.h"
#include "hook/calls/lines.h"
#include "hook/python/jit.h"

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
} callback;

enum {
    TOOL_IDS = 6
};

enum {
    USE_TOOL_ID,
    FREE_TOOL_ID,
    GET_TOOL,
    REGISTER_CALLBACK,
    SET_EVENTS,
    RESTART_EVENTS,
    SET_LOCAL_EVENTS,
};

/* The functions of sys.monitoring, bound once, so that a program's mocks of them are not called. */
static struct {
    const char *name;
    PyObject *function;
} api[] = {
    [USE_TOOL_ID] = {.name = "use_tool_id"},
    [FREE_TOOL_ID] = {.name = "free_tool_id"},
    [GET_TOOL] = {.name = "get_tool"},
    [REGISTER_CALLBACK] = {.name = "register_callback"},
    [SET_EVENTS] = {.name = "set_events"},
    [RESTART_EVENTS] = {.name = "restart_events"},
    [SET_LOCAL_EVENTS] = {.name = "set_local_events"},
};

static PyObject *disable; /* NULL until `api` and `events` are complete */
static int tool = -1;
static long installed; /* the events that are on; -1 until the callbacks are registered */
static _Atomic bool has_disabled;
/* By their address, weak references to the code objects whose LINE events are on. */
static PyObject *codes_with_lines;
#ifdef Py_GIL_DISABLED
static PyMutex applying;
static _Thread_local bool is_applying;
#endif

/* Without the GIL, no event is ever switched off. The interpreter acts on a callback's DISABLE only
 * once it has stopped the world, and nothing tells when it has. Another thread could start a period
 * and restart the events first, and the late DISABLE would then hide calls that are wanted. */
#ifdef Py_GIL_DISABLED
static const bool can_switch_off = false;
#else
static const bool can_switch_off = true;
#endif

static bool apply(bool restarts);
static void follow_lines(PyObject *code);

/* None is immortal, so it needs no new reference. */
NA_NOINLINE static PyObject *answer(na_advice advice, bool may_disable)
{
    if (NA_UNLIKELY(advice == NA_RAISE))
        return NULL;
    if (NA_UNLIKELY(!NA_PEEK(na_state.period)) && !na_events_are_wanted()) {
        if (!apply(false))
            PyErr_Clear();
        return Py_None;
    }
    if (advice == NA_KEEP || !may_disable || !can_switch_off)
        return Py_None;
    has_disabled = true;
    return Py_NewRef(disable);
}

static void restore_exception(PyObject *carrier)
{
    PyErr_SetRaisedException(PyCapsule_GetPointer(carrier, NULL));
}

/* Compiled code can fire an event while an exception is set, as a Cython generator does when one
 * is thrown in. It must still be set afterwards, but the interpreter turns a result that comes with
 * an exception into a SystemError, and takes NULL for a failure of ours. So the result is an object
 * that sets the exception again when the interpreter drops it, which is right after that check. */
NA_COLD static PyObject *carry(PyObject *pending, PyObject *result)
{
    if (!result) {
        Py_DECREF(pending);
        return NULL;
    }
    Py_DECREF(result);
    PyObject *carrier = PyCapsule_New(pending, NULL, restore_exception);
    if (!carrier)
        PyErr_SetRaisedException(pending);
    return carrier;
}

/* Answers an event that the general path has handled. `pending` is the exception that was set when
 * it came, or NULL. */
NA_INLINE PyObject *finish(na_advice advice, bool may_disable, PyObject *pending)
{
    if (NA_UNLIKELY(pending))
        return carry(pending, answer(advice, may_disable));
    return advice == NA_KEEP && NA_PEEK(na_state.period) ? Py_None : answer(advice, may_disable);
}

NA_NOINLINE static PyObject *enter(PyObject *code, bool is_resumed, bool may_disable)
{
    NA_KEEP_LAST_ERROR;
    if ((!can_switch_off && na_try_pass_code(code, true)) ||
        na_try_enter_further(code, NULL, is_resumed))
        return Py_None;
    PyObject *pending = PyErr_GetRaisedException();
    na_advice advice = na_enter(code, NULL, is_resumed);
    if (NA_UNLIKELY(na_settings.has_lines) && advice != NA_RAISE)
        follow_lines(code);
    return finish(advice, may_disable, pending);
}

NA_NOINLINE static PyObject *begin_line(PyObject *code, PyObject *number)
{
    NA_KEEP_LAST_ERROR;
    int overflow;
    if (PyLong_CheckExact(number))
        na_lines_begin(code, NULL, (int)PyLong_AsLongAndOverflow(number, &overflow), false);
    return Py_None;
}

NA_NOINLINE static PyObject *leave(PyObject *code, bool is_suspended, bool is_unwinding)
{
    NA_KEEP_LAST_ERROR;
    if ((!can_switch_off && na_try_pass_code(code, false)) || na_try_leave_further(code, NULL))
        return Py_None;
    PyObject *pending = PyErr_GetRaisedException();
    na_advice advice = na_leave(code, NULL, is_suspended);
    /* An exception from a return is raised inside the function, which then leaves once more. */
    if (NA_UNLIKELY(advice == NA_RAISE) && !is_unwinding)
        na_reenter(code);
    return finish(advice, !is_unwinding, pending);
}

/* Whether `offset` is that of the first RESUME, or of the cache entry that it has from 3.15 on. */
NA_INLINE bool is_at_entry(PyObject *code, PyObject *offset)
{
    return PyCode_Check(code) && PyLong_CheckExact(offset) &&
           PyUnstable_Long_IsCompact((PyLongObject *)offset) &&
           PyUnstable_Long_CompactValue((PyLongObject *)offset) / 2 <=
               ((PyCodeObject *)code)->_co_firsttraceable + 1;
}

/* A tool that is called before us can raise at an entry, and from 3.13 so can a signal handler.
 * Then we hear only of the exit. */
NA_NOINLINE static PyObject *unwind(PyObject *code, PyObject *offset)
{
    NA_KEEP_LAST_ERROR;
    if (is_at_entry(code, offset) && !PyErr_Occurred())
        na_make_up_for_entry(code);
    return leave(code, false, true);
}

NA_NOINLINE static PyObject *call(PyObject *code, PyObject *callable)
{
    NA_KEEP_LAST_ERROR;
    PyObject *pending = PyErr_GetRaisedException();
    return finish(na_begin_call(code, callable), true, pending);
}

NA_NOINLINE static PyObject *end_call(PyObject *code, PyObject *callable)
{
    NA_KEEP_LAST_ERROR;
    PyObject *pending = PyErr_GetRaisedException();
    na_end_call(code, callable);
    return finish(NA_KEEP, false, pending);
}

/* The arguments are the code, an offset or a line, and for calls the callable. A program can get
 * hold of a callback and call it with fewer. */
#define DEFINE_CALLBACK(name, needed, quick, general)                                              \
    static PyObject *name(PyObject *self, PyObject *const *arguments, size_t count,                \
                          PyObject *keywords)                                                      \
    {                                                                                              \
        (void)self, (void)keywords;                                                                \
        return NA_UNLIKELY(PyVectorcall_NARGS(count) < (needed)) || (quick) ? Py_None : (general); \
    }

/* DISABLE from a throw, an unwind or the end of a C call would raise ValueError in the program. */
DEFINE_CALLBACK(on_start, 1, na_try_enter(arguments[0], NULL, false),
                enter(arguments[0], false, true))
DEFINE_CALLBACK(on_resume, 1, na_try_enter(arguments[0], NULL, true),
                enter(arguments[0], true, true))
DEFINE_CALLBACK(on_throw, 1, na_try_enter(arguments[0], NULL, true),
                enter(arguments[0], true, false))
DEFINE_CALLBACK(on_return, 1, na_try_leave(arguments[0], NULL), leave(arguments[0], false, false))
DEFINE_CALLBACK(on_yield, 1, na_try_leave(arguments[0], NULL), leave(arguments[0], true, false))
DEFINE_CALLBACK(on_unwind, 2,
                !is_at_entry(arguments[0], arguments[1]) && na_try_leave(arguments[0], NULL),
                unwind(arguments[0], arguments[1]))
DEFINE_CALLBACK(on_call, 3, na_try_begin_call(arguments[0], arguments[2]),
                call(arguments[0], arguments[2]))
DEFINE_CALLBACK(on_end_call, 3, na_try_end_call(arguments[0], arguments[2]),
                end_call(arguments[0], arguments[2]))
DEFINE_CALLBACK(on_line, 2, false, begin_line(arguments[0], arguments[1]))

static struct {
    const char *name;
    vectorcallfunc function;
    bool is_for_c, is_local;
    long bit;
    PyObject *callback;
} events[] = {
    {.name = "LINE", .function = on_line, .is_local = true},
    {.name = "PY_START", .function = on_start},
    {.name = "PY_RESUME", .function = on_resume},
    {.name = "PY_THROW", .function = on_throw},
    {.name = "PY_RETURN", .function = on_return},
    {.name = "PY_YIELD", .function = on_yield},
    {.name = "PY_UNWIND", .function = on_unwind},
    {.name = "CALL", .function = on_call, .is_for_c = true},
    {.name = "C_RETURN", .function = on_end_call, .is_for_c = true},
    {.name = "C_RAISE", .function = on_end_call, .is_for_c = true},
};

static PyTypeObject callback_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_hook.Callback",
    .tp_basicsize = sizeof(callback),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(callback, vectorcall),
    .tp_call = PyVectorcall_Call,
};

static bool make_callback(size_t index, PyObject *bits)
{
    PyObject *bit = PyObject_GetAttrString(bits, events[index].name);
    callback *made = bit && PyLong_CheckExact(bit) ? PyObject_New(callback, &callback_type) : NULL;
    if (made) {
        made->vectorcall = events[index].function;
        events[index].callback = (PyObject *)made;
        events[index].bit = PyLong_AsLong(bit);
    }
    Py_XDECREF(bit);
    return made && !PyErr_Occurred();
}

/* From the module's C definition, since its attributes may be patched already. */
static bool bind_function(size_t index, PyObject *module, PyMethodDef *methods)
{
    while (methods->ml_name && strcmp(methods->ml_name, api[index].name) != 0)
        methods++;
    api[index].function = methods->ml_name ? PyCFunction_New(methods, module) : NULL;
    return api[index].function != NULL;
}

/* Returns false, with no exception, while the program has replaced sys.monitoring as a whole. */
static bool bind_monitoring(void)
{
    if (disable)
        return true;
    PyObject *module = na_module_global("sys", "monitoring");
    const PyModuleDef *definition =
        module && PyModule_Check(module) ? PyModule_GetDef(module) : NULL;
    PyObject *members = definition && definition->m_methods ? PyModule_GetDict(module) : NULL;
    PyObject *bits = na_dict_entry(members, "events");
    bool is_bound = bits != NULL;
    for (size_t index = 0; is_bound && index < NA_COUNT(api); index++)
        is_bound = bind_function(index, module, definition->m_methods);
    for (size_t index = 0; is_bound && index < NA_COUNT(events); index++)
        is_bound = make_callback(index, bits);
    PyErr_Clear();
    if (is_bound)
        disable = na_dict_entry(members, "DISABLE");
    Py_XDECREF(bits);
    Py_XDECREF(module);
    return disable != NULL;
}

/* Manual annotations need no events, so a failure to bind is reported only at a start. */
bool na_backend_init(void)
{
    codes_with_lines = PyDict_New();
    if (!codes_with_lines || PyType_Ready(&callback_type) < 0)
        return false;
    na_lines_follow_running = follow_lines;
    bind_monitoring();
    return true;
}

static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

static bool set_events(long wanted)
{
    if (!succeeded(PyObject_CallFunction(api[SET_EVENTS].function, "il", tool, wanted)))
        return false;
    installed = wanted;
    return true;
}

static void set_line_events(PyObject *code, bool are_wanted)
{
    long bit = 0;
    for (size_t index = 0; are_wanted && index < NA_COUNT(events); index++)
        bit |= events[index].is_local ? events[index].bit : 0;
    if (!succeeded(PyObject_CallFunction(api[SET_LOCAL_EVENTS].function, "iOl", tool, code, bit)))
        PyErr_Clear();
}

static bool restart_events(void)
{
    has_disabled = false;
    return succeeded(PyObject_CallFunction(api[RESTART_EVENTS].function, NULL));
}

static bool register_callbacks(bool are_wanted)
{
    for (size_t index = 0; index < NA_COUNT(events); index++)
        if (!succeeded(PyObject_CallFunction(api[REGISTER_CALLBACK].function, "ilO", tool,
                                             events[index].bit,
                                             are_wanted ? events[index].callback : Py_None)))
            return false;
    return true;
}

static bool owns_tool(void)
{
    PyObject *name = tool < 0 ? NULL : PyObject_CallFunction(api[GET_TOOL].function, "i", tool);
    bool owns =
        name && PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "nvtxauto");
    Py_XDECREF(name);
    PyErr_Clear();
    return owns;
}

/* Debuggers have 0, coverage.py 1, cProfile and VizTracer 2. Optimisers are meant to have 5. */
static bool claim_tool(void)
{
    static const int choices[] = {4, 3, 5};
    if (!bind_monitoring()) {
        PyErr_SetString(
            PyExc_RuntimeError,
            "the program has replaced sys.monitoring. Import nvtxauto.Profile before it does");
        return false;
    }
    for (size_t at = 0; at < NA_COUNT(choices); at++) {
        if (succeeded(
                PyObject_CallFunction(api[USE_TOOL_ID].function, "is", choices[at], "nvtxauto"))) {
            tool = choices[at];
            return true;
        }
        if (!PyErr_ExceptionMatches(PyExc_ValueError))
            return false;
        PyErr_Clear();
    }
    PyErr_SetString(PyExc_RuntimeError,
                    "other tools hold sys.monitoring's tool ids 3, 4 and 5. Turn one of them off");
    return false;
}

/* What was switched off would stay off for the id's next owner, hence the restart. */
static bool release_tool(void)
{
    bool is_released =
        !owns_tool() || (set_events(0) && (!has_disabled || restart_events()) &&
                         (register_callbacks(false) || (PyErr_Clear(), true)) &&
                         succeeded(PyObject_CallFunction(api[FREE_TOOL_ID].function, "i", tool)));
    tool = -1;
    installed = 0;
    return is_released;
}

/* Local events would outlast the period, and even the tool's id. */
static void drop_line_events(void)
{
    bool has_events = PyDict_Size(codes_with_lines) > 0 && owns_tool();
    PyObject *reference;
    for (Py_ssize_t at = 0; has_events && PyDict_Next(codes_with_lines, &at, NULL, &reference);) {
        PyObject *code = na_referent(reference);
        if (code)
            set_line_events(code, false);
        Py_XDECREF(code);
    }
    PyDict_Clear(codes_with_lines);
}

static bool apply_unlocked(bool restarts)
{
    na_jit_pause(na_state.period != 0);
    if (!na_state.period)
        drop_line_events();
    if (!na_events_are_wanted())
        return release_tool();
    if (!owns_tool()) {
        installed = -1;
        if (!claim_tool())
            return false;
    }
    if (installed < 0 && !register_callbacks(true))
        return false;
    long wanted = 0;
    for (size_t index = 0; index < NA_COUNT(events); index++)
        if (events[index].is_for_c ? na_state.period && na_settings.c_functions
                                   : !events[index].is_local)
            wanted |= events[index].bit;
    /* Code that the JIT has compiled may not notice a restart. Changing the events discards it. */
    if (restarts && can_switch_off && wanted == installed && !set_events(0))
        return false;
    return (!restarts || restart_events()) && (wanted == installed || set_events(wanted));
}

/* The last thread to send its unsent ranges removes the events, perhaps while another one starts a
 * period. Returns false if this thread is changing them already: our own calls of sys.monitoring
 * can fire events. */
static bool begin_change(void)
{
#ifdef Py_GIL_DISABLED
    if (is_applying)
        return false;
    is_applying = true;
    PyMutex_Lock(&applying);
#endif
    return true;
}

static void end_change(void)
{
#ifdef Py_GIL_DISABLED
    PyMutex_Unlock(&applying);
    is_applying = false;
#endif
}

static bool apply(bool restarts)
{
    if (!begin_change())
        return true;
    bool is_applied = apply_unlocked(restarts);
    end_change();
    return is_applied;
}

static bool remember_code(PyObject *code)
{
    PyObject *address = PyLong_FromVoidPtr(code);
    PyObject *reference = address ? PyWeakref_NewRef(code, NULL) : NULL;
    bool is_kept = reference && PyDict_SetItem(codes_with_lines, address, reference) == 0;
    Py_XDECREF(reference);
    Py_XDECREF(address);
    return is_kept;
}

/* Turns on the LINE events of this code alone, if its lines are wanted. */
static void follow_lines(PyObject *code)
{
    uint64_t period = na_state.period;
    na_site *site = period ? na_lookup_known_code(code) : NULL;
    if (!site || !site->first_line_key || site->lines_period == period || !begin_change())
        return;
    uint64_t start = na_clock_monotonic_ns();
    if (period == na_state.period && remember_code(code)) {
        set_line_events(code, true);
        site->lines_period = period;
    }
    PyErr_Clear();
    end_change();
    if (na_this_thread->period == period && period == na_state.period)
        na_spent_add_since(&na_this_thread->spent, start);
}

bool na_backend_start(bool is_nested)
{
    (void)is_nested;
    return apply(true);
}

bool na_backend_update(void)
{
    return apply(false);
}

/* Restarting the events stops the world, and no thread can stop while it changes its stack.
 * The world stops even if the restart fails, as it does once the interpreter's count of them
 * overflows. */
void na_backend_quiesce(void)
{
#ifdef Py_GIL_DISABLED
    if (disable && !restart_events())
        PyErr_Clear();
#endif
}

/* Another thread may have been halfway through `apply`, so the child sets everything again. */
void na_backend_after_fork(void)
{
#ifdef Py_GIL_DISABLED
    applying = (PyMutex){0};
#endif
    installed = -1;
}

bool na_backend_was_displaced(void)
{
    return !owns_tool();
}

bool na_backend_take_missed_lines(void)
{
    return false;
}

bool na_backend_has_profile_slot(void)
{
    return false;
}

unsigned na_backend_other_tools(void)
{
    unsigned others = 0;
    for (int id = 0; disable && id < TOOL_IDS; id++) {
        PyObject *name = PyObject_CallFunction(api[GET_TOOL].function, "i", id);
        others |= (unsigned)(name && name != Py_None && id != tool) << id;
        Py_XDECREF(name);
        PyErr_Clear();
    }
    return others;
}

const char *na_backend_name(void)
{
    return "sys.monitoring";
}

#endif
