/* compiler.h: the compiler hints that hot paths use. */
#ifndef NA_COMPILER_H
#define NA_COMPILER_H

#define NA_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define NA_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NA_COLD __attribute__((cold, noinline))
#define NA_NOINLINE __attribute__((noinline))
#define NA_INLINE static inline __attribute__((always_inline))
#ifndef NA_EXPORT
#define NA_EXPORT __attribute__((visibility("default")))
#endif
/* The thread's last error on Windows is put back when the block ends. Programs that use ctypes read
 * it after further Python calls, and even a system call that succeeds may change it. */
#ifndef NA_KEEP_LAST_ERROR
#define NA_KEEP_LAST_ERROR (void)0
#endif
/* On an extern variable: lets position-independent code address it without the GOT. */
#define NA_LOCAL __attribute__((visibility("hidden")))
#define NA_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#endif
