#include "support/threads.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool na_os_thread_is_main(void)
{
    return syscall(SYS_gettid) == getpid();
}

void na_os_thread_name(char *name, size_t size)
{
    if (size < 16 || prctl(PR_GET_NAME, name) != 0)
        name[0] = '\0';
}
