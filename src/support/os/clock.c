#include "support/os/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

bool na_clock_is_counter;

static uint64_t first_ticks, first_ns;

/* The kernel drops the counter as its clock source when it drifts or differs between cores. */
static bool kernel_trusts_counter(void)
{
    char source[32] = {0};
    int file = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                    O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, source, sizeof source - 1);
    close(file);
    return length > 0 && (!strcmp(source, "tsc\n") || !strcmp(source, "arch_sys_counter\n"));
}

void na_clock_init(void)
{
    const char *choice = getenv("NVTXAUTO_CLOCK");
    na_clock_is_counter = !(choice && !strcmp(choice, "monotonic")) && kernel_trusts_counter();
    na_clock_pair(&first_ticks, &first_ns);
}

static uint64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t na_clock_monotonic_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t na_clock_utc_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

/* The tightest of several tries is the one that no interrupt fell into. */
static void read_with_ticks(clockid_t clock, uint64_t *ticks, uint64_t *ns)
{
    uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = na_clock_ticks();
        uint64_t now = read_ns(clock);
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
        read_with_ticks(CLOCK_MONOTONIC, ticks, monotonic_ns);
}

void na_clock_utc_pair(uint64_t *ticks, uint64_t *utc_ns)
{
    read_with_ticks(CLOCK_REALTIME, ticks, utc_ns);
}

void na_clock_pair_with(na_os_clock clock, uint64_t *ticks, uint64_t *ns)
{
    static const clockid_t ids[NA_OS_CLOCK_COUNT] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
                                                     CLOCK_BOOTTIME, CLOCK_REALTIME};
    read_with_ticks(ids[clock], ticks, ns);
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
