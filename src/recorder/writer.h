/* writer.h: one thread's way into the segment.
 *
 * A thread writes to a buffer: a small mapped part of a file, so a store outlives the process
 * at once. A full buffer is copied to the log and used again. It stays in the cache, takes no
 * page faults, and keeps the program's memory flat.
 * Threads: the caller holds na_lock, and is the writer's thread unless said otherwise. */
#ifndef NA_RECORDER_WRITER_H
#define NA_RECORDER_WRITER_H

#include "recorder/format.h"

enum {
    NA_LONGEST_RECORD_WORDS = 256
};

/* A zeroed writer has no buffer. */
typedef struct {
    na_lane lane;
    na_buffer *buffer;
    uint32_t slot;
    uint32_t capacity; /* in words; it grows while the thread proves busy */
    uint32_t segment;  /* the number of the segment that it joined last */
    bool sealed;       /* the buffer is no longer part of a file */
} na_writer;

/* Gives the writer a buffer in the current segment, if one can be had. */
void na_writer_join(na_writer *writer, uint32_t segment, uint32_t stream, uint32_t tid);

/* Makes room at lane.next for a record of that time. False if the segment has stopped. */
bool na_writer_make_room(na_writer *writer, size_t words, uint64_t ticks);

/* Sends the thread's next record through the slow path. Any thread may call it. */
void na_writer_interrupt(na_writer *writer);

/* For a thread that exits. Returns false if its records had to stay in the buffer. */
bool na_writer_leave(na_writer *writer);

/* For a segment that closes. Any thread may call it, while the writer's own still stores.
 * Returns false if the records had to stay in the buffer. */
bool na_writer_seal(na_writer *writer);

/* Unmaps the buffer and writes nothing. */
void na_writer_abandon(na_writer *writer);

#endif
