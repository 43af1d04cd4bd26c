#include "support/os/library.h"

#include "support/compiler.h"
#include "support/os/windows/win32.h"

#include <stdlib.h>

void *na_os_library_symbol(const char *path, const char *name, const char **failure)
{
    static _Thread_local char reason[512];
    wchar_t wide[4 * MAX_PATH] = L"";
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, NA_COUNT(wide) - 1);
    for (wchar_t *slash = wide; (slash = wcschr(slash, '/'));)
        *slash = '\\'; /* LoadLibrary asks for that. */
    /* As for Python's own libraries, neither the current folder nor PATH is searched. */
    HMODULE library = LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    void *symbol = library ? (void *)GetProcAddress(library, name) : NULL;
    if (!symbol) {
        FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                           FORMAT_MESSAGE_MAX_WIDTH_MASK,
                       NULL, GetLastError(), 0, wide, NA_COUNT(wide), NULL);
        na_win32_to_utf8(wide, reason, sizeof reason);
        *failure = reason;
    }
    return symbol;
}

void *na_os_loaded_symbol(const char *library, const char *name)
{
    HMODULE loaded = GetModuleHandleA(library);
    return loaded ? (void *)GetProcAddress(loaded, name) : NULL;
}

void *na_os_symbol_beside(const void *neighbour, const char *name)
{
    DWORD how =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE holder;
    return GetModuleHandleExW(how, neighbour, &holder) ? (void *)GetProcAddress(holder, name)
                                                       : NULL;
}

void na_os_skip_exit_handlers_in_forks(void)
{
}

void na_os_library_run_exit_handlers(const char *name)
{
    (void)name;
}
