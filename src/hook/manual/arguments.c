#include "hook/manual/arguments.h"

enum {
    MOST_COLORS = 1024
};

bool na_manual_disabled;
PyObject *na_warning_class;

static const char *const parameter_spellings[NA_ARGS] = {
    "message", "color",    "domain", "category", "payload", "attributes", "name",
    "string",  "range_id", "value",  "reason",   "values",  "timestamps",
};
static PyObject *parameter_names[NA_ARGS];
static PyObject *known_colors; /* name: number, or None if it is no colour. Only ever grows. */

static int initialise(void)
{
    const char *disable = getenv("NVTX_DISABLE");
    na_manual_disabled = disable != NULL && disable[0] != '\0';
    for (int i = 0; i < NA_ARGS; i++) {
        parameter_names[i] = PyUnicode_InternFromString(parameter_spellings[i]);
        if (parameter_names[i] == NULL)
            return -1;
    }
    known_colors = PyDict_New();
    if (known_colors == NULL)
        return -1;
    na_warning_class = PyErr_NewExceptionWithDoc(
        "nvtxauto._lib.lib.NvtxWarning", "An annotation has a value that cannot be recorded.",
        PyExc_UserWarning, NULL);
    return na_warning_class ? 0 : -1;
}

int na_arguments_add(PyObject *module)
{
    if (na_warning_class == NULL && initialise() < 0)
        return -1;
    return PyModule_AddObjectRef(module, "NvtxWarning", na_warning_class);
}

/* Returns NA_ARGS for a keyword that the function does not take. */
static int find_parameter(const na_signature *signature, PyObject *keyword)
{
    for (int i = 0; i < signature->count; i++)
        if (parameter_names[signature->parameters[i]] == keyword)
            return signature->parameters[i];
    for (int i = 0; i < signature->count; i++)
        if (PyUnicode_Compare(parameter_names[signature->parameters[i]], keyword) == 0)
            return signature->parameters[i];
    return NA_ARGS;
}

static int refuse_argument(const na_signature *signature, const char *problem, PyObject *name)
{
    PyErr_Format(PyExc_TypeError, "%s() %s argument '%U'", signature->function, problem, name);
    return -1;
}

int na_arguments_parse(const na_signature *signature, PyObject *const *values, Py_ssize_t count,
                       PyObject *keywords, na_arguments *out)
{
    *out = (na_arguments){0};
    if (count > signature->positional) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional argument%s (%zd given)",
                     signature->function, signature->positional,
                     signature->positional == 1 ? "" : "s", count);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        out->given[signature->parameters[i]] = values[i];
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        int parameter = find_parameter(signature, keyword);
        if (parameter == NA_ARGS)
            return refuse_argument(signature, "got an unexpected keyword", keyword);
        if (out->given[parameter] != NULL)
            return refuse_argument(signature, "got multiple values for", keyword);
        out->given[parameter] = values[count + i];
    }
    for (int i = 0; i < signature->required; i++)
        if (out->given[signature->parameters[i]] == NULL)
            return refuse_argument(signature, "is missing its",
                                   parameter_names[signature->parameters[i]]);
    return 0;
}

int na_parse_text(PyObject *argument, PyObject **out)
{
    *out = NULL;
    if (na_is_absent(argument))
        return 0;
    if (PyUnicode_CheckExact(argument)) {
        *out = Py_NewRef(argument);
    } else if (PyBytes_Check(argument)) {
        *out = PyUnicode_DecodeUTF8(PyBytes_AS_STRING(argument), PyBytes_GET_SIZE(argument),
                                    "backslashreplace");
    } else {
        /* A member of a str enum gives its value, which str() would not. */
        PyObject *text = PyUnicode_Check(argument) ? Py_NewRef(argument) : PyObject_Str(argument);
        *out = text ? PyUnicode_FromObject(text) : NULL;
        Py_XDECREF(text);
    }
    return *out ? 0 : -1;
}

PyObject *na_encode_text(PyObject *text)
{
    return PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
}

/* Returns a new reference to a number, or to None for what is no colour. */
static PyObject *look_up_color(PyObject *color)
{
    bool is_name = PyUnicode_CheckExact(color);
    PyObject *number = is_name ? PyDict_GetItemWithError(known_colors, color) : NULL;
    if (number != NULL)
        return Py_NewRef(number);
    number = na_call_helper(NA_HELPER_FIND_COLOR, &color, 1);
    if (number == NULL && na_error_may_be_ignored()) {
        PyErr_Clear(); /* late in shutdown, when no module can be had */
        return PyLong_FromLong(NA_DEFAULT_COLOR);
    }
    if (number != NULL && is_name && PyDict_Size(known_colors) < MOST_COLORS &&
        PyDict_SetDefault(known_colors, color, number) == NULL)
        Py_CLEAR(number);
    return number;
}

static int warn_of_color(PyObject *color)
{
    const char *remedy = "the range is blue. Give a CSS name, '#RRGGBB' or an ARGB integer";
    if (PyUnicode_CheckExact(color))
        return PyErr_WarnFormat(na_warning_class, 1, "unknown color %.80R: %s", color, remedy);
    return PyErr_WarnFormat(na_warning_class, 1, "this %s is not a color: %s",
                            Py_TYPE(color)->tp_name, remedy);
}

int na_parse_color(PyObject *argument, uint32_t *out)
{
    *out = NA_DEFAULT_COLOR;
    if (na_is_absent(argument))
        return 0;
    PyObject *number = PyLong_Check(argument) ? Py_NewRef(argument) : look_up_color(argument);
    if (number == NULL)
        return -1;
    bool is_known = number != Py_None;
    if (is_known)
        *out = (uint32_t)PyLong_AsUnsignedLongMask(number);
    Py_DECREF(number);
    return is_known ? 0 : warn_of_color(argument);
}

/* By name, since NumPy may not be loaded. */
static bool has_base(PyObject *object, const char *type_name)
{
    for (PyTypeObject *type = Py_TYPE(object); type != NULL; type = type->tp_base)
        if (strcmp(type->tp_name, type_name) == 0)
            return true;
    return false;
}

int na_parse_category(PyObject *argument, PyObject **name, uint32_t *number)
{
    *name = NULL;
    *number = 0;
    if (na_is_absent(argument))
        return 0;
    if (PyUnicode_Check(argument) || PyBytes_Check(argument))
        return na_parse_text(argument, name);
    if (PyLong_Check(argument) || has_base(argument, "numpy.integer")) {
        int overflow = 0;
        long long value = PyLong_AsLongLongAndOverflow(argument, &overflow);
        if (value >= 0 && value <= UINT32_MAX) {
            *number = (uint32_t)value;
            return 0;
        }
        PyErr_Clear();
    }
    return PyErr_WarnFormat(na_warning_class, 1,
                            "this %s is not a category, so the range has none. Give a name, or a "
                            "number from 0 to 4294967295",
                            Py_TYPE(argument)->tp_name);
}

/* Goes by type alone: asking a tensor for its value would wait for the GPU. */
int na_parse_payload(PyObject *argument, PyObject **out)
{
    *out = NULL;
    if (na_is_absent(argument))
        return 0;
    if (PyLong_Check(argument) || PyFloat_Check(argument) || PyList_Check(argument) ||
        PyTuple_Check(argument) || PyRange_Check(argument) || PyBytes_Check(argument) ||
        has_base(argument, "numpy.ndarray"))
        *out = Py_NewRef(argument);
    else if (has_base(argument, "numpy.integer") && PyIndex_Check(argument))
        *out = PyNumber_Index(argument);
    else if (has_base(argument, "numpy.floating"))
        *out = PyNumber_Float(argument);
    else
        return PyErr_WarnFormat(na_warning_class, 1,
                                "a payload of type %s is left out. Give an int, a float, a NumPy "
                                "array, a list, a tuple, a range or bytes",
                                Py_TYPE(argument)->tp_name);
    return *out ? 0 : -1;
}
