#include "support/os/windows/child.h"

#include <signal.h>
#include <stdatomic.h>
#include <winternl.h>

enum {
    SIGNAL_PATIENCE_MS = 100
};

static HANDLE job; /* is closed by the end of this process */
static HANDLE news_event;
static atomic_int last_signal;
static atomic_bool is_relaying, has_had_signal;
static bool was_child_interrupted;

/* Each signal gets a new thread. */
static BOOL WINAPI on_signal(DWORD kind)
{
    if (kind == CTRL_C_EVENT && !is_relaying)
        return FALSE;
    last_signal = kind == CTRL_C_EVENT ? SIGINT : SIGBREAK;
    has_had_signal = true;
    SetEvent(news_event);
    if (kind != CTRL_C_EVENT && kind != CTRL_BREAK_EVENT)
        Sleep(INFINITE); /* Windows ends the process when this returns, or after five seconds. */
    return TRUE;
}

static void CALLBACK on_child_end(void *context, BOOLEAN is_late)
{
    (void)context, (void)is_late;
    SetEvent(news_event);
}

DWORD na_child_begin_relay(HANDLE *news)
{
    is_relaying = true;
    if (!news_event && (!(news_event = CreateEventW(NULL, TRUE, FALSE, NULL)) ||
                        !SetConsoleCtrlHandler(on_signal, TRUE)))
        return GetLastError();
    *news = news_event;
    return 0;
}

int na_child_take_signal(void)
{
    ResetEvent(news_event);
    return atomic_exchange(&last_signal, 0);
}

void na_child_end_relay(void)
{
    /* The Ctrl-C that ended the child may not have come here yet, and must not count as another. */
    for (int waited = 0; was_child_interrupted && !has_had_signal && waited < SIGNAL_PATIENCE_MS;
         waited += 10)
        Sleep(10);
    is_relaying = false;
}

/* What the children start is outside the job. */
static void limit_job(DWORD flags)
{
    flags |= JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags = flags};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

/* Where someone else's job allows none inside it, the child runs without one. */
static void tie_to_this_process(HANDLE child)
{
    if (!job)
        job = CreateJobObjectW(NULL, NULL);
    limit_job(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
    AssignProcessToJobObject(job, child);
}

void na_child_free_all(void)
{
    limit_job(0);
}

static HANDLE inheritable_stream(DWORD which)
{
    HANDLE stream = GetStdHandle(which);
    SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return stream;
}

/* By the handle in this process's parameters. Wine has one also where the console's functions fail,
 * and then starts children as if there were a console. */
static bool has_console(void)
{
    return NtCurrentTeb()->ProcessEnvironmentBlock->ProcessParameters->Reserved2[0] != NULL;
}

DWORD na_child_start(const wchar_t *program, wchar_t *line, DWORD *child)
{
    HANDLE news, wait;
    DWORD error = na_child_begin_relay(&news);
    if (error)
        return error;
    STARTUPINFOW startup; /* Ours also holds the C library's descriptors beyond the first three. */
    GetStartupInfoW(&startup);
    startup.lpReserved = NULL;
    startup.dwFlags = (startup.dwFlags & STARTF_USESHOWWINDOW) | STARTF_USESTDHANDLES;
    startup.hStdInput = inheritable_stream(STD_INPUT_HANDLE);
    startup.hStdOutput = inheritable_stream(STD_OUTPUT_HANDLE);
    startup.hStdError = inheritable_stream(STD_ERROR_HANDLE);
    PROCESS_INFORMATION started;
    /* Where this process has no console, the child would get a new one, with a window. */
    DWORD flags = CREATE_SUSPENDED | GetPriorityClass(GetCurrentProcess()) |
                  (has_console() ? 0 : DETACHED_PROCESS);
    if (!CreateProcessW(program, line, NULL, NULL, TRUE, flags, NULL, NULL, &startup, &started))
        return GetLastError();
    tie_to_this_process(started.hProcess);
    if (!RegisterWaitForSingleObject(&wait, started.hProcess, on_child_end, NULL, INFINITE,
                                     WT_EXECUTEONLYONCE)) {
        error = GetLastError();
        TerminateProcess(started.hProcess, 1);
    }
    ResumeThread(started.hThread);
    CloseHandle(started.hThread);
    *child = started.dwProcessId;
    return error;
}

bool na_child_has_ended(DWORD child, DWORD *status)
{
    HANDLE process = OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, child);
    bool has_ended =
        WaitForSingleObject(process, 0) == WAIT_OBJECT_0 && GetExitCodeProcess(process, status);
    CloseHandle(process);
    was_child_interrupted |= has_ended && *status == STATUS_CONTROL_C_EXIT;
    return has_ended;
}
