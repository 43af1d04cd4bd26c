/* thread.h: what the hook keeps for each thread, and the list of them.
 *
 * Only its own thread writes a na_hook_thread during a period. Between periods others may read one,
 * and write where a field says so, under na_hook_lock. */
#ifndef NA_THREAD_H
#define NA_THREAD_H

#include "hook/functions/budget.h" /* Python.h comes before any system header */

#include "hook/delivery/spent.h"
#include "support/map.h"

/* A bit of `shows`, in the frame of a thread's root or of an excluded program. A call beneath that
 * frame shows if the Python function that made it is the user's own. */
enum {
    NA_ASK_CALLER = 8
};

/* A call that has begun and not ended. Hidden functions have none. */
typedef struct {
    const void *key;
    uint8_t shows; /* the origins that show beneath it */
    uint8_t route;
    /* `route` if the quick path may close it, else NA_HIDDEN. It is NA_ADOPTED if the call began
     * before the period, so that its exit may never be reported. */
    uint8_t quick_route;
    uint8_t domain;
    uint32_t depth; /* shown frames down to this one; kept only under a bound on depth */
    na_site *site;
    /* The code that called a C function. Before 3.12, the na_pyframe of a Python function. */
    const void *place;
    uint64_t start;           /* ticks; kept only where something needs the duration */
    na_appearance appearance; /* of a batched range, which may end after its site is gone */
    uint32_t tag;             /* of a recorded range's entry; for NA_RUNNING, its level */
} na_stack_frame;

typedef struct {
    uint64_t silent, live, too_short;
    uint64_t spent_ns; /* what na_spent has gathered; added when the counts are taken */
} na_call_counts;

typedef struct na_hook_thread {
    uint64_t token;
    na_stack_frame *top, *last; /* `last` is the last that fits */
    na_lane *lane;
    na_call_counts counts; /* other threads read and reset this and the next */
    na_spent spent;
    uint32_t unshared_calls;
    na_stack_frame *root; /* stands for no call, and has no key */
    uint64_t period;
    uint32_t handles; /* the na_tool.handles of that period */
    na_spending spending;

    bool lacks_running; /* it has yet to adopt its calls of a snapshot; see running.h */
    bool has_unsent;    /* see unsent.h; others set it */
    bool has_given_up;  /* its batched ranges were counted as dropped; others set it */
    bool may_batch;
    uint64_t guarded_state; /* the Python thread state whose end will flush it */

    uint32_t naming_tries; /* left */
    uint64_t task_version, greenlet_version;
    uint64_t task_hash;
    PyObject *loop; /* borrowed, and valid while the thread's dictionary has that version */
    uint64_t loop_version;
    uintptr_t greenlet;
    na_map parked;          /* the frames of other greenlets, each a block from malloc */
    size_t parked_in_lines; /* those of them that may go on in a line unannounced */

    struct na_hook_thread *next, **link;
    na_batches batches;
} na_hook_thread;

/* Never NULL: until a thread has its own, it points to one that is in no period. */
extern NA_LOCAL _Thread_local na_hook_thread *na_this_thread;

/* These need na_hook_lock. */
extern NA_LOCAL na_hook_thread *na_threads;
extern NA_LOCAL uint64_t na_lost_with_threads; /* batched ranges lost when threads ended */

extern NA_LOCAL _Atomic size_t na_threads_with_unsent;

/* What a thread writes to in a rehearsal. It belongs to no recorder. */
extern NA_LOCAL na_lane na_rehearsal_lane;

bool na_threads_init(void);

/* Accounts for time in the tool, which a budget counts too. These are as in spent.h. */
NA_INLINE void na_thread_charge_since(na_hook_thread *thread, uint64_t start_ns)
{
    thread->spending.further += na_spent_add_since(&thread->spent, start_ns);
}

NA_INLINE void na_thread_end_sample(na_hook_thread *thread, uint64_t start_ns)
{
    if (NA_UNLIKELY(start_ns))
        thread->spending.further += na_spent_end_sample(&thread->spent, start_ns);
}

/* Returns the calling thread's own, or NULL when memory runs out. */
na_hook_thread *na_thread_get(void);

/* Makes room for one more frame. Returns false when memory runs out. */
bool na_thread_grow(na_hook_thread *thread);

void na_thread_drop_parked(na_hook_thread *thread);

/* Returns the counts of all threads since the last call. Needs na_hook_lock, between periods. */
na_call_counts na_threads_take_counts(void);

void na_threads_after_fork(void);

#endif
