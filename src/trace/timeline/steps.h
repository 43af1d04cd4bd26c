/* steps.h: counters of any length as a bounded number of steps, for the HTML report.
 *
 * A step is one sample or, in a counter that has too many, all those of a short time. It keeps
 * their lowest and highest value, so no spike is lost. */
#ifndef NA_STEPS_H
#define NA_STEPS_H

#include "trace/model/trace.h"

typedef struct {
    int64_t start, end;    /* the times of its first and its last sample */
    double last;           /* the value that holds after it */
    double low, high;      /* of its finite values; NaN if it has none */
    size_t count, missing; /* its samples, and how many of them are not finite */
} na_step;

/* The most steps that each of the first `count` counters may have, if all of them share `total`.
 * What a short one does not need goes to the others. At least 1. */
size_t na_steps_share(const na_trace *trace, size_t count, size_t total);

/* Fills `steps`, which has room for `most` or for every sample, and returns how many there are. */
size_t na_steps_of(const na_counter *counter, size_t most, na_step *steps);

#endif
