/* signals.h: keeps the signals that our own writes raise away from the program.
 *
 * A write past RLIMIT_FSIZE raises SIGXFSZ, and one to a closed pipe SIGPIPE. Either would kill the
 * program or call its handler. Between these two calls, such a write only fails:
 *
 *     na_os_held_signals held = na_os_hold_write_signals();
 *     write(...);
 *     na_os_discard_write_signals(held);
 *
 * Both concern the calling thread alone, and leave errno as it is. The program still gets a signal
 * that was pending before, or that another process sent. */
#ifndef NA_OS_SIGNALS_H
#define NA_OS_SIGNALS_H

#include <stdint.h>

/* The signals that were blocked and pending before: bit N-1 stands for signal N. */
typedef struct {
    uint64_t blocked, pending;
} na_os_held_signals;

na_os_held_signals na_os_hold_write_signals(void);
void na_os_discard_write_signals(na_os_held_signals held);

/* Between these two calls, the thread runs no signal handler and cannot be cancelled. The second
 * restores errno, and discards the signals of writes if na_os_expect_size_signal was ever called.
 */
typedef struct {
    na_os_held_signals held;
    int error;
    int own; /* what else this system has to restore */
} na_os_thread_state;

na_os_thread_state na_os_begin_uninterrupted(void);
void na_os_end_uninterrupted(na_os_thread_state before);

/* Call it when a write fails with EFBIG. Until then, na_os_end_uninterrupted saves a system call.
 */
void na_os_expect_size_signal(void);

#endif
