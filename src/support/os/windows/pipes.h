/* pipes.h: what a channel needs on Windows beyond channel.h. A descriptor is a handle here.
 *
 * Functions return 0 or an errno value. */
#ifndef NA_OS_PIPES_H
#define NA_OS_PIPES_H

#include "support/os/windows/win32.h"

/* Only 32 bits of a handle count, so that 32-bit programs can share it. */
static inline HANDLE na_pipe_handle(int descriptor)
{
    return LongToHandle(descriptor); // NOLINT(performance-no-int-to-ptr)
}

/* Each makes one end of a connection, for overlapped use. Both ends must be of the same user, and
 * a supervisor that runs as administrator admits only such processes. A server's end takes one
 * client. `is_first` fails if the name is in use. The second waits while no end is free. */
int na_pipe_create(const char *name, bool is_first, HANDLE *server);
int na_pipe_open(const char *name, HANDLE *client);

/* Waits until some descriptors are ready, or for `milliseconds`, which may be INFINITE. A
 * connection is ready if a read would not wait. Up to 63 may be other handles, which are ready once
 * signalled. Ten times a second it calls `goes_on`, unless that is NULL, and stops at false. */
int na_pipe_poll(const int *descriptors, bool *are_ready, size_t count, DWORD milliseconds,
                 bool (*goes_on)(void));

/* Moves 1 to `size` bytes, and waits until it can. */
int na_pipe_transfer(HANDLE pipe, void *bytes, size_t size, bool is_write, size_t *count);

/* False once the other end has been closed, even if there is something left to read. */
bool na_pipe_has_peer(HANDLE pipe);

/* The rest is channel.c's. The first makes one more end at a listener's address, for another
 * process. The second makes a listener of such an end, which it takes over. */
int na_channel_make_end(int listener, HANDLE *server);
int na_channel_adopt(const char *name, HANDLE server, int *listener);

/* Closes a connection or a listener. What has been sent can still be read. */
void na_channel_close(int descriptor);

#endif
