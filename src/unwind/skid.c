#include "unwind/skid.h"

#include "host/sysfs.h"
#include "unwind/decoders.h"
#include "unwind/guess.h"

#include <unistd.h>

enum {
    TAIL_CALLS_MAX = 3, // in a row
    FUNCTIONS_MAX = 64, // to look through for one call, before it is believed
};

struct skid {
    bool has_ibs, has_spoken;
    struct decoders decoders;
    struct map verdicts; // by the frames of a callee and its caller
};

static struct skid *skid_of(struct walker *walker)
{
    if (!walker->skid) {
        autofree char *ibs = xasprintf("%s/bus/event_source/devices/ibs_op", sysfs_root());
        walker->skid = xcalloc(1, sizeof *walker->skid);
        walker->skid->has_ibs = access(ibs, F_OK) == 0;
    }
    return walker->skid;
}

void skid_destroy(struct skid *skid)
{
    if (!skid)
        return;
    decoders_deinit(&skid->decoders);
    map_deinit(&skid->verdicts);
    free(skid);
}

// ---- Whether a call leads to a function

struct route {
    struct decoder *decoder;
    struct space *space;
    u64 goal; // an address in the function
    int functions_left;
};

// What cannot be followed, such as a jump through a register or a PLT stub, may lead anywhere.
static bool may_lead_there(struct route *route, u64 address, int jumps_left)
{
    const struct mapping *mapping = space_find(route->space, address);
    struct binary *binary = mapping ? image_binary(mapping->image) : NULL;
    struct symbol function;
    link_addr link_address;
    if (!binary || !image_find_function(mapping->image, address - mapping->bias, &function) ||
        !binary_link_address(binary, function.start, &link_address) || --route->functions_left < 0)
        return true;
    u64 start = function.start + mapping->bias;
    if (route->goal - start < function.size)
        return true;
    struct bytes code = binary_bytes_at(binary, link_address);
    size_t size = MIN(code.left, function.size);
    for (size_t at = 0; at < size;) {
        struct effects next = decode_effects(route->decoder, code.at + at, size - at, start + at);
        at += MAX(next.size, 1);
        bool leaves =
            (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH) && next.target - start >= size;
        if (leaves &&
            (!next.target || !jumps_left || may_lead_there(route, next.target, jumps_left - 1)))
            return true;
    }
    return !size;
}

static bool may_have_called(struct walker *walker, const struct arch *arch, struct space *space,
                            const struct step *caller, const struct step *callee)
{
    u64 return_address = caller->address + 1;
    const struct mapping *mapping = space_find(space, caller->address);
    if (!mapping || !image_binary(mapping->image))
        return true;
    const u8 *call = call_before(arch, space, return_address);
    if (!call) { // then it is a signal's trampoline or a coroutine's start, or else just a word
        struct rule rule = rules_find(&walker->rules, arch, caller->frame);
        return rule.is_signal || rule.kind == RULE_ROOT;
    }
    struct decoder *decoder = decoders_get(&walker->skid->decoders, arch);
    i64 distance = arch->call_distance(call);
    return !distance || !decoder ||
           may_lead_there(&(struct route){decoder, space, callee->address, FUNCTIONS_MAX},
                          return_address + distance, TAIL_CALLS_MAX);
}

static bool is_believable(struct walker *walker, const struct arch *arch, struct space *space,
                          const struct step *steps, size_t count)
{
    if (count < 2)
        return count && rules_find(&walker->rules, arch, steps->frame).kind == RULE_ROOT;
    u64 key = pair_key(steps[0].frame, steps[1].frame);
    u32 verdict = map_get(&walker->skid->verdicts, key);
    if (verdict == NO_ID) {
        verdict = may_have_called(walker, arch, space, &steps[1], &steps[0]);
        map_set(&walker->skid->verdicts, key, verdict);
    }
    return verdict;
}

// ---- Walking

// The kernel's chain starts from the interrupt's registers. 0 if it has no user part, or if the
// interrupt came in the kernel, whose stack pointer the sample then has.
static u64 interrupted_pc(const struct sample *sample)
{
    struct bytes chain = sample->chain;
    return get_u64(&chain) == (u64)PERF_CONTEXT_USER ? get_u64(&chain) : 0;
}

static void set_register(struct registers *registers, u64 *values, unsigned bit, u64 value)
{
    values[__builtin_popcountll(registers->mask & ((UINT64_C(1) << bit) - 1))] = value;
}

// Of an interruption that has no `sp`, the other registers are the sample's.
static enum walk_end walk_from(struct walker *walker, const struct arch *arch, struct space *space,
                               struct sample sample, struct interruption at, step_vec *steps)
{
    u64 values[64] = {0};
    struct registers *user = &sample.user;
    unsigned sp = arch->perf_register[arch->sp], fp = arch->perf_register[arch->fp];
    size_t size = MIN(user->values.left, sizeof values);
    if (at.sp) {
        user->mask = UINT64_C(1) << arch->perf_pc | UINT64_C(1) << sp | UINT64_C(1) << fp;
        size = 3 * sizeof(u64);
        set_register(user, values, sp, at.sp);
        set_register(user, values, fp, at.fp);
    } else if (size) {
        memcpy(values, user->values.at, size);
    }
    if (user->mask >> arch->perf_pc & 1)
        set_register(user, values, arch->perf_pc, at.pc);
    user->values = bytes_of(values, size);
    return walk_stack(walker, arch, space, &sample, steps);
}

static bool is_of_hardware(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != PERF_TYPE_BREAKPOINT;
}

enum walk_end walk_skidded(struct walker *walker, const struct arch *arch, struct space *space,
                           const struct sample *sample, const struct interruption *interruption,
                           step_vec *steps)
{
    if (interruption)
        return walk_from(walker, arch, space, *sample, *interruption, steps);
    if (!is_of_hardware(&sample->event->attr))
        return walk_stack(walker, arch, space, sample, steps);
    const struct images *images = walker->unknown->all;
    struct interruption later = {interrupted_pc(sample)};
    if (skid_of(walker)->has_ibs && images->live && later.pc)
        return walk_from(walker, arch, space, *sample, later, steps);
    if (!walker->skid->has_spoken && !(images->live && walker->skid->has_ibs))
        note_warning(images->notes,
                     images->live
                         ? "without BPF, the stacks of a precise event cannot be walked on this "
                           "CPU, and are left out.\nRun it with sudo, leave out the event's :p or "
                           ":P, or use --call-graph fp or lbr."
                         : "this event is precise, so its instructions and stacks are of different "
                           "instants. Stacks that the code rules out are shown as truncated, and a "
                           "few others may be wrong.\nRecord with 'stethos record -g', or with "
                           "perf's '-e cycles'.");
    walker->skid->has_spoken = true;

    size_t first = steps->count;
    if (!images->live && later.pc && later.pc != sample->ip) {
        enum walk_end end = walk_from(walker, arch, space, *sample, later, steps);
        if (is_believable(walker, arch, space, steps->items + first, steps->count - first))
            return end;
        steps->count = first;
    }
    enum walk_end end = walk_stack(walker, arch, space, sample, steps);
    size_t count = steps->count - first;
    if (!images->live && ((count < 2 && end != WALK_WHOLE) ||
                          is_believable(walker, arch, space, steps->items + first, count)))
        return end;
    steps->count = first + MIN(count, 1);
    return WALK_BAD_FRAME;
}
