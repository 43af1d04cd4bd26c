#include "trace/timeline/steps.h"

#include <math.h>

size_t na_steps_share(const na_trace *trace, size_t count, size_t total)
{
    size_t low = 1, high = total;
    while (low < high) {
        size_t share = high - (high - low) / 2, needed = 0;
        for (size_t i = 0; i < count; i++) {
            size_t samples = trace->counters[i].sample_count;
            needed += samples < share ? samples : share;
        }
        if (needed <= total)
            low = share;
        else
            high = share - 1;
    }
    return low;
}

size_t na_steps_of(const na_counter *counter, size_t most, na_step *steps)
{
    const na_sample *sample = counter->samples, *end = sample + counter->sample_count;
    /* Steps start at least this far apart, so there are no more than `most`. */
    int64_t width =
        counter->sample_count <= most ? 0 : (end[-1].time - sample->time) / (int64_t)most + 1;
    size_t count = 0;
    while (sample < end) {
        na_step step = {.start = sample->time, .low = NAN, .high = NAN};
        do {
            step.end = sample->time;
            step.last = sample->value;
            if (isfinite(sample->value)) {
                step.low = fmin(step.low, sample->value);
                step.high = fmax(step.high, sample->value);
            } else {
                step.missing++;
            }
            step.count++;
        } while (++sample < end && sample->time - step.start < width);
        steps[count++] = step;
    }
    return count;
}
