#include "support/os/windows/win32.h"

#include <errno.h>
#include <io.h>
#include <stdlib.h>
#include <wchar.h>

enum {
    LARGEST_TRANSFER = 1 << 30,
    QUOTA_EXCEEDED = 1295, /* ERROR_DISK_QUOTA_EXCEEDED, which MinGW lacks */
};

int na_win32_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
        return ENOENT;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
        return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case QUOTA_EXCEEDED:
        return ENOSPC;
    case ERROR_FILE_TOO_LARGE:
        return EFBIG;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
        return ENOMEM;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
    case ERROR_PIPE_NOT_CONNECTED:
        return EPIPE;
    case ERROR_HANDLE_EOF:
        return ENODATA;
    case ERROR_INVALID_HANDLE:
        return EBADF;
    case ERROR_TOO_MANY_OPEN_FILES:
        return EMFILE;
    case ERROR_WRITE_PROTECT:
        return EROFS;
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER:
        return EINVAL;
    default:
        return EIO;
    }
}

wchar_t *na_win32_path(const char *path)
{
    static const wchar_t local[] = L"\\\\?\\", shared[] = L"\\\\?\\UNC";
    const size_t room = wcslen(shared);
    int length = MultiByteToWideChar(CP_UTF8, 0, path, -1, NULL, 0);
    wchar_t *given = malloc((size_t)length * sizeof *given), *result = NULL;
    if (given && MultiByteToWideChar(CP_UTF8, 0, path, -1, given, length)) {
        DWORD size = GetFullPathNameW(given, 0, NULL, NULL);
        result = size ? calloc(room + size, sizeof *result) : NULL;
        if (result && GetFullPathNameW(given, size, result + room, NULL) - 1 < size - 1) {
            const wchar_t *full = result + room, *prefix = local;
            if (full[0] == '\\')
                prefix = full[2] == '.' || full[2] == '?' ? L"" : shared;
            full += prefix == shared;
            wmemmove(result + wcslen(prefix), full, wcslen(full) + 1);
            wmemcpy(result, prefix, wcslen(prefix));
        }
    }
    free(given);
    return result;
}

int na_win32_open(const char *path, DWORD access, DWORD disposition, DWORD flags, HANDLE *file)
{
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    wchar_t *wide = na_win32_path(path);
    *file = wide ? CreateFileW(wide, access, sharing, NULL, disposition, flags, NULL)
                 : INVALID_HANDLE_VALUE;
    int error = *file == INVALID_HANDLE_VALUE ? na_win32_errno() : 0;
    free(wide);
    return error;
}

void na_win32_to_utf8(const wchar_t *text, char *out, size_t size)
{
    if (!WideCharToMultiByte(CP_UTF8, 0, text, -1, out, (int)size, NULL, NULL))
        out[0] = '\0';
}

static void go_on(const wchar_t *condition, const wchar_t *function, const wchar_t *file,
                  unsigned line, uintptr_t reserved)
{
    (void)condition, (void)function, (void)file, (void)line, (void)reserved;
}

/* MinGW's headers lack it. */
_invalid_parameter_handler _set_thread_local_invalid_parameter_handler(_invalid_parameter_handler);

HANDLE na_win32_handle(int descriptor)
{
    _invalid_parameter_handler before = _set_thread_local_invalid_parameter_handler(go_on);
    intptr_t handle = _get_osfhandle(descriptor);
    _set_thread_local_invalid_parameter_handler(before);
    return handle < 0 ? INVALID_HANDLE_VALUE : (HANDLE)handle; // NOLINT(performance-no-int-to-ptr)
}

static int transfer(HANDLE file, char *bytes, size_t length, uint64_t offset, bool is_write)
{
    for (DWORD count; length > 0; bytes += count, length -= count, offset += count) {
        OVERLAPPED at = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
        DWORD most = length < LARGEST_TRANSFER ? (DWORD)length : LARGEST_TRANSFER;
        if (!(is_write ? WriteFile(file, bytes, most, &count, &at)
                       : ReadFile(file, bytes, most, &count, &at)))
            return na_win32_errno();
        if (count == 0)
            return is_write ? EIO : ENODATA;
    }
    return 0;
}

int na_win32_read(HANDLE file, void *bytes, size_t length, uint64_t offset)
{
    return transfer(file, bytes, length, offset, false);
}

int na_win32_write(HANDLE file, const void *bytes, size_t length, uint64_t offset)
{
    return transfer(file, (char *)bytes, length, offset, true);
}
