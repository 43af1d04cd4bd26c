/* registry.h: what a program has registered with NVTX's extensions, by kind, domain and id.
 *
 * Entries outlive segments and forks, and are never freed.
 * Threads: any thread may call anything here, without na_lock. */
#ifndef NA_RECORDER_REGISTRY_H
#define NA_RECORDER_REGISTRY_H

#include "recorder/control.h"

typedef enum {
    NA_REGISTERED_SCHEMA, /* enumerations too */
    NA_REGISTERED_COUNTER,
    NA_REGISTERED_CLOCK,
    NA_REGISTERED_SCOPE,
} na_registered_kind;

/* `id` is the one that the program chose, or 0 to get a new one. Returns the id, or 0 if that is
 * invalid or taken, or memory ran out. Only then does the caller still own `item`. */
uint64_t na_registered_add(na_registered_kind kind, nvtxDomainHandle_t domain, uint64_t id,
                           void *item);

/* Lets the ids that were chosen in the domain be registered again. Until then they keep their
 * entries, as the handle stays valid: others who asked for its name hold the same one. */
void na_call_destroy_domain(nvtxDomainHandle_t domain);

/* Returns NULL for an unknown id. Only a thread's first look at an entry takes the lock. */
void *na_registered_find(na_registered_kind kind, nvtxDomainHandle_t domain, uint64_t id);

#endif
