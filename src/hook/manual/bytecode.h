/* bytecode.h: what a frame's current instruction says about `with` statements. */
#ifndef NA_MANUAL_BYTECODE_H
#define NA_MANUAL_BYTECODE_H

#include "hook/manual/interpreter.h"

typedef enum {
    NA_NOT_AT_WITH,
    NA_WITH_RUNS_THROUGH,
    NA_WITH_MAY_SUSPEND, /* its block has an await or a yield */
} na_with_kind;

/* Says whether `frame`, which runs `code` on this thread, is calling a `with` statement's
 * __enter__. A block is read once. Never fails. */
na_with_kind na_bytecode_with_kind(PyFrameObject *frame, PyCodeObject *code);

#define NA_SUSPENDING_CODE (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)

#endif
