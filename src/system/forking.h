/* forking.h: handlers of a fork that lose no exception of a signal handler's.
 *
 * Python prints and drops what a fork's handlers raise. A child that was told to stop while ours
 * ran would therefore live on. So signals wait for our handlers, and an exception waits until
 * os.fork has returned. */
#ifndef NA_FORKING_H
#define NA_FORKING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/* For the main thread. A pending call can also run inside a later handler of the same fork. The
 * handler that adds one calls the first, and the pending call asks the second. */
void na_fork_note_caller(void);
bool na_fork_is_under_way(void);

/* `shield_fork_handler`, which _system.pyi describes. */
PyObject *na_shield_fork_handler(PyObject *module, PyObject *handler);

#endif
