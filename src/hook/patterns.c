#include "hook/patterns.h"

#include "support/selection.h"

enum {
    LONGEST = 1025 /* of a pattern or a file, with its terminator */
};

static void copy_start(char *out, const char *text, size_t length)
{
    length = length < LONGEST ? length : LONGEST - 1;
    memcpy(out, text, length);
    out[length] = '\0';
}

/* Tries `text`, then each start of it that ends before a separator. */
static bool matches_or_contains(const char *glob, const char *text, char separator)
{
    char start[LONGEST];
    copy_start(start, text, strlen(text));
    while (!na_glob_matches(glob, start)) {
        char *last = strrchr(start, separator);
        if (!last)
            return false;
        *last = '\0';
    }
    return true;
}

/* A script is the module `__main__`, but its author knows it by its file's name. */
static bool matches_script(const char *glob, const na_identity *identity)
{
    char dotted[LONGEST];
    const char *suffix = strrchr(identity->path, '.');
    if (strcmp(identity->module, "__main__") != 0 || !suffix)
        return false;
    copy_start(dotted, identity->path, (size_t)(suffix - identity->path));
    for (char *slash = dotted; (slash = strchr(slash, '/'));)
        *slash = '.';
    return matches_or_contains(glob, dotted, '.');
}

/* A relative glob may begin at any folder of the file, and may end at one. */
static bool matches_file(const char *glob, const char *file)
{
    char trimmed[LONGEST];
    size_t length = strlen(glob);
    copy_start(trimmed, glob, length - (length > 1 && glob[length - 1] == '/'));
    for (const char *rest = file; !matches_or_contains(trimmed, rest, '/'); rest++) {
        rest = strchr(rest, '/');
        if (!rest)
            return false;
    }
    return true;
}

static bool matches_place(const char *glob, const na_identity *identity)
{
    size_t length = strlen(glob);
    bool is_path =
        strchr(glob, '/') || glob[0] == '<' || (length > 3 && !strcmp(glob + length - 3, ".py"));
    return (is_path && identity->file[0] && matches_file(glob, identity->file)) ||
           matches_or_contains(glob, identity->module, '.') || matches_script(glob, identity);
}

/* The spellings that hold no glob: the range's name, and `module.qualname`. */
static bool spells(const char *pattern, const na_identity *identity, const char *name)
{
    size_t length = strlen(identity->module);
    /* Without line numbers, a Python function's range has a name that could be a module's. */
    bool is_distinct = identity->kind > NA_COROUTINE || strchr(name, '(');
    return (is_distinct && !strcmp(pattern, name)) ||
           (!strncmp(pattern, identity->module, length) && pattern[length] == '.' &&
            !strcmp(pattern + length + 1, identity->qualname));
}

/* Returns the part after the colon, or NULL if the part before it does not match. */
static const char *function_part(const char *pattern, const char *colon,
                                 const na_identity *identity)
{
    char place[LONGEST];
    copy_start(place, pattern, (size_t)(colon - pattern));
    return matches_place(place, identity) ? colon + 1 : NULL;
}

bool na_pattern_matches(const char *pattern, const na_identity *identity, const char *name)
{
    if (spells(pattern, identity, name))
        return true;
    const char *colon = strrchr(pattern, ':');
    if (!colon)
        return matches_place(pattern, identity);
    const char *function = function_part(pattern, colon, identity);
    return function && matches_or_contains(function, identity->qualname, '.');
}

bool na_pattern_names_function(const char *pattern, const na_identity *identity, const char *name)
{
    if (spells(pattern, identity, name))
        return true;
    const char *colon = strrchr(pattern, ':'), *dot = strrchr(identity->qualname, '.');
    const char *function = colon ? function_part(pattern, colon, identity) : pattern;
    return function && (na_glob_matches(function, identity->qualname) ||
                        (dot && na_glob_matches(function, dot + 1)));
}
