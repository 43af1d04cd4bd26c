#include "support/globs.h"

#include <stdint.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* Takes one character. A byte that is not part of one stands for itself, as a surrogate. */
static uint32_t take(const char **text)
{
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (*bytes < 0x80)
        return *bytes;
    int more = (*bytes >= 0xC0) + (*bytes >= 0xE0) + (*bytes >= 0xF0), at = 1;
    uint32_t character = *bytes & (0x3FU >> more);
    for (; at <= more && (bytes[at] & 0xC0) == 0x80; at++)
        character = character << 6 | (bytes[at] & 0x3FU);
    if (!more || at <= more)
        return 0xDC00U + *bytes;
    *text += more;
    return character;
}

/* Takes a character of a set, which may be spelt `[.x.]` or `[=x=]`. */
static uint32_t take_member(const char **glob)
{
    const char *start = *glob;
    if (start[0] == '[' && (start[1] == '.' || start[1] == '=') && start[2]) {
        const char *end = start + 2;
        uint32_t character = take(&end);
        if (end[0] == start[1] && end[1] == ']') {
            *glob = end + 2;
            return character;
        }
    }
    return take(glob);
}

/* Takes a class such as `[:digit:]` if one comes next, and sets `is_found` if it has `wanted`. */
static bool take_class(const char **glob, uint32_t wanted, bool *is_found)
{
    char name[8] = "";
    if (strncmp(*glob, "[:", 2) != 0)
        return false;
    const char *start = *glob + 2;
    size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyz");
    if (length >= sizeof name || strncmp(start + length, ":]", 2) != 0)
        return false;
    wctype_t members = wctype(memcpy(name, start, length));
    *is_found |= members && wanted <= WCHAR_MAX && iswctype((wint_t)wanted, members);
    *glob = start + length + 2;
    return true;
}

/* Takes a character, a `?` or a set, and returns whether it stands for `wanted`. */
static bool take_matching(const char **glob, uint32_t wanted)
{
    uint32_t first = take(glob);
    if (first != '[')
        return first == wanted || first == '?';
    bool is_negated = **glob == '!' || **glob == '^', is_found = false;
    const char *at = *glob + is_negated;
    do {
        if (!*at)
            return wanted == '['; /* It is never closed, so it is no set. */
        if (take_class(&at, wanted, &is_found))
            continue;
        uint32_t low = take_member(&at), high = low;
        if (at[0] == '-' && at[1] && at[1] != ']') {
            at++;
            high = take_member(&at);
        }
        is_found |= low <= wanted && wanted <= high;
    } while (*at != ']');
    *glob = at + 1;
    return is_found != is_negated;
}

/* After a mismatch only the latest `*` needs to take more, so no pattern takes exponential time. */
static bool matches(const char *glob, const char *text)
{
    const char *after_star = NULL, *untaken = NULL;
    while (*text) {
        if (*glob == '*') {
            after_star = ++glob;
            untaken = text;
        } else if (!*glob || !take_matching(&glob, take(&text))) {
            if (!after_star)
                return false;
            take(&untaken);
            glob = after_star;
            text = untaken;
        }
    }
    return !glob[strspn(glob, "*")];
}

bool na_glob_has_wildcard(const char *glob)
{
    return strpbrk(glob, "*?[") != NULL;
}

bool na_glob_matches(const char *glob, const char *text)
{
    return !strcmp(glob, text) || (na_glob_has_wildcard(glob) && matches(glob, text));
}
