#include "hook/calls/rehearsal.h"

#include "hook/calls/events.h"

enum {
    TURNS = 64,
    /* The interpreter takes the first two to adapt the loop to the hook. */
    ROUNDS = 8,
    /* A turn has up to two calls or lines, and each has two records. */
    WORDS = 4 * TURNS + 16,
};

static _Atomic uint64_t words[WORDS];

static void empty_lane(void)
{
    na_rehearsal_lane.begin = na_rehearsal_lane.next = words;
    na_rehearsal_lane.end = words + WORDS;
    na_rehearsal_lane.epoch = na_clock_ticks() >> 32;
}

/* A window opens inside an event, where the interpreter would report no call. */
static int64_t least_time(PyObject *loop)
{
    PyThreadState *state = PyThreadState_Get();
    int hidden = state->tracing;
    for (int level = 0; level < hidden; level++)
        na_hide_from_profilers(state, false);
    PyObject *turns = PyLong_FromLong(TURNS);
    uint64_t least = UINT64_MAX;
    for (int round = 0; turns && round < ROUNDS; round++) {
        empty_lane();
        uint64_t start = na_clock_monotonic_ns();
        PyObject *result = PyObject_CallOneArg(loop, turns);
        uint64_t ns = na_clock_monotonic_ns() - start;
        least = ns < least ? ns : least;
        if (!result)
            Py_CLEAR(turns);
        Py_XDECREF(result);
    }
    for (int level = 0; level < hidden; level++)
        na_hide_from_profilers(state, true);
    Py_XDECREF(turns);
    return turns ? (int64_t)(least * 1000 / TURNS) : -1;
}

/* Makes one of our functions count as the user's. It stays excluded, so no budget mutes it. Most
 * silent calls are those that their caller hides, so that is what a silent one is here. */
static void cast(PyObject *code, na_route route, bool has_lines)
{
    na_site *site = na_lookup_code(code, NULL);
    if (!site)
        return;
    site->route = route == NA_SILENT ? NA_RECORDED : route;
    site->origin = route == NA_SILENT ? 0 : NA_OWN;
    site->shows = NA_ANY_ORIGIN;
    site->is_compiled = false;
    site->first_line_key = has_lines;
    na_site_choose_path(site);
}

static int64_t least_time_by_route(PyObject *loop, PyObject *code, na_route route)
{
    uint64_t period = na_state.period;
    na_hook_thread *thread = period ? na_thread_in_period() : NULL;
    if (!thread)
        return least_time(loop);
    cast(code, route, PyFunction_Check(loop) && PyFunction_GET_CODE(loop) == code);
    /* The frames around this call, or the bound on depth, might hide the loop's. */
    ptrdiff_t height = thread->top - thread->root;
    na_stack_frame around = *thread->top;
    thread->top->shows = NA_ANY_ORIGIN;
    thread->top->depth = 0;
    na_lane *lane = thread->lane;
    na_call_counts counts = thread->counts;
    na_spent spent = thread->spent;
    thread->lane = &na_rehearsal_lane;
    thread->spent.credit = INT64_MAX / 2;

    int64_t time = least_time(loop);

    if (thread->period == period) {
        thread->root[height].shows = around.shows;
        thread->root[height].depth = around.depth;
        thread->lane = lane;
        thread->counts = counts;
        thread->spent = spent;
    }
    na_site_forget_unseen(code);
    return time;
}

/* Has the interpreter look at the thread's trace and profile functions again. */
static void refresh(PyThreadState *state)
{
    na_hide_from_profilers(state, true);
    na_hide_from_profilers(state, false);
}

int64_t na_rehearse(PyObject *loop, PyObject *code, na_route route, bool has_profile_slot)
{
    PyThreadState *state = PyThreadState_Get();
    Py_tracefunc trace = state->c_tracefunc, profile = state->c_profilefunc;
    const PyObject *tracer = state->c_traceobj, *profiler = state->c_profileobj;
    state->c_tracefunc = NULL;
    if (!has_profile_slot)
        state->c_profilefunc = NULL;
    refresh(state);

    /* The loop's events must not have the thread adopt the frames of a window's callback. */
    na_hook_thread *thread = na_this_thread;
    bool lacks_running = thread->lacks_running;
    if (lacks_running)
        thread->lacks_running = false;
    int64_t time = least_time_by_route(loop, code, route);
    if (lacks_running) {
        thread->lacks_running = true;
        thread->token = 0;
    }

    /* A signal handler may have set others meanwhile. */
    if (!state->c_tracefunc && state->c_traceobj == tracer)
        state->c_tracefunc = trace;
    if (!state->c_profilefunc && state->c_profileobj == profiler)
        state->c_profilefunc = profile;
    refresh(state);
    return time;
}
