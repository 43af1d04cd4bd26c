#include "hook/manual/payload.h"

#include "hook/manual/definitions.h"

enum {
    PACKED_SCHEMA,
    PACKED_BYTES,
    PACKED_DOMAIN,
    PACKED_TOOL
};

static bool takes_arrays(void)
{
    return na_tool_is_listening() && na_tool.recorder == NULL;
}

/* `described` is the helper's (schema, bytes). */
static PyObject *register_array(na_handle *domain, PyObject *described)
{
    PyObject *schema = PyTuple_GetItem(described, 0), *bytes = PyTuple_GetItem(described, 1);
    unsigned tool = na_tool.handles;
    uint64_t id = 0;
    if (bytes == NULL || na_definition_introduce(domain, schema, true, &id) < 0)
        return NULL;
    return id ? Py_BuildValue("KOOI", (unsigned long long)id, bytes, domain, tool)
              : Py_NewRef(Py_None);
}

static PyObject *pack_array(na_handle *domain, PyObject *value)
{
    PyObject *packed = na_call_helper(NA_HELPER_PACK_PAYLOAD, &value, 1);
    if (packed != NULL && packed != Py_None)
        Py_SETREF(packed, takes_arrays() ? register_array(domain, packed) : Py_NewRef(Py_None));
    if (packed == NULL && na_error_may_be_ignored()) {
        /* NumPy is missing, or the array is ragged. Without a tool nobody would have noticed. */
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    return packed;
}

PyObject *na_payload_pack(na_handle *domain, PyObject *value)
{
    if (PyLong_Check(value) || PyFloat_Check(value))
        return Py_NewRef(value);
    return takes_arrays() ? pack_array(domain, value) : Py_NewRef(Py_None);
}

bool na_payload_is_current(const na_handle *domain, PyObject *packed)
{
    return packed != NULL && PyTuple_CheckExact(packed) &&
           PyTuple_GET_ITEM(packed, PACKED_DOMAIN) == (const PyObject *)domain &&
           PyLong_AsUnsignedLong(PyTuple_GET_ITEM(packed, PACKED_TOOL)) == na_tool.handles;
}

/* Takes the first of int64, uint64 and double that holds the number. */
static void attach_integer(PyObject *number, nvtxEventAttributes_t *attributes)
{
    int overflow = 0;
    attributes->payloadType = NVTX_PAYLOAD_TYPE_INT64;
    attributes->payload.llValue = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow)
        return;
    attributes->payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    attributes->payload.ullValue = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred())
        return;
    PyErr_Clear();
    double nearest = PyLong_AsDouble(number);
    attributes->payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
    attributes->payload.dValue = PyErr_Occurred() ? overflow * HUGE_VAL : nearest;
    PyErr_Clear();
}

void na_payload_attach(PyObject *packed, na_payload_descriptor *descriptor,
                       nvtxEventAttributes_t *attributes)
{
    if (PyLong_Check(packed)) {
        attach_integer(packed, attributes);
    } else if (PyFloat_Check(packed)) {
        attributes->payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
        attributes->payload.dValue = PyFloat_AS_DOUBLE(packed);
    } else if (packed != Py_None) {
        PyObject *bytes = PyTuple_GET_ITEM(packed, PACKED_BYTES);
        nvtxPayloadData_t data = {
            .schemaId = PyLong_AsUnsignedLongLongMask(PyTuple_GET_ITEM(packed, PACKED_SCHEMA)),
            .size = (size_t)PyBytes_GET_SIZE(bytes),
            .payload = PyBytes_AS_STRING(bytes),
        };
        _Static_assert(sizeof data == sizeof *descriptor, "the descriptor holds the data");
        memcpy(descriptor, &data, sizeof data);
        attributes->payloadType = NVTX_PAYLOAD_TYPE_EXT;
        attributes->payload.ullValue = (uintptr_t)descriptor;
        attributes->reserved0 = 1;
    }
}
