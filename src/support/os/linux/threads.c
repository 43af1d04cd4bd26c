#include "support/os/threads.h"

#include "support/os/signals.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* In glibc and musl, PTHREAD_MUTEX_INITIALIZER is all zeros too. */
_Static_assert(sizeof(pthread_mutex_t) <= sizeof(na_os_mutex), "a mutex fits");
_Static_assert(PTHREAD_ONCE_INIT == 0, "a zeroed flag is unused");

uint32_t na_os_process_id(void)
{
    return (uint32_t)getpid();
}

uint32_t na_os_thread_id(void)
{
    return (uint32_t)syscall(SYS_gettid);
}

/* Linux numbers a thread's CPU clock by the complement of its id, above three bits of kind. */
uint32_t na_os_thread_id_of(uintptr_t self)
{
    clockid_t clock;
    return pthread_getcpuclockid((pthread_t)self, &clock) ? 0 : ~(uint32_t)clock >> 3;
}

uint32_t na_os_main_thread_id(void)
{
    return na_os_process_id();
}

bool na_os_process_exists(uint32_t id)
{
    return (pid_t)id > 0 && (kill((pid_t)id, 0) == 0 || errno == EPERM);
}

const char *na_os_process_name(void)
{
    return program_invocation_short_name;
}

uintptr_t na_os_thread_self(void)
{
    return (uintptr_t)pthread_self();
}

void na_os_thread_name(char *name, size_t size)
{
    if (size < 16 || prctl(PR_GET_NAME, name) != 0)
        name[0] = '\0';
}

bool na_os_thread_start_detached(void *(*function)(void *unused))
{
    pthread_t thread;
    na_os_thread_state before = na_os_begin_uninterrupted(); /* the thread inherits the mask */
    bool has_started = pthread_create(&thread, NULL, function, NULL) == 0;
    na_os_end_uninterrupted(before);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}

void na_os_sleep_ns(uint64_t ns)
{
    struct timespec left = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

void na_os_mutex_lock(na_os_mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

void na_os_mutex_unlock(na_os_mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void na_os_once(na_os_once_flag *flag, void (*function)(void))
{
    pthread_once((pthread_once_t *)flag, function);
}

bool na_os_key_create(na_os_key *key, void (*destructor)(void *value))
{
    return pthread_key_create(key, destructor) == 0;
}

bool na_os_key_set(na_os_key key, void *value)
{
    return pthread_setspecific(key, value) == 0;
}

static void (*exit_function)(void);

void na_os_at_exit(void (*function)(void))
{
    exit_function = function;
}

/* A destructor comes after the program's own exit handlers. */
__attribute__((destructor)) static void run_exit_function(void)
{
    if (exit_function)
        exit_function();
}

bool na_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child) == 0;
}
