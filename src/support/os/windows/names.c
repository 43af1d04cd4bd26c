#include "support/os/names.h"

const bool na_os_separates_by_backslash = true;
const char na_os_sqlite_without_locks[] = "win32-longpath-none";
const unsigned na_os_sqlite_longest_path = 32767;
const char na_os_python_module[] = "nt";
const char na_os_cuda_driver[] = "nvcuda.dll";
const char na_os_nsys_library[] = "ToolsInjection64.dll";
const char na_os_torch_library[] = "torch_cpu.dll";
/* A file system that holds programs can map files, and here all of them do. */
const char *const na_os_memory_folder = NULL, *const na_os_temporary_folder = NULL;
const unsigned na_os_long_double_size = sizeof(double);
