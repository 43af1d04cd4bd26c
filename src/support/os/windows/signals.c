#include "support/os/signals.h"

#include "support/os/windows/win32.h"

#include <errno.h>

/* No write raises a signal here, and no handler interrupts a thread. But the program must find the
 * system's last error as it left it, like errno. */

na_os_held_signals na_os_hold_write_signals(void)
{
    return (na_os_held_signals){0};
}

void na_os_discard_write_signals(na_os_held_signals held)
{
    (void)held;
}

na_os_thread_state na_os_begin_uninterrupted(void)
{
    return (na_os_thread_state){.own = (int)GetLastError(), .error = errno};
}

void na_os_end_uninterrupted(na_os_thread_state before)
{
    errno = before.error;
    SetLastError((DWORD)before.own);
}
