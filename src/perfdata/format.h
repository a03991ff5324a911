// The numbers of the perf.data format, beyond those in <linux/perf_event.h>. See docs/format.md.
#pragma once

#include "base/base.h"

#include <linux/perf_event.h>

#define PERF_MAGIC UINT64_C(0x32454c4946524550)     // "PERFILE2", in the writer's byte order
#define PERF_OLD_MAGIC UINT64_C(0x454c494646524550) // "PERFFILE"

struct file_section {
    u64 offset, size;
};

enum {
    FEATURE_COUNT = 256
};

// A stream made for a pipe has the first two fields only, and sends the rest as records.
struct file_header {
    u64 magic;
    u64 size;
    u64 attr_size; // of one entry: a perf_event_attr, then the section of its ids
    struct file_section attrs, data, event_types;
    u64 features[FEATURE_COUNT / 64]; // their sections are listed right after the data
};

enum {
    PIPE_HEADER_SIZE = 16,
    RECORD_MAX = UINT16_MAX
};

// Records that a recorder adds to the kernel's.
enum {
    RECORD_FIRST_SYNTHETIC = 64,
    RECORD_ATTR = 64,
    RECORD_EVENT_TYPE,
    RECORD_TRACING_DATA, // followed by bytes that its size does not count
    RECORD_BUILD_ID,
    RECORD_FINISHED_ROUND,
    RECORD_ID_INDEX,
    RECORD_AUXTRACE_INFO,
    RECORD_AUXTRACE, // followed by bytes that its size does not count
    RECORD_AUXTRACE_ERROR,
    RECORD_THREAD_MAP,
    RECORD_CPU_MAP,
    RECORD_STAT_CONFIG,
    RECORD_STAT,
    RECORD_STAT_ROUND,
    RECORD_EVENT_UPDATE,
    RECORD_TIME_CONV,
    RECORD_FEATURE,
    RECORD_COMPRESSED,
    RECORD_FINISHED_INIT,
    RECORD_COMPRESSED2,
    RECORD_TYPE_COUNT,
};

enum {
    EVENT_UPDATE_UNIT,
    EVENT_UPDATE_SCALE,
    EVENT_UPDATE_NAME
};

enum feature {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID,
    FEATURE_HOSTNAME,
    FEATURE_OSRELEASE,
    FEATURE_VERSION,
    FEATURE_ARCH,
    FEATURE_NRCPUS,
    FEATURE_CPUDESC,
    FEATURE_CPUID,
    FEATURE_TOTAL_MEM,
    FEATURE_CMDLINE,
    FEATURE_EVENT_DESC,
    FEATURE_CPU_TOPOLOGY,
    FEATURE_NUMA_TOPOLOGY,
    FEATURE_BRANCH_STACK,
    FEATURE_PMU_MAPPINGS,
    FEATURE_GROUP_DESC,
    FEATURE_AUXTRACE,
    FEATURE_STAT,
    FEATURE_CACHE,
    FEATURE_SAMPLE_TIME,
    FEATURE_MEM_TOPOLOGY,
    FEATURE_CLOCKID,
    FEATURE_DIR_FORMAT,
    FEATURE_BPF_PROG_INFO,
    FEATURE_BPF_BTF,
    FEATURE_COMPRESSED,
    FEATURE_CPU_PMU_CAPS,
    FEATURE_CLOCK_DATA,
    FEATURE_HYBRID_TOPOLOGY,
    FEATURE_PMU_CAPS,
    FEATURE_FIRST_UNKNOWN,
    FEATURE_STETHOS = 200, // our own section, which only files without seals need to list
};

// The fields of a sample that end every other record too, given sample_id_all.
#define SAMPLE_ID_FIELDS                                                           \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

// In a build id entry's misc: the byte after the id gives its size.
enum {
    MISC_BUILD_ID_SIZE = 1 << 15
};
// PERF_SAMPLE_BRANCH_COUNTERS, which is newer than the oldest headers we build with.
enum {
    BRANCH_HAS_COUNTERS = 1 << 19
};

// A whole FINISHED_ROUND record.
extern const struct perf_event_header end_of_round;

// "MMAP2" and so on, or NULL.
const char *record_type_name(u32 type);
