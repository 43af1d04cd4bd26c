#include "trace/convert/timebase.h"

#include <string.h>

static double span(uint64_t from, uint64_t to)
{
    return (double)(int64_t)(to - from);
}

static bool same_boot(const na_log_header *a, const na_log_header *b)
{
    return !memcmp(a->boot_id, b->boot_id, sizeof a->boot_id);
}

static bool same_ticks(const na_log_header *a, const na_log_header *b)
{
    return same_boot(a, b) && a->clock_is_counter == b->clock_is_counter;
}

/* Measures the rate over the longest span that any of the segments saw. */
static double rate(const na_snapshot *const *snapshots, size_t count, const na_log_header *header)
{
    na_moment first = header->opened, last = header->opened;
    for (size_t i = 0; i < count; i++) {
        const na_snapshot *other = snapshots[i];
        if (!same_ticks(header, &other->header))
            continue;
        if (other->header.opened.monotonic_ns < first.monotonic_ns)
            first = other->header.opened;
        if (other->latest.monotonic_ns > last.monotonic_ns)
            last = other->latest;
    }
    double ticks = span(first.ticks, last.ticks);
    return header->clock_is_counter && ticks > 0
               ? span(first.monotonic_ns, last.monotonic_ns) / ticks
               : 1;
}

uint64_t na_timebase_fit(const na_snapshot *const *snapshots, size_t count, na_timebase *bases)
{
    if (count == 0)
        return 0;
    uint64_t reference_utc = snapshots[0]->header.ready_utc_ns;
    uint32_t machines = 0;
    double origin = 0;
    for (size_t i = 0; i < count; i++) {
        const na_log_header *header = &snapshots[i]->header;
        size_t boot = 0, twin = 0;
        while (!same_boot(header, &snapshots[boot]->header))
            boot++;
        while (!same_ticks(header, &snapshots[twin]->header))
            twin++;
        const na_log_header *anchor = &snapshots[boot]->header;
        if (twin < i) {
            bases[i] = bases[twin];
        } else {
            bases[i] = (na_timebase){
                .zero_ticks = header->opened.ticks,
                .zero_ns = span(reference_utc, anchor->ready_utc_ns) +
                           span(anchor->ready.monotonic_ns, header->opened.monotonic_ns),
                .ns_per_tick = rate(snapshots, count, header),
                .machine = boot < i ? bases[boot].machine : machines++,
            };
        }
        double opened = bases[i].zero_ns +
                        span(bases[i].zero_ticks, header->opened.ticks) * bases[i].ns_per_tick;
        origin = opened < origin ? opened : origin;
    }
    for (size_t i = 0; i < count; i++)
        bases[i].zero_ns -= origin;
    return reference_utc - (uint64_t)(origin > -0x1p62 ? -origin : 0x1p62);
}
