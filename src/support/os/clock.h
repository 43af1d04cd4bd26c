/* clock.h: the cheapest dependable time stamp.
 *
 * A tick comes from the CPU's counter (TSC, or CNTVCT on Arm) where that can be trusted.
 * Elsewhere, or with NVTXAUTO_CLOCK=monotonic, it is a nanosecond of the monotonic clock.
 * Each shared object has its own copy of this state and calls na_clock_init once. */
#ifndef NA_OS_CLOCK_H
#define NA_OS_CLOCK_H

#include "support/compiler.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NA_OS_CLOCK_MONOTONIC,
    NA_OS_CLOCK_RAW,  /* monotonic, and not steered by NTP */
    NA_OS_CLOCK_BOOT, /* monotonic, and counts time in suspension */
    NA_OS_CLOCK_UTC,
    NA_OS_CLOCK_COUNT,
} na_os_clock;

extern NA_LOCAL bool na_clock_is_counter;

void na_clock_init(void);
uint64_t na_clock_utc_ns(void);

/* Each system has its own of these four. */
bool na_clock_can_trust_counter(void);
uint64_t na_clock_monotonic_ns(void);
uint64_t na_clock_read_ns(na_os_clock clock);
/* Puts a reading of Windows's performance counter on the monotonic clock. False on Linux. */
bool na_clock_performance_ns(uint64_t steps, uint64_t *ns);

/* Puts one of Windows's times, which count steps of 100 ns from 1601, on the UTC clock. */
static inline uint64_t na_clock_file_time_ns(uint64_t steps)
{
    return (steps - 116444736000000000U) * 100;
}

/* These read both clocks at as nearly one moment as they can. */
void na_clock_pair(uint64_t *ticks, uint64_t *monotonic_ns);
void na_clock_utc_pair(uint64_t *ticks, uint64_t *utc_ns);
void na_clock_pair_with(na_os_clock clock, uint64_t *ticks, uint64_t *ns);

/* Spins for up to a millisecond the first time, to measure the counter. Not thread-safe then. */
double na_clock_ticks_per_ns(void);

/* Only where na_clock_is_counter. */
NA_INLINE uint64_t na_clock_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return na_clock_monotonic_ns();
#endif
}

NA_INLINE uint64_t na_clock_ticks(void)
{
    return NA_LIKELY(na_clock_is_counter) ? na_clock_counter() : na_clock_monotonic_ns();
}

#endif
