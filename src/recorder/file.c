#include "recorder/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_and_lock(na_file *file, int flags, mode_t mode)
{
    int descriptor = open(file->path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, mode);
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
        /* The program closed a standard stream, and may still print to it. */
        int low = descriptor;
        descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    file->descriptor = descriptor;
    if (descriptor < 0)
        return errno;
    /* Where there are no locks, readers go by the process id. */
    fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    return 0;
}

static bool is_ours(const na_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

static int ensure_open(na_file *file)
{
    if (is_ours(file))
        return 0;
    int error = open_and_lock(file, 0, 0);
    if (error || is_ours(file))
        return error;
    close(file->descriptor);
    file->descriptor = -1;
    return ESTALE;
}

/* Btrfs needs fresh space to overwrite a block, unless told otherwise while the file is empty. */
static void overwrite_in_place(int descriptor)
{
    long flags = 0;
    if (ioctl(descriptor, FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_NOCOW_FL;
        ioctl(descriptor, FS_IOC_SETFLAGS, &flags);
    }
}

int na_file_create(na_file *file, mode_t mode)
{
    int error = open_and_lock(file, O_CREAT | O_EXCL, mode);
    if (error)
        return error;
    struct stat status = {0};
    fstat(file->descriptor, &status);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    overwrite_in_place(file->descriptor);
    return 0;
}

int na_file_write(na_file *file, uint64_t offset, struct iovec *parts, int count)
{
    int error = ensure_open(file);
    while (!error && count > 0) {
        ssize_t result = pwritev(file->descriptor, parts, count, (off_t)offset);
        if (result < 0 && errno == EINTR)
            continue;
        if (result <= 0)
            return result < 0 ? errno : EIO;
        size_t written = (size_t)result;
        offset += written;
        for (; count > 0 && written >= parts->iov_len; parts++, count--)
            written -= parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
    return error;
}

int na_file_map(na_file *file, uint64_t offset, size_t length, void **address)
{
    int error = ensure_open(file);
    if (error)
        return error;
    *address =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, (off_t)offset);
    return *address == MAP_FAILED ? errno : 0; // NOLINT(performance-no-int-to-ptr)
}

void na_file_reserve(na_file *file, uint64_t offset, uint64_t length)
{
    if (!ensure_open(file))
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)length);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

bool na_file_was_deleted(const na_file *file, const char *directory)
{
    if (!is_missing(file->path))
        return false;
    /* NFS and FUSE keep a deleted file under a hidden name while it is open. */
    struct stat status;
    return !is_missing(directory) || !is_ours(file) ||
           (fstat(file->descriptor, &status) == 0 && status.st_nlink == 0);
}

int na_file_truncate(na_file *file, uint64_t length)
{
    int error = ensure_open(file);
    if (error)
        return error;
    return ftruncate(file->descriptor, (off_t)length) == 0 ? 0 : errno;
}

void na_file_close(na_file *file)
{
    if (is_ours(file))
        close(file->descriptor);
    file->descriptor = -1;
}
