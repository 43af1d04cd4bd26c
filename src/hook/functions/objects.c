#include "hook/functions/objects.h"

#include "support/paths.h"
#include "support/vector.h"

/* Kept, because the interpreter forgets its own while it shuts down. */
static PyObject *modules;

bool na_objects_init(void)
{
    Py_XSETREF(modules, Py_XNewRef(PyImport_GetModuleDict()));
    return modules != NULL;
}

PyObject *na_dict_item(PyObject *dict, PyObject *key)
{
    PyObject *value = NULL;
    if (dict && key && PyDict_Check(dict)) {
#if PY_VERSION_HEX >= 0x030D0000
        PyDict_GetItemRef(dict, key, &value);
#else
        value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
#endif
    }
    if (!value)
        PyErr_Clear();
    return value;
}

PyObject *na_dict_entry(PyObject *dict, const char *key)
{
    PyObject *name = PyUnicode_FromString(key);
    PyObject *value = na_dict_item(dict, name);
    Py_XDECREF(name);
    return value;
}

PyObject *na_instance_entry(PyObject *instance, const char *key)
{
    PyObject *attributes = instance ? PyObject_GenericGetDict(instance, NULL) : NULL;
    if (instance && !attributes)
        PyErr_Clear();
    PyObject *entry = na_dict_entry(attributes, key);
    Py_XDECREF(attributes);
    return entry;
}

PyObject *na_loaded_module(const char *name)
{
    return na_dict_entry(modules, name);
}

PyObject *na_module_global(const char *module, const char *name)
{
    PyObject *found = na_loaded_module(module);
    PyObject *value =
        found && PyModule_Check(found) ? na_dict_entry(PyModule_GetDict(found), name) : NULL;
    Py_XDECREF(found);
    return value;
}

PyObject *na_referent(PyObject *reference)
{
    PyObject *object = NULL;
#if PY_VERSION_HEX >= 0x030D0000
    PyWeakref_GetRef(reference, &object);
#else
    object = PyWeakref_GetObject(reference);
    object = object == Py_None ? NULL : Py_XNewRef(object);
#endif
    return object;
}

PyObject *na_class_entry(PyObject *type, const char *name)
{
    PyObject *bases =
        type && PyType_Check(type) ? Py_XNewRef(((PyTypeObject *)type)->tp_mro) : NULL;
    PyObject *found = NULL;
    for (Py_ssize_t at = 0; bases && !found && at < PyTuple_GET_SIZE(bases); at++)
        found = na_dict_entry(((PyTypeObject *)PyTuple_GET_ITEM(bases, at))->tp_dict, name);
    Py_XDECREF(bases);
    return found;
}

typedef struct {
    PyTypeObject *type;
    PyObject **found;
    size_t count, capacity;
} instances;

/* It may run while all other threads are stopped, so it makes no object. Returns 1 to go on. */
static int gather_instance(PyObject *object, void *context)
{
    instances *all = context;
    if (Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE && PyObject_TypeCheck(object, all->type) &&
        Py_REFCNT(object) > 0 && NA_RESERVE(all->found, all->capacity, all->count + 1))
        all->found[all->count++] = Py_NewRef(object);
    return 1;
}

static void visit_heap(instances *all)
{
#if PY_VERSION_HEX >= 0x030C0000
    PyUnstable_GC_VisitObjects(gather_instance, all);
#else
    PyObject *list_all = na_module_global("gc", "get_objects");
    bool is_original = list_all && PyCFunction_Check(list_all);
    PyObject *objects = is_original ? PyObject_CallNoArgs(list_all) : NULL;
    for (Py_ssize_t at = 0; objects && PyList_Check(objects) && at < PyList_GET_SIZE(objects); at++)
        gather_instance(PyList_GET_ITEM(objects, at), all);
    PyErr_Clear();
    Py_XDECREF(objects);
    Py_XDECREF(list_all);
#endif
}

PyObject *na_instances_of(PyTypeObject *type)
{
    instances all = {.type = type};
    visit_heap(&all);
    PyObject *list = PyList_New(0);
    for (size_t at = 0; at < all.count; at++) {
        if (list && PyList_Append(list, all.found[at]) < 0)
            Py_CLEAR(list);
        Py_DECREF(all.found[at]);
    }
    free((void *)all.found);
    PyErr_Clear();
    return list;
}

bool na_copy_text(PyObject *text, char *out, size_t size)
{
    *out = '\0';
    if (!text || !PyUnicode_Check(text))
        return false;
    PyObject *encoded = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (!encoded) {
        PyErr_Clear();
        return false;
    }
    const char *bytes = PyBytes_AS_STRING(encoded);
    size_t length = strnlen(bytes, size - 1);
    while (length > 0 && (bytes[length] & 0xC0) == 0x80)
        length--;
    memcpy(out, bytes, length);
    out[length] = '\0';
    Py_DECREF(encoded);
    return true;
}

bool na_copy_path(PyObject *path, char *out, size_t size)
{
    bool copied = na_copy_text(path, out, size);
    if (out[0] != '<')
        na_path_from_system(out);
    return copied;
}

bool na_copy_module_file(PyObject *globals, char *out, size_t size)
{
    PyObject *path = na_dict_entry(globals, "__file__");
    bool copied = na_copy_path(path, out, size);
    Py_XDECREF(path);
    return copied;
}

const char *na_text_within(PyObject *text, char *out, size_t size)
{
    if (text && PyUnicode_Check(text) && PyUnicode_IS_COMPACT_ASCII(text) &&
        (size_t)PyUnicode_GET_LENGTH(text) < size)
        return PyUnicode_DATA(text);
    na_copy_text(text, out, size);
    return out;
}

bool na_copy_entry(PyObject *dict, const char *key, char *out, size_t size)
{
    PyObject *value = na_dict_entry(dict, key);
    bool copied = na_copy_text(value, out, size);
    Py_XDECREF(value);
    return copied;
}
