/* identity.h: who a function is: its names, its file, and whose code it is.
 *
 * All of it comes from C fields and plain dictionaries, so no code of the program runs. These
 * functions use Python's API (see objects.h). */
#ifndef NA_IDENTITY_H
#define NA_IDENTITY_H

#include "hook/functions/objects.h"

#include <stdint.h>

/* Bits, so that a frame can hold the set of origins that show beneath it. */
enum {
    NA_OWN = 1,
    NA_LIBRARY = 2,
    NA_STDLIB = 4,
    NA_ANY_ORIGIN = 7,
    NA_BENEATH_LAUNCHER = NA_OWN | NA_LIBRARY /* `-m` imports packages; runpy is not to show */
};

typedef enum {
    NA_FUNCTION,
    NA_GENERATOR,
    NA_COROUTINE,
    NA_C_FUNCTION,
    NA_TRANSIENT_C_FUNCTION, /* its PyMethodDef may be freed, and the address reused */
    NA_COLLECTION,
    NA_LAYER,
    NA_LINE,
} na_kind;

/* What a function is to --layers. */
typedef enum {
    NA_NO_ROLE,
    NA_CALLS_MODULE,       /* the layer's range takes the place of its own */
    NA_SERVES_MODULE_CALL, /* the layer's range covers it, so it needs none */
} na_layer_role;

/* Longer texts are cut. */
typedef struct {
    na_kind kind;
    na_layer_role role;
    uint8_t origin;
    bool is_nvtxauto;
    bool is_launcher; /* nvtxauto's code that starts the program */
    bool is_compiled; /* a code object that no Python frame runs, such as Cython's */
    int line;
    const char *path; /* the end of `file` that lies below the import root */
    char module[256], category[128], qualname[512], file[1024];
    char label[768]; /* the range's name without path and line */
    char text[256];  /* a line's source */
} na_identity;

/* Tells where the standard library and nvtxauto are, and in a tuple the names of the modules that
 * start the program. Call it before anything is traced. Returns false with an exception set. */
bool na_identity_init(PyObject *stdlib_folder, PyObject *package_folder, PyObject *launchers);

/* The end of a path that names a file outside any package. */
const char *na_file_name(const char *file);

/* `frame` runs `code`, unless compiled code fired the event; it may be NULL. */
void na_identify_code(PyCodeObject *code, na_pyframe *frame, na_identity *identity);

/* Returns a new reference to the frame's first argument, if that is called `self`; else NULL. */
PyObject *na_self_of(PyCodeObject *code, na_pyframe *frame);

/* `callable` is a built-in function or a method descriptor, made from `definition`. */
void na_identify_c_function(PyObject *callable, const PyMethodDef *definition,
                            na_identity *identity);

void na_identify_collection(int generation, na_identity *identity);

/* A PyTorch module of this class. `names` are the parts of its place, innermost first. */
void na_identify_layer(PyTypeObject *type, PyObject *const *names, size_t count,
                       na_identity *identity);

#endif
