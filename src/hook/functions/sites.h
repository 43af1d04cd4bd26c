/* sites.h: everything that is decided once per function, found by its code object's address.
 *
 * Lookups take no lock. That is safe because a site's memory stays a site for good, and its key
 * is stored last: a reader that strays through a recycled one only misses, and retries locked.
 * A site lasts until its code object dies or the table is cleared, which happens only between
 * periods. So a frame's site is valid while the frame's period lasts.
 * Its texts are freed with it. Read them only under na_hook_lock, or from such a frame. */
#ifndef NA_SITES_H
#define NA_SITES_H

#include "hook/functions/settings.h" /* Python.h comes before any system header */

#include "hook/delivery/batch.h"
#include "support/map.h"

/* Where a call's range goes. */
typedef enum {
    NA_HIDDEN,      /* nowhere, and it needs no frame, so its events can be switched off */
    NA_SILENT,      /* nowhere, but its frame matters to the calls around it */
    NA_UNANNOUNCED, /* to the tool, which has yet to hear of the function */
    NA_LIVE,
    NA_BATCHED,
    NA_RECORDED,
    NA_ADOPTED, /* only as a frame's `quick_route` */
    NA_RUNNING, /* only of a frame: into facts, since the call is part of a snapshot */
} na_route;

typedef struct na_site {
    _Atomic(const void *) key;
    _Atomic(struct na_site *) next;
    _Atomic int64_t calls;
    _Atomic uint8_t route;
    uint8_t origin, shows, kind, domain;
    bool is_quick;       /* its calls may take the quick path */
    bool enters_quickly; /* is_quick, and it is neither a coroutine nor transient */
    bool is_excluded, is_nvtxauto;
    bool is_compiled; /* its events may come with an exception set, so it takes no quick path */
    bool is_program;  /* a module's top level, where the launcher's work may end */
    uint8_t cue;
    uint8_t role;
    uint32_t recorder_id;
    _Atomic uint32_t short_streak; /* live calls in a row that were short */
    na_appearance appearance;

    _Atomic uint64_t signature; /* see na_site_add */
    uint64_t windows;
    na_category *category;
    int line;
    char *name; /* owns the next four */
    const char *module, *qualname, *file, *text;
    uint64_t first_line_key;       /* 0 unless the function's lines have ranges */
    _Atomic uint64_t lines_period; /* in which the backend was last asked for them */

    struct {
        _Atomic int64_t open_frames; /* negative once it is switched off */
        _Atomic uint64_t sample_start;
        _Atomic uint32_t sampled, were_short;
        _Atomic bool is_muted;
    } budget;
} na_site;

/* An exact count that only threads inside the interpreter change. Returns the value before. With
 * the GIL it needs no locked instruction. */
NA_INLINE int64_t na_count_exactly(_Atomic int64_t *count, int64_t change)
{
#ifdef Py_GIL_DISABLED
    return atomic_fetch_add(count, change);
#else
    int64_t before = NA_PEEK(*count);
    NA_POKE(*count, before + change);
    return before;
#endif
}

/* Whether the end of a call may have to run a callback. */
NA_INLINE bool na_site_is_watched(const na_site *site)
{
    return site->windows || site->cue;
}

enum {
    NA_BUCKET_BITS = 15
};
extern NA_LOCAL _Atomic(na_site *) na_site_buckets[1 << NA_BUCKET_BITS];

NA_INLINE _Atomic(na_site *) *na_site_bucket(const void *key)
{
    return &na_site_buckets[(uint32_t)(uintptr_t)key * 0x9E3779B1U >> (32 - NA_BUCKET_BITS)];
}

NA_INLINE na_site *na_site_find(const void *key)
{
    na_site *site = atomic_load_explicit(na_site_bucket(key), memory_order_acquire);
    while (site && NA_UNLIKELY(atomic_load_explicit(&site->key, memory_order_acquire) != key))
        site = atomic_load_explicit(&site->next, memory_order_acquire);
    return site;
}

/* Layers and lines are filed under hashes of their names, which are odd, unlike any object's
 * address. Their sites last until the table is cleared. */
NA_INLINE const void *na_site_key_of_hash(uint64_t hash)
{
    return na_map_pointer(hash | 1);
}

NA_INLINE const void *na_site_key_of_line(const na_site *function, int line)
{
    return na_site_key_of_hash(function->first_line_key + 2 * (uint64_t)line);
}

/* The rest takes na_hook_lock itself, unless it says otherwise. */

/* Returns the key's site, new or not, or NULL when memory runs out. Nothing reports that a C
 * function's definition is freed, so its site may still be filed under an address that is used
 * again. A site with another `signature` is such a one, and is replaced. */
na_site *na_site_add(const void *key, uint64_t signature, const na_identity *identity);

/* The same for a layer or a line, whose ranges lie in the calls of `function`. */
na_site *na_site_add_part(const void *key, const na_identity *identity, const na_site *function);

void na_site_forget(const void *key);

/* The same, and its calls are not counted in its category. */
void na_site_forget_unseen(const void *key);

/* Whether the function is of this module, and has `part` in its qualified name. NULL is not. */
bool na_site_is_named(const na_site *site, const char *module, const char *part);

/* Sets `is_quick` and `enters_quickly` from the other fields. Takes no lock. */
void na_site_choose_path(na_site *site);

/* Tells the tool of the function, which gives the site its route. Only during a period. */
void na_site_announce(na_site *site);

/* These two need na_hook_lock. */
void na_sites_clear(void);
void na_sites_each(void (*visit)(na_site *site, void *context), void *context);

#endif
