#include "trace/model/output.h"

#include "support/os/files.h"
#include "support/vector.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BUFFER_SIZE = 1 << 18
};

int na_output_flush(na_output *out)
{
    if (out->fd == NA_TO_MEMORY)
        return out->error;
    for (size_t sent = 0; sent < out->length && !out->error;) {
        out->error = na_os_file_write_some(out->fd, out->bytes + sent, out->length - sent, &sent);
        if (out->job && sent < out->length)
            out->job->next_poll_ns = 0; /* a signal may have cut the write short */
        if (out->job && !na_job_advance(out->job, 0))
            out->error = ECANCELED;
    }
    out->length = 0;
    return out->error;
}

int na_output_close(na_output *out)
{
    na_output_flush(out);
    free(out->bytes);
    out->bytes = NULL;
    out->length = out->capacity = 0;
    return out->error;
}

bool na_output_make_room(na_output *out, size_t length)
{
    if (na_output_flush(out))
        return false;
    size_t needed = out->length + length + 1;
    if (out->fd != NA_TO_MEMORY && needed < BUFFER_SIZE)
        needed = BUFFER_SIZE;
    if (!NA_RESERVE(out->bytes, out->capacity, needed))
        out->error = ENOMEM;
    return !out->error;
}

void na_put_repeated(na_output *out, char character, size_t count)
{
    if (count < out->capacity - out->length || na_output_make_room(out, count)) {
        memset(out->bytes + out->length, character, count);
        out->length += count;
    }
}

#define EIGHT_DIGITS UINT64_C(100000000)
#define ZEROS UINT64_C(0x3030303030303030)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are stored a word at a time");

/* The eight digits of a number below 10^8, one in each byte and the first in the lowest. It halves
 * all groups of digits at once: multiplying and shifting divides by 100, and then by 10. */
NA_INLINE uint64_t spread_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007FU;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000FU;
    return tens | (twos - tens * 10) << 8;
}

NA_INLINE char *write_eight(char *next, uint64_t value)
{
    uint64_t text = spread_digits(value) | ZEROS;
    memcpy(next, &text, sizeof text);
    return next + sizeof text;
}

/* Leaves out leading zeros, and may overwrite the bytes that follow. */
NA_INLINE char *write_up_to_eight(char *next, uint64_t value)
{
    if (value < 10) {
        *next = (char)('0' + value);
        return next + 1;
    }
    uint64_t digits = spread_digits(value);
    int zeros = __builtin_ctzll(digits) / 8;
    uint64_t text = (digits | ZEROS) >> zeros * 8;
    memcpy(next, &text, sizeof text);
    return next + sizeof text - zeros;
}

NA_INLINE char *write_digits(char *next, uint64_t value)
{
    if (value < EIGHT_DIGITS)
        return write_up_to_eight(next, value);
    uint64_t high = value / EIGHT_DIGITS;
    if (high < EIGHT_DIGITS)
        next = write_up_to_eight(next, high);
    else
        next = write_eight(write_up_to_eight(next, high / EIGHT_DIGITS), high % EIGHT_DIGITS);
    return write_eight(next, value % EIGHT_DIGITS);
}

/* Writes the number with `decimals` of its digits after a point. */
NA_INLINE void put_number(na_output *out, int64_t value, int decimals)
{
    enum {
        LONGEST = 48
    };
    if (NA_UNLIKELY(out->capacity - out->length <= LONGEST) && !na_output_make_room(out, LONGEST))
        return;
    char *next = out->bytes + out->length;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value, scale = 1;
    if (value < 0)
        *next++ = '-';
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    next = write_digits(next, magnitude / scale);
    if (decimals) { /* a leading 1 keeps the fraction's zeros, and the point replaces it */
        char *point = next;
        next = write_digits(point, scale + magnitude % scale);
        *point = '.';
    }
    out->length = (size_t)(next - out->bytes);
}

void na_put_integer(na_output *out, int64_t value)
{
    put_number(out, value, 0);
}

void na_put_scaled(na_output *out, int64_t value, int decimals)
{
    put_number(out, value, decimals);
}

uint32_t na_code_point(const char *text, size_t room, size_t *length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    *length = bytes[0] < 0xC0 ? 1 : bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    *length = *length < room ? *length : room;
    uint32_t point = *length == 1 ? bytes[0] : bytes[0] & 0x7FU >> *length;
    for (size_t at = 1; at < *length; at++)
        point = point << 6 | (bytes[at] & 0x3F);
    return point;
}

bool na_is_control(uint32_t point)
{
    static const uint32_t spans[][2] = {
        {0x00, 0x1F},     {0x7F, 0x9F},     {0xAD, 0xAD},       {0x61C, 0x61C},
        {0x180E, 0x180E}, {0x200B, 0x200F}, {0x2028, 0x202E},   {0x2060, 0x206F},
        {0xFEFF, 0xFEFF}, {0xFFF9, 0xFFFB}, {0xE0000, 0xE007F},
    };
    for (size_t at = 0; at < NA_COUNT(spans) && point >= spans[at][0]; at++)
        if (point <= spans[at][1])
            return true;
    return false;
}

static void put_json_escape(na_output *out, uint32_t point)
{
    char escape[16];
    if (point == '"' || point == '\\')
        (void)snprintf(escape, sizeof escape, "\\%c", (int)point);
    else if (point < 0x10000)
        (void)snprintf(escape, sizeof escape, "\\u%04x", point);
    else
        (void)snprintf(escape, sizeof escape, "\\u%04x\\u%04x",
                       0xD800 | ((point - 0x10000) >> 10 & 0x3FF), 0xDC00 | (point & 0x3FF));
    na_put_text(out, escape);
}

void na_put_json(na_output *out, const char *text, size_t length)
{
    na_put_char(out, '"');
    size_t copied = 0;
    for (size_t at = 0, size; at < length; at += size) {
        unsigned char byte = (unsigned char)text[at];
        size = 1;
        if (byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\' && byte != '<')
            continue;
        uint32_t point = na_code_point(text + at, length - at, &size);
        if (point > 0x7F && !na_is_control(point))
            continue;
        na_put(out, text + copied, at - copied);
        put_json_escape(out, point);
        copied = at + size;
    }
    na_put(out, text + copied, length - copied);
    na_put_char(out, '"');
}
