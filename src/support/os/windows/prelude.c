#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *stpcpy(char *to, const char *from)
{
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void *memmem(const void *bytes, size_t size, const void *part, size_t length)
{
    for (size_t at = 0; length <= size && at <= size - length; at++)
        if (!length || (((const char *)bytes)[at] == *(const char *)part &&
                        !memcmp((const char *)bytes + at, part, length)))
            return (char *)bytes + at;
    return NULL;
}

void *memrchr(const void *bytes, int byte, size_t size)
{
    while (size-- > 0)
        if (((const char *)bytes)[size] == (char)byte)
            return (char *)bytes + size;
    return NULL;
}

int asprintf(char **text, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    if (length < 0 || !(*text = malloc((size_t)length + 1)))
        return -1;
    va_start(values, format);
    vsnprintf(*text, (size_t)length + 1, format, values);
    va_end(values);
    return length;
}

/* MinGW's start-up code calls this in each new thread of the program. Its own version would change
 * the precision of that thread's x87 unit. */
void _fpreset(void)
{
}
