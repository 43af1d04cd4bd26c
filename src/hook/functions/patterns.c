#include "hook/functions/patterns.h"

#include "support/patterns.h"

static unsigned fits(const char *pattern, const na_identity *identity)
{
    /* The range's name with its line number, whatever the settings: a window is watched before
     * there are any. It is written only for the patterns that can be about it. */
    char name[sizeof identity->file + sizeof identity->label + 16];
    bool is_wanted = strchr(pattern, '(') || (!strchr(pattern, ':') && strpbrk(pattern, "*?["));
    bool has_line = identity->kind <= NA_COROUTINE && is_wanted;
    if (has_line)
        snprintf(name, sizeof name, "%s:%d(%s)", identity->path, identity->line, identity->label);
    na_subject subject = {
        .name = has_line                        ? name
                : identity->kind > NA_COROUTINE ? identity->label
                                                : "",
        .qualname = identity->qualname,
        .module = identity->module,
        .file = identity->file,
        .path = identity->path,
    };
    return na_pattern_fits(pattern, &subject);
}

static bool names_script(const char *pattern)
{
    char file[NA_PATTERN_SIZE], package[2];
    PyObject *script = na_loaded_module("__main__");
    PyObject *globals = script && PyModule_Check(script) ? PyModule_GetDict(script) : NULL;
    na_copy_module_file(globals, file, sizeof file);
    na_copy_entry(globals, "__package__", package, sizeof package);
    Py_XDECREF(script);
    na_subject body = {"", "", "<module>", "__main__", file, na_file_name(file)};
    return !package[0] && na_pattern_fits(pattern, &body) & NA_FITS_SCRIPT;
}

bool na_pattern_names_module(const char *pattern)
{
    if (strchr(pattern, ':'))
        return false;
    PyObject *module = na_loaded_module(pattern);
    bool found = module || names_script(pattern);
    Py_XDECREF(module);
    if (found || !strpbrk(pattern, "*?["))
        return found;
    PyObject *modules = na_module_global("sys", "modules");
    PyObject *names = modules && PyDict_Check(modules) ? PyDict_Keys(modules) : NULL;
    for (Py_ssize_t at = 0; names && !found && at < PyList_GET_SIZE(names); at++) {
        char name[NA_PATTERN_SIZE];
        found = na_copy_text(PyList_GET_ITEM(names, at), name, sizeof name) &&
                na_glob_matches(pattern, name);
    }
    Py_XDECREF(names);
    Py_XDECREF(modules);
    PyErr_Clear();
    return found;
}

bool na_pattern_matches(const char *pattern, bool *names_module, const na_identity *identity)
{
    unsigned ways = fits(pattern, identity);
    *names_module |= (ways & (NA_FITS_PLACE | NA_FITS_SCRIPT)) != 0;
    if (*names_module)
        ways &= NA_FITS_EXACTLY | NA_FITS_PLACE | NA_FITS_SCRIPT;
    return ways != 0;
}

bool na_pattern_names_function(const char *pattern, const na_identity *identity)
{
    return fits(pattern, identity) & (NA_FITS_EXACTLY | NA_FITS_FUNCTION);
}
