#include "support/os/clock.h"

#include <stdlib.h>
#include <string.h>

bool na_clock_is_counter;

static uint64_t first_ticks, first_ns;

void na_clock_init(void)
{
    const char *choice = getenv("NVTXAUTO_CLOCK");
    na_clock_is_counter = !(choice && !strcmp(choice, "monotonic")) && na_clock_can_trust_counter();
    na_clock_pair(&first_ticks, &first_ns);
}

uint64_t na_clock_utc_ns(void)
{
    return na_clock_read_ns(NA_OS_CLOCK_UTC);
}

/* The tightest of several tries is the one that no interrupt fell into. */
void na_clock_pair_with(na_os_clock clock, uint64_t *ticks, uint64_t *ns)
{
    uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = na_clock_ticks();
        uint64_t now = na_clock_read_ns(clock);
        uint64_t gap = na_clock_ticks() - before;
        if (gap < tightest) {
            tightest = gap;
            *ticks = before + gap / 2;
            *ns = now;
        }
    }
}

void na_clock_pair(uint64_t *ticks, uint64_t *monotonic_ns)
{
    *ticks = *monotonic_ns = na_clock_monotonic_ns();
    if (na_clock_is_counter)
        na_clock_pair_with(NA_OS_CLOCK_MONOTONIC, ticks, monotonic_ns);
}

void na_clock_utc_pair(uint64_t *ticks, uint64_t *utc_ns)
{
    na_clock_pair_with(NA_OS_CLOCK_UTC, ticks, utc_ns);
}

double na_clock_ticks_per_ns(void)
{
    static double rate;
    if (!na_clock_is_counter)
        return 1.0;
    while (rate == 0.0) {
        uint64_t ticks, now;
        na_clock_pair(&ticks, &now);
        if (now - first_ns >= 1000000)
            rate = (double)(ticks - first_ticks) / (double)(now - first_ns);
    }
    return rate;
}
