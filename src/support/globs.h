/* globs.h: shell patterns with `*`, `?` and `[...]`, on UTF-8. Nothing here allocates or locks. */
#ifndef NA_GLOBS_H
#define NA_GLOBS_H

#include <stdbool.h>

bool na_glob_has_wildcard(const char *glob);

/* True if `text` equals `glob`, or matches it. A backslash is an ordinary character, and a wildcard
 * also matches `/` and a leading dot. */
bool na_glob_matches(const char *glob, const char *text);

#endif
