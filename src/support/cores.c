#include "support/cores.h"

#include <errno.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

size_t na_cores_available(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
}

bool na_cores_join(pthread_t thread, long milliseconds)
{
    const long second = 1000000000;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long ns = deadline.tv_nsec + milliseconds * 1000000;
    deadline.tv_sec += ns / second;
    deadline.tv_nsec = ns % second;
    return pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT;
}
