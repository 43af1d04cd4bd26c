/* UNFINISHED */
#include "support/os/listener.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#pragma clang diagnostic ignored "-Wunused-parameter"

int na_listener_start(void (*answer)(void), void (*urge)(void))
{
    return 0;
}

bool na_listener_is_answering(void)
{
    return false;
}

void na_listener_watch(int connection)
{
}

int na_listener_stop(uint64_t patience_ns)
{
    return 0;
}

int na_listener_ring(int process, int thread)
{
    return ENOSYS;
}
