#include "analysis/execution.h"

#include "events/event.h"
#include "perfdata/states.h"
#include "stream/sink.h"
#include "symbols/code.h"
#include "symbols/files/paths.h"

enum {
    ESTIMATE_SCALE = 100 // so that a long block with one sample does not round to nothing
};

#define OUTSIDE UINT64_MAX // in place of an offset

struct seen_binary {
    struct image *image;
    u64 samples;
};

// Something that samples saw in a binary, between two offsets.
struct sighting {
    u64 from, to;
    u32 binary;
    enum {
        SIGHTING_SAMPLE,
        SIGHTING_JUMP,
        SIGHTING_RUN, // of instructions, with no branch taken before the last
    } kind;
};

struct sighting_count {
    u64 count, mispredicted;
};

void execution_deinit(struct execution *execution)
{
    free(execution->event);
    vec_each (function, &execution->functions)
        vec_free(&function->instructions);
    vec_free(&execution->functions);
    vec_free(&execution->jumps);
    vec_free(&execution->binaries);
    interner_deinit(&execution->sightings);
    vec_free(&execution->counts);
}

// ---- Reading samples

struct execution_sink {
    struct sink sink;
    struct execution *execution;
    struct stream *stream;
    struct map binary_by_image;
};

struct binary_place {
    u32 binary; // or NO_ID
    u64 offset;
};

static bool is_same_build(const struct image *a, const struct image *b)
{
    return a->build_id.size || b->build_id.size
               ? build_id_equal(&a->build_id, &b->build_id)
               : streq(a->key.path, b->key.path) && a->key.inode == b->key.inode &&
                     a->stored.fingerprint == b->stored.fingerprint;
}

static struct binary_place locate(struct execution_sink *reader, const struct moment *moment,
                                  u64 address)
{
    frame_id id = stream_locate_any(reader->stream, moment->thread, address);
    const struct frame *frame = &reader->stream->frames.list.items[id];
    if (frame->image->key.kind != IMAGE_FILE)
        return (struct binary_place){NO_ID};
    u32 binary = map_get(&reader->binary_by_image, frame->image->id);
    if (binary == NO_ID) {
        __auto_type binaries = &reader->execution->binaries;
        for (binary = 0; binary < binaries->count; binary++)
            if (is_same_build(binaries->items[binary].image, frame->image))
                break;
        if (binary == binaries->count)
            vec_push(binaries, (struct seen_binary){frame->image});
        map_set(&reader->binary_by_image, frame->image->id, binary);
    }
    return (struct binary_place){binary, frame->offset};
}

static void sight(struct execution *execution, struct sighting sighting, bool mispredicted)
{
    if (sighting.binary == NO_ID)
        return;
    u32 id = intern_bytes(&execution->sightings, &sighting, sizeof sighting);
    vec_extend(&execution->counts, id + 1, 0);
    execution->counts.items[id].count++;
    execution->counts.items[id].mispredicted += mispredicted;
}

// The newest branch comes first.
static void add_branches(struct execution_sink *reader, const struct moment *moment)
{
    struct execution *execution = reader->execution;
    struct bytes branches = moment->sample.branches;
    struct binary_place next = {NO_ID};
    for (struct branch branch; get_branch(&branches, &branch);) {
        struct binary_place from = locate(reader, moment, branch.from);
        struct binary_place to = locate(reader, moment, branch.to);
        bool stays = from.binary == to.binary;
        sight(
            execution,
            (struct sighting){from.offset, stays ? to.offset : OUTSIDE, from.binary, SIGHTING_JUMP},
            branch.mispredicted);
        if (!stays)
            sight(execution, (struct sighting){OUTSIDE, to.offset, to.binary, SIGHTING_JUMP},
                  branch.mispredicted);
        if (to.binary == next.binary && to.offset <= next.offset)
            sight(execution, (struct sighting){to.offset, next.offset, to.binary, SIGHTING_RUN},
                  false);
        next = from;
        execution->by_branches = true;
    }
}

// How well its samples tell which code ran, from 0 for not at all.
static int fitness(const struct recorded_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    return attr_samples_each(attr) || attr_state(attr) > STATE_RUNNING || event_is_dummy(event) ? 0
           : attr->branch_sample_type & PERF_SAMPLE_BRANCH_ANY                                  ? 4
           : attr_is_clock(attr) || attr_is_cycles(attr)                                        ? 3
           : attr->type != PERF_TYPE_SOFTWARE                                                   ? 2
                                                                                                : 1;
}

static bool is_fittest(const struct header *header, const struct recorded_event *event)
{
    vec_each (other, &header->events)
        if (fitness(*other) > fitness(event))
            return false;
    return fitness(event) > 0;
}

static struct error *add_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    struct execution_sink *reader = container_of(sink, struct execution_sink, sink);
    struct execution *execution = reader->execution;
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        const struct recorded_event *event = moment->sample.event;
        if (!execution->event && is_fittest(reader->stream->header, event))
            execution->event = xstrdup(event->name);
        if (!execution->event || !streq(execution->event, event->name))
            continue;
        execution->all_samples++;
        struct binary_place place = locate(reader, moment, moment->sample.ip);
        if (place.binary != NO_ID)
            execution->binaries.items[place.binary].samples++;
        sight(execution, (struct sighting){place.offset, 0, place.binary, SIGHTING_SAMPLE}, false);
        if (event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_ANY)
            add_branches(reader, moment);
    }
    return NULL;
}

struct error *execution_add(struct execution *execution, struct stream *stream,
                            const struct filter *filter)
{
    struct execution_sink reader = {{.records = add_samples}, execution, stream};
    struct error *error = stream_run(stream, filter, &reader.sink);
    map_deinit(&reader.binary_by_image);
    if (!error && !execution->all_samples && stream->quality.samples > stream->filtered_out)
        return error_remedy(error_new("%s has no samples of running code", stream->name),
                            "Record with the default event.");
    return error;
}

// ---- Counting instructions

static const struct seen_binary *choose_binary(const struct execution *execution)
{
    const struct seen_binary *busiest[2] = {0}; // program and library
    vec_each (binary, &execution->binaries) {
        const struct seen_binary **best = &busiest[is_library_path(binary->image->name)];
        if (binary->samples > (*best ? (*best)->samples : 0))
            *best = binary;
    }
    return busiest[0] ?: busiest[1];
}

static link_addr address_of(struct image *image, u64 offset)
{
    link_addr address;
    return offset != OUTSIDE && image_link_address(image, offset, &address) ? address : 0;
}

static struct counted_instruction *instruction_at(const struct counted_function *function,
                                                  link_addr address)
{
    size_t after = vec_upper_bound(&function->instructions, address, address);
    return after && address - function->symbol.start < function->symbol.size
               ? &function->instructions.items[after - 1]
               : NULL;
}

static struct error *decode_function(struct counted_function *function, struct image *image,
                                     struct decoder **decoder)
{
    struct symbol by_offset = function->symbol;
    file_offset start;
    if (!image_offset(image, by_offset.start, &start))
        return NULL;
    by_offset.start = start;
    scoped(code_deinit) struct code code = {0};
    TRY(code_read(&code, image, &by_offset));
    TRY(*decoder ? NULL : decoder_create(code.arch, false, decoder));
    bool starts_block = true;
    for (size_t at = 0; at < code.bytes.left;) {
        struct effects effects =
            decode_effects(*decoder, code.bytes.at + at, code.bytes.left - at, code.address + at);
        vec_push(&function->instructions,
                 (struct counted_instruction){code.address + at, effects.target, effects.flow,
                                              starts_block});
        starts_block = effects.traps || (effects.flow != FLOW_ONWARD && effects.flow != FLOW_CALL);
        at += effects.size;
    }
    vec_each (instruction, &function->instructions) {
        struct counted_instruction *target = instruction_at(function, instruction->target);
        if (target)
            target->starts_block = true;
    }
    return NULL;
}

// The function at an address, decoded when it is first met; or NULL if there is none.
static struct error *find_function(struct execution *execution, struct map *by_start,
                                   struct decoder **decoder, link_addr address,
                                   struct counted_function **function)
{
    const struct symbol *symbol = address ? image_symbol_at(execution->image, address) : NULL;
    *function = NULL;
    if (!symbol || symbol->nameless || symbol->size > FUNCTION_CODE_MAX)
        return NULL;
    u32 id = map_intern(by_start, symbol->start, execution->functions.count);
    if (id == execution->functions.count)
        TRY(decode_function(vec_push(&execution->functions, (struct counted_function){*symbol}),
                            execution->image, decoder));
    *function = &execution->functions.items[id];
    return NULL;
}

static void count_run(struct counted_function *function, link_addr from, link_addr to, u64 count)
{
    struct counted_instruction *first = instruction_at(function, from);
    struct counted_instruction *last = instruction_at(function, to);
    for (struct counted_instruction *each = first; first && last && each <= last; each++) {
        each->runs += count;
        each->falls_in += each == first ? 0 : count;
    }
}

static void estimate_runs(struct counted_function *function)
{
    struct counted_instruction *block = function->instructions.items;
    for (struct counted_instruction *end = block + function->instructions.count; block < end;) {
        u64 samples = 0, length = 0;
        do
            samples += block[length++].samples;
        while (block + length < end && !block[length].starts_block);
        for (u64 left = length; left; left--)
            block++->runs = (samples * ESTIMATE_SCALE + length - 1) / length;
    }
}

static struct error *count_sightings(struct execution *execution, u32 binary,
                                     struct decoder **decoder)
{
    scoped(map_deinit) struct map by_start = {0};
    for (u32 id = 0; id < execution->counts.count; id++) {
        const struct sighting *sighting = (const void *)interned(&execution->sightings, id);
        struct sighting_count seen = execution->counts.items[id];
        if (sighting->binary != binary)
            continue;
        link_addr from = address_of(execution->image, sighting->from);
        link_addr to = address_of(execution->image, sighting->to);
        struct counted_function *function;
        TRY(find_function(execution, &by_start, decoder, from, &function));
        if (sighting->kind == SIGHTING_JUMP)
            vec_push(&execution->jumps, (struct jump){from, to, seen.count, seen.mispredicted});
        else if (function && sighting->kind == SIGHTING_RUN)
            count_run(function, from, to, seen.count);
        else if (function && instruction_at(function, from))
            instruction_at(function, from)->samples += seen.count;
    }
    return NULL;
}

// A call that has returned went on to the next instruction. The functions must be in order.
static void count_return(struct execution *execution, const struct jump *jump)
{
    size_t after = vec_upper_bound(&execution->functions, symbol.start, jump->to);
    struct counted_function *function = after ? &execution->functions.items[after - 1] : NULL;
    struct counted_instruction *next = function ? instruction_at(function, jump->to) : NULL;
    if (!next || next == function->instructions.items || next[-1].flow != FLOW_CALL)
        return;
    const struct counted_instruction *origin = instruction_at(function, jump->from);
    if (!origin || origin->flow == FLOW_RETURN)
        next->falls_in += jump->count;
}

static int by_address(const void *left, const void *right)
{
    const struct counted_function *a = left, *b = right;
    return COMPARE(a->symbol.start, b->symbol.start);
}

static int by_origin(const void *left, const void *right)
{
    const struct jump *a = left, *b = right;
    return COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

struct error *execution_finish(struct execution *execution)
{
    const struct seen_binary *chosen = choose_binary(execution);
    if (!chosen)
        return error_remedy(error_new("no sample was taken in a program or a library"),
                            "'stethos report --sort dso' shows where they were.");
    execution->image = chosen->image;
    execution->samples = chosen->samples;
    vec_each (other, &execution->binaries)
        if (other != chosen && streq(other->image->key.path, chosen->image->key.path))
            execution->of_other_builds += other->samples;
    if (!image_binary(chosen->image))
        return error_remedy(
            error_new("cannot find the build of %s that was recorded", chosen->image->key.path),
            "Export where it was recorded, or name a directory with --symfs.");
    struct decoder *decoder = NULL;
    struct error *error = count_sightings(execution, chosen - execution->binaries.items, &decoder);
    decoder_destroy(decoder);
    vec_sort(&execution->functions, by_address);
    vec_sort(&execution->jumps, by_origin);
    vec_each (jump, &execution->jumps)
        count_return(execution, jump);
    vec_each (function, &execution->functions)
        if (!execution->by_branches)
            estimate_runs(function);
    return error;
}
