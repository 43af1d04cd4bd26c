/* A named pipe has no backlog: each client needs a server's end that is free. So a listener has a
 * thread, which makes a new end whenever the last is taken, and queues the connections. Its
 * descriptor is an event that is set while the queue holds any. */
#include "support/os/channel.h"

#include "support/os/cores.h"
#include "support/os/threads.h"
#include "support/os/windows/pipes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    WAIT_MS = 100,     /* Ctrl-C does not end a wait */
    RETRY_MS = 50,     /* after the system has refused a new end */
    HANDOVER_MS = 5000 /* for the thread to queue a client that has connected */
};

typedef struct queued {
    struct queued *next;
    HANDLE pipe;
} queued;

typedef struct server {
    struct server *next;
    char *name;
    HANDLE has_any, has_client, must_end; /* events */
    uintptr_t thread;
    HANDLE free_end;
    queued *first, **last;
} server;

static na_os_mutex lock; /* of the list, and of each server's free end and queue */
static server *servers;

/* Returns false if the listener is being closed. */
static bool await_client(server *own)
{
    OVERLAPPED request = {.hEvent = own->has_client};
    /* A client that came before this call makes it fail, and so does one that has left again. */
    if (ConnectNamedPipe(own->free_end, &request) || GetLastError() != ERROR_IO_PENDING)
        return WaitForSingleObject(own->must_end, 0) == WAIT_TIMEOUT;
    const HANDLE events[] = {own->must_end, own->has_client};
    if (WaitForMultipleObjects(2, events, FALSE, INFINITE) == WAIT_OBJECT_0 + 1)
        return true;
    CancelIoEx(own->free_end, &request);
    GetOverlappedResult(own->free_end, &request, &(DWORD){0}, TRUE);
    return false;
}

static bool queue_client(server *own)
{
    HANDLE next_end;
    queued *client = calloc(1, sizeof *client);
    na_os_mutex_lock(&lock);
    bool is_queued = client && !na_pipe_create(own->name, false, &next_end);
    if (is_queued) {
        client->pipe = own->free_end;
        own->free_end = next_end;
        *own->last = client;
        own->last = &client->next;
        SetEvent(own->has_any);
    } else {
        free(client);
    }
    na_os_mutex_unlock(&lock);
    return is_queued;
}

static void *keep_accepting(void *argument)
{
    server *own = argument;
    while (await_client(own))
        if (!queue_client(own))
            Sleep(RETRY_MS);
    return NULL;
}

static HANDLE take_client(server *own)
{
    queued *client = own->first;
    HANDLE pipe = client->pipe;
    if (!(own->first = client->next)) {
        own->last = &own->first;
        ResetEvent(own->has_any);
    }
    free(client);
    return pipe;
}

static void destroy(server *own)
{
    if (own->thread) {
        SetEvent(own->must_end);
        na_cores_join(own->thread, (long)INFINITE);
    }
    CloseHandle(own->free_end);
    while (own->first)
        CloseHandle(take_client(own));
    const HANDLE events[] = {own->has_any, own->has_client, own->must_end};
    for (int at = 0; at < 3; at++)
        if (events[at])
            CloseHandle(events[at]);
    free(own->name);
    free(own);
}

int na_channel_adopt(const char *name, HANDLE end, int *listener)
{
    server *own = calloc(1, sizeof *own);
    if (!own) {
        CloseHandle(end);
        return ENOMEM;
    }
    *own = (server){.name = _strdup(name), .free_end = end, .last = &own->first};
    own->has_any = CreateEventW(NULL, TRUE, FALSE, NULL);
    own->has_client = CreateEventW(NULL, TRUE, FALSE, NULL);
    own->must_end = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (own->name && own->has_any && own->has_client && own->must_end)
        own->thread = na_cores_start(keep_accepting, own);
    if (!own->thread) {
        destroy(own);
        return ENOMEM;
    }
    na_os_mutex_lock(&lock);
    own->next = servers;
    servers = own;
    na_os_mutex_unlock(&lock);
    *listener = HandleToLong(own->has_any);
    return 0;
}

int na_channel_listen(const char *name, int *listener)
{
    HANDLE end;
    int error = na_pipe_create(name, true, &end);
    return error ? error : na_channel_adopt(name, end, listener);
}

/* Returns the link that leads to it, or the NULL at the end of the list. Needs the lock. */
static server **find_server(int listener)
{
    server **link = &servers;
    while (*link && (*link)->has_any != na_pipe_handle(listener))
        link = &(*link)->next;
    return link;
}

int na_channel_make_end(int listener, HANDLE *end)
{
    na_os_mutex_lock(&lock);
    const server *own = *find_server(listener);
    int error = own ? na_pipe_create(own->name, false, end) : EBADF;
    na_os_mutex_unlock(&lock);
    return error;
}

void na_channel_close(int descriptor)
{
    na_os_mutex_lock(&lock);
    server **link = find_server(descriptor), *own = *link;
    if (own)
        *link = own->next;
    na_os_mutex_unlock(&lock);
    if (own)
        destroy(own);
    else
        CloseHandle(na_pipe_handle(descriptor));
}

static bool is_taken(HANDLE end)
{
    return PeekNamedPipe(end, NULL, 0, NULL, NULL, NULL) || GetLastError() == ERROR_BROKEN_PIPE;
}

int na_channel_accept(int listener, int *connection, int *process, bool *is_trusted)
{
    na_os_mutex_lock(&lock);
    server *own = *find_server(listener);
    /* A process can connect, send and end before the thread has woken, and must not be missed. */
    if (own && !own->first && is_taken(own->free_end)) {
        na_os_mutex_unlock(&lock);
        WaitForSingleObject(na_pipe_handle(listener), HANDOVER_MS);
        na_os_mutex_lock(&lock);
        own = *find_server(listener);
    }
    HANDLE pipe = own && own->first ? take_client(own) : NULL;
    na_os_mutex_unlock(&lock);
    if (!pipe)
        return own ? EAGAIN : EBADF;
    ULONG client = 0;
    GetNamedPipeClientProcessId(pipe, &client);
    *connection = HandleToLong(pipe);
    *process = (int)client;
    *is_trusted = true; /* nobody else can open the pipe */
    return 0;
}

int na_channel_connect(const char *name, unsigned user, int *connection)
{
    (void)user;
    HANDLE pipe = NULL;
    int error = na_pipe_open(name, &pipe);
    *connection = HandleToLong(pipe);
    return error;
}

/* A connection is a handle and no descriptor, so a program that closes all those leaves it. */
uint64_t na_channel_identity(int connection)
{
    return connection > 0 ? (uint64_t)connection : 0;
}

static int transfer_all(int connection, char *bytes, size_t length, bool is_write)
{
    int error = 0;
    for (size_t done = 0, count = 0; !error && done < length; done += count)
        error = na_pipe_transfer(na_pipe_handle(connection), bytes + done, length - done, is_write,
                                 &count);
    return error;
}

int na_channel_send(int connection, const void *bytes, size_t length)
{
    return transfer_all(connection, (char *)bytes, length, true);
}

int na_channel_receive(int connection, void *bytes, size_t length)
{
    return transfer_all(connection, bytes, length, false);
}

int na_channel_wait(int connection)
{
    bool is_ready;
    int error = na_pipe_poll(&connection, &is_ready, 1, WAIT_MS, NULL);
    return error ? error : is_ready ? 0 : EAGAIN;
}
