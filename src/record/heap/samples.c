#include "record/heap/samples.h"

#include "capture/heap/lanes_shared.h"
#include "record/prologue.h"

#define FLUSH_AT_SIZE MIB
#define EXACT_SLICE_MIN (10 * MILLISECOND)
#define UNSLICED_FOR (10 * SECOND)

enum {
    SLICES = 1000 // in the time so far
};

// ---- Events

void heap_describe_events(struct header *header, const struct recorded_event *tracking)
{
    u64 last_id = 0;
    vec_each (id, &tracking->ids)
        last_id = MAX(last_id, *id);
    for (enum heap_event kind = HEAP_LIVE; kind < HEAP_EVENT_END; kind++) {
        struct perf_event_attr attr =
            kind == HEAP_LIVE ? tracking->attr : (struct perf_event_attr){0};
        attr.type = PERF_TYPE_SOFTWARE;
        attr.size = sizeof attr;
        attr.config = PERF_COUNT_SW_BPF_OUTPUT;
        attr.config1 = HEAP_MARK + kind;
        attr.freq = 0;
        attr.sample_period = attr.sample_id_all = attr.use_clockid = 1;
        attr.exclude_kernel = attr.exclude_hv = 1;
        attr.clockid = tracking->attr.clockid;
        attr.read_format = tracking->attr.read_format;
        // The last of these tells the spool that the stacks are unwound, and is not written.
        attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                           PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD |
                           PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_STACK_USER;
        struct recorded_event *event = header_add_event(header, &attr, heap_event_name(kind));
        if (kind != HEAP_LIVE)
            header_add_id(header, event, ++last_id);
        else
            vec_each (id, &tracking->ids)
                header_add_id(header, event, *id);
    }
}

// ---- Stacks. Each is interned as its generation, and then the field of a sample that has it.

enum {
    KEY_GENERATION,
    KEY_COUNT,
    KEY_CONTEXT,
    KEY_LEAF,
};

u32 heap_writer_intern(struct heap_writer *writer, struct heap_process *process,
                       const struct callchain *callchain)
{
    size_t depth = callchain->steps.count, words = KEY_LEAF + depth + callchain->truncated;
    vec_reserve(&writer->key, words + 1);
    u64 *key = writer->key.items;
    key[KEY_GENERATION] = process->generation;
    key[KEY_COUNT] = words - KEY_CONTEXT;
    key[KEY_CONTEXT] = key[KEY_LEAF + depth] = PERF_CONTEXT_USER;
    for (size_t i = 0; i < depth; i++)
        key[KEY_LEAF + i] = callchain->steps.items[i].address;
    u32 stack = intern_bytes(&process->stacks, key, words * sizeof *key);
    if (stack == process->stack_facts.count) {
        u32 site = heap_sites_find(&writer->books->sites, &writer->spool.stream->frames, callchain);
        vec_push(&process->stack_facts,
                 (struct heap_stack){site, .is_truncated = callchain->truncated});
    }
    return stack;
}

static const u64 *stack_key(const struct heap_process *process, u32 stack)
{
    return (const u64 *)interned(&process->stacks, stack);
}

// ---- Records

struct recorder_facts heap_writer_facts(const struct heap_writer *writer)
{
    const struct quality *quality = &writer->spool.stream->quality;
    struct recorder_facts facts = {quality->samples, .copier = COPIER_USED,
                                   .stack_limit = quality->facts.stack_limit ?: LANE_STACK_MAX,
                                   .inferred = quality->inferred};
    memcpy(facts.walk_ends, quality->walk_ends, sizeof facts.walk_ends);
    return facts;
}

void heap_writer_flush(struct heap_writer *writer)
{
    struct recorder_facts facts = heap_writer_facts(writer);
    writer->failure = writer->failure ?: spool_flush(&writer->spool, &facts);
    writer->spool.writer.records.size = 0;
}

// A thread that ended long ago may have been forgotten, and its id given to another process's.
static i32 thread_to_name(const struct heap_writer *writer, i32 pid, i32 tid)
{
    const struct thread *thread = tasks_find(&writer->spool.stream->tasks, tid);
    return thread && thread->pid == pid ? tid : pid;
}

static void write_sample(struct heap_writer *writer, const struct heap_process *process,
                         const struct heap_lot *lot, enum heap_event event, u64 blocks)
{
    const u64 *key = stack_key(process, lot->stack);
    u64 period = event == HEAP_COUNT ? blocks : lot->bytes, time = MIN(lot->time, writer->time);
    if (!period)
        return;
    struct buffer *out = spool_place(&writer->spool, time);
    size_t start = record_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    put_u64(out, writer->spool.header.events.items[event - HEAP_LIVE]->ids.items[0]);
    put_u64(out, key[KEY_LEAF]);
    put_u32(out, process->pid);
    put_u32(out, thread_to_name(writer, process->pid, lot->tid));
    put_bytes(out, (u64[]){writer->time, blocks, period}, 3 * sizeof(u64));
    put_bytes(out, key + KEY_COUNT, (1 + key[KEY_COUNT]) * sizeof *key);
    put_u64(out, writer->time - time);
    record_end(out, start);
}

// Counts are whole numbers, so what one loses by rounding goes to the next.
static void write_lot(struct heap_writer *writer, const struct heap_process *process,
                      const struct heap_lot *lot)
{
    u64 blocks = (u64)(lot->blocks + writer->count_left_over + 0.5);
    writer->count_left_over += lot->blocks - (double)blocks;
    write_sample(writer, process, lot, lot->event, blocks);
    if (lot->event == HEAP_ALLOCATED)
        write_sample(writer, process, lot, HEAP_COUNT, blocks);
    if (spool_pending(&writer->spool) >= FLUSH_AT_SIZE)
        heap_writer_flush(writer);
}

void heap_writer_report_loss(struct heap_writer *writer, u64 count)
{
    const struct recorded_event *event = writer->spool.header.events.items[0];
    struct buffer *out = spool_place(&writer->spool, 0);
    size_t start = record_begin(out, PERF_RECORD_LOST, 0);
    put_u64(out, event->ids.items[0]);
    put_u64(out, count);
    encode_sample_id(out, &(struct sample){event, .id = event->ids.items[0], .time = writer->time});
    record_end(out, start);
}

// ---- Lots

// Blocks that were allocated within one slice of time may share a sample. In a brief recording of
// samples none do, so that `diff` can tell noise by their number.
static u64 slice_length(const struct heap_writer *writer)
{
    u64 elapsed = writer->books->now - writer->began;
    return writer->is_exact         ? MAX(elapsed / SLICES, EXACT_SLICE_MIN)
           : elapsed > UNSLICED_FOR ? elapsed / SLICES
                                    : 0;
}

// `group` tells apart those of one stack and thread that must not share a lot.
static void add_to_lots(struct heap_lots *lots, enum heap_event event,
                        const struct held_block *block, u64 group)
{
    u64 key = pair_key(block->stack, block->tid) ^ hash_u64(group * HEAP_EVENT_END + event);
    u32 index = map_intern(&lots->by_key, key, lots->list.count);
    if (index == lots->list.count)
        vec_push(&lots->list,
                 (struct heap_lot){block->stack, block->tid, block->time, .event = event});
    struct heap_lot *lot = &lots->list.items[index];
    lot->time = MIN(lot->time, block->time);
    lot->bytes += block->bytes;
    lot->blocks += 1 / (double)block->chance;
}

static void write_allocated(struct heap_writer *writer, struct heap_process *process)
{
    struct heap_lots *lots = &process->allocated;
    vec_each (lot, &lots->list)
        write_lot(writer, process, lot);
    if (lots->list.count)
        map_clear(&lots->by_key);
    lots->list.count = 0;
}

void heap_writer_attend(struct heap_writer *writer, struct heap_process *process)
{
    const struct heap_lots *lots = &process->allocated;
    if (lots->list.count && writer->books->now - lots->list.items->time >= slice_length(writer))
        write_allocated(writer, process);
}

void heap_writer_add(struct heap_writer *writer, struct heap_process *process,
                     const struct held_block *block)
{
    heap_writer_attend(writer, process);
    add_to_lots(&process->allocated, HEAP_ALLOCATED, block, 0);
}

// ---- Code

static bool is_same_code(const struct mapping_record *a, const struct mapping_record *b)
{
    return a->start - a->offset == b->start - b->offset && a->path == b->path &&
           a->inode == b->inode && a->edition == b->edition &&
           memcmp(&a->build_id, &b->build_id, sizeof a->build_id) == 0;
}

void heap_writer_see_code(struct heap_writer *writer, struct heap_process *process,
                          const struct mapping_record *mapping)
{
    size_t replaced = process->replaced_code.count;
    bool is_known = false;
    for (size_t i = process->code.count; i-- > 0;) {
        struct heap_code *code = &process->code.items[i];
        if (code->mapping.start >= mapping->start + mapping->size ||
            mapping->start >= code->mapping.start + code->mapping.size)
            continue;
        if (is_same_code(&code->mapping, mapping)) {
            is_known = true;
            continue;
        }
        vec_push(&process->replaced_code, (struct heap_code){code->mapping, process->generation});
        *code = vec_pop(&process->code);
    }
    if (process->replaced_code.count > replaced) {
        write_allocated(writer, process);
        process->generation++;
    }
    if (!is_known && *mapping->path == '/' && !jit_is_anonymous(mapping->path))
        vec_push(&process->code, (struct heap_code){*mapping});
}

static void go_back_to(struct heap_writer *writer, struct heap_process *process, u64 generation)
{
    while (process->replaced_code.count &&
           vec_last(&process->replaced_code)->generation >= generation) {
        struct mapping_record mapping = vec_pop(&process->replaced_code).mapping;
        mapping.pid = mapping.tid = process->pid;
        prologue_put_mapping(&(struct prologue){spool_place(&writer->spool, 0),
                                                writer->spool.header.events.items[0],
                                                .time = writer->time},
                             &mapping);
    }
}

// ---- The end of a process

static int newest_code_first(const void *left, const void *right, void *process)
{
    const struct heap_lot *a = left, *b = right;
    return COMPARE(stack_key(process, b->stack)[KEY_GENERATION],
                   stack_key(process, a->stack)[KEY_GENERATION])
               ?: COMPARE(a->event, b->event) ?: COMPARE(a->time, b->time);
}

static void add_held(struct heap_lots *lots, const struct heap_process *process,
                     const struct held_block *block, u64 slice, bool is_left)
{
    struct held_block counted;
    if (is_left)
        add_to_lots(lots, HEAP_LIVE, block, block->time / slice);
    if (books_was_at_peak(process, block, &counted))
        add_to_lots(lots, HEAP_PEAK, &counted, block->time / slice);
}

void heap_writer_end_process(struct heap_writer *writer, struct heap_process *process, bool leaves)
{
    write_allocated(writer, process);
    struct heap_lots lots = {0};
    u64 slice = slice_length(writer) ?: 1;
    each_held(block, process, add_held(&lots, process, block, slice, leaves));
    vec_each (block, &process->departed)
        add_held(&lots, process, block, slice, false);
    map_deinit(&lots.by_key);
    vec_sort_with(&lots.list, newest_code_first, process);
    vec_each (lot, &lots.list) {
        go_back_to(writer, process, stack_key(process, lot->stack)[KEY_GENERATION]);
        write_lot(writer, process, lot);
    }
    vec_free(&lots.list);
}

void heap_writer_deinit(struct heap_writer *writer)
{
    spool_deinit(&writer->spool);
    error_free(take(writer->failure));
    vec_free(&writer->key);
}
