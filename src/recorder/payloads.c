#include "recorder/payloads.h"

#include "recorder/calls.h"
#include "recorder/recording.h"
#include "recorder/schemas.h"
#include "recorder/wide.h"

#include <stdlib.h>
#include <string.h>

enum {
    ROLE_BITS = 7 << 12,  /* of an entry's flags */
    EVENT_BITS = 15 << 3, /* of a schema's flags */
};

/* What the payloads of one event say. A later entry replaces an earlier one. */
typedef struct {
    const nvtxPayloadData_t *payloads; /* the memory that the event's pointers may lead into */
    size_t payload_count;
    na_time_readings *readings; /* NULL unless the event is deferred */
    const char *bytes;          /* of the payload being read */

    nvtxEventAttributes_t attributes;
    char *text; /* owned */
    uint64_t kind;
    na_time_span span;
    bool has_start, has_end, is_instant;
    bool has_unknown_clock, lacks_part;
} event;

/* How many bytes may be read at a pointer that a payload holds. */
static size_t room_at(const event *self, const na_entry *entry, const char *pointer)
{
    if (entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY)
        return pointer ? SIZE_MAX : 0;
    for (size_t i = 0; i < self->payload_count; i++) {
        const nvtxPayloadData_t *other = &self->payloads[i];
        uintptr_t offset = (uintptr_t)pointer - (uintptr_t)other->payload;
        if (other->payload && (other->size == SIZE_MAX ? offset == 0 : offset < other->size))
            return other->size - offset;
    }
    return 0;
}

static void take_message(event *self, na_entry_run item)
{
    const na_entry *entry = item.entry;
    const char *at = self->bytes + item.offset;
    if (entry->type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE && item.count &&
        !(entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER)) {
        self->attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        memcpy(&self->attributes.message, at, sizeof self->attributes.message);
        return;
    }
    size_t unit = na_code_unit_size(entry->type), count = item.count;
    uint64_t array = entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY;
    bool is_readable = entry->form == NA_FORM_TEXT;
    if (entry->form == NA_FORM_TEXT_POINTER &&
        array <= NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED) {
        memcpy((void *)&at, self->bytes + item.offset, sizeof at);
        count = room_at(self, entry, at) / unit;
        count = entry->detail && entry->detail < count ? entry->detail : count;
        is_readable = count > 0;
    }
    char *text = is_readable ? na_units_to_utf8(at, unit, count) : NULL;
    self->lacks_part |= !text;
    if (text) {
        free(self->text);
        self->attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
        self->attributes.message.ascii = self->text = text;
    }
}

/* Timestamps without a role are the start and the end, in that order. */
static void take_time(event *self, na_entry_run item)
{
    uint64_t role = item.entry->flags & ROLE_BITS;
    bool is_end = role ? role == NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END : self->has_start;
    if (!role && self->has_start && self->has_end)
        return;
    self->is_instant |= role == NVTX_PAYLOAD_ENTRY_FLAG_MARK;
    *(is_end ? &self->has_end : &self->has_start) = true;
    uint64_t stamp = na_read_integer(self->bytes + item.offset, sizeof stamp, false);
    self->has_unknown_clock |= !na_time_place(self->readings, item.entry->clock, stamp,
                                              is_end ? &self->span.end : &self->span.start);
}

static void take_item(void *context, na_entry_run item)
{
    event *self = context;
    const na_entry *entry = item.entry;
    const char *at = self->bytes + item.offset;
    bool is_single = item.count == 1 && !(entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER);
    if (entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE) {
        take_message(self, item);
    } else if (is_single && entry->type == NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY) {
        memcpy(&self->attributes.category, at, sizeof(uint32_t));
    } else if (is_single && entry->type == NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB) {
        self->attributes.colorType = NVTX_COLOR_ARGB;
        memcpy(&self->attributes.color, at, sizeof(uint32_t));
    } else if (is_single && self->readings && na_entry_is_timestamp(entry)) {
        take_time(self, item);
    }
}

/* Returns the size of what was read, or 0 if that is not known. */
static size_t read_payload(event *self, const na_schema *schema, const char *bytes, size_t size)
{
    na_walk walk = {.bytes = bytes, .size = size, .visit = take_item, .context = self};
    self->bytes = bytes;
    self->kind = schema->flags & EVENT_BITS ? schema->flags & EVENT_BITS : self->kind;
    size_t end = na_schema_walk(schema, &walk);
    self->lacks_part |= walk.has_skipped;
    return schema->size ? schema->size : end;
}

/* The caller passes the result to `finish`. */
static event read_event(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count,
                        na_time_readings *readings)
{
    event self = {.payloads = data, .payload_count = data ? count : 0, .readings = readings};
    for (size_t i = 0; i < self.payload_count; i++) {
        if (!data[i].size || data[i].schemaId < NVTX_PAYLOAD_SCHEMA_ID_STATIC_START)
            continue;
        const na_schema *schema = na_schema_find(domain, data[i].schemaId);
        if (schema && data[i].payload && data[i].size != SIZE_MAX)
            read_payload(&self, schema, data[i].payload, data[i].size);
        else
            self.lacks_part = true;
    }
    return self;
}

/* An entry that could not be read matters if the event is left without a name. */
static void finish(nvtxDomainHandle_t domain, event *self)
{
    if (self->lacks_part && !self->attributes.messageType)
        na_count_loss(domain, self->attributes.category, NA_OMITTED_PAYLOAD, 1);
    free(self->text);
}

void na_call_mark_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    event self = read_event(domain, data, count, NULL);
    na_call_mark(domain, &self.attributes);
    finish(domain, &self);
}

int na_call_push_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    event self = read_event(domain, data, count, NULL);
    int level = na_call_push(domain, &self.attributes);
    finish(domain, &self);
    return level;
}

nvtxRangeId_t na_call_start_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data,
                                    size_t count)
{
    event self = read_event(domain, data, count, NULL);
    nvtxRangeId_t range = na_call_start(domain, &self.attributes);
    finish(domain, &self);
    return range;
}

/* Returns 0 for what is neither a mark nor a whole range, such as a deferred push alone. */
static uint32_t record_kind(const event *self)
{
    if (self->has_start &&
        (self->kind == NVTX_PAYLOAD_SCHEMA_FLAG_MARK || (!self->kind && self->is_instant)))
        return NA_RECORD_PAST_MARK;
    if (!self->has_start || !self->has_end)
        return 0;
    return self->kind == NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND ? NA_RECORD_PAST_START_END
                                                                 : NA_RECORD_PAST_PUSH_POP;
}

static void submit(nvtxDomainHandle_t domain, event *self)
{
    uint32_t kind = record_kind(self);
    if (kind == NA_RECORD_PAST_MARK)
        self->span.end = self->span.start;
    if (kind && !self->has_unknown_clock) {
        na_record_past(domain, kind, &self->attributes, &self->span);
    } else {
        na_count_loss(domain, self->attributes.category,
                      kind ? NA_OMITTED_TIME : NA_OMITTED_PAYLOAD, 1);
        self->lacks_part = false;
    }
    finish(domain, self);
}

void na_call_submit_event(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    if (!na_recording_is_on())
        return;
    na_time_readings readings = {0};
    event self = read_event(domain, data, count, &readings);
    submit(domain, &self);
}

void na_call_submit_events(nvtxDomainHandle_t domain, const nvtxEventBatch_t *batch)
{
    if (!batch || !batch->events || !na_recording_is_on())
        return;
    const na_schema *schema = na_schema_find(domain, batch->eventSchemaId);
    const char *bytes = batch->events, *flexible = batch->flexData;
    const nvtxPayloadData_t memory[] = {
        {.size = batch->size, .payload = bytes},
        {.size = batch->flexDataSize,
         .payload = flexible ? flexible + batch->flexDataOffset : NULL},
    };
    na_time_readings readings = {0};
    size_t at = 0, step = 1;
    while (schema && step && at < batch->size) {
        event self = {.payloads = memory, .payload_count = NA_COUNT(memory), .readings = &readings};
        size_t left = batch->size - at;
        step = read_payload(&self, schema, bytes + at,
                            schema->size && schema->size < left ? schema->size : left);
        submit(domain, &self);
        at += step;
    }
    /* How many events the rest holds cannot be told. */
    if (at < batch->size)
        na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, 1);
}
