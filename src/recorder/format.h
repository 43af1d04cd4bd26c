/* format.h: the layout of a spool's files. A segment is what one process recorded in one run or
 * region. Readers take the rate of the ticks from the first and last moment of a boot.
 *
 *   PID-TIME.events   A segment's log: a na_log_header, then blocks. A process whose log is deleted
 *                     stops at its next full buffer, which ends a region in forked children.
 *   PID-TIME.windows  A na_buffer for each live thread. It is removed when the segment closes.
 *   PID-WORD.torch*   What --torch collected (nvtxauto/_storage/torch_records.py).
 *   HOST.untraced     Empty. A process on another host leaves it, and it becomes a note.
 *   quota             A byte for each 4 KiB of room that a process has claimed. Readers ignore it.
 *
 * A writer holds a lock on its two files, which shows that it is alive.
 * Whatever the umask, their owner can read and write them. A buffer is written out before it is
 * mapped, so a full disk raises no SIGBUS. A record's first word (control.h) is stored last, so a
 * crash cannot leave half a record. Calls have a stack for each thread, and pushes one for each
 * thread and domain. A pause ends the open calls of all streams.
 *
 * Spools outlive the program that wrote them: any change here needs a new NA_SPOOL_VERSION, and
 * a reader for the old one. */
#ifndef NA_RECORDER_FORMAT_H
#define NA_RECORDER_FORMAT_H

#include "recorder/control.h"
#include "support/os/birth.h"
#include "support/os/names.h"

#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "spools are little-endian");

#define NA_SPOOL_MAGIC "NVTXAUTO"
#define NA_LOG_SUFFIX ".events"
#define NA_BUFFERS_PREFIX "nvtxauto-"
#define NA_BUFFERS_SUFFIX ".windows"

enum {
    NA_SPOOL_VERSION = 2,
    NA_BUFFER_BYTES = 65536, /* a multiple of every page size */
    NA_LONGEST_TEXT = 1 << 24,
    NA_FACTS_DOMAIN_ID = 1, /* 0 is NVTX's default domain */
    NA_BOOT_ID_BYTES = 40,
};

/* One instant on two clocks. */
typedef struct {
    uint64_t ticks, monotonic_ns;
} na_moment;

typedef enum {
    NA_STOP_NONE,
    NA_STOP_MAX_SIZE,
    NA_STOP_DISK,
    NA_STOP_MEMORY,
} na_stop_reason;

/* Where a segment's buffers are: beside its log, unless that file system cannot map them. */
typedef enum {
    NA_PLACE_SPOOL,
    NA_PLACE_MEMORY,
    NA_PLACE_TEMPORARY,
    NA_PLACE_COUNT,
} na_place;

/* The start of a log. It is rewritten in place, which works on a full disk. */
typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t pid;
    uint32_t clock_is_counter;
    uint16_t buffers_place;
    uint16_t has_sizes; /* whether the header goes on after `birth` */
    char boot_id[NA_BOOT_ID_BYTES];
    char program[32];
    na_moment opened, ready;
    uint64_t ready_utc_ns;
    uint32_t is_closed;
    uint32_t stop_reason;
    na_moment stopped, closed;
    uint64_t dropped; /* until the segment closes, each buffer holds a further count */
    na_birth birth;   /* from version 2 on */
    /* The least that the two files hold, by which a reader knows that one was cut short. */
    uint64_t log_size, buffers_size;
} na_log_header;

static inline size_t na_log_header_size(const na_log_header *header)
{
    if (header->version == 1)
        return offsetof(na_log_header, birth);
    return header->has_sizes ? sizeof *header : offsetof(na_log_header, log_size);
}

/* Which records these are: a stream is all that one thread wrote to one segment. From version 2
 * on, a thread's streams in all segments have one number. */
typedef struct {
    uint32_t stream; /* from 1; 0 in a free buffer */
    uint32_t tid;
    uint32_t sequence; /* from 0 in each stream */
    uint32_t epoch;    /* the high 32 bits of every record's tick count */
} na_chunk;

typedef enum {
    NA_BLOCK_CHUNK = 1,  /* chunk; the body is records */
    NA_BLOCK_THREAD_END, /* chunk */
    NA_BLOCK_DOMAIN,     /* id; the body of this and of the next five is text */
    NA_BLOCK_CATEGORY,   /* domain, category */
    NA_BLOCK_STRING,     /* id */
    NA_BLOCK_SITE,       /* id, counting from 1; domain, category, color */
    NA_BLOCK_THREAD,     /* id: the thread that it names */
    NA_BLOCK_FACT,       /* id: the thread that states it */
    NA_BLOCK_PAUSE,      /* id: the thread that paused */
    NA_BLOCK_RESUME,
    NA_BLOCK_COUNTER,     /* counter; the body of this and of the next is a name */
    NA_BLOCK_FIELD,       /* field: the next one of the counter before it */
    NA_BLOCK_MAIN_THREAD, /* id: the main thread's, unless that is the id of the process */
} na_block_kind;

/* In nsys's numbers. A value of either of the last two is stored as a double. */
typedef enum {
    NA_FIELD_SIGNED,
    NA_FIELD_UNSIGNED,
    NA_FIELD_FLOAT,
    NA_FIELD_DOUBLE,
} na_field_type;

/* After its header, a log is a sequence of these, each followed by its body and padding. */
typedef struct {
    uint32_t kind, length;
    na_moment written;
    union {
        na_chunk chunk;
        struct {
            uint32_t id, domain, category, color;
        };
        struct {
            uint32_t id, domain, field_count;
        } counter;
        struct {
            uint32_t counter, type, offset, size; /* the last two are of the program's sample */
        } field;
    };
} na_block;

/* The bytes from the start of a block to that of the next. */
static inline uint64_t na_block_size(const na_block *block)
{
    return sizeof *block + ((uint64_t)block->length + 7) / 8 * 8;
}

enum {
    NA_BUFFER_WORDS = (NA_BUFFER_BYTES - sizeof(na_chunk)) / sizeof(uint64_t) - 1
};

/* A thread's newest records, up to the first zero word. They count unless the log has a chunk of
 * the same stream and sequence. */
typedef struct {
    na_chunk chunk;
    _Atomic uint64_t dropped;
    _Atomic uint64_t words[NA_BUFFER_WORDS];
} na_buffer;

/* The kinds of record beyond those of control.h, and what their 28 bits hold. */
enum {
    NA_RECORD_POP = 5,   /* the domain */
    NA_RECORD_END,       /* the count of words that follow: 1, the range's id */
    NA_RECORD_MARK,      /* the count of words that follow: a na_event, then its text */
    NA_RECORD_PUSH,      /* the same */
    NA_RECORD_START,     /* the same */
    NA_RECORD_PAST_MARK, /* the count of words that follow: a na_time_span, a na_event, its text */
    NA_RECORD_PAST_PUSH_POP,  /* the same */
    NA_RECORD_PAST_START_END, /* the same */
    NA_RECORD_SAMPLE, /* the count of words that follow: a na_sample_head, then each field */
    NA_RECORD_LOSS,   /* the count of words that follow: 2, a na_omission and how many it befell */
};

/* Why an event or a sample is missing, or a part of it. */
typedef enum {
    NA_OMITTED_TIME,
    NA_OMITTED_PAYLOAD,
    NA_OMITTED_VERSION,
    NA_OMITTED_COUNT,
} na_omission;

/* A time that the program gave: so many nanoseconds after a tick count. */
typedef struct {
    uint64_t ticks;
    int64_t ns;
} na_time;

typedef struct {
    na_time start, end;
} na_time_span;

typedef struct {
    uint32_t counter;
    uint16_t has_time;     /* if not, the sample has the record's */
    uint16_t lacks_values; /* its words are there all the same, as room for its rows in the trace */
    na_time time;
} na_sample_head;

typedef struct {
    uint32_t domain;
    uint32_t string; /* 0: the message is the `text_length` bytes that follow */
    uint32_t category, color;
    uint16_t has_color;
    uint16_t payload_type; /* a nvtxPayloadType_t */
    uint32_t text_length;
    uint64_t payload;
    uint64_t range_id;
} na_event;

_Static_assert(sizeof(na_log_header) == 216 && sizeof(na_block) == 40 && sizeof(na_event) == 40 &&
                   sizeof(na_buffer) == NA_BUFFER_BYTES,
               "the layout is fixed");

NA_INLINE uint32_t na_record_kind(uint64_t word)
{
    return (uint32_t)(word >> (32 + NA_SITE_BITS));
}

NA_INLINE uint32_t na_record_operand(uint64_t word)
{
    return (uint32_t)(word >> 32) & ((1U << NA_SITE_BITS) - 1);
}

/* The size of the record that begins with `word`. */
NA_INLINE size_t na_record_words(uint64_t word)
{
    return na_record_kind(word) > NA_RECORD_POP ? 1 + (size_t)na_record_operand(word) : 1;
}

/* The folder of buffers that are not in the spool, or NULL if this system has no such place. There
 * the name of their file begins with NA_BUFFERS_PREFIX. */
static inline const char *na_place_folder(na_place place)
{
    return place == NA_PLACE_MEMORY      ? na_os_memory_folder
           : place == NA_PLACE_TEMPORARY ? na_os_temporary_folder
                                         : NULL;
}

#endif
