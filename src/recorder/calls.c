#include "recorder/calls.h"

#include "recorder/lock.h"
#include "recorder/names.h"
#include "recorder/segment.h"
#include "recorder/recording.h"
#include "recorder/wide.h"
#include "support/os/clock.h"
#include "support/facts.h"
#include "support/vector.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_INLINE_TEXT = (NA_LONGEST_RECORD_WORDS - 1) * sizeof(uint64_t) - sizeof(na_event),
    MOST_VERDICTS = 4096,
    RANGE_IDS_PER_CLAIM = 256,
};

nvtxDomainHandle_t na_call_create_domain(const char *name)
{
    if (!name)
        return NULL;
    na_lock();
    na_name *domain = na_names_domain(name);
    na_unlock();
    return (nvtxDomainHandle_t)domain;
}

nvtxStringHandle_t na_call_register_string(nvtxDomainHandle_t domain, const char *text)
{
    (void)domain;
    na_lock();
    na_name *string = na_names_string(text ? text : "");
    na_unlock();
    return (nvtxStringHandle_t)string;
}

void na_call_name_category(nvtxDomainHandle_t domain, uint32_t category, const char *name)
{
    if (!name)
        return;
    na_lock();
    na_names_category(na_domain_id(domain), category, name);
    na_unlock();
}

void na_call_name_thread(uint32_t thread_id, const char *name)
{
    if (!name)
        return;
    na_recording_this_thread(); /* so that a thread's own name is forgotten when it exits */
    na_lock();
    na_names_thread(thread_id, name);
    na_unlock();
}

NA_INLINE bool is_wanted(na_recording_thread *thread, nvtxDomainHandle_t domain, uint32_t category)
{
    enum {
        UNKNOWN,
        NO,
        YES
    };
    uint32_t version = na_names_verdicts;
    if (NA_UNLIKELY(thread->verdicts_version != version ||
                    thread->verdicts.count > MOST_VERDICTS)) {
        na_map_free(&thread->verdicts);
        thread->verdicts_version = version;
    }
    uint64_t key = (uint64_t)na_domain_id(domain) << 32 | category;
    uint64_t verdict = na_map_get(&thread->verdicts, key);
    if (NA_UNLIKELY(verdict == UNKNOWN)) {
        na_lock();
        verdict = na_names_allow((const na_name *)domain, category) ? YES : NO;
        na_map_put(&thread->verdicts, key, verdict);
        na_unlock();
    }
    return verdict == YES;
}

static NA_COLD void define_string(na_name *string, uint32_t segment)
{
    na_lock();
    if (na_recording_is_writing(segment) && string->segment != segment) {
        na_segment_write_text((na_block){.kind = NA_BLOCK_STRING, .id = string->id}, string->text);
        string->segment = segment;
    }
    na_unlock();
}

NA_INLINE uint32_t registered_id(na_name *string, uint32_t segment)
{
    if (NA_UNLIKELY(string->segment != segment))
        define_string(string, segment);
    return string->id;
}

static NA_COLD uint32_t long_text_id(const char *text, uint32_t segment)
{
    na_lock();
    uint32_t id = na_recording_is_writing(segment) ? na_names_write_unregistered(text) : 0;
    na_unlock();
    return id;
}

NA_INLINE uint64_t payload_bits(const nvtxEventAttributes_t *attributes)
{
    switch (attributes->payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
    case NVTX_PAYLOAD_TYPE_INT64:
    case NVTX_PAYLOAD_TYPE_DOUBLE:
        return attributes->payload.ullValue;
    default:
        return attributes->payload.uiValue;
    }
}

NA_INLINE na_event describe(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    na_event event = {.domain = na_domain_id(domain), .category = attributes->category};
    if (attributes->colorType == NVTX_COLOR_ARGB) {
        event.has_color = true;
        event.color = attributes->color;
    }
    if (attributes->payloadType >= NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 &&
        attributes->payloadType <= NVTX_PAYLOAD_TYPE_FLOAT) {
        event.payload_type = (uint16_t)attributes->payloadType;
        event.payload = payload_bits(attributes);
    }
    return event;
}

/* Readers stop at a zero word, so storing the first one last hides a torn record. */
static void commit(na_lane *lane, uint32_t kind, uint32_t operand, uint64_t ticks)
{
    uint64_t word = na_record_word(NA_TAG(kind, operand), ticks);
    atomic_store_explicit(lane->next, word, memory_order_release);
    lane->begin = lane->next += na_record_words(word);
}

NA_INLINE bool write_event(na_recording_thread *thread, uint32_t segment, uint32_t kind,
                           const na_time_span *span, na_event *event, const char *text)
{
    size_t before = span ? sizeof *span : 0;
    size_t length = text ? strnlen(text, LONGEST_INLINE_TEXT + 1) : 0;
    if (length > LONGEST_INLINE_TEXT - before)
        event->string = long_text_id(text, segment);
    else
        event->text_length = (uint32_t)length;
    uint32_t words = (before + sizeof *event + event->text_length + 7) / 8;
    uint64_t ticks = na_clock_ticks();
    if (!na_recording_make_room(thread, segment, 1 + words, ticks))
        return false;
    char *body = (char *)(thread->writer.lane.next + 1) + before;
    if (span)
        memcpy(body - before, span, before);
    memcpy(body, event, sizeof *event);
    if (event->text_length)
        memcpy(body + sizeof *event, text, event->text_length);
    commit(&thread->writer.lane, kind, words, ticks);
    return true;
}

/* The hook states its count of dropped ranges at the very end, when the segment may have stopped.
 * That fact is written all the same. */
static NA_COLD void keep_dropped_fact(uint32_t tid, uint32_t segment, const char *text)
{
    static const char prefix[] = NA_FACTS_VERSION "\tdropped\t";
    if (strncmp(text, prefix, sizeof prefix - 1) != 0)
        return;
    na_block block = {
        .kind = NA_BLOCK_FACT, .length = (uint32_t)strnlen(text, NA_LONGEST_TEXT), .id = tid};
    na_lock();
    if (na_recording_is_writing(segment))
        na_segment_write(block, text);
    na_unlock();
}

/* Returns the segment that took the event, or 0. It is inline so that events of the present, which
 * have no `span`, do not pay for those of the past. */
NA_INLINE uint32_t record_at(na_recording_thread *thread, uint32_t kind, nvtxDomainHandle_t domain,
                             const nvtxEventAttributes_t *attributes, uint64_t range_id,
                             const na_time_span *span)
{
    static const nvtxEventAttributes_t none;
    uint32_t segment = na_recording_segment;
    if (!segment)
        return 0;
    attributes = attributes ? attributes : &none;
    bool is_fact = kind == NA_RECORD_MARK && na_domain_id(domain) == NA_FACTS_DOMAIN_ID;
    if (!is_fact && (na_recording_paused || !is_wanted(thread, domain, attributes->category)))
        return 0;

    na_event event = describe(domain, attributes);
    event.range_id = range_id;
    const char *text = NULL;
    char *converted = NULL;
    if (attributes->messageType == NVTX_MESSAGE_TYPE_ASCII)
        text = attributes->message.ascii;
    else if (attributes->messageType == NVTX_MESSAGE_TYPE_UNICODE)
        text = converted = na_wide_to_utf8(attributes->message.unicode);
    else if (attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED &&
             attributes->message.registered)
        event.string = registered_id((na_name *)attributes->message.registered, segment);

    bool written = !(is_fact && na_segment_is_stopped()) &&
                   write_event(thread, segment, kind, span, &event, text);
    if (!written && is_fact && text)
        keep_dropped_fact(thread->tid, segment, text);
    if (!written && kind != (span ? NA_RECORD_PAST_MARK : NA_RECORD_MARK))
        na_recording_count_dropped(thread, segment, 1);
    if (converted) /* spares nearly every event a call */
        free(converted);
    return written ? segment : 0;
}

static uint32_t record(na_recording_thread *thread, uint32_t kind, nvtxDomainHandle_t domain,
                       const nvtxEventAttributes_t *attributes, uint64_t range_id)
{
    return record_at(thread, kind, domain, attributes, range_id, NULL);
}

void na_record_past(nvtxDomainHandle_t domain, uint32_t kind,
                    const nvtxEventAttributes_t *attributes, const na_time_span *span)
{
    na_recording_thread *thread = na_recording_this_thread();
    if (thread)
        record_at(thread, kind, domain, attributes, 0, span);
}

uint32_t na_segment_wanting(nvtxDomainHandle_t domain, uint32_t category)
{
    uint32_t segment = na_recording_segment;
    na_recording_thread *thread = na_recording_is_on() ? na_recording_this_thread() : NULL;
    return thread && is_wanted(thread, domain, category) ? segment : 0;
}

void na_record_body(uint32_t segment, uint32_t kind, const void *body, size_t words)
{
    na_recording_thread *thread = na_recording_this_thread();
    uint64_t ticks = na_clock_ticks();
    if (na_recording_make_room(thread, segment, 1 + words, ticks)) {
        memcpy((void *)(thread->writer.lane.next + 1), body, words * sizeof(uint64_t));
        commit(&thread->writer.lane, kind, (uint32_t)words, ticks);
    }
}

void na_count_loss(nvtxDomainHandle_t domain, uint32_t category, na_omission loss, uint64_t count)
{
    uint32_t segment = count ? na_segment_wanting(domain, category) : 0;
    if (segment)
        na_record_body(segment, NA_RECORD_LOSS, (uint64_t[]){loss, count}, 2);
}

void na_call_mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    na_recording_thread *thread = na_recording_this_thread();
    if (thread)
        record(thread, NA_RECORD_MARK, domain, attributes, 0);
}

/* Returns the domain's stack with room for one more, or NULL. */
static na_push_stack *stack_to_push(na_recording_thread *thread, uint32_t domain)
{
    if (!NA_RESERVE(thread->stacks, thread->stack_capacity, (size_t)domain + 1))
        return NULL;
    while (thread->stack_count <= domain)
        thread->stacks[thread->stack_count++] = (na_push_stack){0};
    na_push_stack *stack = &thread->stacks[domain];
    return NA_RESERVE(stack->segments, stack->capacity, stack->depth + 1) ? stack : NULL;
}

int na_call_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    na_recording_thread *thread = na_recording_this_thread();
    na_push_stack *stack = thread ? stack_to_push(thread, na_domain_id(domain)) : NULL;
    if (!stack) {
        na_lock();
        na_segment_stop(NA_STOP_MEMORY, 0);
        na_unlock();
        return -1;
    }
    stack->segments[stack->depth] = record(thread, NA_RECORD_PUSH, domain, attributes, 0);
    return (int)stack->depth++;
}

int na_call_pop(nvtxDomainHandle_t domain)
{
    uint64_t ticks = na_clock_ticks();
    na_recording_thread *thread = na_recording_this_thread();
    uint32_t id = na_domain_id(domain);
    if (!thread || id >= thread->stack_count || thread->stacks[id].depth == 0)
        return -1;
    na_push_stack *stack = &thread->stacks[id];
    uint32_t segment = stack->segments[--stack->depth];
    if (segment && segment == na_recording_segment &&
        na_recording_make_room(thread, segment, 1, ticks))
        commit(&thread->writer.lane, NA_RECORD_POP, id, ticks);
    return (int)stack->depth;
}

/* Ids are claimed in runs, so that threads do not contend for a counter. */
static uint64_t next_range_id(na_recording_thread *thread)
{
    static _Atomic uint64_t claimed;
    if (thread->last_range_id % RANGE_IDS_PER_CLAIM == 0)
        thread->last_range_id = atomic_fetch_add(&claimed, RANGE_IDS_PER_CLAIM);
    return ++thread->last_range_id;
}

nvtxRangeId_t na_call_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    na_recording_thread *thread = na_recording_this_thread();
    if (!thread)
        return 0;
    uint64_t id = next_range_id(thread);
    return record(thread, NA_RECORD_START, domain, attributes, id) ? id : 0;
}

void na_call_end(nvtxDomainHandle_t domain, nvtxRangeId_t range)
{
    (void)domain;
    uint64_t ticks = na_clock_ticks();
    uint32_t segment = na_recording_segment;
    na_recording_thread *thread = range && segment ? na_recording_this_thread() : NULL;
    if (thread && na_recording_make_room(thread, segment, 2, ticks)) {
        atomic_store_explicit(thread->writer.lane.next + 1, range, memory_order_relaxed);
        commit(&thread->writer.lane, NA_RECORD_END, 1, ticks);
    }
}
