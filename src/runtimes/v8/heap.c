#include "runtimes/v8/heap.h"

#include "base/slice.h"
#include "symbols/language.h"

#include <ctype.h>
#include <unistr.h>

enum {
    BYTES_MAX = 16 * MIB,  // of bytecode, or of a table of positions
    SOURCE_MAX = 24 * MIB, // characters
    SOURCE_PIECE = 32 * KIB,
    STRING_DEPTH_MAX = 64,

    // The bits of a string's type.
    STRING_TYPES = 128,
    STRING_SHAPE = 7,
    STRING_IS_FLAT = 0,
    STRING_IS_PAIR = 1,
    STRING_IS_EXTERNAL = 2,
    STRING_IS_SLICE = 3,
    STRING_IS_ALIAS = 5,
    STRING_IS_LATIN1 = 8,
    STRING_IS_UNCACHED = 16,

    // The flags of a scope. Only that of a function has both.
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

u64 v8_peek(struct v8_heap *heap, u64 object, i64 offset)
{
    u64 word;
    return v8_is_pointer(object) && remote_read_some(heap->memory, v8_field_address(object, offset),
                                                     &word, sizeof word) == sizeof word
               ? word
               : 0;
}

// The types that we ask about have their maps in read-only space, where nothing moves.
int v8_map_type(struct v8_heap *heap, u64 map)
{
    u32 type = map_get(&heap->types, map);
    if (likely(type != NO_ID))
        return (int)type;
    u64 meta_map = v8_peek(heap, map, 0);
    if (!v8_is_pointer(meta_map) || v8_peek(heap, meta_map, 0) != meta_map)
        return -1;
    u64 word = v8_peek(heap, map, MAP_TYPE);
    if (!word)
        return -1;
    map_set(&heap->types, map, (u16)word);
    heap->footprint += 4 * sizeof(struct map_slot);
    return (u16)word;
}

int v8_type(struct v8_heap *heap, u64 object)
{
    return v8_map_type(heap, v8_peek(heap, object, 0));
}

static u32 array_length(struct v8_heap *heap, u64 array, u32 limit)
{
    u64 length = v8_field(heap, array, ARRAY_LENGTH);
    return v8_expect(heap, v8_is_integer(length) && (u32)v8_integer(length) <= limit)
               ? v8_integer(length)
               : 0;
}

u64 v8_item(struct v8_heap *heap, u64 array, u64 index)
{
    if (!v8_expect(heap, index < array_length(heap, array, INT32_MAX)))
        return 0;
    u64 item = v8_field(heap, array, (i64)(ARRAY_ITEMS + index * sizeof(u64)));
    return item & 1 ? item & ~(u64)WEAK_TAG : item;
}

struct bytes v8_read_bytes(struct v8_heap *heap, u64 array, int data, struct buffer *storage)
{
    u32 size = array_length(heap, array, BYTES_MAX);
    char *to = buffer_reserve(storage, size);
    return bytes_of(
        to, size && remote_read(heap->memory, v8_field_address(array, data), to, size) ? size : 0);
}

// ---- Strings

static bool is_string(int type)
{
    return type >= 0 && type < STRING_TYPES;
}

static u32 string_length(struct v8_heap *heap, u64 string)
{
    return is_string(v8_type(heap, string))
               ? remote_u32(heap->memory, v8_field_address(string, STRING_LENGTH))
               : 0;
}

static bool read_characters(struct v8_heap *heap, u64 address, int type, u32 start, u32 count,
                            u16 *to)
{
    if (!(type & STRING_IS_LATIN1))
        return remote_read_some(heap->memory, address + start * sizeof *to, to,
                                count * sizeof *to) == count * sizeof *to;
    u8 *narrow = (u8 *)to + count;
    if (remote_read_some(heap->memory, address + start, narrow, count) != count)
        return false;
    for (u32 i = 0; i < count; i++)
        to[i] = narrow[i];
    return true;
}

// Copies part of a string as UTF-16. `hops` is how many more pointers it may follow.
static bool read_string(struct v8_heap *heap, u64 string, u32 start, u32 count, u16 *to, int *hops)
{
    int type = v8_type(heap, string);
    if (!is_string(type) || --*hops < 0)
        return false;
    u64 inner = v8_peek(heap, string, STRING_INNER);
    switch (type & STRING_SHAPE) {
    case STRING_IS_FLAT:
        return read_characters(heap, v8_field_address(string, STRING_CHARACTERS), type, start,
                               count, to);
    case STRING_IS_EXTERNAL:
        return !(type & STRING_IS_UNCACHED) &&
               read_characters(heap, v8_peek(heap, string, STRING_EXTERNAL_DATA), type, start,
                               count, to);
    case STRING_IS_SLICE:
        start += v8_integer(v8_peek(heap, string, STRING_SLICE_START));
        return read_string(heap, inner, start, count, to, hops);
    case STRING_IS_ALIAS:
        return read_string(heap, inner, start, count, to, hops);
    case STRING_IS_PAIR: {
        u32 middle = string_length(heap, inner);
        u32 first = start < middle ? MIN(count, middle - start) : 0;
        return (!first || read_string(heap, inner, start, first, to, hops)) &&
               (first == count ||
                read_string(heap, v8_peek(heap, string, STRING_SECOND), start + first - middle,
                            count - first, to + first, hops));
    }
    default:
        return false;
    }
}

// Appends a name in UTF-8. Anything but a string counts as an empty one.
static void put_name(struct v8_heap *heap, u64 string, struct buffer *out)
{
    u16 units[LANGUAGE_NAME_MAX];
    u32 count = string_length(heap, string);
    count = MIN(count, ARRAY_SIZE(units));
    int hops = STRING_DEPTH_MAX;
    if (!count || !v8_expect(heap, read_string(heap, string, 0, count, units, &hops)))
        return;
    for (u32 i = 0; i < count;) {
        ucs4_t character;
        i += u16_mbtouc(&character, units + i, count - i);
        out->size += u8_uctomb((u8 *)buffer_reserve(out, 4), character ?: ' ', 4);
    }
}

static const char *keep_name(struct v8_heap *heap, struct buffer *name)
{
    size_t known = heap->names.entries.count;
    const char *kept = intern_text(&heap->names, buffer_string(name));
    if (heap->names.entries.count > known)
        heap->footprint += name->size + 4 * sizeof(struct interned);
    return kept;
}

// ---- Scripts

// A module is named by a URL, which is a path in disguise or else holds the whole of its source.
static const char *read_file_name(struct v8_heap *heap, u64 script)
{
    autobuffer struct buffer url = {0}, path = {0};
    put_name(heap, v8_field(heap, script, SCRIPT_NAME), &url);
    if (!url.size)
        put_name(heap, v8_field(heap, script, SCRIPT_SOURCE_URL), &url);
    const char *at = buffer_string(&url);
    if (starts_with(at, "data:"))
        return "data:";
    if (!starts_with(at, "file:///"))
        return *at ? keep_name(heap, &url) : NULL;
    for (at += strlen("file://"); *at && *at != '?' && *at != '#'; at++) {
        bool is_escape = *at == '%' && isxdigit((u8)at[1]) && isxdigit((u8)at[2]);
        put_char(&path, (char)(is_escape ? slice_hex((struct slice){at + 1, at + 3}) : (u8)*at));
        at += is_escape ? 2 : 0;
    }
    return keep_name(heap, &path);
}

// V8 finds the ends of lines only when it needs them itself, so we go by the source.
static bool read_lines(struct v8_heap *heap, u64 source, u32_vec *starts)
{
    u32 length = string_length(heap, source);
    if (!length || length > SOURCE_MAX)
        return false;
    autofree u16 *piece = xcalloc(SOURCE_PIECE, sizeof *piece);
    u16 previous = 0;
    for (u32 start = 0; start < length; start += SOURCE_PIECE) {
        u32 count = MIN(length - start, SOURCE_PIECE);
        int hops = STRING_DEPTH_MAX;
        if (!read_string(heap, source, start, count, piece, &hops))
            return false;
        for (u32 i = 0; i < count; previous = piece[i++]) {
            u16 c = piece[i];
            if (likely(c > '\r' && c < 0x2028))
                continue;
            if (c == '\n' && previous == '\r')
                ++*vec_last(starts);
            else if (c == '\n' || c == '\r' || c == 0x2028 || c == 0x2029)
                vec_push(starts, start + i + 1);
        }
    }
    return true;
}

u32 v8_line_at(const struct v8_script *script, u32 position)
{
    size_t low = 0, high = script->line_starts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (script->line_starts.items[middle] <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return script->has_source ? script->first_line + (u32)low : 0;
}

static const struct v8_script *read_script(struct v8_heap *heap, u64 address)
{
    u64 id = v8_field(heap, address, SCRIPT_ID);
    u32 index = map_get(&heap->script_at, address);
    if (index != NO_ID && heap->scripts.items[index]->id == id)
        return heap->scripts.items[index];

    struct v8_script script = {address, id, read_file_name(heap, address)};
    script.first_line = (u32)v8_integer(v8_field(heap, address, SCRIPT_FIRST_LINE)) + 1;
    u64 source = v8_field(heap, address, SCRIPT_SOURCE);
    script.has_source = read_lines(heap, source, &script.line_starts);
    if (!v8_expect(heap, v8_field(heap, address, SCRIPT_SOURCE) == source &&
                             v8_field(heap, address, SCRIPT_ID) == id)) {
        vec_free(&script.line_starts);
        return NULL;
    }
    heap->footprint += 2 * sizeof script + script.line_starts.capacity * sizeof(u32);
    map_set(&heap->script_at, address, heap->scripts.count);
    return *vec_push(&heap->scripts, xmemdup(&script, sizeof script));
}

// ---- Functions

static u64 if_type(struct v8_heap *heap, u64 object, int type)
{
    return v8_type(heap, object) == type ? object : 0;
}

// A closure that has just been moved has lost its map to a forwarding address, but not this field.
u64 v8_closure_shared(struct v8_heap *heap, u64 closure)
{
    return if_type(heap, v8_peek(heap, closure, heap->layout->function_shared),
                   heap->layout->shared_type);
}

u64 v8_shared_script(struct v8_heap *heap, u64 shared)
{
    u64 script = v8_peek(heap, shared, heap->layout->shared_script);
    int type = v8_type(heap, script);
    if (type == heap->layout->debug_info_type)
        return if_type(heap, v8_peek(heap, script, DEBUG_INFO_SCRIPT), heap->layout->script_type);
    return type == heap->layout->script_type ? script : 0;
}

u64 v8_shared_bytecode(struct v8_heap *heap, u64 shared)
{
    const struct v8_layout *layout = heap->layout;
    u64 data = v8_peek(heap, if_type(heap, shared, layout->shared_type), SHARED_DATA);
    int type = v8_type(heap, data);
    if (type == layout->code_type)
        type = v8_type(heap, data = v8_peek(heap, data, layout->code_data));
    if (type == layout->interpreter_data_type)
        type = v8_type(heap, data = v8_peek(heap, data, WRAPPER_CONTENTS));
    return type == layout->bytecode_type ? data : 0;
}

// After its fixed part, a scope has the names of its locals or a table of them, a word for each
// local, the function's name and slot, its inferred name, and in old versions its position.
static void read_scope(struct v8_heap *heap, u64 scope, struct v8_function *function)
{
    bool is_new = heap->layout->scope_starts_with_positions;
    u64 flags = v8_field(heap, scope, SCOPE_FLAGS) >> (is_new ? 0 : 32);
    function->name = "(top level)";
    if (!(flags & SCOPE_HAS_NAME) || !(flags & SCOPE_HAS_INFERRED_NAME))
        return;
    i64 locals = (u32)v8_integer(v8_field(heap, scope, SCOPE_LOCAL_COUNT)), word = sizeof(u64);
    i64 names = SCOPE_REST + word * (is_new ? 2 : 0) +
                word * (locals + (locals <= SCOPE_INLINE_LOCALS_MAX ? locals : 1));
    u64 own_name = v8_field(heap, scope, names);
    u64 start = v8_field(heap, scope, is_new ? SCOPE_REST : names + 3 * word);
    v8_expect(heap, v8_is_integer(start) && (!own_name || is_string(v8_type(heap, own_name))));
    function->start = v8_integer(start);

    autobuffer struct buffer name = {0};
    put_name(heap, own_name, &name);
    if (!name.size)
        put_name(heap, v8_field(heap, scope, names + 2 * word), &name);
    function->name = name.size ? keep_name(heap, &name) : "(anonymous)";
}

bool v8_read_function(struct v8_heap *heap, u64 shared, struct v8_function *function)
{
    const struct v8_layout *layout = heap->layout;
    u64 script = v8_shared_script(heap, if_type(heap, shared, layout->shared_type));
    u64 scope = if_type(heap, v8_peek(heap, shared, layout->shared_scope), layout->scope_type);
    if (!v8_expect(heap, script && scope))
        return false;
    *function = (struct v8_function){.script = read_script(heap, script)};
    read_scope(heap, scope, function);
    if (!v8_expect(heap, function->script && v8_peek(heap, shared, layout->shared_scope) == scope))
        return false;
    function->first_line = v8_line_at(function->script, function->start);
    return true;
}

void v8_heap_forget(struct v8_heap *heap)
{
    vec_each (script, &heap->scripts) {
        vec_free(&(*script)->line_starts);
        free(*script);
    }
    vec_free(&heap->scripts);
    map_deinit(&heap->types);
    map_deinit(&heap->script_at);
    interner_deinit(&heap->names);
    *heap = (struct v8_heap){heap->layout, heap->memory};
}
