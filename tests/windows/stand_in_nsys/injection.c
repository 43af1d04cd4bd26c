/* Stands in for ToolsInjection64.dll. It hands NVTX to the copy of our recorder that
 * STAND_IN_RECORDER names, which writes into the folder STAND_IN_SPOOL. */
#define NVTX_NO_IMPL
#include "recorder/control.h"

#include <windows.h>

#include <stdlib.h>

NA_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    static HMODULE recorder;
    if (!recorder) {
        char spool[4 * MAX_PATH];
        WideCharToMultiByte(CP_UTF8, 0, _wgetenv(L"STAND_IN_SPOOL"), -1, spool, sizeof spool, NULL,
                            NULL);
        recorder = LoadLibraryW(_wgetenv(L"STAND_IN_RECORDER"));
        const na_recorder *(*entry)(void) = (void *)GetProcAddress(recorder, NA_RECORDER_ENTRY);
        if (!entry || entry()->open(spool, 0, &(na_selection){0}) != 0)
            abort();
    }
    int (*initialize)(NvtxGetExportTableFunc_t) =
        (void *)GetProcAddress(recorder, "InitializeInjectionNvtx2");
    return initialize(get_export_table);
}
