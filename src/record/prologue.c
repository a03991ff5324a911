#include "record/prologue.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "host/bpf_programs.h"
#include "host/cgroups.h"
#include "host/kernel.h"
#include "host/tasks.h"
#include "perfdata/sample.h"
#include "record/moved_text.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

static void finish_record(const struct prologue *prologue, size_t start)
{
    const u64_vec *ids = &prologue->event->ids;
    encode_sample_id(prologue->out, &(struct sample){.event = prologue->event,
                                                     .time = prologue->time,
                                                     .id = ids->count ? ids->items[0] : 0});
    record_end(prologue->out, start);
}

void prologue_put_mapping(const struct prologue *prologue, const struct mapping_record *mapping)
{
    bool in_kernel = mapping->pid == -1;
    u16 misc = in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    misc |= mapping->protection & PROT_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA;
    misc |= mapping->build_id.size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0;
    size_t start =
        record_begin(prologue->out, in_kernel ? PERF_RECORD_MMAP : PERF_RECORD_MMAP2, misc);
    encode_mapping(prologue->out, start, mapping);
    finish_record(prologue, start);
}

static void put_comm(const struct prologue *prologue, pid_t pid, pid_t tid, const char *comm)
{
    size_t start = record_begin(prologue->out, PERF_RECORD_COMM, 0);
    encode_comm(prologue->out, start, &(struct comm_record){pid, tid, comm});
    finish_record(prologue, start);
}

static void put_cgroup_record(const void *context, u64 id, const char *path)
{
    const struct prologue *prologue = context;
    if (strlen(path) >= PATH_MAX)
        return;
    size_t start = record_begin(prologue->out, PERF_RECORD_CGROUP, 0);
    put_u64(prologue->out, id);
    put_cstring(prologue->out, path);
    put_alignment(prologue->out, start, sizeof(u64));
    finish_record(prologue, start);
}

// Only perf needs these, to name the ids in samples.
static void put_cgroups(const struct prologue *prologue)
{
    if (prologue->event->attr.cgroup)
        cgroups_visit(put_cgroup_record, prologue);
}

static void put_kernel_part(const struct prologue *prologue, const char *name, u64 start, u64 size,
                            u64 offset)
{
    prologue_put_mapping(prologue, &(struct mapping_record){.pid = -1,
                                                            .start = start,
                                                            .size = size,
                                                            .offset = offset,
                                                            .protection = PROT_EXEC,
                                                            .path = name});
}

// The kernel is taken to reach the top of memory, so that what is loaded later is named too.
static void put_kernel(const struct prologue *prologue, const char *anchor, u64 start)
{
    autofree char *name = xasprintf("[kernel.kallsyms]%s", anchor);
    put_kernel_part(prologue, name, start, start ? UINT64_MAX - start : 0, start);
}

static void put_bpf_function(const void *context, const char *name, u64 address, u32 size)
{
    const struct prologue *prologue = context;
    size_t start = record_begin(prologue->out, PERF_RECORD_KSYMBOL, 0);
    encode_ksymbol(prologue->out, start, &(struct ksymbol_record){address, size, false, name});
    finish_record(prologue, start);
}

// "55d0c8a00000-55d0c8a21000 r-xp 00002000 fe:00 1234   /usr/bin/cat"
static bool parse_mapping(const char *line, struct mapping_record *mapping)
{
    mapping->start = scan_hex(&line);
    if (*line++ != '-')
        return false;
    mapping->size = scan_hex(&line) - mapping->start;
    if (strnlen(line, 6) < 6)
        return false;
    mapping->protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                          (line[3] == 'x' ? PROT_EXEC : 0);
    mapping->flags = line[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
    char *rest;
    mapping->offset = strtoull(line + 5, &rest, 16);
    mapping->major = strtoul(rest, &rest, 16);
    mapping->minor = strtoul(rest + (*rest == ':'), &rest, 16);
    mapping->inode = strtoull(rest, &rest, 10);
    rest += strspn(rest, " ");
    mapping->path = *rest ? rest : "//anon";
    return strlen(rest) < PATH_MAX;
}

// Read through a thread, because a process whose first thread has exited shows none of its own.
static void put_process_mappings(const struct prologue *prologue, pid_t pid, pid_t tid)
{
    autofree char *path = xasprintf("/proc/%d/task/%d/maps", pid, tid), *line = NULL;
    u64 began = clock_now();
    autovec mapping_record_vec all = {0};
    scoped(arena_deinit) struct arena paths = {0};
    FILE *maps = fopen(path, "re");
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        if (prologue->timeout && clock_now() - began > prologue->timeout) {
            note_warning(prologue->notes,
                         "reading the mappings of process %d took too long, so some of its "
                         "addresses get no names.\nRaise --proc-map-timeout.",
                         pid);
            break;
        }
        *strchrnul(line, '\n') = '\0';
        struct mapping_record mapping = {.pid = pid, .tid = pid};
        if (parse_mapping(line, &mapping))
            vec_push(&all, mapping)->path = arena_strdup(&paths, mapping.path);
    }
    if (maps)
        fclose(maps);
    for (size_t i = 0; i < all.count; i++) {
        struct mapping_record text;
        if (find_moved_text(&all, i, &text))
            prologue_put_mapping(prologue, &text);
        else if (all.items[i].protection & PROT_EXEC || prologue->event->attr.mmap_data)
            prologue_put_mapping(prologue, &all.items[i]);
    }
}

static void put_process(const struct prologue *prologue, pid_t pid)
{
    autovec int_vec tids = {0};
    threads_of(pid, &tids);
    vec_each (tid, &tids) {
        autofree char *comm = task_name(*tid);
        if (comm)
            put_comm(prologue, pid, *tid, comm);
    }
    size_t before = prologue->out->size;
    for (size_t i = 0; i < MIN(tids.count, 2) && prologue->out->size == before; i++)
        put_process_mappings(prologue, pid, tids.items[i]);
}

void prologue_from_host(const struct prologue *prologue, struct target *target, const char *command)
{
    const char *anchor;
    u64 start = host_kernel_start(&anchor);
    put_kernel(prologue, anchor, start);
    scoped(module_vec_free) module_vec modules = {0};
    host_modules(&modules);
    vec_each (module, &modules)
        put_kernel_part(prologue, module->name, module->start, module->size, 0);
    host_each_bpf_function(put_bpf_function, prologue);
    put_cgroups(prologue);

    autovec int_vec pids = {0};
    if (target->kind == TARGET_CPUS)
        processes_running(&pids);
    else if (target->kind == TARGET_TASKS) // with children that started before the events were on
        target_list_processes(target, &pids);
    else
        vec_each (thread, &target->threads) {
            autofree char *comm = xstrndup(path_base(command), 15); // as exec is about to name it
            put_comm(prologue, thread->pid, thread->tid, comm);
        }
    vec_each (pid, &pids)
        put_process(prologue, *pid);
}

static void put_space(const struct prologue *prologue, const struct space *space, pid_t pid)
{
    vec_each (mapping, &space->mappings) {
        const struct image_key *key = &mapping->image->key;
        prologue_put_mapping(
            prologue, &(struct mapping_record){
                          .pid = pid,
                          .tid = pid,
                          .start = mapping->start,
                          .size = mapping->end - mapping->start,
                          .offset = key->kind == IMAGE_FILE ? mapping->start - mapping->bias : 0,
                          .inode = key->inode,
                          .edition = key->edition,
                          .build_id = key->build_id,
                          .protection = PROT_READ | (mapping->executable ? PROT_EXEC : 0),
                          .flags = MAP_PRIVATE,
                          .path = key->kind == IMAGE_JIT    ? "//anon"
                                  : key->kind == IMAGE_VDSO ? "[vdso]"
                                                            : key->path,
                      });
    }
}

static void put_kernel_space(const struct prologue *prologue, const struct tasks *tasks)
{
    if (tasks->images->kernel)
        put_kernel(prologue, tasks->images->kernel_anchor, tasks->images->kernel->seen.start);
    vec_each (mapping, &tasks->kernel.mappings) {
        const struct image_key *key = &mapping->image->key;
        if (key->kind == IMAGE_MODULE) {
            put_kernel_part(prologue, key->path, mapping->start, mapping->end - mapping->start, 0);
        } else if (key->kind == IMAGE_OTHER) {
            put_bpf_function(prologue, key->path, mapping->start, mapping->end - mapping->start);
        }
    }
}

void prologue_from_tasks(const struct prologue *prologue, const struct tasks *tasks)
{
    put_kernel_space(prologue, tasks);
    put_cgroups(prologue);
    vec_each (each, &tasks->threads) {
        const struct thread *thread = *each;
        bool leads_others = thread->pid == thread->tid && thread->process->threads > 1;
        if (thread->tid <= 0 || (thread->exited && !leads_others))
            continue;
        put_comm(prologue, thread->pid, thread->tid, thread->comm);
        if (thread->pid == thread->tid)
            put_space(prologue, &thread->process->space, thread->pid);
    }
}
