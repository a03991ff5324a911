#include "perfdata/deferred.h"

#include "perfdata/sample.h"

// From Linux 6.19.
#define CONTEXT_USER_DEFERRED ((u64)-640)
#define ATTR_DEFER_CALLCHAIN (UINT64_C(1) << 38)
enum {
    RECORD_CALLCHAIN_DEFERRED = 22
};

// A thread may stay in the kernel for as long as it likes. Once this much waits for its sample,
// that goes to the back of the queue and comes out late, as it does in perf.
#define QUEUED_BYTES_MAX (64 * MIB)

bool header_defers_chains(const struct header *header)
{
    vec_each (event, &header->events) {
        const void *flags = &(*event)->attr.read_format + 1;
        if (load_u64(flags) & ATTR_DEFER_CALLCHAIN)
            return true;
    }
    return false;
}

// ---- Chains

static void keep_chain(struct joiner *joiner, const struct record *record)
{
    struct deferred_chains *chains = &joiner->recent;
    struct bytes body = record_body(joiner->header, record);
    u64 cookie = get_u64(&body), count = get_u64(&body);
    if (count > body.left / sizeof(u64))
        return;
    map_set(&chains->by_cookie, cookie, chains->words.count);
    vec_push(&chains->words, count);
    while (count--)
        vec_push(&chains->words, get_u64(&body));
}

// Its count and then its addresses, or NULL.
static const u64 *find_chain(const struct joiner *joiner, u64 cookie)
{
    const struct deferred_chains *chains = &joiner->recent;
    u32 at = map_get(&chains->by_cookie, cookie);
    if (at == NO_ID)
        at = map_get(&(chains = &joiner->older)->by_cookie, cookie);
    return at == NO_ID ? NULL : chains->words.items + at;
}

static void chains_deinit(struct deferred_chains *chains)
{
    map_deinit(&chains->by_cookie);
    vec_free(&chains->words);
}

// The older chains go when the rounds that were queued with them have passed, and two more.
static void pass_round(struct joiner *joiner)
{
    joiner->rounds_queued--;
    if (joiner->rounds_to_forget--)
        return;
    chains_deinit(&joiner->older);
    joiner->older = joiner->recent;
    joiner->recent = (struct deferred_chains){0};
    joiner->rounds_to_forget = joiner->rounds_queued + 2;
}

// ---- Samples

static bool find_cookie(const struct joiner *joiner, const struct record *record,
                        struct sample *sample, u64 *cookie)
{
    if (record->type != PERF_RECORD_SAMPLE || !decode_sample(joiner->header, record, sample))
        return false;
    struct bytes end = sample->chain;
    get_bytes(&end, end.left - 2 * sizeof(u64));
    u64 marker = get_u64(&end);
    *cookie = get_u64(&end);
    return marker == CONTEXT_USER_DEFERRED && !end.overrun;
}

static void put_word(struct block *block, u64 word, bool swap)
{
    word = swap ? __builtin_bswap64(word) : word;
    memcpy(block->data + block->size, &word, sizeof word);
    block->size += sizeof word;
}

static void put_part(struct block *block, const u8 *bytes, size_t size)
{
    memcpy(block->data + block->size, bytes, size);
    block->size += size;
}

// The sample with an ordinary user part in place of its cookie. `chain` is NULL if it never came.
static struct record join(const struct record *record, const struct sample *sample,
                          const u64 *chain, bool swap)
{
    size_t kept = sample->chain.left - 2 * sizeof(u64), bare = record->size - 2 * sizeof(u64);
    size_t added = chain ? MIN(1 + chain[0], (RECORD_MAX - bare) / sizeof(u64)) : 0;
    struct block *block = block_create(bare + added * sizeof(u64));
    put_part(block, record->data, sample->chain_start);
    put_word(block, kept / sizeof(u64) + added, swap);
    put_part(block, sample->chain.at, kept);
    for (size_t i = 0; i < added; i++)
        put_word(block, i ? chain[i] : (u64)PERF_CONTEXT_USER, swap);
    put_part(block, record->data + sample->chain_end, record->size - sample->chain_end);
    u16 size = swap ? __builtin_bswap16(block->size) : block->size;
    memcpy(block->data + offsetof(struct perf_event_header, size), &size, sizeof size);
    return record_at(block->data, block, swap);
}

// ---- The queue

static void enqueue(struct joiner *joiner, struct record record)
{
    if (joiner->head > joiner->queue.count / 2) {
        joiner->queue.count -= joiner->head;
        memmove(joiner->queue.items, joiner->queue.items + joiner->head,
                joiner->queue.count * sizeof record);
        joiner->head = 0;
    }
    vec_push(&joiner->queue, record);
    joiner->queued_bytes += record.size;
}

static struct record dequeue(struct joiner *joiner)
{
    struct record record = joiner->queue.items[joiner->head++];
    joiner->queued_bytes -= record.size;
    return record;
}

static struct error *read_one(struct joiner *joiner)
{
    struct record record;
    TRY(joiner->from->next(joiner->from, &record));
    joiner->drained = record.type == 0;
    joiner->rounds_queued += record.type == RECORD_FINISHED_ROUND;
    if (record.type == RECORD_CALLCHAIN_DEFERRED) {
        keep_chain(joiner, &record);
    } else if (record.type) {
        block_hold(record.block);
        enqueue(joiner, record);
    }
    return NULL;
}

static struct error *next_joined(struct record_source *source, struct record *record)
{
    struct joiner *joiner = (struct joiner *)source;
    block_release(take(joiner->yielded));
    while (joiner->head == joiner->queue.count && !joiner->drained)
        TRY(read_one(joiner));
    struct sample sample;
    u64 cookie;
    bool is_deferred;
    for (;; enqueue(joiner, dequeue(joiner))) {
        if (joiner->head == joiner->queue.count) {
            *record = (struct record){0};
            return NULL;
        }
        if (!(is_deferred =
                  find_cookie(joiner, &joiner->queue.items[joiner->head], &sample, &cookie)))
            break;
        // Reading at least one more keeps a queue of nothing but such samples moving.
        for (bool is_first = true; !find_chain(joiner, cookie) && !joiner->drained &&
                                   (is_first || joiner->queued_bytes < QUEUED_BYTES_MAX);
             is_first = false)
            TRY(read_one(joiner));
        if (find_chain(joiner, cookie) || joiner->drained)
            break;
    }
    struct record first = dequeue(joiner);
    *record = first;
    if (is_deferred) {
        *record = join(&first, &sample, find_chain(joiner, cookie), joiner->header->swap);
        block_release(first.block);
    } else if (first.type == RECORD_FINISHED_ROUND) {
        pass_round(joiner);
    }
    joiner->yielded = record->block;
    return NULL;
}

void joiner_init(struct joiner *joiner, const struct header *header, struct record_source *from)
{
    *joiner = (struct joiner){{next_joined}, from, header};
}

void joiner_deinit(struct joiner *joiner)
{
    while (joiner->head < joiner->queue.count)
        block_release(dequeue(joiner).block);
    block_release(joiner->yielded);
    vec_free(&joiner->queue);
    chains_deinit(&joiner->recent);
    chains_deinit(&joiner->older);
}
