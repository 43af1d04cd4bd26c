/* counters.h: NVTX's counters, as the recorder answers them. Any thread may make any call. */
#ifndef NA_RECORDER_COUNTERS_H
#define NA_RECORDER_COUNTERS_H

#include "recorder/control.h"

/* Scopes get ids and mean nothing: a sample belongs to the thread that submits it. */
uint64_t na_call_register_scope(nvtxDomainHandle_t domain, const nvtxScopeAttr_t *scope);

uint64_t na_call_register_counter(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *given);
void na_call_sample_int64(nvtxDomainHandle_t domain, uint64_t counter, int64_t value);
void na_call_sample_float64(nvtxDomainHandle_t domain, uint64_t counter, double value);
void na_call_sample(nvtxDomainHandle_t domain, uint64_t counter, const void *value, size_t size);
void na_call_sample_no_value(nvtxDomainHandle_t domain, uint64_t counter, uint8_t reason);
void na_call_submit_samples(nvtxDomainHandle_t domain, const nvtxCounterBatch_t *batch);

#endif
