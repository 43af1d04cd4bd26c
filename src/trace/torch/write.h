/* write.h: writes a profile as a trace. */
#ifndef NA_TORCH_WRITE_H
#define NA_TORCH_WRITE_H

#include "trace/torch/profile.h"

/* A name in the trace, and numbers that go with it. */
typedef struct {
    const char *text;
    int64_t numbers[3];
} na_torch_name;

typedef struct {
    na_torch_name *items;
    size_t count;
} na_torch_names;

/* What the profile's names and threads become. _torch.pyi describes each list. */
typedef struct {
    na_torch_names processes, threads, categories, functions, gpu_names, facts;
} na_torch_meanings;

/* `output` names an empty file that nobody else uses. The profile is spent afterwards. */
int na_torch_write(na_torch_profile *profile, const na_torch_meanings *meanings, const char *output,
                   na_job *job);

#endif
