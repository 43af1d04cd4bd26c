#include "support/os/boot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void na_boot_id(char *id, size_t size)
{
    memset(id, 0, size);
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, id, size - 1) <= 0)
        gethostname(id, size - 1);
    if (file >= 0)
        close(file);
}
