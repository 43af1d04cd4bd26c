#include "support/os/linux/inheritance.h"

#include "support/os/channel.h"
#include "support/os/linux/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_DESCRIPTORS = 253, /* that Linux passes in one message */
    POLL_NS = 200 * 1000 * 1000,
};

typedef struct {
    int count, numbers[MOST_DESCRIPTORS]; /* rising */
    sigset_t ignored, blocked;
    struct rlimit descriptor_limit; /* which the supervisor raises for itself */
} inheritance;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * MOST_DESCRIPTORS)];
} descriptor_list;

/* Python opens its own files close-on-exec, so the others are inherited. Returns their number. */
static int list_inherited(int *numbers, int most)
{
    int count = 0, last = FD_SETSIZE - 1;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        last = number > last ? number : last;
    }
    if (folder)
        closedir(folder);
    for (int number = 0; number <= last; number++)
        if (fcntl(number, F_GETFD) == 0 && count++ < most)
            numbers[count - 1] = number;
    return count;
}

void na_inheritance_release(int kept)
{
    for (int count = MOST_DESCRIPTORS + 1; count > MOST_DESCRIPTORS;) {
        int numbers[MOST_DESCRIPTORS];
        count = list_inherited(numbers, MOST_DESCRIPTORS);
        for (int at = 0; at < count && at < MOST_DESCRIPTORS; at++)
            if (numbers[at] != STDERR_FILENO && numbers[at] != kept)
                close(numbers[at]);
    }
    int null;
    while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
        continue;
    if (null >= 0)
        close(null);
}

int na_inheritance_send(int link[2])
{
    inheritance sent = {0};
    sent.count = list_inherited(sent.numbers, MOST_DESCRIPTORS);
    if (sent.count > MOST_DESCRIPTORS)
        return EMFILE;
    getrlimit(RLIMIT_NOFILE, &sent.descriptor_limit);
    pthread_sigmask(SIG_BLOCK, NULL, &sent.blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        bool is_pythons = number == SIGPIPE || number == SIGXFSZ; /* it always ignores these */
        if (!is_pythons && sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&sent.ignored, number);
    }
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return errno;
    for (int end = 0; end < 2; end++) /* clear of the standard streams, which may be closed */
        link[end] = fcntl(pair[end], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(pair[0]);
    close(pair[1]);

    size_t size = sizeof(int) * (size_t)sent.count;
    descriptor_list list = {
        .header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&list.header), sent.numbers, size);
    struct msghdr message = {.msg_iov = &(struct iovec){&sent, sizeof sent},
                             .msg_iovlen = 1,
                             .msg_control = &list,
                             .msg_controllen = CMSG_SPACE(size)};
    return sendmsg(link[0], &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

static bool take_inheritance(int link)
{
    inheritance taken;
    descriptor_list list = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&taken, sizeof taken},
                             .msg_iovlen = 1,
                             .msg_control = &list,
                             .msg_controllen = sizeof list};
    if (recvmsg(link, &message, MSG_CMSG_CLOEXEC) != sizeof taken || message.msg_flags & MSG_CTRUNC)
        return false;
    int received[MOST_DESCRIPTORS];
    memcpy(received, CMSG_DATA(&list.header), sizeof(int) * (size_t)taken.count);
    /* First out of each other's way: one may have arrived under the number that another needs. */
    for (int at = 0; at < taken.count; at++)
        received[at] = fcntl(received[at], F_DUPFD_CLOEXEC, taken.numbers[taken.count - 1] + 3);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        close(standard);
    close(link);
    for (int at = 0; at < taken.count; at++)
        dup2(received[at], taken.numbers[at]);
    setrlimit(RLIMIT_NOFILE, &taken.descriptor_limit);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, sigismember(&taken.ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &taken.blocked, NULL);
    return true;
}

static bool is_closed(int link, int milliseconds)
{
    return poll(&(struct pollfd){.fd = link, .events = POLLRDHUP}, 1, milliseconds) > 0;
}

void na_inheritance_be_parent(int link, char *const *command)
{
    /* What nsys sends goes to the process group, and so reaches the command without us. */
    sigset_t all, on_child;
    sigfillset(&all);
    sigemptyset(&on_child);
    sigaddset(&on_child, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    int parent = getpid(), child = fork(), status;
    if (child == 0) {
        na_process_die_with(parent);
        if (take_inheritance(link))
            execv(command[0], command);
        _exit(2);
    }
    if (child < 0 || na_channel_send(link, &child, sizeof child))
        _exit(2);
    while (waitpid(child, &status, WNOHANG) != child) {
        if (is_closed(link, 0))
            _exit(2);
        sigtimedwait(&on_child, NULL, &(struct timespec){0, POLL_NS});
    }
    status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    /* nsys's session lasts as long as this process, and the supervisor may have a capture to stop.
     */
    if (na_channel_send(link, &status, sizeof status) == 0)
        while (!is_closed(link, -1))
            continue;
    _exit(0);
}

int na_inheritance_receive(int link, int *number)
{
    return na_channel_receive(link, number, sizeof *number);
}
