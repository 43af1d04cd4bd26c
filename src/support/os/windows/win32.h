/* win32.h: what the files of this folder share. Outside it, text is UTF-8 and errors are errno's.
 */
#ifndef NA_OS_WIN32_H
#define NA_OS_WIN32_H

#include "support/os/clock.h"

#include <windows.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The errno value that is nearest to GetLastError's. */
int na_win32_errno(void);

/* Opens a path of any length, and lets others read, write, rename and delete the file meanwhile.
 * The arguments are CreateFile's. No child inherits the handle. Returns 0 or an errno value. */
int na_win32_open(const char *path, DWORD access, DWORD disposition, DWORD flags, HANDLE *file);

/* Returns an absolute path in the form that has no limit on its length, for free(). Or NULL. */
wchar_t *na_win32_path(const char *path);

/* Writes "" if the text does not fit. */
void na_win32_to_utf8(const wchar_t *text, char *out, size_t size);

/* INVALID_HANDLE_VALUE for a descriptor that is not open, at which the C library would abort. */
HANDLE na_win32_handle(int descriptor);

/* Each moves all of `length` bytes, and returns 0 or an errno value: ENODATA at the end. */
int na_win32_read(HANDLE file, void *bytes, size_t length, uint64_t offset);
int na_win32_write(HANDLE file, const void *bytes, size_t length, uint64_t offset);

static inline uint64_t na_win32_utc_ns(FILETIME time)
{
    return na_clock_file_time_ns((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

/* Deletes a file although it is open or mapped, and frees its folder for removal at once. Its other
 * users must allow deletion, as na_win32_open does. Returns 0 or an errno value. */
int na_win32_delete_in_use(const char *path);

/* The byte that a na_kept_file locks. Locks here bar others' writes, so it lies beyond all data. */
#define NA_WIN32_KEPT_BYTE ((OVERLAPPED){.OffsetHigh = 0x7fffffff})

#endif
