#include "runtimes/v8/code.h"

#include "base/clock.h"

enum {
    PAGE = 4 * KIB,
    STREAM_ALIGNMENT = 16,
    STREAM_HEADER_MAX = 128,
    CODE_MAX = 2 * MIB,
    INLININGS_MAX = 4096,
    PREFIX_BYTECODES = 4, // wide and extra wide, and the same for breakpoints
};

// How long before a sample code must have been in its place, to be believed once it has gone.
static const u64 RECENTLY = SECOND;

static size_t code_footprint(const struct v8_code *code)
{
    return sizeof *code + code->functions.capacity * sizeof(struct v8_function) +
           (code->places.capacity + code->calls.capacity) * sizeof(struct v8_place);
}

static void code_destroy(struct v8_code *code)
{
    vec_free(&code->functions);
    vec_free(&code->places);
    vec_free(&code->calls);
    free(code);
}

static void drop(struct v8_codes *codes, struct v8_code *code)
{
    codes->heap.footprint -= code_footprint(code);
    code_destroy(code);
}

// ---- Witnesses

static u64 witness(struct v8_heap *heap, struct v8_code *code, u64 object, i64 offset)
{
    u64 value = v8_field(heap, object, offset);
    code->witnesses[code->witness_count++] =
        (struct v8_witness){v8_field_address(object, offset), value};
    return value;
}

static bool witnesses_hold(struct v8_codes *codes, struct v8_code *code)
{
    struct remote_memory *memory = codes->heap.memory;
    for (u32 i = 0; i < code->witness_count && !memory->failed; i++)
        v8_expect(&codes->heap,
                  remote_u64(memory, code->witnesses[i].address) == code->witnesses[i].value);
    if (memory->failed)
        return false;
    code->round = codes->round;
    code->checked_at = codes->now;
    return true;
}

static bool is_still_there(struct v8_codes *codes, struct v8_code *code)
{
    struct remote_memory *memory = codes->heap.memory;
    memory->failed = false;
    if (!code)
        return false;
    if (code->round == codes->round || code->checked_at > codes->sample_time)
        return true;
    code->closure = 0;
    return witnesses_hold(codes, code);
}

// For code that has gone, with nothing in its place. Other code would have needed one collection to
// come and another to go, so this is what the sample ran.
static struct v8_code *if_recent(const struct v8_codes *codes, struct v8_code *code)
{
    return code && codes->is_calm && code->checked_at + RECENTLY >= codes->sample_time ? code
                                                                                       : NULL;
}

// Ends the reading of some code, which must not have changed meanwhile.
static struct v8_code *finish(struct v8_codes *codes, struct v8_code *code)
{
    if (!witnesses_hold(codes, code)) {
        code_destroy(code);
        return NULL;
    }
    code->known_since = UINT64_MAX;
    codes->heap.footprint += code_footprint(code);
    return code;
}

// ---- Positions

static i64 get_signed(struct bytes *bytes)
{
    u64 zigzag = get_varint(bytes);
    return (i64)(zigzag >> 1 ^ -(zigzag & 1));
}

// A position holds one more than its offset in the source, and one more than the number of the
// inlined call that it lies in. `callees` has the function of each such call.
static struct v8_place place_of(struct v8_heap *heap, const struct v8_code *code,
                                const u32_vec *callees, u64 position)
{
    u32 source = position >> 1 & 0x3fffffff, call = (u32)(position >> 31 & 0xffff) - 1;
    struct v8_place place = {.caller = NO_ID, .frame = NO_ID};
    if (call != NO_ID && v8_expect(heap, call < callees->count)) {
        place.caller = call;
        place.function = callees->items[call];
    }
    if (source)
        place.line = v8_line_at(code->functions.items[place.function].script, source - 1);
    return place;
}

static void add_place(v8_place_vec *places, struct v8_place place, u32 offset)
{
    if (places->count && vec_last(places)->offset == offset)
        places->count--;
    if (places->count && vec_last(places)->line == place.line &&
        vec_last(places)->caller == place.caller)
        return;
    place.offset = offset;
    vec_push(places, place);
}

// Each entry has the distance from the one before, mixed with flags, and the change of position.
static void read_places(struct v8_heap *heap, struct v8_code *code, const u32_vec *callees,
                        u64 array)
{
    autobuffer struct buffer storage = {0};
    struct bytes table =
        array ? v8_read_bytes(heap, array, ARRAY_ITEMS, &storage) : (struct bytes){0};
    u32 first_line = table.left ? code->functions.items[0].first_line : 0;
    add_place(&code->places, (struct v8_place){0, first_line, 0, NO_ID, NO_ID}, 0);
    for (u64 after = 0, position = 0; table.left && !heap->memory->failed;) {
        after += get_varint(&table) >> (heap->layout->positions_have_two_flags ? 2 : 1);
        position += get_signed(&table);
        bool is_javascript = !(position & 1);
        if (v8_expect(heap, !table.overrun && after <= code->size + 1) && is_javascript)
            add_place(&code->places, place_of(heap, code, callees, position),
                      after ? after - 1 : 0);
    }
}

static void end_places(struct v8_code *code)
{
    add_place(&code->places, (struct v8_place){0, 0, 0, NO_ID, NO_ID}, code->size);
}

struct v8_place *v8_place_at(struct v8_code *code, u64 offset)
{
    return &code->places.items[vec_upper_bound(&code->places, offset, offset) - 1];
}

static bool add_function(struct v8_heap *heap, struct v8_code *code, u64 shared)
{
    struct v8_function function;
    return v8_read_function(heap, shared, &function) && vec_push(&code->functions, function);
}

static bool add_own_function(struct v8_heap *heap, struct v8_code *code, u64 shared)
{
    witness(heap, code, code->shared = shared, heap->layout->shared_scope);
    if (!add_function(heap, code, shared))
        return false;
    const struct v8_script *script = code->functions.items[0].script;
    return v8_expect(heap, witness(heap, code, script->address, SCRIPT_ID) == script->id);
}

// ---- Bytecode

// Until V8 has wanted the positions of a function from a snapshot or a cache, it has none.
static void read_bytecode_places(struct v8_heap *heap, struct v8_code *code, u64 table)
{
    bool has_table = v8_type(heap, table) == heap->layout->table_type;
    read_places(heap, code, &(u32_vec){0}, has_table ? table : 0);
}

static struct v8_code *read_bytecode(struct v8_codes *codes, u64 bytecode, u64 shared)
{
    struct v8_heap *heap = &codes->heap;
    heap->memory->failed = false;
    struct v8_code *code = xcalloc(1, sizeof *code);
    code->kind = V8_BYTECODE;
    code->start = bytecode;
    code->size = (u32)v8_integer(witness(heap, code, bytecode, ARRAY_LENGTH));
    u64 table = witness(heap, code, bytecode, heap->layout->bytecode_positions);
    witness(heap, code, bytecode, 0);
    witness(heap, code, shared, SHARED_DATA);
    if (v8_expect(heap, v8_shared_bytecode(heap, shared) == bytecode) &&
        add_own_function(heap, code, shared)) {
        read_bytecode_places(heap, code, table);
        end_places(code);
    }
    return finish(codes, code);
}

static u64 if_owner(struct v8_heap *heap, u64 shared, u64 bytecode)
{
    return shared && v8_shared_bytecode(heap, shared) == bytecode ? shared : 0;
}

static u64 owner_by_feedback(struct v8_heap *heap, u64 bytecode, const u64 feedback[2])
{
    u64 shared = 0;
    for (int i = 0; i < 2 && !shared; i++)
        if (v8_is_pointer(feedback[i]))
            shared = if_owner(heap, v8_field(heap, feedback[i], FEEDBACK_SHARED), bytecode);
    return shared;
}

struct v8_code *v8_bytecode_at(struct v8_codes *codes, u64 bytecode, u64 closure,
                               const u64 feedback[2])
{
    struct v8_heap *heap = &codes->heap;
    u32 index = map_get(&codes->bytecode_at, bytecode);
    struct v8_code *known = index != NO_ID ? codes->bytecodes.items[index] : NULL;
    bool is_there = is_still_there(codes, known);
    if (is_there && known->closure == closure)
        return known;

    // Dead objects keep their contents for a while, so a live closure outranks the witnesses.
    u64 shared = v8_closure_shared(heap, closure);
    if (is_there && shared == known->shared) {
        known->closure = closure;
        return known;
    }
    shared = if_owner(heap, shared, bytecode) ?: owner_by_feedback(heap, bytecode, feedback);
    if (is_there && (!shared || shared == known->shared))
        return known;
    if (!shared && known)
        shared = if_owner(heap, known->shared, bytecode);
    if (!shared && v8_type(heap, bytecode) != heap->layout->bytecode_type)
        return if_recent(codes, known);
    shared = shared ?: v8_find_owner(&codes->owners, heap, codes->script_list, bytecode);
    struct v8_code *code = shared ? read_bytecode(codes, bytecode, shared) : NULL;
    if (!code)
        return NULL;
    if (known) {
        drop(codes, known);
        return codes->bytecodes.items[index] = code;
    }
    map_set(&codes->bytecode_at, bytecode, codes->bytecodes.count);
    return *vec_push(&codes->bytecodes, code);
}

// ---- Compiled code

static u32 bytecode_size(const struct v8_layout *layout, struct bytes at)
{
    u32 first = get_u8(&at);
    bool has_prefix = first < PREFIX_BYTECODES;
    u32 scale = has_prefix ? 1 + first % 2 : 0, bytecode = has_prefix ? get_u8(&at) : first;
    return bytecode < layout->bytecode_count
               ? has_prefix + layout->bytecode_sizes[scale * layout->bytecode_count + bytecode]
               : 0;
}

// Its table has the size of the prologue, and then of the instructions for each bytecode.
static void read_baseline_places(struct v8_heap *heap, struct v8_code *code, struct v8_code *source,
                                 struct bytes sizes)
{
    const struct v8_layout *layout = heap->layout;
    autobuffer struct buffer storage = {0};
    struct bytes bytecodes = v8_read_bytes(heap, source->start, layout->bytecode_data, &storage);
    u64 offset = code->prologue;
    for (size_t total = bytecodes.left; bytecodes.left && sizes.left && offset < code->size;) {
        struct v8_place place = *v8_place_at(source, total - bytecodes.left);
        place.frame = NO_ID;
        add_place(&code->places, place, offset);
        offset += (u32)get_varint(&sizes);
        get_bytes(&bytecodes, bytecode_size(layout, bytecodes) ?: UINT64_MAX);
    }
    v8_expect(heap, !bytecodes.overrun);
}

// Baseline code leads only to its bytecode, so the function is left for a frame to supply.
static void read_baseline(struct v8_heap *heap, struct v8_code *code, u64 data, u64 table)
{
    bool is_wrapped = v8_type(heap, data) == heap->layout->interpreter_data_type;
    code->bytecode = is_wrapped ? v8_field(heap, data, WRAPPER_CONTENTS) : data;
    code->table = table;
    autobuffer struct buffer storage = {0};
    struct bytes sizes = v8_read_bytes(heap, table, ARRAY_ITEMS, &storage);
    code->prologue = get_varint(&sizes);
    v8_expect(heap, v8_type(heap, code->bytecode) == heap->layout->bytecode_type);
}

bool v8_complete_baseline(struct v8_codes *codes, struct v8_code *code, struct v8_code *source)
{
    struct v8_heap *heap = &codes->heap;
    heap->memory->failed = false;
    heap->footprint -= code_footprint(code);
    const struct v8_function *function = &source->functions.items[0];
    code->places.count = code->functions.count = 0;
    add_place(&code->places, (struct v8_place){0, function->first_line, 0, NO_ID, NO_ID}, 0);
    if (heap->layout->bytecode_count) {
        autobuffer struct buffer storage = {0};
        struct bytes sizes = v8_read_bytes(heap, code->table, ARRAY_ITEMS, &storage);
        get_varint(&sizes);
        read_baseline_places(heap, code, source, sizes);
    } else {
        code->places.items[0].line = 0;
    }
    end_places(code);
    bool is_complete = witnesses_hold(codes, code);
    if (is_complete) {
        code->shared = source->shared;
        vec_push(&code->functions, *function);
    }
    heap->footprint += code_footprint(code);
    return is_complete;
}

// The first literals are the inlined functions, and each inlined call names one of them.
static void read_calls(struct v8_heap *heap, struct v8_code *code, u64 data, u32_vec *callees)
{
    const struct v8_layout *layout = heap->layout;
    autobuffer struct buffer storage = {0};
    struct bytes calls =
        v8_read_bytes(heap, v8_item(heap, data, layout->deopt_inlinings), ARRAY_ITEMS, &storage);
    u64 literals = calls.left ? v8_item(heap, data, layout->deopt_literals) : 0;
    while (calls.left && v8_expect(heap, callees->count < INLININGS_MAX)) {
        vec_push(&code->calls, place_of(heap, code, callees, get_u64(&calls)));
        u32 function = (u32)get_u64(&calls) + 1;
        while (v8_expect(heap, function <= INLININGS_MAX) && code->functions.count <= function)
            add_function(heap, code, v8_item(heap, literals, code->functions.count - 1));
        vec_push(callees, function);
    }
}

static void read_optimised(struct v8_heap *heap, struct v8_code *code, u64 data, u64 table)
{
    const struct v8_layout *layout = heap->layout;
    witness(heap, code, data, ARRAY_ITEMS + layout->deopt_id * (i64)sizeof(u64));
    u64 shared = v8_item(heap, data, layout->deopt_shared);
    if (v8_type(heap, shared) != layout->shared_type)
        shared = v8_field(heap, shared, WRAPPER_CONTENTS);
    if (!add_own_function(heap, code, shared))
        return;
    autovec u32_vec callees = {0};
    read_calls(heap, code, data, &callees);
    read_places(heap, code, &callees, table);
    end_places(code);
}

static enum v8_code_kind kind_of(const struct v8_layout *layout, int kind)
{
    return kind > layout->baseline_kind    ? V8_OPTIMISED
           : kind == layout->baseline_kind ? V8_BASELINE
           : kind == layout->regexp_kind   ? V8_REGEXP
                                           : V8_STUB;
}

// An InstructionStream holds the instructions, and a Code object describes them.
static struct v8_code *read_compiled(struct v8_codes *codes, u64 stream, u64 address)
{
    struct v8_heap *heap = &codes->heap;
    const struct v8_layout *layout = heap->layout;
    heap->memory->failed = false;
    struct v8_code *code = xcalloc(1, sizeof *code);
    witness(heap, code, stream, 0); // all that changes at first when it is moved
    u64 object = witness(heap, code, stream, STREAM_CODE);
    u64 data = witness(heap, code, object, layout->code_data);
    code->start = v8_field(heap, object, CODE_START);
    code->size = (u32)v8_field(heap, object, layout->code_size);
    code->kind =
        kind_of(layout, (int)(v8_field(heap, object, layout->code_flags) & CODE_KIND_MASK));
    v8_expect(heap, v8_type(heap, object) == layout->code_type &&
                        v8_field(heap, object, CODE_STREAM) == stream &&
                        code->start - stream < STREAM_HEADER_MAX &&
                        address - code->start < code->size);
    if (!heap->memory->failed && code->kind == V8_BASELINE) {
        witness(heap, code, object, CODE_STREAM);
        read_baseline(heap, code, data, witness(heap, code, object, layout->code_positions));
    } else if (!heap->memory->failed && code->kind == V8_OPTIMISED) {
        read_optimised(heap, code, data, v8_field(heap, object, layout->code_positions));
    }
    return finish(codes, code);
}

// The nearest InstructionStream that begins before an address, or 0.
static u64 find_stream(struct v8_codes *codes, u64 address)
{
    struct v8_heap *heap = &codes->heap;
    if (codes->bare_round != codes->round)
        map_clear(&codes->bare_pages);
    codes->bare_round = codes->round;
    u64 own_page = address & -(u64)PAGE;
    for (u64 page = own_page; own_page - page < CODE_MAX; page -= PAGE) {
        u8 bytes[PAGE];
        if ((page != own_page && map_get(&codes->bare_pages, page + PAGE) != NO_ID) ||
            remote_read_some(heap->memory, page, bytes, PAGE) != PAGE)
            return 0;
        for (size_t at = ALIGN_UP(MIN(address - page, PAGE), STREAM_ALIGNMENT); at > 0;) {
            u64 map = load_u64(bytes + (at -= STREAM_ALIGNMENT));
            if (v8_is_pointer(map) && v8_map_type(heap, map) == heap->layout->stream_type)
                return page + at + 1;
        }
    }
    map_set(&codes->bare_pages, own_page, 0);
    return 0;
}

static void add_compiled(struct v8_codes *codes, struct v8_code *code)
{
    vec_reserve(&codes->compiled, codes->compiled.count + 1);
    struct v8_range *ranges = codes->compiled.items;
    size_t end = vec_upper_bound(&codes->compiled, start, code->start + code->size - 1), at = end;
    for (; at > 0 && ranges[at - 1].start + ranges[at - 1].code->size > code->start; at--)
        drop(codes, ranges[at - 1].code);
    memmove(ranges + at + 1, ranges + end, (codes->compiled.count - end) * sizeof *ranges);
    ranges[at] = (struct v8_range){code->start, code};
    codes->compiled.count = codes->compiled.count + 1 - (end - at);
}

struct v8_code *v8_compiled_at(struct v8_codes *codes, u64 address)
{
    size_t after = vec_upper_bound(&codes->compiled, start, address);
    struct v8_code *known = after ? codes->compiled.items[after - 1].code : NULL;
    if (known && address - known->start >= known->size)
        known = NULL;
    if (is_still_there(codes, known))
        return known;
    u64 stream = find_stream(codes, address);
    struct v8_code *code = stream ? read_compiled(codes, stream, address) : NULL;
    if (!code)
        return if_recent(codes, known);
    add_compiled(codes, code);
    return code;
}

void v8_codes_forget(struct v8_codes *codes)
{
    vec_each (range, &codes->compiled)
        code_destroy(range->code);
    vec_each (code, &codes->bytecodes)
        code_destroy(*code);
    vec_free(&codes->compiled);
    vec_free(&codes->bytecodes);
    map_deinit(&codes->bytecode_at);
    map_deinit(&codes->bare_pages);
    v8_owners_deinit(&codes->owners);
    v8_heap_forget(&codes->heap);
    *codes = (struct v8_codes){.heap = codes->heap};
}
