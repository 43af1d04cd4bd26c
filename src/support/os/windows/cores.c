#include "support/os/cores.h"

#include "support/os/windows/win32.h"

#include <process.h>

size_t na_cores_available(void)
{
    DWORD_PTR allowed = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    /* The mask is empty for a process that has threads in several groups of 64 cores. */
    return allowed ? (size_t)__builtin_popcountll(allowed)
                   : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

/* On x86-64 the two kinds of function are called alike. */
uintptr_t na_cores_start(void *(*function)(void *argument), void *argument)
{
    return _beginthreadex(NULL, 0, (_beginthreadex_proc_type)(void (*)(void))function, argument, 0,
                          NULL);
}

bool na_cores_join(uintptr_t thread, long milliseconds)
{
    HANDLE handle = (HANDLE)thread; // NOLINT(performance-no-int-to-ptr)
    return WaitForSingleObject(handle, (DWORD)milliseconds) != WAIT_TIMEOUT && CloseHandle(handle);
}
