/* A ring sets an event, whose name is made of the ids of the process and of its listener. */
#include "support/os/listener.h"

#include "support/os/cores.h"
#include "support/os/threads.h"
#include "support/os/windows/pipes.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    LONGEST_NAME = 64,
    WATCH_INTERVAL_MS = 100,
    FIRST_URGE_MS = 2,
    LONGEST_URGE_MS = 100,
};

static _Atomic int listener; /* a thread goes on for as long as this is its id */
static _Atomic int watched = -1;
static void (*answer_ring)(void), (*urge_on)(void);
static _Atomic int answers; /* that are under way: one that was told to stop may still be at it */
static _Thread_local bool is_answering;
static HANDLE has_begun;

/* It is global, since `nvtxauto attach` may ring from another session, such as that of ssh. */
static const char *name_bell(int process, int thread, char name[LONGEST_NAME])
{
    snprintf(name, LONGEST_NAME, "Global\\nvtxauto-bell-%d-%d", process, thread);
    return name;
}

int na_listener_ring(int process, int thread)
{
    char name[LONGEST_NAME];
    HANDLE bell = OpenEventA(EVENT_MODIFY_STATE, FALSE, name_bell(process, thread, name));
    if (!bell)
        return ESRCH;
    SetEvent(bell);
    CloseHandle(bell);
    return 0;
}

static bool wait_for_news(HANDLE bell)
{
    if (WaitForSingleObject(bell, watched < 0 ? INFINITE : WATCH_INTERVAL_MS) == WAIT_OBJECT_0)
        return true;
    int connection = watched;
    return connection >= 0 && !na_pipe_has_peer(na_pipe_handle(connection));
}

static void *keep_urging(void *is_done)
{
    for (DWORD pause = FIRST_URGE_MS; WaitForSingleObject(is_done, pause) == WAIT_TIMEOUT;
         pause += pause < LONGEST_URGE_MS ? pause / 2 : 0)
        urge_on();
    return NULL;
}

static void answer_urged(void)
{
    HANDLE is_done = CreateEventW(NULL, TRUE, FALSE, NULL);
    uintptr_t urger = is_done ? na_cores_start(keep_urging, is_done) : 0;
    answers++;
    is_answering = true;
    answer_ring();
    is_answering = false;
    answers--;
    if (urger) {
        SetEvent(is_done);
        na_cores_join(urger, (long)INFINITE);
    }
    if (is_done)
        CloseHandle(is_done);
}

bool na_listener_is_answering(void)
{
    return answers > 0 && !is_answering;
}

static void *keep_listening(void *unused)
{
    char name[LONGEST_NAME];
    int own = (int)GetCurrentThreadId();
    HANDLE bell =
        CreateEventA(NULL, FALSE, FALSE, name_bell((int)GetCurrentProcessId(), own, name));
    if (bell && GetLastError() != ERROR_ALREADY_EXISTS) /* Any user can make one of that name. */
        listener = own;
    SetEvent(has_begun);
    while (listener == own)
        if (wait_for_news(bell) && listener == own)
            answer_urged();
    if (bell)
        CloseHandle(bell);
    return unused;
}

int na_listener_start(void (*answer)(void), void (*urge)(void))
{
    if (!has_begun) {
        has_begun = CreateEventW(NULL, FALSE, FALSE, NULL);
        answer_ring = answer;
        urge_on = urge;
    }
    if (!listener && has_begun && na_os_thread_start_detached(keep_listening))
        WaitForSingleObject(has_begun, INFINITE);
    return listener;
}

void na_listener_watch(int connection, uint64_t identity)
{
    (void)identity; /* The program does not close a handle of ours. */
    int thread = listener;
    /* A listener that waits without a timeout must wake, to begin watching. */
    if (atomic_exchange(&watched, connection) < 0 && connection >= 0 && thread &&
        thread != (int)GetCurrentThreadId())
        na_listener_ring((int)GetCurrentProcessId(), thread);
}

int na_listener_stop(uint64_t patience_ns)
{
    /* Once it is told to stop it may end, and its id may go to another thread. */
    HANDLE handle = OpenThread(SYNCHRONIZE, FALSE, (DWORD)listener);
    int thread = atomic_exchange(&listener, 0);
    if (thread && thread != (int)GetCurrentThreadId()) {
        na_listener_ring((int)GetCurrentProcessId(), thread);
        WaitForSingleObject(handle, (DWORD)(patience_ns / 1000000));
    }
    if (handle)
        CloseHandle(handle);
    return thread;
}
