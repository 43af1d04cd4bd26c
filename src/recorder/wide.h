/* wide.h: NVTX's wide strings as UTF-8, whatever the program's locale. */
#ifndef NA_RECORDER_WIDE_H
#define NA_RECORDER_WIDE_H

#include <stddef.h>

/* Returns text that the caller frees, or NULL for NULL and when memory runs out. */
char *na_wide_to_utf8(const wchar_t *wide);

/* The same for code units of 1, 2 or 4 bytes, at any alignment: up to a zero, and `most` at most.
 */
char *na_units_to_utf8(const void *units, size_t size, size_t most);

#endif
