/* replay.h: the state in which one segment is turned into rows.
 *
 * definitions.c reads the blocks that records refer to, streams.c replays each thread's records,
 * and convert.c ends what is still open. The first failure stays in na_replay_error. */
#ifndef NA_CONVERT_REPLAY_H
#define NA_CONVERT_REPLAY_H

#include "trace/convert/counters.h"
#include "trace/convert/database.h"
#include "trace/convert/snapshot.h"
#include "trace/convert/timebase.h"

#include <errno.h>

typedef struct {
    na_string text;
    uint32_t domain, category, color;
} na_site_row;

/* Row ids, of ranges that are open. 0 stands for a range that was left out. */
typedef struct {
    uint64_t *rows;
    size_t count, capacity;
} na_row_stack;

/* One end of a start/end range. Threads are replayed in turn, so either may come first. */
typedef struct {
    uint64_t row; /* 0 for the end */
    int64_t time;
    uint64_t thread;
} na_loose_end;

/* What lasts over all segments of one program: the thread that last had each id, and counters. */
typedef struct {
    na_map streams;  /* thread id -> its stream */
    na_map ends;     /* thread id -> one more than the time of its last event, or of its exit */
    na_map counters; /* the recorder's id -> 1 + the index of its type */
} na_program;

typedef struct {
    na_trace_file *database;
    na_snapshot *snapshot;
    na_job *job;
    na_timebase timebase;
    int log;
    uint64_t process; /* nsys's global id */
    na_program *program;
    na_counter_tables *counters;
    uint32_t new_counter; /* the id of the one whose fields come next, if it is new; or 0 */

    na_map domains; /* the segment's id -> the trace's */
    na_map strings; /* the segment's id -> 1 + na_string */
    na_site_row *sites;
    size_t site_count, site_capacity;
    int64_t *toggles; /* the times of a pause, a resumption, a pause, and so on */
    size_t toggle_count, toggle_capacity;
    int64_t stop_time; /* from here on records do not count; INT64_MAX for never */

    int64_t last_time;
    uint64_t ranges, dropped, losses[NA_OMITTED_COUNT];
    na_row_stack unfinished; /* pushed ranges that nothing but the segment's end will end */
    na_map loose_ends;       /* range id -> na_loose_end that this map owns */
} na_replay;

NA_INLINE int *na_replay_error(na_replay *replay)
{
    return &replay->database->events.pages.error;
}

/* Notes a lack of memory unless `succeeded`, and returns that. */
static inline bool na_replay_require(na_replay *replay, bool succeeded)
{
    if (!succeeded)
        *na_replay_error(replay) = ENOMEM;
    return succeeded;
}

static inline uint64_t na_replay_thread(const na_replay *replay, uint32_t tid)
{
    return replay->process | (tid & 0xFFFFFF);
}

na_string na_replay_text(na_replay *replay, const char *text, size_t length);
void na_replay_fact(na_replay *replay, uint32_t tid, int64_t time, const char *text);

void na_replay_definitions(na_replay *replay);
void na_replay_streams(na_replay *replay);

#endif
