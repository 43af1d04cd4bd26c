#include "support/os/stacks.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>

/* What an unlimited stack is taken to have. The kernel leaves at least this much free below it. */
#define LARGEST ((size_t)128 << 20)

na_os_stack na_os_thread_stack(void)
{
    /* For the process's first stack, pthread_getattr_np would read /proc. The kernel has put the
     * program's path at its very top. */
    struct rlimit limit;
    na_os_stack stack = {getauxval(AT_EXECFN), 0};
    if (getrlimit(RLIMIT_STACK, &limit) == 0)
        stack.size = limit.rlim_cur < LARGEST ? limit.rlim_cur : LARGEST;
    if (stack.top - (uintptr_t)__builtin_frame_address(0) < stack.size)
        return stack;

    pthread_attr_t attributes;
    void *bottom;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return (na_os_stack){0};
    int error = pthread_attr_getstack(&attributes, &bottom, &stack.size);
    pthread_attr_destroy(&attributes);
    return error ? (na_os_stack){0} : (na_os_stack){(uintptr_t)bottom + stack.size, stack.size};
}
