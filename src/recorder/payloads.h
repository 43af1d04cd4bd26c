/* payloads.h: the calls of NVTX's payload extension that make marks and ranges.
 *
 * A payload gives the event's name, category and colour, and a deferred event's times. Its other
 * entries are not recorded. Any thread may make any call. */
#ifndef NA_RECORDER_PAYLOADS_H
#define NA_RECORDER_PAYLOADS_H

#include "recorder/control.h"

void na_call_mark_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count);
int na_call_push_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count);
nvtxRangeId_t na_call_start_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data,
                                    size_t count);

void na_call_submit_event(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count);
void na_call_submit_events(nvtxDomainHandle_t domain, const nvtxEventBatch_t *batch);

#endif
