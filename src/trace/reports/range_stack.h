/* range_stack.h: the RangeStack column, which lists the row ids from a root down to a range. */
#ifndef NA_RANGE_STACK_H
#define NA_RANGE_STACK_H

#include "support/vector.h"
#include "trace/reports/table.h"

#define NA_STACK_BYTES_PER_LEVEL 11 /* a colon and ten digits */

/* Keeps the part of the last row's RangeStack that this one shares, which is nearly all of it.
 * Returns false when memory runs out. */
NA_INLINE bool na_range_stack(const na_range *ranges, uint32_t index, na_cursor *cursor,
                              na_cell *cell)
{
    size_t length = ranges[index].depth + 1U, shared = length;
    if (!NA_RESERVE(cursor->path, cursor->path_capacity, length))
        return false;
    for (; shared > 0 && (shared > cursor->path_length || cursor->path[shared - 1].range != index);
         index = ranges[index].parent)
        cursor->path[--shared].range = index;
    na_output *stack = &cursor->stack;
    stack->fd = NA_TO_MEMORY;
    stack->length = shared ? cursor->path[shared - 1].end : 0;
    for (; shared < length; shared++) {
        na_put_char(stack, ':');
        na_put_integer(stack, ranges[cursor->path[shared].range].row);
        cursor->path[shared].end = (uint32_t)stack->length;
    }
    cursor->path_length = length;
    *cell = na_buffer_cell(stack);
    return !stack->error;
}

#endif
