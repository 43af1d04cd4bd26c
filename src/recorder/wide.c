#include "recorder/wide.h"

#include "support/compiler.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

NA_INLINE uint32_t unit_at(const char *units, size_t size, size_t index)
{
    uint32_t unit = 0;
    memcpy(&unit, units + index * size, size);
    return unit;
}

/* Inline, so that each caller's `size` is a constant. */
NA_INLINE char *convert(const void *units, size_t size, size_t most)
{
    static const unsigned char lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    most = most < SIZE_MAX / 16 ? most : SIZE_MAX / 16;
    size_t count = 0;
    while (count < most && unit_at(units, size, count))
        count++;
    unsigned char *text = malloc(4 * count + 1), *at = text;
    if (!text)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        uint32_t code = unit_at(units, size, i);
        if (size == 2 && code >> 10 == 0xD800 >> 10 && i + 1 < count &&
            unit_at(units, size, i + 1) >> 10 == 0xDC00 >> 10)
            code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(units, size, ++i) & 0x3FF));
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

char *na_units_to_utf8(const void *units, size_t size, size_t most)
{
    if (size == 1)
        return strndup(units, most);
    return size == 2 ? convert(units, 2, most) : convert(units, 4, most);
}

char *na_wide_to_utf8(const wchar_t *wide)
{
    return wide ? convert(wide, sizeof *wide, SIZE_MAX) : NULL;
}
