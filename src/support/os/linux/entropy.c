#include "support/os/entropy.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    NEVER_WAIT = 1 /* GRND_NONBLOCK, whose header an old glibc lacks */
};

bool na_os_random_bytes(void *bytes, size_t size)
{
    return syscall(SYS_getrandom, bytes, size, NEVER_WAIT) == (long)size;
}
