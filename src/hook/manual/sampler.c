#include "hook/manual/sampler.h"

#include "hook/manual/arguments.h"
#include "hook/manual/definitions.h"

#include <nvtx3/nvToolsExtSemanticsTime.h>

/* In bytes of values and timestamps. nsys drops a call that has 66 kB without a word. */
enum {
    LARGEST_BATCH = 24 << 10
};

typedef struct {
    PyObject ob_base;
    na_handle *domain;
    PyObject *name, *description; /* bytes; the description may be None */
    PyObject *schema, *scope;     /* as na_definition_introduce takes them */
    PyObject *semantics;
    uint64_t time_domain;
    uint64_t predefined_type; /* 0 if the schema is a tuple */
    _Atomic uint32_t tool;    /* the na_tool.handles that `id` holds for */
    _Atomic uint64_t id;      /* 0 if that tool takes no such counter */
    _Atomic bool has_warned;
    _Atomic bool was_missed; /* no tool got its last sample */
} sampler;

NA_COLD static int register_counter(sampler *self)
{
    uint32_t tool = na_tool.handles;
    nvtxSemanticsCounter_t semantics;
    nvtxSemanticsTime_t time = {
        .header = {.structSize = sizeof time,
                   .semanticId = NVTX_SEMANTIC_ID_TIME_V1,
                   .version = NVTX_TIME_SEMANTIC_VERSION},
        .timeDomainId = self->time_domain,
    };
    nvtxCounterAttr_t counter = {
        .structSize = sizeof counter,
        .name = PyBytes_AS_STRING(self->name),
        .description =
            PyBytes_Check(self->description) ? PyBytes_AS_STRING(self->description) : NULL,
        .semantics = &time.header,
    };
    if (na_semantics_parse(self->semantics, &semantics, &time.header.next) < 0 ||
        na_definition_introduce(self->domain, self->schema, false, &counter.schemaId) < 0 ||
        na_definition_introduce(self->domain, self->scope, false, &counter.scopeId) < 0)
        return -1;
    nvtxDomainHandle_t domain = na_handle_introduce(self->domain);
    Py_BEGIN_CRITICAL_SECTION(self);
    if (self->tool != tool && na_tool.handles == tool) {
        self->id =
            counter.schemaId ? na_valid_id(na_tool.nvtx.register_counter(domain, &counter)) : 0;
        self->tool = tool;
    }
    Py_END_CRITICAL_SECTION();
    return 0;
}

/* Returns 1 if a tool takes this counter's samples, under `self->id`; 0 if none does; or -1 with
 * an exception. The answer holds until Python code runs, which may change the tool. */
NA_INLINE int is_wanted(sampler *self)
{
    if (!na_tool_is_listening())
        return 0;
    int wanted = na_category_admit(self->domain, 0);
    if (wanted <= 0)
        return wanted;
    if (NA_UNLIKELY(self->tool != na_tool.handles) && register_counter(self) < 0)
        return -1;
    return self->tool == na_tool.handles && self->id != 0;
}

/* Turns the pending exception into the counter's one warning. Returns 0, or -1 for an exception
 * that the program must see, such as KeyboardInterrupt. */
NA_COLD static int leave_out(sampler *self)
{
    if (!na_error_may_be_ignored())
        return -1;
    if (atomic_exchange(&self->has_warned, true)) {
        PyErr_Clear();
        return 0;
    }
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    const char *format = "the counter '%s' leaves out samples that do not fit it: %S%s";
    const char *name = PyBytes_AS_STRING(self->name);
    int status = PyErr_WarnFormat(na_warning_class, 1, format, name, error, "");
    if (status < 0 && na_error_may_be_ignored()) { /* warnings are errors here */
        PyErr_Clear();
        PySys_FormatStderr(format, name, error, "\n");
        status = 0;
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return status;
}

/* Has the Counter make bytes of one sample, or with `timestamps` a pair of bytes of a batch.
 * Neither that method nor its callees become ranges. */
static PyObject *pack(sampler *self, PyObject *values, PyObject *timestamps)
{
    PyThreadState *thread = PyThreadState_Get();
    na_hide_from_profilers(thread, true);
    PyObject *packed =
        timestamps ? PyObject_CallMethod((PyObject *)self, "_pack_batch", "OO", values, timestamps)
                   : PyObject_CallMethod((PyObject *)self, "_pack_sample", "(O)", values);
    na_hide_from_profilers(thread, false);
    return packed;
}

/* Each `send` reads values, and asks is_wanted again if that may have run Python code. */

static int send_integer(sampler *self, PyObject *value)
{
    bool is_plain = PyLong_Check(value) || !PyNumber_Check(value);
    PyObject *whole = is_plain ? Py_NewRef(value) : PyNumber_Long(value);
    int64_t number = whole ? PyLong_AsLongLong(whole) : -1;
    Py_XDECREF(whole);
    if (number == -1 && PyErr_Occurred())
        return -1;
    int status = is_plain ? 1 : is_wanted(self);
    if (status > 0)
        na_tool.nvtx.sample_int64(na_handle_introduce(self->domain), self->id, number);
    return status;
}

static int send_float(sampler *self, PyObject *value)
{
    double number = PyFloat_AsDouble(value);
    if (number == -1.0 && PyErr_Occurred())
        return -1;
    int status = PyFloat_CheckExact(value) ? 1 : is_wanted(self);
    if (status > 0)
        na_tool.nvtx.sample_float64(na_handle_introduce(self->domain), self->id, number);
    return status;
}

static int send_sample(sampler *self, PyObject *const *given)
{
    PyObject *value = given[0];
    if (self->predefined_type == NVTX_PAYLOAD_ENTRY_TYPE_INT64)
        return send_integer(self, value);
    if (self->predefined_type == NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64)
        return send_float(self, value);
    const char *data = NULL;
    Py_ssize_t size = 0;
    PyObject *packed = pack(self, value, NULL);
    int status = packed && PyArg_Parse(packed, "y#", &data, &size) ? is_wanted(self) : -1;
    if (status > 0)
        na_tool.nvtx.sample(na_handle_introduce(self->domain), self->id, data, (size_t)size);
    Py_XDECREF(packed);
    return status;
}

static int send_no_value(sampler *self, PyObject *const *given)
{
    PyObject *number = PyObject_GetAttrString(given[0], "_value_");
    long reason = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    if (reason < 0 || reason > NVTX_COUNTER_SAMPLE_UNAVAILABLE) {
        PyErr_SetString(PyExc_TypeError, "sample_no_value() takes a CounterNoValueReason");
        return -1;
    }
    /* The tool would repeat an older value, such as the last one of an earlier capture. */
    if (reason == NVTX_COUNTER_SAMPLE_UNCHANGED && self->was_missed)
        reason = NVTX_COUNTER_SAMPLE_UNAVAILABLE;
    int status = is_wanted(self);
    if (status > 0)
        na_tool.nvtx.sample_no_value(na_handle_introduce(self->domain), self->id, (uint8_t)reason);
    return status;
}

static void submit_in_parts(sampler *self, const char *values, size_t values_size,
                            const int64_t *times, size_t count)
{
    size_t size = count ? values_size / count : 0;
    size_t most = Py_MAX(LARGEST_BATCH / (size + sizeof *times), 1);
    for (size_t first = 0; first < count; first += most) {
        size_t part = Py_MIN(count - first, most);
        nvtxCounterBatch_t batch = {
            .counterId = self->id,
            .counters = values + first * size,
            .countersSize = part * size,
            .timestamps = times + first,
            .timestampsSize = part * sizeof *times,
        };
        na_tool.nvtx.submit_samples(na_handle_introduce(self->domain), &batch);
    }
}

static int send_batch(sampler *self, PyObject *const *given)
{
    const char *values = NULL, *times = NULL;
    Py_ssize_t values_size = 0, times_size = 0;
    PyObject *packed = pack(self, given[0], given[1]);
    int status = -1;
    if (packed && PyArg_Parse(packed, "(y#y#)", &values, &values_size, &times, &times_size))
        status = is_wanted(self);
    if (status > 0)
        submit_in_parts(self, values, (size_t)values_size, (const void *)times,
                        (size_t)times_size / sizeof(int64_t));
    Py_XDECREF(packed);
    return status;
}

/* A method: checks the arguments' names, and has `send` read their values if a tool wants them. */
NA_INLINE PyObject *call(int (*send)(sampler *, PyObject *const *), const na_signature *signature,
                         PyObject *object, PyObject *const *values, Py_ssize_t count,
                         PyObject *keywords)
{
    na_arguments arguments;
    if (NA_UNLIKELY(count != signature->count || keywords != NULL)) {
        if (na_arguments_parse(signature, values, count, keywords, &arguments) < 0)
            return NULL;
        values = &arguments.given[signature->parameters[0]];
    }
    sampler *self = (sampler *)object;
    int status = is_wanted(self);
    if (status > 0)
        status = send(self, values);
    atomic_store_explicit(&self->was_missed, status <= 0, memory_order_relaxed);
    return status < 0 && leave_out(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *sample(PyObject *self, PyObject *const *values, Py_ssize_t count,
                        PyObject *keywords)
{
    static const na_signature signature = {"sample", 1, 1, 1, {NA_ARG_VALUE}};
    return call(send_sample, &signature, self, values, count, keywords);
}

static PyObject *sample_no_value(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                 PyObject *keywords)
{
    static const na_signature signature = {"sample_no_value", 1, 1, 1, {NA_ARG_REASON}};
    return call(send_no_value, &signature, self, values, count, keywords);
}

static PyObject *batch_submit(PyObject *self, PyObject *const *values, Py_ssize_t count,
                              PyObject *keywords)
{
    static const na_signature signature = {
        "batch_submit", 2, 2, 2, {NA_ARG_VALUES, NA_ARG_TIMESTAMPS}};
    return call(send_batch, &signature, self, values, count, keywords);
}

static PyObject *introduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return is_wanted((sampler *)self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *sampler_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    PyObject *domain, *name, *description, *schema, *scope, *semantics;
    unsigned long long time_domain = 0;
    if (!PyArg_ParseTuple(args, "O!SOOOOK:Sampler", &na_handle_type, &domain, &name, &description,
                          &schema, &scope, &semantics, &time_domain))
        return NULL;
    sampler *self = (sampler *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    self->domain = (na_handle *)domain;
    self->name = Py_NewRef(name);
    self->description = Py_NewRef(description);
    self->schema = Py_NewRef(schema);
    self->scope = Py_NewRef(scope);
    self->semantics = Py_NewRef(semantics);
    self->time_domain = time_domain;
    self->predefined_type = PyLong_Check(schema) ? PyLong_AsUnsignedLongLongMask(schema) : 0;
    return (PyObject *)self;
}

static void sampler_dealloc(PyObject *object)
{
    sampler *self = (sampler *)object;
    Py_DECREF(self->name);
    Py_DECREF(self->description);
    Py_DECREF(self->schema);
    Py_DECREF(self->scope);
    Py_DECREF(self->semantics);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *init_subclass(PyObject *subclass, PyObject *nothing);

static PyMethodDef sampler_methods[] = {
    {"sample", NA_METHOD(sample), NA_WITH_KEYWORDS,
     "sample($self, value)\n--\n\nRecord the counter's value at this moment."},
    {"sample_no_value", NA_METHOD(sample_no_value), NA_WITH_KEYWORDS,
     "sample_no_value($self, reason)\n--\n\n"
     "Record that the value is zero, unchanged or unavailable: a CounterNoValueReason."},
    {"batch_submit", NA_METHOD(batch_submit), NA_WITH_KEYWORDS,
     "batch_submit($self, values, timestamps)\n--\n\n"
     "Record earlier values, each with its time from Domain.get_timestamp."},
    {"_introduce", introduce, METH_NOARGS, NULL},
    {"__init_subclass__", init_subclass, METH_NOARGS | METH_CLASS, NULL},
    {0},
};

/* The interpreter's quick way to call a C method needs an object of exactly the method's class. So
 * each subclass gets a `sample` of its own, which saves half of what a call costs. */
static PyObject *init_subclass(PyObject *subclass, PyObject *Py_UNUSED(nothing))
{
    PyObject *method = PyDescr_NewMethod((PyTypeObject *)subclass, &sampler_methods[0]);
    int status = method ? PyObject_SetAttrString(subclass, "sample", method) : -1;
    Py_XDECREF(method);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyTypeObject sampler_type = {
    NA_STATIC_TYPE,
    .tp_name = "nvtxauto._native._hook.Sampler",
    .tp_basicsize = sizeof(sampler),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = sampler_new,
    .tp_dealloc = sampler_dealloc,
    .tp_methods = sampler_methods,
};

int na_sampler_add(PyObject *module)
{
    return PyModule_AddType(module, &sampler_type);
}
