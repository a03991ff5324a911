#include "views/text/memory_access.h"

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
static void put_level(struct buffer *out, union perf_mem_data_src source)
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

void put_memory_access(struct buffer *out, u64 data_source)
{
    static names operations = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"};
    static names snoops = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
    static names tlbs = {"N/A", [3] = "L1", "L2", "Walker", "Fault"};
    union perf_mem_data_src source = {data_source};
    put_format(out, "|OP %s|LVL ", source.mem_op ? operations[__builtin_ctz(source.mem_op)] : "No");
    put_level(out, source);
    put_text(out, "|SNP ");
    put_alternatives(out, source.mem_snoop | source.mem_snoopx << 5, snoops);
    put_text(out, "|TLB ");
    put_alternatives(out, source.mem_dtlb, tlbs);
    put_text(out, source.mem_dtlb & PERF_MEM_TLB_HIT ? " hit" : "");
    put_text(out, source.mem_dtlb & PERF_MEM_TLB_MISS ? " miss" : "");
    put_format(out, "|LCK %s|BLK ",
               source.mem_lock & PERF_MEM_LOCK_NA ? "N/A"
               : source.mem_lock                  ? "Yes"
                                                  : "No");
    bool blocked = source.mem_blk && !(source.mem_blk & PERF_MEM_BLK_NA);
    put_text(out, blocked ? "" : " N/A");
    put_text(out, blocked && source.mem_blk & PERF_MEM_BLK_DATA ? " Data" : "");
    put_text(out, blocked && source.mem_blk & PERF_MEM_BLK_ADDR ? " Addr" : "");
}
