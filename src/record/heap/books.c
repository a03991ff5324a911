#include "record/heap/books.h"

#include <math.h>
#include <unistd.h>

#define MATURITY MILLISECOND

// ---- Levels

static struct held_block unthinned(struct held_block block)
{
    block.bytes >>= block.thinning;
    block.chance = ldexpf(block.chance, block.thinning);
    return block;
}

// Adds a block to the levels, or with a `sign` of -1 takes it off.
static void count(struct heap_books *books, struct heap_process *process,
                  const struct held_block *block, int sign)
{
    struct held_block counted = block->is_mature || !block->thinning ? *block : unthinned(*block);
    u64 sure = block->bytes >> block->thinning, added = counted.bytes - sure;
    process->sure += sign * sure;
    process->added += sign * added;
    process->added_squares += sign * (__int128)added * added;
    books->level += sign * counted.bytes;
    books->held_samples += sign * (i64)(block->chance < 1);
    struct heap_estimate *held = &books->sites.list.items[block->owner].held;
    held->bytes += sign * (double)counted.bytes;
    held->variance += sign * block_variance(&counted);
}

// The highest of many noisy levels is likely to be too high. So what thinning adds counts only as
// far as it is beyond doubt.
static void check_peak(const struct heap_books *books, struct heap_process *process)
{
    double score = (double)process->sure;
    if (process->added)
        score += MAX((double)process->added - 2 * sqrt((double)process->added_squares), 0);
    if (score <= process->peak_score)
        return;
    process->peak_score = score;
    process->peak_time = books->now;
    process->departed.count = 0;
}

bool books_was_at_peak(const struct heap_process *process, const struct held_block *block,
                       struct held_block *counted)
{
    *counted = block->time + MATURITY <= process->peak_time ? *block : unthinned(*block);
    return block->time <= process->peak_time;
}

static void mature(struct heap_books *books, const struct young_block *young)
{
    struct heap_process *process = books_find(books, young->pid);
    struct held_block *block = process ? ledger_find(&process->blocks, young->address) : NULL;
    if (!block || block->time != young->time)
        return;
    count(books, process, block, -1);
    block->is_mature = true;
    count(books, process, block, 1);
    check_peak(books, process);
}

void books_pass_time(struct heap_books *books, u64 time)
{
    books->now = MAX(books->now + 1, time);
    while (books->first_young < books->young.count &&
           books->young.items[books->first_young].time + MATURITY <= books->now)
        mature(books, &books->young.items[books->first_young++]);
    if (books->first_young > books->young.count / 2) {
        books->young.count -= books->first_young;
        memmove(books->young.items, books->young.items + books->first_young,
                books->young.count * sizeof *books->young.items);
        books->first_young = 0;
    }
    if (books->processes.count)
        heap_sites_pass_time(&books->sites, books->now);
}

// ---- Blocks

static void depart(struct heap_books *books, struct heap_process *process,
                   const struct held_block *block)
{
    count(books, process, block, -1);
    if (block->time <= process->peak_time)
        vec_push(&process->departed, *block);
}

static void enter_block(struct heap_books *books, struct heap_process *process,
                        const struct held_block *block)
{
    struct held_block replaced;
    if (ledger_enter(&process->blocks, block, &replaced))
        depart(books, process, &replaced);
    count(books, process, block, 1);
    if (block->thinning && !block->is_mature)
        vec_push(&books->young, (struct young_block){process->pid, block->address, block->time});
    check_peak(books, process);
}

void books_allocate(struct heap_books *books, struct heap_process *process,
                    const struct held_block *block)
{
    estimate_add(&books->allocated, block);
    enter_block(books, process, block);
}

static void begin_resizing(struct heap_process *process, i32 resizer)
{
    for (size_t i = process->resizing.count; resizer && i-- > 0;)
        if (process->resizing.items[i].resizer == resizer)
            process->resizing.items[i] = vec_pop(&process->resizing);
}

static void release(struct heap_books *books, struct heap_process *process,
                    struct resized_block released)
{
    const struct held_block *block = &released.block;
    depart(books, process, block);
    if (books->now - block->time < SHORT_LIFE)
        estimate_add(&books->sites.list.items[block->owner].churn, block);
    if (released.resizer)
        vec_push(&process->resizing, released);
}

void books_free(struct heap_books *books, struct heap_process *process, u64 address, i32 resizer)
{
    struct held_block block;
    begin_resizing(process, resizer);
    if (ledger_take(&process->blocks, address, &block))
        release(books, process, (struct resized_block){block, resizer});
}

// ---- Mappings, which are never sampled, and may go a part at a time

static struct held_block part_of(struct held_block mapping, u64 start, u64 end)
{
    mapping.address = start;
    mapping.bytes = mapping.requested = end - start;
    return mapping;
}

// Puts `count` mappings in the place of `replaced` ones.
static void splice(held_block_vec *mappings, size_t at, size_t replaced,
                   const struct held_block *added, size_t count)
{
    vec_reserve(mappings, mappings->count + count);
    memmove(mappings->items + at + count, mappings->items + at + replaced,
            (mappings->count - at - replaced) * sizeof *added);
    memcpy(mappings->items + at, added, count * sizeof *added);
    mappings->count += count - replaced;
}

void books_unmap(struct heap_books *books, struct heap_process *process, u64 address, u64 size,
                 i32 resizer)
{
    held_block_vec *mappings = &process->mappings;
    u64 page = getpagesize(), end = address + ALIGN_UP(size, page);
    size_t first = vec_upper_bound(mappings, address, address), last, kept = 0;
    first -=
        first && address - mappings->items[first - 1].address < mappings->items[first - 1].bytes;
    struct held_block rests[2];
    begin_resizing(process, resizer);
    for (last = first;
         address < end && last < mappings->count && mappings->items[last].address < end; last++) {
        struct held_block mapping = mappings->items[last];
        u64 start = mapping.address, stop = start + mapping.bytes;
        if (start < address)
            rests[kept++] = part_of(mapping, start, address);
        if (stop > end)
            rests[kept++] = part_of(mapping, end, stop);
        struct held_block gone = part_of(mapping, MAX(start, address), MIN(stop, end));
        release(books, process, (struct resized_block){gone, resizer, true});
    }
    if (last > first)
        splice(mappings, first, last - first, rests, kept);
}

static void enter_mapping(struct heap_books *books, struct heap_process *process,
                          const struct held_block *block)
{
    books_unmap(books, process, block->address, block->bytes, 0);
    splice(&process->mappings, vec_upper_bound(&process->mappings, address, block->address), 0,
           block, 1);
    count(books, process, block, 1);
    check_peak(books, process);
}

void books_map(struct heap_books *books, struct heap_process *process,
               const struct held_block *block)
{
    estimate_add(&books->allocated, block);
    enter_mapping(books, process, block);
}

bool books_is_resizing(const struct heap_process *process, i32 tid)
{
    vec_each (resized, &process->resizing)
        if (resized->resizer == tid)
            return true;
    return false;
}

// What was among the departed has not departed after all.
static void recall(struct heap_process *process, const struct held_block *block)
{
    for (size_t i = process->departed.count; i-- > 0;) {
        struct held_block *departed = &process->departed.items[i];
        if (departed->address == block->address && departed->time == block->time) {
            *departed = vec_pop(&process->departed);
            return;
        }
    }
}

void books_keep(struct heap_books *books, struct heap_process *process, i32 tid)
{
    vec_each (resized, &process->resizing) {
        if (resized->resizer != tid)
            continue;
        recall(process, &resized->block);
        (resized->is_mapping ? enter_mapping : enter_block)(books, process, &resized->block);
    }
    begin_resizing(process, tid);
}

u64 books_doubt(struct heap_books *books, struct heap_process *process, u64 time,
                const struct heap_probes *probes)
{
    u64 unknown = 0;
    ledger_each (block, &process->blocks) {
        if (block->time > time ||
            (probes && heap_probes_holds(probes, process->pid, block->address)))
            continue;
        struct held_block struck;
        ledger_take(&process->blocks, block->address, &struck);
        depart(books, process, &struck);
        unknown += probes ? 0 : struck.bytes;
    }
    size_t kept = 0;
    vec_each (mapping, &process->mappings) {
        if (mapping->time > time) {
            process->mappings.items[kept++] = *mapping;
        } else {
            depart(books, process, mapping);
            unknown += mapping->bytes;
        }
    }
    process->mappings.count = kept;
    process->doubted_until = time;
    return unknown;
}

// ---- Processes

struct heap_process *books_find(const struct heap_books *books, i32 pid)
{
    u32 index = map_get(&books->by_pid, (u32)pid);
    return index == NO_ID ? NULL : books->processes.items[index];
}

struct heap_process *books_open_process(struct heap_books *books, i32 pid)
{
    map_set(&books->by_pid, (u32)pid, books->processes.count);
    return *vec_push(&books->processes, xmemdup(&(struct heap_process){pid, ++books->opened},
                                                sizeof(struct heap_process)));
}

static void add_to_peak(struct heap_books *books, const struct heap_process *process,
                        const struct held_block *block)
{
    struct held_block counted;
    if (books_was_at_peak(process, block, &counted))
        estimate_add(&books->peak, &counted);
}

static void settle(struct heap_books *books, struct heap_process *process,
                   const struct held_block *block, bool leaves)
{
    count(books, process, block, -1);
    add_to_peak(books, process, block);
    if (!leaves)
        return;
    estimate_add(&books->left, block);
    estimate_add(&books->sites.list.items[block->owner].left, block);
}

static void destroy(struct heap_process *process)
{
    map_deinit(&process->threads);
    ledger_deinit(&process->blocks);
    vec_free(&process->mappings);
    vec_free(&process->departed);
    vec_free(&process->resizing);
    interner_deinit(&process->stacks);
    vec_free(&process->stack_facts);
    vec_free(&process->allocated.list);
    map_deinit(&process->allocated.by_key);
    vec_free(&process->code);
    vec_free(&process->replaced_code);
    free(process);
}

void books_close_process(struct heap_books *books, struct heap_process *process, bool leaves)
{
    each_held(block, process, settle(books, process, block, leaves));
    vec_each (block, &process->departed)
        add_to_peak(books, process, block);
    u32 index = map_get(&books->by_pid, (u32)process->pid);
    struct heap_process *moved = books->processes.items[index] = vec_pop(&books->processes);
    map_set(&books->by_pid, (u32)moved->pid, index);
    map_remove(&books->by_pid, (u32)process->pid);
    destroy(process);
}

void books_deinit(struct heap_books *books)
{
    vec_each (process, &books->processes)
        destroy(*process);
    vec_free(&books->processes);
    map_deinit(&books->by_pid);
    vec_free(&books->young);
    heap_sites_deinit(&books->sites);
}
