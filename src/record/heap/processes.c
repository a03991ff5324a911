// Follows the processes whose heaps are recorded. Each exec starts a heap afresh. A forked child
// starts with none too, since what it inherits is charged to its parent.
#include "record/heap/recorder.h"

#include "base/file.h"
#include "host/tasks.h"

#include <sys/mman.h>

// ---- Probes

// A file that has been replaced since it was mapped is found only through its mapping.
static char *path_to_probe(i32 pid, const struct mapping_record *mapping,
                           const struct binary *binary)
{
    struct stat status;
    autofree char *path = xasprintf("/proc/%d/root%s", pid, mapping->path);
    if (stat(path, &status) == 0 && is_same_file(&status, &binary->status))
        return take(path);
    return xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                     mapping->start + mapping->size);
}

static void probe_code(struct heap_recorder *recorder, struct heap_process *process,
                       const struct mapping_record *mapping, struct image *image)
{
    const struct binary *binary = recorder->request->uses_probes ? image_binary(image) : NULL;
    if (!binary || !heap_probes_find_malloc(&recorder->probes, binary))
        return;
    autofree char *path = path_to_probe(process->pid, mapping, binary);
    struct error *error = heap_probes_place(&recorder->probes, process->pid, binary, path);
    process->is_sampled |= !error;
    if (error)
        process->probe_failure = process_is_alive(process->pid)
                                     ? intern_text(&recorder->coverage.texts, error->cause)
                                     : "it ended before its allocator could be probed";
    error_free(error);
}

// ---- Ends

void heap_doubt_process(struct heap_recorder *recorder, struct heap_process *process, u64 time)
{
    const __u64 *slot = &recorder->losses->release_lost_at[(u32)process->pid % HEAP_LOSS_SLOTS];
    u64 lost_at = MAX(__atomic_load_n(slot, __ATOMIC_RELAXED), recorder->records_lost_at);
    if (lost_at > process->doubted_until && lost_at <= time)
        recorder->unknown_bytes +=
            books_doubt(&recorder->books, process, lost_at,
                        recorder->request->uses_probes ? &recorder->probes : NULL);
}

void heap_end_process(struct heap_recorder *recorder, struct heap_process *process, bool leaves)
{
    if (leaves)
        heap_doubt_process(recorder, process, UINT64_MAX);
    heap_writer_end_process(&recorder->writer, process, leaves);
    coverage_end_process(&recorder->coverage, process);
    books_close_process(&recorder->books, process, leaves);
}

static void retire(struct heap_recorder *recorder, struct heap_process *process)
{
    i32 pid = process->pid;
    autovec u64_vec probed = {0};
    if (recorder->request->uses_probes)
        ledger_each (block, &process->blocks)
            vec_push(&probed, block->address);
    heap_end_process(recorder, process, true);
    vec_each (address, &probed)
        heap_probes_forget(&recorder->probes, pid, *address);
    heap_probes_leave(&recorder->probes, pid);
}

// ---- Records

// The file whose code a process has there, or NULL.
static struct image *image_at(struct stream *stream, i32 pid, u64 address)
{
    struct space *space = &tasks_thread(&stream->tasks, pid, pid)->process->space;
    const struct mapping *mapping = space_find(space, address);
    return mapping && mapping->image->key.kind == IMAGE_FILE ? mapping->image : NULL;
}

static void take_mapping(struct heap_recorder *recorder, const struct moment *moment)
{
    struct stream *stream = &recorder->session.stream;
    struct mapping_record mapping;
    if (!decode_mapping(stream->header, &moment->record, &mapping) ||
        !(mapping.protection & PROT_EXEC))
        return;
    struct heap_process *process = books_find(&recorder->books, mapping.pid);
    if (!process)
        return;
    mapping.path = intern_text(&recorder->coverage.texts, mapping.path);
    heap_writer_see_code(&recorder->writer, process, &mapping);
    struct image *image = image_at(stream, mapping.pid, mapping.start);
    if (image) {
        coverage_see_file(&recorder->coverage, process, image);
        probe_code(recorder, process, &mapping, image);
    }
}

static void take_fork(struct heap_recorder *recorder, const struct task_record *fork)
{
    struct heap_books *books = &recorder->books;
    struct heap_process *namesake = books_find(books, fork->pid);
    if (namesake)
        retire(recorder, namesake);
    struct heap_process *child = books_open_process(books, fork->pid);
    map_set(&child->threads, (u32)fork->tid, 0);
    const struct heap_process *parent = books_find(books, fork->parent_pid);
    if (!parent)
        return;
    vec_each (code, &parent->code) {
        vec_push(&child->code, *code);
        struct image *image = image_at(&recorder->session.stream, child->pid, code->mapping.start);
        if (image)
            probe_code(recorder, child, &code->mapping, image);
    }
    child->name = parent->name;
    child->obstacle = parent->obstacle;
    child->is_sampled |= parent->is_sampled && !recorder->request->uses_probes;
}

static void take_name(struct heap_recorder *recorder, const struct moment *moment)
{
    struct comm_record comm;
    if (!decode_comm(recorder->session.stream.header, &moment->record, &comm))
        return;
    struct heap_process *process = books_find(&recorder->books, comm.pid);
    if (process && moment->record.misc & PERF_RECORD_MISC_COMM_EXEC)
        heap_end_process(recorder, take(process), false);
    process = process ?: books_open_process(&recorder->books, comm.pid);
    if (!process->threads.count || !moment->sample.time) // an exec, or a thread that was running
        map_set(&process->threads, (u32)comm.tid, 0);
}

void heap_take_task_record(struct heap_recorder *recorder, const struct moment *moment)
{
    struct stream *stream = &recorder->session.stream;
    u32 type = moment->record.type;
    struct task_record task;
    if (type == PERF_RECORD_MMAP2)
        take_mapping(recorder, moment);
    else if (type == PERF_RECORD_COMM)
        take_name(recorder, moment);
    if ((type != PERF_RECORD_FORK && type != PERF_RECORD_EXIT) ||
        !decode_task(stream->header, &moment->record, &task))
        return;
    struct heap_process *process = books_find(&recorder->books, task.pid);
    if (type == PERF_RECORD_FORK && task.pid == task.tid) {
        take_fork(recorder, &task);
    } else if (process && type == PERF_RECORD_FORK) {
        map_set(&process->threads, (u32)task.tid, 0);
    } else if (process) {
        map_remove(&process->threads, (u32)task.tid);
        if (!process->threads.count)
            retire(recorder, process);
    }
}
