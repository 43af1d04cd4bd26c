#include "support/os/kept_file.h"

#include "support/os/windows/win32.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <winternl.h>

enum {
    VIEW_STEP = 1 << 16, /* A view begins at a multiple of this, in the file and in memory. */
    LONGEST_GATHERED = 1024,
};

static HANDLE handle_of(const na_kept_file *file)
{
    return LongToHandle(file->descriptor); /* Only the low 32 bits of a handle count. */
}

/* Only files outside a spool are private, and Windows has no place for those (names.c). */
int na_kept_file_create(na_kept_file *file, bool is_private)
{
    (void)is_private;
    HANDLE handle;
    int error = na_win32_open(file->path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, 0, &handle);
    file->descriptor = HandleToLong(handle);
    if (!error)
        LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &NA_WIN32_KEPT_BYTE);
    return error;
}

/* Windows cannot write several parts in one call, and each call passes through virus scanners. */
int na_kept_file_write(na_kept_file *file, uint64_t offset, const na_os_bytes *parts, int count)
{
    char gathered[LONGEST_GATHERED];
    size_t length = 0;
    int fitting = 0;
    for (; fitting < count && parts[fitting].length <= sizeof gathered - length; fitting++) {
        if (parts[fitting].length)
            memcpy(gathered + length, parts[fitting].bytes, parts[fitting].length);
        length += parts[fitting].length;
    }
    int error = na_win32_write(handle_of(file), gathered, length, offset);
    offset += length;
    for (int i = fitting; !error && i < count; offset += parts[i++].length)
        error = na_win32_write(handle_of(file), parts[i].bytes, parts[i].length, offset);
    return error;
}

int na_kept_file_write_start(na_kept_file *file, na_os_bytes start)
{
    return na_kept_file_write(file, 0, &start, 1);
}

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

/* A view cannot be replaced in one step. But with this protection, a store copies its page. */
void na_kept_file_detach(void *address, size_t length)
{
    DWORD before;
    VirtualProtect(address, length, PAGE_WRITECOPY, &before);
}

void na_kept_file_reserve(na_kept_file *file, uint64_t offset, uint64_t length)
{
    FILE_ALLOCATION_INFO room = {.AllocationSize.QuadPart = (LONGLONG)(offset + length)};
    SetFileInformationByHandle(handle_of(file), FileAllocationInfo, &room, sizeof room);
}

uint64_t na_kept_file_disk_room(na_kept_file *file)
{
    IO_STATUS_BLOCK status;
    FILE_FS_SIZE_INFORMATION disk;
    if (NtQueryVolumeInformationFile(handle_of(file), &status, &disk, sizeof disk,
                                     FileFsSizeInformation) ||
        disk.TotalAllocationUnits.QuadPart == 0)
        return UINT64_MAX;
    return (uint64_t)disk.AvailableAllocationUnits.QuadPart * disk.SectorsPerAllocationUnit *
           disk.BytesPerSector;
}

/* A folder cannot move while a file in it is open. Some file systems keep a deleted file's name
 * until it is closed. */
bool na_kept_file_was_deleted(const na_kept_file *file, const char *directory)
{
    (void)directory;
    FILE_STANDARD_INFO state;
    if (GetFileInformationByHandleEx(handle_of(file), FileStandardInfo, &state, sizeof state) &&
        state.DeletePending)
        return true;
    wchar_t *path = na_win32_path(file->path);
    bool is_missing =
        path && GetFileAttributesW(path) == INVALID_FILE_ATTRIBUTES && na_win32_errno() == ENOENT;
    free(path);
    return is_missing;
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

/* DeleteFile refuses a file that is mapped, but this way takes it. Then the name lasts until the
 * file is closed, so the file first leaves its folder for the one above. */
int na_win32_delete_in_use(const char *path)
{
    HANDLE file;
    int error = na_win32_open(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, &file);
    if (error)
        return error;
    char hidden[NA_OS_PATH_BYTES + 64];
    snprintf(hidden, sizeof hidden, "%s/../../.nvtxauto-%lu-%llx.deleted", path,
             GetCurrentThreadId(), na_clock_utc_ns());
    wchar_t *target = na_win32_path(hidden);
    size_t length = target ? wcslen(target) * sizeof *target : 0;
    FILE_RENAME_INFO *move = target ? calloc(1, sizeof *move + length) : NULL;
    if (move) {
        move->FileNameLength = (DWORD)length;
        memcpy(move->FileName, target, length + sizeof *target);
        SetFileInformationByHandle(file, FileRenameInfo, move, (DWORD)(sizeof *move + length));
    }
    free(move);
    free(target);
    CloseHandle(file);
    return 0;
}

void na_kept_file_delete(const na_kept_file *file)
{
    na_win32_delete_in_use(file->path);
}

/* With no right but to append, each write goes to the end in one step. The size may include what
 * others have added since. */
uint64_t na_os_append_zeros(const char *path, uint64_t count)
{
    static const char zeros[4096];
    HANDLE file;
    if (na_win32_open(path, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, OPEN_ALWAYS, 0, &file))
        return 0;
    for (DWORD written; count > 0; count -= written)
        if (!WriteFile(file, zeros, count < sizeof zeros ? count : sizeof zeros, &written, NULL) ||
            !written)
            break;
    LARGE_INTEGER size = {0};
    GetFileSizeEx(file, &size);
    CloseHandle(file);
    return (uint64_t)size.QuadPart;
}
