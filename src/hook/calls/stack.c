#include "hook/calls/stack.h"

#include "hook/delivery/facts.h"

/* A function moves to batches after this many calls in a row that took under a tenth of a
 * millisecond. For longer calls, a live range adds about one percent at most. */
enum {
    STREAK = 32,
    SHORT_PER_MILLISECOND = 10
};

typedef struct {
    size_t count;
    bool is_in_line;
    na_stack_frame frames[];
} parked_stack;

/* Whether live and silent calls are timed too. */
static bool needs_durations(const na_stack_frame *frame)
{
    return na_settings.budget > 0 || (frame->route == NA_LIVE && na_settings.batches);
}

/* The recorder writes out a full buffer here. */
NA_COLD static void record_slowly(na_hook_thread *thread, uint32_t tag, uint64_t ticks)
{
    if (thread->lane == &na_rehearsal_lane)
        return;
    uint64_t start = na_clock_monotonic_ns();
    na_tool.recorder->append(thread->lane, tag, ticks);
    na_thread_charge_since(thread, start);
}

NA_INLINE void record(na_hook_thread *thread, uint32_t tag, uint64_t ticks)
{
    if (!na_lane_try_append(thread->lane, tag, ticks))
        record_slowly(thread, tag, ticks);
}

void na_stack_flush_batches(na_hook_thread *thread)
{
    uint64_t start = na_clock_monotonic_ns();
    na_batches_flush(&thread->batches);
    na_thread_charge_since(thread, start);
}

static void add_to_batch(na_hook_thread *thread, uint8_t domain, na_batched_range range)
{
    if (na_batches_try_add(&thread->batches, domain, range))
        return;
    uint64_t start = na_clock_monotonic_ns();
    na_batches_add(&thread->batches, domain, range, na_settings.millisecond);
    na_thread_charge_since(thread, start);
}

static void begin_range(na_hook_thread *thread, na_stack_frame *frame, bool is_resumed)
{
    const na_site *site = frame->site;
    if (frame->route == NA_RECORDED) {
        frame->tag = NA_TAG(is_resumed ? NA_RECORD_RESUME : NA_RECORD_ENTER, site->recorder_id);
        frame->start = na_clock_ticks();
        record(thread, frame->tag, frame->start);
        return;
    }
    if (frame->route != NA_SILENT)
        na_stack_copy_appearance(frame, site, is_resumed);
    if (frame->route == NA_LIVE)
        na_stack_send_push(thread, frame);
    if (frame->route == NA_BATCHED || needs_durations(frame))
        frame->start = na_clock_ticks();
}

/* Returns the time of the end, where it is needed. */
static uint64_t end_range(na_hook_thread *thread, const na_stack_frame *frame)
{
    bool is_timed = frame->route >= NA_BATCHED || needs_durations(frame);
    uint64_t end = is_timed ? na_clock_ticks() : 0;
    if (frame->route == NA_LIVE) {
        /* The batch goes first, in case this pop is what ends a capture. */
        if (thread->batches.held_in)
            na_stack_flush_batches(thread);
        na_stack_send_pop(thread, frame);
    } else if (frame->route == NA_SILENT) {
        return end;
    } else if (na_settings.min_ticks && end - frame->start < na_settings.min_ticks) {
        thread->counts.too_short++;
        if (frame->route == NA_RECORDED &&
            !na_lane_try_retract(thread->lane, frame->tag, frame->start))
            record(thread, NA_TAG(NA_RECORD_DISCARD, 0), end);
        na_spent_add(&thread->spent, NA_PEEK(na_costs.call));
    } else if (frame->route == NA_RECORDED) {
        record(thread, NA_TAG(NA_RECORD_EXIT, 0), end);
    } else if (NA_UNLIKELY(frame->route == NA_RUNNING)) {
        na_fact_returned(frame->tag);
    } else {
        add_to_batch(thread, frame->domain,
                     (na_batched_range){frame->start, end, frame->appearance});
    }
    return end;
}

NA_INLINE uint8_t choose_route(na_hook_thread *thread, na_site *site)
{
    if (site->route == NA_UNANNOUNCED) {
        uint64_t start = na_clock_monotonic_ns();
        na_site_announce(site);
        na_spent_add_since(&thread->spent, start);
    }
    uint8_t route = site->route;
    if (route == NA_BATCHED && !thread->may_batch)
        return NA_LIVE;
    return route == NA_HIDDEN ? NA_SILENT : route;
}

/* Only the first range of a call is part of a snapshot. */
static void resume_range(na_hook_thread *thread, na_stack_frame *frame)
{
    if (frame->route == NA_RUNNING) {
        frame->route = choose_route(thread, frame->site);
        frame->quick_route = frame->quick_route == NA_ADOPTED ? NA_ADOPTED : NA_HIDDEN;
    }
    begin_range(thread, frame, true);
}

/* Returns the origins that show beneath a call without a range. If the program itself is excluded,
 * those are the ones that would show had no launcher of ours run it. */
NA_INLINE uint8_t shown_beneath_silent(const na_hook_thread *thread, const na_site *site,
                                       uint8_t around)
{
    uint8_t at_root = thread->root->shows;
    bool begins_program = site->is_program && site->shows == NA_ANY_ORIGIN &&
                          (around == at_root || around == (at_root & NA_BENEATH_LAUNCHER));
    return begins_program ? at_root : site->shows & around;
}

NA_INLINE void count_call(na_hook_thread *thread, const na_stack_frame *frame, na_site *site)
{
    if (frame->route == NA_SILENT) {
        thread->counts.silent++;
        na_spent_add(&thread->spent, NA_PEEK(na_costs.silent));
    } else if (na_settings.budget > 0) {
        na_count_exactly(&site->calls, 1); /* exactly, since muting reports it */
    } else {
        na_stack_count_call(thread, site);
    }
}

/* Returns the new frame, which has no range yet, or NULL. */
NA_INLINE na_stack_frame *add_frame(na_hook_thread *thread, const void *key, na_site *site,
                                    const void *place, bool may_show, bool is_counted)
{
    if (thread->top == thread->last && !na_thread_grow(thread)) {
        na_fact_dropped("memory", 1);
        return NULL;
    }
    if (is_counted && na_settings.budget > 0 && !na_budget_admit(site))
        return NULL;
    const na_stack_frame *parent = thread->top;
    na_stack_frame *frame = ++thread->top;
    frame->key = key;
    frame->site = site;
    frame->place = place;
    frame->route = may_show ? choose_route(thread, site) : NA_SILENT;
    frame->quick_route = site->is_quick && na_clock_is_counter ? frame->route : NA_HIDDEN;
    frame->shows = site->shows;
    if (frame->route == NA_SILENT)
        frame->shows = shown_beneath_silent(thread, site, parent->shows);
    if (is_counted)
        count_call(thread, frame, site);
    if (na_settings.max_depth) {
        frame->depth = parent->depth + (frame->route != NA_SILENT);
        if (frame->depth >= na_settings.max_depth)
            frame->shows = 0;
    }
    return frame;
}

void na_stack_push(na_hook_thread *thread, const void *key, na_site *site, const void *place,
                   bool is_resumed, bool may_show)
{
    na_stack_frame *frame = add_frame(thread, key, site, place, may_show, true);
    if (frame)
        begin_range(thread, frame, is_resumed);
}

void na_stack_push_running(na_hook_thread *thread, const void *key, na_site *site,
                           const void *place, bool may_show)
{
    na_stack_frame *frame = add_frame(thread, key, site, place, may_show, false);
    if (!frame)
        return;
    frame->start = 0; /* it is too long for --min-duration or the budget to drop */
    if (frame->route != NA_SILENT)
        frame->route = frame->quick_route = NA_RUNNING;
}

/* A muted function that never leaves the stack, as in one deep recursion, would go on costing a
 * callback per call. So its open calls end here, and those above them go on as resumptions. */
NA_COLD static void drop_open_frames(na_hook_thread *thread, na_site *site)
{
    int64_t count = 0;
    na_stack_frame *lowest = NULL;
    for (na_stack_frame *frame = thread->top; frame != thread->root; frame--) {
        if (frame->site == site) {
            count++;
            lowest = frame;
        }
    }
    if (!lowest || !na_budget_hide(site, count))
        return;
    na_stack_frame *old_top = thread->top;
    for (; thread->top >= lowest; thread->top--)
        end_range(thread, thread->top);
    for (const na_stack_frame *frame = lowest; frame <= old_top; frame++) {
        if (frame->site != site) {
            *++thread->top = *frame;
            resume_range(thread, thread->top);
        }
    }
}

/* Leaves the route alone if another thread has changed it, as muting does. */
static void reroute(na_site *site, uint8_t from, uint8_t to)
{
    atomic_compare_exchange_strong(&site->route, &from, to);
}

/* Moves a function to batches once it proves hot and short, and back after a long call. */
static void adapt_route(na_site *site, uint64_t duration)
{
    if (NA_PEEK(site->route) == NA_BATCHED) {
        if (duration > na_settings.millisecond)
            reroute(site, NA_BATCHED, NA_LIVE);
        return;
    }
    bool is_short = duration < na_settings.millisecond / SHORT_PER_MILLISECOND;
    uint32_t streak = is_short ? NA_PEEK(site->short_streak) + 1 : 0;
    NA_POKE(site->short_streak, streak % STREAK);
    if (streak == STREAK && na_batches_are_taken(&na_domains[site->domain]))
        reroute(site, NA_LIVE, NA_BATCHED);
}

/* Returns a muted function whose open frames should be dropped now, or NULL. */
static na_site *pop_top(na_hook_thread *thread)
{
    const na_stack_frame *frame = thread->top--;
    uint64_t end = end_range(thread, frame);
    if (na_settings.batches && (frame->route == NA_LIVE || frame->route == NA_BATCHED))
        adapt_route(frame->site, end - frame->start);
    if (na_settings.budget > 0 &&
        na_budget_charge(&thread->spending, frame->site, frame->start, end))
        return frame->site;
    return NULL;
}

/* Its code may be gone, and its site with it, so only the range is closed. */
void na_stack_abandon_top(na_hook_thread *thread)
{
    end_range(thread, thread->top--);
}

bool na_stack_pop(na_hook_thread *thread, const void *key, const void *pyframe)
{
    const na_stack_frame *frame = thread->top;
    while (frame != thread->root && (frame->key != key || (pyframe && frame->place != pyframe)))
        frame--;
    if (frame == thread->root)
        return false;
    while (thread->top != frame)
        na_stack_abandon_top(thread);
    if (NA_UNLIKELY(na_settings.has_lines) && na_stack_is_line(frame))
        pop_top(thread);
    na_site *muted = pop_top(thread);
    if (NA_UNLIKELY(muted))
        drop_open_frames(thread, muted);
    return true;
}

void na_stack_push_line(na_hook_thread *thread, na_site *site, bool is_resumed)
{
    ptrdiff_t height = thread->top - thread->root;
    bool is_adopted = thread->top->quick_route == NA_ADOPTED;
    na_stack_push(thread, thread->top->key, site, thread->top->place, is_resumed, true);
    if (is_adopted && thread->top - thread->root > height)
        thread->top->quick_route = NA_ADOPTED;
    na_spent_add(&thread->spent, NA_PEEK(na_costs.line));
}

void na_stack_pop_line(na_hook_thread *thread)
{
    pop_top(thread);
}

void na_stack_interrupt(na_hook_thread *thread, na_stack_frame *frame, bool is_over)
{
    if (is_over)
        resume_range(thread, frame);
    else
        end_range(thread, frame);
}

/* A greenlet that was freed without unwinding leaves frames of code that may be gone. */
static bool is_still_valid(const na_stack_frame *frame, const na_stack_frame *beneath)
{
    if (frame->site->kind == NA_LINE)
        return beneath->key == frame->key && beneath->site->first_line_key;
    return frame->site->kind == NA_LAYER ? na_site_find(frame->key) != NULL
                                         : frame->site->key == frame->key;
}

/* Whether a line may go on without an event for the return to it, which calls of C functions and
 * those that began before the period lack. */
static bool waits_in_line(const na_hook_thread *thread)
{
    const na_stack_frame *frame = thread->top;
    while (frame != thread->root && !na_stack_is_line(frame) &&
           (frame->quick_route == NA_ADOPTED || frame->site->kind == NA_C_FUNCTION ||
            frame->site->kind == NA_TRANSIENT_C_FUNCTION))
        frame--;
    return na_stack_is_line(frame);
}

static void park(na_hook_thread *thread, uintptr_t name)
{
    size_t count = (size_t)(thread->top - thread->root);
    parked_stack *stack = count ? malloc(sizeof *stack + count * sizeof(na_stack_frame)) : NULL;
    if (stack) {
        stack->count = count;
        memcpy(stack->frames, thread->root + 1, count * sizeof(na_stack_frame));
        stack->is_in_line = na_settings.has_lines && waits_in_line(thread);
        if (na_map_put(&thread->parked, name, (uintptr_t)stack))
            thread->parked_in_lines += stack->is_in_line;
        else
            free(stack);
    }
    while (thread->top != thread->root)
        end_range(thread, thread->top--);
}

void na_stack_switch(na_hook_thread *thread, uintptr_t leaving, uintptr_t arriving)
{
    park(thread, leaving);
    parked_stack *stack = na_map_pointer(na_map_remove(&thread->parked, arriving));
    thread->parked_in_lines -= stack && stack->is_in_line;
    /* It fits, since it was on this stack before. */
    for (size_t at = 0; stack && at < stack->count; at++) {
        const na_stack_frame *frame = &stack->frames[at];
        if (is_still_valid(frame, thread->top)) {
            *++thread->top = *frame;
            resume_range(thread, thread->top);
        }
    }
    free(stack);
}
