/* stack.h: opens and closes a thread's frames, and the ranges that go with them.
 *
 * Nothing here uses Python's API. The caller has checked that the thread is in the current
 * period, and works on its own thread. The inline functions are the quick path: each handles the
 * common cases, and otherwise returns false having changed nothing. */
#ifndef NA_STACK_H
#define NA_STACK_H

#include "hook/calls/thread.h"
#include "hook/delivery/tool.h"
#include "support/os/clock.h"
#include "support/facts.h"

#define NA_RESUMED_COLOR(color) ((color) ^ (NA_ALPHA_CALL ^ NA_ALPHA_RESUMED) << 24)

/* The quick path's count only feeds hints. Without the GIL it is sampled, so that cores do not
 * fight over the site. */
NA_INLINE void na_stack_count_call(na_hook_thread *thread, na_site *site)
{
#ifdef Py_GIL_DISABLED
    enum {
        STRIDE = 251
    };
    if (NA_UNLIKELY(++thread->unshared_calls == STRIDE)) {
        thread->unshared_calls = 0;
        site->calls += STRIDE;
    }
#else
    (void)thread;
    NA_POKE(site->calls, NA_PEEK(site->calls) + 1);
#endif
}

NA_INLINE void na_stack_copy_appearance(na_stack_frame *frame, const na_site *site, bool is_resumed)
{
    frame->domain = site->domain;
    frame->appearance = site->appearance;
    if (is_resumed)
        frame->appearance.color = NA_RESUMED_COLOR(site->appearance.color);
}

/* Whether the quick path may add a frame. */
NA_INLINE bool na_stack_is_open(const na_hook_thread *thread)
{
    return NA_LIKELY(thread->top != thread->last &&
                     (NA_HAS_MONITORING || thread->top->quick_route != NA_ADOPTED));
}

/* Whether the top frame is of this call. `pyframe` is NULL from 3.12 on. */
NA_INLINE bool na_stack_is_top(const na_hook_thread *thread, const void *key, const void *pyframe)
{
    return thread->top->key == key && (NA_HAS_MONITORING || thread->top->place == pyframe);
}

/* A frame whose exit was lost may have a site that is another's by now, hence the second check. */
NA_INLINE bool na_stack_is_line(const na_stack_frame *frame)
{
    return frame->key && frame->site->kind == NA_LINE && frame[-1].key == frame->key;
}

/* The caller has checked that the site's calls may take the quick path. */
NA_INLINE bool na_stack_try_push(na_hook_thread *thread, const void *key, const void *pyframe,
                                 na_site *site, bool is_resumed)
{
    na_stack_frame *parent = thread->top, *frame = parent + 1;
    if (!na_stack_is_open(thread))
        return false;
    uint8_t route = atomic_load_explicit(&site->route, memory_order_acquire), shows = site->shows;
    if (NA_UNLIKELY(!(parent->shows & site->origin))) {
        if (parent->shows & NA_ASK_CALLER ||
            !na_spent_try_add(&thread->spent, NA_PEEK(na_costs.silent)))
            return false;
        route = NA_SILENT;
        shows &= parent->shows;
        thread->counts.silent++;
    } else if (NA_UNLIKELY(!na_clock_is_counter)) { // NOLINT(bugprone-branch-clone)
        return false;
    } else if (route == NA_RECORDED) {
        uint32_t tag = NA_TAG(is_resumed ? NA_RECORD_RESUME : NA_RECORD_ENTER, site->recorder_id);
        if (!na_lane_try_append(thread->lane, tag, na_clock_counter()))
            return false;
        na_stack_count_call(thread, site);
    } else if (route == NA_BATCHED) {
        na_stack_copy_appearance(frame, site, is_resumed);
        frame->start = na_clock_counter();
        na_stack_count_call(thread, site);
    } else {
        return false;
    }
    frame->key = key;
    if (!NA_HAS_MONITORING)
        frame->place = pyframe;
    frame->site = site;
    frame->shows = shows;
    frame->route = frame->quick_route = route;
    thread->top = frame;
    return true;
}

NA_INLINE bool na_stack_try_pop(na_hook_thread *thread)
{
    na_stack_frame *frame = thread->top;
    if (NA_LIKELY(frame->quick_route == NA_RECORDED)) {
        if (!na_lane_try_append(thread->lane, NA_TAG(NA_RECORD_EXIT, 0), na_clock_counter()))
            return false;
    } else if (frame->quick_route == NA_BATCHED) {
        na_batched_range range = {frame->start, na_clock_counter(), frame->appearance};
        if (NA_UNLIKELY(range.end - range.start > na_settings.millisecond) ||
            !na_batches_try_add(&thread->batches, frame->domain, range))
            return false;
    } else if (frame->quick_route != NA_SILENT) {
        return false;
    }
    thread->top = frame - 1;
    return true;
}

void na_stack_flush_batches(na_hook_thread *thread);

NA_INLINE void na_stack_send_push(na_hook_thread *thread, na_stack_frame *frame)
{
    /* A thread may block for long inside a live range, so what it has batched is sent first. */
    if (thread->batches.held_in)
        na_stack_flush_batches(thread);
    thread->counts.live++;
    uint64_t sample = na_spent_begin_sample(&thread->spent);
    na_tool.nvtx.push(na_domains[frame->domain].handle,
                      &(nvtxEventAttributes_t){
                          .version = NVTX_VERSION,
                          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                          .category = frame->appearance.category,
                          .colorType = NVTX_COLOR_ARGB,
                          .color = frame->appearance.color,
                          .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                          .message.registered = frame->appearance.message,
                      });
    na_thread_end_sample(thread, sample);
}

NA_INLINE void na_stack_send_pop(na_hook_thread *thread, const na_stack_frame *frame)
{
    uint64_t sample = na_spent_begin_sample(&thread->spent);
    na_tool.nvtx.pop(na_domains[frame->domain].handle);
    na_thread_end_sample(thread, sample);
}

NA_INLINE bool na_stack_try_push_live(na_hook_thread *thread, const void *key, const void *pyframe,
                                      na_site *site, bool is_resumed)
{
    if (site->route != NA_LIVE || na_settings.batches || !na_stack_is_open(thread) ||
        !(thread->top->shows & site->origin))
        return false;
    na_stack_frame *frame = ++thread->top;
    frame->key = key;
    if (!NA_HAS_MONITORING)
        frame->place = pyframe;
    frame->site = site;
    frame->shows = site->shows;
    frame->route = frame->quick_route = NA_LIVE;
    na_stack_count_call(thread, site);
    na_stack_copy_appearance(frame, site, is_resumed);
    na_stack_send_push(thread, frame);
    return true;
}

NA_INLINE bool na_stack_try_pop_live(na_hook_thread *thread, const void *key, const void *pyframe)
{
    const na_stack_frame *frame = thread->top;
    if (!na_stack_is_top(thread, key, pyframe) || frame->quick_route != NA_LIVE ||
        na_settings.batches)
        return false;
    thread->top--;
    na_stack_send_pop(thread, frame);
    return true;
}

/* `may_show` is false when the frames around the call hide it. */
void na_stack_push(na_hook_thread *thread, const void *key, na_site *site, const void *place,
                   bool is_resumed, bool may_show);

/* The same for a call or line of a snapshot. It counts nothing and begins no range: if it shows,
 * its route is NA_RUNNING, and the caller states it. `thread` may be a stand-in for another one. */
void na_stack_push_running(na_hook_thread *thread, const void *key, na_site *site,
                           const void *place, bool may_show);

/* Closes the innermost frame of `key`, if there is one, and any above it whose exits were lost.
 * Unless `pyframe` is NULL, it must be of that very call. Returns whether there was one. */
bool na_stack_pop(na_hook_thread *thread, const void *key, const void *pyframe);

/* The top frame is a function's for the first, and its line's for the second. */
void na_stack_push_line(na_hook_thread *thread, na_site *site, bool is_resumed);
void na_stack_pop_line(na_hook_thread *thread);

/* Ends the range of a frame, or with `is_over` gives it a new one as a resumption. No frame above
 * it may have a range, and no event may come between the two. */
void na_stack_interrupt(na_hook_thread *thread, na_stack_frame *frame, bool is_over);

/* Closes the top frame, whose exit was lost. */
void na_stack_abandon_top(na_hook_thread *thread);

/* Ends the ranges of all frames and sets them aside under `leaving`, then takes back those set
 * aside under `arriving` and gives each a range as a resumption. */
void na_stack_switch(na_hook_thread *thread, uintptr_t leaving, uintptr_t arriving);

#endif
