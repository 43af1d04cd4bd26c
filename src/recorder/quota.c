#include "recorder/quota.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    TRACE_BYTES_PER_SPOOL_BYTE = 4, /* a call is 16 bytes in the spool, and at most 64 as a row */
    UNIT = 4096,
    MOST_UNITS = 4096,
    DISK_MARGIN = 1 << 20,
    FEWEST_SHARES = 16,
};

/* The file `quota` holds a byte for each unit that any process has claimed. Appending to it needs
 * neither a lock nor a shared mapping. Returns the bytes claimed by all. */
static uint64_t claim(na_quota *quota, uint64_t units)
{
    static const char zeros[MOST_UNITS];
    quota->claimed += units * UNIT;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/quota", quota->directory);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file < 0)
        return quota->claimed;
    for (ssize_t written; units > 0; units -= (uint64_t)written) {
        written = write(file, zeros, units < MOST_UNITS ? units : MOST_UNITS);
        if (written <= 0)
            break;
    }
    off_t size = lseek(file, 0, SEEK_CUR);
    close(file);
    uint64_t total = size > 0 ? (uint64_t)size * UNIT : 0;
    return total > quota->claimed ? total : quota->claimed;
}

static bool disk_holds(const char *directory, uint64_t bytes)
{
    struct statvfs disk;
    if (statvfs(directory, &disk) != 0 || disk.f_blocks == 0)
        return true; /* it does not say */
    return (uint64_t)disk.f_bavail * disk.f_frsize >= bytes + DISK_MARGIN;
}

na_stop_reason na_quota_take(na_quota *quota, uint64_t spool_bytes)
{
    uint64_t needed = spool_bytes * TRACE_BYTES_PER_SPOOL_BYTE;
    if (needed > quota->unspent) {
        /* Claims grow with the process, so that they are rare and little goes unspent. */
        uint64_t extra = quota->claimed / UNIT / 16;
        uint64_t units =
            (needed - quota->unspent + UNIT - 1) / UNIT + (extra < MOST_UNITS ? extra : MOST_UNITS);
        uint64_t total = claim(quota, units), granted = units * UNIT;
        if (quota->max_bytes && total > quota->max_bytes) {
            uint64_t excess = total - quota->max_bytes;
            granted = excess < granted ? granted - excess : 0;
            total = quota->max_bytes;
        }
        quota->unspent += granted;
        if (needed > quota->unspent)
            return NA_STOP_MAX_SIZE;
        /* The spool grows meanwhile. */
        if (!disk_holds(quota->directory, total + granted))
            return NA_STOP_DISK;
    }
    quota->unspent -= needed;
    return NA_STOP_NONE;
}

bool na_quota_can_spare(const na_quota *quota, uint64_t spool_bytes)
{
    return !quota->max_bytes ||
           spool_bytes * TRACE_BYTES_PER_SPOOL_BYTE <= quota->max_bytes / FEWEST_SHARES;
}

void na_quota_return(na_quota *quota, uint64_t spool_bytes)
{
    quota->unspent += spool_bytes * TRACE_BYTES_PER_SPOOL_BYTE;
}
