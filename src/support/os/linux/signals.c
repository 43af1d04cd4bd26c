#include "support/os/signals.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define WRITE_SIGNALS (BIT(SIGXFSZ) | BIT(SIGPIPE))

static atomic_bool expects_size_signal;

/* Linux has 64 signals, which are the first bits of a sigset_t. */
static sigset_t set_of(uint64_t bits)
{
    sigset_t set;
    sigemptyset(&set);
    memcpy(&set, &bits, sizeof bits);
    return set;
}

static uint64_t bits_of(const sigset_t *set)
{
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

static na_os_held_signals hold(uint64_t signals)
{
    sigset_t set = set_of(signals), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    na_os_held_signals held = {.blocked = bits_of(&before)};
    if (held.blocked & WRITE_SIGNALS && sigpending(&set) == 0)
        held.pending = bits_of(&set);
    return held;
}

/* The kernel names this process as the sender of a signal that a write raised. */
static void discard_raised(na_os_held_signals held)
{
    int error = errno;
    siginfo_t details;
    for (uint64_t left = WRITE_SIGNALS & ~held.pending; left;) {
        sigset_t set = set_of(left);
        int number = sigtimedwait(&set, &details, &(struct timespec){0});
        if (number < 0 && errno == EINTR)
            continue;
        if (number <= 0)
            break;
        left &= ~BIT(number);
        if (details.si_pid != getpid())
            kill(getpid(), number);
    }
    errno = error;
}

static void release(na_os_held_signals held)
{
    sigset_t before = set_of(held.blocked);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

na_os_held_signals na_os_hold_write_signals(void)
{
    return hold(WRITE_SIGNALS);
}

void na_os_discard_write_signals(na_os_held_signals held)
{
    discard_raised(held);
    release(held);
}

na_os_thread_state na_os_begin_uninterrupted(void)
{
    /* A fault cannot wait: blocking its signal would only keep the program's handler from running.
     */
    const uint64_t faults = BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGSYS) | BIT(SIGTRAP);
    na_os_thread_state before = {.error = errno};
    sigset_t all;
    sigfillset(&all); /* without those that the C library needs for itself */
    before.held = hold(bits_of(&all) & ~faults);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before.own);
    return before;
}

void na_os_end_uninterrupted(na_os_thread_state before)
{
    if (expects_size_signal)
        discard_raised(before.held);
    pthread_setcancelstate(before.own, &before.own);
    release(before.held);
    errno = before.error;
}

void na_os_expect_size_signal(void)
{
    expects_size_signal = true;
}
