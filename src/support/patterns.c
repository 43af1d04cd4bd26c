#include "support/patterns.h"

#include "support/instances.h"
#include "support/os/names.h"
#include "support/paths.h"

#include <string.h>

/* Appends as much as fits into NA_PATTERN_SIZE bytes, and returns `out`. */
static char *append(char *out, const char *text, size_t length)
{
    size_t used = strlen(out), room = NA_PATTERN_SIZE - 1 - used;
    length = length < room ? length : room;
    memcpy(out + used, text, length);
    out[used + length] = '\0';
    return out;
}

static char *copy(char *out, const char *text, size_t length)
{
    *out = '\0';
    return append(out, text, length);
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text), end_length = strlen(end);
    return length > end_length && !strcmp(text + length - end_length, end);
}

/* Tries `text`, then each start of it that ends before a separator. */
static bool matches_or_contains(const char *glob, const char *text, char separator)
{
    char start[NA_PATTERN_SIZE];
    copy(start, text, strlen(text));
    while (!na_glob_matches(glob, start)) {
        char *last = strrchr(start, separator);
        if (!last)
            return false;
        *last = '\0';
    }
    return true;
}

/* Drops `.`, `..` and spare slashes, which Python keeps from a script's path and from sys.path. */
static void copy_plain_path(char *out, const char *path)
{
    copy(out, path, strlen(path));
    char *end = out;
    for (const char *part = out; *part;) {
        size_t length = 1 + strcspn(part + 1, "/");
        bool goes_up = length == 3 && !strncmp(part, "/..", length);
        char *parent = end;
        while (goes_up && parent > out && *--parent != '/')
            ;
        if (parent < end && *parent == '/')
            end = parent;
        else if (length > 2 || strncmp(part, "/.", length) != 0)
            end = (char *)memmove(end, part, length) + length;
        part += length;
    }
    *end = '\0';
}

/* A relative glob may begin at any folder of the file, and may end at one. */
static bool matches_file(const char *glob, const char *file)
{
    char plain_glob[NA_PATTERN_SIZE], plain_file[NA_PATTERN_SIZE];
    copy_plain_path(plain_glob, glob);
    bool is_on_any_drive = glob[0] == '/' && glob[1] != '/';
    copy_plain_path(plain_file, file + (is_on_any_drive ? na_path_drive_length(file) : 0));
    for (const char *rest = plain_file; !matches_or_contains(plain_glob, rest, '/'); rest++) {
        rest = strchr(rest, '/');
        if (!rest)
            return false;
    }
    return true;
}

char *na_module_at(char *out, const char *path)
{
    static const char frozen[] = "<frozen ";
    if (!strncmp(path, frozen, strlen(frozen)))
        return copy(out, path + strlen(frozen), strcspn(path + strlen(frozen), ">"));
    const char *suffix = strrchr(path, '.');
    copy(out, path, suffix ? (size_t)(suffix - path) : strlen(path));
    if (ends_with(out, "/__init__"))
        *strrchr(out, '/') = '\0';
    for (char *slash = out; (slash = strchr(slash, '/'));)
        *slash = '.';
    return out;
}

static bool names_file(const char *glob, const char *file)
{
    const char *suffix = strrchr(file, '.'); /* such as Cython's `.pyx` */
    bool is_path = strchr(glob, '/') || glob[0] == '<' || ends_with(glob, ".py") ||
                   (suffix && ends_with(glob, suffix));
    return is_path && file[0] && matches_file(glob, file);
}

/* Other tools' ranges keep the backslashes of their files. */
static bool names_windows_file(const char *glob, const char *file)
{
    char small_glob[NA_PATTERN_SIZE], small_file[NA_PATTERN_SIZE];
    na_path_from_windows(copy(small_file, file, strlen(file)));
    na_path_fold_case(small_file, strlen(small_file));
    copy(small_glob, glob, strlen(glob));
    na_path_fold_case(small_glob, strlen(small_glob));
    return names_file(small_glob, small_file);
}

static unsigned fits_place(const char *glob, const na_subject *subject)
{
    char script[NA_PATTERN_SIZE];
    if (names_file(glob, subject->file) ||
        (na_path_is_windows(subject->file) && names_windows_file(glob, subject->file)) ||
        (subject->module[0] && matches_or_contains(glob, subject->module, '.')))
        return NA_FITS_PLACE;
    /* A script is the module `__main__`, but its author knows it by its file's name. */
    bool is_script = !strcmp(subject->module, "__main__") && subject->path[0];
    return is_script && matches_or_contains(glob, na_module_at(script, subject->path), '.')
               ? NA_FITS_SCRIPT
               : 0;
}

static bool matches_function(const char *glob, const char *qualname)
{
    const char *dot = strrchr(qualname, '.');
    return na_glob_matches(glob, qualname) || (dot && na_glob_matches(glob, dot + 1));
}

/* The spellings with a module and a dot: `json.dumps`, and `json.decoder.JSONDecoder`. */
static unsigned fits_dotted(const char *pattern, const na_subject *subject)
{
    char dotted[NA_PATTERN_SIZE];
    size_t module_length = strlen(subject->module);
    append(copy(dotted, subject->module, module_length), ".", 1);
    append(dotted, subject->qualname, strlen(subject->qualname));
    if (!strcmp(pattern, dotted))
        return NA_FITS_EXACTLY;
    unsigned fits = na_glob_matches(pattern, dotted) ? NA_FITS_LOOSELY : 0;
    char *dot = strrchr(dotted, '.');
    if (dot && dot > dotted + module_length) {
        *dot = '\0'; /* What is left is a class, or `<locals>` of a function. */
        if (!strcmp(pattern, dotted) || na_glob_matches(pattern, dotted + module_length + 1))
            fits |= NA_FITS_NAME;
    }
    return fits;
}

static unsigned fits_function(const char *pattern, const na_subject *subject)
{
    char place[NA_PATTERN_SIZE];
    const char *colon = strrchr(pattern, ':');
    if (!colon || colon[1] == '/') /* as after a drive */
        return fits_place(pattern, subject) | fits_dotted(pattern, subject) |
               (matches_function(pattern, subject->qualname) ? NA_FITS_FUNCTION : 0);
    if (!fits_place(copy(place, pattern, (size_t)(colon - pattern)), subject))
        return 0;
    if (matches_function(colon + 1, subject->qualname))
        return NA_FITS_EXACTLY;
    return matches_or_contains(colon + 1, subject->qualname, '.') ? NA_FITS_DEFINITION : 0;
}

/* Returns a copy in which what comes before the last colon has no capitals. */
static char *with_small_path(char *out, const char *text)
{
    const char *colon = strrchr(copy(out, text, strlen(text)), ':');
    na_path_fold_case(out, colon ? (size_t)(colon - out) : 0);
    return out;
}

/* The name of a function or a line may begin with a path, whose case Windows ignores. */
static bool matches_name(const char *glob, const na_subject *subject)
{
    char small_glob[NA_PATTERN_SIZE], small_name[NA_PATTERN_SIZE];
    return na_glob_matches(glob, subject->name) ||
           (na_path_is_windows(subject->file) && strchr(glob, ':') &&
            na_glob_matches(with_small_path(small_glob, glob),
                            with_small_path(small_name, subject->name)));
}

/* `domain:name`, as the reports print it. */
static bool matches_in_domain(const char *pattern, const na_subject *subject)
{
    char domain[NA_PATTERN_SIZE];
    if (!subject->domain) {
        const char *colon = strchr(pattern, ':');
        return colon && colon[1] && !strcmp(colon + 1, subject->name);
    }
    for (const char *colon = pattern; (colon = strchr(colon, ':')); colon++) {
        copy(domain, pattern, (size_t)(colon - pattern));
        if (na_glob_matches(domain, subject->domain) && matches_name(colon + 1, subject))
            return true;
    }
    return false;
}

/* A layer, such as `encoder.ffn (FFN)`, is named by its place or by its class. */
static unsigned fits_layer(const char *pattern, const char *name, const char *bracket)
{
    char part[NA_PATTERN_SIZE];
    if (na_glob_matches(pattern, copy(part, name, (size_t)(bracket - name))))
        return NA_FITS_EXACTLY;
    return na_glob_matches(pattern, copy(part, bracket + 2, strlen(bracket) - 3)) ? NA_FITS_FUNCTION
                                                                                  : 0;
}

static unsigned fits_as_spelt(const char *pattern, const na_subject *subject)
{
    unsigned fits = matches_in_domain(pattern, subject) ? NA_FITS_EXACTLY : 0;
    /* `train*` also fits all that is in train.py. With a bracket, it is about the function. */
    if ((subject->domain || subject->name[0]) && matches_name(pattern, subject))
        fits |=
            !na_glob_has_wildcard(pattern) || strchr(pattern, '(') ? NA_FITS_EXACTLY : NA_FITS_NAME;
    const char *bracket =
        ends_with(subject->qualname, ")") ? strstr(subject->qualname, " (") : NULL;
    if (bracket)
        return fits | fits_layer(pattern, subject->qualname, bracket) |
               fits_place(pattern, subject);
    if (subject->qualname[0])
        return fits | fits_function(pattern, subject);
    if (fits)
        return fits;
    char common[NA_PATTERN_SIZE];
    size_t length = na_common_length(subject->name);
    bool has_instance = subject->name[length] && length < sizeof common;
    return has_instance && na_glob_matches(pattern, copy(common, subject->name, length))
               ? NA_FITS_LOOSELY
               : 0;
}

/* A backslash is an ordinary character. Where it may have been typed for Windows, the pattern is
 * also tried with `/` in its place. */
unsigned na_pattern_fits(const char *pattern, const na_subject *subject)
{
    char plain[NA_PATTERN_SIZE];
    unsigned fits = fits_as_spelt(pattern, subject);
    if (!subject->file[0] || !(na_os_separates_by_backslash || na_path_is_windows(subject->file)))
        return fits;
    na_path_from_windows(copy(plain, pattern, strlen(pattern)));
    return strcmp(plain, pattern) ? fits | fits_as_spelt(plain, subject) : fits;
}

/* Takes `path:line(qualname)` apart. Other tools name their ranges so too. */
static bool split_name(const char *name, na_subject_texts *texts)
{
    const char *bracket = ends_with(name, ")") ? strrchr(name, '(') : NULL;
    size_t end = bracket ? (size_t)(bracket - name) : 0, line = end;
    while (line > 0 && name[line - 1] >= '0' && name[line - 1] <= '9')
        line--;
    if (line == end || line < 2 || name[line - 1] != ':')
        return false;
    copy(texts->path, name, line - 1);
    copy(texts->qualname, bracket + 1, strlen(bracket) - 2);
    return true;
}

na_subject na_subject_of_range(const char *name, const char *domain, bool automatic,
                               const char *module, const char *file, na_subject_texts *texts)
{
    if (split_name(name, texts))
        return (na_subject){name,
                            domain,
                            texts->qualname,
                            *module ? module : na_module_at(texts->module, texts->path),
                            *file ? file : texts->path,
                            texts->path};
    if (!automatic)
        return (na_subject){name, domain, "", "", "", ""};
    /* The name of a C function, which has no file, may begin with its module. */
    size_t length = strlen(module);
    bool has_module = !*file && length && !strncmp(name, module, length) && name[length] &&
                      strchr(". ", name[length]);
    const char *slash = strrchr(file, '/');
    return (na_subject){name,   domain, has_module ? name + length + 1 : name,
                        module, file,   slash ? slash + 1 : file};
}
