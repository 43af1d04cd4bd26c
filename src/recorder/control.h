/* control.h: the recorder's private interface, through which the hook steers it and writes.
 *
 * The hook loads the recorder with dlopen and calls NA_RECORDER_ENTRY. Both come from one
 * build, so nothing here is stable between releases. The first call takes what segments need from
 * the system, so that they still open once the program has no free descriptor or has called chroot.
 * Threads: any thread may call anything, with or without the GIL; the caller serialises open,
 * pause, resume and close. A lane has one writer, its thread.
 * Fork: the child of a recording process goes on recording, into a segment of its own in the
 * same directory. Lanes and site ids from before the fork are void there; NVTX handles last. */
#ifndef NA_RECORDER_CONTROL_H
#define NA_RECORDER_CONTROL_H

#include "support/compiler.h"
#include "support/selection.h"

#include <nvtx3/nvToolsExtCounters.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A call's entry and its exit are one 64-bit word each, so that a crash cannot tear them:
 * 4 bits of kind, 28 bits of site id, and the low 32 bits of the tick count. Automatic ranges
 * have a stack of their own, apart from the stacks of NVTX domains. An exit from an empty stack
 * is ignored. Kinds from 5 on are the recorder's own. */
enum {
    NA_RECORD_ENTER = 1,
    NA_RECORD_RESUME = 2, /* an entry whose colour gets NA_ALPHA_RESUMED */
    NA_RECORD_EXIT = 3,
    NA_RECORD_DISCARD = 4, /* an exit that drops the range */
    NA_SITE_BITS = 28,
};

#define NA_TAG(kind, site) ((uint32_t)(kind) << NA_SITE_BITS | (site))

/* The writable end of one thread's spool. */
typedef struct {
    _Atomic uint64_t *next, *end;
    _Atomic uint64_t *begin; /* words before this one can no longer be taken back */
    /* The high 32 bits of the tick count that the spool last stated. Another thread stores a
     * value above UINT32_MAX to send the writer through `append`. */
    _Atomic uint64_t epoch;
} na_lane;

NA_INLINE uint64_t na_record_word(uint32_t tag, uint64_t ticks)
{
    return (uint64_t)tag << 32 | (uint32_t)ticks;
}

/* Returns false, having written nothing, when the caller must use `append`. */
NA_INLINE bool na_lane_try_append(na_lane *lane, uint32_t tag, uint64_t ticks)
{
    _Atomic uint64_t *next = lane->next;
    if (NA_UNLIKELY(next == lane->end ||
                    ticks >> 32 != atomic_load_explicit(&lane->epoch, memory_order_relaxed)))
        return false;
    lane->next = next + 1;
    atomic_store_explicit(next, na_record_word(tag, ticks), memory_order_release);
    return true;
}

/* Takes back an entry, if it is still the lane's last word. */
NA_INLINE bool na_lane_try_retract(na_lane *lane, uint32_t tag, uint64_t ticks)
{
    if (lane->next == lane->begin ||
        atomic_load_explicit(lane->next - 1, memory_order_relaxed) != na_record_word(tag, ticks))
        return false;
    atomic_store_explicit(--lane->next, 0, memory_order_release);
    return true;
}

/* The NVTX calls that nvtxauto makes. The recorder offers them directly as well, so that a
 * process can turn to it after NVTX has chosen another tool, or none, for good. */
typedef struct {
    nvtxDomainHandle_t (*create_domain)(const char *name);
    nvtxStringHandle_t (*register_string)(nvtxDomainHandle_t domain, const char *text);
    void (*name_category)(nvtxDomainHandle_t domain, uint32_t category, const char *name);
    void (*name_thread)(uint32_t thread_id, const char *name);
    void (*mark)(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);
    int (*push)(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);
    int (*pop)(nvtxDomainHandle_t domain);
    nvtxRangeId_t (*start)(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);
    void (*end)(nvtxDomainHandle_t domain, nvtxRangeId_t range);

    uint64_t (*register_schema)(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *schema);
    uint64_t (*register_scope)(nvtxDomainHandle_t domain, const nvtxScopeAttr_t *scope);
    uint64_t (*register_counter)(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *counter);
    void (*sample_int64)(nvtxDomainHandle_t domain, uint64_t counter, int64_t value);
    void (*sample_float64)(nvtxDomainHandle_t domain, uint64_t counter, double value);
    void (*sample)(nvtxDomainHandle_t domain, uint64_t counter, const void *value, size_t size);
    void (*sample_no_value)(nvtxDomainHandle_t domain, uint64_t counter, uint8_t reason);
    void (*submit_samples)(nvtxDomainHandle_t domain, const nvtxCounterBatch_t *batch);
    int64_t (*timestamp)(void);
} na_nvtx_calls;

typedef struct {
    na_nvtx_calls nvtx;
    bool clock_is_counter; /* the clock that `ticks` arguments must come from */

    /* Begins a self-contained segment in `directory`, an absolute path that exists, and closes
     * the one before. Recording is then on. A directory may hold many segments, of many
     * processes, and `max_bytes` (0: no limit) bounds them together. `selection` is copied; it
     * governs NVTX calls, but never the facts domain or lane records. Returns 0 or an errno. */
    int (*open)(const char *directory, uint64_t max_bytes, const na_selection *selection);
    /* Cuts the open automatic ranges of all threads, states the `cut` fact, and starts no new
     * range until `resume`. Facts and thread names are still taken. Both calls are quick. */
    void (*pause)(void);
    void (*resume)(void);
    /* Marks the segment complete. Returns the first errno that it met, or 0. */
    int (*close)(void);
    /* True once the segment has ended by itself, because its files were deleted. That is noticed
     * when a buffer is full, or after a few seconds at the next record. */
    bool (*has_lost_spool)(void);
    /* Frees the three descriptors that are kept for the next segment, or takes them again. That is
     * enough to convert a spool inside a program that has used up its own. */
    void (*lend_descriptors)(bool lent);
    /* Closes all that are kept. Later segments need free descriptors, as any file does. */
    void (*release_descriptors)(void);

    /* Returns an id that holds until the segment closes, or 0 on failure. The name goes to disk
     * and takes no memory. */
    uint32_t (*define_site)(nvtxDomainHandle_t domain, const char *name, uint32_t category,
                            uint32_t color);
    /* The calling thread's lane, never NULL. It holds until the thread exits or forks. */
    na_lane *(*lane)(void);
    void (*append)(na_lane *lane, uint32_t tag, uint64_t ticks);

    /* Visits the domain and category names met so far, wanted or not. */
    void (*each_label)(void (*visit)(bool is_domain, const char *name, void *context),
                       void *context);
} na_recorder;

#define NA_RECORDER_ENTRY "nvtxauto_recorder"
NA_EXPORT const na_recorder *nvtxauto_recorder(void);

#endif
