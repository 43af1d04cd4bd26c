#include "trace/timeline/speedscope.h"

#include "trace/timeline/walk.h"

typedef struct {
    const na_trace *trace;
    na_output *out;
    na_speedscope *summary;
    uint32_t *frame_of; /* for each string, its frame number plus 1, or 0 */
    bool first_event;
} writer;

NA_INLINE int put_event(writer *self, const char *opening, na_string name, int64_t time)
{
    na_put_text(self->out, opening);
    na_put_integer(self->out, self->frame_of[name] - 1);
    na_put_text(self->out, ",\"at\":");
    na_put_integer(self->out, time - self->trace->start);
    na_put_char(self->out, '}');
    return self->out->error;
}

static int enter(void *context, const na_item *item, size_t depth)
{
    (void)depth;
    writer *self = context;
    na_string name = na_item_name(self->trace, item);
    if (NA_UNLIKELY(!self->frame_of[name])) {
        na_speedscope *summary = self->summary;
        if (!NA_RESERVE(summary->frames, summary->frame_capacity, summary->frame_count + 1))
            return ENOMEM;
        summary->frames[summary->frame_count++] = name;
        self->frame_of[name] = (uint32_t)summary->frame_count;
    }
    if (!self->first_event)
        na_put_char(self->out, ',');
    self->first_event = false;
    return put_event(self, "{\"type\":\"O\",\"frame\":", name, item->start);
}

static int leave(void *context, const na_item *item, size_t depth)
{
    (void)depth;
    writer *self = context;
    return put_event(self, ",{\"type\":\"C\",\"frame\":", na_item_name(self->trace, item),
                     item->end);
}

static int put_name(na_output *out, const na_layout *layout, const na_track *track,
                    const char *process_name)
{
    na_output name = na_output_to(NA_TO_MEMORY, NULL);
    if (layout->trace->process_count > 1) {
        na_put_text(&name, *process_name ? process_name : "Process");
        na_put_char(&name, ' ');
        na_put_integer(&name, layout->trace->processes[track->process].pid);
        na_put_text(&name, ": ");
    }
    na_track_put_title(&name, layout, track);
    if (track->lane) {
        na_put_text(&name, ", lane ");
        na_put_integer(&name, track->lane + INT64_C(1));
    }
    if (!name.error)
        na_put_json(out, name.bytes, name.length);
    return na_output_close(&name);
}

static int put_profile(writer *self, const na_layout *layout, const na_track *track,
                       const char *process_name, na_job *job)
{
    na_output *out = self->out;
    na_put_text(out, self->summary->profile_count++ ? ",\n" : "\n");
    na_put_text(out, "{\"type\":\"evented\",\"name\":");
    int error = put_name(out, layout, track, process_name);
    na_put_text(out, ",\"unit\":\"nanoseconds\",\"startValue\":0,\"endValue\":");
    na_put_integer(out, self->trace->end - self->trace->start);
    na_put_text(out, ",\"events\":[");
    self->first_event = true;
    if (!error)
        error = na_track_walk(layout, track, enter, leave, self, job);
    na_put_text(out, "]}");
    return error;
}

int na_speedscope_write(const na_layout *layout, const char *const *process_names, na_output *out,
                        na_speedscope *summary, na_job *job)
{
    writer self = {.trace = layout->trace, .out = out, .summary = summary};
    self.frame_of = calloc(layout->trace->strings.count + 1, sizeof *self.frame_of);
    if (!self.frame_of)
        return ENOMEM;
    na_job_stage(job, "Writing", layout->item_count);
    na_put_char(out, '[');
    int error = 0;
    uint32_t most_items = 0;
    for (size_t i = 0; i < layout->track_count && !error; i++) {
        const na_track *track = &layout->tracks[i];
        if (track->kind == NA_TRACK_MARKS)
            continue;
        if (track->items.count > most_items) {
            most_items = track->items.count;
            summary->fullest = summary->profile_count;
        }
        error = put_profile(&self, layout, track, process_names[track->process], job);
    }
    na_put_char(out, ']');
    free(self.frame_of);
    return error ? error : out->error;
}
