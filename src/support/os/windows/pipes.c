#include "support/os/windows/pipes.h"

#include "support/compiler.h"

#include <errno.h>
#include <sddl.h>
#include <stdio.h>
#include <stdlib.h>
#include <winternl.h>

enum {
    LONGEST_PATH = 256,
    BUFFER_BYTES = 1 << 18, /* what can be sent while nobody reads. Only what is used costs. */
    LARGEST_TRANSFER = 1 << 30,
    PATIENCE_MS = 30000, /* with a supervisor that is still starting */
    SLICE_MS = 100,
    CONNECTED = 3, /* FILE_PIPE_CONNECTED_STATE, which only the headers for drivers have */
};

typedef union {
    SID_AND_ATTRIBUTES named; /* what TOKEN_USER and TOKEN_MANDATORY_LABEL consist of */
    char room[sizeof(SID_AND_ATTRIBUTES) + SECURITY_MAX_SID_SIZE];
} token_entry;

static bool read_own_token(TOKEN_INFORMATION_CLASS subject, token_entry *entry)
{
    HANDLE token;
    DWORD size;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return false;
    bool is_read = GetTokenInformation(token, subject, entry, sizeof *entry, &size);
    CloseHandle(token);
    return is_read;
}

/* Returns a descriptor for LocalFree, or NULL. */
static PSECURITY_DESCRIPTOR for_own_user(void)
{
    token_entry user, level;
    char *user_text = NULL, *level_text = NULL, text[640];
    PSECURITY_DESCRIPTOR result = NULL;
    if (read_own_token(TokenUser, &user) && read_own_token(TokenIntegrityLevel, &level) &&
        ConvertSidToStringSidA(user.named.Sid, &user_text) &&
        ConvertSidToStringSidA(level.named.Sid, &level_text)) {
        /* The user owns it and alone has access, but not from a lower level of integrity. */
        snprintf(text, sizeof text, "O:%sD:P(A;;GA;;;%s)S:(ML;;NW;;;%s)", user_text, user_text,
                 level_text);
        ConvertStringSecurityDescriptorToSecurityDescriptorA(text, SDDL_REVISION_1, &result, NULL);
    }
    LocalFree(user_text);
    LocalFree(level_text);
    return result;
}

/* Anyone can take the name of a pipe once its supervisor has ended. */
static bool is_of_own_user(HANDLE pipe)
{
    token_entry user;
    uint64_t descriptor[32];
    DWORD size;
    PSID owner = NULL;
    BOOL is_default;
    return read_own_token(TokenUser, &user) &&
           GetKernelObjectSecurity(pipe, OWNER_SECURITY_INFORMATION, descriptor, sizeof descriptor,
                                   &size) &&
           GetSecurityDescriptorOwner(descriptor, &owner, &is_default) && owner &&
           EqualSid(owner, user.named.Sid);
}

static bool path_of(const char *name, char path[LONGEST_PATH])
{
    return snprintf(path, LONGEST_PATH, "\\\\.\\pipe\\%s", name) < LONGEST_PATH;
}

int na_pipe_create(const char *name, bool is_first, HANDLE *server)
{
    char path[LONGEST_PATH];
    if (!path_of(name, path))
        return ENAMETOOLONG;
    SECURITY_ATTRIBUTES security = {sizeof security, for_own_user(), FALSE};
    if (!security.lpSecurityDescriptor)
        return EACCES;
    DWORD mode =
        PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | (is_first ? FILE_FLAG_FIRST_PIPE_INSTANCE : 0);
    *server = CreateNamedPipeA(path, mode, PIPE_TYPE_BYTE | PIPE_REJECT_REMOTE_CLIENTS,
                               PIPE_UNLIMITED_INSTANCES, BUFFER_BYTES, BUFFER_BYTES, 0, &security);
    int error = *server == INVALID_HANDLE_VALUE ? na_win32_errno() : 0;
    LocalFree(security.lpSecurityDescriptor);
    return error;
}

int na_pipe_open(const char *name, HANDLE *client)
{
    /* The server may learn who we are, but cannot act as us. */
    const DWORD flags = FILE_FLAG_OVERLAPPED | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
    const ULONGLONG end = GetTickCount64() + PATIENCE_MS;
    char path[LONGEST_PATH];
    if (!path_of(name, path))
        return ENAMETOOLONG;
    while ((*client = CreateFileA(path, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, flags,
                                  NULL)) == INVALID_HANDLE_VALUE) {
        if (GetLastError() != ERROR_PIPE_BUSY)
            return na_win32_errno();
        if (GetTickCount64() > end)
            return EAGAIN;
        WaitNamedPipeA(path, SLICE_MS);
    }
    if (is_of_own_user(*client))
        return 0;
    CloseHandle(*client);
    return EACCES;
}

int na_pipe_transfer(HANDLE pipe, void *bytes, size_t size, bool is_write, size_t *count)
{
    OVERLAPPED request = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    if (!request.hEvent)
        return na_win32_errno();
    DWORD most = size < LARGEST_TRANSFER ? (DWORD)size : LARGEST_TRANSFER, moved = 0;
    bool has_begun = (is_write ? WriteFile(pipe, bytes, most, NULL, &request)
                               : ReadFile(pipe, bytes, most, NULL, &request)) ||
                     GetLastError() == ERROR_IO_PENDING;
    int error =
        has_begun && GetOverlappedResult(pipe, &request, &moved, TRUE) ? 0 : na_win32_errno();
    CloseHandle(request.hEvent);
    *count = moved;
    return error;
}

bool na_pipe_has_peer(HANDLE pipe)
{
    IO_STATUS_BLOCK status;
    FILE_PIPE_LOCAL_INFORMATION local;
    return NT_SUCCESS(NtQueryInformationFile(pipe, &status, &local, sizeof local,
                                             FilePipeLocalInformation)) &&
           local.NamedPipeState == CONNECTED;
}

/* A pipe cannot be waited for, but a read of no bytes can, and cancelling it loses nothing. All
 * such reads signal one event, because a wait takes only 64 handles. */
typedef struct {
    HANDLE handle;
    bool is_pipe, is_reading;
    OVERLAPPED read;
} watched;

static bool is_ready(const watched *each)
{
    DWORD waiting;
    if (each->is_pipe)
        return !PeekNamedPipe(each->handle, NULL, 0, NULL, &waiting, NULL) || waiting > 0;
    return WaitForSingleObject(each->handle, 0) != WAIT_TIMEOUT;
}

static bool find_ready(const watched *all, bool *are_ready, size_t count)
{
    bool is_any = false;
    for (size_t at = 0; at < count; at++)
        is_any |= are_ready[at] = are_ready[at] || is_ready(&all[at]);
    return is_any;
}

/* Returns false if some read has ended already. Each start resets the event, which may hide that.
 */
static bool start_reads(watched *all, size_t count, HANDLE event)
{
    static char nothing;
    for (watched *each = all; each < all + count; each++) {
        each->read = (OVERLAPPED){.hEvent = event};
        each->is_reading = each->is_pipe &&
                           !ReadFile(each->handle, &nothing, 0, NULL, &each->read) &&
                           GetLastError() == ERROR_IO_PENDING;
    }
    for (watched *each = all; each < all + count; each++)
        if (each->is_pipe && (!each->is_reading || HasOverlappedIoCompleted(&each->read)))
            return false;
    return true;
}

static void end_reads(watched *all, size_t count, HANDLE event)
{
    for (watched *each = all; each < all + count; each++) {
        if (each->is_reading)
            CancelIoEx(each->handle, &each->read);
        while (each->is_reading && !HasOverlappedIoCompleted(&each->read)) {
            WaitForSingleObject(event, 1);
            ResetEvent(event);
        }
    }
}

/* Returns ETIMEDOUT at `end`, or when `goes_on` says so. */
static int wait_once(watched *all, bool *are_ready, size_t count, ULONGLONG end,
                     bool (*goes_on)(void))
{
    HANDLE handles[MAXIMUM_WAIT_OBJECTS];
    bool *flags[MAXIMUM_WAIT_OBJECTS];
    DWORD others = 0;
    for (size_t at = 0; at < count; at++) {
        if (all[at].is_pipe)
            continue;
        if (others == NA_COUNT(handles) - 1)
            return EINVAL;
        handles[others] = all[at].handle;
        flags[others++] = &are_ready[at];
    }
    HANDLE event = handles[others] = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (!event)
        return na_win32_errno();
    int error = 0;
    for (bool waits = start_reads(all, count, event); waits && !error;) {
        ULONGLONG now = GetTickCount64(), left = now < end ? end - now : 0;
        DWORD found = WaitForMultipleObjects(others + 1, handles, FALSE,
                                             left < SLICE_MS ? (DWORD)left : SLICE_MS);
        waits = found == WAIT_TIMEOUT;
        if (found < others)
            *flags[found] = true; /* The wait may have reset it. */
        else if (found == WAIT_FAILED)
            error = na_win32_errno();
        else if (waits && (left <= SLICE_MS || (goes_on && !goes_on())))
            error = ETIMEDOUT;
    }
    end_reads(all, count, event);
    CloseHandle(event);
    return error;
}

int na_pipe_poll(const int *descriptors, bool *are_ready, size_t count, DWORD milliseconds,
                 bool (*goes_on)(void))
{
    const ULONGLONG end = milliseconds == INFINITE ? UINT64_MAX : GetTickCount64() + milliseconds;
    watched *all = calloc(count + 1, sizeof *all);
    if (!all)
        return ENOMEM;
    for (size_t at = 0; at < count; at++) {
        all[at].handle = na_pipe_handle(descriptors[at]);
        all[at].is_pipe = GetFileType(all[at].handle) == FILE_TYPE_PIPE;
        are_ready[at] = false;
    }
    int error = 0;
    while (!error && !find_ready(all, are_ready, count) && milliseconds)
        error = wait_once(all, are_ready, count, end, goes_on);
    free(all);
    return error == ETIMEDOUT ? 0 : error;
}
