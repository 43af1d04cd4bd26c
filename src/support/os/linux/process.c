#include "support/os/linux/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 1 << 18,
    PASSED_DESCRIPTOR = 3,
    WITNESS_PATIENCE_NS = 50 * 1000 * 1000, /* a scheduler signals one process after the other */
    WATCH_INTERVAL_MS = 100,
};

typedef struct {
    char *const *command, *const *environment;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t process;
    int error;
} spawning;

__attribute__((no_sanitize("address"))) static int spawn_and_exit(void *argument)
{
    spawning *job = argument;
    setsid();
    job->error = posix_spawn(&job->process, job->command[0], &job->files, &job->attributes,
                             job->command, job->environment);
    return 0;
}

/* The command's parent is a short-lived clone that shares our memory while this thread waits.
 * It has no exit signal, so neither a SIGCHLD handler nor the program's own `wait` meets it. */
int na_process_spawn_detached(char *const *command, char *const *environment, int passed,
                              int *process)
{
    char *stack = malloc(STACK_BYTES);
    if (!stack)
        return ENOMEM;
    spawning job = {.command = command, .environment = environment, .error = ECHILD};
    sigset_t all, none, before;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&job.files);
    posix_spawn_file_actions_adddup2(&job.files, passed, PASSED_DESCRIPTOR);
    posix_spawnattr_init(&job.attributes);
    posix_spawnattr_setsigmask(&job.attributes, &none);
    posix_spawnattr_setsigdefault(&job.attributes, &all);
    posix_spawnattr_setflags(&job.attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    pthread_sigmask(SIG_BLOCK, &all, &before);
    pid_t parent = clone(spawn_and_exit, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, &job);
    if (parent < 0)
        job.error = errno;
    else
        waitpid(parent, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    posix_spawnattr_destroy(&job.attributes);
    posix_spawn_file_actions_destroy(&job.files);
    free(stack);
    *process = job.process;
    return job.error;
}

void na_process_die_with(int parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        (void)raise(SIGKILL);
}

/* The witness is asked whether it got `signal`, or told to watch a `stopped` process. */
typedef struct {
    int signal, stopped;
} question;

/* A signal that has come. */
typedef struct {
    int number;
    pid_t sender;
    bool is_from_terminal;
} arrival;

static int signals[2]; /* a pipe of arrivals */
static int lent_terminal = -1;
static int to_witness;
static volatile pid_t witness;
static struct sigaction on_interrupt;

/* Returns the letter that `ps` shows, X for a process that is gone, or else '?'. */
static char state_of(int process)
{
    if (kill(process, 0) != 0 && errno == ESRCH)
        return 'X';
    /* Inside a container, /proc may be absent, or show the processes outside. */
    char text[512] = {0};
    if (readlink("/proc/self", text, sizeof text - 1) < 0 || strtol(text, NULL, 10) != getpid())
        return '?';
    snprintf(text, sizeof text, "/proc/%d/stat", process);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return '?';
    const char *name_end = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    return (char)(name_end ? name_end[2] : 'X');
}

bool na_process_is_alive(int process)
{
    return process > 0 && !strchr("ZX", state_of(process));
}

/* Runs with all signals blocked, so that each stays pending until it is asked about. */
static void be_witness(int link, pid_t supervisor)
{
    question asked;
    while (read(link, &asked, sizeof asked) == sizeof asked) {
        /* Someone may continue the program alone. The next question ends the watch. */
        struct pollfd next = {.fd = link, .events = POLLIN};
        while (asked.stopped && poll(&next, 1, WATCH_INTERVAL_MS) <= 0)
            if (!strchr("Tt?", state_of(asked.stopped)))
                kill(supervisor, SIGCONT);
        if (!asked.signal)
            continue;
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, asked.signal);
        bool saw = sigtimedwait(&wanted, NULL, &(struct timespec){0, WITNESS_PATIENCE_NS}) > 0;
        send(link, &saw, sizeof saw, MSG_NOSIGNAL);
    }
    _exit(0);
}

static bool ask_witness(question asked)
{
    bool saw = false;
    if (send(to_witness, &asked, sizeof asked, MSG_NOSIGNAL) == sizeof asked && asked.signal)
        recv(to_witness, &saw, sizeof saw, 0);
    return saw;
}

static bool stops(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGSYS;
}

static void on_signal(int number, siginfo_t *details, void *context)
{
    (void)context;
    int error = errno;
    bool is_from_kernel = details->si_code > 0;
    bool is_terminals =
        number == SIGINT || number == SIGQUIT || number == SIGWINCH || stops(number);
    if (is_from_kernel && is_fault(number)) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    } else if (is_from_kernel || (details->si_pid != getpid() && details->si_pid != witness)) {
        /* Not our own SIGPIPE, nor the witness waking us. A full pipe loses the signal. */
        arrival come = {number, is_from_kernel ? 0 : details->si_pid,
                        is_from_kernel && is_terminals};
        (void)!write(signals[1], &come, sizeof come);
    }
    errno = error;
}

static void catch_signal(int number, struct sigaction *before)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(number, &action, before);
}

int na_process_begin_relay(int *descriptor)
{
    int link[2];
    if (pipe2(signals, O_CLOEXEC | O_NONBLOCK) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link))
        return errno;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pid_t supervisor = getpid();
    witness = fork(); /* If that fails, every signal counts as sent to this process alone. */
    if (witness == 0) {
        for (int inherited = 0; inherited < FD_SETSIZE; inherited++)
            if (inherited != link[1])
                close(inherited);
        be_witness(link[1], supervisor);
    }
    close(link[1]);
    to_witness = link[0];
    for (int number = 1; number < NSIG; number++)
        catch_signal(number, number == SIGINT ? &on_interrupt : NULL);
    pthread_sigmask(SIG_UNBLOCK, &all, NULL);
    *descriptor = signals[0];
    struct rlimit limit; /* Each process of the run takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return 0;
}

static void stop_beside(int process, int number)
{
    ask_witness((question){.stopped = process});
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    catch_signal(number, NULL);
    ask_witness((question){0});
}

static void pass_on(int process, bool is_apart, int number, bool was_for_group)
{
    pid_t group = getpgid(process);
    if (group <= 1 || group == getpgrp()) {
        if (!was_for_group)
            kill(process, number);
    } else if (is_apart && stops(number)) {
        /* The kernel discards these in a group that no shell of its own session looks after. */
        kill(-group, SIGSTOP);
        stop_beside(process, SIGSTOP);
    } else if (!was_for_group && !(is_apart && number == SIGCONT)) {
        kill(process, number);
    } else if (is_apart || getpgrp() == getpid()) {
        /* Without us the program would lead the group, and could not have left it. */
        kill(-group, number);
    }
}

int na_process_relay(int process, bool is_apart)
{
    arrival come[256];
    ssize_t count = read(signals[0], come, sizeof come) / (ssize_t)sizeof *come;
    /* Signals of one number merge while they wait in the witness, so it is asked once for all. */
    bool was_asked[NSIG] = {0}, saw[NSIG] = {0};
    int fatal = 0;
    for (ssize_t at = 0; at < count; at++) {
        int number = come[at].number;
        if (number == SIGCHLD)
            continue;
        if (!was_asked[number])
            saw[number] = ask_witness((question){.signal = number});
        was_asked[number] = true;
        /* With these a program tells whoever started it that it is ready. */
        bool is_message = number == SIGUSR1 || number == SIGUSR2 || number >= SIGRTMIN;
        if (!is_message || come[at].sender != process || saw[number])
            pass_on(process, is_apart, number, saw[number] || come[at].is_from_terminal);
        else if (getppid() > 0)
            kill(getppid(), number);
        if (!stops(number) && number != SIGCONT && number != SIGWINCH && number != SIGURG)
            fatal = number;
    }
    return fatal;
}

static void set_foreground(int terminal, pid_t group)
{
    sigset_t background, before;
    sigemptyset(&background);
    sigaddset(&background, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &background, &before);
    tcsetpgrp(terminal, group);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Without us the child would lead its group, and setpgrp would have left it in the foreground. */
static bool lend_terminal(int child)
{
    if (getpgid(child) != child || getpgrp() != getpid())
        return false;
    if (lent_terminal < 0)
        lent_terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    if (tcgetpgrp(lent_terminal) != getpgrp())
        return false;
    set_foreground(lent_terminal, child);
    kill(-child, SIGCONT);
    return true;
}

bool na_process_has_ended(int child, int *status)
{
    int change;
    for (;;) {
        if (waitpid(child, &change, WNOHANG | WUNTRACED) != child)
            return false;
        if (!WIFSTOPPED(change))
            break;
        /* Left for later, the signal that stopped the child would stop it once more. This may take
         * the SIGCHLD of its end too, so the child is looked at again. */
        na_process_relay(child, false);
        bool wants_terminal = WSTOPSIG(change) == SIGTTIN || WSTOPSIG(change) == SIGTTOU;
        if (!wants_terminal || !lend_terminal(child))
            stop_beside(child, WSTOPSIG(change));
    }
    if (tcgetpgrp(lent_terminal) == child)
        set_foreground(lent_terminal, getpgrp());
    *status = WIFSIGNALED(change) ? -WTERMSIG(change) : WEXITSTATUS(change);
    return true;
}

void na_process_end_relay(void)
{
    close(to_witness);
    if (witness > 0) {
        kill(witness, SIGKILL);
        waitpid(witness, NULL, 0);
    }
    sigaction(SIGINT, &on_interrupt, NULL);
    for (int number = 1; number < NSIG; number++)
        if (stops(number))
            (void)signal(number, SIG_DFL);
}

void na_process_die_of(int number)
{
    sigset_t all;
    sigfillset(&all);
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &all, NULL);
    (void)raise(number);
}
