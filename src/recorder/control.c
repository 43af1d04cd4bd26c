#include "recorder/control.h"

#include "recorder/calls.h"
#include "recorder/counters.h"
#include "recorder/lock.h"
#include "recorder/names.h"
#include "recorder/schemas.h"
#include "recorder/segment.h"
#include "recorder/recording.h"
#include "support/os/clock.h"
#include "support/os/descriptors.h"
#include "support/os/threads.h"

#include <stdlib.h>

static uint32_t define_site(nvtxDomainHandle_t domain, const char *name, uint32_t category,
                            uint32_t color)
{
    na_block block = {.kind = NA_BLOCK_SITE,
                      .domain = na_domain_id(domain),
                      .category = category,
                      .color = color};
    na_lock();
    /* A stopped segment still gives ids, so that the calls it misses are counted. */
    if (na_recording_is_writing(na_recording_segment))
        block.id = na_segment_next_site();
    if (block.id)
        na_segment_write_text(block, name);
    na_unlock();
    return block.id;
}

static void each_label(void (*visit)(bool is_domain, const char *name, void *context),
                       void *context)
{
    size_t count;
    na_lock();
    na_known_label *labels = na_names_labels(&count);
    na_unlock();
    for (size_t i = 0; i < count; i++)
        visit(labels[i].is_domain, labels[i].text, context);
    free(labels);
}

static void lend_descriptors(bool lent)
{
    na_lock();
    na_os_descriptors_lend(lent);
    na_unlock();
}

static void release_descriptors(void)
{
    na_lock();
    na_os_descriptors_release();
    na_unlock();
}

static na_recorder recorder = {
    .nvtx = {.create_domain = na_call_create_domain,
             .register_string = na_call_register_string,
             .name_category = na_call_name_category,
             .name_thread = na_call_name_thread,
             .mark = na_call_mark,
             .push = na_call_push,
             .pop = na_call_pop,
             .start = na_call_start,
             .end = na_call_end,
             .register_schema = na_call_register_schema,
             .register_scope = na_call_register_scope,
             .register_counter = na_call_register_counter,
             .sample_int64 = na_call_sample_int64,
             .sample_float64 = na_call_sample_float64,
             .sample = na_call_sample,
             .sample_no_value = na_call_sample_no_value,
             .submit_samples = na_call_submit_samples,
             .timestamp = na_call_timestamp},
    .open = na_recording_open,
    .pause = na_recording_pause,
    .resume = na_recording_resume,
    .close = na_recording_close,
    .has_lost_spool = na_recording_has_lost_spool,
    .lend_descriptors = lend_descriptors,
    .release_descriptors = release_descriptors,
    .define_site = define_site,
    .lane = na_recording_lane,
    .append = na_recording_append,
    .each_label = each_label,
};

static void init_once(void)
{
    na_recording_init();
    recorder.clock_is_counter = na_clock_is_counter;
    na_lock();
    na_segment_init();
    na_unlock();
}

const na_recorder *nvtxauto_recorder(void)
{
    static na_os_once_flag once;
    na_os_once(&once, init_once);
    return &recorder;
}
