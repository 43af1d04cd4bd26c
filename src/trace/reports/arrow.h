/* arrow.h: offers a table through the Arrow C stream interface.
 *
 * The three structures are fixed by Arrow's specification of that interface. */
#ifndef NA_ARROW_H
#define NA_ARROW_H

#include "trace/reports/table.h"

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

/* Both return 0 or ENOMEM. The stream shares the table, and makes each batch when it is asked for.
 * The consumer owns a batch, and needs no GIL for anything. */
int na_arrow_schema(const na_table *table, struct ArrowSchema *schema);
int na_arrow_stream(na_table *table, struct ArrowArrayStream *stream);

#endif
