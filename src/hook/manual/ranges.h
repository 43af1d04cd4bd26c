/* ranges.h: sends marks and ranges to whoever listens, and ends only what it began.
 *
 * A range can be held back by a filter, or begin before a tool does, or outlive its tool. So each
 * thread notes what became of its pushes, and a pop undoes just that.
 * Threads: any thread that is attached to the interpreter may call these.
 * Functions that return int give 0, or -1 with an exception and nothing sent. */
#ifndef NA_MANUAL_RANGES_H
#define NA_MANUAL_RANGES_H

#include "hook/manual/event.h"

/* A start/end range. */
typedef struct {
    nvtxRangeId_t id;
    uint32_t tool; /* its na_tool_number; 0 if it was not sent */
} na_span;

/* Until this is true, the functions below do nothing and need not be called. */
NA_INLINE bool na_ranges_matter(void)
{
    return atomic_load_explicit(&na_tool.handles, memory_order_relaxed) != 0;
}

int na_send_mark(na_handle *domain, const na_manual_event *event);

/* A decorator's range `is_around_call`, and so lies within the source line that makes the call. */
int na_send_push(na_handle *domain, const na_manual_event *event, bool is_around_call);

typedef enum {
    NA_POP_OWN,
    NA_POP_OWN_OR_FOREIGN, /* if there is no push, pops what another library may have pushed */
    NA_POP_AROUND_CALL,
} na_pop_way;

/* Ends the calling thread's last push in `domain`. */
void na_send_pop(na_handle *domain, na_pop_way way);

int na_send_start(na_handle *domain, const na_manual_event *event, na_span *out);

void na_send_end(na_handle *domain, na_span span);

/* A span as the int that users hold: 0 if it was not sent, else the tool's id, with the tool's
 * number less one above its 64 bits. */
PyObject *na_span_to_number(na_span span);
int na_span_from_number(PyObject *number, na_span *out);

#endif
