#include "support/os/birth.h"

#include "support/os/clock.h"
#include "support/os/threads.h"
#include "support/os/windows/win32.h"

enum {
    LONGEST_TICK_US = 15625
};

static na_birth birth;

/* Windows notes a birth on a clock that may be 16 ms slow, and gives out an id again sooner than
 * that. The latest possible time still comes after all that the id's last holder did. */
static void find_birth(void)
{
    FILETIME made, unused;
    birth.since = na_clock_monotonic_ns() / 1000;
    if (GetProcessTimes(GetCurrentProcess(), &made, &unused, &unused, &unused)) {
        uint64_t age = (na_clock_utc_ns() - na_win32_utc_ns(made)) / 1000;
        age -= age < LONGEST_TICK_US ? age : LONGEST_TICK_US;
        birth.born = age < birth.since ? birth.since - age : 0;
    }
}

na_birth na_os_birth(void)
{
    static na_os_once_flag once;
    na_os_once(&once, find_birth);
    return birth;
}
