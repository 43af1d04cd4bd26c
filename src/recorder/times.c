#include "recorder/times.h"

#include "recorder/registry.h"

#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <stdlib.h>

static na_time_source predefined_source(uint64_t type)
{
    switch (type) {
    case NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED:
        return NA_TIME_TICKS;
    case NVTX_TIMESTAMP_TYPE_CPU_TSC:
        return na_clock_is_counter ? NA_TIME_TICKS : NA_TIME_UNKNOWN;
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC:
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE:
    case NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK:
        return NA_OS_CLOCK_MONOTONIC;
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW:
        return NA_OS_CLOCK_RAW;
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME:
        return NA_OS_CLOCK_BOOT;
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME:
    case NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE:
    case NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK:
        return NA_OS_CLOCK_UTC;
    case NVTX_TIMESTAMP_TYPE_WIN_QPC:
        return NA_TIME_PERFORMANCE_COUNTER;
    case NVTX_TIMESTAMP_TYPE_WIN_GSTAFT:
    case NVTX_TIMESTAMP_TYPE_WIN_GSTAFTP:
        return NA_TIME_FILE_TIME;
    default:
        return NA_TIME_UNKNOWN;
    }
}

na_time_source na_time_source_of(nvtxDomainHandle_t domain, const nvtxSemanticsHeader_t *semantics)
{
    for (; semantics; semantics = semantics->next) {
        if (semantics->semanticId != NVTX_SEMANTIC_ID_TIME_V1 ||
            semantics->structSize < sizeof(nvtxSemanticsTime_t))
            continue;
        uint64_t id = ((const nvtxSemanticsTime_t *)semantics)->timeDomainId;
        const na_time_source *registered = na_registered_find(NA_REGISTERED_CLOCK, domain, id);
        return registered ? *registered : predefined_source(id);
    }
    return NA_TIME_UNSTATED;
}

bool na_time_place(na_time_readings *readings, na_time_source source, uint64_t stamp, na_time *time)
{
    *time = (na_time){.ticks = stamp};
    if (source == NA_TIME_FILE_TIME) {
        source = NA_OS_CLOCK_UTC;
        stamp = na_clock_file_time_ns(stamp);
    } else if (source == NA_TIME_UNSTATED ||
               (source == NA_TIME_PERFORMANCE_COUNTER && na_clock_performance_ns(stamp, &stamp))) {
        source = NA_OS_CLOCK_MONOTONIC;
    }
    if (source >= NA_OS_CLOCK_COUNT)
        return source == NA_TIME_TICKS;
    if (!readings->of[source].ticks)
        na_clock_pair_with(source, &readings->of[source].ticks, &readings->of[source].ns);
    *time = (na_time){readings->of[source].ticks, (int64_t)(stamp - readings->of[source].ns)};
    return true;
}

int64_t na_call_timestamp(void)
{
    return (int64_t)na_clock_ticks();
}

uint64_t na_call_register_clock(nvtxDomainHandle_t domain, const nvtxTimeDomainAttr_t *clock)
{
    na_time_source *source = clock ? malloc(sizeof *source) : NULL;
    if (!source)
        return 0;
    *source = predefined_source(clock->timestampTypeId);
    uint64_t id = na_registered_add(NA_REGISTERED_CLOCK, domain, clock->timeDomainId, source);
    if (!id)
        free(source);
    return id;
}
