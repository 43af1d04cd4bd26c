#include "support/paths.h"

#include "support/compiler.h"
#include "support/os/names.h"

#include <stdint.h>
#include <string.h>

static bool is_separator(char byte)
{
    return byte == '/' || byte == '\\';
}

size_t na_path_drive_length(const char *path)
{
    bool is_letter = (path[0] | 0x20) >= 'a' && (path[0] | 0x20) <= 'z';
    return is_letter && path[1] == ':' && is_separator(path[2]) ? 2 : 0;
}

bool na_path_is_windows(const char *path)
{
    return na_path_drive_length(path) || (is_separator(path[0]) && path[1] == path[0]);
}

void na_path_from_windows(char *path)
{
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
    if (!strncmp(path, "//?/UNC/", 8))
        memmove(path + 2, path + 8, strlen(path + 8) + 1);
    else if (!strncmp(path, "//?/", 4) && na_path_drive_length(path + 4))
        memmove(path, path + 4, strlen(path + 4) + 1);
    if (na_path_drive_length(path))
        path[0] &= ~0x20;
}

void na_path_from_system(char *path)
{
    if (na_os_separates_by_backslash)
        na_path_from_windows(path);
    else /* For `python a/b.py` in the root folder, the file is `//a/b.py`. */
        while (path[0] == '/' && path[1] == '/')
            memmove(path, path + 1, strlen(path));
}

/* For a character that has two bytes in UTF-8. The C library's answer depends on the locale. */
static unsigned small_letter(unsigned letter)
{
    /* Where the small letter is the next character, capitals and small ones alternate. */
    static const struct {
        uint16_t first, last;
        int16_t distance;
    } capitals[] = {
        {0xC0, 0xD6, 32},   {0xD8, 0xDE, 32},   {0x100, 0x12E, 1},    {0x132, 0x136, 1},
        {0x139, 0x147, 1},  {0x14A, 0x176, 1},  {0x178, 0x178, -121}, {0x179, 0x17D, 1},
        {0x218, 0x21A, 1},  {0x386, 0x386, 38}, {0x388, 0x38A, 37},   {0x38C, 0x38C, 64},
        {0x38E, 0x38F, 63}, {0x391, 0x3AB, 32}, {0x400, 0x40F, 80},   {0x410, 0x42F, 32},
        {0x48A, 0x4BE, 1},  {0x4D0, 0x52E, 1},
    };
    for (size_t at = 0; at < NA_COUNT(capitals); at++)
        if (letter >= capitals[at].first && letter <= capitals[at].last &&
            (capitals[at].distance != 1 || (letter - capitals[at].first) % 2 == 0))
            return letter + capitals[at].distance;
    return letter;
}

void na_path_fold_case(char *path, size_t length)
{
    unsigned char *bytes = (unsigned char *)path;
    for (size_t at = 0; at < length; at++) {
        if (bytes[at] >= 'A' && bytes[at] <= 'Z') {
            bytes[at] |= 0x20;
        } else if ((bytes[at] & 0xE0) == 0xC0 && at + 1 < length &&
                   (bytes[at + 1] & 0xC0) == 0x80) {
            unsigned letter = small_letter((bytes[at] & 0x1FU) << 6 | (bytes[at + 1] & 0x3FU));
            bytes[at] = (unsigned char)(0xC0 | letter >> 6);
            bytes[at + 1] = (unsigned char)(0x80 | (letter & 0x3F));
        }
    }
}

char *na_path_comparable(const char *path, char *out, size_t size)
{
    size_t length = strnlen(path, size - 1);
    *(char *)mempcpy(out, path, length) = '\0';
    if (na_path_is_windows(out))
        na_path_fold_case(out, length);
    return out;
}
