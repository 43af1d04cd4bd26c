/* Only _exit is covered: nothing can be done before TerminateProcess, and the console's signals are
 * the program's. Unlike Linux's, _exit runs the exit handlers of every library. */
#include "support/os/sudden_exit.h"

#include "support/os/windows/win32.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    PATIENCE_MS = 5000
};

static void (*flush_function)(void);
static atomic_bool has_begun;
static _Atomic DWORD claimant;
static atomic_int exit_status;

static DWORD WINAPI end_late(void *nothing)
{
    (void)nothing;
    Sleep(PATIENCE_MS);
    return TerminateProcess(GetCurrentProcess(), (UINT)exit_status);
}

void na_os_sudden_exit_install(void (*flush)(void), int relay_signal)
{
    (void)relay_signal;
    flush_function = flush;
}

void na_os_sudden_exit_adopt(void)
{
}

void na_os_sudden_exit_begin(int status)
{
    if (atomic_exchange(&has_begun, true))
        return;
    exit_status = status;
    CreateThread(NULL, 0, end_late, NULL, 0, NULL);
}

bool na_os_sudden_exit_has_begun(void)
{
    return has_begun;
}

bool na_os_sudden_exit_claim(void)
{
    return atomic_compare_exchange_strong(&claimant, &(DWORD){0}, GetCurrentThreadId());
}

_Noreturn void na_os_sudden_exit_finish(void)
{
    if (claimant != GetCurrentThreadId())
        Sleep(INFINITE);
    flush_function();
    _exit(exit_status);
}

/* Python ends with a status here, by C's exit. */
void na_os_sudden_exit_flush_before_sigint(void)
{
}
