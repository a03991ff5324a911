#include "analysis/access_columns.h"

#include "perfdata/data_source.h"

enum {
    CACHE_LINE = 64
};

#define DESCRIBE_SOURCE(part)                                                      \
    static i64 describe_##part(struct buffer *text, const struct subject *subject) \
    {                                                                              \
        put_memory_##part(text, subject->context->access->source);                 \
        while (text->size && text->data[text->size - 1] == ' ')                    \
            text->size--;                                                          \
        return 0;                                                                  \
    }
DESCRIBE_SOURCE(operation)
DESCRIBE_SOURCE(level)
DESCRIBE_SOURCE(snoop)
DESCRIBE_SOURCE(tlb)
DESCRIBE_SOURCE(lock)
DESCRIBE_SOURCE(blocked)

#define DESCRIBE_NUMBER(field)                                                      \
    static i64 describe_##field(struct buffer *text, const struct subject *subject) \
    {                                                                               \
        put_decimal(text, subject->context->access->field, 0, ' ');                 \
        return (i64)subject->context->access->field;                                \
    }
DESCRIBE_NUMBER(weight)
DESCRIBE_NUMBER(instruction_latency)
DESCRIBE_NUMBER(retire_latency)

static i64 describe_address(struct buffer *text, const struct access *access, u64 address)
{
    put_bytes(text, (char[]){'[', (char)access->level, ']', ' '}, LEVEL_LENGTH);
    return (i64)address;
}

static i64 describe_symbol(struct buffer *text, const struct subject *subject)
{
    const struct access *access = subject->context->access;
    i64 address = describe_address(text, access, access->address);
    if (!access->variable)
        return address;
    put_format(text, "%s+0x%" PRIx64, access->variable, access->offset);
    return 0; // it is the same variable wherever its binary was loaded
}

static i64 describe_cache_line(struct buffer *text, const struct subject *subject)
{
    const struct access *access = subject->context->access;
    return describe_address(text, access, access->address / CACHE_LINE * CACHE_LINE);
}

static i64 describe_physical(struct buffer *text, const struct subject *subject)
{
    return describe_address(text, subject->context->access, subject->context->access->physical);
}

static i64 describe_object(struct buffer *text, const struct subject *subject)
{
    put_text(text, subject->context->access->object);
    return 0;
}

static i64 describe_region(struct buffer *text, const struct subject *subject)
{
    const struct access *access = subject->context->access;
    put_text(text, access->variable ?: access->object);
    if (access->region)
        put_format(text, " at 0x%" PRIx64, access->region);
    return 0;
}

static i64 describe_page_size(struct buffer *text, const struct subject *subject)
{
    u64 size = subject->context->access->page_size;
    const char *unit = "BKMG";
    for (; size && size % KIB == 0 && unit[1]; unit++)
        size /= KIB;
    put_format(text, size ? "%" PRIu64 "%c" : "N/A", size, *unit);
    return 0;
}

#define CONTEXT COLUMN_OF_CONTEXT, .parts = CONTEXT_ACCESS, .describe =

// clang-format off
const struct column_type access_column_types[] = {
    {"mem",               "Memory access",         CONTEXT describe_level,      .access_parts = ACCESS_SOURCE},
    {"snoop",             "Snoop",                 CONTEXT describe_snoop,      .access_parts = ACCESS_SOURCE},
    {"tlb",               "TLB access",            CONTEXT describe_tlb,        .access_parts = ACCESS_SOURCE},
    {"locked",            "Locked",                CONTEXT describe_lock,       .access_parts = ACCESS_SOURCE},
    {"blocked",           "Blocked",               CONTEXT describe_blocked,    .access_parts = ACCESS_SOURCE},
    {"op",                "Operation",             CONTEXT describe_operation,  .access_parts = ACCESS_SOURCE},
    {"symbol_daddr",      "Data Symbol",           CONTEXT describe_symbol,     .access_parts = ACCESS_ADDRESS, .has_level = true},
    {"dso_daddr",         "Data Object",           CONTEXT describe_object,     .access_parts = ACCESS_OBJECT},
    {"region",            "Data Region",           CONTEXT describe_region,     .access_parts = ACCESS_REGION},
    {"dcacheline",        "Data Cacheline",        CONTEXT describe_cache_line, .access_parts = ACCESS_ADDRESS, .has_level = true},
    {"phys_daddr",        "Data Physical Address", CONTEXT describe_physical,   .access_parts = ACCESS_PHYSICAL, .has_level = true},
    {"data_page_size",    "Data Page Size",        CONTEXT describe_page_size,  .access_parts = ACCESS_PAGE_SIZE},
    {"local_weight",      "Local Weight",          CONTEXT describe_weight,     .access_parts = ACCESS_WEIGHT, .is_number = true},
    {"local_ins_lat",     "Local INSTR Latency",   CONTEXT describe_instruction_latency, .access_parts = ACCESS_LATENCIES, .is_number = true},
    {"local_p_stage_cyc", "Local Retire Latency",  CONTEXT describe_retire_latency,      .access_parts = ACCESS_LATENCIES, .is_number = true},
    {"weight",            "Weight",                COLUMN_PERIOD, .parts = CONTEXT_ACCESS},
    {0},
};
// clang-format on
