#include "events/attr_fields.h"

// Names in order of number or bit, apart by spaces.
#define TYPES "HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT"
#define HARDWARE_EVENTS                                                                        \
    "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS BRANCH_MISSES " \
    "BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES"
#define SOFTWARE_EVENTS                                                                 \
    "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN " \
    "PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES"
#define SAMPLE_BITS                                                                       \
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER " \
    "STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP "   \
    "DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT"
#define READ_BITS "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST"
#define BRANCH_BITS                                                                         \
    "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK " \
    "IND_JUMP CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS"

enum notation {
    DECIMAL,
    HEX,
    BITS
};

struct attr_field {
    const char *name;
    u64 value;
    enum notation notation;
    const char *names;  // of its bits, or of its values
    const char *prefix; // of a value's name
};

static bool put_nth_name(struct buffer *out, const char *names, u64 index)
{
    for (; index && *names; index--)
        names += strcspn(names, " ") + (strchr(names, ' ') != NULL);
    put_bytes(out, names, strcspn(names, " "));
    return *names;
}

static void put_value(struct buffer *out, const struct attr_field *field)
{
    if (field->notation == BITS) {
        for (u64 left = field->value; left; left &= left - 1) {
            put_text(out, left == field->value ? "" : "|");
            if (!put_nth_name(out, field->names, __builtin_ctzll(left)))
                put_format(out, "%#" PRIx64, left & -left);
        }
        return;
    }
    put_format(out, field->notation == HEX ? "%#" PRIx64 : "%" PRIu64, field->value);
    size_t unnamed = out->size;
    put_format(out, " (%s", field->prefix ?: "");
    if (field->names && put_nth_name(out, field->names, field->value))
        put_char(out, ')');
    else
        out->size = unnamed;
}

void put_attr_fields(struct buffer *out, const struct perf_event_attr *attr, const char *format,
                     const char *separator)
{
    bool hardware = attr->type == PERF_TYPE_HARDWARE, software = attr->type == PERF_TYPE_SOFTWARE;
    // clang-format off
#define PLAIN(name) {#name, attr->name}
    const struct attr_field fields[] = {
        {"type", attr->type, DECIMAL, TYPES, "PERF_TYPE_"},
        PLAIN(size),
        {"config", attr->config, HEX, hardware ? HARDWARE_EVENTS : software ? SOFTWARE_EVENTS : NULL,
         hardware ? "PERF_COUNT_HW_" : "PERF_COUNT_SW_"},
        {"{ sample_period, sample_freq }", attr->sample_period},
        {"sample_type", attr->sample_type, BITS, SAMPLE_BITS},
        {"read_format", attr->read_format, BITS, READ_BITS},
        PLAIN(disabled), PLAIN(inherit), PLAIN(pinned), PLAIN(exclusive), PLAIN(exclude_user),
        PLAIN(exclude_kernel), PLAIN(exclude_hv), PLAIN(exclude_idle), PLAIN(mmap), PLAIN(comm),
        PLAIN(freq), PLAIN(inherit_stat), PLAIN(enable_on_exec), PLAIN(task), PLAIN(watermark),
        PLAIN(precise_ip), PLAIN(mmap_data), PLAIN(sample_id_all), PLAIN(exclude_host),
        PLAIN(exclude_guest), PLAIN(exclude_callchain_kernel), PLAIN(exclude_callchain_user),
        PLAIN(mmap2), PLAIN(comm_exec), PLAIN(use_clockid), PLAIN(context_switch),
        PLAIN(write_backward), PLAIN(namespaces), PLAIN(ksymbol), PLAIN(bpf_event),
        PLAIN(aux_output), PLAIN(cgroup), PLAIN(text_poke), PLAIN(build_id), PLAIN(inherit_thread),
        PLAIN(remove_on_exec), PLAIN(sigtrap),
        {"{ wakeup_events, wakeup_watermark }", attr->wakeup_events},
        PLAIN(bp_type),
        {"{ bp_addr, config1 }", attr->config1, HEX},
        {"{ bp_len, config2 }", attr->config2, HEX},
        {"branch_sample_type", attr->branch_sample_type, BITS, BRANCH_BITS},
        {"sample_regs_user", attr->sample_regs_user, HEX},
        PLAIN(sample_stack_user), PLAIN(clockid),
        {"sample_regs_intr", attr->sample_regs_intr, HEX},
        PLAIN(aux_watermark), PLAIN(sample_max_stack), PLAIN(aux_sample_size), PLAIN(sig_data),
    };
    // clang-format on
    autobuffer struct buffer value = {0};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (!fields[i].value && !fields[i].prefix)
            continue;
        value.size = 0;
        put_value(&value, &fields[i]);
        put_text(out, i ? separator : "");
        put_format(out, format, fields[i].name, buffer_string(&value));
    }
}
