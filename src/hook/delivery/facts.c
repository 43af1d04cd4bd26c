#include "hook/delivery/facts.h"

#include "hook/delivery/tool.h"
#include "support/facts.h"

#include <stdlib.h>
#include <string.h>

/* Values are short, so a plain loop beats the library's searches. */
static char *append_escaped(char *out, const char *value)
{
    for (char next; (next = *value++) != '\0';) {
        if (NA_LIKELY(next > '%') || (next != '%' && next != '\t' && next != '\n'))
            *out++ = next;
        else
            out = stpcpy(out, next == '%' ? "%25" : next == '\t' ? "%09" : "%0A");
    }
    return out;
}

/* Cached per thread, since every task switch sends a fact and na_tool_domain takes a lock. */
static nvtxDomainHandle_t facts_domain(void)
{
    static _Thread_local struct {
        uint32_t handles;
        nvtxDomainHandle_t domain;
    } known;
    if (NA_UNLIKELY(known.handles != na_tool.handles)) {
        known.handles = na_tool.handles;
        known.domain = na_tool_domain(NA_FACTS_DOMAIN);
    }
    return known.domain;
}

static void send_text(const char *text)
{
    na_tool.nvtx.mark(facts_domain(), &(nvtxEventAttributes_t){
                                          .version = NVTX_VERSION,
                                          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                          .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                          .message.ascii = text,
                                      });
}

void na_fact_send(const char *kind, const char *const *fields)
{
    if (!na_tool_is_listening())
        return;
    size_t size = sizeof NA_FACTS_VERSION + strlen(kind) + 1;
    for (const char *const *field = fields; *field; field++)
        size += 3 * strlen(*field) + 1;
    char *text = malloc(size);
    if (!text)
        return;
    char *out = stpcpy(stpcpy(text, NA_FACTS_VERSION "\t"), kind);
    for (size_t at = 0; fields[at]; at++) {
        *out++ = at % 2 ? '=' : '\t';
        out = append_escaped(out, fields[at]);
    }
    *out = '\0';
    send_text(text);
    free(text);
}

/* Writes a name such as `Task-12` with its terminator. Returns false for any other. */
static bool copy_numbered_name(char *out, const char *name)
{
    if (name[0] != 'T' || name[1] != 'a' || name[2] != 's' || name[3] != 'k' || name[4] != '-')
        return false;
    out = mempcpy(out, name, 5);
    for (name += 5; (*out++ = *name) >= '0' && *name <= '9';)
        name++;
    return *name == '\0';
}

enum {
    TASK_FACT_SIZE = (size_t)3 * NA_TASK_NAME_SIZE + 2 * sizeof(na_decimal) + 32
};

NA_INLINE void write_task(char *text, const char *name, uint64_t id)
{
    static const char start[] = NA_FACTS_VERSION "\ttask\tname=", key[] = "\tid=";
    char *out = mempcpy(text, start, sizeof start - 1);
    if (!copy_numbered_name(out, name)) {
        out = append_escaped(out, name);
        *out = '\0';
        if (id) {
            na_decimal number = na_decimal_of(id % UINT64_C(1000000000000000));
            memcpy(mempcpy(out, key, sizeof key - 1), number.digits, sizeof number.digits);
        }
    }
}

void na_fact_task(const char *name, uint64_t id)
{
    char text[TASK_FACT_SIZE];
    write_task(text, name, id);
    if (na_tool_is_listening())
        send_text(text);
}

void na_fact_running_task(const char *name, uint64_t id, uint32_t thread)
{
    char text[TASK_FACT_SIZE];
    na_decimal number = na_decimal_of(thread);
    write_task(text, name, id);
    stpcpy(stpcpy(strchr(text, '\0'), "\tthread="), number.digits);
    if (na_tool_is_listening())
        send_text(text);
}

void na_fact_returned(uint32_t level)
{
    na_decimal number = na_decimal_of(level);
    NA_FACT("returned", "level", number.digits);
}

void na_fact_dropped(const char *reason, uint64_t count)
{
    na_decimal number = na_decimal_of(count);
    if (count > 0)
        NA_FACT("dropped", "reason", reason, "count", number.digits);
}

na_decimal na_decimal_of(uint64_t number)
{
    na_decimal decimal = {{0}};
    size_t length = 1;
    for (uint64_t rest = number / 10; rest > 0; rest /= 10)
        length++;
    for (; length > 0; number /= 10)
        decimal.digits[--length] = (char)('0' + number % 10);
    return decimal;
}
