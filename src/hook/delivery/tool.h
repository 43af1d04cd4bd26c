/* tool.h: whoever listens to this process's ranges: nobody, an outside tool, or the recorder.
 *
 * NVTX looks for a tool only at a shared object's first call, and never again. So all of our NVTX
 * calls go through na_tool.nvtx, and only while na_tool_is_listening. Threads: any thread that is
 * attached to the interpreter may call these. */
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
    /* Of the outside tool and of the recorder; 0 until na_tool_number has given one. */
    _Atomic uint32_t numbers[2];
} na_tool_state;

extern NA_LOCAL na_tool_state na_tool;

NA_INLINE bool na_tool_is_listening(void)
{
    return atomic_load_explicit(&na_tool.listening, memory_order_acquire);
}

uint32_t na_tool_give_number(void);

/* Tells apart, from 1 on, the tools that this process has sent ranges to. Turning from one to the
 * other and back voids handles, but leaves ranges open. The outside tool counts as a new one after
 * a fork, since nsys gives the ids of the parent's ranges to others there. */
NA_INLINE uint32_t na_tool_number(void)
{
    uint32_t number = na_tool.numbers[na_tool.recorder != NULL];
    return NA_LIKELY(number) ? number : na_tool_give_number();
}

/* The one handle of a domain; nsys counts ranges twice if two threads create it. NULL names
 * the default domain. Takes a lock: keep the result until na_tool.handles changes. */
nvtxDomainHandle_t na_tool_domain(const char *name);

/* Applies the domain and category filters, with na_selection_allows's arguments. Takes a lock:
 * keep the result until na_tool.verdicts changes. */
bool na_tool_allows(const char *domain, const char *category);

/* True if automatic ranges use this domain, so that a manual push or pop there would meet them.
 * Takes a lock: keep the result until na_tool.verdicts changes. */
bool na_tool_is_automatic(nvtxDomainHandle_t domain);

/* The rest is for module.c, which makes one such call at a time. */

/* Turns to the tool that NVTX finds. Returns false if it finds none. While the recorder is the
 * tool, the search is put off until its segment ends. */
bool na_tool_attach_outside(void);

/* Both return NULL, or why they failed. Loading does nothing once it has succeeded. Opening turns
 * to the loaded recorder, and begins a segment. */
const char *na_tool_load_recorder(const char *library);

/* As in recorder/control.h. They do nothing before the recorder is loaded. */
void na_tool_lend_descriptors(bool lent);
void na_tool_release_descriptors(void);
const char *na_tool_open_recorder(const char *directory, uint64_t max_bytes);

/* Ends the segment and turns back to the outside tool, if any. Returns an errno value or 0. */
int na_tool_close_recorder(void);

/* Copies the filters. The recorder takes them at its next segment. False if memory ran out. */
bool na_tool_select(const na_selection *selection);

/* Creates a domain for automatic ranges. */
nvtxDomainHandle_t na_tool_automatic_domain(const char *name);

/* Visits the domain and category names that filters were asked about. `visit` runs under a lock,
 * so it must not call Python. */
void na_tool_each_label(void (*visit)(bool is_domain, const char *name, void *context),
                        void *context);

void na_tool_after_fork(void);

#endif
