#include "trace/convert/convert.h"

#include "support/facts.h"
#include "support/os/files.h"
#include "trace/convert/replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LARGE_SPOOL_BYTES = 4 << 20
};

static const char *cut_reason(const na_conversion *segment)
{
    if (segment->snapshot.header.stop_reason != NA_STOP_NONE)
        return "limit";
    if (segment->snapshot.state == NA_SEGMENT_RUNNING)
        return "running";
    return segment->snapshot.state == NA_SEGMENT_CLOSED || segment->replaced ? "exit" : "crash";
}

/* Ends all that is still open, and returns when. */
static int64_t cut(na_replay *replay, const na_conversion *segment)
{
    const na_snapshot *snapshot = replay->snapshot;
    na_events *events = &replay->database->events;
    int64_t time = snapshot->header.stop_reason != NA_STOP_NONE
                       ? replay->stop_time
                       : na_timebase_ns(&replay->timebase, snapshot->latest.ticks) + 1 +
                             (int64_t)snapshot->ns_since_latest;
    time = time > replay->last_time ? time : replay->last_time + 1;

    size_t open = replay->unfinished.count;
    for (size_t i = open; i-- > 0;)
        na_events_end(events, replay->unfinished.rows[i], time, 0);
    for (size_t i = 0; i < replay->loose_ends.capacity; i++) {
        na_loose_end *loose = na_map_pointer(replay->loose_ends.slots[i].value);
        if (loose && loose->row) {
            na_events_end(events, loose->row, time, 0);
            open++;
        }
        free(loose);
    }
    const char *reason = cut_reason(segment);
    if (open || strcmp(reason, "exit") != 0) {
        char fact[64];
        snprintf(fact, sizeof fact, NA_FACTS_VERSION "\tcut\treason=%s", reason);
        na_replay_fact(replay, snapshot->main_thread, time, fact);
    }
    return time;
}

static const char *const stop_reasons[] = {
    [NA_STOP_MAX_SIZE] = "max-size", [NA_STOP_DISK] = "disk", [NA_STOP_MEMORY] = "memory"};
static const char *const loss_reasons[] = {[NA_OMITTED_TIME] = "timestamp",
                                           [NA_OMITTED_PAYLOAD] = "payload",
                                           [NA_OMITTED_VERSION] = "extension"};

static void state_dropped(na_replay *replay, int64_t time, const char *reason, uint64_t count)
{
    char fact[80];
    snprintf(fact, sizeof fact, NA_FACTS_VERSION "\tdropped\treason=%s\tcount=%" PRIu64, reason,
             count);
    na_replay_fact(replay, replay->snapshot->main_thread, time, fact);
}

/* Readers take the thread with the process's id for the main one, unless this says otherwise. */
static void state_main_thread(na_replay *replay)
{
    const na_log_header *header = &replay->snapshot->header;
    uint32_t tid = replay->snapshot->main_thread;
    if (tid == header->pid)
        return;
    char fact[96];
    snprintf(fact, sizeof fact,
             NA_FACTS_VERSION "\tpid\tsince=%" PRIu64 "\tborn=%" PRIu64 "\tmain=%" PRIu32,
             header->birth.since, header->birth.born, tid);
    na_replay_fact(replay, tid, na_timebase_ns(&replay->timebase, header->opened.ticks), fact);
}

static void convert_segment(na_trace_file *database, na_counter_tables *counters,
                            na_conversion *segment, na_program *program, int log, na_job *job)
{
    const na_timebase timebase = segment->timebase;
    const na_log_header *header = &segment->snapshot.header;
    bool stopped = header->stop_reason != NA_STOP_NONE;
    na_replay replay = {
        .database = database,
        .snapshot = &segment->snapshot,
        .job = job,
        .timebase = timebase,
        .log = log,
        .process = segment->process,
        .program = program,
        .counters = counters,
        .stop_time = stopped ? na_timebase_ns(&timebase, header->stopped.ticks) + 1 : INT64_MAX,
    };
    na_string name =
        na_replay_text(&replay, header->program, strnlen(header->program, sizeof header->program));
    na_replay_require(&replay, na_map_put(&database->programs, replay.process, name + 1ULL));
    na_replay_definitions(&replay);
    na_replay_streams(&replay);
    state_main_thread(&replay);
    int64_t end = cut(&replay, segment);
    database->duration = end > database->duration ? end : database->duration;
    segment->ranges = replay.ranges;
    if (stopped) {
        segment->dropped = replay.dropped + header->dropped;
        state_dropped(&replay, end, stop_reasons[header->stop_reason], segment->dropped);
    }
    for (na_omission loss = 0; loss < NA_OMITTED_COUNT; loss++) {
        if (replay.losses[loss])
            state_dropped(&replay, end, loss_reasons[loss], replay.losses[loss]);
    }
    na_map_free(&replay.domains);
    na_map_free(&replay.strings);
    na_map_free(&replay.loose_ends);
    free(replay.sites);
    free(replay.toggles);
    free(replay.unfinished.rows);
}

/* By machine, process and time, so that a process's segments follow each other. */
static int compare_segments(const void *left, const void *right)
{
    const na_log_header *a = &(*(const na_snapshot *const *)left)->header;
    const na_log_header *b = &(*(const na_snapshot *const *)right)->header;
    int boots = memcmp(a->boot_id, b->boot_id, sizeof a->boot_id);
    if (boots || a->pid != b->pid)
        return boots ? boots : a->pid < b->pid ? -1 : 1;
    if (a->birth.since != b->birth.since)
        return a->birth.since < b->birth.since ? -1 : 1;
    return (a->opened.monotonic_ns > b->opened.monotonic_ns) -
           (a->opened.monotonic_ns < b->opened.monotonic_ns);
}

/* Processes in different containers may have one id at the same time, which no exec explains. */
static bool is_same_process(const na_snapshot *earlier, const na_snapshot *later)
{
    na_birth first = earlier->header.birth, next = later->header.birth;
    return first.since == next.since ||
           (na_is_same_process(first, next) && earlier->state != NA_SEGMENT_RUNNING &&
            earlier->latest.monotonic_ns / 1000 <= next.since);
}

/* The order of `snapshots` is that above. Each is the first member of a na_conversion.
 *
 * A process that got the id of an earlier one is told from it by a machine number of its own. */
static void identify(const na_snapshot **snapshots, size_t count, const na_timebase *timebases)
{
    uint64_t machines = count ? timebases[count - 1].machine + 1ULL : 0, holder = 0;
    for (size_t i = 0; i < count; i++) {
        na_conversion *segment = (na_conversion *)snapshots[i];
        na_conversion *before = i ? (na_conversion *)snapshots[i - 1] : NULL;
        const na_log_header *header = &snapshots[i]->header;
        segment->timebase = timebases[i];
        if (!before || before->snapshot.header.pid != header->pid ||
            before->timebase.machine != timebases[i].machine)
            holder = 0;
        else if (is_same_process(&before->snapshot, snapshots[i]))
            before->replaced = before->snapshot.state == NA_SEGMENT_CRASHED;
        else
            holder++;
        uint64_t machine = (timebases[i].machine + holder * machines) % 0x7FFF + 1;
        segment->process = machine << 48 | (uint64_t)(header->pid & 0xFFFFFF) << 24;
    }
}

static void forget_program(na_program *program)
{
    na_map_free(&program->streams);
    na_map_free(&program->ends);
    na_map_free(&program->counters);
    *program = (na_program){0};
}

static int write_trace(const na_snapshot **snapshots, size_t count, na_timebase *timebases,
                       na_trace_file *database, na_counter_tables *counters, na_job *job,
                       const char **culprit)
{
    qsort(snapshots, count, sizeof(const na_snapshot *), compare_segments);
    database->start_utc_ns = na_timebase_fit(snapshots, count, timebases);
    identify(snapshots, count, timebases);
    na_program program = {0};
    int log, error = 0;
    for (size_t i = 0; i < count && !database->events.pages.error; i++) {
        /* Streams are numbered anew in each program, and in version 1 in each segment. */
        const na_log_header *header = &snapshots[i]->header;
        if (i && (header->version == 1 || header->pid != snapshots[i - 1]->header.pid ||
                  header->birth.since != snapshots[i - 1]->header.birth.since))
            forget_program(&program);
        error = na_os_file_open(snapshots[i]->path, false, &log);
        if (error) {
            *culprit = snapshots[i]->path;
            break;
        }
        convert_segment(database, counters, (na_conversion *)snapshots[i], &program, log, job);
        na_os_file_close(log);
    }
    forget_program(&program);
    return error;
}

int na_convert(na_conversion *segments, size_t count, const char *output, na_job *job,
               const char **culprit)
{
    const na_snapshot **readable = calloc(count + 1, sizeof(const na_snapshot *));
    na_timebase *timebases = calloc(count + 1, sizeof *timebases);
    na_trace_file *database = calloc(1, sizeof *database);
    int error = readable && timebases && database ? 0 : ENOMEM;
    size_t readable_count = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && !error; i++) {
        na_snapshot *snapshot = &segments[i].snapshot;
        error = na_snapshot_take(snapshot, job);
        if (error) {
            *culprit = snapshot->path;
        } else if (na_snapshot_is_readable(snapshot)) {
            readable[readable_count++] = snapshot;
            bytes += snapshot->record_bytes;
        }
    }
    if (!error)
        error = na_trace_file_create(database, output, bytes > LARGE_SPOOL_BYTES);
    if (!error) {
        na_job_stage(job, "Converting", bytes);
        na_counter_tables counters = {0};
        error = write_trace(readable, readable_count, timebases, database, &counters, job, culprit);
        error = na_trace_file_close(database, error, job);
        if (!error)
            error = na_counter_tables_write(&counters, output, job);
        na_counter_tables_free(&counters);
    }
    free(database);
    free(timebases);
    free(readable);
    return error;
}
