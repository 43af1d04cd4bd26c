#include "trace/reports/arrow.h"

#include <errno.h>
#include <stdlib.h>

enum {
    NULLABLE = 2,
    BATCH_ROWS = 65536,
};

/* A consumer may move a child out and keep it longer than its parent, so each owns its memory. */
typedef struct {
    struct ArrowSchema children[NA_FIELD_LIMIT], *pointers[NA_FIELD_LIMIT];
} schema_children;

typedef struct {
    struct ArrowArray children[NA_FIELD_LIMIT], *pointers[NA_FIELD_LIMIT];
    const void *no_validity;
} batch_children;

typedef struct {
    uint8_t *validity;
    void *values; /* numbers, bits, or the offsets of text */
    na_output text;
    const void *buffers[3];
} column;

typedef struct {
    na_table *table;
    na_cursor cursor;
    size_t next_row;
} stream_state;

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    free(schema->private_data);
    schema->release = NULL;
}

int na_arrow_schema(const na_table *table, struct ArrowSchema *schema)
{
    static const char *const formats[] = {
        [NA_INTEGER] = "l", [NA_REAL] = "g", [NA_TEXT] = "u", [NA_BOOLEAN] = "b"};
    schema_children *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ENOMEM;
    *schema = (struct ArrowSchema){.format = "+s",
                                   .name = "",
                                   .children = owned->pointers,
                                   .release = release_schema,
                                   .private_data = owned};
    for (size_t i = 0; i < table->field_count; i++) {
        char *name = strdup(table->fields[i].name);
        if (!name) {
            release_schema(schema);
            return ENOMEM;
        }
        owned->children[i] = (struct ArrowSchema){.format = formats[table->fields[i].type],
                                                  .name = name,
                                                  .flags = NULLABLE,
                                                  .release = release_schema,
                                                  .private_data = name};
        owned->pointers[schema->n_children++] = &owned->children[i];
    }
    return 0;
}

static void release_column(struct ArrowArray *array)
{
    column *self = array->private_data;
    free(self->validity);
    free(self->values);
    free(self->text.bytes);
    free(self);
    array->release = NULL;
}

static void release_batch(struct ArrowArray *batch)
{
    for (int64_t i = 0; i < batch->n_children; i++)
        if (batch->children[i]->release)
            batch->children[i]->release(batch->children[i]);
    free(batch->private_data);
    batch->release = NULL;
}

static bool add_column(struct ArrowArray *batch, na_type type)
{
    column *self = calloc(1, sizeof *self);
    if (!self)
        return false;
    batch_children *owned = batch->private_data;
    struct ArrowArray *array = &owned->children[batch->n_children];
    owned->pointers[batch->n_children++] = array;
    *array = (struct ArrowArray){.length = batch->length,
                                 .n_buffers = type == NA_TEXT ? 3 : 2,
                                 .buffers = self->buffers,
                                 .release = release_column,
                                 .private_data = self};
    size_t rows = (size_t)batch->length, bitmap = rows / 8 + 8;
    self->validity = malloc(bitmap);
    self->values = type == NA_BOOLEAN ? calloc(bitmap, 1)
                                      : calloc(rows + 1, type == NA_TEXT ? sizeof(int32_t) : 8);
    self->text = na_output_to(NA_TO_MEMORY, NULL);
    if (!self->validity || !self->values)
        return false;
    memset(self->validity, 0xFF, bitmap);
    return true;
}

NA_INLINE void store(struct ArrowArray *array, na_type type, size_t row, const na_cell *cell)
{
    column *self = array->private_data;
    if (cell->is_null) {
        self->validity[row / 8] &= ~(1U << row % 8);
        array->null_count++;
    }
    if (type == NA_TEXT) {
        if (cell->length > 0)
            na_put(&self->text, cell->text, cell->length);
        ((int32_t *)self->values)[row + 1] = (int32_t)self->text.length;
    } else if (type == NA_BOOLEAN) {
        ((uint8_t *)self->values)[row / 8] |= (cell->integer != 0) << row % 8;
    } else {
        ((int64_t *)self->values)[row] = cell->integer; /* or the bits of a real */
    }
}

static bool fill_batch(stream_state *state, struct ArrowArray *batch)
{
    const na_table *table = state->table;
    for (size_t i = 0; i < table->field_count; i++)
        if (!add_column(batch, table->fields[i].type))
            return false;
    for (size_t row = 0; row < (size_t)batch->length; row++) {
        const na_cell *cells = na_table_row(table, &state->cursor, state->next_row + row);
        if (!cells)
            return false;
        for (int64_t i = 0; i < batch->n_children; i++)
            store(batch->children[i], table->fields[i].type, row, &cells[i]);
    }
    for (int64_t i = 0; i < batch->n_children; i++) {
        column *self = batch->children[i]->private_data;
        if (self->text.error)
            return false;
        self->buffers[0] = batch->children[i]->null_count ? self->validity : NULL;
        self->buffers[1] = self->values;
        self->buffers[2] = self->text.bytes ? self->text.bytes : "";
    }
    state->next_row += (size_t)batch->length;
    return true;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    stream_state *state = stream->private_data;
    *batch = (struct ArrowArray){0};
    size_t left = state->table->row_count - state->next_row;
    if (left == 0)
        return 0;
    batch_children *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ENOMEM;
    size_t rows = na_table_batch(state->table, left < BATCH_ROWS ? left : BATCH_ROWS);
    *batch = (struct ArrowArray){.length = (int64_t)rows,
                                 .n_buffers = 1,
                                 .buffers = &owned->no_validity,
                                 .children = owned->pointers,
                                 .release = release_batch,
                                 .private_data = owned};
    if (fill_batch(state, batch))
        return 0;
    release_batch(batch);
    return ENOMEM;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    return na_arrow_schema(((stream_state *)stream->private_data)->table, schema);
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "nvtxauto ran out of memory";
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream_state *state = stream->private_data;
    na_cursor_free(&state->cursor);
    na_table_free(state->table);
    free(state);
    stream->release = NULL;
}

int na_arrow_stream(na_table *table, struct ArrowArrayStream *stream)
{
    stream_state *state = calloc(1, sizeof *state);
    if (!state)
        return ENOMEM;
    table->sharers++;
    state->table = table;
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, state};
    return 0;
}
