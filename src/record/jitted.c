#include "record/jitted.h"

#include "base/new_file.h"
#include "perfdata/features.h"
#include "symbols/jit/elf.h"
#include "symbols/jit/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

// ---- Files

// The absolute directory of `path`, or NULL if we may not write there.
static char *writable_directory(const char *path)
{
    autofree char *relative = xasprintf("%.*s.", DIRECTORY_OF(path));
    return access(relative, W_OK) == 0 ? realpath(relative, NULL) : NULL;
}

// The recording is trusted to name a directory only if its jitdump really is there.
static struct error *write_code(struct jitted *jitted, const struct frame *frame)
{
    const struct jit_code *code = frame->code;
    struct jit *owner = jit_owner(frame->image->jit, code, frame_code_offset(frame));
    autobuffer struct buffer instructions = {0}, file = {0};
    bool has_dump = jit_dump_instructions(&owner->dump, code, &instructions);
    autofree char *directory = has_dump ? writable_directory(owner->dump.file.path) : NULL;
    directory = directory ?: writable_directory(jitted->output) ?: writable_directory("");
    if (!directory)
        return error_remedy(error_new("there is nowhere to write the compiled code"),
                            "Name a file in a directory of your own with -o.");
    const char *path = *vec_push(&jitted->written, xasprintf("%s/" JIT_ELF_PREFIX "%d-%u.so",
                                                             streq(directory, "/") ? "" : directory,
                                                             owner->pid, code->order - 1));
    const char *machine = feature_string(jitted->header, FEATURE_ARCH);
    const struct arch *arch = *machine ? arch_by_name(machine, false) : arch_native();
    struct build_id id = jit_put_elf(&file, arch, code, &instructions);
    put_build_id_entry(jitted->build_ids,
                       &(struct build_id_entry){path, id, PERF_RECORD_MISC_USER});
    autoclose int place = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return write_new_file(place, path, FILE_PRIVATE, file.data, file.size);
}

// ---- Mappings

static struct space *shown_in(struct jitted *jitted, i32 pid)
{
    u32 index = map_intern(&jitted->shown_by_pid, (u32)pid, jitted->shown.count);
    vec_extend(&jitted->shown, index + 1, 0);
    return &jitted->shown.items[index];
}

static void put_mapping(struct jitted *jitted, const struct sample *sample,
                        const struct mapping *range, const char *path, u64 offset)
{
    size_t start = record_begin(jitted->records, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
    encode_mapping(jitted->records, start,
                   &(struct mapping_record){.pid = sample->pid,
                                            .tid = sample->tid,
                                            .start = range->start,
                                            .size = range->end - range->start,
                                            .offset = offset,
                                            .protection = PROT_READ | PROT_EXEC,
                                            .flags = MAP_PRIVATE,
                                            .path = path});
    encode_sample_id(jitted->records, sample);
    record_end(jitted->records, start);
}

struct error *jitted_map(struct jitted *jitted, const struct frame *frame,
                         const struct sample *sample)
{
    if (!frame->image->jit)
        return NULL;
    const struct jit_code *code =
        frame->code && frame->code->name && frame->code->from_dump ? frame->code : NULL;
    struct space *space = shown_in(jitted, sample->pid);
    const struct mapping *shown = space_find(space, (process_addr)frame_code_offset(frame));
    if ((shown ? shown->bias : 0) == (uintptr_t)code)
        return NULL;
    if (!code) { // it has moved away
        put_mapping(jitted, sample, shown, "//anon", shown->start);
        space_unmap(space, shown->start, shown->end);
        return NULL;
    }
    u32 file = map_intern(&jitted->written_by_code, (uintptr_t)code, jitted->written.count);
    TRY(file == jitted->written.count ? write_code(jitted, frame) : NULL);
    const struct jit_unwind *unwind = code->unwind;
    u64 size = unwind && unwind->mapped ? ALIGN_UP((u64)code->size, 8) + unwind->size : code->size;
    struct mapping range = {code->start, code->start + size, (uintptr_t)code};
    put_mapping(jitted, sample, &range, jitted->written.items[file], JIT_ELF_TEXT);
    space_map(space, &range);
    return NULL;
}

void jitted_unmap(struct jitted *jitted, i32 pid, u64 start, u64 size)
{
    if (map_get(&jitted->shown_by_pid, (u32)pid) != NO_ID)
        space_unmap(shown_in(jitted, pid), start, start + size);
}

void jitted_fork(struct jitted *jitted, const struct task_record *fork)
{
    if (fork->pid == fork->parent_pid)
        return;
    jitted_unmap(jitted, fork->pid, 0, UINT64_MAX);
    u32 parent = map_get(&jitted->shown_by_pid, (u32)fork->parent_pid);
    if (parent != NO_ID) {
        struct space *child = shown_in(jitted, fork->pid);
        space_copy(child, &jitted->shown.items[parent]);
    }
}

void jitted_deinit(struct jitted *jitted)
{
    string_vec_free(&jitted->written);
    map_deinit(&jitted->written_by_code);
    vec_each (space, &jitted->shown)
        space_deinit(space);
    vec_free(&jitted->shown);
    map_deinit(&jitted->shown_by_pid);
}
