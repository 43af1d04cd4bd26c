#include "hook/manual/bytecode.h"

#include <frameobject.h>
#include <opcode.h>
#include <stdbool.h>

enum {
    UNIT = 2,
    REMEMBERED_BLOCKS = 1024
};

/* Offsets count bytes. The bytes are as compiled: not specialised, with zeroed caches. */
typedef struct {
    PyCodeObject *code;
    PyObject *owner; /* of `bytes` */
    const uint8_t *bytes;
    int size;
} listing;

#if PY_VERSION_HEX < 0x030B0000

static PyObject *bytecode_of(PyCodeObject *code)
{
    return Py_NewRef(code->co_code);
}

static int offset_of(PyFrameObject *frame, const listing *function)
{
    int offset = frame->f_lasti * UNIT;
    while (offset >= 0 && function->bytes[offset] == EXTENDED_ARG)
        offset += UNIT;
    return offset;
}

static bool enters_with(const listing *function, int offset)
{
    return function->bytes[offset] == SETUP_WITH;
}

/* The block lies between SETUP_WITH and the handler that its argument points to. */
static bool block_suspends(const listing *function, int offset)
{
    const uint8_t *bytes = function->bytes;
    int length = bytes[offset + 1];
    for (int at = offset - UNIT, shift = 8; at >= 0 && bytes[at] == EXTENDED_ARG; at -= UNIT) {
        length |= bytes[at + 1] << shift;
        shift += 8;
    }
    for (int at = offset; at <= offset + length * UNIT && at < function->size; at += UNIT)
        if (bytes[at] == YIELD_VALUE || bytes[at] == YIELD_FROM)
            return true;
    return false;
}

#else

static PyObject *bytecode_of(PyCodeObject *code)
{
    return PyCode_GetCode(code);
}

static int offset_of(PyFrameObject *frame, const listing *Py_UNUSED(function))
{
    return PyFrame_GetLasti(frame);
}

static bool enters_with(const listing *function, int offset)
{
    const uint8_t *at = function->bytes + offset;
#if PY_VERSION_HEX < 0x030E0000
    return at[0] == BEFORE_WITH;
#else
    enum {
        SPECIAL_ENTER = 0
    };
    return offset >= UNIT && at[0] == CALL && at[-2] == LOAD_SPECIAL && at[-1] == SPECIAL_ENTER;
#endif
}

/* A number of the exception table: six bits a byte, high ones first, 0x40 if more follow. */
static int read_number(const uint8_t **at, const uint8_t *end)
{
    unsigned number = 0;
    while (*at < end) {
        uint8_t byte = *(*at)++;
        number = number << 6 | (byte & 0x3F);
        if (!(byte & 0x40))
            break;
    }
    return (int)(number * UNIT);
}

/* Returns where an exception at `offset` goes, or -1. */
static int handler_of(const listing *function, int offset)
{
    PyObject *table = function->code->co_exceptiontable;
    const uint8_t *at = (const uint8_t *)PyBytes_AS_STRING(table);
    const uint8_t *end = at + PyBytes_GET_SIZE(table);
    while (at < end) {
        int start = read_number(&at, end);
        int length = read_number(&at, end);
        int handler = read_number(&at, end);
        read_number(&at, end); /* the stack's depth */
        if (offset < start + length)
            return offset >= start ? handler : -1;
    }
    return -1;
}

/* A block's instructions need not be adjacent. They are those from which an exception, passed
 * from handler to handler, reaches the one that calls __exit__. */
static bool block_suspends(const listing *function, int offset)
{
    enum {
        LONGEST_CHAIN = 256
    };
    do
        offset += UNIT;
    while (offset < function->size && function->bytes[offset] == CACHE);
    int exit_handler = handler_of(function, offset);
    if (exit_handler < 0)
        return true;
    for (int at = offset; at < function->size; at += UNIT) {
        int handler = function->bytes[at] == YIELD_VALUE ? at : -1;
        for (int step = 0; handler >= 0 && step < LONGEST_CHAIN; step++) {
            handler = handler_of(function, handler);
            if (handler == exit_handler)
                return true;
        }
    }
    return false;
}

#endif

/* A code object keeps its bytecode, so that stands for it here. The reference stops the address
 * from being reused, and does not keep the code alive. */
typedef struct {
    PyObject *bytecode;
    int offset;
    bool suspends;
#ifdef Py_GIL_DISABLED
    PyMutex lock;
#endif
} remembered_block;

static bool recall_block(const listing *function, int offset)
{
    static remembered_block blocks[REMEMBERED_BLOCKS];
    uintptr_t hash = ((uintptr_t)function->owner >> 4) * 31 + (unsigned)offset / UNIT;
    remembered_block *block = &blocks[hash % REMEMBERED_BLOCKS];
#ifdef Py_GIL_DISABLED
    PyMutex_Lock(&block->lock);
#endif
    if (block->bytecode != function->owner || block->offset != offset) {
        Py_XSETREF(block->bytecode, Py_NewRef(function->owner));
        block->offset = offset;
        block->suspends = block_suspends(function, offset);
    }
    bool suspends = block->suspends;
#ifdef Py_GIL_DISABLED
    PyMutex_Unlock(&block->lock);
#endif
    return suspends;
}

na_with_kind na_bytecode_with_kind(PyFrameObject *frame, PyCodeObject *code)
{
    listing function = {.code = code, .owner = bytecode_of(code)};
    if (function.owner == NULL) {
        PyErr_Clear();
        return NA_NOT_AT_WITH;
    }
    function.bytes = (const uint8_t *)PyBytes_AS_STRING(function.owner);
    function.size = (int)PyBytes_GET_SIZE(function.owner);
    int offset = offset_of(frame, &function);
    na_with_kind kind = NA_NOT_AT_WITH;
    if (offset >= 0 && offset < function.size && enters_with(&function, offset))
        kind = code->co_flags & NA_SUSPENDING_CODE && recall_block(&function, offset)
                   ? NA_WITH_MAY_SUSPEND
                   : NA_WITH_RUNS_THROUGH;
    Py_DECREF(function.owner);
    return kind;
}
