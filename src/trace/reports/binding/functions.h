/* functions.h: the functions of nvtxauto._native._trace, which _trace.pyi describes. */
#ifndef NA_TRACE_FUNCTIONS_H
#define NA_TRACE_FUNCTIONS_H

#include "trace/model/binding.h"

typedef PyObject *na_function(PyObject *module, PyObject *arguments);

na_function na_python_read, na_python_contents, na_python_facts;                /* traces.c */
na_function na_python_report, na_python_rows, na_python_write, na_python_arrow; /* tables.c */
na_function na_python_fit_merged;                                               /* merged.c */

/* Raises ValueError(cause, kind), and drops the reference to `cause`. If that is NULL, the
 * exception that is set stays. */
void na_python_refuse(const char *kind, PyObject *cause);

/* As na_python_end, but refuses input that is past a limit. */
bool na_python_end_or_refuse(na_python_job *call, int error);

#endif
