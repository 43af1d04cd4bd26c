/* An NVTX tool that prints what it is told of counters, much of which nsys leaves out of exports.
 *
 * With PRINT_RANGES set, it prints pushes and pops too. On Linux it also poses as a CUDA driver
 * that hands out this tool, to a user who is not root. */
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtSemanticsCounters.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static uint64_t last_id = 1000;

static void *keep(const char *text)
{
    return strdup(text);
}

static void *keep_in_domain(const char *domain, const char *text)
{
    (void)domain;
    return keep(text);
}

static uint8_t is_enabled(const char *domain)
{
    (void)domain;
    return 1;
}

static void mark(const char *domain, const nvtxEventAttributes_t *event)
{
    if (!domain || strcmp(domain, "nvtxauto") != 0)
        printf("mark %s\n", (const char *)event->message.registered);
}

/* A tool that calls TlsGetValue clears the last error like this. */
static int print_range(const char *what, const char *name)
{
    printf("%s%s\n", what, name);
#ifdef _WIN32
    SetLastError(0);
#endif
    return 0;
}

static int push(const char *domain, const nvtxEventAttributes_t *event)
{
    (void)domain;
    return print_range("push ", (const char *)event->message.registered);
}

static int pop(const char *domain)
{
    (void)domain;
    return print_range("pop", "");
}

static void print_semantics(const nvtxSemanticsHeader_t *at)
{
    for (; at; at = at->next) {
        const nvtxSemanticsCounter_t *how = (const void *)at;
        if (at->semanticId == NVTX_SEMANTIC_ID_TIME_V1) {
            printf(" clock %" PRIu64, ((const nvtxSemanticsTime_t *)at)->timeDomainId);
            continue;
        }
        printf(" flags %#" PRIx64 " unit %s %" PRIu64 "/%" PRIu64 " limits %" PRId64, how->flags,
               how->unit ? how->unit : "-", how->unitScaleNumerator, how->unitScaleDenominator,
               how->limitType);
        if (how->flags & NVTX_COUNTER_FLAG_LIMIT_MIN)
            printf(" min %#" PRIx64, how->min.u64);
        if (how->flags & NVTX_COUNTER_FLAG_LIMIT_MAX)
            printf(" max %#" PRIx64, how->max.u64);
    }
    puts("");
}

static uint64_t register_schema(const char *domain, const nvtxPayloadSchemaAttr_t *schema)
{
    for (size_t i = 0; i < schema->numEntries; i++) {
        const nvtxPayloadSchemaEntry_t *entry = &schema->entries[i];
        printf("entry %s in %s", entry->name ? entry->name : "-", domain ? domain : "-");
        print_semantics(entry->semantics);
    }
    return ++last_id;
}

static uint64_t register_scope(const char *domain, const nvtxScopeAttr_t *scope)
{
    printf("scope %s in %s\n", scope->path, domain ? domain : "-");
    return ++last_id;
}

static uint64_t register_counter(const char *domain, const nvtxCounterAttr_t *counter)
{
    printf("counter %s in %s (%s) schema %" PRIu64 " scope %" PRIu64, counter->name,
           domain ? domain : "-", counter->description ? counter->description : "-",
           counter->schemaId, counter->scopeId);
    print_semantics(counter->semantics);
    return ++last_id;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *client = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable slots = NULL;
    unsigned last = 0;
    client->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &slots, &last);
    *slots[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)keep;
    *slots[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)keep_in_domain;
    *slots[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    if (getenv("PRINT_RANGES")) {
        *slots[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
        *slots[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    }
    return 1;
}

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    intptr_t *slots = module->segments->functionSlots;
    if (module->moduleId == NVTX_EXT_COUNTERS_MODULEID)
        slots[NVTX3EXT_CBID_nvtxCounterRegister] = (intptr_t)register_counter;
    if (module->moduleId == NVTX_EXT_PAYLOAD_MODULEID) {
        slots[NVTX3EXT_CBID_nvtxDomainIsEnabled] = (intptr_t)is_enabled;
        slots[NVTX3EXT_CBID_nvtxPayloadSchemaRegister] = (intptr_t)register_schema;
        slots[NVTX3EXT_CBID_nvtxScopeRegister] = (intptr_t)register_scope;
    }
    return 1;
}

int cuNvtxGetInjectionInitializer(int kind, NvtxFunctionPointer *initializer)
{
    *initializer = kind == 1 ? (NvtxFunctionPointer)InitializeInjectionNvtx2
                             : (NvtxFunctionPointer)InitializeInjectionNvtxExtension;
    return 0;
}

#ifndef _WIN32
/* For root, NVTX looks for the driver's tool only in /run, where a test must not write. */
uid_t geteuid(void)
{
    return getuid() ? getuid() : 65534;
}
#endif
