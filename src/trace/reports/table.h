/* table.h: the result of a report: typed columns, and rows that are made when they are asked for.
 *
 * Ownership: a table shares its trace, and is itself shared by Python and by Arrow streams. Each
 * owner calls na_table_free, from any thread.
 * Threads: a finished table never changes. Each reader has a cursor of its own. */
#ifndef NA_TABLE_H
#define NA_TABLE_H

#include "trace/model/output.h"
#include "trace/model/trace.h"

#define NA_FIELD_LIMIT 28

typedef enum {
    NA_INTEGER,
    NA_REAL,
    NA_TEXT,
    NA_BOOLEAN,
} na_type;

/* A column. */
typedef struct {
    char name[32];
    na_type type;
    int decimals; /* that a real number is printed with; 0 for all that it needs */
    bool is_time; /* in nanoseconds, until na_table_set_unit adds the unit to its name */
} na_field;

typedef struct {
    union {
        int64_t integer; /* also a boolean */
        double real;
        const char *text; /* valid UTF-8 that ends in a NUL; it lasts until the cursor moves */
    };
    uint32_t length;
    bool is_null;
    bool is_indented; /* text that begins with dashes of our own */
} na_cell;

/* What reading rows needs to remember. A zeroed cursor is ready. */
typedef struct {
    na_cell cells[NA_FIELD_LIMIT];
    na_output name, stack, texts[3];
    struct {
        uint32_t range, end; /* `end` is an offset in `stack` */
    } * path;
    size_t path_length, path_capacity;
    uint32_t thread;
} na_cursor;

typedef struct na_table na_table;
struct na_table {
    na_field fields[NA_FIELD_LIMIT];
    size_t field_count, row_count;
    size_t widest_row; /* no row has more bytes of text */
    na_trace *trace;
    /* Fills the cursor's cells, with times in nanoseconds. Returns false when memory runs out. */
    bool (*fetch)(const na_table *table, na_cursor *cursor, size_t row);
    void (*destroy)(na_table *table); /* frees what the kind of table added */
    double time_scale;                /* 0 leaves times as they are */
    uint32_t whole_times;             /* a bit for each field that is scaled from an integer */
    atomic_size_t sharers;
};

typedef enum {
    NA_NANOSECONDS,
    NA_MICROSECONDS,
    NA_MILLISECONDS,
    NA_SECONDS,
} na_time_unit;

/* Allocates `size` zeroed bytes that begin with a na_table. `fields` ends with an empty name. */
void *na_table_new(size_t size, na_trace *trace, const na_field *fields);

/* Call it once, before the table is read. */
void na_table_set_unit(na_table *table, na_time_unit unit);

void na_table_free(na_table *table);

/* Stores the table in `result`, or frees it if `error` is not 0. Returns `error`. */
int na_table_finish(na_table *table, int error, na_table **result);

/* Returns the cells of a row, or NULL when memory runs out. */
const na_cell *na_table_row(const na_table *table, na_cursor *cursor, size_t row);

/* How many rows to hold in memory at once: `most`, or fewer if they can be very long. */
size_t na_table_batch(const na_table *table, size_t most);

void na_cursor_free(na_cursor *cursor);

/* Empties a buffer, such as a cursor's, for the next text. It may be just zeroed. */
static inline na_output *na_rewind(na_output *buffer)
{
    buffer->fd = NA_TO_MEMORY;
    buffer->length = 0;
    return buffer;
}

/* The thread that owns range number `range`. Quick if it owned the last one asked about. */
static inline const na_thread *na_cursor_thread(na_cursor *cursor, const na_trace *trace,
                                                uint32_t range)
{
    const na_thread *last = &trace->threads[cursor->thread];
    if (range - last->ranges.first >= last->ranges.count + last->start_end.count)
        cursor->thread = na_trace_thread_of(trace, range);
    return &trace->threads[cursor->thread];
}

static inline na_cell na_integer_cell(int64_t value)
{
    return (na_cell){.integer = value};
}

static inline na_cell na_real_cell(double value)
{
    return (na_cell){.real = value};
}

static inline na_cell na_null_cell(void)
{
    return (na_cell){.is_null = true};
}

static inline na_cell na_text_cell(const char *text, size_t length)
{
    return (na_cell){.text = text, .length = (uint32_t)length};
}

static inline na_cell na_string_cell(const na_strings *pool, na_string string)
{
    return na_text_cell(na_strings_text(pool, string), na_strings_length(pool, string));
}

/* Ends the text in a buffer. The cell is valid unless the buffer has an error. */
static inline na_cell na_buffer_cell(na_output *buffer)
{
    size_t length = buffer->length;
    na_put_char(buffer, '\0');
    return na_text_cell(buffer->bytes, length);
}

static inline na_cell na_optional_cell(int64_t value)
{
    return value == NA_NO_VALUE ? na_null_cell() : na_integer_cell(value);
}

/* Null for the empty string. */
static inline na_cell na_optional_string_cell(const na_trace *trace, na_string string)
{
    return string ? na_string_cell(&trace->strings, string) : na_null_cell();
}

static inline na_cell na_style_cell(const na_range *range)
{
    const char *style = range->flags & NA_RANGE_START_END ? "StartEnd" : "PushPop";
    return na_text_cell(style, strlen(style));
}

#endif
