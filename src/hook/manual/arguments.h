/* arguments.h: from what the user passed to values that any tool can take.
 *
 * An odd value gives an NvtxWarning and a default, never an error of ours. Functions that
 * return int give 0, or -1 with an exception: a warning can be one. */
#ifndef NA_MANUAL_ARGUMENTS_H
#define NA_MANUAL_ARGUMENTS_H

#include "hook/manual/interpreter.h"

#include <stdbool.h>

enum {
    NA_ARG_MESSAGE,
    NA_ARG_COLOR,
    NA_ARG_DOMAIN,
    NA_ARG_CATEGORY,
    NA_ARG_PAYLOAD,
    NA_ANNOTATION_ARGS, /* how many annotate() takes */
    NA_ARG_ATTRIBUTES = NA_ANNOTATION_ARGS,
    NA_ARG_NAME,
    NA_ARG_STRING,
    NA_ARG_RANGE_ID,
    NA_ARG_VALUE,
    NA_ARG_REASON,
    NA_ARG_VALUES,
    NA_ARG_TIMESTAMPS, /* directly after NA_ARG_VALUES: sampler.c reads them as a pair */
    NA_ARGS,
    NA_DEFAULT_COLOR = 0x0000FF,
};

/* The parameters of the module's functions, and those of a domain's methods. */
#define NA_ANNOTATION_PARAMETERS                                                                   \
    {                                                                                              \
        NA_ARG_MESSAGE, NA_ARG_COLOR, NA_ARG_DOMAIN, NA_ARG_CATEGORY, NA_ARG_PAYLOAD               \
    }
#define NA_EVENT_PARAMETERS NA_ARG_MESSAGE, NA_ARG_COLOR, NA_ARG_CATEGORY, NA_ARG_PAYLOAD

typedef struct {
    const char *function;
    int count;      /* of `parameters` */
    int positional; /* how many of them may be given by position */
    int required;
    uint8_t parameters[NA_ANNOTATION_ARGS];
} na_signature;

/* Borrowed references by NA_ARG_*. NULL where the argument was left out. */
typedef struct {
    PyObject *given[NA_ARGS];
} na_arguments;

/* NVTX_DISABLE was set at import. */
extern NA_LOCAL bool na_manual_disabled;

extern NA_LOCAL PyObject *na_warning_class; /* NvtxWarning */

int na_arguments_add(PyObject *module);

int na_arguments_parse(const na_signature *signature, PyObject *const *values, Py_ssize_t count,
                       PyObject *keywords, na_arguments *out);

NA_INLINE bool na_is_absent(const PyObject *argument)
{
    return argument == NULL || argument == Py_None;
}

/* Stores a new reference to an exact str, or NULL if the argument is absent. */
int na_parse_text(PyObject *argument, PyObject **out);

/* Returns the UTF-8 of an exact str as bytes, with lone surrogates escaped. */
PyObject *na_encode_text(PyObject *text);

int na_parse_color(PyObject *argument, uint32_t *out);

/* Stores a new reference to a name and 0, or NULL and a number. */
int na_parse_category(PyObject *argument, PyObject **name, uint32_t *number);

/* Stores a new reference to an int, a float or an array-like, or NULL. */
int na_parse_payload(PyObject *argument, PyObject **out);

#endif
