#include "trace/torch/json.h"

#include "support/compiler.h"
#include "support/os/files.h"
#include "support/vector.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* docs/reports.md states the limits. */
enum {
    LARGEST_FILE_GIB = 64,
    LARGEST_VALUE_MIB = 16,
    DEEPEST_NESTING = 100,
    WINDOW_BYTES = 64 * 1024,
    SHORT_WINDOW_BYTES = 4096,
    LARGEST_MENDED_BYTES = 1 << 20,
    LONGEST_TOKEN = 32, /* an error this close to the window's end may be the window's fault */
    MENDING_ATTEMPTS = 4,
};

#define SPACES " \t\r\n"

static yyjson_read_flag lenient(void)
{
    return YYJSON_READ_STOP_WHEN_DONE | YYJSON_READ_ALLOW_TRAILING_COMMAS |
           YYJSON_READ_ALLOW_INF_AND_NAN | YYJSON_READ_ALLOW_INVALID_UNICODE;
}

static void fail(na_json *json, int error)
{
    if (!json->error)
        json->error = error;
    json->at = json->length = 0;
}

void na_json_refuse(na_json *json, const char *kind, const char *format, ...)
{
    if (json->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(json->refusal->cause, sizeof json->refusal->cause, format, arguments);
    va_end(arguments);
    json->refusal->kind = kind;
    fail(json, EINVAL);
}

static uint64_t position(const na_json *json)
{
    return json->offset + json->at;
}

static void refuse_cut_off(na_json *json)
{
    na_json_refuse(json, "cut-off", "it is cut off after %" PRIu64 " bytes", json->size);
}

void na_json_refuse_invalid(na_json *json)
{
    if (json->invalid.code == YYJSON_READ_ERROR_UNEXPECTED_END)
        refuse_cut_off(json);
    else
        na_json_refuse(json, "damage", "it is not valid JSON at byte %zu: %s", json->invalid.pos,
                       json->invalid.msg);
}

static void mark_next_invalid(na_json *json, const char *why)
{
    bool has_ended = na_json_peek(json) == NA_JSON_END;
    json->invalid = (yyjson_read_err){.code = has_ended ? YYJSON_READ_ERROR_UNEXPECTED_END
                                                        : YYJSON_READ_ERROR_UNEXPECTED_CHARACTER,
                                      .msg = why,
                                      .pos = position(json)};
}

void na_json_refuse_next(na_json *json, const char *why)
{
    mark_next_invalid(json, why);
    na_json_refuse_invalid(json);
}

bool na_json_ends_member(na_json *json)
{
    if (na_json_peek(json) == ',' || na_json_peek(json) == '}')
        return true;
    mark_next_invalid(json, "expected a comma");
    return false;
}

/* Fills the window from `offset` on. Returns false if that gives no bytes. */
static bool load(na_json *json, uint64_t offset, size_t length)
{
    if (json->error)
        return false;
    if (length > json->size - offset)
        length = (size_t)(json->size - offset);
    uint64_t done = json->job->done;
    int error = !NA_RESERVE(json->window, json->capacity, length + YYJSON_PADDING_SIZE) ? ENOMEM
                : !na_job_advance(json->job, offset > done ? offset - done : 0)
                    ? ECANCELED
                    : na_os_file_read(json->file, json->window, length, offset);
    if (error) {
        fail(json, error);
        return false;
    }
    memset(json->window + length, 0, YYJSON_PADDING_SIZE);
    json->offset = offset;
    json->at = 0;
    json->length = length;
    return length > 0;
}

static bool holds_the_end(const na_json *json)
{
    return json->offset + json->length == json->size;
}

void na_json_open(na_json *json, const char *path, na_job *job, na_refusal *refusal)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    *json = (na_json){.job = job, .refusal = refusal, .allocator = yyjson_alc_dyn_new()};
    json->error = na_os_file_open(path, false, &json->file);
    if (!json->allocator)
        fail(json, ENOMEM);
    if (json->error)
        return;
    json->size = na_os_file_size(json->file);
    if (json->size > (uint64_t)LARGEST_FILE_GIB << 30)
        na_json_refuse(json, "limit", "it is larger than the limit of %d GiB", LARGEST_FILE_GIB);
    na_job_stage(job, "Reading JSON", json->size);
    if (load(json, 0, WINDOW_BYTES) && !memcmp(json->window, byte_order_mark, 3))
        json->at = 3;
}

int na_json_close(na_json *json)
{
    if (json->file >= 0)
        na_os_file_close(json->file);
    yyjson_doc_free(json->document);
    yyjson_alc_dyn_free(json->allocator);
    free(json->window);
    free(json->mended);
    return json->error;
}

void na_json_check_end(na_json *json)
{
    uint64_t here = position(json);
    if (!load(json, json->size - (json->size < LONGEST_TOKEN ? json->size : LONGEST_TOKEN),
              LONGEST_TOKEN))
        return;
    size_t length = json->length;
    while (length > 0 && memchr(SPACES, json->window[length - 1], sizeof SPACES - 1))
        length--;
    if (length > 0 && json->window[length - 1] != '}' && json->window[length - 1] != ']')
        refuse_cut_off(json);
    load(json, here, WINDOW_BYTES);
}

int na_json_peek(na_json *json)
{
    do {
        for (; json->at < json->length; json->at++) {
            unsigned char byte = (unsigned char)json->window[json->at];
            if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t')
                return byte;
        }
    } while (load(json, position(json), WINDOW_BYTES));
    return NA_JSON_END;
}

bool na_json_take(na_json *json, char byte)
{
    bool is_next = na_json_peek(json) == byte;
    json->at += is_next;
    return is_next;
}

bool na_json_find_line(na_json *json, const char *const *starts)
{
    while (na_json_peek(json) != NA_JSON_END) {
        const char *end = memchr(json->window + json->at, '\n', json->length - json->at);
        json->at = end ? (size_t)(end - json->window) : json->length;
        if (!end || na_json_peek(json) == NA_JSON_END)
            continue;
        if (json->length - json->at < LONGEST_TOKEN && !load(json, position(json), WINDOW_BYTES))
            break;
        for (const char *const *start = starts; *start; start++)
            if (!strncmp(json->window + json->at, *start, strlen(*start)))
                return true;
    }
    return false;
}

static yyjson_val *parse(na_json *json, char *text, size_t length, yyjson_read_flag flags,
                         yyjson_read_err *error)
{
    yyjson_doc_free(json->document);
    json->document = yyjson_read_opts(text, length, flags | lenient(), json->allocator, error);
    if (!json->document && error->code == YYJSON_READ_ERROR_MEMORY_ALLOCATION)
        fail(json, ENOMEM);
    return yyjson_doc_get_root(json->document);
}

static bool nests_deeper(yyjson_val *value, unsigned levels)
{
    if (!yyjson_is_ctn(value))
        return false;
    if (levels == 0)
        return true;
    size_t index, count;
    yyjson_val *key, *item;
    yyjson_arr_foreach(value, index, count, item) if (nests_deeper(item, levels - 1)) return true;
    yyjson_obj_foreach(value, index, count, key,
                       item) if (nests_deeper(item, levels - 1)) return true;
    return false;
}

/* Steps over the value that was just parsed. */
static yyjson_val *accept(na_json *json, yyjson_val *value)
{
    if (yyjson_doc_get_val_count(json->document) > DEEPEST_NESTING &&
        nests_deeper(value, DEEPEST_NESTING)) {
        na_json_refuse(json, "limit",
                       "the value at byte %" PRIu64 " is nested deeper than the limit of %d levels",
                       position(json), DEEPEST_NESTING);
        return NULL;
    }
    json->at += yyjson_doc_get_read_size(json->document);
    return value;
}

/* Parses in place, which spoils the window up to the value's end: each new attempt loads it anew.
 */
static yyjson_val *read_value(na_json *json, yyjson_read_flag flags)
{
    json->invalid.code = YYJSON_READ_ERROR_UNEXPECTED_END;
    while (na_json_peek(json) != NA_JSON_END) {
        uint64_t start = position(json);
        size_t available = json->length - json->at;
        yyjson_read_err *error = &json->invalid;
        yyjson_val *value =
            parse(json, json->window + json->at, available, flags | YYJSON_READ_INSITU, error);
        size_t reached = value ? yyjson_doc_get_read_size(json->document) : error->pos;
        if (holds_the_end(json) || reached + LONGEST_TOKEN < available) {
            if (value)
                return accept(json, value);
            error->pos += start;
            load(json, start, SHORT_WINDOW_BYTES);
            break;
        }
        if (available >= (size_t)LARGEST_VALUE_MIB << 20)
            na_json_refuse(json, "limit",
                           "the value at byte %" PRIu64 " is larger than the limit of %d MiB",
                           start, LARGEST_VALUE_MIB);
        load(json, start, available < WINDOW_BYTES ? WINDOW_BYTES : 2 * available);
    }
    return NULL;
}

yyjson_val *na_json_value(na_json *json)
{
    return read_value(json, 0);
}

static const char *find(const char *text, const char *end, const char *wanted)
{
    return memmem(text, (size_t)(end - text), wanted, strlen(wanted));
}

/* Kineto closes each event, and nothing in it, on a line that is indented by two. Returns the
 * length of the event at the window's start, or 0. */
static size_t measure_event(na_json *json)
{
    static const char closing[] = "\n  }";
    while (!json->error) {
        const char *found = find(json->window, json->window + json->length, closing);
        if (found)
            return (size_t)(found - json->window) + strlen(closing);
        if (holds_the_end(json) || json->length >= LARGEST_MENDED_BYTES)
            break;
        load(json, json->offset, 2 * json->length);
    }
    return 0;
}

/* Kineto writes a name as it is, with any quotes and backslashes, and then "pid". Returns the
 * length of the copy, which is at most doubled. */
static size_t copy_with_name_escaped(char *copy, const char *text, const char *end)
{
    static const char opening[] = "\"name\": \"";
    const char *name = find(text, end, opening);
    name = name ? name + strlen(opening) : end;
    const char *name_end = find(name, end, "\"pid\": ");
    name_end = name_end ? memrchr(name, '"', (size_t)(name_end - name)) : NULL;
    size_t length = 0;
    for (; text < end; text++) {
        if (name_end && text >= name && text < name_end && (*text == '"' || *text == '\\'))
            copy[length++] = '\\';
        copy[length++] = *text;
    }
    return length;
}

/* Some versions wrote arguments such as `N/A`, or nothing, as a value. Those that we read come
 * first, so the event is closed at the last key before the error. */
static yyjson_val *mend_event(na_json *json, size_t length)
{
    static const char closing[] = "null}}";
    if (!NA_RESERVE(json->mended, json->mended_capacity, 2 * length + sizeof closing)) {
        fail(json, ENOMEM);
        return NULL;
    }
    char *text = json->mended;
    size_t cut = length = copy_with_name_escaped(text, json->window, json->window + length);
    for (int attempt = 0; attempt < MENDING_ATTEMPTS; attempt++) {
        yyjson_read_err error;
        yyjson_val *event = parse(json, text, length, YYJSON_READ_NUMBER_AS_RAW, &error);
        if (event)
            return event;
        cut = error.pos < cut ? error.pos : cut - 1;
        while (cut >= 2 && memcmp(text + cut - 2, "\":", 2) != 0)
            cut--;
        if (cut < 2)
            break;
        length = (size_t)(stpcpy(text + cut, closing) - text);
    }
    return NULL;
}

yyjson_val *na_json_event(na_json *json, bool *was_invalid)
{
    yyjson_val *event = read_value(json, YYJSON_READ_NUMBER_AS_RAW);
    *was_invalid = !event;
    if (NA_LIKELY(event))
        return event;
    size_t length = measure_event(json);
    if (!length) {
        na_json_refuse_invalid(json);
        return NULL;
    }
    json->at = length;
    return mend_event(json, length);
}
