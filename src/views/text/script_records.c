// The lines that `script --show-…-events` adds for records that are not samples.
#include "views/escape.h"
#include "views/text/dump.h"
#include "views/text/script.h"
#include "views/words.h"

#include <sys/mman.h>

static void put_mapping(struct buffer *text, const struct header *header,
                        const struct record *record)
{
    struct mapping_record mapping;
    if (!decode_mapping(header, record, &mapping))
        return;
    put_format(text, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, mapping.pid, mapping.tid,
               mapping.start, mapping.size, mapping.offset);
    if (record->type == PERF_RECORD_MMAP) {
        put_format(text, "]: %c ", mapping.protection & PROT_EXEC ? 'x' : 'r');
    } else {
        if (mapping.build_id.size)
            put_format(text, " <%s>", build_id_text(&mapping.build_id).hex);
        else
            put_format(text, " %02x:%02x %" PRIu64 " %u", mapping.major, mapping.minor,
                       mapping.inode, mapping.generation);
        put_text(text, "]: ");
        put_permissions(text, mapping.protection, mapping.flags);
        put_char(text, ' ');
    }
    put_printable(text, mapping.path);
}

static void put_comm(struct buffer *text, const struct header *header, const struct record *record)
{
    struct comm_record comm;
    if (!decode_comm(header, record, &comm))
        return;
    put_text(text, record->misc & PERF_RECORD_MISC_COMM_EXEC ? " exec: " : ": ");
    put_printable(text, comm.comm);
    put_format(text, ":%d/%d", comm.pid, comm.tid);
}

static void put_task(struct buffer *text, const struct header *header, const struct record *record)
{
    struct task_record task;
    if (decode_task(header, record, &task))
        put_format(text, "(%d:%d):(%d:%d)", task.pid, task.tid, task.parent_pid, task.parent_tid);
}

static void put_switch(struct buffer *text, const struct header *header,
                       const struct record *record)
{
    bool out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    bool preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    put_format(text, " %-11s", !out ? "IN" : preempted ? "OUT preempt" : "OUT");
    if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        struct bytes body = record_body(header, record);
        i32 pid = (i32)get_u32(&body);
        put_format(text, "  %s pid/tid: %5d/%-5d", out ? "next" : "prev", pid, (i32)get_u32(&body));
    }
}

static void put_lost(struct buffer *text, const struct header *header, const struct record *record)
{
    put_format(text, " lost %" PRIu64, decode_lost(header, record));
}

static void put_namespaces(struct buffer *text, const struct header *header,
                           const struct record *record)
{
    static const char *const names[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
    struct bytes body = record_body(header, record);
    i32 pid = (i32)get_u32(&body), tid = (i32)get_u32(&body);
    u64 count = get_u64(&body);
    put_format(text, " %d/%d - nr_namespaces: %" PRIu64 "\n\t\t[", pid, tid, count);
    for (size_t i = 0; i < count && body.left; i++) {
        u64 device = get_u64(&body);
        put_format(text, "%s%zu/%s: %" PRIu64 "/%#" PRIx64 "%s", i && i % 4 == 0 ? "\n\t\t " : "",
                   i, i < ARRAY_SIZE(names) ? names[i] : "UNKNOWN", device, get_u64(&body),
                   i + 1 < count ? ", " : "]");
    }
}

static void put_new_cgroup(struct buffer *text, const struct header *header,
                           const struct record *record)
{
    struct bytes body = record_body(header, record);
    put_format(text, " cgroup: %" PRIu64 " ", get_u64(&body));
    put_printable(text, get_cstring(&body));
}

static void put_ksymbol(struct buffer *text, const struct header *header,
                        const struct record *record)
{
    struct bytes body = record_body(header, record);
    u64 start = get_u64(&body);
    u32 size = get_u32(&body), type = get_u16(&body), flags = get_u16(&body);
    put_format(text, " addr %" PRIx64 " len %u type %u flags 0x%x name ", start, size, type, flags);
    put_printable(text, get_cstring(&body));
}

static void put_bpf(struct buffer *text, const struct header *header, const struct record *record)
{
    struct bytes body = record_body(header, record);
    u32 type = get_u16(&body), flags = get_u16(&body);
    put_format(text, " type %u, flags %u, id %u", type, flags, get_u32(&body));
}

static void put_poke(struct buffer *text, const struct header *header, const struct record *record)
{
    struct bytes body = record_body(header, record);
    u64 address = get_u64(&body);
    u32 before = get_u16(&body), after = get_u16(&body);
    put_format(text, " %" PRIx64 " old len %u new len %u", address, before, after);
    for (u32 i = 0; i < before + after && body.left; i++)
        put_format(text, "%s %02x",
                   i == before ? "\n            New bytes:"
                   : i         ? ""
                               : "\n            Old bytes:",
                   get_u8(&body));
}

#define SHOWN_BY(flag) offsetof(struct script_style, flag)

static const struct {
    void (*put)(struct buffer *text, const struct header *header, const struct record *record);
    size_t flag;
} views[] = {
    [PERF_RECORD_MMAP] = {put_mapping, SHOWN_BY(show_mappings)},
    [PERF_RECORD_MMAP2] = {put_mapping, SHOWN_BY(show_mappings)},
    [PERF_RECORD_COMM] = {put_comm, SHOWN_BY(show_tasks)},
    [PERF_RECORD_FORK] = {put_task, SHOWN_BY(show_tasks)},
    [PERF_RECORD_EXIT] = {put_task, SHOWN_BY(show_tasks)},
    [PERF_RECORD_SWITCH] = {put_switch, SHOWN_BY(show_switches)},
    [PERF_RECORD_SWITCH_CPU_WIDE] = {put_switch, SHOWN_BY(show_switches)},
    [PERF_RECORD_LOST] = {put_lost, SHOWN_BY(show_lost)},
    [PERF_RECORD_NAMESPACES] = {put_namespaces, SHOWN_BY(show_namespaces)},
    [PERF_RECORD_CGROUP] = {put_new_cgroup, SHOWN_BY(show_cgroups)},
    [PERF_RECORD_KSYMBOL] = {put_ksymbol, SHOWN_BY(show_bpf)},
    [PERF_RECORD_BPF_EVENT] = {put_bpf, SHOWN_BY(show_bpf)},
    [PERF_RECORD_TEXT_POKE] = {put_poke, SHOWN_BY(show_pokes)},
    [PERF_RECORD_LOST_SAMPLES] = {put_lost, SHOWN_BY(dumps)},
};

void put_record_fields(struct buffer *text, const struct header *header,
                       const struct record *record)
{
    if (record->type < ARRAY_SIZE(views) && views[record->type].put)
        views[record->type].put(text, header, record);
}

void script_print_record(struct script *script, const struct moment *moment)
{
    struct buffer *text = &script->out->text;
    u32 type = moment->record.type;
    if (script->style->dumps)
        return;
    if (type == RECORD_FINISHED_ROUND && script->style->show_rounds)
        put_text(text, "PERF_RECORD_FINISHED_ROUND\n");
    if (type >= ARRAY_SIZE(views) || !views[type].put ||
        !*(const bool *)((const char *)script->style + views[type].flag))
        return;
    script_start_line(script, moment);
    put_format(text, "PERF_RECORD_%s", record_type_name(type));
    views[type].put(text, script->stream->header, &moment->record);
    put_char(text, '\n');
}
