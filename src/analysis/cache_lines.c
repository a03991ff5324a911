#include "analysis/cache_lines.h"

#include "stream/sink.h"

#include <sys/mman.h>

#define SHOWN_SHARE 0.001

// ---- What an access was

static void count_contended(u64 *kind, u64 *all)
{
    ++*kind;
    ++*all;
}

static void count_load(struct access_counts *counts, union perf_mem_data_src source)
{
    u64 level = source.mem_lvl, hit = level & PERF_MEM_LVL_HIT ? level : 0;
    bool is_modified = source.mem_snoop & PERF_MEM_SNOOP_HITM;
    bool is_shared = source.mem_snoop & PERF_MEM_SNOOP_HIT;
    bool is_peers = source.mem_snoopx & PERF_MEM_SNOOPX_PEER;
    bool is_remote = source.mem_remote && !source.mem_hops;
    counts->uncached_loads += !!(hit & PERF_MEM_LVL_UNC);
    counts->io_loads += !!(hit & PERF_MEM_LVL_IO);
    counts->fill_buffer += !!(hit & PERF_MEM_LVL_LFB);
    counts->l1 += !!(hit & PERF_MEM_LVL_L1);
    counts->missed_loads += !!(level & PERF_MEM_LVL_MISS);
    if (hit & (PERF_MEM_LVL_L2 | PERF_MEM_LVL_L3)) {
        if (is_modified)
            count_contended(&counts->local_hitm, &counts->hitm);
        else
            ++*(hit & PERF_MEM_LVL_L2 ? &counts->l2 : &counts->llc);
        if (is_peers)
            count_contended(&counts->local_peer, &counts->peer);
    }
    bool in_local_ram = hit & PERF_MEM_LVL_LOC_RAM;
    bool in_remote_ram =
        hit & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2) || (hit && is_remote);
    counts->local_ram += in_local_ram;
    counts->remote_ram += in_remote_ram;
    *(is_shared ? &counts->shared : &counts->exclusive) += in_local_ram + in_remote_ram;
    if (!(level & (PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2)) && !is_remote)
        return;
    counts->remote_hit += is_shared || (is_peers && !is_modified);
    if (!is_shared && is_modified)
        count_contended(&counts->remote_hitm, &counts->hitm);
    else if (!is_shared && is_peers)
        count_contended(&counts->remote_peer, &counts->peer);
}

static void count_store(struct access_counts *counts, u64 level)
{
    u64 hit = level & PERF_MEM_LVL_HIT ? level : 0;
    counts->uncached_stores = !!(hit & PERF_MEM_LVL_UNC);
    counts->store_hit = !!(hit & PERF_MEM_LVL_L1);
    counts->store_miss = level & PERF_MEM_LVL_MISS && level & PERF_MEM_LVL_L1;
    counts->store_unknown = !!(level & PERF_MEM_LVL_NA);
}

static struct access_counts counts_of(const struct sample *sample, bool is_mapped)
{
    union perf_mem_data_src source = {sample->data_source};
    bool is_load = source.mem_op & PERF_MEM_OP_LOAD;
    bool is_store = !is_load && source.mem_op & PERF_MEM_OP_STORE;
    struct access_counts counts = {
        .records = 1,
        .locked = !!(source.mem_lock & PERF_MEM_LOCK_LOCKED),
        .blocked_by_data = !!(source.mem_blk & PERF_MEM_BLK_DATA),
        .blocked_by_address = !!(source.mem_blk & PERF_MEM_BLK_ADDR),
        .unmapped = (is_load || is_store) && sample->address && !is_mapped,
        .unparsed = !is_load && !is_store,
        .loads = is_load,
        .loads_without_address = is_load && !sample->address,
        .stores = is_store,
        .stores_without_address = is_store && !sample->address,
    };
    if (is_load && sample->address)
        count_load(&counts, source);
    else if (is_store && sample->address)
        count_store(&counts, source.mem_lvl);
    return counts;
}

static void add_counts(struct access_counts *sum, const struct access_counts *more)
{
    for (size_t at = 0; at < sizeof *sum; at += sizeof(u64))
        *(u64 *)((char *)sum + at) += *(const u64 *)((const char *)more + at);
}

// ---- Where it was

// FEATURE_MEM_TOPOLOGY has, for each node, a bitmap of the blocks of memory that it holds.
static u64 nodes_holding(const struct header *header, u64 physical)
{
    struct bytes section = header_feature(header, FEATURE_MEM_TOPOLOGY);
    get_u64(&section); // its version
    u64 block = physical / (get_u64(&section) ?: UINT64_MAX);
    for (u64 count = get_u64(&section); count && section.left; count--) {
        u64 node = get_u64(&section);
        get_u64(&section); // its size
        u64 bits = get_u64(&section);
        struct bytes bitmap = get_slice(&section, (bits / 64 + (bits % 64 != 0)) * sizeof(u64));
        get_array(&bitmap, block / 64, sizeof(u64));
        if (get_u64(&bitmap) >> block % 64 & 1 && node < 64)
            return UINT64_C(1) << node;
    }
    return 0;
}

static void follow(struct physical_trail *trail, const struct header *header, u64 physical)
{
    if (!physical || physical == trail->last)
        return;
    trail->nodes |= nodes_holding(header, physical);
    trail->last = physical;
    trail->changes++;
}

struct line_reader_sink {
    struct sink sink;
    struct cache_lines *lines;
    struct stream *stream;
    struct interner line_keys, user_keys;
    struct map shared_files; // by inode
};

// The kernel's memory is everyone's, and so is a shared mapping of a file, at whatever address.
static u32 find_line(struct line_reader_sink *reader, const struct sample *sample,
                     const struct mapping *mapping)
{
    struct cache_lines *lines = reader->lines;
    bool is_shared = mapping && map_get(&reader->shared_files, mapping->image->key.inode) != NO_ID;
    u64 key[] = {(sample->address - (is_shared ? mapping->bias : 0)) / lines->line_size,
                 is_shared                     ? pair_key(1, mapping->image->id)
                 : sample->address > INT64_MAX ? UINT64_MAX
                                               : (u32)sample->pid};
    u32 id = intern_bytes(&reader->line_keys, key, sizeof key);
    if (id == lines->lines.count)
        vec_push(&lines->lines,
                 (struct cache_line){sample->address / lines->line_size * lines->line_size});
    return id;
}

static struct line_user *find_user(struct line_reader_sink *reader, const struct moment *moment,
                                   u32 line)
{
    const struct sample *sample = &moment->sample;
    struct cache_lines *lines = reader->lines;
    u32 offset = sample->address % lines->line_size, by = lines->coalescing;
    u32 key[] = {line,
                 offset,
                 by & BY_PID ? sample->pid : 0,
                 by & BY_TID ? sample->tid : 0,
                 by & BY_CODE ? moment->frame : 0,
                 by & BY_BINARY ? reader->stream->frames.list.items[moment->frame].image->id : 0};
    u32 id = intern_bytes(&reader->user_keys, key, sizeof key);
    if (id == lines->users.count)
        vec_push(&lines->users, (struct line_user){line, offset, .pid = sample->pid,
                                                   .tid = sample->tid, .comm = moment->thread->comm,
                                                   .ip = sample->ip, .frame = moment->frame});
    return &lines->users.items[id];
}

static void add_access(struct line_reader_sink *reader, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct stream *stream = reader->stream;
    struct cache_lines *lines = reader->lines;
    const struct mapping *mapping = space_find(&moment->thread->process->space, sample->address)
                                        ?: space_find(&stream->tasks.kernel, sample->address);
    struct access_counts counts =
        counts_of(sample, mapping && stream->frames.list.items[moment->frame].image->key.kind !=
                                         IMAGE_UNKNOWN);
    add_counts(&lines->all, &counts);
    if (!sample->address || counts.unparsed)
        return;
    struct line_user *user = find_user(reader, moment, find_line(reader, sample, mapping));
    struct cache_line *line = &lines->lines.items[user->line];
    add_counts(&line->counts, &counts);
    add_counts(&user->counts, &counts);
    follow(&line->physical, stream->header, sample->physical_address);
    follow(&user->physical, stream->header, sample->physical_address);
    if (sample->cpu >= 0 && !int_vec_has(&user->cpus, sample->cpu))
        vec_push(&user->cpus, sample->cpu);
    bool by_peers = ranks_by_peers(lines);
    if (by_peers ? counts.remote_peer : counts.remote_hitm)
        series_add(&user->remote_cycles, (double)sample->weight);
    else if (by_peers ? counts.local_peer : counts.local_hitm)
        series_add(&user->local_cycles, (double)sample->weight);
    else if (counts.loads && !counts.hitm && !counts.peer)
        series_add(&user->load_cycles, (double)sample->weight);
}

static struct error *add_accesses(struct sink *sink, const struct moment *moments, size_t count)
{
    struct line_reader_sink *reader = container_of(sink, struct line_reader_sink, sink);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        struct mapping_record mapped;
        if (moment->kind != MOMENT_OTHER)
            add_access(reader, moment);
        else if (moment->record.type == PERF_RECORD_MMAP2 &&
                 decode_mapping(reader->stream->header, &moment->record, &mapped) &&
                 mapped.flags & MAP_SHARED && mapped.inode)
            map_set(&reader->shared_files, mapped.inode, 0);
    }
    return NULL;
}

// ---- Ranking

static int by_line_and_offset(const void *left, const void *right, void *lines)
{
    const struct line_user *a = left, *b = right;
    int order = COMPARE(a->line, b->line) ?: COMPARE(a->offset, b->offset);
    order = order ?: COMPARE(contention_of(lines, &b->counts), contention_of(lines, &a->counts));
    return order ?: COMPARE(a->ip, b->ip) ?: COMPARE(a->tid, b->tid);
}

static int worst_first(const void *left, const void *right, void *lines)
{
    const struct cache_line *a = left, *b = right;
    return COMPARE(contention_of(lines, &b->counts), contention_of(lines, &a->counts))
               ?: COMPARE(a->first_user, b->first_user);
}

static void rank(struct cache_lines *lines)
{
    size_t kept = 0;
    vec_each (user, &lines->users)
        if (lines->keeps_all || user->counts.stores || contention_of(lines, &user->counts))
            lines->users.items[kept++] = *user;
        else
            vec_free(&user->cpus);
    lines->users.count = kept;
    vec_sort_with(&lines->users, by_line_and_offset, lines);
    vec_each (user, &lines->users) {
        struct cache_line *line = &lines->lines.items[user->line];
        if (!line->user_count++)
            line->first_user = user - lines->users.items;
    }
    double least = MAX(SHOWN_SHARE * (double)contention_of(lines, &lines->all), 1);
    kept = 0;
    vec_each (line, &lines->lines) {
        if (lines->keeps_all ? !line->user_count
                             : (double)contention_of(lines, &line->counts) < least)
            continue;
        if (contention_of(lines, &line->counts)) {
            add_counts(&lines->on_shared, &line->counts);
            lines->shared_count++;
        }
        lines->lines.items[kept++] = *line;
    }
    lines->lines.count = kept;
    vec_sort_with(&lines->lines, worst_first, lines);
}

struct error *cache_lines_read(struct cache_lines *lines, struct stream *stream,
                               const struct filter *filter)
{
    struct line_reader_sink reader = {
        {.records = add_accesses, .takes = TAKES_OTHER_RECORDS}, lines, stream};
    struct error *error = stream_run(stream, filter, &reader.sink);
    interner_deinit(&reader.line_keys);
    interner_deinit(&reader.user_keys);
    map_deinit(&reader.shared_files);
    rank(lines);
    frames_resolve(&stream->frames);
    return error;
}

void cache_lines_deinit(struct cache_lines *lines)
{
    vec_each (user, &lines->users)
        vec_free(&user->cpus);
    vec_free(&lines->users);
    vec_free(&lines->lines);
}
