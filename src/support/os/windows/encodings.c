#include "support/os/encodings.h"

#include "support/compiler.h"
#include "support/os/windows/win32.h"

#include <stdlib.h>
#include <string.h>

/* By how a name begins, in lower case and without separators. The first that fits counts. */
static const struct {
    const char *start;
    UINT page;
    bool is_numbered; /* the number that follows is added */
} PAGES[] = {
    {"cp", 0, true},
    {"windows", 0, true},
    {"ibm", 0, true},
    {"ms", 0, true},
    {"iso8859", 28590, true},
    {"latin5", 28599, false},
    {"latin7", 28603, false},
    {"latin9", 28605, false},
    {"latin", 28590, true},
    {"shiftjis", 932, false},
    {"sjis", 932, false},
    {"eucjp", 20932, false},
    {"gb18030", 54936, false},
    {"gb", 936, false},
    {"euccn", 936, false},
    {"euckr", 949, false},
    {"uhc", 949, false},
    {"big5", 950, false},
    {"koi8r", 20866, false},
    {"koi8u", 21866, false},
    {"tis620", 874, false},
    {"macroman", 10000, false},
    {"macintosh", 10000, false},
    {"iso2022jp", 50220, false},
};

/* Returns 0 for UTF-8, and for what is unknown. */
static UINT code_page(const char *encoding)
{
    char name[32] = "";
    for (size_t length = 0; *encoding && length < sizeof name - 1; encoding++)
        if (*encoding != '-' && *encoding != '_')
            name[length++] = (char)(*encoding | 0x20); /* Digits have that bit already. */
    for (size_t at = 0; at < NA_COUNT(PAGES); at++) {
        size_t length = strlen(PAGES[at].start);
        if (!strncmp(name, PAGES[at].start, length))
            return PAGES[at].page + (PAGES[at].is_numbered ? strtoul(name + length, NULL, 10) : 0);
    }
    return !strcmp(name, "mbcs") || !strcmp(name, "ansi") ? GetACP() : 0;
}

/* Returns text for free(), or NULL. No byte becomes more than one wide character. */
static char *converted(UINT page, const char *text, size_t length)
{
    wchar_t *wide = calloc(length + 1, sizeof *wide);
    char *result = NULL;
    if (wide && MultiByteToWideChar(page, 0, text, (int)length, wide, (int)length) &&
        (result = malloc(3 * length + 1)))
        na_win32_to_utf8(wide, result, 3 * length + 1);
    free(wide);
    return result;
}

void na_os_to_utf8(const char *encoding, const char *text, char *out, size_t size)
{
    UINT page = code_page(encoding);
    char *result = page ? converted(page, text, strlen(text)) : NULL;
    const char *whole = result ? result : text;
    *(char *)mempcpy(out, whole, strnlen(whole, size - 1)) = '\0';
    free(result);
}
