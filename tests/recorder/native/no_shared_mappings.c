/* Preloaded, it makes spools behave as on a file system that refuses shared mappings. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (flags & MAP_SHARED && readlink(link, path, sizeof path - 1) > 0 &&
        strstr(path, ".spool/")) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    __typeof__(&mmap) real = (__typeof__(&mmap))dlsym(RTLD_NEXT, "mmap");
    return real(address, length, protection, flags, file, offset);
}
