/* events.h: the ranges and marks of NVTX_EVENTS, written in the order in which they began.
 *
 * A row waits in a ring until later ones push it out, by when nearly every range has ended. The
 * few that have not are written as they stand, and get a correction. So memory stays flat. */
#ifndef NA_CONVERT_EVENTS_H
#define NA_CONVERT_EVENTS_H

#include "trace/convert/pages.h"
#include "trace/model/strings.h"

/* nsys's event types. */
enum {
    NA_TYPE_DISCARDED = 0,
    NA_TYPE_CATEGORY = 33,
    NA_TYPE_MARK = 34,
    NA_TYPE_THREAD_NAME = 39,
    NA_TYPE_PUSH_POP = 59,
    NA_TYPE_START_END = 60,
    NA_TYPE_DOMAIN = 75,
};

enum {
    NA_RING_ROWS = 8192
};

typedef struct {
    int64_t start, end;
    uint64_t thread, end_thread; /* nsys's global ids; the second is 0 unless it differs */
    uint64_t range_id, payload;
    na_string text;
    uint32_t domain, category, color;
    uint8_t type, has_color, payload_type;
} na_row;

typedef struct {
    uint64_t row;
    int64_t end; /* negative: the row is to be deleted */
    uint64_t end_thread;
} na_correction;

/* The first failure stays in pages.error. */
typedef struct {
    na_pages pages;
    uint64_t last_row;
    na_correction *corrections;
    size_t correction_count, correction_capacity;
    na_row ring[NA_RING_ROWS];
} na_events;

void na_events_write(na_events *events, uint64_t id);
void na_events_correct(na_events *events, na_correction correction);

/* Returns the place of a new row, whose id is then events->last_row. The caller fills it. */
NA_INLINE na_row *na_events_add(na_events *events)
{
    if (++events->last_row > NA_RING_ROWS)
        na_events_write(events, events->last_row - NA_RING_ROWS);
    return &events->ring[events->last_row % NA_RING_ROWS];
}

/* Ends a range, or deletes it if `end` is negative. */
NA_INLINE void na_events_end(na_events *events, uint64_t id, int64_t end, uint64_t end_thread)
{
    if (NA_UNLIKELY(events->last_row - id >= NA_RING_ROWS)) {
        na_events_correct(events, (na_correction){id, end, end_thread});
        return;
    }
    na_row *row = &events->ring[id % NA_RING_ROWS];
    row->end = end;
    row->end_thread = end_thread;
    if (end < 0)
        row->type = NA_TYPE_DISCARDED;
}

/* Writes the waiting rows and closes the pages. Returns 0 or an errno value. The corrections are
 * the caller's to apply and to free. */
int na_events_close(na_events *events);

#endif
