#include "support/os/sudden_exit.h"

#include "support/compiler.h"
#include "support/os/clock.h"
#include "support/os/threads.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SECONDS_TO_CLAIM = 1,
    SECONDS_TO_FINISH = 3,
    SECONDS_IN_ALL = 5,
    EXITS = 256, /* an ending is a signal's number, or this plus an exit status */
};

static void (*flush_function)(void);
static int relay;
static uint32_t owner, relay_thread; /* the process and the thread that installed this */

static atomic_int ending, watchdog_signal;
static _Atomic uint64_t began_ns;
static int watchdog; /* the kernel's id of the timer */
static _Atomic uint32_t claiming_thread, flushing_thread;

static void set_action(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction(number, &action, NULL);
}

static bool has_action(int number, void (*handler)(int))
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == handler;
}

static void unblock(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static _Noreturn void end_by(int how)
{
    if (how >= EXITS)
        _exit(how - EXITS);
    set_action(how, SIG_DFL);
    unblock(how);
    (void)raise(how);
    _exit(128 + how);
}

static _Noreturn void wait_for_the_end(void)
{
    unblock(watchdog_signal);
    for (;;)
        pause();
}

/* The flush destroys objects that other threads may still use. Their crash must not end it. */
static void on_crash(int number)
{
    if (!ending)
        end_by(number);
    if (flushing_thread == na_os_thread_id())
        end_by(ending);
    wait_for_the_end();
}

/* Returns false at once if the flush has begun before. */
static bool flush_once(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    if (!atomic_compare_exchange_strong(&flushing_thread, &(uint32_t){0}, na_os_thread_id()))
        return false;
    for (size_t i = 0; i < NA_COUNT(crashes); i++)
        set_action(crashes[i], on_crash);
    unblock(watchdog_signal);
    flush_function();
    return true;
}

static void on_signal(int number);

/* The watchdog sends `number` every second. Returns false if an ending was decided before. */
static bool begin(int how, int number)
{
    if (na_os_process_id() != owner)
        end_by(how);
    if (!atomic_compare_exchange_strong(&ending, &(int){0}, how))
        return false;
    began_ns = na_clock_monotonic_ns();
    watchdog_signal = number;
    /* The flush may run in this handler, and would overflow a thread's alternate stack. */
    sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    /* Older C libraries allocate memory in timer_create, which a signal handler must not. */
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec period = {.it_interval.tv_sec = 1, .it_value.tv_sec = 1};
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &watchdog) != 0 ||
        syscall(SYS_timer_settime, watchdog, 0, &period, NULL) != 0)
        end_by(how);
    return true;
}

/* A flush from inside a signal handler may deadlock, so it is the last resort. */
static void check_deadlines(void)
{
    uint64_t began = began_ns;
    uint64_t seconds = began ? (na_clock_monotonic_ns() - began) / 1000000000 : 0;
    if (seconds >= SECONDS_IN_ALL ||
        (seconds >= (claiming_thread ? SECONDS_TO_FINISH : SECONDS_TO_CLAIM) && flush_once()))
        end_by(ending);
}

/* Python gives up its handler of the relay signal as it shuts down. */
static void on_signal(int number)
{
    int error = errno;
    if (!begin(number, number))
        check_deadlines();
    else if (!has_action(relay, SIG_DFL))
        syscall(SYS_tgkill, owner, relay_thread, relay);
    errno = error;
}

static void on_normal_exit(void)
{
    if (na_os_sudden_exit_has_begun() && flush_once())
        end_by(ending);
    if (na_os_sudden_exit_has_begun())
        wait_for_the_end();
}

void na_os_sudden_exit_adopt(void)
{
    /* The parent may have been ending as it forked. */
    ending = 0;
    watchdog_signal = 0;
    began_ns = 0;
    claiming_thread = 0;
    flushing_thread = 0;
    relay_thread = na_os_thread_id();
    owner = na_os_process_id();
}

void na_os_sudden_exit_install(void (*flush)(void), int relay_signal)
{
    static const int signals[] = {SIGTERM, SIGHUP, SIGQUIT};
    flush_function = flush;
    relay = relay_signal;
    na_os_sudden_exit_adopt();
    (void)atexit(on_normal_exit);
    /* The first process of a container ignores the signals that have their default action. */
    for (size_t i = 0; i < NA_COUNT(signals) && owner != 1; i++) {
        if (has_action(signals[i], SIG_DFL))
            set_action(signals[i], on_signal);
    }
}

void na_os_sudden_exit_begin(int status)
{
    begin(EXITS + (status & 0xFF), SIGTERM);
}

bool na_os_sudden_exit_has_begun(void)
{
    return ending && na_os_process_id() == owner;
}

bool na_os_sudden_exit_claim(void)
{
    unblock(watchdog_signal);
    return atomic_compare_exchange_strong(&claiming_thread, &(uint32_t){0}, na_os_thread_id());
}

void na_os_sudden_exit_finish(void)
{
    if (claiming_thread == na_os_thread_id() && flush_once())
        end_by(ending);
    wait_for_the_end();
}

void na_os_sudden_exit_flush_before_sigint(void)
{
    if (na_os_process_id() != owner)
        return;
    if (!begin(SIGINT, SIGTERM))
        on_normal_exit();
    flush_once();
    /* Python exits in the usual way after all, if the exception was caught. */
    syscall(SYS_timer_delete, watchdog);
    owner = 0;
    ending = 0;
}
