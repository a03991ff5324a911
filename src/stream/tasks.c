#include "stream/tasks.h"

#include "base/clock.h"
#include "perfdata/features.h"
#include "runtimes/runtimes.h"
#include "symbols/files/paths.h"
#include "symbols/jit/elf.h"
#include "symbols/kernel/kernel.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

static const char *list_build_id(struct tasks *tasks, const struct build_id_entry *entry)
{
    // A recorder that had a vmlinux lists the kernel under that file's name.
    bool is_kernel = entry->cpumode == PERF_RECORD_MISC_KERNEL && *entry->path != '[' &&
                     !strstr(path_base(entry->path), ".ko");
    u32 index = intern(&tasks->id_paths, is_kernel ? KERNEL_NAME : entry->path);
    if (index == tasks->ids.count)
        vec_push(&tasks->ids, entry->id);
    return interned(&tasks->id_paths, index);
}

void tasks_init(struct tasks *tasks, const struct header *header, struct images *images)
{
    *tasks = (struct tasks){.header = header, .images = images};
    jits_init(&tasks->jits, images);
    struct bytes section = header_feature(header, FEATURE_BUILD_ID);
    for (struct build_id_entry entry; get_build_id_entry(&section, &entry);)
        list_build_id(tasks, &entry);
}

// ---- Threads

static void leave_process(struct tasks *tasks, struct thread *thread)
{
    struct process *process = take(thread->process);
    if (process && --process->threads == 0) {
        tasks->mapping_count -= process->space.mappings.count;
        runtimes_drop(&process->runtime);
        space_deinit(&process->space);
        free(process);
    }
}

struct thread *tasks_find(const struct tasks *tasks, i32 tid)
{
    u32 index = map_get(&tasks->by_tid, (u32)tid);
    return index == NO_ID ? NULL : tasks->threads.items[index];
}

static void forget_thread(struct tasks *tasks, struct thread *thread)
{
    u32 index = map_get(&tasks->by_tid, (u32)thread->tid);
    struct thread *moved = tasks->threads.items[index] = vec_pop(&tasks->threads);
    map_set(&tasks->by_tid, (u32)moved->tid, index);
    map_remove(&tasks->by_tid, (u32)thread->tid);
    tasks->recent[(u32)thread->tid % RECENT_THREADS] = NULL;
    leave_process(tasks, thread);
    free(thread);
}

static struct thread *add_thread(struct tasks *tasks, i32 pid, i32 tid)
{
    bool leads = pid == tid || pid == -1;
    struct process *process =
        leads ? xcalloc(1, sizeof *process) : tasks_thread(tasks, pid, pid)->process;
    process->threads++;
    char unnamed[16];
    snprintf(unnamed, sizeof unnamed, ":%d", tid);
    struct thread thread = {pid, tid, intern_text(&tasks->comms, tid ? unnamed : "swapper"),
                            process};
    map_set(&tasks->by_tid, (u32)tid, tasks->threads.count);
    return *vec_push(&tasks->threads, xmemdup(&thread, sizeof thread));
}

struct thread *tasks_find_or_add(struct tasks *tasks, i32 pid, i32 tid)
{
    struct thread *thread = tasks_find(tasks, tid) ?: add_thread(tasks, pid, tid);
    return tasks->recent[(u32)tid % RECENT_THREADS] = thread;
}

static void apply_comm(struct tasks *tasks, const struct comm_record *record, u16 misc)
{
    struct thread *thread = tasks_thread(tasks, record->pid, record->tid);
    thread->comm = intern_text(&tasks->comms, record->comm);
    thread->named = true;
    thread->exited = false; // another thread of its process called exec and took its number
    thread->ended = 0;
    if (misc & PERF_RECORD_MISC_COMM_EXEC) {
        thread->process->started = tasks->jits.now;
        thread->process->program = NULL;
        thread->process->cmdline = NULL;
        thread->process->identity_due = 0;
        thread->process->sought_runtime = false;
        runtimes_drop(&thread->process->runtime);
        if (thread->process->jit)
            jit_exec(thread->process->jit);
    }
}

// What a child compiles into the memory that it inherited is in files of its own.
static void inherit(struct process *child, i32 pid, const struct process *parent)
{
    space_copy(&child->space, &parent->space);
    child->cmdline = parent->cmdline;
    child->cgroup = parent->cgroup;
    child->program = parent->program;
    child->program_bias = parent->program_bias;
    child->sought_runtime = parent->sought_runtime;
    if (!parent->jit)
        return;
    child->jit = jit_fork(parent->jit, pid);
    vec_each (mapping, &child->space.mappings)
        if (mapping->image->jit)
            mapping->image = child->jit->image;
}

static void apply_fork(struct tasks *tasks, const struct task_record *record, u16 misc)
{
    struct thread *namesake = tasks_find(tasks, record->tid);
    if (record->tid == record->parent_tid)
        return;
    if (namesake)
        forget_thread(tasks, namesake);
    struct thread *child = add_thread(tasks, record->pid, record->tid);
    const struct thread *parent = tasks_thread(tasks, record->parent_pid, record->parent_tid);
    if (parent->named) {
        child->comm = parent->comm;
        child->named = true;
    }
    // The flag marks a task that was already running, whose own mappings follow.
    if (child->pid == child->tid && child->process != parent->process &&
        !(misc & PERF_RECORD_MISC_FORK_EXEC)) {
        child->process->started = tasks->jits.now;
        inherit(child->process, child->pid, parent->process);
        tasks->mapping_count += child->process->space.mappings.count;
        if (parent->process->runtime)
            child->process->runtime =
                runtimes_fork(parent->process->runtime, child->pid, &child->process->space);
    }
}

// A leader may exit before the other threads do.
static bool has_ended(const struct tasks *tasks, const struct thread *leaver)
{
    const struct thread *leader = tasks_find(tasks, leaver->pid);
    if (leader && !leader->exited)
        return false;
    vec_each (thread, &tasks->threads)
        if ((*thread)->process == leaver->process && !(*thread)->exited)
            return false;
    return true;
}

static void apply_exit(struct tasks *tasks, const struct task_record *record)
{
    struct thread *thread = tasks_find(tasks, record->tid);
    if (!thread || thread->exited)
        return;
    thread->exited = true;
    thread->ended = tasks->jits.now;
    if (thread->pid == thread->tid && thread->process->jit)
        thread->process->jit->exited = true;
    if (thread->process->runtime && has_ended(tasks, thread))
        runtimes_drop(&thread->process->runtime);
    i32 *slot = &tasks->exited[tasks->exit_count++ % EXITED_KEPT];
    struct thread *oldest = tasks->exit_count > EXITED_KEPT ? tasks_find(tasks, *slot) : NULL;
    *slot = record->tid;
    // New threads find their process through its leader, so that stays while others run.
    if (oldest && oldest->exited && (oldest->pid != oldest->tid || oldest->process->threads == 1))
        forget_thread(tasks, oldest);
}

// ---- Mappings

static struct build_id listed_build_id(const struct tasks *tasks, const char *path)
{
    u32 index = interner_find(&tasks->id_paths, path, strlen(path));
    return index == NO_ID ? (struct build_id){0} : tasks->ids.items[index];
}

static void add_mapping(struct tasks *tasks, struct space *space, const struct mapping *mapping)
{
    tasks->mapping_count -= space->mappings.count;
    space_map(space, mapping);
    tasks->mapping_count += space->mappings.count;
}

static void map_image(struct tasks *tasks, struct space *space, const struct mapping_record *record,
                      struct image_key key)
{
    struct image *image = images_get(tasks->images, &key);
    // The list has one build id for a path, which may have held several files.
    if (!image->build_id.size && !(key.kind == IMAGE_FILE && image->stored.present))
        image->build_id =
            record->build_id.size ? record->build_id : listed_build_id(tasks, key.path);
    image->key.edition = key.edition; // stored names may have made it first
    bool by_offset = key.kind == IMAGE_FILE || key.kind == IMAGE_VDSO;
    struct mapping mapping = {
        .start = record->start,
        .end = record->start + MIN(record->size, UINT64_MAX - record->start),
        .bias = by_offset ? record->start - (key.kind == IMAGE_FILE ? record->offset : 0) : 0,
        .image = image,
        .executable = record->protection & PROT_EXEC,
    };
    add_mapping(tasks, space, &mapping);
    if (mapping.executable) {
        image->seen.pid = record->pid;
        image->seen.start = key.kind == IMAGE_KERNEL ? record->offset : mapping.start;
        image->seen.end = mapping.end;
        image->seen.offset = record->offset;
        image->seen.reused |= record->generation && image->seen.generation &&
                              record->generation != image->seen.generation;
        image->seen.generation = record->generation ?: image->seen.generation;
    }
}

static void apply_kernel_mapping(struct tasks *tasks, struct mapping_record record)
{
    struct image_key key = {.kind = IMAGE_MODULE, .path = record.path};
    if (starts_with(record.path, "[kernel.kallsyms")) {
        key = (struct image_key){.kind = IMAGE_KERNEL, .path = KERNEL_NAME};
        // What follows the name is a symbol, and the offset is that symbol's address.
        const char *anchor = strchrnul(record.path, ']');
        if (*anchor && anchor[1])
            tasks->images->kernel_anchor = intern_text(&tasks->images->strings, anchor + 1);
        record.size = record.size ?: UINT64_MAX;
    } else if (*record.path != '/' && *record.path != '[') {
        key = (struct image_key){.kind = IMAGE_KERNEL, .path = KERNEL_NAME}; // entry trampolines
        record.offset = tasks->images->kernel ? tasks->images->kernel->seen.start : 0;
    }
    map_image(tasks, &tasks->kernel, &record, key);
    if (key.kind == IMAGE_KERNEL && tasks->images->prefetch_kernel)
        kernel_prefetch_symbols(tasks->images);
}

static struct jit *jit_of(struct tasks *tasks, struct process *process, i32 pid)
{
    vec_each (event, &tasks->header->events) {
        const struct perf_event_attr *attr = &(*event)->attr;
        tasks->jits.monotonic |= attr->use_clockid && attr->clockid == CLOCK_MONOTONIC &&
                                 attr->sample_type & PERF_SAMPLE_TIME;
    }
    return process->jit = process->jit ?: jits_get(&tasks->jits, pid);
}

// Whether `stethos inject` added the mapping for other tools, along with the code itself for us.
static bool is_injected(const struct process *process, const char *path)
{
    for (const struct jit *jit = process->jit; jit; jit = jit->parent)
        if (jit->stored_dump.codes.count)
            return starts_with(path_base(path), JIT_ELF_PREFIX);
    return false;
}

// Each member of an archive is known by the page that its code starts on.
static struct image_key file_key(const struct mapping_record *record)
{
    bool is_member =
        !record->build_id.size && record->protection & PROT_EXEC && is_archive_path(record->path);
    u32 part = is_member ? (u32)(record->offset / (4 * KIB)) : record->edition;
    return (struct image_key){IMAGE_FILE, record->path, record->build_id,
                              file_number(record->inode, part), record->edition};
}

// Whether other memory that comes over this code holds a copy of it. The kernel reports no
// unmapping, so a library may be gone, and that is believed only of whole huge pages within one.
static bool is_moved_text(const struct process *process, const struct mapping *code,
                          const struct mapping_record *record)
{
    if (code->image->key.kind != IMAGE_FILE || !code->executable)
        return false;
    return (code->image == process->program && code->bias == process->program_bias) ||
           ((record->start | record->size) % (2 * MIB) == 0 && record->start >= code->start &&
            record->size <= code->end - record->start);
}

// The first code in the record's range that stays what it was; or without an image, none.
static struct mapping moved_text(const struct process *process, const struct mapping_record *record)
{
    const struct space *space = &process->space;
    for (size_t i = vec_upper_bound(&space->mappings, end, record->start);
         i < space->mappings.count; i++) {
        const struct mapping *code = &space->mappings.items[i];
        if (code->start >= record->start && code->start - record->start >= record->size)
            break;
        if (is_moved_text(process, code, record) && may_hold_moved_text(record->path))
            return *code;
    }
    return (struct mapping){0};
}

static void apply_user_mapping(struct tasks *tasks, const struct mapping_record *record)
{
    struct process *process = tasks_thread(tasks, record->pid, record->tid)->process;
    struct image_key key = {.kind = IMAGE_OTHER, .path = record->path};
    struct mapping kept = moved_text(process, record);
    if (kept.image && record->start >= kept.start && record->size <= kept.end - record->start)
        return;
    if (jit_is_anonymous(record->path) && record->protection & PROT_EXEC) {
        jit_mapped_code(jit_of(tasks, process, record->pid), process->started);
        key = process->jit->image->key;
    } else if (streq(record->path, "[vdso]")) { // 32-bit processes have another
        key = (struct image_key){IMAGE_VDSO, record->start > UINT32_MAX ? "[vdso]" : "[vdso32]"};
    } else if (is_injected(process, record->path)) {
        key = process->jit->image->key;
    } else if (*record->path == '/' && !jit_is_anonymous(record->path)) {
        key = file_key(record);
        const struct runtime *runtime = runtime_of_file(record->path);
        if (runtime)
            jit_of(tasks, process, record->pid)->runtime = runtime;
        else if (jit_is_dump(record->path))
            jit_mapped_dump(jit_of(tasks, process, record->pid), record->path, process->started);
    }
    map_image(tasks, &process->space, record, key);
    if (kept.image)
        add_mapping(tasks, &process->space, &kept);
    if (!process->program && key.kind == IMAGE_FILE && record->protection & PROT_EXEC) {
        process->program = images_get(tasks->images, &key);
        process->program_bias = record->start - record->offset;
    }
    const struct mapping *mapping = tasks->runtimes && key.kind == IMAGE_FILE
                                        ? space_find(&process->space, record->start)
                                        : NULL;
    if (mapping)
        runtimes_see_mapping(tasks->runtimes, &process->runtime, record->pid, &process->space,
                             mapping);
}

// In a pipe, a binary's build id comes after its mapping and before its first sample.
static bool apply_build_id(struct tasks *tasks, const struct record *record)
{
    struct bytes bytes = {record->data, record->size, tasks->header->swap};
    struct build_id_entry entry;
    if (!get_build_id_entry(&bytes, &entry))
        return false;
    const char *path = list_build_id(tasks, &entry);
    vec_each (image, &tasks->images->list)
        if (*image && !(*image)->build_id.size && streq((*image)->key.path, path))
            (*image)->build_id = entry.id;
    return true;
}

static void apply_ksymbol(struct tasks *tasks, const struct ksymbol_record *record)
{
    // One that is removed stays mapped until something takes its place: no address can be wrong.
    if (record->removed)
        return;
    struct image *image = images_get_labelled(tasks->images, record->name, 'k');
    add_mapping(
        tasks, &tasks->kernel,
        &(struct mapping){record->start, record->start + record->size, record->start, image, true});
}

bool tasks_apply(struct tasks *tasks, const struct record *record)
{
    const struct header *header = tasks->header;
    u16 cpumode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    bool whole = true;
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) {
        struct mapping_record mapping;
        whole = decode_mapping(header, record, &mapping);
        if (whole && cpumode == PERF_RECORD_MISC_KERNEL)
            apply_kernel_mapping(tasks, mapping);
        else if (whole && cpumode != PERF_RECORD_MISC_GUEST_KERNEL)
            apply_user_mapping(tasks, &mapping);
    } else if (record->type == PERF_RECORD_COMM) {
        struct comm_record comm;
        if ((whole = decode_comm(header, record, &comm)))
            apply_comm(tasks, &comm, record->misc);
    } else if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT) {
        struct task_record task;
        whole = decode_task(header, record, &task);
        if (whole && record->type == PERF_RECORD_FORK)
            apply_fork(tasks, &task, record->misc);
        else if (whole)
            apply_exit(tasks, &task);
    } else if (record->type == PERF_RECORD_KSYMBOL) {
        struct ksymbol_record ksymbol;
        if ((whole = decode_ksymbol(header, record, &ksymbol)))
            apply_ksymbol(tasks, &ksymbol);
    } else if (record->type == RECORD_BUILD_ID) {
        whole = apply_build_id(tasks, record);
    }
    return whole;
}

// ---- Forgetting

// After its exit is recorded, a thread is sampled in its own code for a moment at most, but for as
// long as the kernel takes to free its memory. A live stream lags by less than that, too.
#define MAPPINGS_KEPT (100 * MILLISECOND)
#define THREADS_KEPT (60 * SECOND)

static bool ended_before(const struct tasks *tasks, const struct thread *thread, u64 age)
{
    return thread->ended && tasks->jits.now > thread->ended + age;
}

// Its exit may have been lost, or have happened on a CPU that is not recorded.
static bool has_vanished(const struct tasks *tasks, const struct thread *thread)
{
    return tasks->images->live && thread->tid > 0 && kill(thread->tid, 0) != 0 && errno == ESRCH;
}

static void forget_ended_threads(struct tasks *tasks)
{
    for (size_t i = tasks->threads.count; i-- > 0;) {
        struct thread *thread = tasks->threads.items[i];
        bool leads_others = thread->pid == thread->tid && thread->process->threads > 1;
        if (!thread->exited)
            thread->ended = has_vanished(tasks, thread) ? thread->ended ?: tasks->jits.now : 0;
        if (ended_before(tasks, thread, THREADS_KEPT) && !leads_others)
            forget_thread(tasks, thread);
    }
}

static void use_images(const struct space *space)
{
    vec_each (mapping, &space->mappings)
        image_use(mapping->image);
}

static void use_process(const struct process *process)
{
    use_images(&process->space);
    if (process->program)
        image_use(process->program);
    if (process->jit)
        image_use(process->jit->image);
}

static void empty_process(struct tasks *tasks, struct process *process)
{
    tasks->mapping_count -= process->space.mappings.count;
    runtimes_drop(&process->runtime);
    space_deinit(&process->space);
    *process = (struct process){.threads = process->threads};
}

void tasks_forget(struct tasks *tasks, struct interner *comms)
{
    forget_ended_threads(tasks);
    *comms = tasks->comms;
    tasks->comms = (struct interner){0};
    vec_each (thread, &tasks->threads) {
        (*thread)->comm = intern_text(&tasks->comms, (*thread)->comm);
        struct process *process = (*thread)->process;
        process->cmdline = process->cmdline ? intern_text(&tasks->comms, process->cmdline) : NULL;
        process->cgroup = process->cgroup ? intern_text(&tasks->comms, process->cgroup) : NULL;
        process->may_run = false;
    }
    vec_each (each, &tasks->threads) {
        const struct thread *thread = *each;
        if (thread->process->may_run ||
            (thread->exited && ended_before(tasks, thread, MAPPINGS_KEPT)))
            continue;
        thread->process->may_run = true;
        use_process(thread->process);
    }
    vec_each (thread, &tasks->threads)
        if (!(*thread)->process->may_run)
            empty_process(tasks, (*thread)->process);
    use_images(&tasks->kernel);
}

u64 tasks_footprint(const struct tasks *tasks)
{
    enum {
        UPKEEP = 256 // for each: its name, and its places in tables
    };
    return tasks->threads.count * (sizeof(struct thread) + UPKEEP) +
           tasks->images->count * (sizeof(struct image) + UPKEEP) +
           tasks->jits.list.count * (sizeof(struct jit) + UPKEEP);
}

void tasks_drop_threads(struct tasks *tasks)
{
    vec_each (thread, &tasks->threads) {
        leave_process(tasks, *thread);
        free(*thread);
    }
    vec_free(&tasks->threads);
    map_deinit(&tasks->by_tid);
    memset(tasks->recent, 0, sizeof tasks->recent);
}

void tasks_deinit(struct tasks *tasks)
{
    tasks_drop_threads(tasks);
    space_deinit(&tasks->kernel);
    jits_deinit(&tasks->jits);
    interner_deinit(&tasks->comms);
    interner_deinit(&tasks->id_paths);
    vec_free(&tasks->ids);
}
