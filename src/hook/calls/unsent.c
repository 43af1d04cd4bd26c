#include "hook/calls/unsent.h"

#include "hook/delivery/facts.h"
#include "support/os/clock.h"

static const char guard_name[] = "nvtxauto.thread";

static void send_ranges(na_hook_thread *thread)
{
    for (const na_stack_frame *frame = thread->top; frame != thread->root; frame--) {
        if (frame->route == NA_LIVE) {
            na_batches_flush(&thread->batches);
            na_tool.nvtx.pop(na_domains[frame->domain].handle);
        } else if (frame->route == NA_BATCHED && !thread->has_given_up) {
            na_batches_add(&thread->batches, frame->domain,
                           (na_batched_range){frame->start, na_clock_ticks(), frame->appearance},
                           na_settings.millisecond);
        }
    }
    na_batches_flush(&thread->batches);
}

void na_unsent_send(na_hook_thread *thread)
{
    na_hook_lock();
    if (thread->has_given_up)
        na_batches_discard(&thread->batches);
    if (thread->handles == na_tool.handles)
        send_ranges(thread);
    na_batches_discard(&thread->batches);
    na_threads_with_unsent -= thread->has_unsent;
    thread->has_unsent = thread->has_given_up = false;
    thread->top = thread->root;
    thread->period = thread->token = 0;
    na_hook_unlock();
    na_thread_drop_parked(thread);
}

static uint64_t count_frames(const na_hook_thread *thread, na_route route)
{
    uint64_t count = 0;
    for (const na_stack_frame *frame = thread->top; frame != thread->root; frame--)
        count += frame->route == route;
    return count;
}

void na_unsent_mark_threads(void)
{
    for (na_hook_thread *thread = na_threads; thread; thread = thread->next) {
        if (!thread->has_unsent && (thread->batches.held_in || count_frames(thread, NA_LIVE) ||
                                    count_frames(thread, NA_BATCHED))) {
            thread->has_unsent = true;
            na_threads_with_unsent++;
        }
    }
}

bool na_unsent_includes(const void *key)
{
    bool awaits = false;
    na_hook_lock();
    for (const na_hook_thread *thread = na_threads; thread && !awaits; thread = thread->next)
        if (thread->has_unsent)
            for (const na_stack_frame *frame = thread->top; frame != thread->root; frame--)
                awaits |= frame->key == key;
    na_hook_unlock();
    return awaits;
}

uint64_t na_unsent_count_batched(bool gives_up)
{
    uint64_t held = 0;
    na_hook_lock();
    for (na_hook_thread *thread = na_threads; thread; thread = thread->next) {
        if (thread->has_unsent && !thread->has_given_up) {
            held += na_batches_count(&thread->batches) + count_frames(thread, NA_BATCHED);
            thread->has_given_up = gives_up;
        }
    }
    if (gives_up) {
        na_fact_dropped("held", held + na_lost_with_threads);
        na_lost_with_threads = 0;
    }
    na_hook_unlock();
    return held;
}

/* Runs when Python clears the thread's dictionary. After a fork and at shutdown another thread does
 * that, which cannot send this one's ranges. */
static void on_thread_end(PyObject *guard)
{
    na_hook_thread *thread = na_this_thread;
    if (PyCapsule_GetPointer(guard, guard_name) != thread)
        return;
    if (thread->period && thread->period != na_state.period)
        na_unsent_send(thread);
    else
        na_batches_flush(&thread->batches);
    thread->may_batch = false;
    thread->token = 0;
}

void na_unsent_send_at_thread_end(na_hook_thread *thread)
{
    uint64_t state = PyThreadState_GetID(PyThreadState_Get());
    if (thread->guarded_state == state)
        return;
    thread->guarded_state = state;
    PyObject *storage = PyThreadState_GetDict();
    PyObject *guard = storage ? PyCapsule_New(thread, guard_name, on_thread_end) : NULL;
    bool is_guarded = guard && PyDict_SetItemString(storage, guard_name, guard) == 0;
    Py_XDECREF(guard);
    PyErr_Clear();
    thread->may_batch = is_guarded;
}
