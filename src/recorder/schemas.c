#include "recorder/schemas.h"

#include "recorder/registry.h"

#include <stdlib.h>
#include <string.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define HAS(given, name) ((given)->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name)
#define UNKNOWN SIZE_MAX

enum {
    DEEPEST_NESTING = 8,
    MOST_ENTRIES = 1 << 16,
    LARGEST_PAYLOAD = 1 << 30,
    LENGTH_ENTRIES = 32, /* only these first entries of a schema can give an array's length */
};

size_t na_code_unit_size(uint64_t type)
{
    if (type == TYPE(CSTRING) || type == TYPE(CSTRING_UTF8))
        return 1;
    return type == TYPE(CSTRING_UTF16) ? 2 : type == TYPE(CSTRING_UTF32) ? 4 : 0;
}

na_entry na_entry_of_type(uint64_t type)
{
#define SIGNED(name, size) [TYPE(name)] = { NA_FORM_SIGNED, size }
#define UNSIGNED(name, size) [TYPE(name)] = {NA_FORM_UNSIGNED, size}
#define REAL(name, size) [TYPE(name)] = {NA_FORM_REAL, size}
#define OTHER(name, size) [TYPE(name)] = {NA_FORM_OTHER, size}
    // clang-format off
    static const struct {
        uint8_t form, size;
    } types[] = {
        SIGNED(CHAR, 1), SIGNED(SHORT, 2), SIGNED(INT, 4), SIGNED(LONG, sizeof(long)),
        SIGNED(LONGLONG, 8), SIGNED(INT8, 1), SIGNED(INT16, 2), SIGNED(INT32, 4),
        SIGNED(INT64, 8), UNSIGNED(UCHAR, 1), UNSIGNED(USHORT, 2), UNSIGNED(UINT, 4),
        UNSIGNED(ULONG, sizeof(long)),
        UNSIGNED(ULONGLONG, 8), UNSIGNED(UINT8, 1), UNSIGNED(UINT16, 2), UNSIGNED(UINT32, 4),
        UNSIGNED(UINT64, 8), UNSIGNED(SIZE, 8), UNSIGNED(BYTE, 1),
        REAL(FLOAT16, 2), REAL(BF16, 2), REAL(FLOAT, 4), REAL(FLOAT32, 4), REAL(TF32, 4),
        REAL(DOUBLE, 8), REAL(FLOAT64, 8), REAL(LONGDOUBLE, 0),
        OTHER(ADDRESS, 8), OTHER(WCHAR, sizeof(wchar_t)),
        OTHER(CHAR8, 1), OTHER(CHAR16, 2), OTHER(CHAR32, 4),
        OTHER(INT128, 16), OTHER(UINT128, 16), OTHER(FLOAT128, 16), OTHER(CATEGORY, 4),
        OTHER(COLOR_ARGB, 4), OTHER(SCOPE_ID, 8), OTHER(PID_UINT32, 4), OTHER(PID_UINT64, 8),
        OTHER(TID_UINT32, 4), OTHER(TID_UINT64, 8), OTHER(NVTX_REGISTERED_STRING_HANDLE, 8),
        [67] = {NA_FORM_OTHER, 8}, /* RANGE_ID, which the headers of NVTX 3.3 lack */
    };
    // clang-format on
    na_entry entry = {.type = type, .size = na_code_unit_size(type), .clock = NA_TIME_UNSTATED};
    if (entry.size) {
        entry.form = NA_FORM_TEXT;
    } else if (type < NA_COUNT(types)) {
        entry.form = types[type].form;
        entry.size = type == TYPE(LONGDOUBLE) ? na_os_long_double_size : types[type].size;
    }
    entry.align = entry.size ? entry.size : 1;
    return entry;
}

uint64_t na_read_integer(const char *at, size_t size, bool is_signed)
{
    uint64_t bits = 0, sign = is_signed ? UINT64_C(1) << (8 * size - 1) : 0;
    memcpy(&bits, at, size);
    return (bits ^ sign) - sign;
}

const na_schema *na_schema_find(nvtxDomainHandle_t domain, uint64_t id)
{
    return na_registered_find(NA_REGISTERED_SCHEMA, domain, id);
}

static size_t aligned(size_t offset, size_t align)
{
    return (offset + align - 1) / align * align;
}

/* With its terminator. */
static size_t terminated_count(const na_walk *walk, size_t offset, size_t size)
{
    for (size_t at = offset, zeros = 0; walk->bytes && at < walk->size; at++) {
        zeros = ((at - offset) % size ? zeros : 0) + !walk->bytes[at];
        if (zeros == size)
            return (at + 1 - offset) / size;
    }
    return UNKNOWN;
}

static size_t count_of(const na_entry *entry, const na_walk *walk, size_t offset,
                       const size_t *lengths)
{
    if (entry->form == NA_FORM_TEXT_POINTER || entry->flags & FLAG(POINTER))
        return 1;
    switch (entry->flags & FLAG(IS_ARRAY)) {
    case 0:
        return entry->form == NA_FORM_TEXT ? entry->detail : 1;
    case FLAG(ARRAY_FIXED_SIZE):
        return entry->detail;
    case FLAG(ARRAY_ZERO_TERMINATED):
        return terminated_count(walk, offset, entry->size);
    case FLAG(ARRAY_LENGTH_INDEX):
        return entry->detail < LENGTH_ENTRIES ? lengths[entry->detail] : UNKNOWN;
    default:
        return UNKNOWN;
    }
}

/* What an item says if it is an array's length. */
static size_t length_in(const na_walk *walk, na_entry_run item)
{
    bool is_signed = item.entry->form == NA_FORM_SIGNED;
    if (!walk->bytes || item.count != 1 || !(is_signed || item.entry->form == NA_FORM_UNSIGNED))
        return UNKNOWN;
    uint64_t length = na_read_integer(walk->bytes + item.offset, item.entry->size, is_signed);
    return is_signed && (int64_t)length < 0 ? 0 : length;
}

/* Returns where the schema that begins at `base` ends, or UNKNOWN. */
// NOLINTNEXTLINE(misc-no-recursion): registration bounds the depth
static size_t walk_from(const na_schema *schema, na_walk *walk, size_t base)
{
    size_t lengths[LENGTH_ENTRIES], end = base;
    memset(lengths, 0xFF, sizeof lengths);
    for (size_t i = 0; i < schema->count; i++) {
        const na_entry *entry = &schema->entries[i];
        na_entry_run item = {entry, UNKNOWN, UNKNOWN};
        if (entry->offset && entry->offset <= walk->size - base)
            item.offset = base + entry->offset;
        else if (!entry->offset && end != UNKNOWN)
            item.offset = base + aligned(end - base, entry->align);
        end = UNKNOWN;
        if (item.offset <= walk->size && entry->nested && !(entry->flags & FLAG(IS_ARRAY))) {
            end = walk_from(entry->nested, walk, item.offset);
            end = entry->size ? item.offset + entry->size : end;
            continue;
        }
        if (item.offset <= walk->size && entry->size)
            item.count = count_of(entry, walk, item.offset, lengths);
        if (item.count == UNKNOWN || item.count > (walk->size - item.offset) / entry->size) {
            walk->has_skipped = true;
            continue;
        }
        end = item.offset + item.count * entry->size;
        if (i < LENGTH_ENTRIES)
            lengths[i] = length_in(walk, item);
        if (walk->visit)
            walk->visit(walk->context, item);
    }
    return end;
}

size_t na_schema_walk(const na_schema *schema, na_walk *walk)
{
    walk->size = walk->size < LARGEST_PAYLOAD ? walk->size : LARGEST_PAYLOAD;
    size_t end = walk_from(schema, walk, 0);
    return end == UNKNOWN ? 0 : end;
}

static na_entry describe_entry(nvtxDomainHandle_t domain, const nvtxPayloadSchemaEntry_t *given)
{
    na_entry entry = na_entry_of_type(given->type);
    const na_schema *nested = na_schema_find(domain, given->type);
    bool is_text = entry.form == NA_FORM_TEXT;
    bool is_array = given->flags & FLAG(IS_ARRAY);
    if (given->flags & (FLAG(OFFSET_FROM_BASE) | FLAG(OFFSET_FROM_HERE))) {
        entry.form = NA_FORM_OTHER;
        entry.size = 0;
    } else if (given->flags & (FLAG(POINTER) | FLAG(DEEP_COPY)) ||
               (is_text && !is_array && !given->arrayOrUnionDetail)) {
        entry.form = is_text ? NA_FORM_TEXT_POINTER : NA_FORM_OTHER;
        entry.size = entry.align = sizeof(void *);
        entry.flags = FLAG(POINTER);
    } else if (nested && nested->depth < DEEPEST_NESTING) {
        entry.form = nested->is_enum ? NA_FORM_UNSIGNED : NA_FORM_OTHER;
        entry.nested = nested->count ? nested : NULL;
        entry.size = nested->size;
        entry.align = nested->align;
    }
    entry.flags |= given->flags;
    entry.detail = given->arrayOrUnionDetail;
    entry.offset = given->offset;
    entry.name = given->name && *given->name ? strdup(given->name) : NULL;
    if (na_entry_is_timestamp(&entry))
        entry.clock = na_time_source_of(domain, given->semantics);
    return entry;
}

static uint64_t add(nvtxDomainHandle_t domain, uint64_t id, na_schema *schema)
{
    id = na_registered_add(NA_REGISTERED_SCHEMA, domain, id, schema);
    if (!id) {
        for (size_t i = 0; i < schema->count; i++)
            free(schema->entries[i].name);
        free(schema);
    }
    return id;
}

/* A union is kept as a block of bytes without entries, so that what follows it can be found. */
uint64_t na_call_register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *given)
{
    if (!given || !HAS(given, TYPE) || !HAS(given, ENTRIES) || !HAS(given, NUM_ENTRIES) ||
        !given->entries || given->numEntries > MOST_ENTRIES)
        return 0;
    na_schema *schema = calloc(1, sizeof *schema + given->numEntries * sizeof(na_entry));
    if (!schema)
        return 0;
    bool is_dynamic = given->type == NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC;
    bool is_union = !is_dynamic && given->type != NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
    size_t packing = HAS(given, ALIGNMENT) && given->packAlign ? given->packAlign : SIZE_MAX;
    schema->flags = HAS(given, FLAGS) ? given->flags : 0;
    schema->align = 1;
    for (size_t i = 0; i < given->numEntries; i++) {
        na_entry entry = describe_entry(domain, &given->entries[i]);
        entry.align = entry.align < packing ? entry.align : packing;
        schema->align = entry.align > schema->align ? entry.align : schema->align;
        if (entry.nested && entry.nested->depth >= schema->depth)
            schema->depth = entry.nested->depth + 1;
        if (is_union)
            free(entry.name);
        else
            schema->entries[schema->count++] = entry;
    }
    if (!is_dynamic && HAS(given, STATIC_SIZE) && given->payloadStaticSize <= LARGEST_PAYLOAD)
        schema->size = given->payloadStaticSize;
    if (!is_dynamic && !schema->size)
        schema->size = aligned(na_schema_walk(schema, &(na_walk){.size = SIZE_MAX}), schema->align);
    return add(domain, HAS(given, SCHEMA_ID) ? given->schemaId : 0, schema);
}

uint64_t na_call_register_enum(nvtxDomainHandle_t domain, const nvtxPayloadEnumAttr_t *given)
{
    size_t size =
        given && given->fieldMask & NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE ? given->sizeOfEnum : 0;
    na_schema *schema = size && size <= sizeof(uint64_t) ? malloc(sizeof *schema) : NULL;
    if (!schema)
        return 0;
    *schema = (na_schema){.size = size, .align = size, .is_enum = true};
    bool has_id = given->fieldMask & NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID;
    return add(domain, has_id ? given->schemaId : 0, schema);
}
