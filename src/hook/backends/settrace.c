#include "hook/backends/settrace.h"

#if !NA_HAS_MONITORING

#include "hook/calls/events.h"
#include "hook/calls/lines.h"

static bool has_missed;

static const na_site *site_with_lines(const na_pyframe *frame)
{
    const na_site *site = frame && na_state.period ? na_site_find(frame->f_code) : NULL;
    return site && site->first_line_key ? site : NULL;
}

static int on_event(PyObject *self, PyFrameObject *object, int what, PyObject *argument)
{
    NA_KEEP_LAST_ERROR;
    (void)self, (void)argument;
    na_pyframe *frame = na_pyframe_of(object);
    /* Compiled code, such as Cython's, makes up frames that never run. */
    if (what != PyTrace_LINE || frame != na_pyframe_current())
        return 0;
    if (site_with_lines(frame))
        na_lines_begin((PyObject *)frame->f_code, frame, PyFrame_GetLineNumber(object), false);
    else if (!na_thread_in_period() || !na_lines_may_return_unseen())
        na_settrace_follow(PyThreadState_Get(), NULL, false);
    return 0;
}

bool na_settrace_is_on(const PyThreadState *state)
{
    return state->c_tracefunc == on_event;
}

/* It has no object, so sys.gettrace() gives None, and no library takes it for a debugger. */
static void set_function(PyThreadState *state, bool is_on)
{
    state->c_tracefunc = is_on ? on_event : NULL;
    /* This has the interpreter look at the slot again. */
    na_hide_from_profilers(state, true);
    na_hide_from_profilers(state, false);
}

/* Nothing reports a switch of greenlets, so the function stays on while one waits in a line. */
static bool may_switch_to_line(void)
{
    return na_state.period && na_this_thread->parked_in_lines > 0;
}

void na_settrace_follow(PyThreadState *state, const na_pyframe *frame, bool is_needed)
{
    const na_site *site = site_with_lines(frame);
    bool is_ours = na_settrace_is_on(state);
    if (!is_ours && (state->c_tracefunc || state->c_traceobj)) {
        has_missed |= site && !site->is_nvtxauto;
        if (site)
            na_lines_end((PyObject *)frame->f_code, frame);
    } else if (site || (is_needed && na_state.period)) {
        set_function(state, true);
    } else if (is_ours && !may_switch_to_line()) {
        set_function(state, false);
    }
}

/* If a delegate catches what was thrown in, nothing reports the return to the thrower. */
const na_pyframe *na_settrace_after_return(const na_pyframe *caller)
{
    while (caller && na_pyframe_is_at_yield(caller) && !site_with_lines(caller))
        caller = na_pyframe_beneath(caller);
    return caller;
}

void na_settrace_stop(void)
{
    for (PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); state;
         state = PyThreadState_Next(state))
        if (na_settrace_is_on(state))
            set_function(state, false);
}

bool na_settrace_take_missed(void)
{
    bool had_missed = has_missed;
    has_missed = false;
    return had_missed;
}

#endif
