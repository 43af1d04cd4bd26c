#include "support/os/entropy.h"

#include "support/os/windows/win32.h"

#include <bcrypt.h>

bool na_os_random_bytes(void *bytes, size_t size)
{
    return BCryptGenRandom(NULL, bytes, (ULONG)size, BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0;
}
