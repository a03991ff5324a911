#include "perfdata/data_source.h"

#include <linux/perf_event.h>

typedef const char *const names[16];

// The names of the bits that are set, or "N/A" if none has one.
static void put_alternatives(struct buffer *out, u64 bits, const names by_bit)
{
    size_t start = out->size;
    for (unsigned bit = 0; bit < 16; bit++)
        if (bits >> bit & 1 && by_bit[bit])
            put_format(out, "%s%s", out->size > start ? " or " : "", by_bit[bit]);
    if (out->size == start)
        put_text(out, "N/A");
}

// Newer hardware gives the level as a number, and older as bits.
void put_memory_level(struct buffer *out, u64 data_source)
{
    static names by_number = {
        [1] = "L1",       "L2",  "L3",  "L4",        "L2 MHB",  "Memory-side Cache",
        [8] = "Uncached", "CXL", "I/O", "Any cache", "LFB/MAB", "RAM",
        "PMEM",
    };
    static names by_hops = {NULL, "core, same node", "node, same socket", "socket, same board",
                            "board"};
    static names by_bit = {
        [3] = "L1",
        "LFB/MAB",
        "L2",
        "L3",
        "Local RAM",
        "Remote RAM (1 hop)",
        "Remote RAM (2 hops)",
        "Remote Cache (1 hop)",
        "Remote Cache (2 hops)",
        "I/O",
        "Uncached",
    };
    union perf_mem_data_src source = {data_source};
    const char *number = by_number[source.mem_lvl_num], *hops = by_hops[source.mem_hops];
    if (number)
        put_format(out, "%s%s%s%s", source.mem_remote ? "Remote " : "", hops ?: "", hops ? " " : "",
                   number);
    else
        put_alternatives(out, source.mem_lvl, by_bit);
    if (number || source.mem_lvl >= PERF_MEM_LVL_L1)
        put_text(out, source.mem_lvl & PERF_MEM_LVL_HIT    ? " hit"
                      : source.mem_lvl & PERF_MEM_LVL_MISS ? " miss"
                                                           : " ");
}

void put_memory_operation(struct buffer *out, u64 data_source)
{
    static names operations = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"};
    union perf_mem_data_src source = {data_source};
    put_text(out, source.mem_op ? operations[__builtin_ctz(source.mem_op)] : "No");
}

void put_memory_snoop(struct buffer *out, u64 data_source)
{
    static names snoops = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
    union perf_mem_data_src source = {data_source};
    put_alternatives(out, source.mem_snoop | source.mem_snoopx << 5, snoops);
}

void put_memory_tlb(struct buffer *out, u64 data_source)
{
    static names tlbs = {"N/A", [3] = "L1", "L2", "Walker", "Fault"};
    union perf_mem_data_src source = {data_source};
    put_alternatives(out, source.mem_dtlb, tlbs);
    put_text(out, source.mem_dtlb & PERF_MEM_TLB_HIT ? " hit" : "");
    put_text(out, source.mem_dtlb & PERF_MEM_TLB_MISS ? " miss" : "");
}

void put_memory_lock(struct buffer *out, u64 data_source)
{
    union perf_mem_data_src source = {data_source};
    put_text(out, source.mem_lock & PERF_MEM_LOCK_NA ? "N/A" : source.mem_lock ? "Yes" : "No");
}

void put_memory_blocked(struct buffer *out, u64 data_source)
{
    union perf_mem_data_src source = {data_source};
    u64 causes = source.mem_blk & PERF_MEM_BLK_NA ? 0 : source.mem_blk;
    put_text(out, causes ? "" : "N/A");
    put_text(out, causes & PERF_MEM_BLK_DATA ? "Data" : "");
    put_text(out, causes & PERF_MEM_BLK_DATA && causes & PERF_MEM_BLK_ADDR ? " " : "");
    put_text(out, causes & PERF_MEM_BLK_ADDR ? "Addr" : "");
}

void put_memory_access(struct buffer *out, u64 data_source)
{
    static const struct {
        const char *label;
        void (*put)(struct buffer *out, u64 data_source);
    } parts[] = {
        {"|OP ", put_memory_operation}, {"|LVL ", put_memory_level}, {"|SNP ", put_memory_snoop},
        {"|TLB ", put_memory_tlb},      {"|LCK ", put_memory_lock},  {"|BLK  ", put_memory_blocked},
    };
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        put_text(out, parts[i].label);
        parts[i].put(out, data_source);
    }
}
