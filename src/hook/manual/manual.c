#include "hook/manual/manual.h"

#include "hook/manual/annotate.h"
#include "hook/manual/attributes.h"
#include "hook/manual/definitions.h"
#include "hook/manual/domain.h"
#include "hook/manual/ranges.h"
#include "hook/manual/sampler.h"
#include "hook/manual/shortcut.h"

/* Stores an event, which the caller releases, and returns its domain. NULL with an exception. */
static na_handle *parse_event(const char *function, PyObject *const *values, Py_ssize_t count,
                              PyObject *keywords, na_manual_event *out)
{
    na_signature signature = {function, 5, 5, 0, NA_ANNOTATION_PARAMETERS};
    na_arguments arguments;
    if (na_arguments_parse(&signature, values, count, keywords, &arguments) < 0)
        return NULL;
    if (na_manual_disabled)
        arguments = (na_arguments){0};
    na_handle *domain = na_handle_parse(arguments.given[NA_ARG_DOMAIN]);
    return domain != NULL && na_event_parse(&arguments, out) == 0 ? domain : NULL;
}

/* For a function whose one argument names a domain. */
static na_handle *parse_domain(const na_signature *signature, PyObject *const *values,
                               Py_ssize_t count, PyObject *keywords)
{
    na_arguments arguments;
    if (na_arguments_parse(signature, values, count, keywords, &arguments) < 0)
        return NULL;
    return na_handle_parse(arguments.given[signature->parameters[0]]);
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                      PyObject *keywords)
{
    na_manual_event event;
    na_handle *domain = parse_event("mark", values, count, keywords, &event);
    if (domain == NULL)
        return NULL;
    int status = na_ranges_matter() ? na_send_mark(domain, &event) : 0;
    na_event_release(&event);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *push_range(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                            PyObject *keywords)
{
    na_manual_event event;
    na_handle *domain = parse_event("push_range", values, count, keywords, &event);
    if (domain == NULL)
        return NULL;
    int status = na_ranges_matter() ? na_send_push(domain, &event, false) : 0;
    na_event_release(&event);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *pop_range(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                           PyObject *keywords)
{
    static const na_signature signature = {"pop_range", 1, 1, 0, {NA_ARG_DOMAIN}};
    na_handle *domain = parse_domain(&signature, values, count, keywords);
    if (domain == NULL)
        return NULL;
    if (na_ranges_matter())
        na_send_pop(domain, NA_POP_OWN_OR_FOREIGN);
    Py_RETURN_NONE;
}

static PyObject *start_range(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                             PyObject *keywords)
{
    na_manual_event event;
    na_span span = {0};
    na_handle *domain = parse_event("start_range", values, count, keywords, &event);
    if (domain == NULL)
        return NULL;
    int status = na_ranges_matter() ? na_send_start(domain, &event, &span) : 0;
    na_event_release(&event);
    if (status < 0)
        return NULL;
    if (span.tool == 0)
        Py_RETURN_NONE;
    PyObject *number = na_span_to_number(span);
    PyObject *range_id = number ? PyTuple_Pack(2, number, domain) : NULL;
    Py_XDECREF(number);
    return range_id;
}

static PyObject *end_range(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                           PyObject *keywords)
{
    static const na_signature signature = {"end_range", 1, 1, 1, {NA_ARG_RANGE_ID}};
    na_arguments arguments;
    if (na_arguments_parse(&signature, values, count, keywords, &arguments) < 0)
        return NULL;
    PyObject *range_id = arguments.given[NA_ARG_RANGE_ID];
    if (range_id == Py_None || na_manual_disabled)
        Py_RETURN_NONE;
    if (!PyTuple_Check(range_id) || PyTuple_GET_SIZE(range_id) != 2 ||
        !Py_IS_TYPE(PyTuple_GET_ITEM(range_id, 1), &na_handle_type))
        return PyErr_Format(PyExc_TypeError,
                            "end_range() takes what start_range() returned, not this %s. A range "
                            "of Domain.start_range() ends with Domain.end_range()",
                            Py_TYPE(range_id)->tp_name);
    na_span span;
    if (na_span_from_number(PyTuple_GET_ITEM(range_id, 0), &span) < 0)
        return NULL;
    na_send_end((na_handle *)PyTuple_GET_ITEM(range_id, 1), span);
    Py_RETURN_NONE;
}

static PyObject *get_domain(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count,
                            PyObject *keywords)
{
    static const na_signature signature = {"get_domain", 1, 1, 0, {NA_ARG_NAME}};
    if (count == 1 && keywords == NULL && Py_IS_TYPE(values[0], &na_handle_type))
        return na_domain_shared((na_handle *)values[0]);
    na_handle *domain = parse_domain(&signature, values, count, keywords);
    return domain ? na_domain_shared(domain) : NULL;
}

static PyObject *enabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(!na_manual_disabled);
}

#define AFTER_COLOR "domain=None, category=None, payload=None)\n--\n\n"

static PyMethodDef functions[] = {
    {"mark", NA_METHOD(mark), NA_WITH_KEYWORDS,
     "mark($module, message=None, color='blue', " AFTER_COLOR "Record a moment."},
    {"push_range", NA_METHOD(push_range), NA_WITH_KEYWORDS,
     "push_range($module, message=None, color='blue', " AFTER_COLOR
     "Begin a range that pop_range ends, on the same thread."},
    {"pop_range", NA_METHOD(pop_range), NA_WITH_KEYWORDS,
     "pop_range($module, domain=None)\n--\n\n"
     "End the range that this thread pushed last in `domain`."},
    {"start_range", NA_METHOD(start_range), NA_WITH_KEYWORDS,
     "start_range($module, message=None, color=None, " AFTER_COLOR
     "Begin a range that may overlap others, and return what end_range takes."},
    {"end_range", NA_METHOD(end_range), NA_WITH_KEYWORDS,
     "end_range($module, range_id)\n--\n\nEnd a range of start_range, from any thread."},
    {"get_domain", NA_METHOD(get_domain), NA_WITH_KEYWORDS,
     "get_domain($module, name=None)\n--\n\nReturn the one Domain of this name."},
    {"enabled", enabled, METH_NOARGS,
     "enabled($module)\n--\n\nReturn False if NVTX_DISABLE was set at import, else True."},
    {0},
};

int na_manual_add(PyObject *module)
{
    if (na_helpers_add(module) < 0 || na_arguments_add(module) < 0 || na_registry_add(module) < 0 ||
        na_attributes_add(module) < 0 || na_domain_add(module) < 0 || na_annotate_add(module) < 0 ||
        na_shortcut_add(module) < 0 || na_definitions_init() < 0 || na_sampler_add(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
