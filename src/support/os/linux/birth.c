#include "support/os/birth.h"

#include "support/os/clock.h"
#include "support/os/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    START_FIELD = 22, /* of /proc/PID/stat, whose second is the program's name in parentheses */
    MILLION = 1000000,
};

static na_birth birth;

/* On the clock that also counts the time of a suspended machine. Returns 0 if it is unknown. */
static uint64_t start_since_boot(void)
{
    char text[1024] = {0};
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *at = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    for (int field = 2; at && field < START_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) * MILLION / (uint64_t)sysconf(_SC_CLK_TCK) : 0;
}

static void after_fork(void)
{
    birth.born = birth.since = na_clock_monotonic_ns() / 1000;
}

static void find_birth(void)
{
    int error = errno;
    uint64_t start = start_since_boot();
    birth.since = na_clock_monotonic_ns() / 1000;
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    uint64_t age = (uint64_t)now.tv_sec * MILLION + (uint64_t)now.tv_nsec / 1000 - start;
    birth.born = start && age < birth.since ? birth.since - age : 0;
    na_os_at_fork(NULL, NULL, after_fork);
    errno = error;
}

na_birth na_os_birth(void)
{
    static na_os_once_flag once;
    na_os_once(&once, find_birth);
    return birth;
}
