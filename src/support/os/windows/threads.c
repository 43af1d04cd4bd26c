#include "support/os/threads.h"

#include "support/compiler.h"
#include "support/os/cores.h"
#include "support/os/windows/win32.h"

#include <corecrt_startup.h>
#include <stdatomic.h>
#include <string.h>
#include <winternl.h>

enum {
    MOST_KEYS = 8,
    DESTRUCTOR_ROUNDS = 4,
    HIGH_RESOLUTION = 2, /* CREATE_WAITABLE_TIMER_HIGH_RESOLUTION */
};

/* MinGW's headers lack these. */
BOOLEAN NTAPI RtlDllShutdownInProgress(void);
NTSTATUS NTAPI NtGetNextThread(HANDLE process, HANDLE after, ACCESS_MASK access, ULONG attributes,
                               ULONG flags, HANDLE *next);

uint32_t na_os_process_id(void)
{
    return GetCurrentProcessId();
}

uint32_t na_os_thread_id(void)
{
    return GetCurrentThreadId();
}

uintptr_t na_os_thread_self(void)
{
    return GetCurrentThreadId();
}

uint32_t na_os_thread_id_of(uintptr_t self)
{
    return (uint32_t)self;
}

static uint32_t main_thread_id;

/* A process lists its threads in the order in which they were made. */
static void find_main_thread(void)
{
    HANDLE first;
    main_thread_id = GetCurrentThreadId();
    if (NtGetNextThread(GetCurrentProcess(), NULL, THREAD_QUERY_LIMITED_INFORMATION, 0, 0, &first))
        return;
    main_thread_id = GetThreadId(first);
    CloseHandle(first);
}

uint32_t na_os_main_thread_id(void)
{
    static na_os_once_flag once;
    na_os_once(&once, find_main_thread);
    return main_thread_id;
}

bool na_os_process_exists(uint32_t id)
{
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, id);
    if (!process)
        return GetLastError() == ERROR_ACCESS_DENIED;
    bool is_running = WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    CloseHandle(process);
    return is_running;
}

static char process_name[3 * MAX_PATH];

static void find_process_name(void)
{
    wchar_t path[4 * MAX_PATH] = L"";
    GetModuleFileNameW(NULL, path, NA_COUNT(path));
    const wchar_t *slash = wcsrchr(path, '\\');
    na_win32_to_utf8(slash ? slash + 1 : path, process_name, sizeof process_name);
}

const char *na_os_process_name(void)
{
    static na_os_once_flag once;
    na_os_once(&once, find_process_name);
    return process_name;
}

/* Windows Server 2016 has the function, but not where a linker looks for it. */
void na_os_thread_name(char *name, size_t size)
{
    typedef HRESULT WINAPI describer(HANDLE thread, wchar_t * *text);
    describer *describe = (describer *)(void (*)(void))GetProcAddress(
        GetModuleHandleW(L"kernelbase.dll"), "GetThreadDescription");
    wchar_t *text;
    name[0] = '\0';
    if (describe && SUCCEEDED(describe(GetCurrentThread(), &text))) {
        na_win32_to_utf8(text, name, size);
        LocalFree(text);
    }
}

bool na_os_thread_start_detached(void *(*function)(void *unused))
{
    uintptr_t thread = na_cores_start(function, NULL);
    return thread && CloseHandle((HANDLE)thread); // NOLINT(performance-no-int-to-ptr)
}

/* Sleep alone would take 15 ms or more. */
void na_os_sleep_ns(uint64_t ns)
{
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    LARGE_INTEGER from_now = {.QuadPart = -(LONGLONG)((ns + 99) / 100)};
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep((DWORD)((ns + 999999) / 1000000));
    if (timer)
        CloseHandle(timer);
}

/* ExitProcess kills the other threads, perhaps the mutex's holder, before the exit handlers of DLLs
 * run. Those may still call NVTX. */
void na_os_mutex_lock(na_os_mutex *mutex)
{
    if (TryAcquireSRWLockExclusive((SRWLOCK *)mutex))
        return;
    if (RtlDllShutdownInProgress())
        InitializeSRWLock((SRWLOCK *)mutex);
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void na_os_mutex_unlock(na_os_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void na_os_once(na_os_once_flag *flag, void (*function)(void))
{
    BOOL is_first = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)flag, 0, &is_first, NULL) && is_first) {
        function();
        InitOnceComplete((INIT_ONCE *)flag, 0, NULL);
    }
}

/* Windows would go on calling the functions that this library gave it, after a FreeLibrary. */
static void stay_loaded(void)
{
    HMODULE library;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)&main_thread_id, &library);
}

/* All keys share one slot of fibre-local storage, whose callback runs outside the loader's lock. */
static DWORD slot;
static void (*destructors[MOST_KEYS])(void *value);
static atomic_uint key_count;
static _Thread_local void *values[MOST_KEYS];

/* Windows also calls this as the process exits, when a killed thread may hold any lock. */
static void WINAPI run_destructors(void *own_values)
{
    if (own_values != (void *)values || RtlDllShutdownInProgress())
        return;
    for (int round = 0; round < DESTRUCTOR_ROUNDS; round++) {
        for (na_os_key key = 0; key < MOST_KEYS; key++) {
            void *value = values[key];
            values[key] = NULL;
            if (value)
                destructors[key](value);
        }
    }
}

static void allocate_slot(void)
{
    stay_loaded();
    slot = FlsAlloc(run_destructors);
}

bool na_os_key_create(na_os_key *key, void (*destructor)(void *value))
{
    static na_os_once_flag once;
    na_os_once(&once, allocate_slot);
    if (slot == FLS_OUT_OF_INDEXES || (*key = key_count++) >= MOST_KEYS)
        return false;
    destructors[*key] = destructor;
    return true;
}

bool na_os_key_set(na_os_key key, void *value)
{
    values[key] = value;
    return FlsSetValue(slot, (void *)values);
}

/* What a DLL gives to atexit runs only after the other threads were killed. This is the program's
 * own list. */
void na_os_at_exit(void (*function)(void))
{
    stay_loaded();
    _crt_atexit(function);
}

bool na_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
    return true;
}
