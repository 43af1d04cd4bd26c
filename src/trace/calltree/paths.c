#include "trace/calltree/paths.h"

#include "support/vector.h"

#include <stdlib.h>

bool na_paths_init(na_paths *paths)
{
    *paths = (na_paths){0};
    if (!NA_RESERVE(paths->rows, paths->capacity, 1))
        return false;
    paths->rows[paths->count++] = (na_path){0};
    return true;
}

void na_paths_free(na_paths *paths)
{
    free(paths->rows);
    na_map_free(&paths->by_key);
    *paths = (na_paths){0};
}

uint32_t na_paths_append(na_paths *paths, uint32_t parent, uint32_t frame)
{
    if (paths->count >= NA_NONE || !NA_RESERVE(paths->rows, paths->capacity, paths->count + 1) ||
        !na_map_put(&paths->by_key, (uint64_t)parent << 32 | frame, paths->count))
        return 0;
    uint32_t row = (uint32_t)paths->count++;
    paths->rows[row] = (na_path){
        .parent = parent, .frame = frame, .next_sibling = paths->rows[parent].first_child};
    paths->rows[parent].first_child = row;
    return row;
}
