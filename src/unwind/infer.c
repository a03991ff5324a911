#include "unwind/infer.h"

enum {
    STEPS_MAX = 20000,     // instructions in one search
    PATHS_MAX = 512,       // that wait their turn
    STORES_MAX = 24,       // on one path
    CALLS_MAX = 8,         // that a path remembers
    DOUBTFUL_CALL = 100,   // the cost of passing a call that seems never to return; others cost 1
    UNSEEN_JUMP = 8,       // and of guessing where a jump through a register goes
    NESTING_MAX = 4,       // of searches for whether a callee returns
    PROLOGUE_GAP_MAX = 64, // bytes between its pushes
    LOOK_BACK_MAX = 65536, // bytes, for the start of a function that has no symbol
    STARTS_MAX = 8,        // tried among them
    CALL_ALIGNMENT = 16,   // of the stack pointer, by every ABI of ours
};

// One way through the code, and what it has done so far.
struct code_path {
    u64 address;
    struct value registers[DWARF_REGISTER_COUNT];
    struct {
        struct value address, value;
    } stores[STORES_MAX];
    u32 store_count;
    u32 call_count, cost;
    u64 callees[CALLS_MAX];  // 0 where it is not known
    struct value sp_at_call; // the first
    bool is_leaving;         // the last thing it did to the stack pointer was to raise it
};

struct frame_search {
    struct inferrer *inferrer;
    struct decoder *decoder;
    const struct arch *arch;
    struct image *image;
    const struct binary *binary;
    u64 bias; // a link address less this is the offset
    u64 goal; // the link address to reach, or 0 for any return
    int nesting;

    VEC(struct code_path) waiting;
    struct map seen;
    u8 opaque_count;
    bool has_tail_call; // through a register, which is second best to a return
    struct code_path found;
};

static void search_deinit(struct frame_search *search)
{
    vec_free(&search->waiting);
    map_deinit(&search->seen);
}

// ---- Values

static struct value plus_scaled(struct value value, struct value by, i32 scale)
{
    return by.base == BASE_ZERO && !by.loads ? plus(value, (i32)((u32)by.offsets[0] * (u32)scale))
                                             : unknown_value;
}

// a - b, if they differ by a constant.
static bool distance(struct value a, struct value b, i32 *difference)
{
    *difference = (i32)((u32)a.offsets[a.loads] - (u32)b.offsets[a.loads]);
    return same_value(a, plus(b, *difference));
}

static struct value load(const struct code_path *path, struct value address)
{
    for (size_t i = path->store_count; i--;)
        if (same_value(path->stores[i].address, address))
            return path->stores[i].value;
    return stored_at(address);
}

// ---- Running

static u64 saved_registers(const struct arch *arch)
{
    return arch->preserved | (u64)arch->has_link_register << arch->return_column;
}

// Only stack pointers, and registers that the caller wants back, are worth a note.
static void store(const struct arch *arch, struct code_path *path, struct value address, u8 number)
{
    struct value value = path->registers[number];
    for (size_t i = 0; i < path->store_count; i++)
        if (same_value(path->stores[i].address, address)) {
            path->stores[i].value = value;
            return;
        }
    bool matters = (value.base == arch->sp && !value.loads) ||
                   (value.base != BASE_UNKNOWN && saved_registers(arch) >> number & 1);
    if (matters && address.base != BASE_UNKNOWN && path->store_count < STORES_MAX) {
        path->stores[path->store_count].address = address;
        path->stores[path->store_count++].value = value;
    }
}

static void clobber(struct frame_search *search, struct code_path *path, u64 registers)
{
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctzll(registers)] = unknown_value;
    struct value *sp = &path->registers[search->arch->sp];
    if (sp->base == BASE_UNKNOWN)
        sp->base = BASE_OPAQUE + search->opaque_count++ % (BASE_UNKNOWN - BASE_OPAQUE);
}

static void apply(struct frame_search *search, struct code_path *path,
                  const struct effects *effects)
{
    const struct arch *arch = search->arch;
    for (const struct move *move = effects->moves; move < effects->moves + effects->move_count;
         move++) {
        struct value sum = plus(path->registers[move->base], move->offset);
        if (move->kind == MOVE_STORE)
            store(arch, path, sum, move->reg);
        else if (move->kind == MOVE_SET)
            path->registers[move->reg] = (struct value){BASE_ZERO, .offsets = {move->offset}};
        else if (move->kind == MOVE_SCALE)
            path->registers[move->reg] =
                plus_scaled(path->registers[move->reg], path->registers[move->base], move->offset);
        else
            path->registers[move->reg] = move->kind == MOVE_ADD ? sum : load(path, sum);
        if (move->reg == arch->sp && move->kind != MOVE_STORE)
            path->is_leaving =
                (move->base != arch->sp && move->kind != MOVE_SCALE) || move->offset > 0;
    }
    clobber(search, path, effects->clobbered);
}

static void pass_call(struct frame_search *search, struct code_path *path, u64 callee)
{
    const struct arch *arch = search->arch;
    if (path->call_count == 0)
        path->sp_at_call = path->registers[arch->sp];
    if (path->call_count < CALLS_MAX)
        path->callees[path->call_count] = callee;
    path->call_count++;
    path->is_leaving = false;
    // Code that relies on any other register after a call knows that the callee leaves it alone.
    u64 result = 1, link = (u64)arch->has_link_register << arch->return_column;
    clobber(search, path, result | link);
}

static struct code_path path_from(u64 address)
{
    struct code_path path = {address};
    for (size_t number = 0; number < DWARF_REGISTER_COUNT; number++)
        path.registers[number].base = number;
    return path;
}

static i32 pushed_by_call(const struct arch *arch)
{
    return arch->has_link_register ? 0 : arch->word_size;
}

// ---- Searching
//
// A call may never return, and what follows it is then another function. So paths that pass fewer
// calls go first, and a return is believed only if the frame that it implies makes sense.

static bool run(struct frame_search *search, struct code_path start);

static struct frame_search search_like(const struct frame_search *model, u64 goal)
{
    return (struct frame_search){model->inferrer, model->decoder, model->arch, model->image,
                                 model->binary,   model->bias,    goal,        model->nesting + 1};
}

static bool stub_returns(const struct frame_search *search, u64 stub)
{
    static const char *const endings[] = {"abort",     "exit",           "_fail",
                                          "throw",     "_Unwind_Resume", "longjmp",
                                          "terminate", "__cxa_bad_",     "unreachable"};
    struct symbol function;
    if (!image_find_function(search->image, stub - search->bias, &function))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (strstr(function.name, endings[i]))
            return false;
    return true;
}

static bool callee_returns(const struct frame_search *search, u64 callee)
{
    struct map *known = &search->inferrer->returns;
    u64 key = pair_key(search->image->id, callee - search->bias);
    u32 returns = map_get(known, key);
    if (returns != NO_ID || search->nesting >= NESTING_MAX)
        return returns == true;
    scoped(search_deinit) struct frame_search inner = search_like(search, 0);
    returns = binary_in_plt(search->binary, callee) ? stub_returns(search, callee)
                                                    : run(&inner, path_from(callee));
    map_set(known, key, returns);
    return returns;
}

static bool all_callees_return(const struct frame_search *search, const struct code_path *path)
{
    for (size_t i = 0; i < path->call_count; i++)
        if (i == CALLS_MAX || !path->callees[i] ||
            binary_in_plt(search->binary, path->callees[i]) ||
            !callee_returns(search, path->callees[i]))
            return false;
    return true;
}

// The stack is aligned at a call, unless its author knows that the callee does not care. Such a
// callee is close at hand, and can be seen to return.
static bool can_return(const struct frame_search *search, const struct code_path *path)
{
    const struct arch *arch = search->arch;
    struct value sp = path->registers[arch->sp];
    if (sp.base >= DWARF_REGISTER_COUNT || (sp.base == arch->sp && !sp.loads && sp.offsets[0] < 0))
        return false;
    if (arch->has_link_register)
        return path->registers[arch->return_column].base < DWARF_REGISTER_COUNT;
    i32 size;
    if (!path->call_count || !distance(plus(sp, arch->word_size), path->sp_at_call, &size))
        return true;
    return size > 0 && (size % CALL_ALIGNMENT == 0 || all_callees_return(search, path));
}

static bool starts_function(const struct frame_search *search, u64 address)
{
    struct symbol function;
    return image_find_function(search->image, address - search->bias, &function) &&
           !function.nameless && function.start == address - search->bias;
}

static void postpone(struct frame_search *search, const struct code_path *path, u64 address)
{
    if (search->waiting.count < PATHS_MAX && map_get(&search->seen, address) == NO_ID)
        vec_push(&search->waiting, *path)->address = address;
}

// Follows a path up to its next call or its end. True if that is what was sought.
static bool follow(struct frame_search *search, struct code_path *path)
{
    for (u32 step; (step = search->seen.count) < STEPS_MAX;) {
        if (path->address == search->goal)
            return true;
        struct bytes code = binary_bytes_at(search->binary, path->address);
        if (!code.left || map_intern(&search->seen, path->address, step) != step)
            break;
        struct effects next = decode_effects(search->decoder, code.at, code.left, path->address);
        path->address += next.size;
        if (next.traps)
            break;
        if (next.flow == FLOW_RETURN || next.jumps_by_slot)
            return !search->goal && can_return(search, path);
        if (next.flow == FLOW_CALL && next.target == path->address) { // it only reads the pc
            path->registers[search->arch->sp] =
                plus(path->registers[search->arch->sp], -pushed_by_call(search->arch));
        } else if (next.flow == FLOW_CALL) {
            pass_call(search, path, next.target);
            bool is_doubtful =
                next.target && search->nesting == 1 && !callee_returns(search, next.target);
            path->cost += is_doubtful ? DOUBTFUL_CALL : 1;
            if (path->address == search->goal || !starts_function(search, path->address))
                postpone(search, path, path->address);
            break;
        } else if (next.flow == FLOW_JUMP && !next.target) { // a switch, or else a tail call
            if (!search->goal && !search->has_tail_call && path->is_leaving &&
                (search->has_tail_call = can_return(search, path)))
                search->found = *path;
            // What follows a switch is one of its cases, in the same frame.
            path->cost += UNSEEN_JUMP;
            if (!path->is_leaving && !starts_function(search, path->address))
                postpone(search, path, path->address);
            break;
        } else if (next.flow == FLOW_JUMP) {
            path->address = next.target;
        } else if (next.flow == FLOW_BRANCH) {
            postpone(search, path, next.target);
        } else {
            apply(search, path, &next);
        }
    }
    return false;
}

static bool run(struct frame_search *search, struct code_path start)
{
    vec_push(&search->waiting, start);
    while (search->waiting.count) {
        struct code_path *best = search->waiting.items;
        vec_each (each, &search->waiting)
            best = each->cost < best->cost ? each : best;
        if (search->has_tail_call && best->cost >= DOUBTFUL_CALL)
            break;
        struct code_path path = *best;
        *best = vec_pop(&search->waiting);
        if (follow(search, &path)) {
            search->found = path;
            return true;
        }
    }
    return search->has_tail_call;
}

// ---- From here to a return

// The callee of the call that ends at an address, or 0.
static u64 callee_before(const struct frame_search *search, u64 address)
{
    struct bytes code = binary_bytes_at(search->binary, address - sizeof(u64));
    i64 away = code.left >= sizeof(u64) ? search->arch->call_distance(code.at) : 0;
    return away ? address + away : 0;
}

static bool infer_from_return(const struct frame_search *model, u64 address, bool interrupted,
                              struct inferred_row *row)
{
    scoped(search_deinit) struct frame_search search = search_like(model, 0);
    const struct arch *arch = search.arch;
    struct code_path start = path_from(address);
    if (!interrupted)
        pass_call(&search, &start, callee_before(&search, address));
    if ((!interrupted && starts_function(&search, address)) || !run(&search, start))
        return false;
    const struct code_path *end = &search.found;
    row->cfa = plus(end->registers[arch->sp], pushed_by_call(arch));
    row->pc = arch->has_link_register ? end->registers[arch->return_column]
                                      : stored_at(end->registers[arch->sp]);
    memcpy(row->registers, end->registers, sizeof row->registers);
    return true;
}

// ---- From a start to here

// Where a register's value at the start is now.
static struct value find_saved(const struct arch *arch, const struct code_path *path, u8 number)
{
    struct value first = {number}, cfa = {arch->sp, .offsets = {pushed_by_call(arch)}};
    if (same_value(path->registers[number], first))
        return first;
    i32 offset;
    for (size_t i = 0; i < path->store_count; i++)
        if (same_value(path->stores[i].value, first) &&
            distance(path->stores[i].address, cfa, &offset))
            return stored_at((struct value){BASE_CFA, .offsets = {offset}});
    return unknown_value;
}

static enum inferred infer_from_start(const struct frame_search *model, u64 start, u64 address,
                                      struct inferred_row *row)
{
    scoped(search_deinit) struct frame_search search = search_like(model, address);
    const struct arch *arch = search.arch;
    if (!run(&search, path_from(start)))
        return INFERRED_NOTHING;
    const struct code_path *end = &search.found;
    for (size_t number = 0; number < DWARF_REGISTER_COUNT; number++)
        row->registers[number] = find_saved(arch, end, number);
    row->pc = arch->has_link_register
                  ? row->registers[arch->return_column]
                  : stored_at((struct value){BASE_CFA, .offsets = {-arch->word_size}});
    row->cfa = unknown_value;
    struct value cfa = {arch->sp, .offsets = {pushed_by_call(arch)}};
    i32 size;
    if (distance(cfa, end->registers[arch->sp], &size))
        row->cfa = (struct value){arch->sp, .offsets = {size}};
    else if (distance(cfa, end->registers[arch->fp], &size))
        row->cfa = (struct value){arch->fp, .offsets = {size}};
    bool has_popped_caller = row->cfa.base == arch->sp && size < pushed_by_call(arch);
    if (has_popped_caller)
        return INFERRED_ROOT;
    if (row->pc.base == BASE_UNKNOWN) // it was never saved, unless that was done out of our sight
        return row->cfa.base == arch->sp && size == 0 ? INFERRED_ROOT : INFERRED_NOTHING;
    return INFERRED_FROM_START;
}

static bool lowers_stack(const struct arch *arch, const struct effects *effects)
{
    const struct move *last = &effects->moves[MAX(effects->move_count, 1) - 1];
    return effects->move_count && last->kind == MOVE_ADD && last->reg == arch->sp &&
           last->base == arch->sp && last->offset < 0;
}

// The first of each run of instructions that make room on the stack. Wherever decoding starts, it
// soon falls into step with x86's instructions.
static void find_prologues(const struct frame_search *search, u64 from, u64 to, u64_vec *starts)
{
    for (u64 at = from, latest = 0; at < to;) {
        struct bytes code = binary_bytes_at(search->binary, at);
        struct effects next = code.left ? decode_effects(search->decoder, code.at, code.left, at)
                                        : (struct effects){sizeof(u32)};
        if (lowers_stack(search->arch, &next)) {
            if (at - latest > PROLOGUE_GAP_MAX)
                vec_push(starts, at);
            latest = at;
        }
        latest = next.flow == FLOW_ONWARD || next.flow == FLOW_BRANCH ? latest : 0;
        at += next.size;
    }
}

// Without a symbol, the nearest prologue that leads here with the stack aligned. Pushing a call's
// arguments looks like a prologue too, but keeps an alignment that it would have to bring about.
static bool infer_from_any_start(const struct frame_search *search, u64 address,
                                 struct inferred_row *row)
{
    for (u64 reach = KIB, tried_from = address; reach <= LOOK_BACK_MAX; reach *= 8) {
        autovec u64_vec starts = {0};
        find_prologues(search, address - MIN(reach, address & -sizeof(u32)), tried_from, &starts);
        for (size_t tries = 0; starts.count && tries < STARTS_MAX; tries++)
            if (infer_from_start(search, tried_from = vec_pop(&starts), address, row) ==
                    INFERRED_FROM_START &&
                row->cfa.base != BASE_UNKNOWN && row->cfa.offsets[0] % CALL_ALIGNMENT == 0)
                return true;
    }
    return false;
}

// ---- Positions

static bool prepare(struct inferrer *inferrer, struct position position,
                    struct frame_search *search, u64 *address)
{
    const struct binary *binary = image_binary(position.image);
    u64 within = position.offset - !position.interrupted;
    if (!binary || !binary->arch || !binary_link_address(binary, within, address))
        return false;
    const struct arch *arch = binary->arch;
    struct decoder *decoder = decoders_get(&inferrer->decoders, arch);
    *search =
        (struct frame_search){inferrer, decoder, arch, position.image, binary, *address - within};
    *address += !position.interrupted;
    return decoder;
}

enum inferred infer_row(struct inferrer *inferrer, struct position position,
                        struct inferred_row *row)
{
    struct frame_search search;
    u64 address;
    if (!prepare(inferrer, position, &search, &address))
        return INFERRED_NOTHING;
    if (infer_from_return(&search, address, position.interrupted, row))
        return INFERRED_FROM_RETURN;
    struct symbol function;
    enum inferred how = INFERRED_NOTHING;
    if (image_find_function(position.image, position.offset - !position.interrupted, &function) &&
        !function.nameless && !strstr(function.name, ".cold"))
        how = infer_from_start(&search, function.start + search.bias, address, row);
    return how
               ?: infer_from_any_start(&search, address, row) ? INFERRED_FROM_START
                                                              : INFERRED_NOTHING;
}

bool infer_row_after_call(struct inferrer *inferrer, struct position position, u64 start,
                          struct inferred_row *row)
{
    struct frame_search search;
    u64 address;
    return prepare(inferrer, position, &search, &address) &&
           infer_from_start(&search, start + search.bias, address, row) == INFERRED_FROM_START;
}

void inferrer_deinit(struct inferrer *inferrer)
{
    decoders_deinit(&inferrer->decoders);
    map_deinit(&inferrer->returns);
}
