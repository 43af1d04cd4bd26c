#include "hook/delivery/holders.h"

#include "hook/delivery/facts.h"
#include "hook/delivery/tool.h"
#include "support/os/birth.h"
#include "support/os/clock.h"
#include "support/os/threads.h"

void na_state_process_holder(void)
{
    na_birth birth = na_os_birth();
    na_decimal since = na_decimal_of(birth.since), born = na_decimal_of(birth.born);
    uint32_t main_id = na_os_main_thread_id();
    na_decimal thread = na_decimal_of(main_id);
    /* A key of NULL ends the fields. */
    const char *main_key = main_id == na_os_process_id() ? NULL : "main";
    NA_FACT("pid", "since", since.digits, "born", born.digits, main_key, thread.digits);
}

void na_state_thread_holder(void)
{
    static _Thread_local uint64_t first_call;
    if (na_tool.recorder)
        return;
    if (!first_call)
        first_call = na_clock_monotonic_ns() / 1000;
    na_decimal since = na_decimal_of(first_call);
    NA_FACT("tid", "since", since.digits);
}
