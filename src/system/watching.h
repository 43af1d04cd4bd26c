/* watching.h: calls back when the program calls one of a few built-in functions.
 *
 * An audit hook would hear most of them too, but it slows down every id() and sys._getframe() for
 * the rest of the process. This costs nothing until the function is called. The function stays the
 * same object, with the same name and hash, so it is heard under every name that it has.
 * Threads: watch a function before other threads can call it. It stays watched, also in a fork. */
#ifndef NA_WATCHING_H
#define NA_WATCHING_H

#include <Python.h>

/* `watch_calls`, which _system.pyi describes. */
PyObject *na_watch_calls(PyObject *module, PyObject *arguments);

#endif
