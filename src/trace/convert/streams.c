#include "trace/convert/replay.h"

#include "support/facts.h"
#include "support/vector.h"

#include <stdlib.h>

/* The thread being replayed. Readers nest ranges by their times alone, so its times are made to
 * rise strictly: then that nesting is exactly the one recorded. */
typedef struct {
    na_replay *replay;
    na_events *events;
    uint64_t thread;
    int64_t time;
    int64_t barrier; /* when the segment next pauses, resumes or stops */
    size_t toggles_passed;
    bool paused, stopped;
    na_row_stack calls;
    na_map pushed; /* the segment's domain id -> na_row_stack that this map owns */
} stream;

NA_INLINE void push(stream *self, na_row_stack *stack, uint64_t row)
{
    if (NA_LIKELY(NA_RESERVE(stack->rows, stack->capacity, stack->count + 1)))
        stack->rows[stack->count++] = row;
    else
        na_replay_require(self->replay, false);
}

NA_INLINE void pop(stream *self, na_row_stack *stack, int64_t end)
{
    uint64_t row = stack->count ? stack->rows[--stack->count] : 0;
    if (row) {
        na_events_end(self->events, row, end, 0);
        self->replay->ranges -= end < 0;
    }
}

static void pop_all(stream *self, na_row_stack *stack, int64_t end)
{
    while (stack->count)
        pop(self, stack, end);
}

static NA_COLD void cross_barriers(stream *self, int64_t time)
{
    const na_replay *replay = self->replay;
    size_t low = self->toggles_passed, high = replay->toggle_count;
    /* Calls are only open while recording is on, so the next change of state is a pause. */
    if (low < high && replay->toggles[low] <= time)
        pop_all(self, &self->calls, replay->toggles[low]);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (replay->toggles[middle] <= time)
            low = middle + 1;
        else
            high = middle;
    }
    self->toggles_passed = low;
    self->paused = low % 2 == 1;
    self->stopped = time >= replay->stop_time;
    self->barrier = low < replay->toggle_count && replay->toggles[low] < replay->stop_time
                        ? replay->toggles[low]
                        : replay->stop_time;
}

NA_INLINE void enter(stream *self, uint32_t kind, uint32_t site_id)
{
    na_replay *replay = self->replay;
    if (NA_UNLIKELY(self->paused))
        return;
    if (NA_UNLIKELY((size_t)site_id - 1 >= replay->site_count)) {
        replay->snapshot->damaged |= site_id != 0;
        push(self, &self->calls, 0);
        return;
    }
    const na_site_row *site = &replay->sites[site_id - 1];
    *na_events_add(self->events) = (na_row){
        .start = self->time,
        .end = self->time,
        .thread = self->thread,
        .text = site->text,
        .domain = site->domain,
        .category = site->category,
        .color = kind == NA_RECORD_RESUME ? (site->color & 0xFFFFFF) | NA_ALPHA_RESUMED << 24
                                          : site->color,
        .type = NA_TYPE_PUSH_POP,
        .has_color = true,
    };
    replay->ranges++;
    push(self, &self->calls, self->events->last_row);
}

/* Returns the map's item for `key`, zeroed if it is new, or NULL. */
static void *find_or_add(stream *self, na_map *map, uint64_t key, size_t size)
{
    void *item = na_map_pointer(na_map_get(map, key));
    if (item)
        return item;
    item = calloc(1, size);
    if (na_replay_require(self->replay, item && na_map_put(map, key, (uintptr_t)item)))
        return item;
    free(item);
    return NULL;
}

/* `row` is 0 for the end of a start/end range. */
static void join_ends(stream *self, uint64_t range_id, uint64_t row)
{
    na_replay *replay = self->replay;
    na_loose_end here = {row, self->time, self->thread};
    na_loose_end *there = find_or_add(self, &replay->loose_ends, range_id, sizeof *there);
    if (!there)
        return;
    if (!there->thread) {
        *there = here;
    } else if (!there->row != !row) {
        const na_loose_end *start = row ? &here : there, *end = row ? there : &here;
        na_events_end(self->events, start->row, end->time > start->time ? end->time : start->time,
                      end->thread == start->thread ? 0 : end->thread);
        na_map_remove(&replay->loose_ends, range_id);
        free(there);
    }
}

/* Adds the row of a mark or a range at the stream's time. Returns NULL if the body is malformed. */
static na_row *add_row(stream *self, uint8_t type, const uint64_t *body, size_t words)
{
    na_replay *replay = self->replay;
    na_event event;
    size_t length = words * sizeof *body;
    if (length < sizeof event)
        return NULL;
    memcpy(&event, body, sizeof event);
    if (event.text_length > length - sizeof event || event.payload_type > NVTX_PAYLOAD_TYPE_FLOAT)
        return NULL;
    const char *text = (const char *)body + sizeof event;
    uint64_t string = event.string ? na_map_get(&replay->strings, event.string) : 1;
    replay->snapshot->damaged |= !string;
    na_row *row = na_events_add(self->events);
    *row = (na_row){
        .start = self->time,
        .end = self->time,
        .thread = self->thread,
        .range_id = event.range_id,
        .payload = event.payload,
        .text = event.string ? (na_string)(string - (string > 0))
                             : na_replay_text(replay, text, event.text_length),
        .domain = (uint32_t)na_map_get(&replay->domains, event.domain),
        .category = event.category,
        .color = event.color,
        .type = type,
        .has_color = event.has_color != 0,
        .payload_type = (uint8_t)event.payload_type,
    };
    replay->ranges += type != NA_TYPE_MARK;
    return row;
}

/* In the order of the kinds of record, both of the present and of the past. */
static const uint8_t row_types[] = {NA_TYPE_MARK, NA_TYPE_PUSH_POP, NA_TYPE_START_END};

static bool add_event(stream *self, uint32_t kind, const uint64_t *body, size_t words)
{
    const na_row *row = add_row(self, row_types[kind - NA_RECORD_MARK], body, words);
    if (row && kind == NA_RECORD_START) {
        join_ends(self, row->range_id, self->events->last_row);
    } else if (row && kind == NA_RECORD_PUSH) {
        uint32_t domain;
        memcpy(&domain, (const char *)body + offsetof(na_event, domain), sizeof domain);
        na_row_stack *stack = find_or_add(self, &self->pushed, domain, sizeof *stack);
        if (stack)
            push(self, stack, self->events->last_row);
    }
    return row;
}

/* Moves two times that the program gave to the trace's clock, and into the part of the segment
 * that has passed. Returns false, and counts the loss, if they lie outside it or run backwards. */
static bool place(stream *self, na_time_span span, int64_t *start, int64_t *end)
{
    const double slack = 1e6; /* for clocks that were not read at one moment */
    na_replay *replay = self->replay;
    const na_timebase *base = &replay->timebase;
    double opened = (double)na_timebase_ns(base, replay->snapshot->header.opened.ticks);
    double now = (double)self->time;
    double from = na_timebase_exact_ns(base, span.start.ticks) + (double)span.start.ns;
    double to = na_timebase_exact_ns(base, span.end.ticks) + (double)span.end.ns;
    if (!(from <= to && to >= opened && to <= now + slack)) {
        replay->losses[NA_OMITTED_TIME]++;
        return false;
    }
    *end = to < now ? (int64_t)to : self->time;
    *start = (int64_t)(from > opened ? from : opened);
    *start = *start < *end ? *start : *end;
    return true;
}

static bool add_past_event(stream *self, uint32_t kind, const uint64_t *body, size_t words)
{
    na_time_span span;
    size_t skipped = sizeof span / sizeof *body;
    if (words < skipped)
        return false;
    memcpy(&span, body, sizeof span);
    int64_t start, end;
    if (!place(self, span, &start, &end))
        return true;
    na_row *row =
        add_row(self, row_types[kind - NA_RECORD_PAST_MARK], body + skipped, words - skipped);
    if (row) {
        row->start = start;
        row->end = end;
    }
    return row;
}

static bool add_sample(stream *self, const uint64_t *body, size_t words)
{
    na_replay *replay = self->replay;
    na_sample_head head;
    size_t skipped = sizeof head / sizeof *body;
    if (words < skipped)
        return false;
    memcpy(&head, body, sizeof head);
    uint64_t type = na_map_get(&replay->program->counters, head.counter);
    size_t count = head.lacks_values ? 0 : words - skipped;
    if (!type || (count && count != replay->counters->types[type - 1].field_count)) {
        replay->snapshot->damaged = true;
        return true;
    }
    int64_t time = self->time;
    if (!head.has_time || place(self, (na_time_span){head.time, head.time}, &time, &time))
        na_replay_require(replay, na_counter_tables_add_sample(replay->counters, type - 1, time,
                                                               self->thread,
                                                               count ? body + skipped : NULL));
    return true;
}

/* Replays a record that an NVTX call made. Returns false if it is malformed. */
static NA_NOINLINE bool replay_call(stream *self, const uint64_t *record)
{
    uint32_t kind = na_record_kind(*record), operand = na_record_operand(*record);
    if (kind == NA_RECORD_POP) {
        na_row_stack *stack = na_map_pointer(na_map_get(&self->pushed, operand));
        if (stack)
            pop(self, stack, self->time);
        return true;
    }
    if (kind == NA_RECORD_END && operand == 1) {
        join_ends(self, record[1], 0);
        return true;
    }
    if (kind >= NA_RECORD_MARK && kind <= NA_RECORD_START)
        return add_event(self, kind, record + 1, operand);
    if (kind >= NA_RECORD_PAST_MARK && kind <= NA_RECORD_PAST_START_END)
        return add_past_event(self, kind, record + 1, operand);
    if (kind == NA_RECORD_LOSS && operand == 2 && record[1] < NA_OMITTED_COUNT) {
        self->replay->losses[record[1]] += record[2];
        return true;
    }
    return kind == NA_RECORD_SAMPLE && add_sample(self, record + 1, operand);
}

static void count_dropped(na_replay *replay, uint32_t kind)
{
    if (kind == NA_RECORD_DISCARD)
        replay->dropped -= replay->dropped > 0;
    else
        replay->dropped += kind == NA_RECORD_ENTER || kind == NA_RECORD_RESUME ||
                           kind == NA_RECORD_PUSH || kind == NA_RECORD_START ||
                           kind == NA_RECORD_PAST_PUSH_POP || kind == NA_RECORD_PAST_START_END;
}

static bool replay_chunk(stream *self, uint64_t epoch, const uint64_t *words, size_t count)
{
    const na_timebase timebase = self->replay->timebase;
    for (size_t at = 0; at < count; at += na_record_words(words[at])) {
        uint64_t word = words[at];
        uint32_t kind = na_record_kind(word);
        int64_t time = na_timebase_ns(&timebase, epoch << 32 | (uint32_t)word);
        time = time > self->time ? time : self->time + 1;
        if (NA_UNLIKELY(time >= self->barrier || self->stopped)) {
            cross_barriers(self, time);
            if (self->stopped) {
                count_dropped(self->replay, kind);
                continue;
            }
        }
        self->time = time;
        if (kind == NA_RECORD_EXIT)
            pop(self, &self->calls, time);
        else if (kind == NA_RECORD_ENTER || kind == NA_RECORD_RESUME)
            enter(self, kind, na_record_operand(word));
        else if (kind == NA_RECORD_DISCARD)
            pop(self, &self->calls, -1);
        else if (na_record_words(word) > count - at || !replay_call(self, words + at))
            return false;
    }
    return true;
}

static void empty_stack(stream *self, na_row_stack *stack, int64_t exit_time)
{
    if (exit_time < self->replay->stop_time)
        pop_all(self, stack, exit_time);
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->rows[i])
            push(self, &self->replay->unfinished, stack->rows[i]);
    }
    free(stack->rows);
}

/* `exit_time` is INT64_MAX for a thread that outlived the segment. */
static void finish_stream(stream *self, int64_t exit_time)
{
    na_replay *replay = self->replay;
    if (exit_time < replay->stop_time)
        self->time = exit_time = exit_time > self->time ? exit_time : self->time + 1;
    cross_barriers(self, exit_time);
    empty_stack(self, &self->calls, exit_time);
    for (size_t i = 0; i < self->pushed.capacity; i++) {
        na_row_stack *stack = na_map_pointer(self->pushed.slots[i].value);
        if (stack)
            empty_stack(self, stack, exit_time);
        free(stack);
    }
    na_map_free(&self->pushed);
    if (self->time > replay->last_time)
        replay->last_time = self->time;
}

/* Readers tell a thread from an earlier one with its id by a fact that lies between their events.
 * It comes as early as it can, since a thread may be named before it records. */
static void take_thread_id(na_replay *replay, na_chunk chunk)
{
    uint64_t earlier = na_map_get(&replay->program->streams, chunk.tid);
    if (earlier && earlier != chunk.stream) {
        int64_t end = (int64_t)na_map_get(&replay->program->ends, chunk.tid);
        int64_t opened = na_timebase_ns(&replay->timebase, replay->snapshot->header.opened.ticks);
        na_replay_fact(replay, chunk.tid, end > opened ? end : opened, NA_FACTS_VERSION "\ttid");
    }
    na_replay_require(replay, !chunk.stream ||
                                  na_map_put(&replay->program->streams, chunk.tid, chunk.stream));
}

static bool has_exited(const na_indexed_block *entry, const na_indexed_block *end)
{
    while (entry < end && entry->block.kind != NA_BLOCK_THREAD_END)
        entry++;
    return entry < end;
}

static void replay_stream(na_replay *replay, const na_indexed_block *entry,
                          const na_indexed_block *end, uint64_t *words)
{
    stream self = {.replay = replay,
                   .events = &replay->database->events,
                   .thread = na_replay_thread(replay, entry->block.chunk.tid),
                   .time = -1};
    const na_chunk first = entry->block.chunk;
    take_thread_id(replay, first);
    int64_t exit_time = INT64_MAX;
    int *error = na_replay_error(replay);
    bool intact = true;
    /* A thread that was still recording when its process died has left its buffer. */
    replay->snapshot->damaged |= replay->snapshot->state == NA_SEGMENT_CRASHED &&
                                 replay->stop_time == INT64_MAX && !end[-1].copy &&
                                 !has_exited(entry, end);
    for (uint64_t sequence = 0; entry < end && intact && !*error; entry++) {
        const na_block *block = &entry->block;
        if (block->chunk.sequence > sequence) {
            intact = false;
        } else if (block->kind == NA_BLOCK_THREAD_END) {
            exit_time = na_timebase_ns(&replay->timebase, block->written.ticks);
        } else if (block->chunk.sequence ==
                   sequence) { /* else it is a buffer that the log has too */
            sequence++;
            *error = na_job_advance(replay->job, block->length)
                         ? na_snapshot_read(replay->log, entry, words)
                         : ECANCELED;
            if (!*error)
                intact =
                    replay_chunk(&self, block->chunk.epoch, words, block->length / sizeof *words);
        }
    }
    replay->snapshot->damaged |= !intact;
    finish_stream(&self, exit_time);
    na_replay_require(replay, self.time < 0 || na_map_put(&replay->program->ends, first.tid,
                                                          (uint64_t)self.time + 1));
}

void na_replay_streams(na_replay *replay)
{
    const na_indexed_block *blocks = replay->snapshot->blocks;
    size_t count = replay->snapshot->stream_block_count;
    uint64_t *words = malloc(NA_BUFFER_BYTES);
    na_replay_require(replay, words);
    for (size_t first = 0, end = 0; words && first < count; first = end) {
        while (end < count && blocks[end].block.chunk.stream == blocks[first].block.chunk.stream)
            end++;
        replay_stream(replay, blocks + first, blocks + end, words);
    }
    free(words);
}
