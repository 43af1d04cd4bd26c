#include "support/os/boot.h"

#include "support/os/windows/win32.h"

#include <stdio.h>
#include <string.h>
#include <winternl.h>

void na_boot_id(char *id, size_t size)
{
    /* Setting the clock moves the time of the boot, and adds as much to its bias. */
    struct {
        uint64_t boot, now, zone_bias, zone, boot_bias, sleep_bias;
    } times = {0};
    NtQuerySystemInformation(SystemTimeOfDayInformation, &times, sizeof times, NULL);
    char host[MAX_COMPUTERNAME_LENGTH + 1] = "";
    GetComputerNameA(host, &(DWORD){sizeof host});
    memset(id, 0, size);
    snprintf(id, size, "%llx-%s", times.boot - times.boot_bias, host);
}
