/* jit.h: keeps the JIT of Python 3.13 from hiding calls.
 *
 * It can compile a generator that has not been instrumented yet, which then runs without events.
 * Later versions do not, and there this does nothing. It needs the GIL. */
#ifndef NA_PYTHON_JIT_H
#define NA_PYTHON_JIT_H

#include <stdbool.h>

/* While it is paused, the JIT compiles nothing. What it has compiled before stays in use. */
void na_jit_pause(bool is_paused);

#endif
