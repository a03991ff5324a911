#include "analysis/kernel/kmem.h"

#include "host/cpus.h"
#include "perfdata/features.h"
#include "stream/handlers.h"

enum {
    ZERO_SIZE_POINTER = 16, // what kmalloc(0) gives
    USUAL_PAGE = 4096,
    PAGE_MAX = MIB,
};

static struct kmem_row *row_of(struct kmem_table *table, u64 key, const struct kmem_row *fresh)
{
    u32 index = map_intern(&table->by_key, key, table->rows.count);
    return index == table->rows.count ? vec_push(&table->rows, *fresh) : &table->rows.items[index];
}

// ---- Blocks

// A slab block's row is found by its address; a page's also by how it was asked for.
static struct kmem_row *block_row(struct kmem *kmem, struct allocator *allocator,
                                  const struct held_block *block)
{
    const struct kmem_row *caller = &allocator->callers.rows.items[block->owner];
    struct kmem_row fresh = *caller;
    fresh.address = block->address;
    fresh.allocated = fresh.requested = fresh.hits = fresh.crossings = 0;
    u64 key[] = {block->address, caller->order, caller->migrate_type, caller->flags};
    struct kmem_row *row = row_of(
        &allocator->blocks,
        allocator == &kmem->slab ? block->address : intern_bytes(&kmem->keys, key, sizeof key),
        &fresh);
    row->caller = caller->caller;
    return row;
}

static void add_to_row(struct kmem_row *row, const struct held_block *block)
{
    row->hits++;
    row->allocated += block->bytes;
    row->requested += block->requested;
}

static void charge(struct kmem *kmem, struct allocator *allocator, const struct held_block *block)
{
    struct kmem_row *caller = &allocator->callers.rows.items[block->owner];
    add_to_row(caller, block);
    if (allocator == &kmem->page)
        kmem->orders[caller->order][caller->migrate_type]++;
    if (kmem->request.by_block)
        add_to_row(block_row(kmem, allocator, block), block);
    if (kmem->request.stacks)
        weight_add(&kmem->profile.tallies.items[block->stack].weight,
                   (struct weight){1, block->bytes});
}

static u32 tally_of(struct kmem *kmem, const struct moment *moment)
{
    struct profile *profile = &kmem->profile;
    struct callchain *callchain = &kmem->callchain;
    stream_callchain(kmem->stream, moment, callchain);
    stack_id stack = stacks_intern_callchain(&profile->stacks, callchain,
                                             (struct stack_cut){profile->truncated});
    struct context context = {.comm = moment->thread->comm};
    u32 context_id = intern_bytes(&profile->contexts, &context, sizeof context);
    u32 tally = map_intern(&kmem->tallies, pair_key(context_id, stack), profile->tallies.count);
    if (tally == profile->tallies.count)
        vec_push(&profile->tallies,
                 (struct tally){context_id, callchain->steps.items->frame, stack});
    return tally;
}

static void hand_out(struct kmem *kmem, struct allocator *allocator, const struct moment *moment,
                     struct held_block block)
{
    block.cpu = moment->sample.cpu;
    block.stack = kmem->request.stacks ? tally_of(kmem, moment) : NO_ID;
    if (!kmem->request.live)
        charge(kmem, allocator, &block);
    if (allocator != &kmem->slab || block.address > ZERO_SIZE_POINTER)
        ledger_enter(&allocator->ledger, &block, &(struct held_block){0});
}

// ---- Slab

enum {
    SLAB_POINTER,
    SLAB_SITE,
    SLAB_REQUESTED,
    SLAB_ALLOCATED,
    SLAB_NODE
};

static bool is_remote(struct kmem *kmem, const struct traced *event)
{
    i32 node = (i32)event->values[SLAB_NODE];
    if (!event->fields[SLAB_NODE] || node < 0)
        return false;
    if (!kmem->node_by_cpu.count) {
        vec_push(&kmem->node_by_cpu, 0);
        feature_cpu_nodes(kmem->stream->header, HIGHEST_CPU, &kmem->node_by_cpu);
    }
    size_t cpu = (u32)event->moment->sample.cpu;
    return node != (cpu < kmem->node_by_cpu.count ? kmem->node_by_cpu.items[cpu] : 0);
}

static void on_slab_alloc(void *context, const struct traced *event)
{
    struct kmem *kmem = context;
    struct allocator *slab = &kmem->slab;
    const u64 *values = event->values;
    if (!kmem->request.slab)
        return;
    struct held_block block = {values[SLAB_POINTER], values[SLAB_ALLOCATED],
                               MIN(values[SLAB_REQUESTED], values[SLAB_ALLOCATED])};
    if (!block.address) {
        amount_add(&slab->failed, values[SLAB_REQUESTED]);
        return;
    }
    block.owner = map_intern(&slab->callers.by_key, values[SLAB_SITE], slab->callers.rows.count);
    if (block.owner == slab->callers.rows.count)
        vec_push(&slab->callers.rows, (struct kmem_row){values[SLAB_SITE]});
    amount_add(&slab->allocated, block.bytes);
    slab->requested += block.requested;
    slab->remote += is_remote(kmem, event);
    hand_out(kmem, slab, event->moment, block);
}

static void on_slab_free(void *context, const struct traced *event)
{
    struct kmem *kmem = context;
    struct allocator *slab = &kmem->slab;
    struct held_block block;
    if (!kmem->request.slab || event->values[SLAB_POINTER] <= ZERO_SIZE_POINTER)
        return;
    if (!ledger_take(&slab->ledger, event->values[SLAB_POINTER], &block)) {
        amount_add(&slab->unmatched, 0);
        return;
    }
    amount_add(&slab->freed, block.bytes);
    bool crosses = block.cpu != event->moment->sample.cpu;
    slab->crossings += crosses;
    if (crosses && !kmem->request.live) {
        slab->callers.rows.items[block.owner].crossings++;
        if (kmem->request.by_block)
            block_row(kmem, slab, &block)->crossings++;
    }
}

// ---- Pages

enum {
    PAGE_NUMBER,
    PAGE_ORDER,
    PAGE_FLAGS,
    PAGE_MIGRATE_TYPE
};

// 0 if no allocator would give that much.
static u64 page_bytes(struct kmem *kmem, const struct traced *event)
{
    u64 page = event->tracepoint->set->page_size, order = event->values[PAGE_ORDER];
    if (order < PAGE_ORDERS)
        return (page && page <= PAGE_MAX ? page : USUAL_PAGE) << order;
    kmem->stream->quality.damaged_records++;
    return 0;
}

// The bits mean something else in each kernel, so it is asked how it would print them.
static const struct gfp_flags *flags_of(struct kmem *kmem, const struct traced *event)
{
    u64 bits = event->values[PAGE_FLAGS];
    u32 index = map_intern(&kmem->flags_by_bits, bits, kmem->flags.count);
    if (index < kmem->flags.count)
        return &kmem->flags.items[index];
    autobuffer struct buffer names = {0};
    put_trace_field(&names, event->tracepoint, event->fields[PAGE_FLAGS], event->moment->sample.raw,
                    NULL);
    autofree char *letters = gfp_letters(buffer_string(&names));
    return vec_push(&kmem->flags,
                    (struct gfp_flags){bits, intern_text(&kmem->texts, buffer_string(&names)),
                                       intern_text(&kmem->texts, letters)});
}

static u32 page_caller(struct kmem *kmem, const struct traced *event)
{
    static const char *const types[MIGRATE_TYPES] = {"UNMOVABL", "MOVABLE", "RECLAIM", "RESERVED",
                                                     "CMA/ISLT"};
    const struct gfp_flags *flags = flags_of(kmem, event);
    u64 type = MIN(event->values[PAGE_MIGRATE_TYPE], MIGRATE_TYPES - 1);
    struct kmem_row fresh = {.order = event->values[PAGE_ORDER],
                             .migrate_type = type,
                             .flags = flags->bits,
                             .migrate_name = types[type],
                             .flag_names = flags->names,
                             .flag_letters = flags->letters};
    if (kmem->request.by_caller || kmem->request.by_block) {
        u32 caller = callers_find(&kmem->callers, &event->moment->sample);
        fresh.caller = callers_name(&kmem->callers, caller)->function;
    }
    u64 key[] = {(uintptr_t)fresh.caller, fresh.order, type, flags->bits};
    struct kmem_table *table = &kmem->page.callers;
    struct kmem_row *row = row_of(table, intern_bytes(&kmem->keys, key, sizeof key), &fresh);
    return row - table->rows.items;
}

static void on_page_alloc(void *context, const struct traced *event)
{
    struct kmem *kmem = context;
    u64 bytes = kmem->request.page ? page_bytes(kmem, event) : 0,
        number = event->values[PAGE_NUMBER];
    if (!bytes)
        return;
    amount_add(&kmem->page.allocated, bytes);
    if (number == (event->tracepoint->set->long_size == 4 ? UINT32_MAX : UINT64_MAX))
        amount_add(&kmem->page.failed, bytes);
    else
        hand_out(kmem, &kmem->page, event->moment,
                 (struct held_block){number, bytes, bytes, page_caller(kmem, event)});
}

static void on_page_free(void *context, const struct traced *event)
{
    struct kmem *kmem = context;
    u64 bytes = kmem->request.page ? page_bytes(kmem, event) : 0;
    struct held_block block;
    if (bytes)
        amount_add(ledger_take(&kmem->page.ledger, event->values[PAGE_NUMBER], &block)
                       ? &kmem->page.freed
                       : &kmem->page.unmatched,
                   bytes);
}

// ---- Reading

static void tidy(struct kmem_table *table)
{
    size_t kept = 0;
    vec_each (row, &table->rows) {
        row->waste = wasted_percent(row->requested, row->allocated);
        if (row->hits)
            table->rows.items[kept++] = *row;
    }
    table->rows.count = kept;
}

static void settle(struct kmem *kmem, struct allocator *allocator)
{
    if (kmem->request.live)
        ledger_each (block, &allocator->ledger)
            charge(kmem, allocator, block);
    tidy(&allocator->callers);
    tidy(&allocator->blocks);
}

static void name_call_sites(struct kmem *kmem)
{
    vec_each (row, &kmem->slab.callers.rows)
        row->caller = name_kernel_place(kmem->stream, &kmem->texts, row->address, "");
}

// All the allocations count as samples of the first event.
static void finish_profile(struct profile *profile)
{
    vec_extend(&profile->totals, profile->stream->header->events.count, 0);
    size_t kept = 0;
    vec_each (tally, &profile->tallies) {
        weight_add(&profile->totals.items->selected, tally->weight);
        if (tally->weight.period)
            profile->tallies.items[kept++] = *tally;
    }
    profile->tallies.count = kept;
    frames_resolve(profile->frames);
}

struct error *kmem_read(struct kmem *kmem, struct stream *stream)
{
#define SLAB_FIELDS                                             \
    {                                                           \
        "ptr", "call_site", "bytes_req", "bytes_alloc", "?node" \
    }
    static const struct trace_handler table[] = {
        {SLAB_EVENT, on_slab_alloc, SLAB_FIELDS},
        {"kmem:kmem_cache_alloc", on_slab_alloc, SLAB_FIELDS},
        {"kmem:kmalloc_node", on_slab_alloc, SLAB_FIELDS},
        {"kmem:kmem_cache_alloc_node", on_slab_alloc, SLAB_FIELDS},
        {"kmem:kfree", on_slab_free, {"ptr"}},
        {"kmem:kmem_cache_free", on_slab_free, {"ptr"}},
        {PAGE_EVENT, on_page_alloc, {"pfn", "order", "gfp_flags", "migratetype"}},
        {"kmem:mm_page_free", on_page_free, {"pfn", "order"}},
        {0},
    };
    static const char *const page_allocator[] = {
        "alloc_page",  "alloc_frozen_page", "get_free_page",       "get_zeroed_page",
        "folio_alloc", "vma_alloc_folio",   "filemap_alloc_folio", NULL};
    kmem->stream = stream;
    kmem->callers = (struct callers){stream, page_allocator};
    if (kmem->request.stacks)
        profile_init(&kmem->profile, stream);
    else if (kmem->request.by_caller || kmem->request.by_block)
        stream_expect_naming(stream);
    scoped(handlers_deinit) struct handlers handlers = {table, kmem, kmem->request.filter};
    TRY(handlers_read(&handlers, stream));
    settle(kmem, &kmem->slab);
    settle(kmem, &kmem->page);
    if (kmem->request.by_caller && !kmem->request.raw_addresses)
        name_call_sites(kmem);
    if (kmem->request.stacks)
        finish_profile(&kmem->profile);
    return NULL;
}

static void allocator_deinit(struct allocator *allocator)
{
    vec_free(&allocator->callers.rows);
    map_deinit(&allocator->callers.by_key);
    vec_free(&allocator->blocks.rows);
    map_deinit(&allocator->blocks.by_key);
    ledger_deinit(&allocator->ledger);
}

void kmem_deinit(struct kmem *kmem)
{
    allocator_deinit(&kmem->slab);
    allocator_deinit(&kmem->page);
    vec_free(&kmem->flags);
    profile_deinit(&kmem->profile);
    callers_deinit(&kmem->callers);
    interner_deinit(&kmem->keys);
    interner_deinit(&kmem->texts);
    map_deinit(&kmem->flags_by_bits);
    map_deinit(&kmem->tallies);
    vec_free(&kmem->node_by_cpu);
    vec_free(&kmem->callchain.steps);
}
