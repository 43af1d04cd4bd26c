#include "hook/manual/domain.h"

#include "hook/manual/attributes.h"
#include "hook/manual/ranges.h"
#include "support/os/clock.h"

typedef struct {
    PyObject ob_base;
    na_handle *handle;
} domain_object;

static PyObject *shared_domains; /* DomainHandle: Domain. Only ever grows. */

static na_handle *handle_of(PyObject *self)
{
    return ((domain_object *)self)->handle;
}

static PyObject *domain_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(kwargs))
{
    domain_object *self = (domain_object *)type->tp_alloc(type, 0);
    if (self != NULL)
        self->handle = na_handle_find(NULL);
    return (PyObject *)self;
}

static int domain_init(PyObject *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"name", NULL};
    PyObject *name = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:Domain", names, &name))
        return -1;
    na_handle *handle = na_handle_parse(name);
    if (handle == NULL)
        return -1;
    ((domain_object *)self)->handle = handle;
    return 0;
}

static PyObject *domain_name(PyObject *self, void *Py_UNUSED(closure))
{
    PyObject *name = handle_of(self)->name;
    return Py_NewRef(name ? name : Py_None);
}

static PyObject *domain_handle(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef((PyObject *)handle_of(self));
}

static PyObject *domain_categories(PyObject *self, void *Py_UNUSED(closure))
{
    return PyDict_Copy(handle_of(self)->names);
}

static PyObject *domain_reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("O(N)", Py_TYPE(self), domain_name(self, NULL));
}

static PyObject *domain_repr(PyObject *self)
{
    PyObject *name = handle_of(self)->name;
    return PyUnicode_FromFormat("Domain(%R)", name ? name : Py_None);
}

/* For a method whose one argument is text. Returns a new reference: "" for None. */
static PyObject *parse_only_text(const na_signature *signature, PyObject *const *values,
                                 Py_ssize_t count, PyObject *keywords)
{
    na_arguments arguments;
    PyObject *text = NULL;
    if (na_arguments_parse(signature, values, count, keywords, &arguments) < 0 ||
        na_parse_text(arguments.given[signature->parameters[0]], &text) < 0)
        return NULL;
    return text ? text : PyUnicode_New(0, 0);
}

static PyObject *domain_get_registered_string(PyObject *self, PyObject *const *values,
                                              Py_ssize_t count, PyObject *keywords)
{
    static const na_signature signature = {"get_registered_string", 1, 1, 1, {NA_ARG_STRING}};
    PyObject *text = parse_only_text(&signature, values, count, keywords);
    na_message *message = text ? na_message_find(handle_of(self), text) : NULL;
    Py_XDECREF(text);
    return (PyObject *)message;
}

static PyObject *domain_get_category_id(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                        PyObject *keywords)
{
    static const na_signature signature = {"get_category_id", 1, 1, 1, {NA_ARG_NAME}};
    PyObject *name = parse_only_text(&signature, values, count, keywords);
    uint32_t number = name ? na_category_number(handle_of(self), name) : 0;
    Py_XDECREF(name);
    return number ? PyLong_FromUnsignedLong(number) : NULL;
}

static PyObject *domain_get_event_attributes(PyObject *self, PyObject *const *values,
                                             Py_ssize_t count, PyObject *keywords)
{
    static const na_signature signature = {"get_event_attributes", 4, 4, 0, {NA_EVENT_PARAMETERS}};
    na_arguments arguments;
    if (na_arguments_parse(&signature, values, count, keywords, &arguments) < 0)
        return NULL;
    return na_attributes_parse(handle_of(self), &arguments);
}

/* Stores the event that a method's arguments stand for, which the caller releases. Keywords
 * change the attributes, if there are any. */
static int parse_event(PyObject *self, const char *method, PyObject *const *values,
                       Py_ssize_t count, PyObject *keywords, na_manual_event *out)
{
    if (count == 1 && keywords == NULL && Py_IS_TYPE(values[0], &na_attributes_type)) {
        na_attributes_read(values[0], out);
        return 0;
    }
    na_signature signature = {method, 5, 1, 0, {NA_ARG_ATTRIBUTES, NA_EVENT_PARAMETERS}};
    na_arguments arguments;
    if (na_arguments_parse(&signature, values, count, keywords, &arguments) < 0)
        return -1;
    PyObject *attributes = arguments.given[NA_ARG_ATTRIBUTES];
    if (na_is_absent(attributes))
        return na_event_parse(&arguments, out);
    if (!Py_IS_TYPE(attributes, &na_attributes_type)) {
        PyErr_Format(PyExc_TypeError,
                     "Domain.%s() takes EventAttributes by position, not %s: name the message, "
                     "as in %s(message=\"step\")",
                     method, Py_TYPE(attributes)->tp_name, method);
        return -1;
    }
    if (na_attributes_update(attributes, handle_of(self), &arguments) < 0)
        return -1;
    na_attributes_read(attributes, out);
    return 0;
}

static PyObject *domain_set_event_attributes(PyObject *self, PyObject *const *values,
                                             Py_ssize_t count, PyObject *keywords)
{
    na_manual_event event;
    if (parse_event(self, "set_event_attributes", values, count, keywords, &event) < 0)
        return NULL;
    na_event_release(&event);
    Py_RETURN_NONE;
}

static PyObject *domain_mark(PyObject *self, PyObject *const *values, Py_ssize_t count,
                             PyObject *keywords)
{
    na_manual_event event;
    if (parse_event(self, "mark", values, count, keywords, &event) < 0)
        return NULL;
    int status = na_ranges_matter() ? na_send_mark(handle_of(self), &event) : 0;
    na_event_release(&event);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *domain_push_range(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                   PyObject *keywords)
{
    na_manual_event event;
    if (parse_event(self, "push_range", values, count, keywords, &event) < 0)
        return NULL;
    int status = na_ranges_matter() ? na_send_push(handle_of(self), &event, false) : 0;
    na_event_release(&event);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *domain_pop_range(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    if (na_ranges_matter())
        na_send_pop(handle_of(self), NA_POP_OWN_OR_FOREIGN);
    Py_RETURN_NONE;
}

static PyObject *domain_start_range(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                    PyObject *keywords)
{
    na_manual_event event;
    na_span span = {0};
    if (parse_event(self, "start_range", values, count, keywords, &event) < 0)
        return NULL;
    int status = na_ranges_matter() ? na_send_start(handle_of(self), &event, &span) : 0;
    na_event_release(&event);
    return status < 0 ? NULL : na_span_to_number(span);
}

static PyObject *domain_end_range(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                  PyObject *keywords)
{
    static const na_signature signature = {"end_range", 1, 1, 1, {NA_ARG_RANGE_ID}};
    na_arguments arguments;
    na_span span;
    if (na_arguments_parse(&signature, values, count, keywords, &arguments) < 0 ||
        na_span_from_number(arguments.given[NA_ARG_RANGE_ID], &span) < 0)
        return NULL;
    na_send_end(handle_of(self), span);
    Py_RETURN_NONE;
}

static PyObject *domain_get_counter(PyObject *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"name",      "dtype",       "description", "scope",
                            "semantics", "time_domain", NULL};
    PyObject *given[] = {self, NULL, NULL, Py_None, Py_None, Py_None, Py_None};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|$OOOO:get_counter", names, &given[1],
                                     &given[2], &given[3], &given[4], &given[5], &given[6]))
        return NULL;
    return na_call_helper(NA_HELPER_GET_COUNTER, given, NA_COUNT(given));
}

/* With no tool, or one that has no clock, it reads the recorder's: a batch may be submitted later.
 */
static PyObject *domain_get_timestamp(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing))
{
    int64_t time = na_tool_is_listening() ? na_tool.nvtx.timestamp() : 0;
    return PyLong_FromLongLong(time > 0 ? time : (int64_t)na_clock_ticks());
}

#define EVENT_KEYWORDS "*, message=None, color=None, category=None, payload=None)\n--\n\n"

static PyMethodDef domain_methods[] = {
    {"get_registered_string", NA_METHOD(domain_get_registered_string), NA_WITH_KEYWORDS,
     "get_registered_string($self, string)\n--\n\nReturn this domain's record of a message."},
    {"get_category_id", NA_METHOD(domain_get_category_id), NA_WITH_KEYWORDS,
     "get_category_id($self, name)\n--\n\nReturn a category's number. They count from 1."},
    {"get_event_attributes", NA_METHOD(domain_get_event_attributes), NA_WITH_KEYWORDS,
     "get_event_attributes($self, message=None, color=None, category=None, payload=None)\n--\n\n"
     "Return attributes that any number of marks and ranges can use."},
    {"set_event_attributes", NA_METHOD(domain_set_event_attributes), NA_WITH_KEYWORDS,
     "set_event_attributes($self, attributes, " EVENT_KEYWORDS
     "Change the attributes that are given, and keep the others."},
    {"mark", NA_METHOD(domain_mark), NA_WITH_KEYWORDS,
     "mark($self, attributes=None, " EVENT_KEYWORDS
     "Record a moment. Keywords change `attributes` if it is given."},
    {"push_range", NA_METHOD(domain_push_range), NA_WITH_KEYWORDS,
     "push_range($self, attributes=None, " EVENT_KEYWORDS
     "Begin a range that pop_range ends. Keywords change `attributes` if it is given."},
    {"pop_range", domain_pop_range, METH_NOARGS,
     "pop_range($self)\n--\n\nEnd the range that this thread pushed last in this domain."},
    {"start_range", NA_METHOD(domain_start_range), NA_WITH_KEYWORDS,
     "start_range($self, attributes=None, " EVENT_KEYWORDS
     "Begin a range and return the number that end_range takes."},
    {"end_range", NA_METHOD(domain_end_range), NA_WITH_KEYWORDS,
     "end_range($self, range_id)\n--\n\nEnd a range of start_range, from any thread."},
    {"get_counter", NA_METHOD(domain_get_counter), METH_VARARGS | METH_KEYWORDS,
     "get_counter($self, name, dtype, *, description=None, scope=None, semantics=None, "
     "time_domain=None)\n--\n\n"
     "Return the one Counter with these arguments. `dtype` is int, float or a NumPy dtype."},
    {"get_timestamp", domain_get_timestamp, METH_NOARGS,
     "get_timestamp($self)\n--\n\nReturn the time, in the units that Counter.batch_submit takes."},
    {"__reduce__", domain_reduce, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject domain_type = {
    NA_STATIC_TYPE,
    .tp_name = "nvtxauto.Domain",
    .tp_doc = "Domain(name=None)\n--\n\n"
              "A namespace for annotations, usually one per library. It can be made before a tool "
              "listens.",
    .tp_basicsize = sizeof(domain_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = domain_new,
    .tp_init = domain_init,
    .tp_repr = domain_repr,
    .tp_methods = domain_methods,
    .tp_getset = (PyGetSetDef[]){{.name = "name", .get = domain_name},
                                 {.name = "handle", .get = domain_handle},
                                 {.name = "categories", .get = domain_categories},
                                 {0}},
};

PyObject *na_domain_shared(na_handle *handle)
{
    PyObject *found = PyDict_GetItemWithError(shared_domains, (PyObject *)handle);
    if (found != NULL)
        return Py_NewRef(found);
    domain_object *fresh = (domain_object *)PyType_GenericAlloc(&domain_type, 0);
    if (fresh == NULL)
        return NULL;
    fresh->handle = handle;
    found = Py_XNewRef(PyDict_SetDefault(shared_domains, (PyObject *)handle, (PyObject *)fresh));
    Py_DECREF(fresh);
    return found;
}

int na_domain_add(PyObject *module)
{
    if (shared_domains == NULL)
        shared_domains = PyDict_New();
    return shared_domains ? PyModule_AddType(module, &domain_type) : -1;
}
