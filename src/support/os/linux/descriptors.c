#include "support/os/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_NUMBER = 10,
    MOST_FILES = 3, /* a segment's log, its buffers and the quota */
    ROOT_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW,
};

/* Each spare is a duplicate of `root`. */
static int root = -1, spares[MOST_FILES];
static struct stat root_status;
static int spare_count, file_count;
static bool is_lent;

int na_os_descriptor_move_up(int descriptor)
{
    if (descriptor < 0 || descriptor >= FIRST_NUMBER)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_NUMBER);
    if (moved < 0 && descriptor > STDERR_FILENO)
        return descriptor;
    /* The program closed a standard stream, and may still print to it. */
    if (moved < 0)
        moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    if (moved < 0)
        errno = EMFILE;
    return moved;
}

/* The program may have closed the descriptor, and given its number to a file of its own. */
static bool leads_to_root(int descriptor)
{
    struct stat status;
    return descriptor >= 0 && fstat(descriptor, &status) == 0 &&
           status.st_dev == root_status.st_dev && status.st_ino == root_status.st_ino &&
           (fcntl(descriptor, F_GETFL) & ROOT_FLAGS) == ROOT_FLAGS;
}

static bool lacks_spare(void)
{
    return !is_lent && spare_count + file_count < MOST_FILES && leads_to_root(root);
}

static void add_spares(void)
{
    int error = errno;
    for (int spare; lacks_spare() && (spare = fcntl(root, F_DUPFD_CLOEXEC, FIRST_NUMBER)) >= 0;)
        spares[spare_count++] = spare;
    errno = error;
}

/* Returns a spare that the caller then owns, or -1. */
static int take_spare(void)
{
    while (spare_count > 0) {
        int spare = spares[--spare_count];
        if (leads_to_root(spare))
            return spare;
    }
    return -1;
}

void na_os_descriptors_reserve(void)
{
    root = na_os_descriptor_move_up(open("/", ROOT_FLAGS | O_CLOEXEC));
    if (root >= 0 && fstat(root, &root_status) == 0)
        add_spares();
}

void na_os_descriptors_lend(bool lent)
{
    is_lent = lent;
    for (int spare; lent && (spare = take_spare()) >= 0;)
        close(spare);
    add_spares();
}

void na_os_descriptors_release(void)
{
    na_os_descriptors_lend(true);
    if (leads_to_root(root))
        close(root);
    root = -1;
}

/* Where this holds, `path + 1` is tried under the root that the process had at the start. What is
 * not there is looked for under the present root: the program may have made it after a chroot. */
static bool can_use_root(const char *path)
{
    return path[0] == '/' && path[1] != '/' && leads_to_root(root);
}

static int open_under_root(const char *path, int flags, unsigned mode)
{
    if (can_use_root(path)) {
        int descriptor = openat(root, path + 1, flags, mode);
        if (descriptor >= 0 || errno != ENOENT)
            return descriptor;
    }
    return open(path, flags, mode);
}

void na_os_reserved_unlink(const char *path)
{
    if (!can_use_root(path) || (unlinkat(root, path + 1, 0) != 0 && errno == ENOENT))
        unlink(path);
}

bool na_os_reserved_is_missing(const char *path)
{
    if (can_use_root(path) && (faccessat(root, path + 1, F_OK, 0) == 0 || errno != ENOENT))
        return false;
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static void let_owner_in(int descriptor)
{
    const mode_t needed = S_IRUSR | S_IWUSR;
    struct stat status;
    if (fstat(descriptor, &status) == 0 && (status.st_mode & needed) != needed)
        fchmod(descriptor, (status.st_mode & ALLPERMS) | needed);
}

/* Returns the number that `descriptor` has from now on: that of a spare, if there is one. */
static int replace_spare(int descriptor)
{
    int spare = take_spare();
    if (spare >= 0 && dup3(descriptor, spare, O_CLOEXEC) >= 0) {
        close(descriptor);
        return spare;
    }
    if (spare >= 0) /* it is above a limit that the program has lowered */
        close(spare);
    return na_os_descriptor_move_up(descriptor);
}

int na_os_reserved_open(const char *path, int flags, unsigned mode)
{
    flags |= O_CLOEXEC | O_NOFOLLOW;
    int descriptor = open_under_root(path, flags, mode);
    if (descriptor >= 0)
        descriptor = replace_spare(descriptor);
    while (descriptor < 0 && errno == EMFILE && spare_count > 0) {
        int spare = take_spare();
        if (spare >= 0)
            close(spare);
        descriptor = na_os_descriptor_move_up(open_under_root(path, flags, mode));
    }
    file_count += descriptor >= 0;
    add_spares();
    if (descriptor >= 0 && flags & O_CREAT)
        let_owner_in(descriptor);
    return descriptor;
}

/* dup3 closes the file and keeps its number in one step, so that no other thread can take it. */
void na_os_reserved_close(int descriptor)
{
    file_count--;
    if (lacks_spare() && dup3(root, descriptor, O_CLOEXEC) >= 0)
        spares[spare_count++] = descriptor;
    else
        close(descriptor);
}

void na_os_reserved_forget(void)
{
    file_count--;
}
