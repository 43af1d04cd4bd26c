#include "support/os/channel.h"

#include "support/os/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BACKLOG = 1 << 16, /* the kernel lowers it to its own limit */
    WAIT_MS = 100,     /* a signal that another thread takes does not end the wait */
};

/* Makes a socket, and calls bind or connect on it with an address in the abstract namespace. */
static int open_socket(const char *name, bool binds, int *descriptor)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    if (length >= sizeof address.sun_path)
        return ENAMETOOLONG;
    memcpy(address.sun_path + 1, name, length);
    const struct sockaddr *plain = (const struct sockaddr *)&address;
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (made < 0)
        return errno;
    if (binds ? bind(made, plain, size) || listen(made, BACKLOG) : connect(made, plain, size)) {
        int error = errno;
        close(made);
        return error;
    }
    *descriptor = na_os_descriptor_move_up(made);
    return *descriptor < 0 ? EMFILE : 0;
}

static bool is_peer_trusted(int connection, unsigned user, int *process)
{
    struct ucred peer = {0};
    int failed = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    *process = peer.pid;
    return !failed && (peer.uid == geteuid() || peer.uid == 0 || peer.uid == user);
}

int na_channel_listen(const char *name, int *listener)
{
    return open_socket(name, true, listener);
}

int na_channel_accept(int listener, int *connection, int *process, bool *is_trusted)
{
    while ((*connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
        *is_trusted = is_peer_trusted(*connection, 0, process);
        if (*is_trusted || geteuid() == 0)
            return 0;
        close(*connection);
    }
    return errno;
}

int na_channel_connect(const char *name, unsigned user, int *connection)
{
    int process, error = open_socket(name, false, connection);
    if (error)
        return error;
    fcntl(*connection, F_SETFL, 0);
    if (is_peer_trusted(*connection, user, &process))
        return 0;
    close(*connection);
    return EACCES;
}

uint64_t na_channel_identity(int connection)
{
    struct stat status;
    return fstat(connection, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

int na_channel_send(int connection, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(connection, (const char *)bytes + done, length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return errno;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

int na_channel_receive(int connection, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t received = recv(connection, (char *)bytes + done, length - done, 0);
        if (received == 0)
            return ECONNRESET;
        if (received < 0 && errno != EINTR)
            return errno;
        done += received > 0 ? (size_t)received : 0;
    }
    return 0;
}

int na_channel_wait(int connection)
{
    int ready = poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, WAIT_MS);
    return ready > 0 ? 0 : ready == 0 || errno == EINTR ? EAGAIN : errno;
}
