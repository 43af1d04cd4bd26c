#include "trace/timeline/perfetto.h"

#include "trace/model/ids.h"
#include "trace/timeline/protobuf.h"
#include "trace/timeline/walk.h"

#include <math.h>

/* Field numbers and values of Perfetto's protos/perfetto/trace/perfetto_trace.proto. */
enum {
    TRACE_PACKET = 1,

    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,
    SEQUENCE_STATE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2,

    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT_UUID = 5,
    TRACK_COUNTER = 8,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,

    EVENT_CATEGORY_IIDS = 3,
    EVENT_ANNOTATIONS = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_IID = 10,
    EVENT_TRACK_UUID = 11,
    EVENT_CATEGORIES = 22,
    EVENT_NAME = 23,
    EVENT_COUNTER_VALUE = 44, /* the one that is a double */
    EVENT_FLOW_IDS = 47,
    EVENT_TERMINATING_FLOW_IDS = 48,
    TYPE_SLICE_BEGIN = 1,
    TYPE_SLICE_END = 2,
    TYPE_INSTANT = 3,
    TYPE_COUNTER = 4,

    ANNOTATION_BOOL = 2,
    ANNOTATION_INT = 4,
    ANNOTATION_DOUBLE = 5,
    ANNOTATION_NAME = 10,

    INTERNED_CATEGORIES = 1,
    INTERNED_NAMES = 2,
    INTERNED_IID = 1,
    INTERNED_TEXT = 2,
};

enum {
    CHUNK_BYTES = 1 << 16
};

typedef struct {
    const na_trace *trace;
    na_output *out;
    na_output packets; /* whole packets on their way to `out` */
    int64_t origin;
    uint64_t uuid;     /* of the track being written */
    uint8_t *interned; /* for each string, a bit for each table that has it */
    /* Lists of the GPU work that each call launched. Entries are an op's index plus 1, which is
     * also the id of its flow; 0 ends a list. */
    uint32_t *first_launched, *next_launched;
    uint32_t *pids; /* by process, as shown */
} writer;

NA_INLINE size_t begin_packet(writer *self)
{
    size_t packet = na_proto_begin(&self->packets, TRACE_PACKET);
    na_proto_integer(&self->packets, PACKET_SEQUENCE_ID, 1);
    return packet;
}

static int send_packets(writer *self)
{
    if (self->packets.error)
        return self->packets.error;
    na_put(self->out, self->packets.bytes, self->packets.length);
    self->packets.length = 0;
    return self->out->error;
}

NA_INLINE int end_packet(writer *self, size_t packet)
{
    na_proto_end(&self->packets, packet);
    return self->packets.length < CHUNK_BYTES ? self->packets.error : send_packets(self);
}

/* Perfetto goes by the ids, so a later holder of one gets a number that Linux does not use. */
static bool choose_pids(writer *self)
{
    na_map taken = {0};
    bool fits = true;
    for (uint32_t i = 0; fits && i < self->trace->process_count; i++) {
        uint32_t pid = self->trace->processes[i].pid;
        self->pids[i] = na_map_get(&taken, pid) ? (1U << 24) + i : pid;
        fits = na_map_put(&taken, pid, 1);
    }
    na_map_free(&taken);
    return fits;
}

static int describe_process(writer *self, uint32_t process, const char *name)
{
    na_output *out = &self->packets;
    size_t packet = begin_packet(self);
    size_t descriptor = na_proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    na_proto_integer(out, TRACK_UUID, process + 1ULL);
    size_t details = na_proto_begin(out, TRACK_PROCESS);
    na_proto_integer(out, PROCESS_PID, self->pids[process]);
    if (*name)
        na_proto_text(out, PROCESS_NAME, name);
    na_proto_end(out, details);
    na_proto_end(out, descriptor);
    return end_packet(self, packet);
}

static int describe_track(writer *self, const na_layout *layout, const na_track *track)
{
    const na_trace *trace = self->trace;
    na_output *out = &self->packets;
    size_t packet = begin_packet(self);
    size_t descriptor = na_proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    na_proto_integer(out, TRACK_UUID, self->uuid);
    if (track->kind == NA_TRACK_STACK) {
        const na_thread *thread = &trace->threads[track->thread];
        size_t details = na_proto_begin(out, TRACK_THREAD);
        uint32_t pid = self->pids[track->process];
        bool is_main = thread->tid == trace->processes[track->process].pid;
        na_proto_integer(out, THREAD_PID, pid);
        na_proto_integer(out, THREAD_TID, is_main ? pid : NA_TID_OF(thread->global_id));
        if (thread->name)
            na_proto_text(out, THREAD_NAME, na_trace_text(trace, thread->name));
        na_proto_end(out, details);
    } else {
        /* Perfetto draws sibling tracks of one name as one, which puts the lanes together. */
        na_proto_integer(out, TRACK_PARENT_UUID, track->process + 1ULL);
        size_t name = na_proto_begin(out, TRACK_NAME);
        na_track_put_title(out, layout, track);
        na_proto_end(out, name);
    }
    na_proto_end(out, descriptor);
    return end_packet(self, packet);
}

static NA_COLD void intern_now(writer *self, unsigned table, na_string string)
{
    self->interned[string] |= (uint8_t)(1U << table);
    na_output *out = &self->packets;
    size_t packet = begin_packet(self);
    size_t data = na_proto_begin(out, PACKET_INTERNED_DATA);
    size_t entry = na_proto_begin(out, table);
    na_proto_integer(out, INTERNED_IID, string + 1ULL);
    na_proto_text(out, INTERNED_TEXT, na_trace_text(self->trace, string));
    na_proto_end(out, entry);
    na_proto_end(out, data);
    na_proto_end(out, packet);
}

/* Sends a string once, in a packet of its own. Its id in `table` is `string` plus 1. */
NA_INLINE void intern(writer *self, unsigned table, na_string string)
{
    if (NA_UNLIKELY(!(self->interned[string] & 1U << table)))
        intern_now(self, table, string);
}

static void annotate(na_output *out, const char *name, unsigned field, uint64_t bits)
{
    size_t annotation = na_proto_begin(out, EVENT_ANNOTATIONS);
    na_proto_text(out, ANNOTATION_NAME, name);
    if (field == ANNOTATION_DOUBLE)
        na_proto_fixed64(out, field, bits);
    else
        na_proto_integer(out, field, bits);
    na_proto_end(out, annotation);
}

static void put_payload(writer *self, uint32_t row)
{
    const na_payload *payload = na_trace_payload(self->trace, row);
    if (payload) /* `integer` shares its bits with `real` */
        annotate(&self->packets, "payload", payload->is_real ? ANNOTATION_DOUBLE : ANNOTATION_INT,
                 (uint64_t)payload->integer);
}

/* Perfetto drops a flow that ends before it begins, as it can when two clocks disagree. */
static bool has_flow(const na_trace *trace, const na_gpu_op *op)
{
    return op->call != NA_NONE && !trace->calls[op->call].repeat &&
           trace->calls[op->call].start <= op->start;
}

static void put_call_details(writer *self, uint32_t call)
{
    na_output *out = &self->packets;
    na_proto_text(out, EVENT_CATEGORIES, "cuda");
    annotate(out, "correlation", ANNOTATION_INT, self->trace->calls[call].correlation);
    for (uint32_t flow = self->first_launched[call]; flow; flow = self->next_launched[flow - 1])
        na_proto_fixed64(out, EVENT_FLOW_IDS, flow);
}

static void put_gpu_details(writer *self, uint32_t index)
{
    const na_gpu_op *op = &self->trace->gpu_ops[index];
    na_output *out = &self->packets;
    na_proto_text(out, EVENT_CATEGORIES, na_gpu_kind_name(op));
    annotate(out, "correlation", ANNOTATION_INT, op->correlation);
    if (op->collective)
        annotate(out, "collective", ANNOTATION_INT, 1);
    if (op->bytes)
        annotate(out, "bytes", ANNOTATION_INT, (uint64_t)op->bytes);
    if (has_flow(self->trace, op))
        na_proto_fixed64(out, EVENT_TERMINATING_FLOW_IDS, index + 1ULL);
}

NA_INLINE void put_details(writer *self, const na_item *item)
{
    const na_trace *trace = self->trace;
    switch (item->kind) {
    case NA_ITEM_RANGE:
        if (trace->ranges[item->index].flags & NA_RANGE_CUT)
            annotate(&self->packets, "cut", ANNOTATION_BOOL, 1);
        if (trace->ranges[item->index].flags & NA_RANGE_RESUMED)
            annotate(&self->packets, "resumed", ANNOTATION_BOOL, 1);
        if (trace->payload_count)
            put_payload(self, trace->ranges[item->index].row);
        break;
    case NA_ITEM_CALL:
        put_call_details(self, item->index);
        break;
    case NA_ITEM_GPU:
        put_gpu_details(self, item->index);
        break;
    case NA_ITEM_MARK:
        put_payload(self, trace->marks[item->index].row);
        break;
    }
}

/* Starts the event of a packet that has just begun. */
NA_INLINE size_t begin_event(writer *self, int64_t time, unsigned type)
{
    na_output *out = &self->packets;
    na_proto_integer(out, PACKET_TIMESTAMP, (uint64_t)(time - self->origin));
    size_t event = na_proto_begin(out, PACKET_TRACK_EVENT);
    na_proto_integer(out, EVENT_TYPE, type);
    na_proto_integer(out, EVENT_TRACK_UUID, self->uuid);
    return event;
}

static int enter(void *context, const na_item *item, size_t depth)
{
    (void)depth;
    writer *self = context;
    na_output *out = &self->packets;
    const na_label *label = na_item_label(self->trace, item);
    na_string name = na_item_name(self->trace, item);
    na_string categories[] = {label ? label->domain : 0, label ? label->category : 0};
    intern(self, INTERNED_NAMES, name);
    for (size_t i = 0; i < NA_COUNT(categories); i++) {
        if (categories[i])
            intern(self, INTERNED_CATEGORIES, categories[i]);
    }

    size_t packet = begin_packet(self);
    na_proto_integer(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    size_t event = begin_event(self, item->start,
                               item->kind == NA_ITEM_MARK ? TYPE_INSTANT : TYPE_SLICE_BEGIN);
    na_proto_integer(out, EVENT_NAME_IID, name + 1ULL);
    for (size_t i = 0; i < NA_COUNT(categories); i++) {
        if (categories[i])
            na_proto_integer(out, EVENT_CATEGORY_IIDS, categories[i] + 1ULL);
    }
    put_details(self, item);
    na_proto_end(out, event);
    return end_packet(self, packet);
}

static int leave(void *context, const na_item *item, size_t depth)
{
    (void)depth;
    writer *self = context;
    if (item->kind == NA_ITEM_MARK)
        return 0;
    size_t packet = begin_packet(self);
    na_proto_end(&self->packets, begin_event(self, item->end, TYPE_SLICE_END));
    return end_packet(self, packet);
}

/* A counter's track has its finite values. The others would spoil its scale, so they are instants
 * on a second track. */
static int describe_counter(writer *self, const na_counter *counter, bool is_finite)
{
    na_output *out = &self->packets;
    size_t packet = begin_packet(self);
    size_t descriptor = na_proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    na_proto_integer(out, TRACK_UUID, self->uuid);
    na_proto_integer(out, TRACK_PARENT_UUID, counter->process + 1ULL);
    size_t name = na_proto_begin(out, TRACK_NAME);
    na_put_text(out, na_trace_text(self->trace, counter->name));
    na_put_text(out, is_finite ? "" : " (not finite)");
    na_proto_end(out, name);
    if (is_finite)
        na_proto_end(out, na_proto_begin(out, TRACK_COUNTER));
    na_proto_end(out, descriptor);
    return end_packet(self, packet);
}

static int put_sample(writer *self, const na_sample *sample)
{
    na_output *out = &self->packets;
    double value = sample->value;
    size_t packet = begin_packet(self);
    size_t event = begin_event(self, sample->time, isfinite(value) ? TYPE_COUNTER : TYPE_INSTANT);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (isfinite(value))
        na_proto_fixed64(out, EVENT_COUNTER_VALUE, bits);
    else
        na_proto_text(out, EVENT_NAME, isnan(value) ? "no value" : value > 0 ? "inf" : "-inf");
    na_proto_end(out, event);
    return end_packet(self, packet);
}

/* Writes the next track, unless the counter has no sample for it. */
static int write_counter(writer *self, const na_counter *counter, bool is_finite, na_job *job)
{
    self->uuid++;
    int error = 0;
    for (size_t i = 0, written = 0; i < counter->sample_count && !error; i++) {
        if ((isfinite(counter->samples[i].value) != 0) != is_finite)
            continue;
        if (written == 0)
            error = describe_counter(self, counter, is_finite);
        if (!error)
            error =
                na_job_tick(job, written++) ? put_sample(self, &counter->samples[i]) : ECANCELED;
    }
    return error;
}

static int write_all(writer *self, const na_layout *layout, const char *const *process_names,
                     na_job *job)
{
    const na_trace *trace = self->trace;
    for (size_t i = trace->gpu_op_count; i-- > 0;) {
        if (has_flow(trace, &trace->gpu_ops[i])) {
            self->next_launched[i] = self->first_launched[trace->gpu_ops[i].call];
            self->first_launched[trace->gpu_ops[i].call] = (uint32_t)i + 1;
        }
    }
    size_t packet = begin_packet(self);
    na_proto_integer(&self->packets, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    int error = end_packet(self, packet);
    for (uint32_t i = 0; i < trace->process_count && !error; i++)
        error = describe_process(self, i, process_names[i]);
    size_t total = layout->item_count;
    for (size_t i = 0; i < trace->counter_count; i++)
        total += trace->counters[i].sample_count;
    na_job_stage(job, "Writing", total);
    self->uuid = trace->process_count;
    for (size_t i = 0; i < layout->track_count && !error; i++) {
        self->uuid++;
        error = describe_track(self, layout, &layout->tracks[i]);
        if (!error)
            error = na_track_walk(layout, &layout->tracks[i], enter, leave, self, job);
    }
    for (size_t i = 0; i < trace->counter_count && !error; i++) {
        error = write_counter(self, &trace->counters[i], true, job);
        if (!error)
            error = write_counter(self, &trace->counters[i], false, job);
    }
    return error ? error : send_packets(self);
}

int na_perfetto_write(const na_layout *layout, const char *const *process_names, na_output *out,
                      na_job *job)
{
    const na_trace *trace = layout->trace;
    writer self = {
        .trace = trace,
        .out = out,
        .packets = na_output_to(NA_TO_MEMORY, NULL),
        .origin = trace->start < 0 ? trace->start : 0,
        .interned = calloc(trace->strings.count + 1, sizeof(uint8_t)),
        .first_launched = calloc(trace->call_count + 1, sizeof(uint32_t)),
        .pids = calloc(trace->process_count + 1, sizeof(uint32_t)),
        .next_launched = calloc(trace->gpu_op_count + 1, sizeof(uint32_t)),
    };
    int error = ENOMEM;
    if (self.interned && self.first_launched && self.next_launched && self.pids &&
        choose_pids(&self))
        error = write_all(&self, layout, process_names, job);
    na_output_close(&self.packets);
    free(self.interned);
    free(self.first_launched);
    free(self.next_launched);
    free(self.pids);
    return error;
}
