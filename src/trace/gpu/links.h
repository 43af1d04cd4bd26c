/* links.h: finds the CUDA calls that one thread makes for another, which is blocked meanwhile.
 *
 * PyTorch's autograd thread is the common case. A trace does not say who waits for whom, so this
 * goes by timing. A caller begins and ends nothing, and is in no CUDA call, all through the
 * helper's call and its outermost range. Of such threads, these are taken in turn:
 *
 * 1. One in a range with `backward` in its name.
 * 2. One that launches work on the helper's stream, if a burst of the helper's calls fills half of
 *    its pause. For the main thread, it is enough that the pause is a whole range.
 * 3. A main thread that launches nothing, on the same terms, for a call outside every range.
 *
 * Nine in ten of a helper's launches must have such a caller, unless its name has `autograd` in it.
 * The main thread is never a helper, nor is a thread that is a caller. Where two threads fit
 * equally, the call has no caller.
 *
 * Ownership: the caller frees `callers`, even after a failure. */
#ifndef NA_GPU_LINKS_H
#define NA_GPU_LINKS_H

#include "trace/model/job.h"
#include "trace/model/trace.h"

typedef struct {
    /* For each CUDA call, the range that waited for it, or NA_NONE. NULL if no call has one. A
     * thread that has such a range makes no linked call itself. */
    uint32_t *callers;
    int64_t doubtful_ns; /* of the GPU work that may be another thread's, and is not linked */
} na_links;

int na_find_links(const na_trace *trace, na_job *job, na_links *links);

static inline uint32_t na_caller_of(const na_links *links, uint32_t call)
{
    return links->callers ? links->callers[call] : NA_NONE;
}

#endif
