/* encodings.h: turns text into UTF-8 with the system's converters. */
#ifndef NA_OS_ENCODINGS_H
#define NA_OS_ENCODINGS_H

#include <stddef.h>

/* Writes as much of `text` as fits, and a terminator. `encoding` is spelt as in Python. What cannot
 * be converted is copied as it is, so the result may not be valid. */
void na_os_to_utf8(const char *encoding, const char *text, char *out, size_t size);

#endif
