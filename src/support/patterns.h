/* patterns.h: the patterns that name functions and ranges, as docs/filters.md describes them.
 *
 * The hook's filters, windows, the reader and the call tree all match through na_pattern_fits.
 * Nothing here allocates, locks or touches Python. */
#ifndef NA_PATTERNS_H
#define NA_PATTERNS_H

#include "support/globs.h"

#include <stdbool.h>
#include <stddef.h>

#define NA_PATTERN_SIZE 1025 /* of a path or a function's name, with its terminator */

/* What a pattern is tried on. A text that is not known is empty. */
typedef struct {
    const char *name;   /* the range's, as in `models/enc.py:12(Encoder.forward)` */
    const char *domain; /* NULL in the hook, where the function has none yet */
    /* The rest is empty unless the range is a function's. */
    const char *qualname, *module;
    const char *file, *path; /* the file in full, and its end that the name has */
} na_subject;

/* The ways in which a pattern can fit, with examples for the range above. A pattern may fit one
 * subject in one way and another in another, so each option says which ways it takes. */
enum {
    NA_FITS_EXACTLY = 1,    /* `models.enc:forward`, `models.enc.Encoder.forward`, `*(*.forward)` */
    NA_FITS_FUNCTION = 2,   /* `forward`, `Encoder.*` */
    NA_FITS_NAME = 4,       /* `*enc*`; or its class, as `Encoder` or `models.enc.Encoder` */
    NA_FITS_DEFINITION = 8, /* `models.enc:Encoder`: a class or function that it is defined in */
    NA_FITS_PLACE = 16,     /* `models`, `enc.py`: its module, package, file or folder */
    NA_FITS_SCRIPT = 32,    /* `train`, for a function of the script train.py */
    NA_FITS_LOOSELY = 64,   /* `models.enc.*.forward`; `step`, for the manual range `step 12` */
};

/* Returns the set of ways in which `pattern` fits. */
unsigned na_pattern_fits(const char *pattern, const na_subject *subject);

/* Room for the parts of a range's name. */
typedef struct {
    char qualname[NA_PATTERN_SIZE], module[NA_PATTERN_SIZE], path[NA_PATTERN_SIZE];
} na_subject_texts;

/* Describes a range of a trace. `module` and `file` are empty unless facts tell them. The result
 * points into the arguments. */
na_subject na_subject_of_range(const char *name, const char *domain, bool automatic,
                               const char *module, const char *file, na_subject_texts *texts);

/* Writes the module that a path stands for into NA_PATTERN_SIZE bytes, and returns `out`: `a.b` for
 * `a/b.py`, `a/b/__init__.py` and `<frozen a.b>`. */
char *na_module_at(char *out, const char *path);

#endif
