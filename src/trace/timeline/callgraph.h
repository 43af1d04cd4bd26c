/* callgraph.h: push/pop ranges summed by name and by caller, counted as cProfile counts them. */
#ifndef NA_CALLGRAPH_H
#define NA_CALLGRAPH_H

#include "trace/timeline/layout.h"

/* The calls of `callee` by `caller`, which are labels: the first met of each tag. */
typedef struct {
    uint32_t caller; /* NA_NONE for outermost ranges; NA_ANY_CALLER for the sum over all */
    uint32_t callee;
    uint32_t calls;
    uint32_t primitive_calls; /* those not inside another call of this same entry */
    uint32_t open;            /* 0 once the graph is built */
    int64_t self_ns;
    int64_t total_ns; /* of the primitive calls */
} na_edge;

#define NA_ANY_CALLER (NA_NONE - 1)

typedef struct {
    na_edge *edges; /* the caller frees it */
    size_t count, capacity;
} na_callgraph;

/* Fills the zeroed `graph` from a layout without CUDA. Returns 0 or an errno value. */
int na_callgraph_build(const na_layout *layout, na_callgraph *graph, na_job *job);

#endif
