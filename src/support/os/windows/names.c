#include "support/os/names.h"

const char na_os_sqlite_without_locks[] = "win32-longpath-none";
