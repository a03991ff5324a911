#include "events/attr_text.h"

void put_attr_text(struct buffer *out, const struct perf_event_attr *attr)
{
    // clang-format off
#define DECIMAL(field) {#field, attr->field, false}
#define HEX(field) {#field, attr->field, true}
    const struct {
        const char *name;
        u64 value;
        bool hexadecimal;
    } fields[] = {
        DECIMAL(type), HEX(config), HEX(config1), HEX(config2), DECIMAL(bp_type),
        {attr->freq ? "sample_freq" : "sample_period", attr->sample_period, false},
        HEX(sample_type), HEX(read_format), DECIMAL(disabled), DECIMAL(inherit), DECIMAL(pinned),
        DECIMAL(exclusive), DECIMAL(exclude_user), DECIMAL(exclude_kernel), DECIMAL(exclude_hv),
        DECIMAL(exclude_idle), DECIMAL(exclude_host), DECIMAL(exclude_guest),
        DECIMAL(exclude_callchain_kernel), DECIMAL(exclude_callchain_user), DECIMAL(enable_on_exec),
        DECIMAL(precise_ip), DECIMAL(mmap), DECIMAL(mmap2), DECIMAL(mmap_data), DECIMAL(build_id),
        DECIMAL(comm), DECIMAL(comm_exec), DECIMAL(task), DECIMAL(context_switch), DECIMAL(ksymbol),
        DECIMAL(sample_id_all), DECIMAL(write_backward), DECIMAL(watermark), DECIMAL(wakeup_events),
        DECIMAL(use_clockid), DECIMAL(clockid), HEX(branch_sample_type), HEX(sample_regs_user),
        DECIMAL(sample_stack_user), HEX(sample_regs_intr), DECIMAL(sample_max_stack),
    };
    // clang-format on
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (fields[i].value || i == 0)
            put_format(out, fields[i].hexadecimal ? "\n  %-32s %#" PRIx64 : "\n  %-32s %" PRIu64,
                       fields[i].name, fields[i].value);
}
