/* recording.h: whether this process records, into which segment, and from which threads.
 *
 * Segments are numbered from 1 within a process. What refers to one, such as a pushed range,
 * keeps that number and is void once another is current.
 * Threads: any thread may call anything here, without na_lock unless said otherwise.
 * Fork: a child's segment gets its files at the first record, so one that execs leaves none. */
#ifndef NA_RECORDER_RECORDING_H
#define NA_RECORDER_RECORDING_H

#include "recorder/writer.h"
#include "support/map.h"

/* A domain's pushed ranges, as the segment that each went to, or 0. */
typedef struct {
    uint32_t *segments;
    size_t depth, capacity;
} na_push_stack;

typedef struct na_recording_thread {
    na_writer writer; /* first, so that a lane leads to its thread */
    struct na_recording_thread *previous, *next;
    uint32_t tid, stream;
    uint32_t stopped_epoch; /* when it last looked whether a stopped segment was deleted */
    bool exiting;
    na_push_stack *stacks; /* by domain id */
    size_t stack_count, stack_capacity;
    na_map verdicts; /* what the filters said, as of na_names_verdicts == verdicts_version */
    uint32_t verdicts_version;
    uint64_t last_range_id;
    na_map registered; /* the entries of the registry that it has used */
    uint32_t registered_version;
} na_recording_thread;

extern NA_LOCAL _Atomic uint32_t na_recording_segment; /* 0 while there is none */
extern NA_LOCAL atomic_bool na_recording_paused;

static inline bool na_recording_is_on(void)
{
    return na_recording_segment && !na_recording_paused;
}

/* Call it before anything else. More calls do nothing. */
void na_recording_init(void);

/* As in control.h. */
int na_recording_open(const char *directory, uint64_t max_bytes, const na_selection *selection);
void na_recording_pause(void);
void na_recording_resume(void);
int na_recording_close(void);
bool na_recording_has_lost_spool(void);
na_lane *na_recording_lane(void);
void na_recording_append(na_lane *lane, uint32_t tag, uint64_t ticks);

/* The calling thread, or NULL when memory runs out. */
na_recording_thread *na_recording_this_thread(void);

/* True if `segment` is current and has its files. The caller holds na_lock. */
bool na_recording_is_writing(uint32_t segment);

/* Makes room for a record at the thread's lane.next, if `segment` still takes records. */
bool na_recording_make_room(na_recording_thread *thread, uint32_t segment, size_t words,
                            uint64_t ticks);

/* Counts ranges that a stopped segment did not take. */
void na_recording_count_dropped(na_recording_thread *thread, uint32_t segment, int ranges);

#endif
