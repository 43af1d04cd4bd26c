#include "support/os/listener.h"

#include "support/os/channel.h"
#include "support/os/clock.h"
#include "support/os/threads.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    RING = SIGURG, /* which does nothing to a thread that has got a listener's old id */
    WATCH_INTERVAL_NS = 100000000,
    EXIT_INTERVAL_NS = 20000,
    FIRST_URGE_NS = 2000000,
    LONGEST_URGE_NS = 100000000,
    SECOND_NS = 1000000000,
};

static _Atomic int listener; /* a thread goes on for as long as this is its id */
static _Atomic int watched = -1;
static _Atomic uint64_t watched_identity;
static void (*answer_ring)(void), (*urge_on)(void);
static na_os_mutex urging;
static _Atomic int answers; /* that are under way: one that was told to stop may still be at it */
static _Thread_local bool is_answering;
static sem_t has_begun;

static int signal_thread(int process, int thread, int number)
{
    return syscall(SYS_tgkill, process, thread, number) == 0 ? 0 : errno;
}

static bool wait_for_news(void)
{
    sigset_t ring;
    sigemptyset(&ring);
    sigaddset(&ring, RING);
    const struct timespec interval = {0, WATCH_INTERVAL_NS};
    siginfo_t details;
    /* The C library's sigtimedwait hides whether a signal was sent to this thread alone. */
    if (syscall(SYS_rt_sigtimedwait, &ring, &details, watched < 0 ? NULL : &interval,
                sizeof(uint64_t)) == RING) {
        if (details.si_code != SI_TKILL) /* It is the program's. */
            signal_thread(getpid(), getpid(), RING);
        return true;
    }
    int connection = watched;
    if (connection >= 0 && na_channel_identity(connection) != watched_identity)
        return true;
    /* Asked for no event, poll still reports a hang-up. */
    return poll(&(struct pollfd){.fd = connection}, 1, 0) > 0;
}

static void *keep_urging(void *is_done)
{
    for (long pause = FIRST_URGE_NS;; pause += pause < LONGEST_URGE_NS ? pause / 2 : 0) {
        struct timespec end = {0};
        clock_gettime(CLOCK_REALTIME, &end);
        end.tv_sec += (end.tv_nsec + pause) / SECOND_NS;
        end.tv_nsec = (end.tv_nsec + pause) % SECOND_NS;
        if (sem_timedwait(is_done, &end) == 0)
            return NULL;
        na_os_mutex_lock(&urging);
        urge_on();
        na_os_mutex_unlock(&urging);
    }
}

/* The semaphore is not on the stack, because this thread may be ended inside the answer. */
static void answer_urged(void)
{
    pthread_t urger;
    sem_t *is_done = malloc(sizeof *is_done);
    bool is_urged = is_done && sem_init(is_done, 0, 0) == 0 &&
                    pthread_create(&urger, NULL, keep_urging, is_done) == 0;
    answers++;
    is_answering = true;
    answer_ring();
    is_answering = false;
    answers--;
    if (is_urged) {
        sem_post(is_done);
        pthread_join(urger, NULL);
    }
    free(is_done);
}

bool na_listener_is_answering(void)
{
    return answers > 0 && !is_answering;
}

static void *keep_listening(void *unused)
{
    int own = (int)na_os_thread_id();
    prctl(PR_SET_NAME, "nvtxauto");
    listener = own;
    sem_post(&has_begun);
    while (listener == own)
        if (wait_for_news() && listener == own)
            answer_urged();
    return unused;
}

static void before_fork(void)
{
    na_os_mutex_lock(&urging);
}

static void after_fork_in_parent(void)
{
    na_os_mutex_unlock(&urging);
}

static void after_fork_in_child(void)
{
    urging = (na_os_mutex){0};
    answers = 0;
    listener = 0;
    watched = -1;
}

int na_listener_start(void (*answer)(void), void (*urge)(void))
{
    if (!answer_ring) {
        if (!na_os_at_fork(before_fork, after_fork_in_parent, after_fork_in_child))
            return 0;
        answer_ring = answer;
        urge_on = urge;
    }
    if (!listener && sem_init(&has_begun, 0, 0) == 0 && na_os_thread_start_detached(keep_listening))
        while (sem_wait(&has_begun) < 0 && errno == EINTR)
            continue;
    return listener;
}

void na_listener_watch(int connection, uint64_t identity)
{
    int thread = listener;
    watched_identity = identity;
    /* A listener that waits without a timeout must wake, to begin watching. */
    if (atomic_exchange(&watched, connection) < 0 && connection >= 0 && thread &&
        thread != (int)na_os_thread_id())
        signal_thread(getpid(), thread, RING);
}

int na_listener_stop(uint64_t patience_ns)
{
    int thread = atomic_exchange(&listener, 0);
    if (thread && thread != (int)na_os_thread_id()) {
        uint64_t end = na_clock_monotonic_ns() + patience_ns;
        for (int number = RING; signal_thread(getpid(), thread, number) == 0; number = 0) {
            if (na_clock_monotonic_ns() > end)
                break;
            na_os_sleep_ns(EXIT_INTERVAL_NS);
        }
    }
    return thread;
}

int na_listener_ring(int process, int thread)
{
    return signal_thread(process, thread, RING);
}
