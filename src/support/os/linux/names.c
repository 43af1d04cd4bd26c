#include "support/os/names.h"

const bool na_os_separates_by_backslash = false;
const char na_os_sqlite_without_locks[] = "unix-none";
const unsigned na_os_sqlite_longest_path = 500;
const char na_os_python_module[] = "posix";
const char na_os_cuda_driver[] = "libcuda.so.1";
const char na_os_nsys_library[] = "libToolsInjection64.so";
const char na_os_torch_library[] = "libtorch_cpu.so";
const char *const na_os_memory_folder = "/dev/shm", *const na_os_temporary_folder = "/tmp";
const unsigned na_os_long_double_size = sizeof(long double);
