/* schemas.h: the layouts of NVTX's payloads, and how to find the entries in one.
 *
 * Threads: any thread may call anything here, without na_lock. A schema never changes. */
#ifndef NA_RECORDER_SCHEMAS_H
#define NA_RECORDER_SCHEMAS_H

#include "recorder/times.h"

typedef enum {
    NA_FORM_OTHER,
    NA_FORM_SIGNED,
    NA_FORM_UNSIGNED,
    NA_FORM_REAL,
    NA_FORM_TEXT,         /* an element is a code unit */
    NA_FORM_TEXT_POINTER, /* the element is a pointer */
} na_form;

typedef struct na_schema na_schema;

typedef struct {
    uint64_t flags, type, detail, offset; /* as the program gave them */
    const na_schema *nested;
    char *name; /* or NULL */
    na_form form;
    size_t size, align; /* of one element; the size is 0 if it is not known beforehand */
    na_time_source clock;
} na_entry;

struct na_schema {
    uint64_t flags;
    size_t size; /* 0 if it varies, or is not known */
    size_t align, depth;
    bool is_enum;
    size_t count;
    na_entry entries[];
};

/* `count` elements of an entry, which all lie inside the payload. */
typedef struct {
    const na_entry *entry;
    size_t offset, count;
} na_entry_run;

typedef struct {
    const char *bytes; /* NULL: only look at the layout */
    size_t size;
    void (*visit)(void *context, na_entry_run item);
    void *context;
    bool has_skipped; /* set if an entry could not be found */
} na_walk;

/* Visits the entries in order, those of a single nested schema included. Returns the offset at
 * which the last one ends, or 0 if that is not known. */
size_t na_schema_walk(const na_schema *schema, na_walk *walk);

/* The entry for one value of a predefined type. */
na_entry na_entry_of_type(uint64_t type);

/* The bytes of a code unit, for a type of string. Otherwise 0. */
size_t na_code_unit_size(uint64_t type);

/* An element of the two integer forms, widened to 64 bits. */
uint64_t na_read_integer(const char *at, size_t size, bool is_signed);

static inline bool na_entry_is_timestamp(const na_entry *entry)
{
    return entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP && entry->size == sizeof(uint64_t) &&
           (entry->form == NA_FORM_SIGNED || entry->form == NA_FORM_UNSIGNED);
}

const na_schema *na_schema_find(nvtxDomainHandle_t domain, uint64_t id);

uint64_t na_call_register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *given);
uint64_t na_call_register_enum(nvtxDomainHandle_t domain, const nvtxPayloadEnumAttr_t *given);

#endif
