#include "hook/functions/identity.h"

#include "support/paths.h"
#include "support/patterns.h"

static char stdlib_folder[1024], package_folder[1024]; /* as na_path_comparable gives them */
static PyObject *stdlib_names, *launcher_modules;

bool na_identity_init(PyObject *stdlib, PyObject *package, PyObject *launchers)
{
    char folder[sizeof stdlib_folder];
    Py_XSETREF(launcher_modules, Py_NewRef(launchers));
    na_copy_path(stdlib, folder, sizeof folder);
    na_path_comparable(folder, stdlib_folder, sizeof stdlib_folder);
    na_copy_path(package, folder, sizeof folder);
    na_path_comparable(folder, package_folder, sizeof package_folder);
    PyObject *names = na_module_global("sys", "stdlib_module_names");
    Py_XSETREF(stdlib_names,
               PyFrozenSet_New(names && PyFrozenSet_CheckExact(names) ? names : NULL));
    Py_XDECREF(names);
    return stdlib_names != NULL;
}

/* Appends as much of the first `length` bytes of `text` as fits, in whole characters. */
static void append_part(char *out, size_t size, const char *text, size_t length)
{
    size_t used = strlen(out);
    if (length > size - used - 1)
        length = size - used - 1;
    while (length > 0 && (text[length] & 0xC0) == 0x80)
        length--;
    memcpy(out + used, text, length);
    out[used + length] = '\0';
}

#define APPEND(array, text) append_part(array, sizeof(array), text, strlen(text))
#define ASSIGN(array, text) ((array)[0] = '\0', APPEND(array, text))

/* Returns what follows `prefix`, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return length > 0 && !strncmp(text, prefix, length) ? text + length : NULL;
}

static bool is_in_folder(const char *file, const char *folder)
{
    char same[sizeof stdlib_folder];
    const char *rest = after(na_path_comparable(file, same, sizeof same), folder);
    return rest && *rest == '/';
}

static void set_top_package(na_identity *identity)
{
    identity->category[0] = '\0';
    append_part(identity->category, sizeof identity->category, identity->module,
                strcspn(identity->module, "."));
    identity->is_nvtxauto = !strcmp(identity->category, "nvtxauto");
}

static uint8_t origin_of_file(const char *file)
{
    char same[sizeof stdlib_folder];
    na_path_comparable(file, same, sizeof same);
    if (strstr(same, "/site-packages/") || strstr(same, "/dist-packages/"))
        return NA_LIBRARY;
    return is_in_folder(file, stdlib_folder) ? NA_STDLIB : NA_OWN;
}

/* On Windows, a console script is a zip file behind a launcher, and goes by the launcher's name. */
const char *na_file_name(const char *file)
{
    static const char script[] = ".exe/__main__.py";
    const char *launcher = strstr(file, script);
    const char *start = launcher && !launcher[sizeof script - 1] ? launcher : strchr(file, '\0');
    while (start > file && start[-1] != '/')
        start--;
    return start;
}

/* If the file's folder spells the first `length` bytes of the dotted `package`, returns the path
 * from there. */
static const char *path_in_package(const char *file, const char *package, size_t length)
{
    const char *slash = strrchr(file, '/');
    if (!slash || length == 0 || (size_t)(slash - file) < length)
        return NULL;
    const char *start = slash - length;
    for (size_t at = 0; at < length; at++)
        if (start[at] != (package[at] == '.' ? '/' : package[at]))
            return NULL;
    return start == file || start[-1] == '/' ? start : NULL;
}

/* Follows the module's name rather than sys.path, which changes and whose entries overlap. */
static const char *path_below_root(const na_identity *identity, PyObject *globals)
{
    const char *file = identity->file, *module = identity->module;
    const char *dot = strrchr(module, '.'), *path = NULL;
    char package[sizeof identity->module];
    if (strstr(file, "/__init__.py"))
        path = path_in_package(file, module, strlen(module));
    if (!path && dot)
        path = path_in_package(file, module, (size_t)(dot - module));
    if (!path && na_copy_entry(globals, "__package__", package, sizeof package))
        path = path_in_package(file, package, strlen(package));
    return path;
}

/* For code that was generated: it belongs to the module whose globals it runs in. */
static uint8_t origin_without_file(const na_identity *identity, PyObject *globals)
{
    char file[sizeof identity->file];
    if (after(identity->file, "<frozen ") || after(identity->module, "namedtuple_"))
        return NA_STDLIB;
    if (na_copy_module_file(globals, file, sizeof file))
        return origin_of_file(file);
    return strcmp(identity->module, "__main__") ? NA_LIBRARY : NA_OWN;
}

/* A package may load files from elsewhere, as torch.compile does from its cache. */
static uint8_t origin_of_stray_file(const na_identity *identity)
{
    char file[sizeof identity->file];
    uint8_t origin = origin_of_file(identity->file);
    if (origin != NA_OWN || !strchr(identity->module, '.'))
        return origin;
    PyObject *package_file = na_module_global(identity->category, "__file__");
    if (na_copy_path(package_file, file, sizeof file) && origin_of_file(file) == NA_LIBRARY)
        origin = NA_LIBRARY;
    Py_XDECREF(package_file);
    return origin;
}

static bool find_file(const char *module, char *file, size_t size)
{
    PyObject *found = na_module_global(module, "__file__");
    bool is_found = na_copy_path(found, file, size);
    Py_XDECREF(found);
    return is_found;
}

/* Writes the file of a loaded extension, or else of the loaded package that would hold it. A module
 * in Python only shares the name, as `queue` does with a `queue.pyx` of some package. */
static bool find_near(char *module, char *file, size_t size)
{
    const char *suffix = find_file(module, file, size) ? strrchr(file, '.') : NULL;
    if (suffix && (!after(suffix, ".py") || !strcmp(suffix, ".pyd")))
        return true;
    file[0] = '\0';
    char *dot = strrchr(module, '.');
    if (!dot)
        return false;
    *dot = '\0';
    bool is_found = find_file(module, file, size);
    *dot = '.';
    return is_found;
}

/* Cython's code may come without globals, and names its file from where it was built, as in
 * `src/pkg/fast.pyx`. Its module is the longest end of that path which is loaded, or which lies in
 * a loaded package, as an included file does. The file is taken to lie there. */
static void locate_compiled(na_identity *identity)
{
    char dotted[NA_PATTERN_SIZE], file[sizeof identity->file];
    char *module = na_module_at(dotted, identity->file);
    while (!find_near(module, file, sizeof file) && strchr(module, '.'))
        module = strchr(module, '.') + 1;
    if (!identity->module[0])
        ASSIGN(identity->module, module);
    char *folder_end = strrchr(file, '/');
    if (folder_end && identity->file[na_path_drive_length(identity->file)] != '/') {
        folder_end[1] = '\0';
        APPEND(file, na_file_name(identity->file));
        ASSIGN(identity->file, file);
    }
}

static bool is_cython_source(const char *file)
{
    const char *suffix = strrchr(file, '.');
    return suffix && (after(suffix, ".pyx") || after(suffix, ".px"));
}

static void set_module(na_identity *identity, PyObject *globals)
{
    const char *frozen = after(identity->file, "<frozen ");
    na_copy_entry(globals, "__name__", identity->module, sizeof identity->module);
    if (identity->file[0] != '<' && (!globals || is_cython_source(identity->file)))
        locate_compiled(identity);
    if (frozen && after(identity->module, "_frozen_")) {
        identity->module[0] = '\0';
        append_part(identity->module, sizeof identity->module, frozen, strcspn(frozen, ">"));
    } else if (!strcmp(identity->module, "__mp_main__")) {
        ASSIGN(identity->module, "__main__");
    } else if (!identity->module[0]) {
        ASSIGN(identity->module, "<generated>");
    }
}

PyObject *na_self_of(PyCodeObject *code, na_pyframe *frame)
{
#if PY_VERSION_HEX >= 0x030B0000
    PyObject *names = code->co_argcount ? PyCode_GetVarnames(code) : NULL;
#else
    PyObject *names = code->co_argcount ? Py_NewRef(code->co_varnames) : NULL;
#endif
    PyObject *first = names ? PyTuple_GET_ITEM(names, 0) : NULL, *self = NULL;
    if (first && code->co_flags & CO_OPTIMIZED && !PyUnicode_CompareWithASCIIString(first, "self"))
        self = na_pyframe_first_argument(frame, first);
    Py_XDECREF(names);
    PyErr_Clear();
    return self;
}

/* A method that was written in a class, as with `python -c`, has that in its name already. */
static bool is_generated_name(const na_identity *identity)
{
    const char *dot = strrchr(identity->qualname, '.');
    return !dot || (dot > identity->qualname && dot[-1] == '>');
}

/* Whether a function has this code, or wraps one that has, as a dataclass's `__repr__` does. */
static bool runs(PyObject *function, PyCodeObject *code)
{
    if (!function || !PyFunction_Check(function))
        return false;
    PyObject *inner = na_dict_entry(((PyFunctionObject *)function)->func_dict, "__wrapped__");
    bool wraps = inner && PyFunction_Check(inner) && PyFunction_GET_CODE(inner) == (PyObject *)code;
    Py_XDECREF(inner);
    return wraps || PyFunction_GET_CODE(function) == (PyObject *)code;
}

/* A method that was made with `exec`, as a dataclass's are, has the same file, line and name in
 * every class. So it is named after the class that holds it. */
static void name_generated_method(PyCodeObject *code, na_pyframe *frame, na_identity *identity)
{
    const char *tuple = after(identity->module, "namedtuple_");
    PyObject *self = tuple || identity->kind != NA_FUNCTION ? NULL : na_self_of(code, frame);
    PyObject *bases = self ? Py_XNewRef(Py_TYPE(self)->tp_mro) : NULL;
    char name[sizeof identity->qualname];
    na_copy_text(code->co_name, name, sizeof name);
    if (tuple && !strcmp(name, "<lambda>")) {
        ASSIGN(identity->qualname, tuple);
        APPEND(identity->qualname, ".__new__");
    }
    for (Py_ssize_t at = 0; bases && at < PyTuple_GET_SIZE(bases); at++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(bases, at);
        if (!PyType_Check(base) || !(base->tp_flags & Py_TPFLAGS_HEAPTYPE))
            continue;
        PyObject *method = na_dict_item(base->tp_dict, code->co_name);
        bool holds_it = runs(method, code);
        Py_XDECREF(method);
        if (holds_it) {
            na_copy_text(((PyHeapTypeObject *)base)->ht_qualname, identity->qualname,
                         sizeof identity->qualname);
            APPEND(identity->qualname, ".");
            APPEND(identity->qualname, name);
            break;
        }
    }
    Py_XDECREF(bases);
    Py_XDECREF(self);
    ASSIGN(identity->label, identity->qualname);
}

static bool is_launcher_module(const char *module)
{
    for (Py_ssize_t at = 0; launcher_modules && at < PyTuple_GET_SIZE(launcher_modules); at++) {
        PyObject *name = PyTuple_GET_ITEM(launcher_modules, at);
        if (PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, module))
            return true;
    }
    return false;
}

void na_identify_code(PyCodeObject *code, na_pyframe *frame, na_identity *identity)
{
    identity->kind = code->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR) ? NA_COROUTINE
                     : code->co_flags & CO_GENERATOR                      ? NA_GENERATOR
                                                                          : NA_FUNCTION;
    identity->role = NA_NO_ROLE;
    identity->text[0] = '\0';
    identity->line = code->co_firstlineno;
#if PY_VERSION_HEX >= 0x030B0000
    na_copy_text(code->co_qualname, identity->qualname, sizeof identity->qualname);
#else
    na_copy_text(code->co_name, identity->qualname, sizeof identity->qualname);
#endif
    ASSIGN(identity->label, identity->qualname);
    na_copy_path(code->co_filename, identity->file, sizeof identity->file);

    PyObject *globals = na_pyframe_globals(frame, code);
    identity->is_compiled = globals == NULL;
    set_module(identity, globals);
    set_top_package(identity);
    if (identity->file[0] == '<') {
        identity->path = identity->file;
        identity->origin = origin_without_file(identity, globals);
        if (globals && !strcmp(identity->file, "<string>") && is_generated_name(identity))
            name_generated_method(code, frame, identity);
    } else if ((identity->path = path_below_root(identity, globals))) {
        identity->origin = origin_of_file(identity->file);
    } else {
        identity->path = na_file_name(identity->file);
        identity->origin = origin_of_stray_file(identity);
    }
    Py_XDECREF(globals);

    identity->is_nvtxauto |= is_in_folder(identity->file, package_folder);
    identity->is_launcher = identity->is_nvtxauto && is_launcher_module(identity->module);
    if (identity->origin == NA_STDLIB && !strcmp(identity->module, "__main__"))
        identity->origin = NA_LIBRARY; /* as with `-m json.tool`: it is the program */
    if (identity->origin == NA_STDLIB)
        ASSIGN(identity->category, "stdlib");
}

static bool defines(const PyTypeObject *type, const PyMethodDef *definition)
{
    for (const PyMethodDef *method = type->tp_methods; method && method->ml_name; method++)
        if (method == definition)
            return true;
    return false;
}

static PyTypeObject *defining_base(PyTypeObject *type, const PyMethodDef *definition)
{
    PyObject *bases = type->tp_mro;
    for (Py_ssize_t at = 0; bases && at < PyTuple_GET_SIZE(bases); at++) {
        PyObject *base = PyTuple_GET_ITEM(bases, at);
        if (PyType_Check(base) && defines((PyTypeObject *)base, definition))
            return (PyTypeObject *)base;
    }
    return NULL;
}

/* The class that a method was written for, whichever subclass or instance it is called on. */
static PyTypeObject *owner_of(PyObject *callable, const PyMethodDef *definition)
{
    if (!PyCFunction_Check(callable))
        return PyDescr_TYPE(callable);
    PyObject *self = ((PyCFunctionObject *)callable)->m_self;
    PyTypeObject *owner = NULL;
    if (self && PyType_Check(self))
        owner = defining_base((PyTypeObject *)self, definition);
    return owner || !self ? owner : defining_base(Py_TYPE(self), definition);
}

static void set_method_names(na_identity *identity, const PyTypeObject *owner)
{
    const char *dot = strrchr(owner->tp_name, '.');
    if (dot)
        append_part(identity->module, sizeof identity->module, owner->tp_name,
                    (size_t)(dot - owner->tp_name));
    else if (owner->tp_flags & Py_TPFLAGS_HEAPTYPE)
        na_copy_entry(owner->tp_dict, "__module__", identity->module, sizeof identity->module);
    APPEND(identity->qualname, dot ? dot + 1 : owner->tp_name);
    APPEND(identity->qualname, ".");
    APPEND(identity->label, owner->tp_name);
}

static bool is_stdlib_name(const char *package)
{
    PyObject *name = PyUnicode_FromString(package);
    int found = name && stdlib_names ? PySet_Contains(stdlib_names, name) : 0;
    Py_XDECREF(name);
    PyErr_Clear();
    return found == 1;
}

static void clear(na_identity *identity, na_kind kind)
{
    identity->kind = kind;
    identity->role = NA_NO_ROLE;
    identity->text[0] = '\0';
    identity->is_nvtxauto = identity->is_launcher = identity->is_compiled = false;
    identity->line = 0;
    identity->path = identity->file;
    identity->module[0] = identity->qualname[0] = identity->file[0] = identity->label[0] = '\0';
}

void na_identify_c_function(PyObject *callable, const PyMethodDef *definition,
                            na_identity *identity)
{
    clear(identity, NA_C_FUNCTION);
    const PyCFunctionObject *function = (PyCFunctionObject *)callable;
    const PyTypeObject *owner = owner_of(callable, definition);
    bool is_builtin = PyCFunction_Check(callable);
    bool in_module = !owner && function->m_self && PyModule_Check(function->m_self);
    if (!in_module && !(owner && defines(owner, definition)))
        identity->kind = NA_TRANSIENT_C_FUNCTION;

    /* A function's own __module__ comes first: `torch.add` is a static method underneath. */
    if (!is_builtin ||
        !na_copy_text(function->m_module, identity->module, sizeof identity->module)) {
        if (in_module)
            na_copy_entry(PyModule_GetDict(function->m_self), "__name__", identity->module,
                          sizeof identity->module);
    }
    if (identity->module[0])
        APPEND(identity->label, identity->module);
    else if (owner)
        set_method_names(identity, owner);
    if (identity->label[0])
        APPEND(identity->label, ".");
    APPEND(identity->label, definition->ml_name);
    APPEND(identity->qualname, definition->ml_name);

    if (!identity->module[0])
        ASSIGN(identity->module, "builtins");
    set_top_package(identity);
    identity->origin = is_stdlib_name(identity->category) ? NA_STDLIB : NA_LIBRARY;
    if (identity->origin == NA_STDLIB)
        ASSIGN(identity->category, "stdlib");
}

void na_identify_collection(int generation, na_identity *identity)
{
    const char digit[] = {(char)('0' + generation), '\0'};
    clear(identity, NA_COLLECTION);
    identity->origin = NA_STDLIB;
    ASSIGN(identity->module, "gc");
    ASSIGN(identity->category, "gc");
    ASSIGN(identity->qualname, "generation ");
    APPEND(identity->qualname, digit);
    ASSIGN(identity->label, "gc ");
    APPEND(identity->label, identity->qualname);
}

/* Sets the file and line of the class's `forward`, beneath its decorators. */
static void locate_forward(PyTypeObject *type, na_identity *identity)
{
    enum {
        MOST_DECORATORS = 16
    };
    PyObject *function = na_class_entry((PyObject *)type, "forward");
    for (int depth = 0; function && PyFunction_Check(function) && depth < MOST_DECORATORS;
         depth++) {
        const PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
        na_copy_path(code->co_filename, identity->file, sizeof identity->file);
        identity->line = code->co_firstlineno;
        Py_SETREF(function,
                  na_dict_entry(((PyFunctionObject *)function)->func_dict, "__wrapped__"));
    }
    Py_XDECREF(function);
}

void na_identify_layer(PyTypeObject *type, PyObject *const *names, size_t count,
                       na_identity *identity)
{
    char place[sizeof identity->qualname - 128] = "", class_name[120] = "", name[sizeof place];
    clear(identity, NA_LAYER);
    identity->origin = NA_ANY_ORIGIN; /* so it shows wherever any code does */
    ASSIGN(identity->category, "layer");
    for (size_t at = count; at-- > 0;) {
        na_copy_text(names[at], name, sizeof name);
        APPEND(place, name);
        APPEND(place, (at ? "." : ""));
    }
    APPEND(class_name, type->tp_name);
    (void)snprintf(identity->qualname, sizeof identity->qualname, count ? "%s (%s)" : "%s%s", place,
                   class_name);
    ASSIGN(identity->label, identity->qualname);
    na_copy_entry(type->tp_dict, "__module__", identity->module, sizeof identity->module);
    if (!strcmp(identity->module, "__mp_main__"))
        ASSIGN(identity->module, "__main__");
    locate_forward(type, identity);
}
