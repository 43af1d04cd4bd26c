/* facts.h: sends facts about the trace, as docs/formats.md defines them. */
#ifndef NA_HOOK_FACTS_H
#define NA_HOOK_FACTS_H

#include <stddef.h>
#include <stdint.h>

/* `fields` holds keys and values in turn, then NULL. Does nothing without a tool. */
void na_fact_send(const char *kind, const char *const *fields);
#define NA_FACT(kind, ...) na_fact_send(kind, (const char *const[]){__VA_ARGS__, NULL})

enum {
    NA_TASK_NAME_SIZE = 256
};

/* Apart from the others because each switch of tasks sends one. `name` fits NA_TASK_NAME_SIZE.
 * `id` is left out if it is 0, or if the name is one of asyncio's own, which are unique. */
void na_fact_task(const char *name, uint64_t id);

/* The same for the task that `thread` runs in a snapshot. */
void na_fact_running_task(const char *name, uint64_t id, uint32_t thread);

/* The thread's calls of a snapshot have ended, from this level on. */
void na_fact_returned(uint32_t level);

/* Does nothing for a count of 0. */
void na_fact_dropped(const char *reason, uint64_t count);

typedef struct {
    char digits[24];
} na_decimal;

na_decimal na_decimal_of(uint64_t number);

#endif
