/* json.h: takes a JSON file a value at a time, so that memory stays small. yyjson parses each.
 *
 * The caller steps over the brackets and commas around the values that it wants. A value lasts
 * until the next call. The first failure stays in `error`, and the file then seems to have ended.
 */
#ifndef NA_TORCH_JSON_H
#define NA_TORCH_JSON_H

#include "trace/model/job.h"

#include <yyjson.h>

/* Why a file was refused. _storage/torch_trace.py has a remedy for each. */
typedef struct {
    const char *kind; /* NULL if it was not; else "cut-off", "damage", "limit" or "format" */
    char cause[160];
} na_refusal;

typedef struct {
    int file, error; /* an errno value; EINVAL comes with a refusal */
    na_refusal *refusal;
    na_job *job;
    uint64_t size, offset; /* of the file, and of the window in it */
    char *window, *mended;
    size_t at, length, capacity, mended_capacity;
    yyjson_alc *allocator;
    yyjson_doc *document;
    yyjson_read_err invalid; /* about the last value that was not valid, by its place in the file */
} na_json;

enum {
    NA_JSON_END = -1
};

/* Close it even if `error` is set. Closing returns that. */
void na_json_open(na_json *json, const char *path, na_job *job, na_refusal *refusal);
int na_json_close(na_json *json);

__attribute__((format(printf, 3, 4))) void na_json_refuse(na_json *json, const char *kind,
                                                          const char *format, ...);

/* Refuses the file for what comes next. */
void na_json_refuse_next(na_json *json, const char *why);

/* Refuses the file for the last value that was not valid. */
void na_json_refuse_invalid(na_json *json);

/* Refuses a file that does not end in a bracket, so that a large one need not be read first. */
void na_json_check_end(na_json *json);

/* Steps over white space, and returns the next byte or NA_JSON_END. */
int na_json_peek(na_json *json);

/* Steps over `byte` if it is the next but for white space. */
bool na_json_take(na_json *json, char byte);

/* Whether a comma or a closing brace comes next. If not, the last value counts as not valid. */
bool na_json_ends_member(na_json *json);

/* Moves to the next line that begins with one of these texts, which NULL ends. */
bool na_json_find_line(na_json *json, const char *const *starts);

/* Returns NULL, and stays where it was, if the next value is not valid. */
yyjson_val *na_json_value(na_json *json);

/* Reads an object, whose numbers stay text. One that Kineto wrote as invalid JSON is mended as far
 * as it can be: then `was_invalid` is set, and NULL means that it was stepped over. */
yyjson_val *na_json_event(na_json *json, bool *was_invalid);

#endif
