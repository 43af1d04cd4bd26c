#include "support/os/cores.h"

#include <errno.h>
#include <pthread.h>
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

uintptr_t na_cores_start(void *(*function)(void *argument), void *argument)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, function, argument) == 0 ? (uintptr_t)thread : 0;
}

bool na_cores_join(uintptr_t thread, long milliseconds)
{
    const long second = 1000000000;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long ns = deadline.tv_nsec + milliseconds * 1000000;
    deadline.tv_sec += ns / second;
    deadline.tv_nsec = ns % second;
    return pthread_timedjoin_np((pthread_t)thread, NULL, &deadline) != ETIMEDOUT;
}
