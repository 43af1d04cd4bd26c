/* Before 3.12, each thread has one profile function and nothing public sets another thread's.
 * The thread state's fields are in the public headers, though, and these versions no longer
 * change. */
#include "hook/backends/setprofile.h"

#if !NA_HAS_MONITORING

#include "hook/calls/events.h"

/* What sys.getprofile() returns. A program that saves it and sets it again brings us back. */
static PyObject *stand_in;
static PyInterpreterState *interpreter;
static uint64_t newest_thread; /* thread state ids only rise */
static bool is_started, was_displaced;
static na_setprofile_watcher watcher;
static _Thread_local const na_pyframe *entered;
static size_t threads_with_entered;

static int on_event(PyObject *self, PyFrameObject *frame, int what, PyObject *argument);

static void set_function(PyThreadState *state, bool is_ours)
{
    PyObject *old = state->c_profileobj;
    state->c_profilefunc = is_ours ? on_event : NULL;
    state->c_profileobj = is_ours ? Py_NewRef(stand_in) : NULL;
    /* This has the interpreter look at the slot again. */
    na_hide_from_profilers(state, true);
    na_hide_from_profilers(state, false);
    Py_XDECREF(old); /* only ever the stand-in, which lives on */
}

static bool wants_every_thread(void)
{
    return is_started && (na_state.period || na_windows_are_pending());
}

/* A state that C code is still setting up has no cframe yet. */
static void install_on(PyThreadState *state)
{
    if (!state->c_profilefunc && !state->c_profileobj && state->cframe)
        set_function(state, true);
}

NA_COLD static void install_on_threads_after(uint64_t id)
{
    PyThreadState *state = PyInterpreterState_ThreadHead(interpreter);
    newest_thread = state->id;
    for (; state && state->id > id && wants_every_thread(); state = PyThreadState_Next(state))
        install_on(state);
}

#if NA_IS_3_11

static PyObjectArenaAllocator arenas;

/* A thread that C code made is seen by no other thread before it runs. But its first Python call
 * takes memory for its frames from this allocator, with the GIL held. */
static void *allocate_arena(void *context, size_t size)
{
    (void)context;
    PyThreadState *state = _PyThreadState_UncheckedGet();
    if (state && !state->datastack_chunk && state->interp == interpreter && wants_every_thread())
        install_on(state);
    return arenas.alloc(arenas.ctx, size);
}

static void watch_for_c_threads(void)
{
    if (arenas.alloc)
        return;
    PyObject_GetArenaAllocator(&arenas);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){arenas.ctx, allocate_arena, arenas.free});
}

#else

static void watch_for_c_threads(void)
{
}

#endif

/* Python 3.10 reports no exit of a function whose entry raised. */
static void leave_after_failed_entry(PyObject *code, na_pyframe *frame)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    na_leave(code, frame, false);
    PyErr_Restore(type, exception, traceback);
}

/* On 3.11 a generator that begins stands at its first instruction, unless it is thrown into. */
NA_INLINE bool is_resumed(const na_pyframe *frame)
{
#if NA_IS_3_11
    PyCodeObject *code = frame->f_code;
    return code->co_flags & NA_CAN_SUSPEND &&
           frame->prev_instr != _PyCode_CODE(code) + code->_co_firsttraceable;
#else
    return na_pyframe_is_resumed(frame);
#endif
}

static void on_thread_end(PyObject *capsule)
{
    was_displaced |= wants_every_thread() && na_is_own_thread_end(capsule) &&
                     !na_setprofile_is_on(PyThreadState_Get());
}

/* Nothing reports that a slot is taken from us, and the thread may be gone when tracing stops. */
NA_INLINE void check_slot_at_thread_end(void)
{
    static _Thread_local uint64_t watched;
    PyThreadState *state = PyThreadState_Get();
    if (NA_UNLIKELY(watched != state->id)) {
        watched = state->id;
        na_watch_thread_end(state, "nvtxauto.setprofile", on_thread_end);
    }
}

/* Returns 0, or -1 with an exception for the program. */
NA_NOINLINE static int handle(na_pyframe *frame, int what, PyObject *argument)
{
    NA_KEEP_LAST_ERROR;
    PyObject *code = (PyObject *)frame->f_code;
    /* Compiled code, such as Cython's, makes up frames that never run. */
    na_pyframe *running = frame == na_pyframe_current() ? frame : NULL;
    if (what == PyTrace_CALL && running && na_try_enter_further(code, running, is_resumed(frame)))
        return 0;
    check_slot_at_thread_end();
    na_advice advice = NA_KEEP;
    if (what == PyTrace_CALL) {
        int held = na_pyframe_hold(running);
        advice = na_enter(code, running, is_resumed(frame));
        na_pyframe_release(running, held);
    } else if (what == PyTrace_RETURN) {
        advice = na_leave(code, running, running && na_pyframe_is_suspended(frame, argument));
    } else if (what == PyTrace_C_CALL) {
        na_begin_call(code, argument);
    } else {
        na_end_call(code, argument);
    }
    if (!NA_IS_3_11 && advice == NA_RAISE && what == PyTrace_CALL)
        leave_after_failed_entry(code, running);
    /* After a period, one event lets this thread send its unsent ranges. It needs no more. */
    if (!wants_every_thread()) {
        PyThreadState *state = PyThreadState_Get();
        if (state->c_profileobj == stand_in)
            set_function(state, false);
    }
    return advice == NA_RAISE ? -1 : 0;
}

/* On 3.11 the first event of such a frame is its exit, if a signal handler raises at its entry. */
NA_COLD static bool take_skipped(const na_pyframe *frame)
{
    bool is_same = entered == frame;
    threads_with_entered -= is_same;
    entered = is_same ? NULL : entered;
    return is_same;
}

/* Another thread can begin a handover between the evaluator's report of an entry and ours. */
NA_INLINE bool has_range_already(const na_pyframe *frame)
{
    const na_hook_thread *thread = na_this_thread;
    return na_stack_is_top(thread, frame->f_code, frame) &&
           thread->top->quick_route != NA_ADOPTED && thread->period == NA_PEEK(na_state.period);
}

static int on_event(PyObject *self, PyFrameObject *object, int what, PyObject *argument)
{
    (void)self;
    if (what > PyTrace_RETURN) {
        /* start_new_thread makes the new thread's state, and has kept the GIL up to here. */
        if (what == PyTrace_C_RETURN &&
            NA_UNLIKELY(PyInterpreterState_ThreadHead(interpreter)->id > newest_thread))
            install_on_threads_after(newest_thread);
        if (!na_settings.c_functions)
            return 0;
    }
    na_pyframe *frame = na_pyframe_of(object);
    const PyCodeObject *code = frame->f_code;
    bool is_skipped = NA_UNLIKELY(threads_with_entered) && take_skipped(frame);
    bool is_done = what == PyTrace_CALL
                       ? is_skipped || (NA_UNLIKELY(watcher) && has_range_already(frame)) ||
                             na_try_enter(code, frame, is_resumed(frame))
                   : what == PyTrace_RETURN ? na_try_leave(code, frame)
                   : what == PyTrace_C_CALL ? na_try_begin_call(code, argument)
                                            : na_try_end_call(code, argument);
    int status = is_done ? 0 : handle(frame, what, argument);
    if (NA_UNLIKELY(watcher) && what <= PyTrace_RETURN)
        watcher(frame, what == PyTrace_CALL);
    return status;
}

static PyObject *call_stand_in(PyObject *self, PyObject *arguments)
{
    PyObject *frame, *argument;
    const char *event;
    if (!PyArg_ParseTuple(arguments, "O!sO", &PyFrame_Type, &frame, &event, &argument))
        return NULL;
    PyThreadState *state = PyThreadState_Get();
    /* Another profiler may call the one it replaced, and expects to stay in place. */
    if (state->c_profileobj == stand_in) {
        was_displaced |= is_started;
        set_function(state, is_started);
    }
    if (!is_started)
        Py_RETURN_NONE;
    int what = !strcmp(event, "call")     ? PyTrace_CALL
               : !strcmp(event, "return") ? PyTrace_RETURN
               : !strcmp(event, "c_call") ? PyTrace_C_CALL
                                          : PyTrace_C_RETURN;
    if (state->tracing && on_event(self, (PyFrameObject *)frame, what, argument) < 0)
        return NULL;
    Py_RETURN_NONE;
}

bool na_setprofile_init(void)
{
    static PyMethodDef definition = {"nvtxauto_profile", call_stand_in, METH_VARARGS, NULL};
    interpreter = PyInterpreterState_Get();
    stand_in = PyCFunction_New(&definition, NULL);
    return stand_in != NULL;
}

bool na_setprofile_is_on(const PyThreadState *state)
{
    return state->c_profileobj == stand_in;
}

bool na_setprofile_start(na_setprofile_watcher new_watcher)
{
    is_started = true;
    watcher = new_watcher;
    watch_for_c_threads();
    install_on_threads_after(0);
    PyThreadState *state = PyInterpreterState_ThreadHead(interpreter);
    while (state && (!state->c_profilefunc || na_setprofile_is_on(state)))
        state = PyThreadState_Next(state);
    return !state;
}

void na_setprofile_reach_new_threads(void)
{
    if (is_started)
        install_on_threads_after(newest_thread);
}

void na_setprofile_stop(void)
{
    for (PyThreadState *state = is_started ? PyInterpreterState_ThreadHead(interpreter) : NULL;
         state; state = PyThreadState_Next(state))
        if (na_setprofile_is_on(state))
            set_function(state, false);
    is_started = false;
    watcher = NULL;
}

bool na_setprofile_take_displaced(void)
{
    bool is_any = was_displaced;
    was_displaced = false;
    for (PyThreadState *state = is_started ? PyInterpreterState_ThreadHead(interpreter) : NULL;
         state; state = PyThreadState_Next(state))
        is_any |=
            state->id <= newest_thread && na_runs_python(state) && !na_setprofile_is_on(state);
    return is_any;
}

void na_setprofile_skip_entry(const na_pyframe *frame)
{
    threads_with_entered += !entered;
    entered = frame;
}

#endif
