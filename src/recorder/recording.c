#include "recorder/recording.h"

#include "recorder/lock.h"
#include "recorder/names.h"
#include "recorder/segment.h"
#include "support/os/clock.h"
#include "support/os/descriptors.h"
#include "support/os/kept_file.h"
#include "support/os/threads.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Atomic uint32_t na_recording_segment;
atomic_bool na_recording_paused;

static struct {
    char directory[NA_OS_PATH_BYTES];
    uint64_t max_bytes;
    na_moment opened;
    uint32_t last_segment, last_stream;
    bool records_left_in_buffers;
    na_recording_thread *threads;
} recording;

static _Atomic int64_t dropped_without_buffer;
static _Atomic uint64_t recording_since; /* in ticks: the segment's start, or the last resume */
static atomic_bool has_lost_spool;
static na_os_key thread_key;
static _Thread_local na_recording_thread *this_thread;

/* The lane of threads that there was no memory for. It never has room. */
static na_lane lane_without_room;

static void begin_segment(void)
{
    recording.opened = na_moment_now();
    recording_since = recording.opened.ticks;
    recording.records_left_in_buffers = false;
    dropped_without_buffer = 0;
    has_lost_spool = false;
    na_recording_segment = ++recording.last_segment;
}

static int create_files(void)
{
    int error = na_segment_create(recording.directory, recording.max_bytes, recording.opened);
    if (error)
        na_recording_segment = 0;
    else
        na_names_write_all();
    has_lost_spool = error == ENOENT;
    return error;
}

bool na_recording_is_writing(uint32_t segment)
{
    return segment && segment == na_recording_segment && (na_segment_exists() || !create_files());
}

static void interrupt_threads(void)
{
    for (na_recording_thread *thread = recording.threads; thread; thread = thread->next)
        na_writer_interrupt(&thread->writer);
}

static void flush_dropped(void)
{
    int64_t ranges = atomic_exchange(&dropped_without_buffer, 0);
    na_segment_count_dropped(ranges > 0 ? (uint64_t)ranges : 0);
}

static int close_segment(void)
{
    na_recording_segment = 0;
    interrupt_threads();
    for (na_recording_thread *thread = recording.threads; thread; thread = thread->next)
        recording.records_left_in_buffers |= !na_writer_seal(&thread->writer);
    if (this_thread) /* It is storing nothing, so its buffer need not keep hold of the file. */
        na_writer_abandon(&this_thread->writer);
    flush_dropped();
    return na_segment_close(!recording.records_left_in_buffers);
}

int na_recording_open(const char *directory, uint64_t max_bytes, const na_selection *selection)
{
    na_lock();
    close_segment();
    int error = 0;
    if (snprintf(recording.directory, NA_OS_PATH_BYTES, "%s", directory) >= NA_OS_PATH_BYTES)
        error = ENAMETOOLONG;
    else if (!na_names_select(selection))
        error = ENOMEM;
    if (!error) {
        recording.max_bytes = max_bytes;
        na_recording_paused = false;
        begin_segment();
        error = create_files();
    }
    na_unlock();
    return error;
}

int na_recording_close(void)
{
    na_lock();
    int error = close_segment();
    if (atomic_exchange(&has_lost_spool, false))
        error = ENOENT;
    na_unlock();
    return error;
}

bool na_recording_has_lost_spool(void)
{
    return has_lost_spool;
}

/* Other threads' open calls are left as they are: conversion ends them at this block's time. */
void na_recording_pause(void)
{
    na_lock();
    if (!atomic_exchange(&na_recording_paused, true)) {
        interrupt_threads();
        na_segment_write_text((na_block){.kind = NA_BLOCK_PAUSE, .id = na_os_thread_id()}, "");
    }
    na_unlock();
}

void na_recording_resume(void)
{
    na_lock();
    if (na_recording_paused) {
        recording_since = na_clock_ticks();
        na_segment_write_text((na_block){.kind = NA_BLOCK_RESUME}, "");
    }
    na_recording_paused = false;
    na_unlock();
}

static NA_COLD na_recording_thread *add_thread(void)
{
    na_lock();
    na_recording_thread *thread = calloc(1, sizeof *thread);
    if (thread && na_os_key_set(thread_key, thread)) {
        thread->tid = na_os_thread_id();
        thread->stream = ++recording.last_stream;
        na_writer_interrupt(&thread->writer);
        thread->next = recording.threads;
        if (thread->next)
            thread->next->previous = thread;
        recording.threads = this_thread = thread;
    } else {
        free(thread);
        na_segment_stop(NA_STOP_MEMORY, ENOMEM);
    }
    na_unlock();
    return this_thread;
}

static void remove_thread(void *value)
{
    na_recording_thread *thread = value;
    /* Other keys' destructors may still record. Setting the key again puts this one after them. */
    if (!thread->exiting) {
        thread->exiting = true;
        if (na_os_key_set(thread_key, thread))
            return;
    }
    na_lock();
    recording.records_left_in_buffers |= !na_writer_leave(&thread->writer);
    flush_dropped();
    na_names_forget_thread(thread->tid);
    *(thread->previous ? &thread->previous->next : &recording.threads) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    na_unlock();
    this_thread = NULL;
    for (size_t i = 0; i < thread->stack_count; i++)
        free(thread->stacks[i].segments);
    free(thread->stacks);
    na_map_free(&thread->verdicts);
    na_map_free(&thread->registered);
    free(thread);
}

na_recording_thread *na_recording_this_thread(void)
{
    na_recording_thread *thread = this_thread;
    return NA_LIKELY(thread) ? thread : add_thread();
}

na_lane *na_recording_lane(void)
{
    na_recording_thread *thread = na_recording_this_thread();
    return thread ? &thread->writer.lane : &lane_without_room;
}

bool na_recording_make_room(na_recording_thread *thread, uint32_t segment, size_t words,
                            uint64_t ticks)
{
    na_writer *writer = &thread->writer;
    if (writer->segment == segment) {
        if (NA_LIKELY(ticks >> 32 ==
                          atomic_load_explicit(&writer->lane.epoch, memory_order_relaxed) &&
                      words <= (size_t)(writer->lane.end - writer->lane.next)))
            return true;
        if (na_segment_is_stopped()) {
            if (thread->stopped_epoch == ticks >> 32)
                return false;
            thread->stopped_epoch = (uint32_t)(ticks >> 32);
        }
    }
    na_lock();
    /* A deleted log would go on filling the disk, where nobody can see or read it. */
    if (na_segment_was_deleted()) {
        close_segment();
        has_lost_spool = true;
    }
    bool room = na_recording_is_writing(segment);
    if (room && writer->segment != segment)
        na_writer_join(writer, segment, thread->stream, thread->tid);
    room = room && na_writer_make_room(writer, words, ticks);
    if (room && !na_recording_paused)
        atomic_store_explicit(&writer->lane.epoch, ticks >> 32, memory_order_relaxed);
    else
        na_writer_interrupt(writer);
    na_unlock();
    return room;
}

void na_recording_count_dropped(na_recording_thread *thread, uint32_t segment, int ranges)
{
    if (segment != na_recording_segment)
        return;
    na_buffer *buffer = thread->writer.segment == segment ? thread->writer.buffer : NULL;
    if (!buffer) {
        dropped_without_buffer += ranges;
        return;
    }
    int64_t count = (int64_t)atomic_load_explicit(&buffer->dropped, memory_order_relaxed) + ranges;
    atomic_store_explicit(&buffer->dropped, count > 0 ? (uint64_t)count : 0, memory_order_relaxed);
}

void na_recording_append(na_lane *lane, uint32_t tag, uint64_t ticks)
{
    uint32_t segment = na_recording_segment;
    /* A thread may have read the clock before recording resumed. The entry of its caller was then
     * left out, so this record would nest under the wrong call. */
    if (!segment || na_recording_paused || ticks < recording_since || lane == &lane_without_room)
        return;
    na_recording_thread *thread = (na_recording_thread *)lane;
    uint32_t kind = tag >> NA_SITE_BITS;
    if (na_recording_make_room(thread, segment, 1, ticks))
        atomic_store_explicit(lane->next++, na_record_word(tag, ticks), memory_order_release);
    else if (kind != NA_RECORD_EXIT)
        na_recording_count_dropped(thread, segment, kind == NA_RECORD_DISCARD ? -1 : 1);
}

/* If the fork failed, errno says why. Older C libraries do not restore it after this handler. */
static void after_fork_in_parent(void)
{
    int error = errno;
    na_unlock();
    errno = error;
}

/* The buffers are shared with the parent, so nothing may be stored in them. The other threads'
 * structures stay allocated: the hook may still point at their lanes. */
static void after_fork_in_child(void)
{
    for (na_recording_thread *thread = recording.threads; thread; thread = thread->next)
        na_writer_abandon(&thread->writer);
    recording.threads = this_thread;
    if (this_thread) {
        this_thread->previous = this_thread->next = NULL;
        this_thread->tid = na_os_thread_id();
    }
    na_names_forget_threads();
    na_segment_abandon();
    na_os_descriptors_lend(false); /* the thread that borrowed them is not in the child */
    if (na_recording_segment)
        begin_segment();
    na_unlock();
}

/* A program that calls C's exit has ended in good order. */
static void close_at_exit(void)
{
    if (na_recording_segment)
        na_recording_close();
}

static void init_once(void)
{
    int error = errno;
    na_clock_init();
    na_os_key_create(&thread_key, remove_thread);
    na_os_at_fork(na_lock, after_fork_in_parent, after_fork_in_child);
    na_os_at_exit(close_at_exit);
    errno = error;
}

void na_recording_init(void)
{
    static na_os_once_flag once;
    na_os_once(&once, init_once);
}
