#include "support/os/files.h"

#include "support/os/windows/win32.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum {
    LONGEST_PLAIN_PATH = MAX_PATH - 16, /* with room for what a folder or a journal needs */
    CONSOLE_PIECE = 4096,
};

char *na_os_file_long_path(const char *path)
{
    wchar_t *wide = na_win32_path(path);
    size_t length = wide ? wcslen(wide) : 0, size = 3 * length + 1;
    char *spelled = length > LONGEST_PLAIN_PATH ? malloc(size) : NULL;
    if (spelled)
        na_win32_to_utf8(wide, spelled, size);
    free(wide);
    return spelled;
}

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

/* Returns how many bytes at the end of UTF-8 text are the start of a character that goes on. */
static size_t unfinished(const unsigned char *text, size_t length)
{
    for (size_t count = 1; count <= 3 && count <= length; count++) {
        unsigned byte = text[length - count];
        size_t following = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
        if (byte >> 6 != 2)
            return count <= following ? count : 0;
    }
    return 0;
}

/* A console would read bytes in its code page, so it gets UTF-16. */
static int write_to_console(HANDLE console, const char *bytes, size_t length, size_t *sent)
{
    static _Thread_local char kept[3]; /* of a character that the last piece ended in */
    static _Thread_local size_t kept_count;
    char text[sizeof kept + CONSOLE_PIECE];
    wchar_t wide[sizeof text];
    length = length < CONSOLE_PIECE ? length : CONSOLE_PIECE;
    memcpy(text, kept, kept_count);
    memcpy(text + kept_count, bytes, length);
    size_t whole = kept_count + length;
    whole -= kept_count = unfinished((const unsigned char *)text, whole);
    memcpy(kept, text + whole, kept_count);
    DWORD count = (DWORD)MultiByteToWideChar(CP_UTF8, 0, text, (int)whole, wide, sizeof text);
    for (DWORD done = 0, written; done < count; done += written)
        if (!WriteConsoleW(console, wide + done, count - done, &written, NULL))
            return na_win32_errno();
    *sent += length;
    return 0;
}

int na_os_file_write_some(int file, const void *bytes, size_t length, size_t *sent)
{
    HANDLE handle = na_win32_handle(file);
    DWORD mode, count = 0;
    if (GetConsoleMode(handle, &mode))
        return write_to_console(handle, bytes, length, sent);
    /* A pipe that does not block takes nothing of a piece that it has no room for. */
    for (DWORD most = length < 1 << 20 ? (DWORD)length : 1 << 20; most && !count; most /= 2)
        if (!WriteFile(handle, bytes, most, &count, NULL))
            return na_win32_errno();
    if (!count)
        Sleep(1);
    *sent += count;
    return 0;
}

int na_os_file_is_kept(int file, bool *is_kept)
{
    HANDLE handle = na_win32_handle(file);
    OVERLAPPED at = NA_WIN32_KEPT_BYTE;
    /* The lock is a shared one, or two who ask at once would take each other for the keeper. */
    *is_kept = !LockFileEx(handle, LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &at);
    if (*is_kept)
        return GetLastError() == ERROR_LOCK_VIOLATION ? 0 : na_win32_errno();
    UnlockFileEx(handle, 0, 1, 0, &at);
    return 0;
}

int na_os_file_errno(int code)
{
    SetLastError((DWORD)code);
    return na_win32_errno();
}
