#include "hook/calls/lines.h"

#include "hook/calls/events.h"

void (*na_lines_follow_running)(PyObject *code);

/* Returns the frame of this call, if it is the innermost and its lines may show. */
NA_INLINE const na_stack_frame *frame_of_call(const na_hook_thread *thread, const void *code,
                                              const na_pyframe *frame)
{
    if (!na_stack_is_top(thread, code, frame))
        return NULL;
    const na_stack_frame *call = thread->top - na_stack_is_line(thread->top);
    bool has_room = !na_settings.max_depth || call->depth < na_settings.max_depth;
    return call->site->first_line_key && call->route != NA_SILENT && has_room ? call : NULL;
}

/* A rehearsal's lines must leave nothing in the trace, so they have sites outside the table. */
NA_COLD static na_site *rehearsed_line(int line)
{
    static na_site sites[2] = {{.kind = NA_LINE, .route = NA_RECORDED, .is_excluded = true},
                               {.kind = NA_LINE, .route = NA_RECORDED, .is_excluded = true}};
    return &sites[line & 1];
}

NA_COLD static na_site *add_line(na_hook_thread *thread, const na_site *function, PyObject *code,
                                 na_pyframe *frame, int line)
{
    uint64_t token = na_state.token, start = na_clock_monotonic_ns();
    na_site *site = na_lookup_new_line(function, code, frame, line);
    if (token == na_state.token)
        na_spent_add_since(&thread->spent, start);
    return site;
}

NA_INLINE na_site *lookup(na_hook_thread *thread, PyObject *code, na_pyframe *frame, int line,
                          const na_site *function)
{
    na_site *site = na_site_find(na_site_key_of_line(function, line));
    if (NA_LIKELY(site))
        return site;
    return function->is_nvtxauto ? rehearsed_line(line)
                                 : add_line(thread, function, code, frame, line);
}

na_site *na_lines_lookup(na_hook_thread *thread, PyObject *code, na_pyframe *frame, int line)
{
    const na_stack_frame *call = line > 0 ? frame_of_call(thread, code, frame) : NULL;
    return call ? lookup(thread, code, frame, line, call->site) : NULL;
}

void na_lines_begin(PyObject *code, na_pyframe *frame, int line, bool is_resumed)
{
    na_hook_thread *thread = na_this_thread;
    na_site *site = NULL;
    uint64_t token;
    do {
        token = na_state.token;
        if (thread->token != token || !NA_HAS_MONITORING)
            thread = na_thread_in_period();
        if (!thread)
            return;
        if (token != na_state.token)
            continue;
        /* Valid only until a line is added: that may run a finalizer, which may move the stack. */
        const na_stack_frame *call = line > 0 ? frame_of_call(thread, code, frame) : NULL;
        if (!call)
            return;
        site = lookup(thread, code, frame, line, call->site);
    } while (token != na_state.token);
    /* Versions differ in whether they report a line again, as in each turn of a comprehension. */
    if (thread->top->site == site)
        return;
    if (na_stack_is_line(thread->top))
        na_stack_pop_line(thread);
    if (site)
        na_stack_push_line(thread, site, is_resumed);
}

void na_lines_end(PyObject *code, const na_pyframe *frame)
{
    na_hook_thread *thread = na_this_thread;
    if (thread->period && thread->period == na_state.period &&
        na_stack_is_top(thread, code, frame) && na_stack_is_line(thread->top))
        na_stack_pop_line(thread);
}

bool na_lines_may_return_unseen(void)
{
    const na_hook_thread *thread = na_this_thread;
    if (!thread->period || thread->period != na_state.period)
        return false;
    for (const na_stack_frame *frame = thread->top; frame->quick_route == NA_ADOPTED; frame--)
        if (frame->site->first_line_key)
            return true;
    return false;
}

/* Returns the frame of the line that calls nvtxauto now, or NULL. In a hidden function that lies
 * between them, a manual range is that function's, and so begins and ends within the line. */
static na_stack_frame *calling_line(void)
{
    PyFrameObject *running = PyEval_GetFrame();
    const PyCodeObject *code = running ? PyFrame_GetCode(running) : NULL;
    Py_XDECREF(code); /* the frame holds it */
    na_hook_thread *thread = na_this_thread;
    if (!thread->period || thread->period != na_state.period)
        return NULL;
    na_stack_frame *frame = thread->top;
    while (frame != thread->root && frame->route == NA_SILENT)
        frame--;
    if (!na_stack_is_line(frame))
        return NULL;
    return (frame == thread->top ? frame->key == code : frame[1].site->is_nvtxauto) ? frame : NULL;
}

void na_lines_interrupt(bool is_over)
{
    na_stack_frame *line = calling_line();
    if (line)
        na_stack_interrupt(na_this_thread, line, is_over);
}
