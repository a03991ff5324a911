#include "perfdata/record.h"

#include <sys/mman.h>

const struct perf_event_header end_of_round = {RECORD_FINISHED_ROUND, 0, sizeof end_of_round};

const char *record_type_name(u32 type)
{
    static const char *const kernel[] = {
        NULL,
        "MMAP",
        "LOST",
        "COMM",
        "EXIT",
        "THROTTLE",
        "UNTHROTTLE",
        "FORK",
        "READ",
        "SAMPLE",
        "MMAP2",
        "AUX",
        "ITRACE_START",
        "LOST_SAMPLES",
        "SWITCH",
        "SWITCH_CPU_WIDE",
        "NAMESPACES",
        "KSYMBOL",
        "BPF_EVENT",
        "CGROUP",
        "TEXT_POKE",
        "AUX_OUTPUT_HW_ID",
        "CALLCHAIN_DEFERRED",
    };
    static const char *const synthetic[RECORD_TYPE_COUNT - RECORD_FIRST_SYNTHETIC] = {
        "ATTR",      "EVENT_TYPE",    "TRACING_DATA", "BUILD_ID",       "FINISHED_ROUND",
        "ID_INDEX",  "AUXTRACE_INFO", "AUXTRACE",     "AUXTRACE_ERROR", "THREAD_MAP",
        "CPU_MAP",   "STAT_CONFIG",   "STAT",         "STAT_ROUND",     "EVENT_UPDATE",
        "TIME_CONV", "FEATURE",       "COMPRESSED",   "FINISHED_INIT",  "COMPRESSED2",
    };
    if (type < ARRAY_SIZE(kernel))
        return kernel[type];
    type -= RECORD_FIRST_SYNTHETIC;
    return type < ARRAY_SIZE(synthetic) ? synthetic[type] : NULL;
}

static void decode_file_identity(struct bytes *body, u16 misc, struct mapping_record *mapping)
{
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        const u8 *field = get_bytes(body, 4 + BUILD_ID_MAX);
        // While one session asks for build ids, the kernel sets the flag on the records of others
        // too, which hold a device number here.
        if (field && field[0] <= BUILD_ID_MAX && load_u32(field) == field[0] &&
            load_u32(field + 4) > UINT8_MAX)
            mapping->build_id = build_id_of(field + 4, field[0]);
        return;
    }
    mapping->major = get_u32(body);
    mapping->minor = get_u32(body);
    mapping->inode = get_u64(body);
    u64 generation = get_u64(body);
    mapping->generation = (u32)generation;
    mapping->edition = generation >> 32;
}

void mapping_store_edition(u8 *record, u32 edition)
{
    // The task, the range, the offset, the device and the inode come before it.
    u8 *field = record + sizeof(struct perf_event_header) + 6 * sizeof(u64);
    u64 generation = load_u64(field) | (u64)edition << 32;
    memcpy(field, &generation, sizeof generation);
}

bool decode_mapping(const struct header *header, const struct record *record,
                    struct mapping_record *mapping)
{
    struct bytes body = record_body(header, record);
    *mapping = (struct mapping_record){.pid = (i32)get_u32(&body)};
    mapping->tid = (i32)get_u32(&body);
    mapping->start = get_u64(&body);
    mapping->size = get_u64(&body);
    mapping->offset = get_u64(&body);
    mapping->protection = record->misc & PERF_RECORD_MISC_MMAP_DATA ? PROT_READ : PROT_EXEC;
    if (record->type == PERF_RECORD_MMAP2) {
        decode_file_identity(&body, record->misc, mapping);
        mapping->protection = get_u32(&body) ?: mapping->protection;
        mapping->flags = get_u32(&body);
    }
    mapping->path = get_cstring(&body);
    return !body.overrun;
}

bool decode_comm(const struct header *header, const struct record *record, struct comm_record *comm)
{
    struct bytes body = record_body(header, record);
    comm->pid = (i32)get_u32(&body);
    comm->tid = (i32)get_u32(&body);
    comm->comm = get_cstring(&body);
    return !body.overrun;
}

bool decode_task(const struct header *header, const struct record *record, struct task_record *task)
{
    struct bytes body = record_body(header, record);
    task->pid = (i32)get_u32(&body);
    task->parent_pid = (i32)get_u32(&body);
    task->tid = (i32)get_u32(&body);
    task->parent_tid = (i32)get_u32(&body);
    task->time = get_u64(&body);
    return !body.overrun;
}

bool decode_ksymbol(const struct header *header, const struct record *record,
                    struct ksymbol_record *ksymbol)
{
    struct bytes body = record_body(header, record);
    ksymbol->start = get_u64(&body);
    ksymbol->size = get_u32(&body);
    get_u16(&body); // its type
    ksymbol->removed = get_u16(&body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    ksymbol->name = get_cstring(&body);
    return !body.overrun;
}

u64 decode_lost(const struct header *header, const struct record *record)
{
    struct bytes body = record_body(header, record);
    if (record->type == PERF_RECORD_LOST)
        get_u64(&body); // an id
    return get_u64(&body);
}

size_t record_begin(struct buffer *out, u32 type, u16 misc)
{
    struct perf_event_header head = {.type = type, .misc = misc};
    put_bytes(out, &head, sizeof head);
    return out->size - sizeof head;
}

void record_end(struct buffer *out, size_t start)
{
    put_alignment(out, start, sizeof(u64));
    u16 size = out->size - start;
    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof size);
}

static void encode_file_identity(struct buffer *out, const struct mapping_record *mapping)
{
    if (mapping->build_id.size) {
        put_bytes(out, (u8[4]){mapping->build_id.size}, 4);
        put_bytes(out, mapping->build_id.bytes, BUILD_ID_MAX);
        return;
    }
    put_u32(out, mapping->major);
    put_u32(out, mapping->minor);
    put_u64(out, mapping->inode);
    put_u64(out, (u64)mapping->edition << 32 | mapping->generation);
}

void encode_mapping(struct buffer *out, size_t start, const struct mapping_record *mapping)
{
    put_u32(out, mapping->pid);
    put_u32(out, mapping->tid);
    put_u64(out, mapping->start);
    put_u64(out, mapping->size);
    put_u64(out, mapping->offset);
    if (load_u32(out->data + start) == PERF_RECORD_MMAP2) {
        encode_file_identity(out, mapping);
        put_u32(out, mapping->protection);
        put_u32(out, mapping->flags);
    }
    put_cstring(out, mapping->path);
    put_alignment(out, start, sizeof(u64));
}

void encode_comm(struct buffer *out, size_t start, const struct comm_record *comm)
{
    put_u32(out, comm->pid);
    put_u32(out, comm->tid);
    put_cstring(out, comm->comm);
    put_alignment(out, start, sizeof(u64));
}

void encode_ksymbol(struct buffer *out, size_t start, const struct ksymbol_record *ksymbol)
{
    put_u64(out, ksymbol->start);
    put_u32(out, ksymbol->size);
    put_u16(out, PERF_RECORD_KSYMBOL_TYPE_BPF);
    put_u16(out, ksymbol->removed ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0);
    put_cstring(out, ksymbol->name);
    put_alignment(out, start, sizeof(u64));
}
