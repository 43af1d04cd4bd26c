#include "support/os/clock.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The kernel drops the counter as its clock source when it drifts or differs between cores. */
bool na_clock_can_trust_counter(void)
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

uint64_t na_clock_read_ns(na_os_clock clock)
{
    static const clockid_t ids[NA_OS_CLOCK_COUNT] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,
                                                     CLOCK_BOOTTIME, CLOCK_REALTIME};
    return read_ns(ids[clock]);
}

bool na_clock_performance_ns(uint64_t steps,
                             uint64_t *ns) // NOLINT(readability-non-const-parameter)
{
    (void)steps, (void)ns;
    return false;
}
