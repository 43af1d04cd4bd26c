#include "support/os/stacks.h"

#include "support/os/windows/win32.h"

na_os_stack na_os_thread_stack(void)
{
    ULONG_PTR bottom, top;
    GetCurrentThreadStackLimits(&bottom, &top);
    return (na_os_stack){top, top - bottom};
}
