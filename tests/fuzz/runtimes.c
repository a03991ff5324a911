// Fuzzes the reader of whichever runtime the process FUZZ_PID has. tests/test_fuzz.py starts that.
//
// Random memory would not get past a reader's first check, so the memory is made up from a real
// process's. That is sampled once and then stopped. For each input its reader is attached afresh
// and given those samples again, and the input says how to damage their stacks and what each read
// finds.
#include "base/clock.h"
#include "record/session.h"

#include <signal.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

enum {
    SAMPLES_KEPT = 8,
    SAMPLES_APART = 7,
    EDITS_MAX = 64,
};

enum edit_kind {
    EDIT_SET,
    EDIT_FLIP,
    EDIT_ADD,
    EDIT_POINT_BACK, // at something that was read before, which makes loops
    EDIT_CUT_SHORT,
    EDIT_KIND_COUNT,
};

enum edit_target {
    IN_ATTACHING,
    IN_READ,
    IN_EVERY_READ_FROM,
    IN_STACK,
    TARGET_COUNT,
};

struct edit {
    u8 kind, target;
    u16 which; // read or sample
    u32 offset;
    u64 value;
};

static struct {
    struct record_request request;
    struct live_session session;
    struct sink sink;
    VEC(struct moment) samples;
    u64 seen, began;
    struct callchain callchain;
    struct runtime_process real;

    struct edit edits[EDITS_MAX];
    size_t edit_count;
    bool is_attaching;
    u64 reads, addresses[256];
} fuzz;

// Returns how many of the bytes are left.
static size_t apply(const struct edit *edit, u8 *bytes, size_t size)
{
    size_t at = edit->offset % size, width = MIN(size - at, sizeof(u64));
    u64 word = 0;
    memcpy(&word, bytes + at, width);
    switch (edit->kind % EDIT_KIND_COUNT) {
    case EDIT_SET:
        word = edit->value;
        break;
    case EDIT_FLIP:
        word ^= UINT64_C(1) << edit->value % 64;
        break;
    case EDIT_ADD:
        word += (int16_t)edit->value;
        break;
    case EDIT_POINT_BACK:
        word = fuzz.addresses[(fuzz.reads - (u8)edit->value) % ARRAY_SIZE(fuzz.addresses)];
        break;
    default:
        return at;
    }
    memcpy(bytes + at, &word, width);
    return size;
}

static bool is_for_this_read(const struct edit *edit)
{
    enum edit_target target = edit->target % TARGET_COUNT;
    if (fuzz.is_attaching || target != IN_EVERY_READ_FROM)
        return target == (fuzz.is_attaching ? IN_ATTACHING : IN_READ) && edit->which == fuzz.reads;
    return edit->which <= fuzz.reads;
}

static size_t read_damaged(struct remote_memory *memory, u64 address, void *to, size_t size)
{
    size = fuzz.real.memory.read(memory, address, to, size);
    fuzz.addresses[fuzz.reads % ARRAY_SIZE(fuzz.addresses)] = address;
    for (size_t i = 0; i < fuzz.edit_count && size; i++)
        if (is_for_this_read(&fuzz.edits[i]))
            size = apply(&fuzz.edits[i], to, size);
    fuzz.reads++;
    return size;
}

static void walk_damaged(size_t index)
{
    const struct moment *moment = &fuzz.samples.items[index];
    const struct stack_copy *copy = drain_stack_copy(&moment->record);
    u8 *stack = copy ? (u8 *)copy->bytes : (u8 *)moment->sample.stack.at;
    size_t size = copy ? copy->size : moment->sample.stack.left;
    if (!size)
        return;
    autofree u8 *intact = xmemdup(stack, size);
    for (const struct edit *edit = fuzz.edits; edit < fuzz.edits + fuzz.edit_count; edit++)
        if (edit->target % TARGET_COUNT == IN_STACK && edit->which % fuzz.samples.count == index)
            apply(edit, stack, size);
    fuzz.session.runtimes.round++;
    stream_callchain(&fuzz.session.stream, moment, &fuzz.callchain);
    memcpy(stack, intact, size);
    if (fuzz.callchain.steps.count > 3 * (size_t)WALK_FRAMES_MAX)
        abort();
}

// ---- The real samples

static struct error *keep(struct sink *sink, const struct moment *moments, size_t count)
{
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        stream_callchain(&fuzz.session.stream, moment, &fuzz.callchain);
        if (!fuzz.callchain.language || fuzz.samples.count == SAMPLES_KEPT ||
            ++fuzz.seen % SAMPLES_APART)
            continue;
        block_hold(moment->record.block);
        vec_push(&fuzz.samples, *moment);
    }
    return NULL;
}

static struct error *stop_when_done(struct sink *sink, const struct tick *tick)
{
    if (fuzz.samples.count == SAMPLES_KEPT || clock_now() - fuzz.began > 15 * SECOND)
        sink->wish = SINK_STOPS;
    return NULL;
}

static struct error *take_samples(pid_t pid)
{
    fuzz.request.sampling.call_graph = CALL_GRAPH_DWARF;
    fuzz.request.target.pids = getenv("FUZZ_PID");
    fuzz.sink = (struct sink){.records = keep, .tick = stop_when_done};
    fuzz.began = clock_now();
    TRY(live_session_open(&fuzz.session, &fuzz.request, (char *[]){NULL},
                          (struct live_options){.shown_frames = FRAMES_LANGUAGE}, NULL));
    TRY(stream_run(&fuzz.session.stream, NULL, &fuzz.sink));
    if (!fuzz.samples.count)
        return error_new("no sample of process %d had a language's frames", pid);
    kill(pid, SIGSTOP);
    fuzz.session.stream.ahead_of = NULL;
    vec_each (moment, &fuzz.samples) // its own thread may have gone since
        moment->thread = tasks_thread(&fuzz.session.stream.tasks, pid, pid);
    fuzz.real = *fuzz.samples.items->thread->process->runtime;
    return NULL;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    struct error *error =
        fuzz.samples.count ? NULL : take_samples((pid_t)strtol(getenv("FUZZ_PID") ?: "", NULL, 10));
    if (error) {
        fprintf(stderr, "%s\n", error->cause);
        abort();
    }
    fuzz.edit_count = MIN(size / sizeof(struct edit), EDITS_MAX);
    memcpy(fuzz.edits, data, fuzz.edit_count * sizeof(struct edit));

    struct runtime_process **slot = &fuzz.samples.items->thread->process->runtime, like = fuzz.real;
    like.memory.read = read_damaged;
    runtimes_drop(slot);
    fuzz.is_attaching = true;
    fuzz.reads = 0;
    *slot = runtimes_adopt(&fuzz.session.runtimes, &like);
    fuzz.is_attaching = false;
    fuzz.reads = 0;
    for (size_t i = 0; i < fuzz.samples.count; i++)
        walk_damaged(i);
    return 0;
}
