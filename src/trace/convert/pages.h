/* pages.h: fills an empty table of a SQLite file by writing its b-tree directly.
 *
 * Rows that come in order of their ids pack into pages one after another, several times faster
 * than SQLite can insert them. The layout is that of https://sqlite.org/fileformat2.html.
 * The table must have no index, the file no auto-vacuum, and no connection may be open.
 * The first failure stays in `error`, and later rows are thrown away. */
#ifndef NA_CONVERT_PAGES_H
#define NA_CONVERT_PAGES_H

#include "support/compiler.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    NA_MOST_COLUMNS = 18
};

/* A row that is being built. Columns that are never added read as NULL. */
typedef struct {
    unsigned char types[NA_MOST_COLUMNS + 15], values[8 * (NA_MOST_COLUMNS + 1)];
} na_cell_buffer;

typedef struct {
    unsigned char *type, *value;
} na_cell_cursor;

typedef struct {
    uint64_t last_row;
    uint32_t page;
} na_child;

typedef struct {
    int file, error;
    uint32_t page_size, root;
    uint32_t first_page, page_count; /* of the finished pages in `buffer` */
    unsigned char *buffer;
    unsigned char *page; /* the one being filled, right after those */
    uint32_t cells, content;
    uint64_t last_row;
    na_child *children; /* the finished pages of the lowest level that has no parents yet */
    size_t child_count, child_capacity;
} na_pages;

NA_INLINE void na_cell_null(na_cell_cursor *cell)
{
    *cell->type++ = 0;
}

NA_INLINE void na_cell_store(na_cell_cursor *cell, unsigned type, uint64_t bits, unsigned size)
{
    uint64_t big_endian = __builtin_bswap64(bits << (64 - 8 * size));
    memcpy(cell->value, &big_endian, sizeof big_endian);
    cell->value += size;
    *cell->type++ = (unsigned char)type;
}

NA_INLINE void na_cell_integer(na_cell_cursor *cell, int64_t value)
{
    static const unsigned char types[] = {1, 2, 3, 4, 5, 5, 6, 6},
                               sizes[] = {1, 2, 3, 4, 6, 6, 8, 8};
    unsigned extra_bytes = (63U - (unsigned)__builtin_clrsbll(value)) / 8;
    na_cell_store(cell, types[extra_bytes], (uint64_t)value, sizes[extra_bytes]);
}

/* For a column where 0 stands for NULL. */
NA_INLINE void na_cell_optional(na_cell_cursor *cell, int64_t value)
{
    if (value)
        na_cell_integer(cell, value);
    else
        na_cell_null(cell);
}

static inline void na_cell_real(na_cell_cursor *cell, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    na_cell_store(cell, 7, bits, sizeof bits);
}

/* Each returns 0 or an errno value. na_pages_close frees all, also after a failure. */
int na_pages_open(na_pages *pages, const char *path, uint32_t page_size, uint32_t root);
int na_pages_close(na_pages *pages);

/* `row` is above that of the row before. */
void na_pages_add(na_pages *pages, uint64_t row, const na_cell_buffer *buffer, na_cell_cursor cell);

#endif
