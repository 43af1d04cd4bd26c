#include "recorder/writer.h"

#include "recorder/segment.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 2 * NA_LONGEST_RECORD_WORDS
};

static size_t words_used(const na_writer *writer)
{
    return (size_t)(writer->lane.next - writer->window->words);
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
    if (writer->window)
        munmap(writer->window, NA_WINDOW_BYTES);
    writer->window = NULL;
    writer->lane.begin = writer->lane.next = writer->lane.end = NULL;
    writer->segment = 0;
    writer->sealed = false;
}

void na_writer_join(na_writer *writer, uint32_t segment, uint32_t tid)
{
    na_writer_abandon(writer);
    writer->segment = segment;
    writer->capacity = FIRST_CAPACITY;
    writer->window = na_segment_map_window(&writer->slot);
    if (!writer->window)
        return;
    writer->window->chunk = (na_chunk){.stream = na_segment_next_stream(), .tid = tid};
    writer->lane.begin = writer->lane.next = writer->lane.end = writer->window->words;
}

static bool write_chunk(na_chunk chunk, const void *words, size_t count)
{
    na_block block = {
        .kind = NA_BLOCK_CHUNK, .length = (uint32_t)(count * sizeof(uint64_t)), .chunk = chunk};
    return count == 0 || na_segment_write(block, words);
}

/* A kill at any point leaves each record in just one place that counts: the window is void from
 * the moment that its chunk is in the log, until it is empty and has the next sequence number. */
static bool drain(na_writer *writer)
{
    na_window *window = writer->window;
    size_t used = words_used(writer);
    if (!write_chunk(window->chunk, (const void *)window->words, used))
        return false;
    memset((void *)window->words, 0, used * sizeof(uint64_t));
    atomic_signal_fence(memory_order_seq_cst);
    window->chunk.sequence += used > 0;
    na_segment_return_room(words_left(writer) * sizeof(uint64_t));
    writer->lane.begin = writer->lane.next = writer->lane.end = window->words;
    return true;
}

bool na_writer_make_room(na_writer *writer, size_t words, uint64_t ticks)
{
    if (!writer->window || na_segment_is_stopped())
        return false;
    bool fits = words <= words_left(writer);
    if (fits && writer->window->chunk.epoch == ticks >> 32)
        return true;
    size_t larger = writer->capacity * 2 < NA_WINDOW_WORDS ? writer->capacity * 2 : NA_WINDOW_WORDS;
    if (!fits && words_used(writer) > 0 && na_segment_can_spare(larger * sizeof(uint64_t)))
        writer->capacity = larger;
    if (!drain(writer))
        return false;
    size_t room = na_segment_aligned_words();
    if (room < words || room > writer->capacity)
        room = writer->capacity;
    if (!na_segment_take_room(room * sizeof(uint64_t)))
        return false;
    writer->window->chunk.epoch = (uint32_t)(ticks >> 32);
    writer->lane.end += room;
    return true;
}

bool na_writer_leave(na_writer *writer)
{
    na_window *window = writer->window;
    bool drained = true;
    if (window && !writer->sealed) {
        drained = drain(writer);
        if (na_segment_take_room(sizeof(na_block)))
            na_segment_write((na_block){.kind = NA_BLOCK_THREAD_END, .chunk = window->chunk}, NULL);
        na_segment_count_dropped(atomic_exchange(&window->dropped, 0));
        if (drained) {
            window->chunk.stream = 0;
            na_segment_free_slot(writer->slot);
        }
    }
    na_writer_abandon(writer);
    return drained;
}

/* Copies the finished records of a window whose thread may be adding one. */
static size_t copy_records(na_window *window, uint64_t *words)
{
    size_t count = 0;
    while (count < NA_WINDOW_WORDS) {
        uint64_t word = atomic_load_explicit(&window->words[count], memory_order_acquire);
        if (word == 0)
            break;
        size_t end = count + na_record_words(word);
        for (words[count++] = word; count < end; count++)
            words[count] = atomic_load_explicit(&window->words[count], memory_order_relaxed);
    }
    return count;
}

bool na_writer_seal(na_writer *writer)
{
    static uint64_t words[NA_WINDOW_WORDS];
    na_window *window = writer->window;
    if (!window || writer->sealed)
        return true;
    writer->sealed = true;
    bool drained = write_chunk(window->chunk, words, copy_records(window, words));
    na_segment_count_dropped(window->dropped);
    /* The thread may be about to store, and may never run again. Plain memory in the window's
     * place takes that store, and lets the file go. The kernel swaps the two atomically. It is
     * called directly because ThreadSanitizer takes mmap for a plain write to the whole range. */
    syscall(SYS_mmap, window, (size_t)NA_WINDOW_BYTES, (long)(PROT_READ | PROT_WRITE),
            (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED), -1L, 0L);
    return drained;
}
