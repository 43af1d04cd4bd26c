/* perfetto.h: writes a layout as Perfetto's native trace: TrackEvent packets in one sequence. */
#ifndef NA_PERFETTO_H
#define NA_PERFETTO_H

#include "trace/timeline/layout.h"

/* `process_names` has an entry for each process of the trace. Times stay on the trace's clock,
 * unless that has negative ones: then the trace starts at 0. Returns 0 or an errno value. */
int na_perfetto_write(const na_layout *layout, const char *const *process_names, na_output *out,
                      na_job *job);

#endif
