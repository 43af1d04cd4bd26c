#include "support/os/descriptors.h"

/* Our files are handles. The program cannot run out of those, and has no root to change. */

void na_os_descriptors_reserve(void)
{
}

void na_os_descriptors_release(void)
{
}

void na_os_descriptors_lend(bool lent)
{
    (void)lent;
}
