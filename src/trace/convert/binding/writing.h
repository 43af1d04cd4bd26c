/* writing.h: for the bindings that write a trace. Use it as na_python_job is used. */
#ifndef NA_CONVERT_WRITING_H
#define NA_CONVERT_WRITING_H

#include "trace/model/binding.h"

#include "support/os/signals.h"

/* A job whose writes cannot raise a signal in the program, which may be the one that we run in. */
typedef struct {
    na_python_job call;
    na_os_held_signals held;
} na_writing_job;

/* Polling runs the program's signal handlers, which must find its own signal mask. */
static inline bool na_writing_poll(na_job *job)
{
    na_writing_job *writing = (na_writing_job *)job;
    na_os_discard_write_signals(writing->held);
    bool go_on = na_python_poll(job);
    writing->held = na_os_hold_write_signals();
    return go_on;
}

static inline na_job *na_writing_begin(na_writing_job *writing, PyObject *progress)
{
    na_job *job = na_python_begin(&writing->call, progress);
    job->poll = na_writing_poll;
    writing->held = na_os_hold_write_signals();
    return job;
}

static inline bool na_writing_end(na_writing_job *writing, int error)
{
    na_os_discard_write_signals(writing->held);
    return na_python_end(&writing->call, error);
}

#endif
