/* threads.h: the calling thread and its process, locks, and what runs when a thread exits or forks.
 *
 * No header in this folder includes one of the operating system's. */
#ifndef NA_OS_THREADS_H
#define NA_OS_THREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers that the system's tools show. Each takes a system call. */
uint32_t na_os_process_id(void);
uint32_t na_os_thread_id(void);
uint32_t na_os_main_thread_id(void);

static inline bool na_os_thread_is_main(void)
{
    return na_os_thread_id() == na_os_main_thread_id();
}

/* Whether a process of this machine has that id. */
bool na_os_process_exists(uint32_t id);

/* The last part of the path by which this process was started. */
const char *na_os_process_name(void);

/* Differs between the threads that are alive, is never 0, and takes no system call. */
uintptr_t na_os_thread_self(void);

/* The id of the live thread that has this na_os_thread_self, or 0. */
uint32_t na_os_thread_id_of(uintptr_t self);

/* Writes "" if the thread has no name. `size` is 16 or more. */
void na_os_thread_name(char *name, size_t size);

/* Calls `function` on a new thread, which takes no signal and needs no joining. */
bool na_os_thread_start_detached(void *(*function)(void *unused));

/* Sleeps for the whole time, even if a signal arrives. */
void na_os_sleep_ns(uint64_t ns);

/* A zeroed mutex is unlocked, so a forked child frees one by zeroing it. It is not recursive. */
typedef struct {
    uint64_t opaque[6];
} na_os_mutex;

void na_os_mutex_lock(na_os_mutex *mutex);
void na_os_mutex_unlock(na_os_mutex *mutex);

/* Calls `function` unless this flag, which starts zeroed, was used before. Other threads wait. */
typedef struct {
    uintptr_t opaque;
} na_os_once_flag;

void na_os_once(na_os_once_flag *flag, void (*function)(void));

/* A thread that exits calls `destructor` with its value of the key, unless that is NULL. If the
 * destructor sets a value again, it runs once more after the other keys' destructors. */
typedef unsigned na_os_key;

bool na_os_key_create(na_os_key *key, void (*destructor)(void *value));
bool na_os_key_set(na_os_key key, void *value);

/* Calls `function` when the program calls exit, while its other threads still run. No other way to
 * end a process calls it. Each library has one such function. */
void na_os_at_exit(void (*function)(void));

/* Registers functions, any of them NULL, to run around each fork. False when memory runs out. */
bool na_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
