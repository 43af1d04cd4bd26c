#include "recorder/wide.h"

#include <stdint.h>
#include <stdlib.h>
#include <wchar.h>

char *na_wide_to_utf8(const wchar_t *wide)
{
    static const unsigned char lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    unsigned char *text = wide ? malloc(4 * wcslen(wide) + 1) : NULL;
    if (!text)
        return NULL;
    unsigned char *at = text;
    for (; *wide; wide++) {
        uint32_t code = (uint32_t)*wide;
        if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            code = 0xFFFD;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *at++ = (unsigned char)(lead[more] | code >> 6 * more);
        while (more-- > 0)
            *at++ = (unsigned char)(0x80 | (code >> 6 * more & 0x3F));
    }
    *at = '\0';
    return (char *)text;
}
