/* UNFINISHED */
#include "support/os/channel.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#pragma clang diagnostic ignored "-Wunused-parameter"

int na_channel_listen(const char *name, int *listener)
{
    return ENOSYS;
}

int na_channel_accept(int listener, int *connection, int *process, bool *is_trusted)
{
    return ENOSYS;
}

int na_channel_connect(const char *name, unsigned user, int *connection)
{
    return ENOSYS;
}

int na_channel_send(int connection, const void *bytes, size_t length)
{
    return ENOSYS;
}

int na_channel_receive(int connection, void *bytes, size_t length)
{
    return ENOSYS;
}

int na_channel_wait(int connection)
{
    return ENOSYS;
}
