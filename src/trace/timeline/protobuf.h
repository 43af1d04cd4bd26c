/* protobuf.h: the few pieces of the protobuf wire format that a Perfetto trace needs.
 *
 * `out` must write to memory, since a message's length is filled in afterwards. */
#ifndef NA_PROTOBUF_H
#define NA_PROTOBUF_H

#include "trace/model/output.h"

enum {
    NA_WIRE_VARINT = 0,
    NA_WIRE_FIXED64 = 1,
    NA_WIRE_BYTES = 2,
    NA_VARINT_LIMIT = 10,
};

/* Returns the number of bytes written. */
NA_INLINE size_t na_varint_encode(char *bytes, uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (char)(value | 0x80);
    bytes[length++] = (char)value;
    return length;
}

/* Writes a field's key, and `value` as a varint after it. */
NA_INLINE void na_proto_head(na_output *out, unsigned field, unsigned wire, uint64_t value)
{
    const size_t longest = (size_t)2 * NA_VARINT_LIMIT;
    if (NA_UNLIKELY(out->capacity - out->length <= longest) && !na_output_make_room(out, longest))
        return;
    char *next = out->bytes + out->length;
    size_t key_length = na_varint_encode(next, field << 3 | wire);
    out->length += key_length + na_varint_encode(next + key_length, value);
}

NA_INLINE void na_proto_integer(na_output *out, unsigned field, uint64_t value)
{
    na_proto_head(out, field, NA_WIRE_VARINT, value);
}

static inline void na_proto_fixed64(na_output *out, unsigned field, uint64_t value)
{
    char bytes[NA_VARINT_LIMIT + 8];
    size_t length = na_varint_encode(bytes, field << 3 | NA_WIRE_FIXED64);
    for (int shift = 0; shift < 64; shift += 8)
        bytes[length++] = (char)(value >> shift);
    na_put(out, bytes, length);
}

static inline void na_proto_text(na_output *out, unsigned field, const char *text)
{
    size_t length = strlen(text);
    na_proto_head(out, field, NA_WIRE_BYTES, length);
    na_put(out, text, length);
}

/* Starts a message or a string. Returns the place that na_proto_end needs. */
NA_INLINE size_t na_proto_begin(na_output *out, unsigned field)
{
    na_proto_head(out, field, NA_WIRE_BYTES, 0);
    return out->length;
}

NA_INLINE void na_proto_end(na_output *out, size_t body)
{
    if (NA_UNLIKELY(out->error))
        return;
    size_t length = out->length - body;
    if (NA_LIKELY(length < 0x80)) {
        out->bytes[body - 1] = (char)length;
    } else if (na_output_make_room(out, NA_VARINT_LIMIT)) {
        char prefix[NA_VARINT_LIMIT];
        size_t extra = na_varint_encode(prefix, length) - 1;
        memmove(out->bytes + body + extra, out->bytes + body, length);
        memcpy(out->bytes + body - 1, prefix, extra + 1);
        out->length += extra;
    }
}

#endif
