#include "support/os/encodings.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

/* In a conda environment <iconv.h> is GNU libiconv's, which renames these to those of a library
 * that we do not link. */
typedef void *iconv_t;
iconv_t iconv_open(const char *to, const char *from);
size_t iconv(iconv_t converter, char **text, size_t *left, char **out, size_t *room);
int iconv_close(iconv_t converter);

/* Python takes `latin-1`, `euc_jp` and Emacs's `latin-1-unix`. The C library knows some names only
 * with dashes, and others only without. */
static bool open_converter(const char *encoding, iconv_t *converter)
{
    static const char *const separators[] = {"-", ""};
    for (size_t way = 0; *encoding && way < 2; way++) {
        char name[64], *out = name;
        for (const char *at = encoding; *at && out < name + sizeof name - 1; at++) {
            if (!strcasecmp(at, "-unix") || !strcasecmp(at, "-dos"))
                break;
            if (*at == '-' || *at == '_')
                out = stpcpy(out, separators[way]);
            else
                *out++ = *at;
        }
        *out = '\0';
        *converter = iconv_open("UTF-8", name);
        if ((intptr_t)*converter != -1)
            return true;
    }
    return false;
}

void na_os_to_utf8(const char *encoding, const char *text, char *out, size_t size)
{
    char *rest = (char *)text;
    size_t left = strlen(text), room = size - 1;
    iconv_t converter;
    if (open_converter(encoding, &converter)) {
        iconv(converter, &rest, &left, &out, &room);
        iconv_close(converter);
    }
    *(char *)mempcpy(out, rest, left < room ? left : room) = '\0';
}
