#include "support/os/kept_file.h"

#include "support/os/windows/win32.h"

#include <errno.h>
#include <stdlib.h>

static HANDLE handle_of(const na_kept_file *file)
{
    return LongToHandle(file->descriptor); /* Only the low 32 bits of a handle count. */
}

int na_kept_file_create(na_kept_file *file, bool is_private)
{
    (void)is_private;
    HANDLE handle;
    int error = na_win32_open(file->path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, 0, &handle);
    file->descriptor = HandleToLong(handle);
    if (!error)
        LockFileEx(handle, 0, 0, 1, 0, &NA_WIN32_KEPT_BYTE);
    return error;
}

int na_kept_file_write(na_kept_file *file, uint64_t offset, const na_os_bytes *parts, int count)
{
    int error = 0;
    for (int i = 0; !error && i < count; offset += parts[i++].length)
        error = na_win32_write(handle_of(file), parts[i].bytes, parts[i].length, offset);
    return error;
}

int na_kept_file_write_start(na_kept_file *file, na_os_bytes start)
{
    return na_kept_file_write(file, 0, &start, 1);
}

enum {
    VIEW_STEP = 1 << 16 /* A view begins at a multiple of this, in the file and in memory. */
};

int na_kept_file_map(na_kept_file *file, uint64_t offset, size_t length, void **address)
{
    uint64_t lead = offset % VIEW_STEP, start = offset - lead;
    HANDLE section = CreateFileMappingW(handle_of(file), NULL, PAGE_READWRITE, 0, 0, NULL);
    char *view = section ? MapViewOfFile(section, FILE_MAP_WRITE, (DWORD)(start >> 32),
                                         (DWORD)start, lead + length)
                         : NULL;
    int error = view ? 0 : na_win32_errno();
    if (section)
        CloseHandle(section);
    *address = view ? view + lead : NULL;
    return error;
}

void na_kept_file_unmap(void *address, size_t length)
{
    (void)length;
    UnmapViewOfFile((char *)address - (uintptr_t)address % VIEW_STEP);
}

void na_kept_file_detach(void *address, size_t length)
{
    (void)address, (void)length;
}

void na_kept_file_reserve(na_kept_file *file, uint64_t offset, uint64_t length)
{
    (void)file, (void)offset, (void)length;
}

uint64_t na_kept_file_disk_room(na_kept_file *file)
{
    (void)file;
    return UINT64_MAX;
}

bool na_kept_file_was_deleted(const na_kept_file *file, const char *directory)
{
    (void)file, (void)directory;
    return false;
}

int na_kept_file_truncate(na_kept_file *file, uint64_t length)
{
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)length};
    bool is_done = SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end);
    return is_done ? 0 : na_win32_errno();
}

void na_kept_file_close(na_kept_file *file)
{
    if (file->descriptor >= 0)
        CloseHandle(handle_of(file));
    file->descriptor = -1;
}

void na_kept_file_delete(const na_kept_file *file)
{
    wchar_t *path = na_win32_path(file->path);
    if (path)
        DeleteFileW(path);
    free(path);
}

uint64_t na_os_append_zeros(const char *path, uint64_t count)
{
    static const char zeros[4096];
    HANDLE file;
    if (na_win32_open(path, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, OPEN_ALWAYS, 0, &file))
        return 0;
    for (DWORD written; count > 0; count -= written)
        if (!WriteFile(file, zeros, count < sizeof zeros ? count : sizeof zeros, &written, NULL))
            break;
    LARGE_INTEGER size = {0};
    GetFileSizeEx(file, &size);
    CloseHandle(file);
    return (uint64_t)size.QuadPart;
}
