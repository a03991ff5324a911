#include "runtimes/hotspot/exits.h"

#include "arch/decoder.h"

enum {
    STEPS_MAX = 512,
    CALM_STEPS = 24, // in a method, without a call or a change to the stack, show a whole frame
    STORES_MAX = 32,
    BRANCHES_MAX = 32,
    INSTRUCTION_MAX = 15,
    WORD = sizeof(u64),
};

// The state of a run on paper.
struct run {
    const struct arch *arch;
    struct decoder *decoder;
    struct value registers[DWARF_REGISTER_COUNT];
    struct {
        struct value address, value;
    } stores[STORES_MAX];
    u64 branches[BRANCHES_MAX]; // that it has met
    size_t store_count, branch_count;

    struct code_site *site; // the first that it has come to, or else the next after where it is
    bool has_site;

    u64 window; // the address of `code`
    u8 code[256];
    size_t code_size;
};

enum ending {
    ENDED_IN_FRAME, // which is whole there
    ENDED_AT_RETURN,
    ENDED_AT_JUMP, // to somewhere unknown, with or without a frame
};

static struct value load(const struct run *run, struct value address)
{
    for (size_t i = run ? run->store_count : 0; i--;)
        if (same_value(run->stores[i].address, address))
            return run->stores[i].value;
    return stored_at(address);
}

// On both machines a frame ends with the caller's frame pointer and the return address.
static struct way_out way_below(const struct run *run, struct value end)
{
    return (struct way_out){load(run, plus(end, -WORD)), end, load(run, plus(end, -2 * WORD))};
}

struct way_out way_by_size(const struct arch *arch, u64 size)
{
    return way_below(NULL, plus((struct value){arch->sp}, size));
}

struct way_out way_by_frame_pointer(const struct arch *arch)
{
    return way_below(NULL, (struct value){arch->fp, .offsets = {2 * WORD}});
}

static struct way_out way_at_return(const struct run *run)
{
    const struct arch *arch = run->arch;
    struct value sp = run->registers[arch->sp], fp = run->registers[arch->fp];
    return arch->has_link_register ? (struct way_out){run->registers[arch->return_column], sp, fp}
                                   : (struct way_out){load(run, sp), plus(sp, WORD), fp};
}

static void run_init(struct run *run, const struct arch *arch)
{
    run->arch = arch;
    run->site = NULL;
    run->has_site = false;
    run->store_count = run->branch_count = run->code_size = run->window = 0;
    for (size_t number = 0; number < DWARF_REGISTER_COUNT; number++)
        run->registers[number] = (struct value){number};
}

struct way_out way_without_frame(const struct arch *arch)
{
    struct run run;
    run_init(&run, arch);
    return way_at_return(&run);
}

static void apply(struct run *run, const struct effects *effects)
{
    for (const struct move *move = effects->moves; move < effects->moves + effects->move_count;
         move++) {
        struct value sum = plus(run->registers[move->base], move->offset);
        if (move->kind != MOVE_STORE) {
            run->registers[move->reg] = move->kind == MOVE_ADD    ? sum
                                        : move->kind == MOVE_LOAD ? load(run, sum)
                                                                  : unknown_value;
        } else if (move->base == run->arch->sp && run->store_count < STORES_MAX) {
            run->stores[run->store_count].address = sum;
            run->stores[run->store_count++].value = run->registers[move->reg];
        }
    }
    for (u64 rest = effects->clobbered; rest; rest &= rest - 1)
        run->registers[__builtin_ctzll(rest)] = unknown_value;
}

// A branch goes the usual way the first time, which is back but not ahead. The second time it goes
// the other way, which leads out of loops.
static bool takes_branch(struct run *run, u64 address, u64 target)
{
    for (size_t i = 0; i < run->branch_count; i++)
        if (run->branches[i] == address)
            return target >= address;
    if (run->branch_count == BRANCHES_MAX)
        return false;
    run->branches[run->branch_count++] = address;
    return target < address;
}

static struct effects next_instruction(struct hotspot *vm, struct run *run, u64 pc)
{
    if (pc < run->window || pc - run->window + INSTRUCTION_MAX > run->code_size)
        run->code_size =
            remote_read_some(vm->memory, run->window = pc, run->code, sizeof run->code);
    size_t at = pc - run->window;
    return at < run->code_size
               ? decode_effects(run->decoder, run->code + at, run->code_size - at, pc)
               : (struct effects){.traps = true};
}

static enum ending run_on(struct hotspot *vm, struct run *run, const struct blob *blob, u64 pc)
{
    const struct arch *arch = run->arch;
    for (int step = 0, calm = 0; step < STEPS_MAX; step++, calm++) {
        struct effects next = next_instruction(vm, run, pc);
        if (next.traps || (calm == CALM_STEPS && blob->kind == BLOB_METHOD))
            break;
        if (next.flow == FLOW_RETURN)
            return ENDED_AT_RETURN;
        if (!run->has_site) {
            run->site = blob_site_near(blob, pc);
            run->has_site = run->site && blob->code + run->site->offset <= pc + next.size;
        }
        pc += next.size;
        if (next.flow == FLOW_CALL) {
            if (blob_site_at(blob, pc) || pc >= blob->body_end)
                break;
            if (arch->has_link_register)
                run->registers[arch->return_column] = unknown_value;
            calm = 0;
        } else if (next.flow == FLOW_JUMP ||
                   (next.flow == FLOW_BRANCH && takes_branch(run, pc, next.target))) {
            if ((pc = next.target) < blob->code || pc >= blob->code_end)
                return ENDED_AT_JUMP;
        } else {
            struct value before = run->registers[arch->sp];
            apply(run, &next);
            struct value after = run->registers[arch->sp];
            bool is_lost = before.base == BASE_UNKNOWN && after.base == BASE_UNKNOWN;
            calm = is_lost || same_value(before, after) ? calm : 0;
        }
    }
    return ENDED_IN_FRAME;
}

static struct exit find_exit(struct hotspot *vm, const struct blob *blob, u64 pc)
{
    const struct arch *arch = vm->process->arch;
    struct exit exit = {.site = blob_site_near(blob, pc)};
    u8 before[WORD];
    if (!remote_read(vm->memory, pc - sizeof before, before, sizeof before))
        return exit;
    exit.follows_call = arch->ends_with_call(before);
    struct run run;
    run_init(&run, arch);
    if (!(run.decoder = decoders_get(&vm->decoders, arch)))
        return exit;
    enum ending ending = run_on(vm, &run, blob, pc);
    if (pc >= blob->body)
        exit.site = run.has_site || ending == ENDED_IN_FRAME ? run.site : NULL;
    if (blob->kind == BLOB_ADAPTER) { // which jumps on with more on the stack than it found
        exit.ways[0] = way_at_return(&run);
        exit.ways[exit.count++].sp = run.registers[hotspot_caller_sp_register(vm)];
        return exit;
    }
    bool expects_frame = pc >= blob->body && pc < blob->body_end;
    if (ending == ENDED_AT_RETURN || (ending == ENDED_AT_JUMP && !expects_frame))
        exit.ways[exit.count++] = way_at_return(&run);
    if (ending != ENDED_AT_RETURN && blob->frame_size)
        exit.ways[exit.count++] = way_below(&run, plus(run.registers[arch->sp], blob->frame_size));
    if (ending == ENDED_AT_JUMP && expects_frame)
        exit.ways[exit.count++] = way_at_return(&run);
    return exit;
}

const struct exit *blob_exit(struct hotspot *vm, struct blob *blob, u64 pc)
{
    u32 index = map_intern(&blob->exit_by_pc, pc, blob->exits.count);
    if (index == blob->exits.count) {
        vec_push(&blob->exits, find_exit(vm, blob, pc));
        vm->kept_bytes += 2 * sizeof(struct exit) + 4 * sizeof(struct map_slot);
    }
    return &blob->exits.items[index];
}

bool way_follow(struct machine *machine, const struct way_out *way, struct exit_caller *caller)
{
    if (!value_work_out(machine, &way->sp, 0, &caller->sp) ||
        !value_work_out(machine, &way->pc, 0, &caller->pc))
        return false;
    caller->pc &= machine->address_mask;
    if (!value_work_out(machine, &way->fp, 0, &caller->fp))
        caller->fp = 0;
    return true;
}
