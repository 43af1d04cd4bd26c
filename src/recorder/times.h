/* times.h: the times that a program gives with deferred events and batches of samples.
 *
 * Threads: any thread may call anything here, without na_lock. */
#ifndef NA_RECORDER_TIMES_H
#define NA_RECORDER_TIMES_H

#include "recorder/format.h"
#include "support/os/clock.h"

/* A na_os_clock, or one of these. */
typedef int na_time_source;
enum {
    NA_TIME_TICKS = NA_OS_CLOCK_COUNT,
    NA_TIME_PERFORMANCE_COUNTER, /* this and the next are Windows's */
    NA_TIME_FILE_TIME,
    NA_TIME_UNKNOWN,
    NA_TIME_UNSTATED, /* taken for the monotonic clock, as nsys does */
};

/* What a list of semantics, which may be empty, says of the clock. */
na_time_source na_time_source_of(nvtxDomainHandle_t domain, const nvtxSemanticsHeader_t *semantics);

/* One reading of each clock beside the ticks, taken when first needed. The times of one call share
 * it, and so keep their order. Zero it before use. */
typedef struct {
    struct {
        uint64_t ticks, ns;
    } of[NA_OS_CLOCK_COUNT];
} na_time_readings;

/* Returns false if the clock is unknown. */
bool na_time_place(na_time_readings *readings, na_time_source source, uint64_t stamp,
                   na_time *time);

int64_t na_call_timestamp(void);
uint64_t na_call_register_clock(nvtxDomainHandle_t domain, const nvtxTimeDomainAttr_t *clock);

#endif
