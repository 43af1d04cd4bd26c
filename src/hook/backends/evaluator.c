/* Before 3.12, events come from a frame evaluator (PEP 523) that wraps the interpreter's own.
 *
 * It costs a fraction of a profile function, and leaves that slot to others. From 3.12 on it would
 * miss calls and lower the recursion limit. The profile function takes its place in two ways:
 * - From a start to the stop: for C functions, on request, on an early 3.11, where another
 *   evaluator was first, or if the start falls into a deep recursion.
 * - In a handover, which ends with the last call that began during it: when a recursion is deep,
 *   since an evaluator uses C stack for each call, or when another evaluator has replaced ours.
 *
 * Ours is only ever put in place of the default. torch.compile then puts its own on top, and calls
 * ours with the code that really runs. We cannot leave from beneath it, so ours can be called when
 * it is not wanted, and leaves once it is on top again.
 *
 * On a thread that has our profile function, that reports and the evaluator does not. At a change
 * both may report one exit, which does no harm: an exit pops only the frame of its own call.
 * All state here needs the GIL. */
#include "hook/backends/backend.h"

#if !NA_HAS_MONITORING

#include "hook/backends/setprofile.h"
#include "hook/backends/settrace.h"
#include "hook/calls/events.h"
#include "hook/calls/lines.h"
#include "support/os/stacks.h"

enum {
    /* Evaluated calls may use this part of a stack. Of the usual 8 MB, that is some 2,000 calls:
     * twice the default recursion limit. */
    STACK_SHARE = 8
};

static PyInterpreterState *interpreter;
static bool is_installed;               /* on top, or beneath another */
static _PyFrameEvalFunction calls_ours; /* another evaluator that was seen to call ours */
static bool is_alone;                   /* the evaluator is wanted, and reports on every thread */
static bool always_falls_back;
static bool is_nested, is_for_c, is_fallback, has_missed;
static bool has_lines;   /* this period */
static bool needs_slots; /* a thread without our profile function misses calls of this period */

static struct {
    bool is_on;
    size_t deep_calls; /* that found no room on their stack, and still run */
    na_map open;       /* the frames whose exits only the profile function will report */
} handover;

/* The part of its stack in which the thread that ran last may evaluate. A thread that has our trace
 * function is never noted here, which keeps its calls off the quick path at no cost to others. */
static struct {
    uint64_t thread;
    na_os_stack stack;
} room;

static PyObject *evaluate(PyThreadState *state, na_pyframe *frame, int is_thrown);
static void watch_profiled(const na_pyframe *frame, bool is_entry);

static _PyFrameEvalFunction top_evaluator(void)
{
    return _PyInterpreterState_GetEvalFrameFunc(interpreter);
}

static bool can_evaluate(void)
{
    _PyFrameEvalFunction top = top_evaluator();
    return top == evaluate || top == _PyEval_EvalFrameDefault ||
           (is_installed && top == calls_ours);
}

static void install(bool is_wanted)
{
    _PyFrameEvalFunction top = top_evaluator();
    if (top != evaluate && top != _PyEval_EvalFrameDefault)
        return;
    _PyInterpreterState_SetEvalFrameFunc(interpreter,
                                         is_wanted ? evaluate : _PyEval_EvalFrameDefault);
    is_installed = is_wanted;
}

/* Puts in place what the state above asks for. */
static void apply(void)
{
    has_missed |= na_setprofile_take_displaced() && needs_slots;
    bool is_wanted = na_events_are_wanted();
    is_fallback &= is_wanted;
    is_for_c &= na_state.period || na_threads_with_unsent;
    handover.is_on &= is_wanted;
    if (has_lines && !na_state.period)
        na_settrace_stop();
    has_lines = na_state.period && na_settings.has_lines;
    if (!handover.is_on)
        na_map_free(&handover.open);
    bool profiles = is_for_c || is_fallback || handover.is_on;
    /* A call that began for C functions' sake may have to be heard of after their period. */
    bool outlasts = is_nested || na_windows_are_pending();
    install(is_wanted && !is_fallback && !handover.deep_calls && (!is_for_c || outlasts));
    is_alone = is_wanted && !profiles;
    needs_slots = na_state.period && (is_for_c || is_fallback || handover.deep_calls);
    if (!profiles)
        na_setprofile_stop();
    else if (!na_setprofile_start(handover.is_on || has_lines ? watch_profiled : NULL))
        has_missed |= needs_slots;
}

/* A call that has begun may yet have to reach the profile function: a trace function comes first,
 * and on 3.11 so do signal handlers and other threads. `leaving` is as for try_to_hand_back. */
static bool may_any_entry_be_due(const na_pyframe *leaving)
{
    const PyThreadState *own = PyThreadState_Get();
    for (PyThreadState *state = PyInterpreterState_ThreadHead(interpreter); state;
         state = PyThreadState_Next(state)) {
        const na_pyframe *ended = state == own ? leaving : NULL;
        if (state->tracing > (ended != NULL) || na_pyframe_is_at_entry(state, ended))
            return true;
    }
    return false;
}

/* `leaving` is the frame whose exit the profile function is reporting, or NULL. */
static void try_to_hand_back(const na_pyframe *leaving)
{
    if (handover.is_on && !handover.deep_calls && !handover.open.count && can_evaluate() &&
        !may_any_entry_be_due(leaving)) {
        handover.is_on = false;
        apply();
    }
}

static void watch_handover(const na_pyframe *frame, bool is_entry)
{
    if (!is_entry) {
        na_map_remove(&handover.open, (uintptr_t)frame);
        try_to_hand_back(frame);
    } else if (!na_map_put(&handover.open, (uintptr_t)frame, 1)) {
        is_fallback = true;
    }
}

static void follow_lines(PyThreadState *state, const na_pyframe *innermost, bool is_needed)
{
    na_settrace_follow(state, innermost, is_needed);
    if (na_settrace_is_on(state))
        room.thread = 0;
}

static void follow_running_lines(PyObject *code)
{
    (void)code;
    follow_lines(PyThreadState_Get(), NULL, true);
}

static void watch_profiled(const na_pyframe *frame, bool is_entry)
{
    /* A frame that compiled code made up is never the innermost, and may name no caller. */
    if (has_lines && frame == na_pyframe_current())
        follow_lines(PyThreadState_Get(),
                     is_entry ? frame : na_settrace_after_return(na_pyframe_beneath(frame)), false);
    if (handover.is_on)
        watch_handover(frame, is_entry);
}

NA_INLINE bool is_known_to_have_room(const PyThreadState *state)
{
    return state->id == room.thread &&
           room.stack.top - (uintptr_t)__builtin_frame_address(0) < room.stack.size;
}

/* Code on a stack that is not its thread's own, as in a fiber, counts as having none. */
NA_NOINLINE static bool has_room(const PyThreadState *state)
{
    static _Thread_local na_os_stack own;
    static _Thread_local bool is_known;
    if (!is_known)
        own = na_os_thread_stack();
    is_known = true;
    room.thread = state->id;
    room.stack = (na_os_stack){own.top, own.size / STACK_SHARE};
    bool has_some = is_known_to_have_room(state);
    if (has_lines && na_settrace_is_on(state))
        room.thread = 0;
    return has_some;
}

NA_COLD static PyObject *evaluate_deep(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    handover.deep_calls++;
    handover.is_on = true;
    apply();
    PyObject *result = _PyEval_EvalFrameDefault(state, frame, is_thrown);
    handover.deep_calls -= handover.deep_calls > 0; /* a fork has reset it */
    try_to_hand_back(NULL);
    /* Another profiler has had the slot. The exits that it took will never end the handover. */
    if (handover.is_on && !na_setprofile_is_on(state)) {
        has_missed = true;
        apply();
    }
    return result;
}

/* A debugger's evaluator calls the default, and ours hears no more. torch.compile's calls ours,
 * which then ends the handover. If the default is back, nobody has heard the calls since. */
NA_COLD static void notice_other_evaluator(void)
{
    has_missed |= is_alone && top_evaluator() == _PyEval_EvalFrameDefault;
    handover.is_on |= !can_evaluate();
    apply();
}

/* False for an evaluation that a profile function would not hear of either. */
NA_INLINE bool is_call(const PyThreadState *state, const na_pyframe *frame)
{
#if NA_IS_3_11
    bool only_makes_generator =
        frame->f_code->co_flags & NA_CAN_SUSPEND && frame->owner != FRAME_OWNED_BY_GENERATOR;
    bool is_too_deep =
        NA_UNLIKELY(state->recursion_remaining <= 0) &&
        state->recursion_limit - state->recursion_remaining >= Py_GetRecursionLimit();
#else
    (void)frame;
    bool only_makes_generator = false;
    bool is_too_deep = NA_UNLIKELY(state->recursion_depth >= Py_GetRecursionLimit());
#endif
    return !only_makes_generator && !state->tracing && (!is_too_deep || state->recursion_headroom);
}

/* The general path runs as a profile function does: unseen, and with no exception set. */
typedef struct {
    PyObject *type, *value, *traceback;
} pending_exception;

static pending_exception begin_event(PyThreadState *state)
{
    pending_exception pending = {0};
    if (state->curexc_type)
        PyErr_Fetch(&pending.type, &pending.value, &pending.traceback);
    na_hide_from_profilers(state, true);
    return pending;
}

static void end_event(PyThreadState *state, pending_exception pending, na_advice advice)
{
    if (advice == NA_RAISE) {
        Py_XDECREF(pending.type);
        Py_XDECREF(pending.value);
        Py_XDECREF(pending.traceback);
    } else if (pending.type) {
        PyErr_Restore(pending.type, pending.value, pending.traceback);
    }
    na_hide_from_profilers(state, false);
    if (!NA_PEEK(na_state.period) && !na_events_are_wanted())
        apply();
}

NA_NOINLINE static PyObject *leave(PyThreadState *state, na_pyframe *frame, PyObject *result)
{
    NA_KEEP_LAST_ERROR;
    PyObject *code = (PyObject *)frame->f_code;
    if (na_try_leave_further(code, frame) || !na_events_are_wanted() ||
        (!is_alone && na_setprofile_is_on(state)))
        return result;
    pending_exception pending = begin_event(state);
    na_advice advice = na_leave(code, frame, na_pyframe_is_suspended(frame, result));
    end_event(state, pending, advice);
    if (advice != NA_RAISE)
        return result;
    Py_XDECREF(result);
    return NULL;
}

NA_INLINE PyObject *run_and_leave(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    PyObject *result = _PyEval_EvalFrameDefault(state, frame, is_thrown);
    _PyFrameEvalFunction top = top_evaluator();
    if (NA_UNLIKELY(top != evaluate) && is_alone && top != calls_ours) {
        result = leave(state, frame, result);
        notice_other_evaluator();
        return result;
    }
    return NA_LIKELY(na_try_leave(frame->f_code, frame)) ? result : leave(state, frame, result);
}

/* On 3.11, an exception that is thrown in resumes even a generator that has not begun. */
NA_INLINE bool is_resumed(const na_pyframe *frame, int is_thrown)
{
    return na_pyframe_is_resumed(frame) || (NA_IS_3_11 && is_thrown);
}

NA_NOINLINE static na_advice enter(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    NA_KEEP_LAST_ERROR;
    PyObject *code = (PyObject *)frame->f_code;
    if (na_try_enter_further(code, frame, is_resumed(frame, is_thrown)))
        return NA_KEEP;
    pending_exception pending = begin_event(state);
    int held = na_pyframe_hold(frame);
    na_advice advice = na_enter(code, frame, is_resumed(frame, is_thrown));
    end_event(state, pending, advice);
    na_pyframe_release(frame, held);
    /* A window may have opened just now, for C functions. */
    bool will_run = advice != NA_RAISE || frame->f_code->co_flags & NA_CAN_SUSPEND;
    if (!is_alone && na_setprofile_is_on(state) && will_run)
        na_setprofile_skip_entry(frame);
    return advice;
}

/* The exception of a window's callback takes the place of the call. A generator must end by it. */
NA_COLD static PyObject *raise_at_entry(PyThreadState *state, na_pyframe *frame)
{
    if (frame->f_code->co_flags & NA_CAN_SUSPEND)
        return run_and_leave(state, frame, true);
    pending_exception pending = begin_event(state);
    end_event(state, pending, na_leave((PyObject *)frame->f_code, frame, false));
    return NULL;
}

/* Returns false if the evaluator has no business with calls now. */
NA_COLD static bool catch_up(void)
{
    _PyFrameEvalFunction top = top_evaluator();
    if (top != evaluate && top != _PyEval_EvalFrameDefault)
        calls_ours = top;
    try_to_hand_back(NULL);
    bool is_wanted = na_events_are_wanted() && !is_fallback && !handover.deep_calls;
    if (!is_wanted && top == evaluate)
        install(false);
    return is_wanted;
}

NA_NOINLINE static PyObject *run_among_lines(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    follow_lines(state, frame, false);
    PyObject *result = run_and_leave(state, frame, is_thrown);
    follow_lines(state, na_settrace_after_return(na_pyframe_current()),
                 has_lines && na_lines_may_return_unseen());
    return result;
}

NA_NOINLINE static PyObject *evaluate_slowly(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    if (!is_alone && !catch_up())
        return _PyEval_EvalFrameDefault(state, frame, is_thrown);
    if (!is_known_to_have_room(state) && !has_room(state))
        return evaluate_deep(state, frame, is_thrown);
    if (!is_call(state, frame))
        return _PyEval_EvalFrameDefault(state, frame, is_thrown);
    if ((is_alone || !na_setprofile_is_on(state)) && enter(state, frame, is_thrown) == NA_RAISE)
        return raise_at_entry(state, frame);
    if (NA_UNLIKELY(has_lines) && !na_setprofile_is_on(state))
        return run_among_lines(state, frame, is_thrown);
    return run_and_leave(state, frame, is_thrown);
}

static PyObject *evaluate(PyThreadState *state, na_pyframe *frame, int is_thrown)
{
    if (NA_UNLIKELY(!is_alone || !is_known_to_have_room(state)))
        return evaluate_slowly(state, frame, is_thrown);
    if (NA_UNLIKELY(!is_call(state, frame)))
        return _PyEval_EvalFrameDefault(state, frame, is_thrown);
    na_hook_thread *thread = na_this_thread;
    na_site *site = na_site_find(frame->f_code);
    if (NA_UNLIKELY(!site))
        return evaluate_slowly(state, frame, is_thrown);
    if (NA_LIKELY(na_try_enter_site(thread, state, site, frame->f_code, frame,
                                    is_resumed(frame, is_thrown))))
        return run_and_leave(state, frame, is_thrown);
    if (na_try_pass(thread, site))
        return _PyEval_EvalFrameDefault(state, frame, is_thrown);
    return evaluate_slowly(state, frame, is_thrown);
}

/* Early releases of 3.11 make specialised calls of `__getitem__` without the evaluator. */
static bool hides_calls(void)
{
#if NA_IS_3_11
    return Py_Version < 0x030B0400;
#else
    return false;
#endif
}

bool na_backend_init(void)
{
    const char *choice = getenv("NVTXAUTO_BACKEND");
    always_falls_back = (choice && !strcmp(choice, "setprofile")) || hides_calls();
    interpreter = PyInterpreterState_Get();
    na_lines_follow_running = follow_running_lines;
    return na_setprofile_init();
}

static bool must_fall_back(void)
{
    return is_fallback || always_falls_back || !can_evaluate() || handover.is_on ||
           handover.deep_calls || !has_room(PyThreadState_Get());
}

bool na_backend_start(bool nests)
{
    const PyThreadState *state = PyThreadState_Get();
    bool wants_c = na_state.period && na_settings.c_functions;
    try_to_hand_back(NULL);
    if ((wants_c || must_fall_back()) && state->c_profilefunc && !na_setprofile_is_on(state)) {
        PyErr_SetString(PyExc_RuntimeError,
                        wants_c ? "another profiler is active, and before Python 3.12 C functions "
                                  "cannot be traced beside one. Turn it off, or leave them out"
                                : "another profiler is active, and this process must use "
                                  "setprofile, of which a thread has only one. Turn it off");
        return false;
    }
    /* The evaluator has no audit event of its own, and a rule against profilers covers it. */
    if (PySys_Audit("sys.setprofile", NULL) < 0)
        return false;
    /* The cost of a call is measured at a start, so the backend of that moment stays. */
    is_fallback = must_fall_back();
    is_for_c = wants_c;
    is_nested = nests;
    handover.is_on = has_missed = needs_slots = false;
    apply();
    return true;
}

bool na_backend_update(void)
{
    apply();
    return true;
}

void na_backend_quiesce(void)
{
}

/* Other threads' deep calls will never end. The child's own starts a new handover if need be. */
void na_backend_after_fork(void)
{
    handover.deep_calls = 0;
}

bool na_backend_was_displaced(void)
{
    na_setprofile_reach_new_threads(); /* the one that asks may be new */
    bool is_called = top_evaluator() != _PyEval_EvalFrameDefault && can_evaluate();
    bool has_slots = !na_setprofile_take_displaced() && na_setprofile_is_on(PyThreadState_Get());
    has_missed |= !has_slots && (!is_called || is_for_c || is_fallback);
    return has_missed;
}

bool na_backend_take_missed_lines(void)
{
    return na_settrace_take_missed();
}

bool na_backend_has_profile_slot(void)
{
    return na_setprofile_is_on(PyThreadState_Get());
}

unsigned na_backend_other_tools(void)
{
    return 0;
}

const char *na_backend_name(void)
{
    return is_for_c || must_fall_back() ? "setprofile" : "frame evaluator";
}

#endif
