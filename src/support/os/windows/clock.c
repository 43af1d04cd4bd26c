#include "support/os/clock.h"

#include "support/os/windows/win32.h"

#include <cpuid.h>

/* Windows does not say what it thinks of the counter. It uses one that is invariant itself. */
bool na_clock_can_trust_counter(void)
{
    unsigned a, b, c, d;
    return __get_cpuid(0x80000007, &a, &b, &c, &d) && d & 1U << 8;
}

static uint64_t ns_of(uint64_t steps)
{
    const uint64_t second = 1000000000;
    LARGE_INTEGER rate;
    QueryPerformanceFrequency(&rate);
    uint64_t per_second = (uint64_t)rate.QuadPart;
    if (per_second == second / 100) /* as it nearly always is */
        return steps * 100;
    return steps / per_second * second + steps % per_second * second / per_second;
}

bool na_clock_performance_ns(uint64_t steps, uint64_t *ns)
{
    *ns = ns_of(steps);
    return true;
}

uint64_t na_clock_monotonic_ns(void)
{
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    return ns_of((uint64_t)now.QuadPart);
}

/* The performance counter is not steered, and counts time in suspension. */
uint64_t na_clock_read_ns(na_os_clock clock)
{
    if (clock != NA_OS_CLOCK_UTC)
        return na_clock_monotonic_ns();
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return na_win32_utc_ns(now);
}
