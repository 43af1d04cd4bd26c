#include "trace/convert/snapshot.h"

#include "support/os/boot.h"
#include "support/os/clock.h"
#include "support/os/files.h"
#include "support/os/threads.h"
#include "support/vector.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static na_segment_state state_of(const na_log_header *header, uint64_t size)
{
    if (size == 0)
        return NA_SEGMENT_EMPTY;
    if (memcmp(header->magic, NA_SPOOL_MAGIC, sizeof header->magic) != 0)
        return NA_SEGMENT_FOREIGN;
    if (header->version > NA_SPOOL_VERSION)
        return NA_SEGMENT_NEWER;
    if (size < na_log_header_size(header) || header->version == 0 ||
        header->buffers_place >= NA_PLACE_COUNT || header->stop_reason > NA_STOP_MEMORY)
        return NA_SEGMENT_FOREIGN;
    return header->is_closed ? NA_SEGMENT_CLOSED : NA_SEGMENT_CRASHED;
}

static int read_header(na_snapshot *snapshot, int log)
{
    na_log_header *header = &snapshot->header;
    uint64_t size = na_os_file_size(log);
    int error = na_os_file_read(log, header, size < sizeof *header ? size : sizeof *header, 0);
    size_t length = na_log_header_size(header);
    memset((char *)header + length, 0, sizeof *header - length);
    snapshot->state = state_of(header, size);
    size_t magic = size < sizeof header->magic ? size : sizeof header->magic;
    snapshot->damaged |=
        snapshot->state == NA_SEGMENT_FOREIGN && !memcmp(header->magic, NA_SPOOL_MAGIC, magic);
    return error;
}

static int find_buffers(na_snapshot *snapshot)
{
    const char *stem = snapshot->path, *slash = strrchr(stem, '/');
    const char *folder = na_place_folder(snapshot->header.buffers_place);
    if (folder && slash)
        stem = slash + 1;
    const char *dot = strrchr(stem, '.');
    int length = (int)(dot ? (size_t)(dot - stem) : strlen(stem));
    if (asprintf(&snapshot->buffers_path, "%s%s%.*s" NA_BUFFERS_SUFFIX, folder ? folder : "",
                 folder ? "/" NA_BUFFERS_PREFIX : "", length, stem) >= 0)
        return 0;
    snapshot->buffers_path = NULL;
    return ENOMEM;
}

static bool is_from_this_boot(const na_log_header *header)
{
    char boot_id[NA_BOOT_ID_BYTES];
    na_boot_id(boot_id, sizeof boot_id);
    return !memcmp(boot_id, header->boot_id, sizeof boot_id);
}

/* Locks end with the process and at exec, and mean the same in every container. */
static bool writer_is_alive(const na_log_header *header, int file)
{
    bool is_kept = false;
    if (file < 0 || na_os_file_is_kept(file, &is_kept) == 0)
        return is_kept;
    return is_from_this_boot(header) && na_os_process_exists(header->pid);
}

static int add_block(na_snapshot *snapshot, na_indexed_block block)
{
    if (!NA_RESERVE(snapshot->blocks, snapshot->block_capacity, snapshot->block_count + 1))
        return ENOMEM;
    snapshot->blocks[snapshot->block_count++] = block;
    return 0;
}

typedef struct {
    na_chunk chunk;
    uint64_t dropped;
    uint64_t words[NA_BUFFER_WORDS];
} buffer_copy;

/* The words of whole records on which two copies agree. A running thread may have changed the
 * rest meanwhile. If it drained the buffer, the log has those records. */
static size_t unchanged_words(const buffer_copy *first, const buffer_copy *second, size_t most)
{
    if (memcmp(&first->chunk, &second->chunk, sizeof(na_chunk)) != 0)
        return 0;
    size_t count = 0;
    while (count < most && first->words[count]) {
        size_t words = na_record_words(first->words[count]);
        if (words > most - count ||
            memcmp(first->words + count, second->words + count, words * sizeof(uint64_t)) != 0)
            break;
        count += words;
    }
    return count;
}

/* `size` is what the file has of the buffer. An empty buffer of a dead process is added too, since
 * its sequence number tells whether the log has all chunks before it. */
static int add_buffer(na_snapshot *snapshot, const buffer_copy *copies, size_t size, bool alive)
{
    size_t most = (size - offsetof(buffer_copy, words)) / sizeof(uint64_t);
    size_t length = unchanged_words(copies, copies + 1, most) * sizeof(uint64_t);
    if (copies->chunk.stream == 0 || (length == 0 && alive))
        return 0;
    na_block block = {.kind = NA_BLOCK_CHUNK, .length = (uint32_t)length, .chunk = copies->chunk};
    uint64_t *words = malloc(length + 1);
    if (!words || add_block(snapshot, (na_indexed_block){.block = block, .copy = words})) {
        free(words);
        return ENOMEM;
    }
    memcpy(words, copies->words, length);
    return 0;
}

static int copy_buffers(na_snapshot *snapshot, int file, bool alive, uint64_t *dropped, na_job *job)
{
    buffer_copy *copies = malloc(2 * sizeof *copies);
    int error = copies ? 0 : ENOMEM;
    uint64_t size = na_os_file_size(file);
    for (uint64_t at = 0; !error && at + offsetof(buffer_copy, words) <= size;
         at += NA_BUFFER_BYTES) {
        size_t part = size - at < NA_BUFFER_BYTES ? size - at : NA_BUFFER_BYTES;
        for (int i = 0; !error && i < 2; i++)
            error = na_os_file_read(file, copies + i, part, at);
        if (!error) {
            *dropped += copies->dropped;
            error = na_job_advance(job, 0) ? add_buffer(snapshot, copies, part, alive) : ECANCELED;
        }
    }
    free(copies);
    return error;
}

static bool is_plausible(const na_block *block)
{
    if (block->kind == NA_BLOCK_CHUNK)
        return block->length % sizeof(uint64_t) == 0 &&
               block->length / sizeof(uint64_t) <= NA_BUFFER_WORDS;
    return block->kind > NA_BLOCK_CHUNK && block->kind <= NA_BLOCK_MAIN_THREAD &&
           block->length <= NA_LONGEST_TEXT;
}

static void note_moment(na_snapshot *snapshot, na_moment moment)
{
    if (moment.monotonic_ns > snapshot->latest.monotonic_ns)
        snapshot->latest = moment;
}

static int index_log(na_snapshot *snapshot, int log, na_job *job)
{
    uint64_t size = na_os_file_size(log), at = na_log_header_size(&snapshot->header);
    while (at + sizeof(na_block) <= size) {
        na_indexed_block found = {.offset = at + sizeof(na_block)};
        int error = na_os_file_read(log, &found.block, sizeof found.block, at);
        if (error)
            return error == ENODATA ? 0 : error; /* a writer took back a failed block */
        if (!is_plausible(&found.block)) {
            snapshot->damaged = true;
            break;
        }
        if (at + na_block_size(&found.block) > size)
            break;
        at += na_block_size(&found.block);
        note_moment(snapshot, found.block.written);
        if (found.block.kind == NA_BLOCK_MAIN_THREAD)
            snapshot->main_thread = found.block.id;
        else if (add_block(snapshot, found))
            return ENOMEM;
        if (!na_job_tick(job, snapshot->block_count))
            return ECANCELED;
    }
    /* A kill can tear the last block. Its records are still in their buffer. */
    snapshot->damaged |= at != size && snapshot->state == NA_SEGMENT_CLOSED;
    snapshot->damaged |= at < snapshot->header.log_size && snapshot->state != NA_SEGMENT_RUNNING;
    return 0;
}

static bool belongs_to_stream(const na_block *block)
{
    return block->kind == NA_BLOCK_CHUNK || block->kind == NA_BLOCK_THREAD_END;
}

static int compare_blocks(const void *left_item, const void *right_item)
{
    const na_indexed_block *left = left_item, *right = right_item;
    const na_block *a = &left->block, *b = &right->block;
    if (belongs_to_stream(a) != belongs_to_stream(b))
        return belongs_to_stream(a) ? -1 : 1;
    if (belongs_to_stream(a)) {
        if (a->chunk.stream != b->chunk.stream)
            return a->chunk.stream < b->chunk.stream ? -1 : 1;
        if (a->chunk.sequence != b->chunk.sequence)
            return a->chunk.sequence < b->chunk.sequence ? -1 : 1;
        if (a->kind != b->kind)
            return a->kind < b->kind ? -1 : 1;
        /* The log's chunk comes before the buffer that it was drained from, and wins. */
        if (!left->copy != !right->copy)
            return left->copy ? 1 : -1;
    }
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static void sort_blocks(na_snapshot *snapshot)
{
    if (snapshot->block_count)
        qsort(snapshot->blocks, snapshot->block_count, sizeof *snapshot->blocks, compare_blocks);
    for (size_t i = 0; i < snapshot->block_count; i++) {
        const na_block *block = &snapshot->blocks[i].block;
        snapshot->stream_block_count += belongs_to_stream(block);
        snapshot->record_bytes += block->kind == NA_BLOCK_CHUNK ? block->length : 0;
    }
}

/* `size` is that of the buffers' file, or 0 if there is none. */
static bool lacks_buffers(const na_log_header *header, uint64_t size)
{
    if (header->has_sizes)
        return size < header->buffers_size;
    /* A write that fails, and stops the segment, may leave part of a buffer. */
    return !header->is_closed &&
           (size == 0 || (size % NA_BUFFER_BYTES && header->stop_reason == NA_STOP_NONE));
}

/* The buffers come first: whatever leaves them later is in the log, as is all that they refer to.
 * The header is read again after them, for a segment that closed or stopped meanwhile. */
static int read_files(na_snapshot *snapshot, int log, na_job *job)
{
    na_log_header *header = &snapshot->header;
    int buffers, error = na_os_file_open(snapshot->buffers_path, false, &buffers);
    if (error && error != ENOENT)
        return error;
    bool alive = writer_is_alive(header, log) || writer_is_alive(header, buffers);
    uint64_t dropped = 0, buffers_size = buffers < 0 ? 0 : na_os_file_size(buffers);
    error = buffers < 0 ? 0 : copy_buffers(snapshot, buffers, alive, &dropped, job);
    if (buffers >= 0)
        na_os_file_close(buffers);
    if (!error)
        error = read_header(snapshot, log);
    if (error || !na_snapshot_is_readable(snapshot))
        return error;

    if (snapshot->state == NA_SEGMENT_CRASHED) {
        header->dropped += dropped;
        snapshot->state = alive ? NA_SEGMENT_RUNNING : NA_SEGMENT_CRASHED;
    }
    snapshot->damaged |= !alive && lacks_buffers(header, buffers_size);
    snapshot->main_thread = header->pid;
    snapshot->latest = header->ready;
    note_moment(snapshot, header->stopped);
    note_moment(snapshot, header->closed);
    error = index_log(snapshot, log, job);
    uint64_t now = na_clock_monotonic_ns();
    if (snapshot->state == NA_SEGMENT_RUNNING && is_from_this_boot(header) &&
        now > snapshot->latest.monotonic_ns)
        snapshot->ns_since_latest = now - snapshot->latest.monotonic_ns;
    sort_blocks(snapshot);
    return error;
}

/* No thread gets a buffer before the log has its header. */
static bool has_lost_its_log(const na_snapshot *snapshot, int log)
{
    int buffers;
    if (na_os_file_open(snapshot->buffers_path, false, &buffers) != 0)
        return false;
    static const na_chunk unused;
    na_chunk first;
    bool was_used =
        na_os_file_read(buffers, &first, sizeof first, 0) == 0 &&
        (memcmp(&first, &unused, sizeof first) != 0 || na_os_file_size(buffers) > NA_BUFFER_BYTES);
    na_os_file_close(buffers);
    return was_used && na_os_file_size(log) == 0;
}

int na_snapshot_take(na_snapshot *snapshot, na_job *job)
{
    int log, error = na_os_file_open(snapshot->path, false, &log);
    if (error)
        return error;
    error = read_header(snapshot, log);
    if (!error)
        error = find_buffers(snapshot);
    if (!error && na_snapshot_is_readable(snapshot))
        error = read_files(snapshot, log, job);
    else if (!error && snapshot->state == NA_SEGMENT_EMPTY)
        snapshot->damaged = has_lost_its_log(snapshot, log);
    na_os_file_close(log);
    return error;
}

void na_snapshot_free(na_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->block_count; i++)
        free(snapshot->blocks[i].copy);
    free(snapshot->blocks);
    free(snapshot->buffers_path);
}

int na_snapshot_read(int log, const na_indexed_block *block, void *body)
{
    if (!block->copy)
        return na_os_file_read(log, body, block->block.length, block->offset);
    memcpy(body, block->copy, block->block.length);
    return 0;
}
