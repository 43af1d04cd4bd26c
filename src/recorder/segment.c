#include "recorder/segment.h"

#include "recorder/quota.h"
#include "support/os/boot.h"
#include "support/os/clock.h"
#include "support/os/descriptors.h"
#include "support/os/kept_file.h"
#include "support/os/threads.h"
#include "support/vector.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROOM_FOR_TABLES = 8192, /* what an empty trace takes, in bytes of spool */
    SMALLEST_RESERVING_LOG = 1 << 20,
    LARGEST_RESERVATION = 4 << 20,
};

static struct {
    bool exists;
    na_kept_file log, buffers;
    na_log_header header;
    uint64_t log_size, log_reserved;
    na_quota quota;
    int error;
    uint32_t slots, sites;
    uint32_t *free_slots;
    size_t free_count, free_capacity;
} segment;

static atomic_bool stopped;
static char boot_id[NA_BOOT_ID_BYTES];

void na_segment_init(void)
{
    na_boot_id(boot_id, sizeof boot_id);
    na_os_birth(); /* while a descriptor is free */
    na_os_descriptors_reserve();
}

na_moment na_moment_now(void)
{
    na_moment now;
    na_clock_pair(&now.ticks, &now.monotonic_ns);
    return now;
}

static int write_header(void)
{
    segment.header.log_size = segment.log_size;
    segment.header.buffers_size = (uint64_t)segment.slots * NA_BUFFER_BYTES;
    return na_kept_file_write_start(&segment.log,
                                    (na_os_bytes){&segment.header, sizeof segment.header});
}

/* Zeros are written, not merely reserved: a store into a hole raises SIGBUS on a full disk. */
static int add_slot(void)
{
    static char zeros[NA_BUFFER_BYTES];
    int error = na_kept_file_write(&segment.buffers, (uint64_t)segment.slots * NA_BUFFER_BYTES,
                                   &(na_os_bytes){zeros, sizeof zeros}, 1);
    if (error)
        return error;
    na_segment_free_slot(segment.slots++);
    if (segment.exists)
        write_header();
    return 0;
}

static int create(na_kept_file *file, const char *directory, na_place place, const char *name,
                  const char *suffix)
{
    const char *folder = na_place_folder(place);
    int length = snprintf(file->path, NA_OS_PATH_BYTES, "%s/%s%s%s", folder ? folder : directory,
                          folder ? NA_BUFFERS_PREFIX : "", name, suffix);
    if (length >= NA_OS_PATH_BYTES)
        return ENAMETOOLONG;
    return na_kept_file_create(file, place != NA_PLACE_SPOOL);
}

static void discard(na_kept_file *file)
{
    na_kept_file_close(file);
    na_kept_file_delete(file);
}

static int create_buffers(const char *directory, na_place place, const char *name)
{
    int error = create(&segment.buffers, directory, place, name, NA_BUFFERS_SUFFIX);
    if (error)
        return error;
    segment.slots = segment.free_count = 0;
    void *probe = NULL;
    error = add_slot();
    if (!error)
        error = na_kept_file_map(&segment.buffers, 0, NA_BUFFER_BYTES, &probe);
    if (error) {
        discard(&segment.buffers);
        return error;
    }
    na_kept_file_unmap(probe, NA_BUFFER_BYTES);
    segment.header.buffers_place = (uint16_t)place;
    return 0;
}

static void describe_process(na_log_header *header)
{
    memcpy(header->magic, NA_SPOOL_MAGIC, sizeof header->magic);
    header->version = NA_SPOOL_VERSION;
    header->has_sizes = true;
    header->pid = na_os_process_id();
    header->birth = na_os_birth();
    header->clock_is_counter = na_clock_is_counter;
    memcpy(header->boot_id, boot_id, sizeof boot_id);
    snprintf(header->program, sizeof header->program, "%s", na_os_process_name());
    header->ready = na_moment_now();
    header->ready_utc_ns = na_clock_utc_ns();
}

static void forget(void)
{
    free(segment.free_slots);
    memset(&segment, 0, sizeof segment);
    stopped = false;
}

int na_segment_create(const char *directory, uint64_t max_bytes, na_moment opened)
{
    char name[40];
    snprintf(name, sizeof name, "%" PRIu32 "-%" PRIx64, na_os_process_id(), na_clock_utc_ns());
    int error = create(&segment.log, directory, NA_PLACE_SPOOL, name, NA_LOG_SUFFIX);
    if (error)
        return error;
    error = create_buffers(directory, NA_PLACE_SPOOL, name);
    for (na_place place = NA_PLACE_MEMORY; error && place < NA_PLACE_COUNT; place++) {
        if (na_place_folder(place) && create_buffers(directory, place, name) == 0)
            error = 0;
    }
    if (!error) {
        segment.header.opened = opened;
        describe_process(&segment.header);
        error = write_header();
        if (error)
            discard(&segment.buffers);
    }
    if (error) {
        /* The empty log stays, to tell the reader that a process is missing. A forked child has no
         * caller to return the error to. */
        na_kept_file_truncate(&segment.log, 0);
        na_kept_file_close(&segment.log);
        forget();
        return error;
    }
    segment.exists = true;
    segment.log_size = sizeof segment.header;
    segment.quota = (na_quota){.directory = directory, .log = &segment.log, .max_bytes = max_bytes};
    uint32_t main_id = na_os_main_thread_id();
    if (main_id != segment.header.pid)
        na_segment_write((na_block){.kind = NA_BLOCK_MAIN_THREAD, .id = main_id}, NULL);
    na_segment_take_room(ROOM_FOR_TABLES);
    return 0;
}

int na_segment_close(bool drained)
{
    if (!segment.exists)
        return 0;
    segment.header.closed = na_moment_now();
    segment.header.is_closed = true;
    if (drained)
        segment.slots = 0;
    int error = na_segment_was_deleted() ? ENOENT : write_header();
    if (segment.log_reserved)
        na_kept_file_truncate(&segment.log, segment.log_size);
    na_kept_file_close(&segment.log);
    na_kept_file_close(&segment.buffers);
    if (drained)
        na_kept_file_delete(&segment.buffers);
    error = segment.error ? segment.error : error;
    forget();
    return error;
}

void na_segment_abandon(void)
{
    if (!segment.exists)
        return;
    na_kept_file_close(&segment.log);
    na_kept_file_close(&segment.buffers);
    forget();
}

bool na_segment_exists(void)
{
    return segment.exists;
}

bool na_segment_was_deleted(void)
{
    return segment.exists && na_kept_file_was_deleted(&segment.log, segment.quota.directory);
}

bool na_segment_is_stopped(void)
{
    return atomic_load_explicit(&stopped, memory_order_relaxed);
}

void na_segment_stop(na_stop_reason reason, int error)
{
    if (!segment.exists || stopped)
        return;
    stopped = true;
    segment.error = error;
    segment.header.stop_reason = reason;
    segment.header.stopped = na_moment_now();
    write_header();
}

static void fail(int error)
{
    na_segment_stop(error == ENOMEM ? NA_STOP_MEMORY : NA_STOP_DISK, error);
}

void na_segment_count_dropped(uint64_t ranges)
{
    if (!segment.exists || ranges == 0)
        return;
    segment.header.dropped += ranges;
    write_header();
}

bool na_segment_take_room(uint64_t bytes)
{
    if (!segment.exists || stopped)
        return false;
    na_stop_reason reason = na_quota_take(&segment.quota, bytes);
    if (reason != NA_STOP_NONE)
        na_segment_stop(reason, reason == NA_STOP_DISK ? ENOSPC : 0);
    return reason == NA_STOP_NONE;
}

void na_segment_return_room(uint64_t bytes)
{
    na_quota_return(&segment.quota, bytes);
}

bool na_segment_can_spare(uint64_t bytes)
{
    return na_quota_can_spare(&segment.quota, bytes);
}

size_t na_segment_aligned_words(void)
{
    uint64_t body = segment.log_size + sizeof(na_block);
    return (NA_BUFFER_BYTES - body % NA_BUFFER_BYTES) / sizeof(uint64_t);
}

/* Appending is quicker where the file system has its blocks already. */
static void reserve_ahead(uint64_t end)
{
    if (end < SMALLEST_RESERVING_LOG || end <= segment.log_reserved)
        return;
    uint64_t step = end / 4 < LARGEST_RESERVATION ? end / 4 : LARGEST_RESERVATION;
    na_kept_file_reserve(&segment.log, end, step);
    segment.log_reserved = end + step;
}

bool na_segment_write(na_block block, const void *body)
{
    if (!segment.exists)
        return false;
    block.written = na_moment_now();
    uint64_t size = na_block_size(&block), padding = 0;
    na_os_bytes parts[] = {{&block, sizeof block},
                           {body, block.length},
                           {&padding, size - sizeof block - block.length}};
    reserve_ahead(segment.log_size + size);
    int error = na_kept_file_write(&segment.log, segment.log_size, parts, NA_COUNT(parts));
    if (error) {
        /* A shorter block may fit later, and the rest of this one must not follow it. */
        na_kept_file_truncate(&segment.log, segment.log_size);
        fail(error);
        return false;
    }
    segment.log_size += size;
    /* The frequent kinds are spared this write: a buffer or a record shows that one is missing. */
    if (block.kind != NA_BLOCK_CHUNK && block.kind != NA_BLOCK_SITE &&
        block.kind != NA_BLOCK_STRING)
        write_header();
    return true;
}

void na_segment_write_text(na_block block, const char *text)
{
    block.length = (uint32_t)strnlen(text, NA_LONGEST_TEXT);
    if (na_segment_take_room(na_block_size(&block)))
        na_segment_write(block, text);
}

na_buffer *na_segment_map_buffer(uint32_t *slot)
{
    int error = segment.free_count ? 0 : add_slot();
    if (!error && segment.free_count == 0)
        error = ENOMEM;
    void *buffer = NULL;
    if (!error) {
        *slot = segment.free_slots[--segment.free_count];
        error = na_kept_file_map(&segment.buffers, (uint64_t)*slot * NA_BUFFER_BYTES,
                                 NA_BUFFER_BYTES, &buffer);
    }
    if (error)
        fail(error);
    return error ? NULL : buffer;
}

void na_segment_free_slot(uint32_t slot)
{
    if (NA_RESERVE(segment.free_slots, segment.free_capacity, segment.free_count + 1))
        segment.free_slots[segment.free_count++] = slot;
}

uint32_t na_segment_next_site(void)
{
    return segment.sites + 1 < 1U << NA_SITE_BITS ? ++segment.sites : 0;
}
