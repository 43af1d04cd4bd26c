#include "support/os/kept_file.h"

#include "support/os/descriptors.h"
#include "support/os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The errno value of a call that was to make a file larger, and failed. */
static int growth_error(void)
{
    if (errno == EFBIG)
        na_os_expect_size_signal();
    return errno;
}

static int open_and_lock(na_kept_file *file, int flags, unsigned mode)
{
    file->descriptor = na_os_reserved_open(file->path, flags | O_RDWR, mode);
    if (file->descriptor < 0)
        return errno;
    /* Where there are no locks, readers go by the process id. */
    fcntl(file->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    return 0;
}

static bool is_ours(const na_kept_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

static int ensure_open(na_kept_file *file)
{
    if (is_ours(file))
        return 0;
    na_kept_file_close(file);
    int error = open_and_lock(file, 0, 0);
    if (error || is_ours(file))
        return error;
    na_os_reserved_close(file->descriptor);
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

int na_kept_file_create(na_kept_file *file, bool is_private)
{
    int error = open_and_lock(file, O_CREAT | O_EXCL, is_private ? 0600 : 0666);
    if (error)
        return error;
    struct stat status = {0};
    fstat(file->descriptor, &status);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    overwrite_in_place(file->descriptor);
    return 0;
}

int na_kept_file_write(na_kept_file *file, uint64_t offset, const na_os_bytes *parts, int count)
{
    struct iovec all[NA_OS_MOST_PARTS] = {0}, *left = all;
    for (int i = 0; i < count; i++)
        all[i] = (struct iovec){(void *)parts[i].bytes, parts[i].length};
    int error = ensure_open(file);
    while (!error && count > 0) {
        ssize_t result = pwritev(file->descriptor, left, count, (off_t)offset);
        if (result < 0 && errno == EINTR)
            continue;
        if (result <= 0)
            return result < 0 ? growth_error() : EIO;
        size_t written = (size_t)result;
        offset += written;
        for (; count > 0 && written >= left->iov_len; left++, count--)
            written -= left->iov_len;
        if (count > 0)
            *left = (struct iovec){(char *)left->iov_base + written, left->iov_len - written};
    }
    return error;
}

/* RLIMIT_FSIZE refuses a write at any offset beyond it, but not a store into a mapping. */
int na_kept_file_write_start(na_kept_file *file, na_os_bytes start)
{
    int error = na_kept_file_write(file, 0, &start, 1);
    void *address = NULL;
    if (error != EFBIG || lseek(file->descriptor, 0, SEEK_END) < (off_t)start.length ||
        na_kept_file_map(file, 0, start.length, &address) != 0 || !address)
        return error;
    memcpy(address, start.bytes, start.length);
    munmap(address, start.length);
    return 0;
}

int na_kept_file_map(na_kept_file *file, uint64_t offset, size_t length, void **address)
{
    int error = ensure_open(file);
    if (error)
        return error;
    *address =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, (off_t)offset);
    return *address == MAP_FAILED ? errno : 0; // NOLINT(performance-no-int-to-ptr)
}

void na_kept_file_unmap(void *address, size_t length)
{
    munmap(address, length);
}

/* The kernel is called directly because ThreadSanitizer takes mmap for a write to the range. */
void na_kept_file_detach(void *address, size_t length)
{
    syscall(SYS_mmap, address, length, (long)(PROT_READ | PROT_WRITE),
            (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED), -1L, 0L);
}

void na_kept_file_reserve(na_kept_file *file, uint64_t offset, uint64_t length)
{
    if (!ensure_open(file) &&
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)length) != 0)
        growth_error();
}

uint64_t na_kept_file_disk_room(na_kept_file *file)
{
    struct statvfs disk;
    if (ensure_open(file) || fstatvfs(file->descriptor, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

bool na_kept_file_was_deleted(const na_kept_file *file, const char *directory)
{
    if (!na_os_reserved_is_missing(file->path))
        return false;
    /* NFS and FUSE keep a deleted file under a hidden name while it is open. */
    struct stat status;
    return !na_os_reserved_is_missing(directory) || !is_ours(file) ||
           (fstat(file->descriptor, &status) == 0 && status.st_nlink == 0);
}

int na_kept_file_truncate(na_kept_file *file, uint64_t length)
{
    int error = ensure_open(file);
    if (error)
        return error;
    return ftruncate(file->descriptor, (off_t)length) == 0 ? 0 : growth_error();
}

void na_kept_file_close(na_kept_file *file)
{
    if (is_ours(file))
        na_os_reserved_close(file->descriptor);
    else if (file->descriptor >= 0)
        na_os_reserved_forget();
    file->descriptor = -1;
}

void na_kept_file_delete(const na_kept_file *file)
{
    na_os_reserved_unlink(file->path);
}

uint64_t na_os_append_zeros(const char *path, uint64_t count)
{
    static const char zeros[4096];
    int file = na_os_reserved_open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (file < 0)
        return 0;
    for (ssize_t written; count > 0; count -= (uint64_t)written) {
        written = write(file, zeros, count < sizeof zeros ? count : sizeof zeros);
        if (written <= 0) {
            growth_error();
            break;
        }
    }
    off_t size = lseek(file, 0, SEEK_CUR);
    na_os_reserved_close(file);
    return size > 0 ? (uint64_t)size : 0;
}
