/* prelude.h: the compiler reads this before every file that it builds for Windows.
 *
 * It chooses what the system's headers declare, and adds what the rest of src/ expects of glibc. */
#ifndef NA_OS_PRELUDE_H
#define NA_OS_PRELUDE_H

/* Python's C library. With MinGW's default we would have an environment and descriptors apart. */
#define _UCRT
#define _WIN32_WINNT 0x0A00
#define WIN32_LEAN_AND_MEAN /* NVTX includes windows.h */
#define MS_WIN64            /* older Pythons set it for MSVC alone */
#define NA_EXPORT __declspec(dllexport)

/* NVTX defines its functions in each file that includes it, and outside MSVC and C++ it does not
 * tell Windows's linker to keep one of each. These take the place of its nvtxLinkOnce.h. */
#define __NVTX_LINKONCE_H__
#define NVTX_LINKONCE_DEFINE_GLOBAL __declspec(selectany)
#define NVTX_LINKONCE_FWDDECL_GLOBAL extern
#define NVTX_LINKONCE_DEFINE_FUNCTION __attribute__((weak))
#define NVTX_LINKONCE_FWDDECL_FUNCTION

#include <stddef.h>

/* See compiler.h. The functions are declared as in windows.h. */
__declspec(dllimport) unsigned long GetLastError(void);
__declspec(dllimport) void SetLastError(unsigned long error);

static inline void na_restore_last_error(const unsigned long *error)
{
    SetLastError(*error);
}

#define NA_KEEP_LAST_ERROR                                                                         \
    __attribute__((cleanup(na_restore_last_error), unused)) const unsigned long last_error =       \
        GetLastError()

char *stpcpy(char *to, const char *from);
char *strndup(const char *text, size_t most);
void *memmem(const void *bytes, size_t size, const void *part, size_t length);
void *memrchr(const void *bytes, int byte, size_t size);
int asprintf(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
