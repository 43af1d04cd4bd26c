#include "hook/calls/running.h"

#include "hook/calls/events.h"
#include "hook/calls/lines.h"
#include "hook/delivery/facts.h"
#include "support/vector.h"

/* A snapshot has each thread's innermost frames. Each holds up the program for about a microsecond,
 * so where threads are many, they share a total. */
enum {
    MOST_FRAMES = 1000,
    FEWEST_FRAMES = 16,
    FRAMES_OF_ALL_THREADS = 16000,
};

_Atomic uint64_t na_snapshot_period;
static _Atomic bool snapshot_resumes;
static _Atomic Py_ssize_t frames_per_thread = MOST_FRAMES;

/* In all below, `frames` is a list of frame objects, innermost first. */

static const na_site *site_of(PyFrameObject *object)
{
    const na_site *site;
    /* Without the GIL, this keeps the frame's thread from moving it as its call ends. */
    Py_BEGIN_CRITICAL_SECTION(object);
    PyCodeObject *code = PyFrame_GetCode(object);
    site = na_lookup_code((PyObject *)code, na_pyframe_of(object));
    Py_DECREF(code);
    Py_END_CRITICAL_SECTION();
    return site;
}

static PyFrameObject *frame_at(PyObject *frames, Py_ssize_t at)
{
    return (PyFrameObject *)PyList_GET_ITEM(frames, at);
}

static bool is_launcher(const na_site *site)
{
    return site && site->is_nvtxauto && site->shows == NA_BENEATH_LAUNCHER;
}

/* Python's API can let another thread stop tracing, after which no site or stack may be touched. */
static bool is_in_period(const na_hook_thread *thread)
{
    return thread->period && thread->period == na_state.period;
}

static void push(na_hook_thread *thread, const void *code, na_site *site, const na_pyframe *frame,
                 bool may_show, bool is_in_snapshot)
{
    if (is_in_snapshot)
        na_stack_push_running(thread, code, site, frame, may_show);
    else if (site->kind == NA_LINE)
        na_stack_push_line(thread, site, true);
    else
        na_stack_push(thread, code, site, frame, true, may_show);
    if (!NA_HAS_MONITORING && na_stack_is_top(thread, code, frame))
        thread->top->quick_route = NA_ADOPTED;
}

/* Takes whether the caller is the user's own code, and returns the same for this call's callees. */
static bool adopt(na_hook_thread *thread, PyObject *code, na_pyframe *frame, bool is_called_by_own,
                  bool is_in_snapshot)
{
    na_site *site = na_lookup_code(code, frame);
    if (!site || !is_in_period(thread))
        return false;
    bool is_own = site->origin == NA_OWN;
    if (site->route == NA_HIDDEN)
        return site->is_nvtxauto ? is_called_by_own : is_own;
    uint8_t shows = thread->top->shows;
    if (site->role == NA_CALLS_MODULE && shows)
        site = na_events_lookup_layer(thread, site, frame);
    bool may_show = shows & site->origin || (shows & NA_ASK_CALLER && is_called_by_own);
    if (may_show && site->kind == NA_COROUTINE && !is_in_snapshot)
        na_context_follow_task(thread);
    if (!is_in_period(thread))
        return false;
    push(thread, code, site, frame, may_show, is_in_snapshot);
    if (!site->first_line_key)
        return is_own;
    na_site *line = na_lines_lookup(thread, code, frame, na_pyframe_line(frame));
    if (line && is_in_period(thread))
        push(thread, code, line, frame, true, is_in_snapshot);
    if (thread == na_this_thread)
        na_lines_follow_running(code);
    return is_own;
}

/* Adopts the `count` innermost. */
static void adopt_frames(na_hook_thread *thread, PyObject *frames, Py_ssize_t count,
                         bool is_in_snapshot)
{
    for (bool is_own = false; count-- > 0;) {
        PyFrameObject *object = frame_at(frames, count);
        Py_BEGIN_CRITICAL_SECTION(object);
        PyObject *code = (PyObject *)PyFrame_GetCode(object);
        is_own = adopt(thread, code, na_pyframe_of(object), is_own, is_in_snapshot);
        Py_DECREF(code);
        Py_END_CRITICAL_SECTION();
    }
}

/* Without a snapshot. */

static void adopt_wanted(PyFrameObject *innermost, uintptr_t resumed_code)
{
    PyObject *frames = PyList_New(0);
    Py_ssize_t wanted = 0;
    bool is_in_nvtxauto = true, seeks_lines = na_settings.has_lines;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(innermost);
    while (frames && frame && (is_in_nvtxauto || resumed_code || seeks_lines) &&
           PyList_Append(frames, (PyObject *)frame) == 0) {
        const na_site *site = site_of(frame);
        is_in_nvtxauto &=
            site && (site->is_nvtxauto ? site->route != NA_HIDDEN : site->origin == NA_STDLIB);
        /* What lies beneath the launcher is not the program's. */
        seeks_lines &= !is_launcher(site);
        if (site && ((is_in_nvtxauto && site->is_nvtxauto) ||
                     (uintptr_t)site->key == resumed_code || (seeks_lines && site->first_line_key)))
            wanted = PyList_GET_SIZE(frames);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    PyErr_Clear();
    na_hook_thread *thread = wanted ? na_thread_in_period() : NULL;
    if (thread)
        adopt_frames(thread, frames, wanted, false);
    Py_XDECREF(frames);
}

void na_running_adopt_some(uintptr_t resumed_code)
{
    /* If tracing starts inside a window's callback, the interpreter will not report the exits of
     * the callback's frames, so none is adopted. */
    if (!PyThreadState_Get()->tracing)
        adopt_wanted(PyEval_GetFrame(), resumed_code);
}

NA_COLD void na_running_adopt_lines(na_pyframe *frame)
{
    if (!na_settings.has_lines || na_state.period == na_snapshot_period)
        return;
    const na_hook_thread *thread = na_thread_in_period();
    if (!thread || thread->top != thread->root)
        return;
    PyFrameObject *caller = na_pyframe_caller(frame);
    adopt_wanted(caller, 0);
    Py_XDECREF(caller);
}

/* With a snapshot. */

typedef struct {
    unsigned long ident; /* as `threading` knows the thread */
    uint32_t id;         /* as tools do */
    PyObject *frames;
} python_stack;

typedef struct {
    python_stack *items;
    size_t count, capacity;
} python_stacks;

/* Before 3.12 a new object can start a collection, whose finalizers let other threads run. */
static bool pause_collections(void)
{
    return !NA_HAS_MONITORING && PyGC_Disable();
}

/* Takes over the reference to `frame`, which may be NULL. Returns NULL without memory. */
static PyObject *frames_from(PyFrameObject *frame)
{
    PyObject *frames = PyList_New(0);
    while (frames && frame && PyList_GET_SIZE(frames) < frames_per_thread &&
           PyList_Append(frames, (PyObject *)frame) == 0)
        Py_SETREF(frame, PyFrame_GetBack(frame));
    Py_XDECREF(frame);
    PyErr_Clear();
    return frames;
}

/* A forked worker's frames beyond this one are copies of its parent's, and never run again. */
static bool begins_worker(const na_site *site)
{
    return na_site_is_named(site, "multiprocessing.process", "_bootstrap");
}

/* Leaves out the callers of our launcher or of a worker, and those of the standard library that
 * lead straight to our code, as in a thread of ours. */
static Py_ssize_t count_of_program(PyObject *frames)
{
    Py_ssize_t count = PyList_GET_SIZE(frames);
    for (Py_ssize_t at = 0; at < count; at++)
        if (begins_worker(site_of(frame_at(frames, at))))
            return at + 1;
    bool has_only_stdlib = true;
    for (Py_ssize_t at = count; at-- > 0;) {
        const na_site *site = site_of(frame_at(frames, at));
        if (is_launcher(site))
            return at + 1;
        if (has_only_stdlib && site && site->is_nvtxauto && site->route != NA_HIDDEN)
            count = at + 1;
        has_only_stdlib &= site && site->origin == NA_STDLIB && !site->is_nvtxauto;
    }
    return count;
}

/* Returns the asyncio loop that these calls run, as a new reference, or NULL. No public function
 * gives another thread's. A loop in C, such as uvloop's, has no frames, but its Runner has. */
static PyObject *loop_in(PyObject *frames)
{
    PyObject *loop = NULL;
    for (Py_ssize_t at = PyList_GET_SIZE(frames); !loop && at-- > 0;) {
        PyFrameObject *object = frame_at(frames, at);
        const na_site *site = site_of(object);
        bool is_runner = na_site_is_named(site, "asyncio.runners", "");
        if (!is_runner && !na_site_is_named(site, "asyncio.base_events", ""))
            continue;
        Py_BEGIN_CRITICAL_SECTION(object);
        PyCodeObject *code = PyFrame_GetCode(object);
        loop = na_self_of(code, na_pyframe_of(object));
        Py_DECREF(code);
        Py_END_CRITICAL_SECTION();
        if (loop && is_runner)
            Py_SETREF(loop, na_instance_entry(loop, "_loop"));
    }
    return loop;
}

static bool shows_coroutine(const na_hook_thread *thread)
{
    for (const na_stack_frame *frame = thread->top; frame != thread->root; frame--)
        if (frame->route == NA_RUNNING && frame->site->kind == NA_COROUTINE)
            return true;
    return false;
}

/* Returns how many calls show. `id` is another thread's, or 0 for the calling one. */
static uint32_t state_calls(na_hook_thread *thread, uint32_t id)
{
    uint32_t count = 0;
    na_decimal other = na_decimal_of(id);
    for (na_stack_frame *frame = thread->root + 1; frame <= thread->top; frame++) {
        if (frame->route != NA_RUNNING)
            continue;
        const na_site *site = frame->site;
        uint32_t argb = site->appearance.color;
        frame->tag = count++;
        na_decimal level = na_decimal_of(frame->tag);
        na_decimal category = na_decimal_of(site->appearance.category);
        /* As a resumption, it takes no number from the calls that a window counts. */
        bool is_resumed = snapshot_resumes || site->windows;
        na_decimal color = na_decimal_of(is_resumed ? NA_RESUMED_COLOR(argb) : argb);
        NA_FACT("running", "level", level.digits, "name", site->name, "domain",
                na_domains[site->domain].name, "category", category.digits, "color", color.digits,
                id ? "thread" : NULL, other.digits);
    }
    return count;
}

void na_running_adopt_all(na_hook_thread *thread, const PyObject *code, const na_pyframe *frame)
{
    uint64_t start = na_clock_monotonic_ns();
    bool resumes_collecting = pause_collections();
    thread->lacks_running = false;
    PyFrameObject *innermost = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    PyCodeObject *running = innermost ? PyFrame_GetCode(innermost) : NULL;
    /* A frame evaluator hears of a call before its frame is on the stack. */
    if (innermost && (PyObject *)running == code && (!frame || frame == na_pyframe_of(innermost)))
        Py_SETREF(innermost, PyFrame_GetBack(innermost));
    Py_XDECREF(running);
    PyObject *frames = frames_from(innermost);
    if (frames)
        adopt_frames(thread, frames, count_of_program(frames), true);
    Py_XDECREF(frames);
    if (is_in_period(thread) && shows_coroutine(thread))
        na_context_state_running_task(NULL, (uint32_t)PyThread_get_thread_native_id());
    if (resumes_collecting)
        PyGC_Enable();
    if (!is_in_period(thread))
        return;
    for (const na_stack_frame *call = thread->top; call != thread->root; call--)
        if (na_settings.budget > 0)
            na_budget_admit(call->site);
    na_fact_returned(state_calls(thread, 0));
    na_spent_add_since(&thread->spent, start);
}

#if NA_HAS_MONITORING

static uint32_t id_of(const PyThreadState *state)
{
    return (uint32_t)state->native_thread_id;
}

static void watch_for_end(PyThreadState *state)
{
    (void)state;
}

#else

/* 3.10 lacks `native_thread_id`, and early releases of 3.11 do not update it after a fork. */
static uint32_t id_of(const PyThreadState *state)
{
    return na_os_thread_id_of(state->thread_id);
}

static void on_thread_end(PyObject *capsule)
{
    if (na_is_own_thread_end(capsule) && na_state.period == na_snapshot_period)
        na_fact_returned(0);
}

/* A frame evaluator hears of no return of a running call, so a thread may end without any event. */
static void watch_for_end(PyThreadState *state)
{
    na_watch_thread_end(state, "nvtxauto.running", on_thread_end);
}

#endif

/* No other thread may run meanwhile. It has the form that PyUnstable_GC_VisitObjects asks for. */
static int list_stacks(PyObject *unused, void *result)
{
    (void)unused;
    python_stacks *stacks = result;
    PyThreadState *own = PyThreadState_Get(), *first = PyInterpreterState_ThreadHead(own->interp);
    Py_ssize_t threads = 1;
    for (PyThreadState *state = first; (state = PyThreadState_Next(state));)
        threads++;
    frames_per_thread = Py_MIN(MOST_FRAMES, Py_MAX(FEWEST_FRAMES, FRAMES_OF_ALL_THREADS / threads));
    for (PyThreadState *state = first; state; state = PyThreadState_Next(state)) {
#if NA_IS_3_11
        if (!state->cframe) /* C code is still setting it up */
            continue;
#endif
        PyFrameObject *innermost = state == own ? NULL : PyThreadState_GetFrame(state);
        if (innermost || state == own)
            watch_for_end(state);
        PyObject *frames = innermost ? frames_from(innermost) : NULL;
        if (frames && NA_RESERVE(stacks->items, stacks->capacity, stacks->count + 1))
            stacks->items[stacks->count++] = (python_stack){state->thread_id, id_of(state), frames};
        else
            Py_XDECREF(frames);
    }
    PyErr_Clear();
    return 0;
}

/* `scratch` stands in for the other thread, so that the filters judge as they will there. */
static void state_other_thread(na_hook_thread *scratch, const python_stack *stack)
{
    scratch->top = scratch->root;
    adopt_frames(scratch, stack->frames, count_of_program(stack->frames), true);
    if (!is_in_period(scratch) || !stack->id || !state_calls(scratch, stack->id))
        return;
    PyObject *loop = shows_coroutine(scratch) ? loop_in(stack->frames) : NULL;
    if (loop)
        na_context_state_running_task(loop, stack->id);
    Py_XDECREF(loop);
    na_context_name_other_thread(stack->ident, stack->id);
}

static void state_other_threads(const na_hook_thread *own)
{
    na_hook_thread scratch = {.period = own->period, .root = calloc(1, sizeof(na_stack_frame))};
    if (!scratch.root)
        return;
    scratch.last = scratch.root;
    scratch.root->shows = own->root->shows;
    python_stacks stacks = {0};
    bool resumes_collecting = pause_collections();
#ifdef Py_GIL_DISABLED
    /* This is the one public way to run code while the world is stopped. */
    PyUnstable_GC_VisitObjects(list_stacks, &stacks);
#else
    list_stacks(NULL, &stacks);
#endif
    for (size_t at = 0; at < stacks.count; at++) {
        state_other_thread(&scratch, &stacks.items[at]);
        Py_DECREF(stacks.items[at].frames);
    }
    if (resumes_collecting)
        PyGC_Enable();
    free(stacks.items);
    free(scratch.root);
}

void na_running_begin_snapshot(uint64_t period, bool resumes)
{
    snapshot_resumes = resumes;
    na_snapshot_period = period;
    na_fact_send("snapshot", (const char *const[]){NULL});
}

void na_running_take_snapshot(void)
{
    const na_hook_thread *own = na_thread_join();
    if (own)
        state_other_threads(own);
    /* Inside a window's callback, the stack has frames whose exits will not be reported. The thread
     * then adopts its calls once the callback is over. */
    if (!PyThreadState_Get()->tracing)
        na_thread_in_period();
}
