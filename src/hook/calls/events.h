/* events.h: what a backend calls when the interpreter enters or leaves a function.
 *
 * A backend first tries the inline quick path, which neither locks nor calls anything, and falls
 * back on the general one. Nothing here fails. No exception may be set at a call of the general
 * path, and none is set after it, except with NA_RAISE. */
#ifndef NA_EVENTS_H
#define NA_EVENTS_H

#include "hook/functions/lookup.h"
#include "hook/calls/context.h"
#include "hook/calls/stack.h"
#include "hook/calls/windows.h"

typedef enum {
    NA_KEEP,
    NA_SWITCH_OFF, /* this event is of no use at this place in the code, until the next start */
    NA_RAISE, /* the event is handled, and the exception that is set must reach the program now */
} na_advice;

/* False when nothing is traced, watched or unsent, so that a backend can remove itself. */
bool na_events_are_wanted(void);

NA_INLINE bool na_is_current(const na_hook_thread *thread)
{
    return NA_LIKELY(thread->token == NA_PEEK(na_state.token));
}

/* In all below, `frame` runs `code`. It is NULL from 3.12 on, which means the current frame. */

/* A coroutine's range may be the first of another task. A backend that has the thread's `state` at
 * hand can rule that out at once. The others pass NULL. */
NA_INLINE bool na_is_in_known_task(const na_hook_thread *thread, const na_site *site,
                                   const PyThreadState *state)
{
    return state && site->is_quick && site->kind == NA_COROUTINE &&
           state->context_ver == thread->task_version;
}

NA_INLINE bool na_try_enter_site(na_hook_thread *thread, const PyThreadState *state, na_site *site,
                                 const void *code, const na_pyframe *frame, bool is_resumed)
{
    return na_is_current(thread) &&
           (NA_LIKELY(site->enters_quickly) || na_is_in_known_task(thread, site, state)) &&
           na_stack_try_push(thread, code, frame, site, is_resumed);
}

NA_INLINE bool na_try_enter(const void *code, const na_pyframe *frame, bool is_resumed)
{
    na_site *site = na_site_find(code);
    return NA_LIKELY(site) &&
           na_try_enter_site(na_this_thread, NULL, site, code, frame, is_resumed);
}

NA_INLINE bool na_try_leave(const void *code, const na_pyframe *frame)
{
    na_hook_thread *thread = na_this_thread;
    return na_is_current(thread) && NA_LIKELY(na_stack_is_top(thread, code, frame)) &&
           na_stack_try_pop(thread);
}

/* For coroutines while their task goes on, and for live ranges where nothing is batched. These make
 * calls, so they stay out of the callbacks proper, which would have to save registers every time.
 */
NA_INLINE bool na_try_enter_further(const void *code, const na_pyframe *frame, bool is_resumed)
{
    na_hook_thread *thread = na_this_thread;
    na_site *site = na_is_current(thread) ? na_site_find(code) : NULL;
    if (!site || site->enters_quickly)
        return site && na_stack_try_push_live(thread, code, frame, site, is_resumed);
    return site->is_quick && site->kind == NA_COROUTINE &&
           (!(thread->top->shows & site->origin) || na_context_try_follow_task(thread)) &&
           (na_stack_try_push(thread, code, frame, site, is_resumed) ||
            na_stack_try_push_live(thread, code, frame, site, is_resumed));
}

NA_INLINE bool na_try_leave_further(const void *code, const na_pyframe *frame)
{
    na_hook_thread *thread = na_this_thread;
    return na_is_current(thread) && na_stack_try_pop_live(thread, code, frame);
}

NA_INLINE bool na_is_hidden(const na_site *site)
{
    return NA_PEEK(site->route) == NA_HIDDEN && site->kind <= NA_COROUTINE &&
           !na_site_is_watched(site) && !site->is_compiled;
}

/* For a backend that cannot switch events off. True if a call needs no more handling, at its entry
 * or at its exit: its function is hidden, or no window that is awaited counts it. */
NA_INLINE bool na_try_pass(na_hook_thread *thread, const na_site *site)
{
    if (na_is_current(thread))
        return na_is_hidden(site) && na_spent_try_add(&thread->spent, NA_PEEK(na_costs.hidden));
    return !NA_PEEK(na_state.period) && !thread->period && !site->windows &&
           site->kind <= NA_COROUTINE && na_windows_are_pending();
}

/* The same, where the exit is reported all the same. */
NA_INLINE bool na_try_pass_code(const void *code, bool is_entry)
{
    na_hook_thread *thread = na_this_thread;
    const na_site *site = na_site_find(code);
    if (!site || is_entry)
        return site && na_try_pass(thread, site);
    return na_is_current(thread) && na_is_hidden(site) && thread->top->key != code;
}

/* `code` calls `callable`, which may be anything. */
NA_INLINE bool na_try_begin_call(const void *code, PyObject *callable)
{
    na_hook_thread *thread = na_this_thread;
    if (!na_is_current(thread) || thread->top->key != code || thread->top->quick_route == NA_HIDDEN)
        return false;
    const PyMethodDef *definition = na_definition_of(callable);
    if (!definition)
        return true;
    na_site *site = na_site_find(definition);
    if (!site || !site->enters_quickly || !na_stack_try_push(thread, definition, NULL, site, false))
        return false;
    thread->top->place = code;
    return true;
}

NA_INLINE bool na_try_end_call(const void *code, PyObject *callable)
{
    na_hook_thread *thread = na_this_thread;
    if (!na_is_current(thread))
        return false;
    const PyMethodDef *definition = na_definition_of(callable);
    return !definition || thread->top->key != definition || thread->top->place != code ||
           na_stack_try_pop(thread);
}

/* Returns the calling thread, up to date, or NULL if nothing is traced. */
na_hook_thread *na_thread_in_period(void);

/* The same, but it only joins the period, and leaves the rest to its next event. */
na_hook_thread *na_thread_join(void);

na_advice na_enter(PyObject *code, na_pyframe *frame, bool is_resumed);
na_advice na_leave(PyObject *code, na_pyframe *frame, bool is_suspended);

/* The current frame runs `code`. */
na_advice na_begin_call(PyObject *code, PyObject *callable);
void na_end_call(PyObject *code, PyObject *callable);

/* Gives the function that has just left a frame again, as a resumption, so that a second exit does
 * not close the frame of an outer call. Keeps the current exception. */
void na_reenter(PyObject *code);

/* For an exit whose entry may not have been reported. If a caller of the same function would be
 * closed in its place, this gives the call a frame as na_reenter does. */
void na_make_up_for_entry(PyObject *code);

void na_collect(int generation, bool begins);

/* The layer whose range takes the place of this call of `Module.__call__`, or else `call`. */
na_site *na_events_lookup_layer(na_hook_thread *thread, na_site *call, na_pyframe *frame);

#endif
