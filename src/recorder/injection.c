/* injection.c: makes the recorder an NVTX tool, which NVTX_INJECTION64_PATH can name.
 *
 * NVTX has a plain, a wide and a domainless form of most calls. All lead to calls.h. Calls
 * that name resources or describe memory and locks make no range under nsys, and are left out. */
#include "recorder/calls.h"
#include "recorder/counters.h"
#include "recorder/payloads.h"
#include "recorder/recording.h"
#include "recorder/registry.h"
#include "recorder/schemas.h"
#include "recorder/wide.h"

#include <stdlib.h>

#define PLAIN(text)                                                                                \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)})
#define WIDE(text)                                                                                 \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = (text)})

static void mark(const nvtxEventAttributes_t *attributes)
{
    na_call_mark(NULL, attributes);
}

static void mark_plain(const char *text)
{
    mark(PLAIN(text));
}

static void mark_wide(const wchar_t *text)
{
    mark(WIDE(text));
}

static nvtxRangeId_t start(const nvtxEventAttributes_t *attributes)
{
    return na_call_start(NULL, attributes);
}

static nvtxRangeId_t start_plain(const char *text)
{
    return start(PLAIN(text));
}

static nvtxRangeId_t start_wide(const wchar_t *text)
{
    return start(WIDE(text));
}

static void end(nvtxRangeId_t range)
{
    na_call_end(NULL, range);
}

static int push(const nvtxEventAttributes_t *attributes)
{
    return na_call_push(NULL, attributes);
}

static int push_plain(const char *text)
{
    return push(PLAIN(text));
}

static int push_wide(const wchar_t *text)
{
    return push(WIDE(text));
}

static int pop(void)
{
    return na_call_pop(NULL);
}

static void name_domain_category_wide(nvtxDomainHandle_t domain, uint32_t category,
                                      const wchar_t *wide)
{
    char *text = na_wide_to_utf8(wide);
    na_call_name_category(domain, category, text);
    free(text);
}

static void name_category(uint32_t category, const char *text)
{
    na_call_name_category(NULL, category, text);
}

static void name_category_wide(uint32_t category, const wchar_t *wide)
{
    name_domain_category_wide(NULL, category, wide);
}

static void name_thread_wide(uint32_t thread_id, const wchar_t *wide)
{
    char *text = na_wide_to_utf8(wide);
    na_call_name_thread(thread_id, text);
    free(text);
}

static nvtxStringHandle_t register_string_wide(nvtxDomainHandle_t domain, const wchar_t *wide)
{
    char *text = na_wide_to_utf8(wide);
    nvtxStringHandle_t string = na_call_register_string(domain, text);
    free(text);
    return string;
}

static nvtxDomainHandle_t create_domain_wide(const wchar_t *wide)
{
    char *text = na_wide_to_utf8(wide);
    nvtxDomainHandle_t domain = na_call_create_domain(text);
    free(text);
    return domain;
}

typedef void (*callback)(void);

static const callback core[] = {
    [NVTX_CBID_CORE_MarkEx] = (callback)mark,
    [NVTX_CBID_CORE_MarkA] = (callback)mark_plain,
    [NVTX_CBID_CORE_MarkW] = (callback)mark_wide,
    [NVTX_CBID_CORE_RangeStartEx] = (callback)start,
    [NVTX_CBID_CORE_RangeStartA] = (callback)start_plain,
    [NVTX_CBID_CORE_RangeStartW] = (callback)start_wide,
    [NVTX_CBID_CORE_RangeEnd] = (callback)end,
    [NVTX_CBID_CORE_RangePushEx] = (callback)push,
    [NVTX_CBID_CORE_RangePushA] = (callback)push_plain,
    [NVTX_CBID_CORE_RangePushW] = (callback)push_wide,
    [NVTX_CBID_CORE_RangePop] = (callback)pop,
    [NVTX_CBID_CORE_NameCategoryA] = (callback)name_category,
    [NVTX_CBID_CORE_NameCategoryW] = (callback)name_category_wide,
    [NVTX_CBID_CORE_NameOsThreadA] = (callback)na_call_name_thread,
    [NVTX_CBID_CORE_NameOsThreadW] = (callback)name_thread_wide,
};

static const callback core2[] = {
    [NVTX_CBID_CORE2_DomainMarkEx] = (callback)na_call_mark,
    [NVTX_CBID_CORE2_DomainRangeStartEx] = (callback)na_call_start,
    [NVTX_CBID_CORE2_DomainRangeEnd] = (callback)na_call_end,
    [NVTX_CBID_CORE2_DomainRangePushEx] = (callback)na_call_push,
    [NVTX_CBID_CORE2_DomainRangePop] = (callback)na_call_pop,
    [NVTX_CBID_CORE2_DomainNameCategoryA] = (callback)na_call_name_category,
    [NVTX_CBID_CORE2_DomainNameCategoryW] = (callback)name_domain_category_wide,
    [NVTX_CBID_CORE2_DomainRegisterStringA] = (callback)na_call_register_string,
    [NVTX_CBID_CORE2_DomainRegisterStringW] = (callback)register_string_wide,
    [NVTX_CBID_CORE2_DomainCreateA] = (callback)na_call_create_domain,
    [NVTX_CBID_CORE2_DomainCreateW] = (callback)create_domain_wide,
    [NVTX_CBID_CORE2_DomainDestroy] = (callback)na_call_destroy_domain,
};

static bool install(const NvtxExportTableCallbacks *client, NvtxCallbackModule module,
                    const callback *callbacks, size_t count)
{
    NvtxFunctionTable slots = NULL;
    unsigned int last = 0;
    if (!client->GetModuleFunctionTable(module, &slots, &last) || !slots)
        return false;
    for (size_t id = 0; id < count && id <= last; id++) {
        if (callbacks[id] && slots[id])
            *slots[id] = (NvtxFunctionPointer)callbacks[id];
    }
    return true;
}

/* Every shared object that uses NVTX calls this once, with tables of its own. */
NA_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *client = get_export_table(NVTX_ETID_CALLBACKS);
    if (!client)
        return 0;
    na_recording_init();
    install(client, NVTX_CB_MODULE_CORE2, core2, NA_COUNT(core2)); /* old clients lack domains */
    return install(client, NVTX_CB_MODULE_CORE, core, NA_COUNT(core));
}

/* As under nsys, a payload at the end of a range does not rename it. */
static int pop_payload(nvtxDomainHandle_t domain, const nvtxPayloadData_t *data, size_t count)
{
    (void)data, (void)count;
    return na_call_pop(domain);
}

static void end_payload(nvtxDomainHandle_t domain, nvtxRangeId_t range,
                        const nvtxPayloadData_t *data, size_t count)
{
    (void)data, (void)count;
    na_call_end(domain, range);
}

/* Libraries ask once and keep the answer, while a later capture may want any domain. */
static uint8_t is_enabled(nvtxDomainHandle_t domain)
{
    (void)domain;
    return 1;
}

#define SLOT(name) [NVTX3EXT_CBID_nvtx##name]

/* Timer sources and synchronisation points are left out, as nsys leaves them out. Times that
 * depend on them are counted as lost. */
static const callback payloads[] = {
    SLOT(PayloadSchemaRegister) = (callback)na_call_register_schema,
    SLOT(PayloadEnumRegister) = (callback)na_call_register_enum,
    SLOT(MarkPayload) = (callback)na_call_mark_payload,
    SLOT(RangePushPayload) = (callback)na_call_push_payload,
    SLOT(RangePopPayload) = (callback)pop_payload,
    SLOT(RangeStartPayload) = (callback)na_call_start_payload,
    SLOT(RangeEndPayload) = (callback)end_payload,
    SLOT(DomainIsEnabled) = (callback)is_enabled,
    SLOT(TimestampGet) = (callback)na_call_timestamp,
    SLOT(TimeDomainRegister) = (callback)na_call_register_clock,
    SLOT(ScopeRegister) = (callback)na_call_register_scope,
    SLOT(EventSubmit) = (callback)na_call_submit_event,
    SLOT(EventBatchSubmit) = (callback)na_call_submit_events,
};

static const callback counters[] = {
    SLOT(CounterRegister) = (callback)na_call_register_counter,
    SLOT(CounterSampleInt64) = (callback)na_call_sample_int64,
    SLOT(CounterSampleFloat64) = (callback)na_call_sample_float64,
    SLOT(CounterSample) = (callback)na_call_sample,
    SLOT(CounterSampleNoValue) = (callback)na_call_sample_no_value,
    SLOT(CounterBatchSubmit) = (callback)na_call_submit_samples,
};

/* Stands in for any call of a version whose arguments we do not know. */
static intptr_t count_unknown_call(void)
{
    uint32_t segment = na_recording_segment;
    if (na_recording_is_on() && na_recording_this_thread())
        na_record_body(segment, NA_RECORD_LOSS, (uint64_t[]){NA_OMITTED_VERSION, 1}, 2);
    return 0;
}

/* Every shared object calls this once for each extension that it uses. NVTX turns off the slots
 * that are left empty. */
NA_EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module);

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    bool is_payloads = module->moduleId == NVTX_EXT_PAYLOAD_MODULEID;
    if ((!is_payloads && module->moduleId != NVTX_EXT_COUNTERS_MODULEID) || !module->segmentsCount)
        return 1;
    na_recording_init();
    /* Payloads of version 0x103, which NCCL has for CUDA 12, have the first of the same slots. */
    bool is_known = is_payloads ? module->compatId == 0x103 || module->compatId == 0x104
                                : module->compatId == 0x102;
    const callback *callbacks = is_payloads ? payloads : counters;
    size_t count = is_payloads ? NA_COUNT(payloads) : NA_COUNT(counters);
    const nvtxExtModuleSegment_t *slots = module->segments;
    for (size_t id = 0; id < slots->slotCount; id++) {
        callback answer = id < count ? callbacks[id] : NULL;
        if (!is_known && answer != (callback)is_enabled)
            answer = (callback)count_unknown_call;
        if (answer)
            slots->functionSlots[id] = (intptr_t)answer;
    }
    return 1;
}
