/* The general path. Python's API can let another thread stop tracing or clear the sites, so
 * each function here gathers what it needs, checks that the token has not changed meanwhile, and
 * only then touches the stack. Otherwise it begins again. */
#include "hook/delivery/holders.h"
#include "hook/calls/events.h"

#include "hook/calls/callbacks.h"
#include "hook/calls/cues.h"
#include "hook/calls/lines.h"
#include "hook/calls/running.h"
#include "hook/calls/unsent.h"
#include "hook/functions/layers.h"

bool na_events_are_wanted(void)
{
    return na_state.period || na_threads_with_unsent || na_windows_are_pending();
}

static na_hook_thread *join(uint64_t period)
{
    na_hook_thread *thread = na_thread_get();
    if (!thread)
        return NULL;
    thread->period = period;
    thread->handles = na_tool.handles;
    thread->lane = na_tool.recorder ? na_tool.recorder->lane() : NULL;
    thread->root->shows = na_settings.own_code ? NA_OWN | NA_ASK_CALLER : NA_ANY_ORIGIN;
    thread->lacks_running = period == na_snapshot_period;
    na_state_thread_holder();
    na_context_reset(thread);
    return thread;
}

NA_INLINE na_hook_thread *thread_of(uint64_t period)
{
    na_hook_thread *thread = na_this_thread;
    if (thread->period && thread->period != period)
        na_unsent_send(thread);
    return !period ? NULL : thread->period ? thread : join(period);
}

na_hook_thread *na_thread_join(void)
{
    return thread_of(na_state.period);
}

/* The last two are as for na_running_adopt_all. */
NA_NOINLINE static na_hook_thread *catch_up(uint64_t token, const PyObject *code,
                                            const na_pyframe *frame)
{
    uint64_t period = na_state.period;
    na_hook_thread *thread = thread_of(period);
    if (!thread)
        return NULL;
    if (thread->naming_tries)
        na_context_name_thread(thread);
    if (na_settings.batches)
        na_unsent_send_at_thread_end(thread);
    if (na_state.has_greenlets) {
        uintptr_t greenlet = na_context_greenlet(thread);
        if (greenlet != thread->greenlet && na_state.period == period) {
            na_stack_switch(thread, thread->greenlet, greenlet);
            thread->greenlet = greenlet;
        }
    } else if (!thread->naming_tries && (thread->may_batch || !na_settings.batches)) {
        thread->token = token;
    }
    if (NA_UNLIKELY(thread->lacks_running))
        na_running_adopt_all(thread, code, frame);
    return thread;
}

/* A frame evaluator hears nothing of the exit of a call that began before it was in place. So an
 * adopted frame is closed at the first event that finds its call gone. */
NA_INLINE void close_ended_adoptions(na_hook_thread *thread)
{
#if NA_HAS_MONITORING
    (void)thread;
#else
    while (NA_UNLIKELY(thread->top->quick_route == NA_ADOPTED) &&
           !na_pyframe_is_running(thread->top->place, thread->top->key))
        na_stack_abandon_top(thread);
#endif
}

NA_INLINE na_hook_thread *entering_thread(uint64_t token, const PyObject *code,
                                          const na_pyframe *frame)
{
    na_hook_thread *thread = na_this_thread;
    if (thread->token != token && (thread = catch_up(token, code, frame)) == NULL)
        return NULL;
    if (token == na_state.token)
        close_ended_adoptions(thread);
    return thread;
}

NA_INLINE na_hook_thread *tracing_thread(uint64_t token)
{
    return entering_thread(token, NULL, NULL);
}

na_hook_thread *na_thread_in_period(void)
{
    return tracing_thread(na_state.token);
}

/* --own-code shows a library's function only if the user's code called it. Where the caller began
 * before tracing did, it has no frame of ours, so this asks the interpreter. */
NA_COLD static bool is_called_by_own_code(na_pyframe *frame)
{
    PyFrameObject *caller = na_pyframe_caller(frame);
    bool is_own = false;
    while (caller) {
        PyCodeObject *code = PyFrame_GetCode(caller);
        const na_site *site = na_lookup_code((PyObject *)code, na_pyframe_of(caller));
        bool is_our_wrapper = site && site->is_nvtxauto && site->route == NA_HIDDEN;
        is_own = site && site->origin == NA_OWN && !is_our_wrapper;
        Py_DECREF(code);
        Py_SETREF(caller, is_our_wrapper ? PyFrame_GetBack(caller) : NULL);
    }
    PyErr_Clear();
    return is_own;
}

NA_COLD static na_site *lookup_new(na_hook_thread *thread, PyObject *code, na_pyframe *frame)
{
    uint64_t token = na_state.token, start = na_clock_monotonic_ns();
    na_site *site = na_lookup_new_code(code, frame);
    if (thread && token == na_state.token)
        na_spent_add_since(&thread->spent, start);
    return site;
}

/* Outside a period, only the functions that windows watch are of interest. */
static na_site *lookup_if_wanted(na_hook_thread *thread, PyObject *code, na_pyframe *frame)
{
    if (!thread && !na_windows_are_pending())
        return NULL;
    na_site *site = na_lookup_known_code(code);
    return NA_LIKELY(site) ? site : lookup_new(thread, code, frame);
}

NA_NOINLINE na_site *na_events_lookup_layer(na_hook_thread *thread, na_site *call,
                                            na_pyframe *frame)
{
    uint64_t token = na_state.token, start = na_clock_monotonic_ns();
    const void *code = call->key;
    size_t level = 0;
    for (const na_stack_frame *outer = thread->top; outer != thread->root; outer--)
        level += outer->key == code;
    na_site *site = na_lookup_layer(call, frame, level);
    if (token == na_state.token)
        na_spent_add_since(&thread->spent, start);
    return site;
}

NA_NOINLINE static void resume_line(PyObject *code, na_pyframe *frame)
{
    na_pyframe *running = frame ? frame : na_pyframe_current();
    if (running)
        na_lines_begin(code, frame, na_pyframe_line(running), true);
}

static na_advice advise(const na_hook_thread *thread, const na_site *site)
{
    if (site && na_site_is_watched(site))
        return NA_KEEP;
    if (!thread)
        return na_state.period ? NA_KEEP : NA_SWITCH_OFF;
    return site && site->route == NA_HIDDEN ? NA_SWITCH_OFF : NA_KEEP;
}

/* With `windows`, a call that windows count is not entered yet: their set is stored there, so that
 * their callbacks can run first. */
NA_INLINE na_advice enter(PyObject *code, na_pyframe *frame, bool is_resumed, uint64_t *windows)
{
    for (;;) {
        uint64_t token = na_state.token;
        na_hook_thread *thread = entering_thread(token, code, frame);
        na_site *site = lookup_if_wanted(thread, code, frame);
        if (NA_UNLIKELY(site && site->windows) && windows && !is_resumed) {
            *windows = site->windows;
            return NA_KEEP;
        }
        bool has_frame = thread && site && site->route != NA_HIDDEN, may_show = false;
        if (has_frame) {
            uint8_t shows = thread->top->shows;
            if (NA_UNLIKELY(site->role == NA_CALLS_MODULE) && shows && token == na_state.token)
                site = na_events_lookup_layer(thread, site, frame);
            may_show =
                shows & site->origin || (shows & NA_ASK_CALLER && is_called_by_own_code(frame));
            if (may_show && site->kind == NA_COROUTINE)
                na_context_follow_task(thread);
        }
        if (NA_UNLIKELY(token != na_state.token))
            continue;
        if (!has_frame) {
            if (thread)
                na_spent_add(&thread->spent, NA_PEEK(na_costs.hidden));
            return advise(thread, site);
        }
        na_stack_push(thread, code, site, frame, is_resumed, may_show);
        if (is_resumed && NA_UNLIKELY(site->first_line_key))
            resume_line(code, frame);
        return NA_KEEP;
    }
}

NA_COLD static na_advice enter_uncounted(PyObject *code, na_pyframe *frame, bool is_resumed)
{
    return enter(code, frame, is_resumed, NULL);
}

NA_COLD static na_advice raise_in_program(PyObject *escaped)
{
    na_callback_raise(escaped);
    return NA_RAISE;
}

na_advice na_enter(PyObject *code, na_pyframe *frame, bool is_resumed)
{
    PyObject *escaped = NULL;
    uint64_t windows = 0;
    if (NA_UNLIKELY(NA_PEEK(na_spool_callback)) && na_state.period)
        na_callbacks_check_spool(&escaped);
    if (NA_UNLIKELY(NA_PEEK(na_reminder_is_due)))
        na_cues_remind(&escaped);
    na_advice advice = enter(code, frame, is_resumed, &windows);
    if (NA_UNLIKELY(windows)) {
        uint64_t period = na_state.period;
        na_windows_enter(windows, frame, &escaped);
        if (na_state.period != period)
            na_running_adopt_lines(frame);
        advice = enter_uncounted(code, frame, is_resumed);
    }
    return NA_UNLIKELY(escaped) ? raise_in_program(escaped) : advice;
}

NA_COLD static na_advice leave_watched(const na_site *site, const PyObject *code,
                                       const na_pyframe *frame)
{
    PyObject *escaped = NULL;
    uint64_t windows = site->windows; /* the site may not outlast a callback */
    if (site->cue)
        na_cues_give(site, &escaped);
    if (windows)
        na_windows_leave(windows, frame, &escaped);
    /* A callback may have begun a period. The call that has ended is no part of it. */
    if (na_this_thread->lacks_running)
        entering_thread(na_state.token, code, frame);
    return escaped ? raise_in_program(escaped) : NA_KEEP;
}

/* A thread with unsent ranges needs one more event, which may be an exit from code that it is in.
 */
static na_advice advise_on_exit(const na_hook_thread *thread, const na_site *site, const void *code)
{
    return !thread && na_threads_with_unsent && na_unsent_includes(code) ? NA_KEEP
                                                                         : advise(thread, site);
}

/* A borrowed reference, or NULL for no frame. */
static PyObject *code_of(PyFrameObject *frame)
{
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    Py_XDECREF(code);
    return code;
}

/* Returns the innermost frame, from `frame` on, that is a Python function's, or else the root. */
static const na_stack_frame *python_call_from(const na_hook_thread *thread,
                                              const na_stack_frame *frame)
{
    while (frame != thread->root && frame->site->kind > NA_COROUTINE &&
           frame->site->kind != NA_LAYER)
        frame--;
    return frame;
}

/* Whether the current call, of `code`, has no frame of ours. Our frames are then its callers'. */
NA_COLD static bool lacks_frame(const na_hook_thread *thread, const PyObject *code)
{
    const na_stack_frame *ours = python_call_from(thread, thread->top);
    if (ours == thread->root || code_of(PyEval_GetFrame()) != code)
        return false;
    bool lacks = false;
    PyFrameObject *caller = na_pyframe_caller(NULL);
    while (caller && !lacks) {
        PyObject *running = code_of(caller);
        const na_site *site = na_lookup_known_code(running);
        if (running == ours->key) {
            ours = python_call_from(thread, ours - 1);
            lacks = running != code || ours == thread->root;
        } else if (!site || site->route != NA_HIDDEN) {
            break;
        }
        Py_SETREF(caller, PyFrame_GetBack(caller));
    }
    Py_XDECREF(caller);
    PyErr_Clear();
    return lacks;
}

void na_make_up_for_entry(PyObject *code)
{
    const na_hook_thread *thread = na_thread_in_period();
    if (thread && thread->top->key == code && lacks_frame(thread, code))
        na_reenter(code);
}

na_advice na_leave(PyObject *code, na_pyframe *frame, bool is_suspended)
{
    for (;;) {
        uint64_t token = na_state.token;
        na_hook_thread *thread = tracing_thread(token);
        bool is_top = thread && thread->top->key == code;
        const na_site *site = is_top ? thread->top->site : lookup_if_wanted(thread, code, frame);
        /* Without `frame`, only the code tells calls apart, and an outer call may run it too. */
        bool may_have_frame = is_top || (thread && site && site->route != NA_HIDDEN &&
                                         !(NA_HAS_MONITORING && lacks_frame(thread, code)));
        if (NA_UNLIKELY(token != na_state.token))
            continue;
        bool had_frame = may_have_frame && na_stack_pop(thread, code, frame);
        if (NA_UNLIKELY(site && na_site_is_watched(site)))
            return is_suspended ? NA_KEEP : leave_watched(site, code, frame);
        return had_frame ? NA_KEEP : advise_on_exit(thread, site, code);
    }
}

void na_reenter(PyObject *code)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    enter_uncounted(code, NULL, true);
    PyErr_Restore(type, exception, traceback);
}

/* Where a muted function is called, the call's own event is most of what it still costs. */
static bool is_muted_function(PyObject *callable)
{
    const na_site *site =
        PyFunction_Check(callable) ? na_site_find(PyFunction_GET_CODE(callable)) : NULL;
    return site && site->budget.is_muted;
}

na_advice na_begin_call(PyObject *code, PyObject *callable)
{
    const PyMethodDef *definition = na_definition_of(callable);
    for (;;) {
        uint64_t token = na_state.token;
        na_hook_thread *thread = tracing_thread(token);
        const na_site *caller = thread ? na_lookup_code(code, NULL) : NULL;
        bool is_wanted = caller && !caller->is_excluded && !caller->budget.is_muted;
        na_site *site = is_wanted && definition ? na_lookup_c_function(callable, definition) : NULL;
        if (NA_UNLIKELY(token != na_state.token))
            continue;
        if (!is_wanted)
            return caller ? NA_SWITCH_OFF : NA_KEEP;
        if (!site)
            return na_settings.budget > 0 && is_muted_function(callable) ? NA_SWITCH_OFF : NA_KEEP;
        if (site->route == NA_HIDDEN)
            return site->budget.is_muted ? NA_SWITCH_OFF : NA_KEEP;
        uint8_t shows = thread->top->shows;
        na_stack_push(thread, definition, site, code, false,
                      shows & site->origin || (shows & NA_ASK_CALLER && caller->origin == NA_OWN));
        return NA_KEEP;
    }
}

/* The interpreter reports some ends whose calls it reported as another callable, or not at all. */
void na_end_call(PyObject *code, PyObject *callable)
{
    const PyMethodDef *definition = na_definition_of(callable);
    uint64_t token;
    na_hook_thread *thread;
    do {
        token = na_state.token;
        thread = tracing_thread(token);
    } while (token != na_state.token);
    if (thread && definition && thread->top->key == definition && thread->top->place == code)
        na_stack_pop(thread, definition, NULL);
}

void na_collect(int generation, bool begins)
{
    uint64_t token;
    na_hook_thread *thread;
    na_site *site;
    do {
        token = na_state.token;
        thread = tracing_thread(token);
        site = thread ? na_lookup_collection(generation) : NULL;
    } while (token != na_state.token);
    if (!site || site->route == NA_HIDDEN)
        return;
    if (begins)
        na_stack_push(thread, site->key, site, NULL, false, thread->top->shows & site->origin);
    else
        na_stack_pop(thread, site->key, NULL);
}
