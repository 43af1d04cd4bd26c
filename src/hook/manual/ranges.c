#include "hook/manual/ranges.h"

#include "hook/delivery/state.h"
#include "hook/manual/payload.h"
#include "support/os/threads.h"
#include "support/vector.h"

/* In characters. nsys takes 30 kB of plain text, and drops an event that has 66 kB. */
enum {
    LONGEST_PLAIN_TEXT = 4096
};

typedef enum {
    SEND_MARK,
    SEND_PUSH,
    SEND_PUSH_AROUND_CALL,
    SEND_START
} send_kind;

/* Equal pushes in a row share an entry, so those that another library pops take no memory. */
typedef struct {
    na_handle *domain;
    na_span span;
    bool is_span; /* sent as start/end, to stay off the stack of automatic ranges */
    size_t count;
} open_push;

/* One thread's pushes, of all domains, oldest first. */
typedef struct {
    open_push *pushes;
    size_t depth, capacity;
} push_stack;

static _Thread_local push_stack thread_stack;
static na_os_key stack_key;
static bool has_stack_key;

static bool is_live(na_span span)
{
    return na_tool_is_listening() && span.tool == na_tool_number();
}

/* See na_state.interrupt_line. */
NA_INLINE void interrupt_line(bool is_over)
{
    void (*interrupt)(bool) = NA_PEEK(na_state.interrupt_line);
    if (NA_UNLIKELY(interrupt))
        interrupt(is_over);
}

static void pop(na_handle *domain, bool is_around_call)
{
    NA_KEEP_LAST_ERROR;
    nvtxDomainHandle_t handle = na_handle_introduce(domain);
    if (!is_around_call)
        interrupt_line(false);
    na_tool.nvtx.pop(handle);
    if (!is_around_call)
        interrupt_line(true);
}

/* Returns 0, and in `utf8` what must outlive the use of `attributes`, if anything. */
static int attach_message(na_handle *domain, PyObject *text, nvtxEventAttributes_t *attributes,
                          PyObject **utf8)
{
    na_message *message = na_message_find(domain, text);
    if (message == NULL)
        return -1;
    int status = -1;
    if (message->is_kept) {
        attributes->messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        status = na_message_introduce(message, &attributes->message.registered);
    } else {
        PyObject *head = PyUnicode_Substring(message->text, 0, LONGEST_PLAIN_TEXT);
        *utf8 = head ? na_encode_text(head) : NULL;
        Py_XDECREF(head);
        if (*utf8 != NULL) {
            attributes->messageType = NVTX_MESSAGE_TYPE_ASCII;
            attributes->message.ascii = PyBytes_AS_STRING(*utf8);
            status = 0;
        }
    }
    Py_DECREF(message);
    return status;
}

static int send_packed(send_kind kind, na_handle *domain, const na_manual_event *event,
                       PyObject *packed, na_span *out)
{
    if (!na_tool_is_listening())
        return 0;
    uint32_t tool = na_tool_number();
    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .category = event->category,
        .colorType = NVTX_COLOR_ARGB,
        .color = event->color,
    };
    if (event->category_name != NULL) {
        attributes.category = na_category_number(domain, event->category_name);
        if (attributes.category == 0)
            return -1;
    }
    int wanted = na_category_admit(domain, attributes.category);
    if (wanted <= 0)
        return wanted;
    PyObject *utf8 = NULL;
    if (event->message != NULL && attach_message(domain, event->message, &attributes, &utf8) < 0)
        return -1;
    na_payload_descriptor descriptor;
    if (packed != NULL)
        na_payload_attach(packed, &descriptor, &attributes);

    nvtxDomainHandle_t handle = na_handle_introduce(domain);
    if (kind == SEND_MARK) {
        na_tool.nvtx.mark(handle, &attributes);
    } else if (kind == SEND_PUSH) {
        interrupt_line(false);
        na_tool.nvtx.push(handle, &attributes);
        interrupt_line(true);
    } else if (kind == SEND_PUSH_AROUND_CALL) {
        na_tool.nvtx.push(handle, &attributes);
    } else {
        out->id = na_tool.nvtx.start(handle, &attributes);
    }
    out->tool = tool;
    Py_XDECREF(utf8);
    return 0;
}

static int send_event(send_kind kind, na_handle *domain, const na_manual_event *event, na_span *out)
{
    NA_KEEP_LAST_ERROR;
    *out = (na_span){0};
    if (event->payload == NULL || na_payload_is_current(domain, event->packed))
        return send_packed(kind, domain, event, event->packed, out);
    /* Packing can run Python code, and so let the tool change: it comes before any handle. */
    PyObject *packed = na_payload_pack(domain, event->payload);
    if (packed == NULL)
        return -1;
    int status = send_packed(kind, domain, event, packed, out);
    Py_DECREF(packed);
    return status;
}

int na_send_mark(na_handle *domain, const na_manual_event *event)
{
    na_span unused;
    return send_event(SEND_MARK, domain, event, &unused);
}

int na_send_start(na_handle *domain, const na_manual_event *event, na_span *out)
{
    return send_event(SEND_START, domain, event, out);
}

void na_send_end(na_handle *domain, na_span span)
{
    NA_KEEP_LAST_ERROR;
    if (is_live(span))
        na_tool.nvtx.end(na_handle_introduce(domain), span.id);
}

static void free_stack(void *memory)
{
    push_stack *stack = memory;
    free(stack->pushes);
    *stack = (push_stack){0};
}

static void create_stack_key(void)
{
    has_stack_key = na_os_key_create(&stack_key, free_stack);
}

NA_COLD static bool grow_stack(push_stack *stack)
{
    NA_KEEP_LAST_ERROR;
    static na_os_once_flag once;
    na_os_once(&once, create_stack_key);
    if (has_stack_key)
        na_os_key_set(stack_key, stack);
    return na_vector_grow((void *)&stack->pushes, &stack->capacity, stack->depth + 1,
                          sizeof(open_push));
}

static void undo(const open_push *push, bool is_around_call)
{
    if (push->is_span)
        na_send_end(push->domain, push->span);
    else if (is_live(push->span))
        pop(push->domain, is_around_call);
}

int na_send_push(na_handle *domain, const na_manual_event *event, bool is_around_call)
{
    if (!na_ranges_matter())
        return 0;
    open_push push = {.domain = domain, .count = 1};
    push.is_span = na_tool_is_listening() && na_handle_shares_stack(domain);
    send_kind kind = is_around_call ? SEND_PUSH_AROUND_CALL : SEND_PUSH;
    if (send_event(push.is_span ? SEND_START : kind, domain, event, &push.span) < 0)
        return -1;
    push_stack *stack = &thread_stack;
    open_push *last = stack->depth ? &stack->pushes[stack->depth - 1] : NULL;
    if (last && last->domain == domain && last->span.tool == push.span.tool && !last->is_span &&
        !push.is_span) {
        last->count++;
    } else if ((stack->pushes && stack->depth < stack->capacity) || grow_stack(stack)) {
        stack->pushes[stack->depth++] = push;
    } else {
        undo(&push, is_around_call);
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

void na_send_pop(na_handle *domain, na_pop_way way)
{
    push_stack *stack = &thread_stack;
    for (size_t above = 0; above < stack->depth; above++) {
        open_push *push = &stack->pushes[stack->depth - 1 - above];
        if (push->domain != domain)
            continue;
        undo(push, way == NA_POP_AROUND_CALL);
        if (--push->count == 0) {
            if (above != 0)
                memmove(push, push + 1, above * sizeof *push);
            stack->depth--;
        }
        return;
    }
    if (way == NA_POP_OWN_OR_FOREIGN && na_tool_is_listening() && !na_handle_shares_stack(domain))
        pop(domain, false);
}

PyObject *na_span_to_number(na_span span)
{
    if (span.tool <= 1)
        return PyLong_FromUnsignedLongLong(span.id);
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%x%016llx", span.tool - 1, (unsigned long long)span.id);
    return PyLong_FromString(digits, NULL, 16);
}

int na_span_from_number(PyObject *number, na_span *out)
{
    PyObject *whole = PyNumber_Index(number);
    PyObject *bits = whole ? PyLong_FromLong(64) : NULL;
    PyObject *tool = bits ? PyNumber_Rshift(whole, bits) : NULL;
    int status = tool ? 0 : -1;
    if (status == 0) {
        out->id = PyLong_AsUnsignedLongLongMask(whole);
        out->tool = out->id ? (uint32_t)PyLong_AsUnsignedLongMask(tool) + 1 : 0;
    }
    Py_XDECREF(tool);
    Py_XDECREF(bits);
    Py_XDECREF(whole);
    return status;
}
