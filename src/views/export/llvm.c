// Writes the text of an LLVM sample profile. Each function has a count for each of its lines, and
// the same again, indented, for each call that was inlined into it:
//
//     main:1200:3
//      2: 400 parse:400
//      4.1: checksum:800
//       1: 800
//
// A line is given by its distance from the function's first, and then by its discriminator.
#include "views/escape.h"
#include "views/export/formats.h"

#define TOP NO_ID // the parent of a real function

// What one line of the text is about. Keys are compared as bytes.
struct count_key {
    const char *name; // interned; NULL for a source line
    u32 parent;
    u32 line, discriminator;
    enum {
        ENTRY_LINE,
        ENTRY_FUNCTION, // real or inlined
        ENTRY_CALLEE,   // its parent is a line
    } kind;
};

struct count_entry {
    struct count_key key;
    u64 count, entered;
    u32_vec children;
};

struct sample_profile {
    const struct execution *execution;
    struct interner names, keys;
    VEC(struct count_entry) entries; // each after its parent
    u32_vec functions;
    source_vec sources;
};

static void sample_profile_deinit(struct sample_profile *profile)
{
    interner_deinit(&profile->names);
    interner_deinit(&profile->keys);
    vec_each (entry, &profile->entries)
        vec_free(&entry->children);
    vec_free(&profile->entries);
    vec_free(&profile->functions);
    vec_free(&profile->sources);
}

static u32 find_entry(struct sample_profile *profile, struct count_key key)
{
    key.name = key.name ? intern_text(&profile->names, key.name) : NULL;
    u32 id = intern_bytes(&profile->keys, &key, sizeof key);
    if (id == profile->entries.count) {
        vec_push(&profile->entries, (struct count_entry){key});
        u32_vec *siblings =
            key.parent == TOP ? &profile->functions : &profile->entries.items[key.parent].children;
        vec_push(siblings, id);
    }
    return id;
}

// LLVM packs several numbers into a discriminator, each in 1, 7 or 14 bits. The first tells blocks
// apart, and the second says how many rounds of a loop this copy of the code does at once.
static u32 get_component(u32 *packed)
{
    u32 bits = *packed;
    *packed >>= bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
    return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

// The format has no quoting.
static bool can_be_written(const char *name)
{
    return name && *name && !strchr("0123456789#![", *name) && !strchr(name, ' ');
}

static void add_callee(struct sample_profile *profile, u32 line, link_addr address, u64 count)
{
    struct image *image = profile->execution->image;
    const struct symbol *symbol = address && count ? image_symbol_at(image, address) : NULL;
    const char *name = symbol && symbol->start == address ? image_debug_name(image, address) : NULL;
    if (can_be_written(name)) {
        u32 id = find_entry(profile, (struct count_key){name, line, .kind = ENTRY_CALLEE});
        profile->entries.items[id].count += count;
    }
}

// Where an indirect call went, only branch records know.
static void add_callees(struct sample_profile *profile, u32 line,
                        const struct counted_instruction *call)
{
    __auto_type jumps = &profile->execution->jumps;
    if (call->target) {
        add_callee(profile, line, call->target, call->runs);
        return;
    }
    for (size_t i = vec_upper_bound(jumps, from, call->address);
         i-- > 0 && jumps->items[i].from == call->address;)
        add_callee(profile, line, jumps->items[i].to, jumps->items[i].count);
}

// A line ran as often as the busiest of its instructions.
static void add_instruction(struct sample_profile *profile, u32 entry,
                            const struct counted_instruction *instruction)
{
    file_offset offset;
    source_vec *sources = &profile->sources;
    sources->count = 0;
    if (!image_offset(profile->execution->image, instruction->address, &offset))
        return;
    image_read_sources(profile->execution->image, offset, true, sources);
    u32 copies = 1;
    for (size_t i = sources->count; i-- > 0;) {
        const struct source *source = &sources->items[i];
        const char *inlined = i ? source[-1].function : NULL;
        if (!source->line || !source->start_line || (i && !can_be_written(inlined)))
            return;
        u32 packed = source->discriminator, discriminator = get_component(&packed);
        copies = get_component(&packed) ?: 1;
        entry = find_entry(
            profile, (struct count_key){inlined, entry, (u16)(source->line - source->start_line),
                                        discriminator, i ? ENTRY_FUNCTION : ENTRY_LINE});
    }
    u64 *count = &profile->entries.items[entry].count;
    *count = MAX(*count, instruction->runs * copies);
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_JUMP)
        add_callees(profile, entry, instruction);
}

static void add_function(struct sample_profile *profile, const struct counted_function *function)
{
    const char *name = image_debug_name(profile->execution->image, function->symbol.start);
    if (!can_be_written(name) || !function->instructions.count)
        return;
    u32 entry = find_entry(profile, (struct count_key){name, TOP, .kind = ENTRY_FUNCTION});
    if (!strstr(function->symbol.name, ".cold"))
        profile->entries.items[entry].entered += function->instructions.items[0].runs;
    vec_each (instruction, &function->instructions)
        add_instruction(profile, entry, instruction);
}

// Returns the total of all functions.
static u64 add_up(struct sample_profile *profile)
{
    u64 all = 0;
    for (size_t id = profile->entries.count; id-- > 0;) {
        const struct count_entry *entry = &profile->entries.items[id];
        u32 parent = entry->key.parent;
        if (entry->key.kind != ENTRY_CALLEE)
            *(parent == TOP ? &all : &profile->entries.items[parent].count) += entry->count;
    }
    return all;
}

// Lines come before inlined calls, each in the source's order. Ties go to the heavier.
static int by_place(const void *left, const void *right, void *context)
{
    const struct count_entry *entries = context;
    const struct count_entry *a = &entries[*(const u32 *)left], *b = &entries[*(const u32 *)right];
    int order = COMPARE(a->key.kind, b->key.kind) ?: COMPARE(a->key.line, b->key.line);
    order = order ?: COMPARE(a->key.discriminator, b->key.discriminator);
    return order ?: COMPARE(b->count, a->count) ?: COMPARE(a, b);
}

static void put_named(struct buffer *text, const struct count_entry *entry)
{
    put_char(text, ' ');
    put_printable(text, entry->key.name);
    put_format(text, ":%" PRIu64, entry->count);
}

// A line that never ran says so, which tells the compiler that it is cold.
static void put_body(struct output *out, struct count_entry *entries, struct count_entry *function,
                     int depth)
{
    vec_sort_with(&function->children, by_place, entries);
    vec_each (id, &function->children) {
        struct count_entry *entry = &entries[*id];
        if (entry->key.kind == ENTRY_FUNCTION && !entry->count)
            continue;
        put_repeated(&out->text, ' ', depth);
        put_format(&out->text, entry->key.discriminator ? "%u.%u:" : "%u:", entry->key.line,
                   entry->key.discriminator);
        if (entry->key.kind == ENTRY_FUNCTION) {
            put_named(&out->text, entry);
            put_char(&out->text, '\n');
            put_body(out, entries, entry, depth + 1);
            continue;
        }
        put_format(&out->text, " %" PRIu64, entry->count);
        vec_sort_with(&entry->children, by_place, entries);
        vec_each (callee, &entry->children)
            put_named(&out->text, &entries[*callee]);
        put_char(&out->text, '\n');
        output_drain(out);
    }
}

struct error *export_llvm(struct output *out, const struct execution *execution)
{
    scoped(sample_profile_deinit) struct sample_profile profile = {execution};
    vec_each (function, &execution->functions)
        add_function(&profile, function);
    if (!add_up(&profile))
        return error_remedy(
            error_new("the debug data of %s does not say where its functions start",
                      execution->image->name),
            "Build it with -g -fdebug-info-for-profiling, or rustc's -g, and record again.");
    struct count_entry *entries = profile.entries.items;
    vec_sort_with(&profile.functions, by_place, entries);
    vec_each (id, &profile.functions) {
        if (!entries[*id].count)
            continue;
        put_printable(&out->text, entries[*id].key.name);
        put_format(&out->text, ":%" PRIu64 ":%" PRIu64 "\n", entries[*id].count,
                   entries[*id].entered);
        put_body(out, entries, &entries[*id], 1);
    }
    return NULL;
}
