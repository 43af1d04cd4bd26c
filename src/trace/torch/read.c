/* Walks the outermost object of the file, or the bare list of events that old versions wrote. */
#include "trace/torch/profile.h"

#include "support/vector.h"

#include <errno.h>
#include <stdlib.h>

#define OTHER_JSON "it is JSON, but not a trace of PyTorch's profiler"

static void require(na_json *json, bool has_memory)
{
    if (!has_memory && !json->error)
        json->error = ENOMEM;
}

static void read_events(na_torch_profile *profile, na_json *json)
{
    while (!json->error && !na_json_take(json, ']')) {
        if (na_json_peek(json) != '{') {
            if (!na_json_value(json))
                na_json_refuse_invalid(json);
            else if (!profile->is_from_pytorch)
                na_json_refuse(json, "format", OTHER_JSON ": it has a list, but not of events");
            profile->unreadable++;
        } else {
            bool was_invalid;
            yyjson_val *event = na_json_event(json, &was_invalid);
            profile->mended += was_invalid && event;
            profile->unreadable += !event;
            require(json, !event || na_torch_add_event(profile, event));
        }
        na_json_take(json, ',');
    }
}

static int64_t number_in(yyjson_val *object, const char *key)
{
    yyjson_val *value = yyjson_obj_get(object, key);
    return yyjson_is_uint(value) && yyjson_get_sint(value) >= 0 ? yyjson_get_sint(value)
                                                                : NA_ABSENT;
}

static bool add_devices(na_torch_profile *profile, yyjson_val *list)
{
    size_t index, count;
    yyjson_val *properties;
    yyjson_arr_foreach(list, index, count, properties)
    {
        yyjson_val *name = yyjson_obj_get(properties, "name");
        na_torch_device device = {.id = number_in(properties, "id"),
                                  .memory = number_in(properties, "totalGlobalMem"),
                                  .multiprocessors = number_in(properties, "numSms")};
        if (!yyjson_is_str(name) || device.id == NA_ABSENT)
            continue;
        if (!na_strings_add(&profile->labels, yyjson_get_str(name), yyjson_get_len(name),
                            &device.name) ||
            !NA_RESERVE(profile->devices, profile->device_capacity, profile->device_count + 1))
            return false;
        profile->devices[profile->device_count++] = device;
    }
    return true;
}

typedef enum {
    SCHEMA,
    EVENTS,
    BASE_TIME,
    DISTRIBUTED,
    DEVICES,
    OTHER_MEMBER,
} member;

static const char *const quoted_keys[] = {
    [SCHEMA] = "\"schemaVersion\"",          [EVENTS] = "\"traceEvents\"",
    [BASE_TIME] = "\"baseTimeNanoseconds\"", [DISTRIBUTED] = "\"distributedInfo\"",
    [DEVICES] = "\"deviceProperties\"",      [OTHER_MEMBER] = NULL,
};

static member member_named(yyjson_val *key)
{
    member found = SCHEMA;
    while (found < OTHER_MEMBER &&
           !yyjson_equals_strn(key, quoted_keys[found] + 1, strlen(quoted_keys[found]) - 2))
        found++;
    return found;
}

/* Returns false if it is not valid. */
static bool read_member(na_torch_profile *profile, na_json *json, bool *has_events)
{
    yyjson_val *value = na_json_value(json);
    if (!value)
        return false;
    member key = member_named(value);
    if (!na_json_take(json, ':'))
        na_json_refuse_next(json, "expected a colon");
    if (key == EVENTS && na_json_take(json, '[')) {
        na_json_check_end(json);
        read_events(profile, json);
        return *has_events = true;
    }
    value = na_json_value(json);
    profile->is_from_pytorch |= key == SCHEMA;
    if (key == BASE_TIME && yyjson_is_num(value)) {
        /* A tool that rewrote the file may have made a real number of it. */
        double real = yyjson_get_num(value);
        if (real >= 0 && real < 0x1p62)
            profile->base_utc_ns = yyjson_is_int(value) ? yyjson_get_sint(value) : (int64_t)real;
    }
    if (key == DISTRIBUTED)
        profile->rank = number_in(value, "rank");
    if (key == DEVICES)
        require(json, add_devices(profile, value));
    return value && na_json_ends_member(json);
}

/* Kineto writes the file's own path and the user's metadata as they are, so a member may not be
 * valid. Each has a line of its own. */
static bool read_members(na_torch_profile *profile, na_json *json)
{
    bool has_events = false;
    while (!json->error && !na_json_take(json, '}')) {
        if (read_member(profile, json, &has_events)) {
            na_json_take(json, ',');
        } else if (!profile->is_from_pytorch ||
                   json->invalid.code == YYJSON_READ_ERROR_UNEXPECTED_END) {
            na_json_refuse_invalid(json);
        } else if (!na_json_find_line(json, quoted_keys)) {
            if (!has_events)
                na_json_refuse_invalid(json);
            break;
        }
    }
    return has_events;
}

static void complete_sizes(na_torch_profile *profile)
{
    for (size_t i = 0; i < profile->gpu_count; i++) {
        na_gpu_event *work = &profile->gpu_events[i];
        if (work->bytes != NA_ABSENT)
            continue;
        work->bytes = (int64_t)na_map_get(&profile->bytes_of_calls, (uint64_t)work->correlation);
        profile->unsized += work->kind == NA_TORCH_MEMCPY && !work->bytes;
    }
}

int na_torch_read(na_torch_profile *profile, const char *path, na_job *job, na_refusal *refusal)
{
    na_json json;
    na_json_open(&json, path, job, refusal);
    profile->rank = NA_ABSENT;
    if (na_json_take(&json, '['))
        read_events(profile, &json);
    else if (!na_json_take(&json, '{'))
        na_json_refuse_next(&json, "expected an object");
    else if (!read_members(profile, &json))
        na_json_refuse(&json, "format", OTHER_JSON ": it has no list \"traceEvents\"");
    if (!profile->is_from_pytorch)
        na_json_refuse(&json, "format", OTHER_JSON ": none of its events is of PyTorch's kinds");
    if (na_json_peek(&json) != NA_JSON_END)
        na_json_refuse_next(&json, "more text follows the trace");
    complete_sizes(profile);
    return na_json_close(&json);
}

void na_torch_free(na_torch_profile *profile)
{
    na_strings_free(&profile->names);
    na_strings_free(&profile->functions);
    na_strings_free(&profile->gpu_names);
    na_strings_free(&profile->labels);
    na_keys_free(&profile->thread_keys);
    na_map_free(&profile->bytes_of_calls);
    free(profile->cpu_events);
    free(profile->gpu_events);
    free(profile->threads);
    free(profile->devices);
}
