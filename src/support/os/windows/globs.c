/* UNFINISHED */
#include "support/os/globs.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#pragma clang diagnostic ignored "-Wunused-parameter"

bool na_os_glob_matches(const char *glob, const char *text)
{
    return !strcmp(glob, text);
}
