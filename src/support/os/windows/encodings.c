/* UNFINISHED */
#include "support/os/encodings.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#pragma clang diagnostic ignored "-Wunused-parameter"

void na_os_to_utf8(const char *encoding, const char *text, char *out, size_t size)
{
    strncpy(out, text, size - 1);
    out[size - 1] = 0;
}
