/* tool.h: whoever listens to this process's ranges: nobody, an outside tool, or the recorder.
 *
 * NVTX settles on "no tool" for good at a shared object's first call, so all of our NVTX calls
 * go through na_tool.nvtx, and only while na_tool_is_listening.
 * Threads: any thread that is attached to the interpreter may call these. */
#ifndef NA_TOOL_H
#define NA_TOOL_H

#include "recorder/control.h"

typedef struct {
    _Atomic bool listening;
    /* Rises when the tool changes, which voids every handle. Never 0 while listening. */
    _Atomic uint32_t handles;
    /* Rises with `handles`, and whenever na_tool_allows may answer differently. */
    _Atomic uint32_t verdicts;
    na_nvtx_calls nvtx;
    const na_recorder *recorder; /* NULL unless the recorder is the tool */
} na_tool_state;

extern NA_LOCAL na_tool_state na_tool;

NA_INLINE bool na_tool_is_listening(void)
{
    return atomic_load_explicit(&na_tool.listening, memory_order_acquire);
}

/* The one handle of a domain; nsys counts ranges twice if two threads create it. NULL names
 * the default domain. Takes a lock: keep the result until na_tool.handles changes. */
nvtxDomainHandle_t na_tool_domain(const char *name);

/* Applies the domain and category filters, with na_selection_allows's arguments. Takes a lock:
 * keep the result until na_tool.verdicts changes. */
bool na_tool_allows(const char *domain, const char *category);

#endif
