/* When the capture ran, and the repair of the ranges that nsys closed at its end. */
#include "trace/read/reader.h"

#include <stdlib.h>

enum {
    CAPTURE_SLACK_NS = 1000000000, /* events can come a little after the capture's end */
    MACHINES = 1 << 16,
};

#define MACHINE_OF(global_id) ((uint64_t)(global_id) >> 48)

typedef struct {
    na_reader *reader;
    int64_t start, duration;
    int64_t shift; /* that `nsys export --ts-shift` or `--ts-normalize` added to every time */
} details;

static na_capture capture_of(int64_t start, int64_t duration, int64_t shift)
{
    const int64_t limit = NA_TIME_LIMIT / 2;
    if (duration > 0 && duration < limit && shift > -limit && shift < start && start < limit)
        return (na_capture){.start = shift, .end = shift + duration, .offset = start - shift};
    return (na_capture){.end = NA_TIME_LIMIT};
}

/* A trace that was joined from several has a row, with its own shift, for each. */
static int take_details(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    details *found = context;
    na_reader *reader = found->reader;
    int64_t start = sqlite3_value_int64(columns[0]), duration = sqlite3_value_int64(columns[1]);
    int64_t shift;
    if (na_column(columns[2], &shift)) {
        if (!reader->joined && !(reader->joined = calloc(MACHINES, sizeof *reader->joined)))
            return ENOMEM;
        na_capture capture = capture_of(start, duration, shift);
        reader->joined[MACHINE_OF(sqlite3_value_int64(columns[3]))] = capture;
        if (capture.end < reader->first_capture_end)
            reader->first_capture_end = capture.end;
    } else if (duration > found->duration) {
        found->start = start;
        found->duration = duration;
    }
    return 0;
}

static int take_setting(void *context, int64_t row, sqlite3_value **columns)
{
    (void)row;
    const char *name = (const char *)sqlite3_value_text(columns[0]);
    if (name && strcmp(name, "EXPORT_CONFIG_TIME_SHIFT") == 0)
        ((details *)context)->shift = sqlite3_value_int64(columns[1]);
    return 0;
}

int na_read_captures(na_reader *reader)
{
    static const char *const settings[] = {"META_DATA_EXPORT", "EXPORT_META_DATA"};
    na_database *database = &reader->database;
    details found = {.reader = reader};
    reader->first_capture_end = NA_TIME_LIMIT;
    int error =
        na_database_scan(database, "ANALYSIS_DETAILS", "startTime? duration? timeShift? globalVid?",
                         NA_ALL_ROWS, take_details, &found);
    for (size_t i = 0; !error && i < NA_COUNT(settings); i++)
        error = na_database_scan(database, settings[i], "name? value?", NA_ALL_ROWS, take_setting,
                                 &found);
    reader->capture = capture_of(found.start, found.duration, found.shift);
    if (!reader->joined)
        reader->first_capture_end = reader->capture.end;
    return error;
}

/* nsys closes the ranges that are open when a capture ends with times on the system clock: both
 * times of a push/pop range, and the end of a start/end range. A range is left alone if it is just
 * a little late, or would still be outside. */
bool na_repair_clock(const na_reader *reader, uint64_t global_id, na_range *range)
{
    const na_capture *capture =
        reader->joined ? &reader->joined[MACHINE_OF(global_id)] : &reader->capture;
    if (!capture->offset || range->end <= capture->end)
        return false;
    int64_t offset = capture->offset, excess = range->end - capture->end;
    if ((excess <= offset / 2 && excess <= CAPTURE_SLACK_NS) || excess > offset + CAPTURE_SLACK_NS)
        return false;
    int64_t start = range->start, end = range->end - offset;
    if (!(range->flags & NA_RANGE_START_END) && start - offset >= capture->start)
        start -= offset;
    if ((start > end && start > capture->end) || end < capture->start)
        return false;
    range->start = start;
    range->end = end > start ? end : start;
    range->flags |= NA_RANGE_CUT | NA_RANGE_CLOSED_BY_NSYS;
    return true;
}
