/* Stands in for nsys.exe: runs the command in STAND_IN_NSYS, with its own command line added. */
#include <windows.h>

#include <wchar.h>

int main(void)
{
    static wchar_t line[32768];
    DWORD length = GetEnvironmentVariableW(L"STAND_IN_NSYS", line, 4096), status = 1;
    line[length] = L' ';
    wcsncpy(line + length + 1, GetCommandLineW(), 28000);
    STARTUPINFOW startup;
    PROCESS_INFORMATION started;
    GetStartupInfoW(&startup);
    if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started)) {
        WaitForSingleObject(started.hProcess, INFINITE);
        GetExitCodeProcess(started.hProcess, &status);
    }
    return (int)status;
}
