// Finds the runtime of a process, and keeps its reader attached to it.
#include "runtimes/processes.h"

#include "base/clock.h"

#include <assert.h>
#include <errno.h>
#include <fnmatch.h>

// A reader that has had no sample for this long no longer shortens the rounds.
#define LAG_KEPT (2 * SECOND)

enum {
    NOTICE_SAMPLES = 10, // a process that has had so many is worth a word in the quality line
    NO_READER = READERS_MAX + 1,
};

struct followed {
    struct runtime_process process;
    enum attach_result state;
    u64 samples;
};

bool reader_owns_file(const struct runtime_reader *reader, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(reader->files) && reader->files[i]; i++)
        if (fnmatch(reader->files[i], name, 0) == 0)
            return true;
    return false;
}

u64 runtime_symbol(const struct runtime_process *process, const char *name)
{
    if (process->made_up_symbol)
        return process->made_up_symbol(process, name);
    if (!process->binary)
        return 0;
    u64 link_address = binary_symbol_address(process->binary, name);
    return link_address ? link_address + process->load_bias : 0;
}

// ---- Rounds

static void want_lag(struct runtimes *runtimes, u64 lag_max)
{
    if (!lag_max || (runtimes->lag_max && runtimes->lag_max < lag_max))
        return;
    runtimes->lag_max = lag_max;
    runtimes->lag_wanted_at = 0;
}

u64 runtimes_lag_max(struct runtimes *runtimes)
{
    if (!runtimes->lag_max)
        return 0;
    u64 now = clock_now();
    runtimes->lag_wanted_at = runtimes->lag_wanted_at ?: now;
    if (now - runtimes->lag_wanted_at > LAG_KEPT)
        runtimes->lag_max = 0;
    return runtimes->lag_max;
}

// ---- Attaching

static void attach(struct followed *followed)
{
    struct runtime_process *process = &followed->process;
    remote_renew(&process->memory);
    followed->state = process->reader->attach(process);
    if (followed->state == ATTACHED || followed->state == ATTACH_LATER)
        want_lag(process->all, process->reader->lag_max);
}

static struct followed *create(struct runtimes *runtimes, const struct runtime_process *like)
{
    size_t index = 0;
    while (runtimes->readers[index] != like->reader)
        index++;
    assert(index < READERS_MAX);
    struct followed *followed = xmemdup(&(struct followed){*like}, sizeof *followed);
    struct runtime_process *process = &followed->process;
    process->arch = arch_native();
    process->sampler = runtimes->sampler;
    process->rings = runtimes->rings;
    process->counters = runtimes->counters;
    process->state = NULL;
    process->shared = &runtimes->shared[index];
    process->all = runtimes;
    if (process->image)
        process->image->holders++;
    return followed;
}

struct runtime_process *runtimes_adopt(struct runtimes *runtimes,
                                       const struct runtime_process *process)
{
    struct followed *followed = create(runtimes, process);
    attach(followed);
    return &followed->process;
}

void runtimes_drop(struct runtime_process **slot)
{
    struct runtime_process *process = take(*slot);
    if (!process)
        return;
    if (process->reader->detach)
        process->reader->detach(process);
    if (process->image)
        process->image->holders--;
    free(process);
}

struct runtime_process *runtimes_fork(const struct runtime_process *parent, i32 pid,
                                      struct space *space)
{
    struct followed *child = create(parent->all, parent);
    child->process.pid = pid;
    child->process.space = space;
    child->process.memory = remote_of_process(pid);
    if (((const struct followed *)parent)->state == ATTACHED && parent->reader->fork)
        parent->reader->fork(&child->process, parent);
    attach(child);
    return &child->process;
}

static bool find_load_bias(const struct binary *binary, const struct mapping *mapping, u64 *bias)
{
    vec_each (segment, &binary->segments) {
        u64 start = mapping->bias + binary->base + segment->offset;
        *bias = start - segment->link_address;
        if (segment->executable && start < mapping->end && start + segment->size > mapping->start)
            return true;
    }
    return false;
}

static void try_reader(struct runtimes *runtimes, struct runtime_process **slot,
                       struct runtime_process process, const struct mapping *mapping)
{
    process.image = mapping->image;
    process.binary = image_binary(mapping->image);
    process.memory = remote_of_process(process.pid);
    if (!process.binary || process.binary->arch != arch_native() ||
        !find_load_bias(process.binary, mapping, &process.load_bias))
        return;
    struct runtime_process *found = runtimes_adopt(runtimes, &process);
    bool is_mine = ((struct followed *)found)->state != ATTACH_NOT_MINE;
    runtimes_drop(is_mine ? slot : &found);
    *slot = found ?: *slot;
}

void runtimes_see_mapping(struct runtimes *runtimes, struct runtime_process **slot, i32 pid,
                          struct space *space, const struct mapping *mapping)
{
    if (!mapping->executable || (*slot && (((struct followed *)*slot)->state == ATTACHED ||
                                           (*slot)->image == mapping->image)))
        return;
    for (const struct runtime_reader *const *reader = runtimes->readers; *reader; reader++)
        if (reader_owns_file(*reader, mapping->image->name))
            try_reader(runtimes, slot, (struct runtime_process){*reader, pid, .space = space},
                       mapping);
}

// One more than the index of the reader whose symbol it exports, or NO_READER.
static u8 reader_by_symbol(const struct runtimes *runtimes, struct image *program)
{
    const struct binary *binary = image_binary(program);
    for (u8 index = 0; binary && runtimes->readers[index]; index++) {
        const struct runtime_reader *reader = runtimes->readers[index];
        if (reader->symbol && !reader_owns_file(reader, program->name) &&
            binary_exports(binary, reader->symbol))
            return index + 1;
    }
    return NO_READER;
}

void runtimes_see_program(struct runtimes *runtimes, struct runtime_process **slot, i32 pid,
                          struct space *space, struct image *program)
{
    if (*slot ||
        (program->reader = program->reader ?: reader_by_symbol(runtimes, program)) == NO_READER)
        return;
    struct runtime_process process = {runtimes->readers[program->reader - 1], pid, .space = space};
    vec_each (mapping, &space->mappings)
        if (mapping->image == program && mapping->executable && !*slot)
            try_reader(runtimes, slot, process, mapping);
}

// ---- At a sample

static void give_notice(const struct followed *followed)
{
    const struct runtime_process *process = &followed->process;
    const char *name = process->reader->name;
    autofree char *sentence = NULL;
    if (process->memory.error == EPERM)
        sentence = xasprintf("the memory of %s's process may not be read: run as root, or set "
                             "kernel.yama.ptrace_scope to 0",
                             name);
    else if (followed->state == ATTACH_UNSUPPORTED)
        sentence = xasprintf("%s %.*s is not a version that stethos reads, so only its native "
                             "frames are shown",
                             name, (int)sizeof process->version,
                             *process->version ? process->version : "of this build");
    if (sentence)
        language_table_notice(process->all->table, sentence);
}

bool process_meets_sample(struct runtime_process *process, const struct sample *sample)
{
    struct followed *followed = (struct followed *)process;
    process->memory.tid = sample->tid;
    if (followed->state == ATTACH_LATER)
        attach(followed);
    if (++followed->samples % NOTICE_SAMPLES == 0 && !process->all->table->notice)
        give_notice(followed);
    if (followed->state != ATTACHED)
        return false;
    want_lag(process->all, process->reader->lag_max);
    remote_renew(&process->memory);
    return true;
}

void runtimes_deinit(struct runtimes *runtimes)
{
    for (size_t i = 0; runtimes->readers && runtimes->readers[i]; i++)
        if (runtimes->shared[i] && runtimes->readers[i]->finish)
            runtimes->readers[i]->finish(take(runtimes->shared[i]));
    vec_free(&runtimes->walk.natives);
    vec_free(&runtimes->walk.placed);
    vec_free(&runtimes->step_by_native);
    vec_free(&runtimes->natives);
}
