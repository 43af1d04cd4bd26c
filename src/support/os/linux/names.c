#include "support/os/names.h"

const bool na_os_separates_by_backslash = false;
const char na_os_sqlite_without_locks[] = "unix-none";
const char na_os_python_module[] = "posix";
const char na_os_cuda_driver[] = "libcuda.so.1";
const char na_os_nsys_library[] = "libToolsInjection64.so";
const char na_os_torch_library[] = "libtorch_cpu.so";
