#include "support/os/files.h"

#include "support/os/windows/win32.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>

int na_os_file_open(const char *path, bool to_write, int *file)
{
    HANDLE handle;
    *file = -1;
    int error =
        na_win32_open(path, to_write ? GENERIC_WRITE : GENERIC_READ, OPEN_EXISTING, 0, &handle);
    if (!error && (*file = _open_osfhandle((intptr_t)handle, O_NOINHERIT)) < 0) {
        CloseHandle(handle);
        return EMFILE;
    }
    return error;
}

int na_os_file_close(int file)
{
    if (na_win32_handle(file) == INVALID_HANDLE_VALUE)
        return EBADF;
    return _close(file) == 0 ? 0 : errno;
}

static uint64_t size_of(HANDLE file)
{
    LARGE_INTEGER size;
    bool is_known = GetFileType(file) == FILE_TYPE_DISK && GetFileSizeEx(file, &size);
    return is_known ? (uint64_t)size.QuadPart : 0;
}

uint64_t na_os_file_size(int file)
{
    return size_of(na_win32_handle(file));
}

uint64_t na_os_file_size_at(const char *path)
{
    HANDLE file;
    if (na_win32_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0, &file))
        return 0;
    uint64_t size = size_of(file);
    CloseHandle(file);
    return size;
}

uint64_t na_os_file_size_limit(void)
{
    return UINT64_MAX;
}

int na_os_file_read(int file, void *bytes, size_t length, uint64_t offset)
{
    return na_win32_read(na_win32_handle(file), bytes, length, offset);
}

int na_os_file_write(int file, const void *bytes, size_t length, uint64_t offset)
{
    return na_win32_write(na_win32_handle(file), bytes, length, offset);
}

int na_os_file_write_some(int file, const void *bytes, size_t length, size_t *sent)
{
    DWORD count, most = length < 1 << 20 ? (DWORD)length : 1 << 20;
    if (!WriteFile(na_win32_handle(file), bytes, most, &count, NULL))
        return na_win32_errno();
    *sent += count;
    return 0;
}

int na_os_file_is_kept(int file, bool *is_kept)
{
    HANDLE handle = na_win32_handle(file);
    OVERLAPPED at = NA_WIN32_KEPT_BYTE;
    *is_kept =
        !LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &at);
    if (*is_kept)
        return GetLastError() == ERROR_LOCK_VIOLATION ? 0 : na_win32_errno();
    UnlockFileEx(handle, 0, 1, 0, &at);
    return 0;
}
