/* sampler.h: sends a counter's samples to whoever listens. Python's Counter derives from Sampler.
 *
 * A counter exists before any tool does, and is registered with each tool that wants its domain.
 * With no tool, a sample is not even looked at, since asking a tensor for its value waits for the
 * GPU. So an unfit one shows only under a tool, and must not raise there. */
#ifndef NA_MANUAL_SAMPLER_H
#define NA_MANUAL_SAMPLER_H

#include "hook/manual/interpreter.h"

int na_sampler_add(PyObject *module);

#endif
