#include "profile/access.h"

#include "symbols/demangle.h"
#include "symbols/kernel/kernel.h"

enum {
    SEGMENTS_MAX = 8, // mappings from a binary's code to the end of its data
    STACK_GROWTH_MAX = 8 * MIB,
};

void access_namer_deinit(struct access_namer *namer)
{
    kallsyms_deinit(&namer->kernel_variables);
    map_deinit(&namer->shown_by_name);
    vec_free(&namer->shown);
}

u64 access_cost(const struct sample *sample)
{
    return sample->event->attr.type == PERF_TYPE_SOFTWARE ? sample->period : sample->weight ?: 1;
}

bool access_is(const struct sample *sample, unsigned operations)
{
    return sample->event->attr.type == PERF_TYPE_SOFTWARE ||
           (union perf_mem_data_src){sample->data_source}.mem_op & operations;
}

struct data_place {
    const char *variable, *object;
    u64 offset, region;
};

static const char *demangled(struct access_namer *namer, struct images *images, const char *name)
{
    u32 id = map_intern(&namer->shown_by_name, (uintptr_t)name, namer->shown.count);
    if (id == namer->shown.count) {
        autofree char *plain = demangle(name);
        vec_push(&namer->shown, intern_text(&images->strings, plain ?: name));
    }
    return namer->shown.items[id];
}

static bool is_code(const struct mapping *mapping)
{
    return mapping->executable && mapping->image->key.kind == IMAGE_FILE;
}

// A binary is moved as a whole, so where its code is says where its variables are. That finds those
// without a first value too, which lie in anonymous memory.
static const struct symbol *variable_near(const struct mapping *code, u64 address, u64 *offset)
{
    const struct binary *binary = image_binary(code->image);
    if (!binary)
        return NULL;
    vec_each (segment, &binary->segments) {
        if (!segment->executable)
            continue;
        u64 link_address = address - (code->bias + segment->offset) + segment->link_address;
        const struct symbol *symbol = image_symbol_at(code->image, link_address);
        *offset = symbol ? link_address - symbol->start : 0;
        return symbol;
    }
    return NULL;
}

// The code of the binary that a mapping may be a part of, or NULL.
static const struct mapping *code_beside(const struct space *space, const struct mapping *mapping)
{
    const struct mapping *first = space->mappings.items, *last = vec_last(&space->mappings);
    bool is_file = mapping->image->key.kind == IMAGE_FILE;
    if (is_file && mapping < last && is_code(mapping + 1) &&
        streq(mapping[1].image->key.path, mapping->image->key.path))
        return mapping + 1;
    for (ptrdiff_t back = 0; back <= MIN(mapping - first, SEGMENTS_MAX); back++)
        if (is_code(mapping - back))
            return mapping - back;
    return NULL;
}

// A fault that makes the stack grow is recorded before the growth is.
static const struct mapping *stack_above(const struct space *space, u64 address)
{
    size_t next = vec_upper_bound(&space->mappings, start, address);
    const struct mapping *above =
        next < space->mappings.count ? &space->mappings.items[next] : NULL;
    return above && above->start - address <= STACK_GROWTH_MAX &&
                   streq(above->image->key.path, "[stack]")
               ? above
               : NULL;
}

static struct data_place place_in_process(struct access_namer *namer, struct stream *stream,
                                          struct space *space, u64 address)
{
    const struct mapping *mapping = space_find(space, address) ?: stack_above(space, address);
    if (!mapping)
        return (struct data_place){.object = "[unknown]"};
    bool moves =
        streq(mapping->image->key.path, "[stack]") || streq(mapping->image->key.path, "[heap]");
    struct data_place place = {.object = mapping->image->name,
                               .region = moves ? 0 : mapping->start};
    const struct mapping *code = code_beside(space, mapping);
    const struct symbol *symbol = code ? variable_near(code, address, &place.offset) : NULL;
    if (!symbol)
        return place;
    const char *name = stream->frames.detail.mangled
                           ? symbol->name
                           : demangled(namer, &stream->images, symbol->name);
    return (struct data_place){name, code->image->name, place.offset};
}

static struct data_place place_in_kernel(struct access_namer *namer, struct stream *stream,
                                         u64 address)
{
    autofree char *name = kernel_name_variable(&stream->images, &namer->kernel_variables, address);
    const struct mapping *mapping = space_find(&stream->tasks.kernel, address);
    if (!name)
        return (struct data_place){.object = mapping ? mapping->image->name : "[unknown]"};
    char *plus = strchr(name, '+');
    u64 offset = plus ? strtoull(plus, NULL, 16) : 0;
    *strchrnul(name, '+') = '\0';
    return (struct data_place){intern_text(&stream->images.strings, name),
                               (mapping ? mapping->image : stream->images.kernel)->name, offset};
}

struct access access_of(struct access_namer *namer, struct stream *stream,
                        const struct moment *moment, unsigned parts)
{
    const struct sample *sample = &moment->sample;
    struct data_place place = {0};
    if (parts & (ACCESS_ADDRESS | ACCESS_OBJECT | ACCESS_REGION))
        place =
            sample->address > INT64_MAX
                ? place_in_kernel(namer, stream, sample->address)
                : place_in_process(namer, stream, &moment->thread->process->space, sample->address);
    bool in_kernel = sample_cpumode(sample) == PERF_RECORD_MISC_KERNEL;
    return (struct access){
        .source = parts & ACCESS_SOURCE ? sample->data_source : 0,
        .weight = parts & ACCESS_WEIGHT ? sample->weight : 0,
        .address = parts & ACCESS_ADDRESS ? sample->address : 0,
        .physical = parts & ACCESS_PHYSICAL ? sample->physical_address : 0,
        .page_size = parts & ACCESS_PAGE_SIZE ? sample->data_page_size : 0,
        .variable = parts & (ACCESS_ADDRESS | ACCESS_REGION) ? place.variable : NULL,
        .offset = parts & ACCESS_ADDRESS ? place.offset : 0,
        .region = parts & ACCESS_REGION ? place.region : 0,
        .object = parts & (ACCESS_OBJECT | ACCESS_REGION) ? place.object : NULL,
        .instruction_latency = parts & ACCESS_LATENCIES ? sample->instruction_latency : 0,
        .retire_latency = parts & ACCESS_LATENCIES ? sample->retire_latency : 0,
        .level = in_kernel && parts & (ACCESS_ADDRESS | ACCESS_PHYSICAL) ? 'k' : '.',
    };
}
