#include "support/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

char *na_os_file_long_path(const char *path)
{
    (void)path;
    return NULL;
}

int na_os_file_open(const char *path, bool to_write, int *file)
{
    *file = open(path, (to_write ? O_WRONLY : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    return *file < 0 ? errno : 0;
}

int na_os_file_close(int file)
{
    return close(file) == 0 ? 0 : errno;
}

uint64_t na_os_file_size(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

uint64_t na_os_file_size_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

uint64_t na_os_file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int na_os_file_read(int file, void *bytes, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(file, (char *)bytes + done, length - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count ? errno : ENODATA;
    }
    return 0;
}

int na_os_file_write(int file, const void *bytes, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t count =
            pwrite(file, (const char *)bytes + done, length - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count ? errno : EIO;
    }
    return 0;
}

int na_os_file_write_some(int file, const void *bytes, size_t length, size_t *sent)
{
    ssize_t count = write(file, bytes, length);
    if (count >= 0)
        *sent += (size_t)count;
    else if (errno == EAGAIN)
        usleep(1000);
    else if (errno != EINTR)
        return errno;
    return 0;
}

int na_os_file_is_kept(int file, bool *is_kept)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(file, F_OFD_GETLK, &lock) != 0)
        return errno;
    *is_kept = lock.l_type != F_UNLCK;
    return 0;
}

int na_os_file_errno(int code)
{
    return code;
}
