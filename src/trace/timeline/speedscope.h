/* speedscope.h: writes the tracks of a layout as speedscope's evented profiles. */
#ifndef NA_SPEEDSCOPE_H
#define NA_SPEEDSCOPE_H

#include "trace/timeline/layout.h"

typedef struct {
    na_string *frames; /* the name behind each frame number; the caller frees it */
    size_t frame_count, frame_capacity;
    size_t profile_count;
    size_t fullest; /* the profile with the most events */
} na_speedscope;

/* Writes the JSON array `profiles`, and fills the zeroed `summary` with what the rest of the file
 * needs. Marks are left out. `process_names` has an entry for each process of the trace.
 * Returns 0 or an errno value. */
int na_speedscope_write(const na_layout *layout, const char *const *process_names, na_output *out,
                        na_speedscope *summary, na_job *job);

#endif
