/* names.h: the domains, categories, registered strings and thread names of this process.
 *
 * They outlive segments and forks, since NVTX's users keep their handles for good. Each segment
 * gets its own copy of those that it needs.
 * Threads: the caller holds na_lock. A handle's fields never change, but for `segment`. */
#ifndef NA_RECORDER_NAMES_H
#define NA_RECORDER_NAMES_H

#include "recorder/format.h"

/* What a domain handle or a string handle points to. */
typedef struct na_name {
    struct na_name *same_hash;
    uint32_t id;
    _Atomic uint32_t segment; /* of a string: the number of the last segment that it went to */
    char text[];
} na_name;

NA_INLINE uint32_t na_domain_id(nvtxDomainHandle_t domain)
{
    return domain ? ((const na_name *)domain)->id : 0;
}

/* Equal text gives the same handle. Both return NULL when memory runs out. */
na_name *na_names_domain(const char *text);
na_name *na_names_string(const char *text);

/* Writes text that has no handle to the segment, and returns its id. */
uint32_t na_names_write_unregistered(const char *text);

void na_names_category(uint32_t domain, uint32_t category, const char *text);
void na_names_thread(uint32_t tid, const char *text);
void na_names_forget_thread(uint32_t tid);
void na_names_forget_threads(void);

/* Gives a new segment the domains, categories and thread names. */
void na_names_write_all(void);

/* Copies the filters. Returns false when memory runs out. */
bool na_names_select(const na_selection *selection);
bool na_names_allow(const na_name *domain, uint32_t category);

/* Rises whenever na_names_allow may answer differently. Needs no lock. */
extern NA_LOCAL _Atomic uint32_t na_names_verdicts;

typedef struct {
    const char *text; /* lasts for good */
    bool is_domain;
} na_known_label;

/* Returns an array that the caller frees, or NULL. */
na_known_label *na_names_labels(size_t *count);

#endif
