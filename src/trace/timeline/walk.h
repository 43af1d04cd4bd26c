/* walk.h: visits the starts and ends of a track's items in order of time, without recursion.
 *
 * The walk is inline so that each writer's callbacks are compiled into its loop. */
#ifndef NA_WALK_H
#define NA_WALK_H

#include "support/vector.h"
#include "trace/timeline/layout.h"

#include <errno.h>
#include <stdlib.h>

/* `depth` is 0 for an outermost item. Returns 0, or an errno value that ends the walk. */
typedef int na_visit(void *context, const na_item *item, size_t depth);

/* `leave` may be NULL. Advances `job` a step an item. Returns 0 or an errno value. */
NA_INLINE int na_track_walk(const na_layout *layout, const na_track *track, na_visit *enter,
                            na_visit *leave, void *context, na_job *job)
{
    na_item *open = NULL;
    size_t depth = 0, capacity = 0;
    bool nests = track->kind == NA_TRACK_STACK;
    int error = 0;
    for (size_t at = track->items.first, end = at + track->items.count; at < end && !error; at++) {
        na_item item = na_item_numbered(layout->trace, layout->items[at]);
        while (depth && !error && (!nests || na_ends_before(open[depth - 1].end, &item))) {
            depth--;
            error = leave ? leave(context, &open[depth], depth) : 0;
        }
        if (!error && !NA_RESERVE(open, capacity, depth + 1))
            error = ENOMEM;
        if (!error) {
            open[depth] = item;
            error = enter(context, &item, depth++);
        }
        if (!na_job_tick(job, at))
            error = ECANCELED;
    }
    while (leave && depth && !error) {
        depth--;
        error = leave(context, &open[depth], depth);
    }
    free(open);
    return error;
}

#endif
