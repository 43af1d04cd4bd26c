#include "recorder/counters.h"

#include "support/os/clock.h"

static _Atomic uint64_t last_id = NVTX_COUNTER_ID_DYNAMIC_START;

uint64_t na_call_register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *schema)
{
    (void)domain;
    (void)schema;
    return ++last_id;
}

uint64_t na_call_register_scope(nvtxDomainHandle_t domain, const nvtxScopeAttr_t *scope)
{
    (void)domain;
    (void)scope;
    return ++last_id;
}

uint64_t na_call_register_counter(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *counter)
{
    (void)domain;
    (void)counter;
    return ++last_id;
}

void na_call_sample_int64(nvtxDomainHandle_t domain, uint64_t counter, int64_t value)
{
    (void)domain;
    (void)counter;
    (void)value;
}

void na_call_sample_float64(nvtxDomainHandle_t domain, uint64_t counter, double value)
{
    (void)domain;
    (void)counter;
    (void)value;
}

void na_call_sample(nvtxDomainHandle_t domain, uint64_t counter, const void *value, size_t size)
{
    (void)domain;
    (void)counter;
    (void)value;
    (void)size;
}

void na_call_sample_no_value(nvtxDomainHandle_t domain, uint64_t counter, uint8_t reason)
{
    (void)domain;
    (void)counter;
    (void)reason;
}

void na_call_submit_samples(nvtxDomainHandle_t domain, const nvtxCounterBatch_t *batch)
{
    (void)domain;
    (void)batch;
}

int64_t na_call_timestamp(void)
{
    return (int64_t)na_clock_ticks();
}
