#include "hook/manual/definitions.h"

enum {
    MOST_DEFINITIONS = 4096 /* each length of text in a payload is a schema of its own */
};

static PyObject *ids; /* (na_tool.handles, domain, definition): id. Only ever grows. */

int na_definitions_init(void)
{
    if (ids == NULL)
        ids = PyDict_New();
    return ids ? 0 : -1;
}

int na_semantics_parse(PyObject *semantics, nvtxSemanticsCounter_t *storage,
                       const nvtxSemanticsHeader_t **out)
{
    *out = NULL;
    if (semantics == Py_None)
        return 0;
    unsigned long long flags = 0, numerator = 0, denominator = 0, least = 0, most = 0;
    long long limit_type = 0;
    const char *unit = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_Parse(semantics, "(Kz#KKLKK)", &flags, &unit, &length, &numerator, &denominator,
                     &limit_type, &least, &most))
        return -1;
    *storage = (nvtxSemanticsCounter_t){
        .header = {.structSize = sizeof *storage,
                   .semanticId = NVTX_SEMANTIC_ID_COUNTERS_V1,
                   .version = NVTX_COUNTER_SEMANTIC_VERSION},
        .flags = flags,
        .unit = unit,
        .unitScaleNumerator = numerator,
        .unitScaleDenominator = denominator,
        .limitType = limit_type,
        .min.u64 = least,
        .max.u64 = most,
    };
    *out = &storage->header;
    return 0;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the dtype, which Python has walked before */

static int parse_entry(na_handle *domain, PyObject *fields, nvtxPayloadSchemaEntry_t *entry,
                       nvtxSemanticsCounter_t *storage)
{
    unsigned long long flags = 0, detail = 0, offset = 0;
    PyObject *type = NULL, *semantics = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_Parse(fields, "(KOz#KKO)", &flags, &type, &entry->name, &length, &detail, &offset,
                     &semantics) ||
        na_semantics_parse(semantics, storage, &entry->semantics) < 0)
        return -1;
    entry->flags = flags;
    entry->arrayOrUnionDetail = detail;
    entry->offset = offset;
    return na_definition_introduce(domain, type, false, &entry->type);
}

static int register_schema(na_handle *domain, PyObject *definition, uint64_t *id)
{
    unsigned long long flags = 0, size = 0;
    PyObject *described = NULL;
    if (!PyArg_Parse(definition, "(KKO!)", &flags, &size, &PyTuple_Type, &described))
        return -1;
    size_t count = (size_t)PyTuple_GET_SIZE(described);
    nvtxPayloadSchemaEntry_t *entries = PyMem_Calloc(count + 1, sizeof *entries);
    nvtxSemanticsCounter_t *semantics = PyMem_Calloc(count + 1, sizeof *semantics);
    int status = entries && semantics ? 0 : -1;
    if (status < 0)
        PyErr_NoMemory();
    bool is_whole = true;
    for (size_t i = 0; i < count && status == 0; i++) {
        status = parse_entry(domain, PyTuple_GET_ITEM(described, i), &entries[i], &semantics[i]);
        is_whole = is_whole && entries[i].type != 0;
    }
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                     (flags ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS : 0) |
                     (size ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE : 0),
        .type = size ? NVTX_PAYLOAD_SCHEMA_TYPE_STATIC : NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
        .flags = flags,
        .entries = entries,
        .numEntries = count,
        .payloadStaticSize = (size_t)size,
    };
    if (status == 0 && is_whole)
        *id = na_valid_id(na_tool.nvtx.register_schema(na_handle_introduce(domain), &schema));
    PyMem_Free(semantics);
    PyMem_Free(entries);
    return status;
}

/* Returns a borrowed id, or NULL with an exception. */
NA_COLD static PyObject *define(na_handle *domain, PyObject *definition, PyObject *key)
{
    uint64_t id = 0;
    if (PyBytes_Check(definition)) {
        nvtxScopeAttr_t scope = {.structSize = sizeof scope, .path = PyBytes_AS_STRING(definition)};
        id = na_valid_id(na_tool.nvtx.register_scope(na_handle_introduce(domain), &scope));
    } else if (register_schema(domain, definition, &id) < 0) {
        return NULL;
    }
    PyObject *number = PyLong_FromUnsignedLongLong(id);
    PyObject *kept = number ? PyDict_SetDefault(ids, key, number) : NULL;
    Py_XDECREF(number);
    return kept;
}

int na_definition_introduce(na_handle *domain, PyObject *definition, bool is_optional, uint64_t *id)
{
    PyObject *number = definition;
    if (!PyLong_Check(definition)) {
        PyObject *key = Py_BuildValue("IOO", (unsigned)na_tool.handles, domain, definition);
        number = key ? PyDict_GetItemWithError(ids, key) : NULL;
        if (!number && !PyErr_Occurred() && (!is_optional || PyDict_Size(ids) < MOST_DEFINITIONS))
            number = define(domain, definition, key);
        Py_XDECREF(key);
    }
    *id = number ? PyLong_AsUnsignedLongLongMask(number) : 0;
    return PyErr_Occurred() ? -1 : 0;
}

/* NOLINTEND(misc-no-recursion) */
