/* objects.h: reading Python objects from inside a callback.
 *
 * Nothing here runs a Python frame or leaves an exception set. Like any use of Python's API,
 * a call can still start a collection and let other threads run, so hold no lock across it. */
#ifndef NA_OBJECTS_H
#define NA_OBJECTS_H

#include "hook/python/frames.h"

/* Returns false with an exception set. */
bool na_objects_init(void);

/* Each returns a new reference or NULL, and takes NULL or a wrong type for its container. */
PyObject *na_dict_item(PyObject *dict, PyObject *key);
PyObject *na_dict_entry(PyObject *dict, const char *key);
PyObject *na_instance_entry(PyObject *instance, const char *key); /* in its own dictionary */
PyObject *na_loaded_module(const char *name);
PyObject *na_module_global(const char *module, const char *name);

/* What a weak reference refers to, as a new reference, or NULL if that is gone. */
PyObject *na_referent(PyObject *reference);

/* What a class that was written in Python has or inherits under this name, as it is stored. */
PyObject *na_class_entry(PyObject *type, const char *name);

/* A list of all instances that the garbage collector knows. It visits the whole heap. */
PyObject *na_instances_of(PyTypeObject *type);

/* Writes `text` as UTF-8, cut to fit at a character's border. Writes "" and returns false if
 * `text` is NULL or no string. */
bool na_copy_text(PyObject *text, char *out, size_t size);
bool na_copy_entry(PyObject *dict, const char *key, char *out, size_t size);

/* As na_copy_text, for the name of a file. A path gets the form that it has in traces. */
bool na_copy_path(PyObject *path, char *out, size_t size);

/* The same for the `__file__` among a module's globals. */
bool na_copy_module_file(PyObject *globals, char *out, size_t size);

/* Returns what na_copy_text would write: the string's own bytes if they will do, else `out`. */
const char *na_text_within(PyObject *text, char *out, size_t size);

#endif
