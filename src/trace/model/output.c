#include "trace/model/output.h"

#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 1 << 18
};

int na_output_flush(na_output *out)
{
    if (out->fd == NA_TO_MEMORY)
        return out->error;
    for (size_t sent = 0; sent < out->length && !out->error;) {
        ssize_t count = write(out->fd, out->bytes + sent, out->length - sent);
        if (count >= 0)
            sent += (size_t)count;
        else if (errno == EAGAIN)
            usleep(1000);
        else if (errno != EINTR)
            out->error = errno;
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

/* Writes exactly `count` digits, two at a time, so that they end just before `end`. */
static void write_digits(char *end, uint64_t value, int count)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    for (; count >= 2; count -= 2, value /= 100)
        memcpy(end -= 2, &pairs[value % 100 * 2], 2);
    if (count)
        end[-1] = (char)('0' + value);
}

static uint64_t power_of_ten(int exponent)
{
#define FOUR(first) first, (first)*10, (first)*100, (first)*1000
    static const uint64_t powers[] = {FOUR(1ULL), FOUR(10000ULL), FOUR(100000000ULL),
                                      FOUR(1000000000000ULL), FOUR(10000000000000000ULL)};
    return powers[exponent];
}

/* Writes the number with `decimals` of its digits after a point. */
NA_INLINE void put_number(na_output *out, int64_t value, int decimals)
{
    enum {
        LONGEST = 40
    };
    if (NA_UNLIKELY(out->capacity - out->length <= LONGEST) && !na_output_make_room(out, LONGEST))
        return;
    char *next = out->bytes + out->length;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    if (value < 0)
        *next++ = '-';
    uint64_t whole = decimals ? magnitude / power_of_ten(decimals) : magnitude;
    int digits = (64 - __builtin_clzll(whole | 1)) * 1233 >> 12; /* 1233 / 4096 is log10(2) */
    digits += (whole | 1) >= power_of_ten(digits);
    write_digits(next += digits, whole, digits);
    if (decimals) {
        *next++ = '.';
        write_digits(next += decimals, magnitude % power_of_ten(decimals), decimals);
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

void na_put_json(na_output *out, const char *text, size_t length)
{
    na_put_char(out, '"');
    size_t copied = 0;
    for (size_t at = 0; at < length; at++) {
        unsigned char byte = (unsigned char)text[at];
        /* U+0080 to U+009F are control characters too, and terminals obey some. */
        bool wide = byte == 0xC2 && at + 1 < length && (unsigned char)text[at + 1] < 0xA0;
        if (!wide && byte >= ' ' && byte != '"' && byte != '\\' && byte != '<' && byte != 0x7F)
            continue;
        na_put(out, text + copied, at - copied);
        if (wide)
            byte = (unsigned char)text[++at];
        copied = at + 1;
        bool brief = byte == '"' || byte == '\\';
        na_put_text(out, brief ? "\\" : "\\u00");
        if (!brief)
            na_put_char(out, (char)('0' + byte / 16));
        na_put(out, brief ? &text[at] : &"0123456789abcdef"[byte % 16], 1);
    }
    na_put(out, text + copied, length - copied);
    na_put_char(out, '"');
}
