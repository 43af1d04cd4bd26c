/* calls.h: NVTX's calls, as the recorder answers them. Any thread may make any of them. */
#ifndef NA_RECORDER_CALLS_H
#define NA_RECORDER_CALLS_H

#include "recorder/format.h"

nvtxDomainHandle_t na_call_create_domain(const char *name);
nvtxStringHandle_t na_call_register_string(nvtxDomainHandle_t domain, const char *text);
void na_call_name_category(nvtxDomainHandle_t domain, uint32_t category, const char *name);
void na_call_name_thread(uint32_t thread_id, const char *name);

void na_call_mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);

/* Both return the range's level in its domain, from 0, or a negative number for an error. */
int na_call_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);
int na_call_pop(nvtxDomainHandle_t domain);

/* Returns 0 for a range that is not recorded. */
nvtxRangeId_t na_call_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes);
void na_call_end(nvtxDomainHandle_t domain, nvtxRangeId_t range);

/* For the calls of NVTX's extensions. */

/* Records a deferred event of one of the kinds NA_RECORD_PAST_*. */
void na_record_past(nvtxDomainHandle_t domain, uint32_t kind,
                    const nvtxEventAttributes_t *attributes, const na_time_span *span);

/* The current segment, if recording is on and the filters let these pass. Otherwise 0. */
uint32_t na_segment_wanting(nvtxDomainHandle_t domain, uint32_t category);

/* Adds a record with a body of fewer than NA_LONGEST_RECORD_WORDS, to a segment from the above. */
void na_record_body(uint32_t segment, uint32_t kind, const void *body, size_t words);

/* Counts events or samples that were wanted, and could not be kept whole. */
void na_count_loss(nvtxDomainHandle_t domain, uint32_t category, na_omission loss, uint64_t count);

#endif
