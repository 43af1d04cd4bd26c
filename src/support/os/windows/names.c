#include "support/os/names.h"

const bool na_os_separates_by_backslash = true;
const char na_os_sqlite_without_locks[] = "win32-longpath-none";
const char na_os_python_module[] = "nt";
const char na_os_cuda_driver[] = "nvcuda.dll";
const char na_os_nsys_library[] = "ToolsInjection64.dll";
const char na_os_torch_library[] = "torch_cpu.dll";
