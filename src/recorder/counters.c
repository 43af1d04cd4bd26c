#include "recorder/counters.h"

#include "recorder/calls.h"
#include "recorder/lock.h"
#include "recorder/names.h"
#include "recorder/recording.h"
#include "recorder/registry.h"
#include "recorder/schemas.h"
#include "recorder/segment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_FIELDS = NA_LONGEST_RECORD_WORDS - 1 - sizeof(na_sample_head) / sizeof(uint64_t),
    LONGEST_NAME = 1024,
};

/* One number of a sample. Values are kept as the 64 bits that format.h describes. */
typedef struct {
    na_entry entry;
    size_t offset;
    size_t element; /* 1 + its index in an array, or 0 */
    _Atomic uint64_t last_value;
} field;

typedef struct {
    nvtxDomainHandle_t domain;
    char *name;
    uint32_t id;
    _Atomic uint32_t segment; /* the last one that it was defined in */
    size_t sample_size;       /* 0 if that is not known */
    size_t bytes_read;        /* of a sample: up to the end of its last field or timestamp */
    na_time_source clock;     /* of a batch's timestamps */
    na_entry_run timestamp;   /* the entry that holds a sample's time, if there is one */
    bool lacks_fields;        /* some are not numbers, or there are too many */
    atomic_bool has_last_value;
    size_t field_count;
    field fields[];
} counter_group;

typedef struct {
    na_sample_head head;
    uint64_t values[MOST_FIELDS];
} sample;

uint64_t na_call_register_scope(nvtxDomainHandle_t domain, const nvtxScopeAttr_t *scope)
{
    static char nothing;
    if (!scope || scope->structSize < sizeof *scope)
        return 0;
    return na_registered_add(NA_REGISTERED_SCOPE, domain, scope->scopeId, &nothing);
}

/* The part of a sample that is being walked: all of it, or an element of an array of structures. */
typedef struct {
    counter_group *counter;
    size_t offset, element; /* as in a field */
} part;

static void add_fields(void *context, na_entry_run item);

static void add_part(part *within, const na_schema *schema)
{
    na_walk walk = {.size = SIZE_MAX, .visit = add_fields, .context = within};
    na_schema_walk(schema, &walk);
    within->counter->lacks_fields |= walk.has_skipped;
}

static void add_fields(void *context, na_entry_run item)
{
    const part *within = context;
    counter_group *counter = within->counter;
    const na_entry *entry = item.entry;
    bool is_number = entry->form >= NA_FORM_SIGNED && entry->form <= NA_FORM_REAL;
    bool is_array = entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY;
    item.offset += within->offset;
    if (item.count == 1 && !within->element && na_entry_is_timestamp(entry)) {
        counter->timestamp = item;
    } else if ((is_number || entry->nested) && item.count <= MOST_FIELDS - counter->field_count) {
        for (size_t i = 0; i < item.count; i++) {
            part each = {counter, item.offset + i * entry->size,
                         is_array ? i + 1 : within->element};
            if (is_number)
                counter->fields[counter->field_count++] =
                    (field){.entry = *entry, .offset = each.offset, .element = each.element};
            else
                add_part(&each, entry->nested);
        }
    } else {
        counter->lacks_fields = true;
        return;
    }
    size_t end = item.offset + item.count * entry->size;
    counter->bytes_read = end > counter->bytes_read ? end : counter->bytes_read;
}

/* A counter without a schema can still be sampled by value. */
static void find_fields(counter_group *counter, uint64_t schema_id)
{
    const na_schema *schema = na_schema_find(counter->domain, schema_id);
    part whole = {.counter = counter};
    if (schema) {
        add_part(&whole, schema);
        counter->sample_size = schema->size;
    } else {
        na_entry entry = na_entry_of_type(schema_id ? schema_id : NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64);
        add_fields(&whole, (na_entry_run){.entry = &entry, .count = 1});
        counter->sample_size = entry.size;
    }
}

uint64_t na_call_register_counter(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *given)
{
    static _Atomic uint32_t last_id;
    if (!given || given->structSize < sizeof *given)
        return 0;
    counter_group *counter = calloc(1, sizeof *counter + MOST_FIELDS * sizeof(field));
    if (!counter)
        return 0;
    counter->domain = domain;
    counter->id = ++last_id;
    counter->clock = na_time_source_of(domain, given->semantics);
    find_fields(counter, given->schemaId);
    counter_group *smaller =
        realloc(counter, sizeof *counter + counter->field_count * sizeof(field));
    counter = smaller ? smaller : counter;
    char *name = strndup(given->name && *given->name ? given->name : "counter", LONGEST_NAME);
    counter->name = name;
    uint64_t id =
        name ? na_registered_add(NA_REGISTERED_COUNTER, domain, given->counterId, counter) : 0;
    if (!id) {
        free(name);
        free(counter);
    }
    return id;
}

static na_field_type type_of(const na_entry *entry)
{
    if (entry->form == NA_FORM_REAL)
        return entry->size > sizeof(float) ? NA_FIELD_DOUBLE : NA_FIELD_FLOAT;
    return entry->form == NA_FORM_SIGNED ? NA_FIELD_SIGNED : NA_FIELD_UNSIGNED;
}

static void write_field(const counter_group *counter, const field *each)
{
    char name[LONGEST_NAME + 32];
    int length =
        snprintf(name, LONGEST_NAME + 1, "%s", each->entry.name ? each->entry.name : counter->name);
    if (each->element)
        snprintf(name + (length < LONGEST_NAME ? length : LONGEST_NAME), 32, "[%zu]",
                 each->element - 1);
    na_field_type type = type_of(&each->entry);
    /* Readers take a float of another size for one that nsys has misread. */
    size_t size = type == NA_FIELD_FLOAT ? sizeof(float) : each->entry.size;
    na_block block = {.kind = NA_BLOCK_FIELD,
                      .field = {counter->id, type, (uint32_t)each->offset, (uint32_t)size}};
    na_segment_write_text(block, name);
}

static NA_COLD void define(counter_group *counter, uint32_t segment)
{
    na_lock();
    if (na_recording_is_writing(segment) && counter->segment != segment) {
        na_block block = {.kind = NA_BLOCK_COUNTER,
                          .counter = {counter->id, na_domain_id(counter->domain),
                                      (uint32_t)counter->field_count}};
        na_segment_write_text(block, counter->name);
        for (size_t i = 0; i < counter->field_count; i++)
            write_field(counter, &counter->fields[i]);
        counter->segment = segment;
    }
    na_unlock();
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double read_real(const na_entry *entry, const char *at)
{
    union {
        uint32_t bits;
        float single;
        double twice;
        long double longest;
    } number = {0};
    memcpy(&number, at, entry->size);
    if (entry->type == NVTX_PAYLOAD_ENTRY_TYPE_BF16) {
        number.bits <<= 16;
    } else if (entry->type == NVTX_PAYLOAD_ENTRY_TYPE_FLOAT16) {
        /* Moved into a float's bits, its exponent is 112 too small, unless it is the highest. */
        bool is_finite = (number.bits & 0x7C00) != 0x7C00;
        number.bits = (number.bits & 0x8000) << 16 | (number.bits & 0x7FFF) << 13 |
                      (is_finite ? 0 : 0x7F800000);
        number.single *= 0x1p112F;
    }
    if (entry->size <= sizeof(float))
        return number.single;
    return entry->size == sizeof(double) ? number.twice : (double)number.longest;
}

static void read_values(const counter_group *counter, const char *bytes, sample *taken)
{
    for (size_t i = 0; i < counter->field_count; i++) {
        const na_entry *entry = &counter->fields[i].entry;
        const char *at = bytes + counter->fields[i].offset;
        taken->values[i] = entry->form == NA_FORM_REAL
                               ? bits_of(read_real(entry, at))
                               : na_read_integer(at, entry->size, entry->form == NA_FORM_SIGNED);
    }
}

/* `time` is NULL for the present. The last value is kept between captures too, for a sample that
 * says "unchanged". */
static void store(counter_group *counter, sample *taken, bool has_values, const na_time *time)
{
    size_t count = counter->field_count;
    for (size_t i = 0; i < count; i++)
        atomic_store_explicit(&counter->fields[i].last_value, taken->values[i],
                              memory_order_relaxed);
    atomic_store_explicit(&counter->has_last_value, has_values, memory_order_release);
    uint32_t segment = na_segment_wanting(counter->domain, 0);
    if (!segment)
        return;
    if (NA_UNLIKELY(counter->segment != segment))
        define(counter, segment);
    taken->head = (na_sample_head){
        .counter = counter->id, .has_time = time != NULL, .lacks_values = !has_values};
    if (time)
        taken->head.time = *time;
    na_record_body(segment, NA_RECORD_SAMPLE, taken, sizeof taken->head / sizeof(uint64_t) + count);
    if (counter->lacks_fields)
        na_count_loss(counter->domain, 0, NA_OMITTED_PAYLOAD, 1);
}

/* Returns NULL, having counted the loss, unless the counter is known and has a number. */
static counter_group *find(nvtxDomainHandle_t domain, uint64_t id, uint64_t samples)
{
    counter_group *counter = na_registered_find(NA_REGISTERED_COUNTER, domain, id);
    if (counter && counter->field_count)
        return counter;
    na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, samples);
    return NULL;
}

/* `is_integer` says whether `integer` is exactly the value. */
static void sample_number(nvtxDomainHandle_t domain, uint64_t id, double real, int64_t integer,
                          bool is_integer)
{
    counter_group *counter = find(domain, id, 1);
    if (!counter)
        return;
    bool is_real = counter->fields[0].entry.form == NA_FORM_REAL;
    if (counter->field_count > 1 || !(is_real || is_integer)) {
        na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, 1);
        return;
    }
    sample taken;
    taken.values[0] = is_real ? bits_of(real) : (uint64_t)integer;
    store(counter, &taken, true, NULL);
}

void na_call_sample_int64(nvtxDomainHandle_t domain, uint64_t counter, int64_t value)
{
    sample_number(domain, counter, (double)value, value, true);
}

void na_call_sample_float64(nvtxDomainHandle_t domain, uint64_t counter, double value)
{
    int64_t integer = value > -0x1p63 && value < 0x1p63 ? (int64_t)value : 0;
    sample_number(domain, counter, value, integer, (double)integer == value);
}

void na_call_sample(nvtxDomainHandle_t domain, uint64_t counter, const void *value, size_t size)
{
    counter_group *group = find(domain, counter, 1);
    if (group && (!value || size < group->bytes_read)) {
        na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, 1);
    } else if (group) {
        sample taken;
        read_values(group, value, &taken);
        store(group, &taken, true, NULL);
    }
}

void na_call_sample_no_value(nvtxDomainHandle_t domain, uint64_t counter, uint8_t reason)
{
    counter_group *group = find(domain, counter, 1);
    if (!group)
        return;
    bool repeats = reason == NVTX_COUNTER_SAMPLE_UNCHANGED && group->has_last_value;
    sample taken;
    for (size_t i = 0; i < group->field_count; i++)
        taken.values[i] = repeats ? group->fields[i].last_value : 0;
    store(group, &taken, repeats || reason == NVTX_COUNTER_SAMPLE_ZERO, NULL);
}

/* Finds the time of sample `index` of `count`, or returns false. */
static bool find_time(const counter_group *counter, const nvtxCounterBatch_t *batch, size_t index,
                      size_t count, na_time_readings *readings, na_time *time)
{
    const char *stamps = (const char *)batch->timestamps;
    size_t size = sizeof(uint64_t), known = stamps ? batch->timestampsSize / size : 0;
    bool from_end = batch->flags & NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR;
    bool is_pair = from_end || batch->flags & NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR;
    const na_entry *own = counter->timestamp.entry;
    na_time_source clock = counter->clock;
    if (own && own->clock != NA_TIME_UNSTATED && (!stamps || clock == NA_TIME_UNSTATED))
        clock = own->clock;
    uint64_t stamp;
    if (is_pair && known >= 2) {
        uint64_t steps = from_end ? index - (count - 1) : index;
        stamp = na_read_integer(stamps, size, false) +
                steps * na_read_integer(stamps + size, size, false);
    } else if (!is_pair && index < known) {
        stamp = na_read_integer(stamps + index * size, size, false);
    } else if (!stamps && own) {
        const char *bytes = (const char *)batch->counters + index * counter->sample_size;
        stamp = na_read_integer(bytes + counter->timestamp.offset, size, false);
    } else {
        return false;
    }
    return na_time_place(readings, clock, stamp, time);
}

void na_call_submit_samples(nvtxDomainHandle_t domain, const nvtxCounterBatch_t *batch)
{
    if (!batch || !batch->counters || !batch->countersSize)
        return;
    size_t stamps = batch->timestamps ? batch->timestampsSize / sizeof(uint64_t) : 0;
    uint64_t guessed_count = stamps ? stamps : 1;
    counter_group *counter = find(domain, batch->counterId, guessed_count);
    if (!counter)
        return;
    size_t size = counter->sample_size;
    if (!size || size < counter->bytes_read) {
        na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, guessed_count);
        return;
    }
    size_t count = batch->countersSize / size, untimed = 0;
    na_time_readings readings = {0};
    sample taken;
    na_time time;
    for (size_t i = 0; i < count; i++) {
        read_values(counter, (const char *)batch->counters + i * size, &taken);
        if (find_time(counter, batch, i, count, &readings, &time))
            store(counter, &taken, true, &time);
        else
            untimed++;
    }
    na_count_loss(domain, 0, NA_OMITTED_TIME, untimed);
    na_count_loss(domain, 0, NA_OMITTED_PAYLOAD, batch->countersSize % size != 0);
}
