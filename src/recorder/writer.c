#include "recorder/writer.h"

#include "recorder/segment.h"
#include "support/os/kept_file.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 2 * NA_LONGEST_RECORD_WORDS
};

static size_t words_used(const na_writer *writer)
{
    return (size_t)(writer->lane.next - writer->buffer->words);
}

static size_t words_left(const na_writer *writer)
{
    return (size_t)(writer->lane.end - writer->lane.next);
}

void na_writer_interrupt(na_writer *writer)
{
    atomic_store_explicit(&writer->lane.epoch, UINT64_MAX, memory_order_relaxed);
}

void na_writer_abandon(na_writer *writer)
{
    if (writer->buffer)
        na_kept_file_unmap(writer->buffer, NA_BUFFER_BYTES);
    writer->buffer = NULL;
    writer->lane.begin = writer->lane.next = writer->lane.end = NULL;
    writer->segment = 0;
    writer->sealed = false;
}

void na_writer_join(na_writer *writer, uint32_t segment, uint32_t stream, uint32_t tid)
{
    na_writer_abandon(writer);
    writer->segment = segment;
    writer->capacity = FIRST_CAPACITY;
    writer->buffer = na_segment_map_buffer(&writer->slot);
    if (!writer->buffer)
        return;
    writer->buffer->chunk = (na_chunk){.stream = stream, .tid = tid};
    writer->lane.begin = writer->lane.next = writer->lane.end = writer->buffer->words;
}

static bool write_chunk(na_chunk chunk, const void *words, size_t count)
{
    na_block block = {
        .kind = NA_BLOCK_CHUNK, .length = (uint32_t)(count * sizeof(uint64_t)), .chunk = chunk};
    return count == 0 || na_segment_write(block, words);
}

/* A kill at any point leaves each record in just one place that counts: the buffer is void from
 * the moment that its chunk is in the log, until it is empty and has the next sequence number. */
static bool drain(na_writer *writer)
{
    na_buffer *buffer = writer->buffer;
    size_t used = words_used(writer);
    if (!write_chunk(buffer->chunk, (const void *)buffer->words, used))
        return false;
    memset((void *)buffer->words, 0, used * sizeof(uint64_t));
    atomic_signal_fence(memory_order_seq_cst);
    buffer->chunk.sequence += used > 0;
    na_segment_return_room(words_left(writer) * sizeof(uint64_t));
    writer->lane.begin = writer->lane.next = writer->lane.end = buffer->words;
    return true;
}

bool na_writer_make_room(na_writer *writer, size_t words, uint64_t ticks)
{
    if (!writer->buffer || na_segment_is_stopped())
        return false;
    bool fits = words <= words_left(writer);
    if (fits && writer->buffer->chunk.epoch == ticks >> 32)
        return true;
    size_t larger = writer->capacity * 2 < NA_BUFFER_WORDS ? writer->capacity * 2 : NA_BUFFER_WORDS;
    if (!fits && words_used(writer) > 0 && na_segment_can_spare(larger * sizeof(uint64_t)))
        writer->capacity = larger;
    if (!drain(writer))
        return false;
    size_t room = na_segment_aligned_words();
    if (room < words || room > writer->capacity)
        room = writer->capacity;
    if (!na_segment_take_room(room * sizeof(uint64_t)))
        return false;
    writer->buffer->chunk.epoch = (uint32_t)(ticks >> 32);
    writer->lane.end += room;
    return true;
}

bool na_writer_leave(na_writer *writer)
{
    na_buffer *buffer = writer->buffer;
    bool drained = true;
    if (buffer && !writer->sealed) {
        drained = drain(writer);
        if (na_segment_take_room(sizeof(na_block)))
            na_segment_write((na_block){.kind = NA_BLOCK_THREAD_END, .chunk = buffer->chunk}, NULL);
        na_segment_count_dropped(atomic_exchange(&buffer->dropped, 0));
        if (drained) {
            buffer->chunk = (na_chunk){0};
            na_segment_free_slot(writer->slot);
        }
    }
    na_writer_abandon(writer);
    return drained;
}

/* Copies the finished records of a buffer whose thread may be adding one. */
static size_t copy_records(na_buffer *buffer, uint64_t *words)
{
    size_t count = 0;
    while (count < NA_BUFFER_WORDS) {
        uint64_t word = atomic_load_explicit(&buffer->words[count], memory_order_acquire);
        if (word == 0)
            break;
        size_t end = count + na_record_words(word);
        for (words[count++] = word; count < end; count++)
            words[count] = atomic_load_explicit(&buffer->words[count], memory_order_relaxed);
    }
    return count;
}

bool na_writer_seal(na_writer *writer)
{
    static uint64_t words[NA_BUFFER_WORDS];
    na_buffer *buffer = writer->buffer;
    if (!buffer || writer->sealed)
        return true;
    writer->sealed = true;
    bool drained = write_chunk(buffer->chunk, words, copy_records(buffer, words));
    na_segment_count_dropped(buffer->dropped);
    /* The buffer's thread may be about to store a record, so the memory cannot be unmapped. */
    na_kept_file_detach(buffer, NA_BUFFER_BYTES);
    return drained;
}
