/* output.h: buffered text output, to a file descriptor or to memory.
 *
 * Writes never fail: after the first error they are dropped, and `error` holds its errno.
 * Long loops should look at it, so that `| head` ends them. One thread uses an output. */
#ifndef NA_OUTPUT_H
#define NA_OUTPUT_H

#include "support/compiler.h"
#include "trace/model/job.h"

#include <string.h>

#define NA_TO_MEMORY (-1)

typedef struct {
    char *bytes; /* with NA_TO_MEMORY, all that was written; it has no final NUL */
    size_t length, capacity;
    int fd; /* borrowed */
    int error;
    na_job *job; /* polled at each flush */
} na_output;

static inline na_output na_output_to(int fd, na_job *job)
{
    return (na_output){.fd = fd, .job = job};
}

/* Writes out the buffer, unless it is the destination. Returns `error`. */
int na_output_flush(na_output *out);

/* Flushes and frees the buffer. Returns the first errno met, or 0. */
int na_output_close(na_output *out);

/* Makes room for `length` more bytes at bytes + length. Returns false after an error. */
bool na_output_make_room(na_output *out, size_t length);

NA_INLINE void na_put(na_output *out, const char *bytes, size_t length)
{
    if (NA_LIKELY(length < out->capacity - out->length) || na_output_make_room(out, length)) {
        memcpy(out->bytes + out->length, bytes, length);
        out->length += length;
    }
}

NA_INLINE void na_put_char(na_output *out, char character)
{
    na_put(out, &character, 1);
}

NA_INLINE void na_put_text(na_output *out, const char *text)
{
    na_put(out, text, strlen(text));
}

void na_put_repeated(na_output *out, char character, size_t count);
void na_put_integer(na_output *out, int64_t value);

/* Writes value / 10^decimals exactly: 1234 with 3 decimals is 1.234. `decimals` is 1 to 18. */
void na_put_scaled(na_output *out, int64_t value, int decimals);

/* Returns the character that `room` bytes of UTF-8 begin with, and stores how many it takes. */
uint32_t na_code_point(const char *text, size_t room, size_t *length);

/* True for the characters that steer a terminal, end a line, reorder it or take no room. */
bool na_is_control(uint32_t point);

/* Writes UTF-8 text as a JSON string, with its quotes. Control characters are escaped, and so is
 * `<`, for use in HTML. */
void na_put_json(na_output *out, const char *text, size_t length);

#endif
