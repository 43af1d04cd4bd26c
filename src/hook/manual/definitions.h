/* definitions.h: tells the tool of schemas and scopes, once for each domain and tool.
 *
 * Python describes them in plain tuples that hold for any tool; see _tracing/schemas.py.
 * Threads: any thread that is attached to the interpreter may call these, while a tool listens.
 * They give 0, or -1 with an exception. An id of 0 means that the tool did not take it. */
#ifndef NA_MANUAL_DEFINITIONS_H
#define NA_MANUAL_DEFINITIONS_H

#include "hook/manual/registry.h"

#include <nvtx3/nvToolsExtSemanticsCounters.h>

int na_definitions_init(void);

/* `definition` is a schema's tuple, a scope's path as bytes, or the number of a predefined type or
 * scope. One that `is_optional` is not registered once there are thousands. */
int na_definition_introduce(na_handle *domain, PyObject *definition, bool is_optional,
                            uint64_t *id);

/* Fills `storage` and points `*out` at it, or stores NULL for None. `semantics` must outlive it. */
int na_semantics_parse(PyObject *semantics, nvtxSemanticsCounter_t *storage,
                       const nvtxSemanticsHeader_t **out);

/* A tool that lacks an extension answers 0 or -1. */
NA_INLINE uint64_t na_valid_id(uint64_t answer)
{
    return answer == UINT64_MAX ? 0 : answer;
}

#endif
