#include "hook/delivery/tool.h"

#include "support/os/clock.h"
#include "support/facts.h"
#include "support/map.h"
#include "support/os/library.h"
#include "support/os/threads.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LABELS = 4096 /* they only serve hints about filters that matched nothing */
};

typedef struct label {
    struct label *same_hash, *older;
    bool is_domain, is_automatic;
    uint32_t handles; /* the na_tool.handles that `handle` belongs to */
    nvtxDomainHandle_t handle;
    char name[];
} label;

na_tool_state na_tool;

static na_os_mutex lock;
static na_map labels;
static label *newest_label;
static na_selection selection;
static bool has_outside_tool, wants_outside_tool;
static const na_recorder *loaded_recorder;

static const na_nvtx_calls outside_calls = {
    .create_domain = nvtxDomainCreateA,
    .register_string = nvtxDomainRegisterStringA,
    .name_category = nvtxDomainNameCategoryA,
    .name_thread = nvtxNameOsThreadA,
    .mark = nvtxDomainMarkEx,
    .push = nvtxDomainRangePushEx,
    .pop = nvtxDomainRangePop,
    .start = nvtxDomainRangeStartEx,
    .end = nvtxDomainRangeEnd,
    .register_schema = nvtxPayloadSchemaRegister,
    .register_scope = nvtxScopeRegister,
    .register_counter = nvtxCounterRegister,
    .sample_int64 = nvtxCounterSampleInt64,
    .sample_float64 = nvtxCounterSampleFloat64,
    .sample = nvtxCounterSample,
    .sample_no_value = nvtxCounterSampleNoValue,
    .submit_samples = nvtxCounterBatchSubmit,
    .timestamp = nvtxTimestampGet,
};

/* Finds or adds. Returns NULL when memory runs out. */
static label *label_for(bool is_domain, const char *name)
{
    size_t size = strlen(name) + 1;
    uint64_t hash = na_hash_bytes(name, size) + is_domain;
    label *first = na_map_pointer(na_map_get(&labels, hash));
    for (label *known = first; known; known = known->same_hash)
        if (known->is_domain == is_domain && !strcmp(known->name, name))
            return known;
    label *added = calloc(1, sizeof *added + size);
    if (!added || !na_map_put(&labels, hash, (uintptr_t)added)) {
        free(added);
        return NULL;
    }
    added->same_hash = first;
    added->older = newest_label;
    added->is_domain = is_domain;
    memcpy(added->name, name, size);
    return newest_label = added;
}

static nvtxDomainHandle_t domain_handle(const char *name, bool is_automatic)
{
    na_os_mutex_lock(&lock);
    label *domain = label_for(true, name);
    if (domain && domain->handles != na_tool.handles) {
        domain->handles = na_tool.handles;
        domain->handle = na_tool.nvtx.create_domain(name);
    }
    if (domain && is_automatic && !domain->is_automatic) {
        domain->is_automatic = true;
        na_tool.verdicts++;
    }
    nvtxDomainHandle_t handle = domain ? domain->handle : NULL;
    na_os_mutex_unlock(&lock);
    return handle;
}

nvtxDomainHandle_t na_tool_domain(const char *name)
{
    return name ? domain_handle(name, false) : NULL;
}

nvtxDomainHandle_t na_tool_automatic_domain(const char *name)
{
    return domain_handle(name, true);
}

bool na_tool_is_automatic(nvtxDomainHandle_t domain)
{
    na_os_mutex_lock(&lock);
    const label *at = newest_label;
    while (at && !(at->is_automatic && at->handles == na_tool.handles && at->handle == domain))
        at = at->older;
    na_os_mutex_unlock(&lock);
    return at != NULL;
}

bool na_tool_allows(const char *domain, const char *category)
{
    na_os_mutex_lock(&lock);
    if (labels.count < MOST_LABELS) {
        label_for(true, domain ? domain : NA_DEFAULT_DOMAIN);
        if (category)
            label_for(false, category);
    }
    bool allows = na_selection_allows(&selection, domain, category);
    na_os_mutex_unlock(&lock);
    return allows;
}

bool na_tool_select(const na_selection *wanted)
{
    na_os_mutex_lock(&lock);
    bool copied = na_selection_copy(&selection, wanted);
    na_tool.verdicts++;
    na_os_mutex_unlock(&lock);
    return copied;
}

void na_tool_each_label(void (*visit)(bool is_domain, const char *name, void *context),
                        void *context)
{
    na_os_mutex_lock(&lock);
    for (const label *at = newest_label; at; at = at->older)
        visit(at->is_domain, at->name, context);
    na_os_mutex_unlock(&lock);
    if (loaded_recorder)
        loaded_recorder->each_label(visit, context);
}

uint32_t na_tool_give_number(void)
{
    static uint32_t given;
    na_os_mutex_lock(&lock);
    _Atomic uint32_t *number = &na_tool.numbers[na_tool.recorder != NULL];
    if (*number == 0)
        *number = ++given;
    na_os_mutex_unlock(&lock);
    return *number;
}

static void void_handles(void)
{
    na_tool.handles++;
    na_tool.verdicts++;
}

/* NULL means the outside tool. */
static void turn_to(const na_recorder *recorder)
{
    na_os_mutex_lock(&lock);
    if (na_tool.handles == 0 || na_tool.recorder != recorder) {
        na_tool.listening = false;
        na_tool.recorder = recorder;
        na_tool.nvtx = recorder ? recorder->nvtx : outside_calls;
        void_handles();
    }
    na_tool.listening = true;
    na_os_mutex_unlock(&lock);
}

bool na_tool_attach_outside(void)
{
    wants_outside_tool = true;
    if (!has_outside_tool && !na_tool_is_listening()) {
        turn_to(NULL);
        /* Only a tool returns a domain handle. What push and pop return does not tell under nsys.
         */
        has_outside_tool = na_tool_domain(NA_FACTS_DOMAIN) != NULL;
        na_tool.listening = has_outside_tool;
    }
    return has_outside_tool;
}

const char *na_tool_load_recorder(const char *library)
{
    if (loaded_recorder)
        return NULL;
    const char *failure = NULL;
    void *entry = na_os_library_symbol(library, NA_RECORDER_ENTRY, &failure);
    if (!entry)
        return failure;
    loaded_recorder = ((const na_recorder *(*)(void))entry)();
    return NULL;
}

const char *na_tool_open_recorder(const char *directory, uint64_t max_bytes)
{
    if (!loaded_recorder)
        return "the recorder has not been loaded";
    int error = loaded_recorder->open(directory, max_bytes, &selection);
    if (error)
        return strerror(error);
    /* The recorder may have chosen its clock under another environment. */
    na_clock_is_counter = loaded_recorder->clock_is_counter;
    turn_to(loaded_recorder);
    return NULL;
}

void na_tool_lend_descriptors(bool lent)
{
    if (loaded_recorder)
        loaded_recorder->lend_descriptors(lent);
}

void na_tool_release_descriptors(void)
{
    if (loaded_recorder)
        loaded_recorder->release_descriptors();
}

int na_tool_close_recorder(void)
{
    if (!na_tool.recorder || !na_tool_is_listening())
        return 0;
    na_tool.listening = false;
    int error = na_tool.recorder->close();
    if (has_outside_tool)
        turn_to(NULL);
    else if (wants_outside_tool)
        na_tool_attach_outside();
    return error;
}

void na_tool_after_fork(void)
{
    lock = (na_os_mutex){0};
    na_tool.numbers[0] = 0;
    /* nsys restarts its tables in a child, where an old handle would name another string. */
    if (has_outside_tool && !na_tool.recorder)
        void_handles();
}
