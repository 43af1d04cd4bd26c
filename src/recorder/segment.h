/* segment.h: the files that this process is writing: a log of blocks, and the threads' buffers.
 *
 * The first failure, and the end of the quota, stop the segment: it takes no new record, and
 * says in its header when and why. What it holds stays readable.
 * Threads: the caller holds na_lock, except for na_segment_is_stopped. */
#ifndef NA_RECORDER_SEGMENT_H
#define NA_RECORDER_SEGMENT_H

#include "recorder/format.h"

/* Takes what segments need and a program may later put out of reach. Call it once. */
void na_segment_init(void);

na_moment na_moment_now(void);

/* `directory` is borrowed until the segment closes. Returns 0 or an errno value. */
int na_segment_create(const char *directory, uint64_t max_bytes, na_moment opened);

/* The buffers' file is removed if all of them were `drained` into the log. Returns the first
 * errno value that the segment met, ENOENT if its log was deleted, or 0. */
int na_segment_close(bool drained);

/* Lets go of the files without writing to them. For a forked child. */
void na_segment_abandon(void);

bool na_segment_exists(void);
bool na_segment_was_deleted(void);
bool na_segment_is_stopped(void);
void na_segment_stop(na_stop_reason reason, int error);
void na_segment_count_dropped(uint64_t ranges);

/* Takes room from the quota. Returns false if the segment has stopped, now or before. */
bool na_segment_take_room(uint64_t bytes);
void na_segment_return_room(uint64_t bytes);
bool na_segment_can_spare(uint64_t bytes);

/* The length of a chunk that would make the log end on a multiple of NA_BUFFER_BYTES. The page
 * cache takes aligned writes at about half the cost of others. */
size_t na_segment_aligned_words(void);

/* Appends a block whose room was taken before, also to a segment that has stopped. */
bool na_segment_write(na_block block, const void *body);

/* Takes room for a block whose body is `text`, and appends it. Does nothing without a segment. */
void na_segment_write_text(na_block block, const char *text);

/* Returns an empty buffer and stores its slot, or returns NULL. The caller unmaps it. */
na_buffer *na_segment_map_buffer(uint32_t *slot);

/* Offers a slot, whose buffer is empty again, to the next thread. */
void na_segment_free_slot(uint32_t slot);

/* Returns a number from 1 that is new in this segment. */
uint32_t na_segment_next_site(void);

#endif
