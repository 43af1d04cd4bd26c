/* snapshot.h: one segment of a spool, whose writer may have died or may still run.
 *
 * It holds an index of the log and a copy of the buffers, and no descriptor. Nothing that the
 * files say is trusted. Functions return 0 or an errno value. */
#ifndef NA_CONVERT_SNAPSHOT_H
#define NA_CONVERT_SNAPSHOT_H

#include "recorder/format.h"
#include "trace/model/job.h"

typedef enum {
    NA_SEGMENT_EMPTY,   /* its process died, or was read, before it had written a header */
    NA_SEGMENT_FOREIGN, /* not a log */
    NA_SEGMENT_NEWER,   /* of a later format version */
    NA_SEGMENT_CLOSED,
    NA_SEGMENT_CRASHED,
    NA_SEGMENT_RUNNING,
} na_segment_state;

typedef struct {
    na_block block;
    uint64_t offset; /* of the body, in the log */
    uint64_t *copy;  /* instead, the body of a chunk that was still in its buffer */
} na_indexed_block;

typedef struct {
    const char *path;   /* of the log; the caller sets it, and keeps it alive */
    char *buffers_path; /* where the buffers are, or were */
    na_segment_state state;
    bool damaged; /* part of it was unreadable, which no crash explains */
    na_log_header header;
    uint32_t main_thread;     /* its id, which facts about the whole process get */
    na_moment latest;         /* the last moment that it stated */
    uint64_t ns_since_latest; /* if it still runs on this machine */
    uint64_t record_bytes;
    /* Chunks and thread ends, by stream and in order within each; then the others, in order. */
    na_indexed_block *blocks;
    size_t stream_block_count, block_count, block_capacity;
} na_snapshot;

static inline bool na_snapshot_is_readable(const na_snapshot *snapshot)
{
    return snapshot->state >= NA_SEGMENT_CLOSED;
}

/* Fills a snapshot that is zeroed but for `path`. Free it after a failure too. */
int na_snapshot_take(na_snapshot *snapshot, na_job *job);
void na_snapshot_free(na_snapshot *snapshot);

/* Reads a block's body, given a descriptor of the log. */
int na_snapshot_read(int log, const na_indexed_block *block, void *body);

#endif
