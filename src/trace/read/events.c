/* Reads NVTX_EVENTS. Each worker takes a span of row ids through a connection of its own. */
#include "trace/read/reader.h"

#define COLUMNS                                                                                    \
    "start end eventType category? color? text? globalTid endGlobalTid? textId? domainId? "
#define PAYLOAD_COLUMNS "uint64Value? int64Value? uint32Value? int32Value? doubleValue? floatValue?"

enum {
    START,
    END,
    TYPE,
    CATEGORY,
    COLOR,
    TEXT,
    THREAD,
    END_THREAD,
    TEXT_ID,
    DOMAIN_ID,
    FIRST_PAYLOAD,
    FIRST_REAL_PAYLOAD = FIRST_PAYLOAD + 4,
    PAYLOAD_END = FIRST_REAL_PAYLOAD + 2,
};

enum {
    ROWS_PER_WORKER = 20000,
};

NA_INLINE int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

NA_INLINE bool find_label(na_part *part, sqlite3_value **columns, uint64_t global_id,
                          uint32_t *label)
{
    na_string registered, text = 0;
    if (!na_string_column(part->reader, columns[TEXT_ID], &registered) &&
        !na_text_column(&part->texts, columns[TEXT], &text))
        return false;
    uint64_t key[NA_RAW_WIDTH] = {
        [NA_RAW_PROCESS] = NA_PROCESS_OF(global_id),
        [NA_RAW_DOMAIN] = (uint64_t)sqlite3_value_int64(columns[DOMAIN_ID]),
        [NA_RAW_CATEGORY_COLOR] = na_pair((uint32_t)sqlite3_value_int64(columns[CATEGORY]),
                                          (uint32_t)sqlite3_value_int64(columns[COLOR])),
        [NA_RAW_MESSAGE] = na_pair(registered, text),
    };
    return na_keys_add(&part->labels, key, NA_RAW_WIDTH, label);
}

na_thread_ranges *na_part_lane(na_part *part, uint64_t global_id, bool start_end)
{
    uint64_t key[] = {global_id, start_end};
    uint32_t number;
    if (!NA_RESERVE(part->lanes, part->lane_capacity, part->lane_count + 1) ||
        !na_keys_add(&part->lane_keys, key, NA_COUNT(key), &number))
        return NULL;
    if (number == part->lane_count)
        part->lanes[part->lane_count++] =
            (na_thread_ranges){.global_id = global_id, .start_end = start_end};
    return part->last_lane = &part->lanes[number];
}

NA_INLINE int store_range(na_part *part, na_range range, uint64_t global_id)
{
    bool start_end = range.flags & NA_RANGE_START_END;
    part->last_range[start_end] = later(part->last_range[start_end], range.end);

    na_thread_ranges *lane = part->last_lane;
    if (!lane || lane->global_id != global_id || lane->start_end != start_end)
        lane = na_part_lane(part, global_id, start_end);
    if (!lane || !NA_RESERVE(lane->ranges, lane->capacity, lane->count + 1))
        return ENOMEM;
    lane->ranges[lane->count++] = range;
    return 0;
}

NA_INLINE int take_range(na_part *part, na_range range, uint64_t global_id)
{
    if (NA_UNLIKELY(range.end > part->reader->first_capture_end) && !(range.flags & NA_RANGE_OPEN))
        part->repaired += na_repair_clock(part->reader, global_id, &range);
    if (NA_UNLIKELY(range.end < range.start)) {
        range.end = range.start;
        part->backwards++;
    }
    return store_range(part, range, global_id);
}

int na_add_range(na_part *part, na_range range, uint64_t global_id)
{
    return store_range(part, range, global_id);
}

static int take_event(na_part *part, na_instant event, int64_t end)
{
    part->last_event = later(part->last_event, later(event.time, end));
    if (!NA_RESERVE(part->events, part->event_capacity, part->event_count + 1))
        return ENOMEM;
    part->events[part->event_count++] = event;
    return 0;
}

static bool take_payload(na_part *part, uint32_t row, sqlite3_value **columns)
{
    for (size_t at = FIRST_PAYLOAD; at < PAYLOAD_END; at++) {
        if (sqlite3_value_type(columns[at]) == SQLITE_NULL)
            continue;
        if (!NA_RESERVE(part->payloads, part->payload_capacity, part->payload_count + 1))
            return false;
        na_payload payload = {.row = row, .is_real = at >= FIRST_REAL_PAYLOAD};
        if (payload.is_real)
            payload.real = sqlite3_value_double(columns[at]);
        else
            payload.integer = sqlite3_value_int64(columns[at]);
        if (at == FIRST_PAYLOAD && payload.integer < 0) { /* unsigned, and too large to fit */
            payload.real = (double)(uint64_t)payload.integer;
            payload.is_real = true;
        }
        part->payloads[part->payload_count++] = payload;
        break;
    }
    return true;
}

static int take_row(void *context, int64_t row, sqlite3_value **columns)
{
    na_part *part = context;
    na_range range = {.start = sqlite3_value_int64(columns[START]), .row = (uint32_t)row};
    bool ended = na_column(columns[END], &range.end);
    if (!ended)
        range.end = range.start;
    int error = na_check_times(&part->database, range.start, range.end);
    if (error)
        return error;
    uint64_t global_id = (uint64_t)sqlite3_value_int64(columns[THREAD]);
    if (!find_label(part, columns, global_id, &range.label) ||
        (part->reader->options->payloads && !take_payload(part, range.row, columns)))
        return ENOMEM;

    int type = sqlite3_value_int(columns[TYPE]);
    if (type == NA_EVENT_START_END || type == NA_EVENT_IMPORTED_START_END) {
        range.flags = NA_RANGE_START_END;
        if (sqlite3_value_type(columns[END_THREAD]) != SQLITE_NULL)
            range.flags |= NA_RANGE_OTHER_THREAD;
    } else if (type != NA_EVENT_PUSH_POP && type != NA_EVENT_IMPORTED_PUSH_POP) {
        na_instant event = {range.start, global_id, range.label, range.row, type};
        return take_event(part, event, range.end);
    }
    if (NA_UNLIKELY(!ended)) {
        range.flags |= NA_RANGE_OPEN | NA_RANGE_CUT;
        part->open++;
    }
    return take_range(part, range, global_id);
}

static int read_part(void *context, size_t worker)
{
    na_reader *reader = context;
    na_part *part = &reader->parts[worker];
    int error = na_database_open(&part->database, reader->path, reader->job);
    const char *columns = reader->options->payloads ? COLUMNS PAYLOAD_COLUMNS : COLUMNS;
    if (!error)
        error =
            na_database_scan(&part->database, "NVTX_EVENTS", columns, part->rows, take_row, part);
    na_database_close(&part->database);
    return error;
}

int na_read_events(na_reader *reader)
{
    if (reader->options->skipped & NA_PART_RANGES)
        return 0;
    na_rows rows;
    int error = na_database_rows(&reader->database, "NVTX_EVENTS", &rows);
    if (error || rows.last < rows.first)
        return error;
    if (rows.first < 0 || rows.last >= NA_NONE - 1)
        return na_database_refuse(&reader->database,
                                  "its NVTX row ids are outside the limits of 0 and 2^32 - 3");
    uint64_t count = na_rows_count(rows);
    reader->part_count = na_job_workers(count, ROWS_PER_WORKER);
    for (size_t i = 0; i < reader->part_count; i++)
        reader->parts[i] = (na_part){
            .reader = reader,
            .rows = na_rows_share(rows, i, reader->part_count),
            .last_event = -NA_TIME_LIMIT,
            .last_range = {-NA_TIME_LIMIT, -NA_TIME_LIMIT},
        };
    na_job_stage(reader->job, "Reading ranges", count);
    error = na_job_parallel(reader->job, reader->part_count, read_part, reader);

    na_trace *trace = reader->trace;
    trace->open_end = trace->open_end_push_pop = trace->open_end_ranges = -NA_TIME_LIMIT;
    for (size_t i = 0; i < reader->part_count; i++) {
        const na_part *part = &reader->parts[i];
        if (part->database.problem[0])
            na_database_refuse(&reader->database, "%s", part->database.problem);
        int64_t last_range = later(part->last_range[0], part->last_range[1]);
        trace->open_end_push_pop = later(trace->open_end_push_pop, part->last_range[0]);
        trace->open_end_ranges = later(trace->open_end_ranges, last_range);
        trace->open_end = later(trace->open_end, later(last_range, part->last_event));
        reader->outcome->repaired += part->repaired;
        reader->outcome->backwards += part->backwards;
    }
    return error;
}
