/* forking.h: handlers of a fork that lose no exception of a signal handler's.
 *
 * Python prints and drops what a fork's handlers raise. A child that was told to stop while ours
 * ran would therefore live on. So signals wait for our handlers, and an exception waits until
 * os.fork has returned.
 *
 * Python calls a child's handlers late, after those that were registered earlier, and not at all
 * if C code forks. So ours can also be run on demand, once for each fork. */
#ifndef NA_FORKING_H
#define NA_FORKING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/* For the main thread. A pending call can also run inside a later handler of the same fork. The
 * handler that adds one calls the first, and the pending call asks the second. */
void na_fork_note_caller(void);
bool na_fork_is_under_way(void);

/* Adds the functions about forks, which _system.pyi describes. */
int na_forking_add(PyObject *module);

#endif
