/* wide.h: NVTX's wide strings as UTF-8, whatever the program's locale. */
#ifndef NA_RECORDER_WIDE_H
#define NA_RECORDER_WIDE_H

#include <stddef.h>

/* Returns text that the caller frees, or NULL for NULL and when memory runs out. */
char *na_wide_to_utf8(const wchar_t *wide);

#endif
