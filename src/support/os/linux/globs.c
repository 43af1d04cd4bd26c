#include "support/os/globs.h"

#include <fnmatch.h>

bool na_os_glob_matches(const char *glob, const char *text)
{
    return fnmatch(glob, text, FNM_NOESCAPE) == 0;
}
