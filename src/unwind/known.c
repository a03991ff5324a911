#include "unwind/known.h"

#include "unwind/step.h"

enum {
    OFFSET_BITS = 40,
    IMAGE_BITS = 24,
};

// ---- Learning

void known_clear(struct known_code *known)
{
    vec_each (space, &known->spaces)
        vec_free(&space->mappings);
    known->spaces.count = known->frames.count = 0;
    map_deinit(&known->by_pid);
    map_deinit(&known->by_place);
}

void known_deinit(struct known_code *known)
{
    known_clear(known);
    vec_free(&known->spaces);
    vec_free(&known->frames);
}

// Gives the process no mappings, in place of any that it had.
static struct known_space *renew_space(struct known_code *known, struct known_space space)
{
    u32 index = map_intern(&known->by_pid, (u32)space.pid, known->spaces.count);
    vec_extend(&known->spaces, (size_t)index + 1, 0);
    struct known_space *place = &known->spaces.items[index];
    space.mappings = place->mappings;
    space.mappings.count = 0;
    *place = space;
    return place;
}

// The frames of other images, such as compiled code's, can change with time.
static bool has_lasting_frames(const struct image *image)
{
    return (image->key.kind == IMAGE_FILE || image->key.kind == IMAGE_VDSO) && !image->jit &&
           image->id >> IMAGE_BITS == 0;
}

void known_add_space(struct known_code *known, i32 pid, const struct space *space,
                     const struct arch *arch, u64 abi)
{
    struct known_space *copy = renew_space(
        known, (struct known_space){pid, arch, abi, address_mask(arch, space), space->stamp});
    vec_each (mapping, &space->mappings)
        if (mapping->executable && has_lasting_frames(mapping->image) &&
            (mapping->end - mapping->bias) >> OFFSET_BITS == 0)
            vec_push(&copy->mappings, (struct known_mapping){mapping->start, mapping->end,
                                                             mapping->bias, mapping->image->id});
}

static inline u64 place_of(u32 image, u64 offset)
{
    return (u64)image << OFFSET_BITS | offset;
}

static void add_frame(struct known_code *known, struct known_frame frame)
{
    if (map_intern(&known->by_place, frame.place, known->frames.count) == known->frames.count)
        vec_push(&known->frames, frame);
}

void known_add_frame(struct known_code *known, const struct rules *rules, frame_id id)
{
    const struct frame *frame = &rules->frames->list.items[id];
    if (id < rules->by_frame.count && rule_is_plain(rules->by_frame.items[id]) &&
        has_lasting_frames(frame->image) && !frame->is_return && frame->offset >> OFFSET_BITS == 0)
        add_frame(known, (struct known_frame){place_of(frame->image->id, frame->offset), id, 0,
                                              rules->by_frame.items[id]});
}

void known_add_all(struct known_code *known, const struct known_code *more)
{
    if (known->generation != more->generation)
        known_clear(known);
    known->generation = more->generation;
    vec_each (frame, &more->frames)
        add_frame(known, *frame);
    vec_each (space, &more->spaces) {
        struct known_space *copy = renew_space(known, *space);
        vec_each (mapping, &space->mappings)
            vec_push(&copy->mappings, *mapping);
    }
}

// ---- Walking

const struct known_space *known_find_space(const struct known_code *known,
                                           const struct sample *sample)
{
    u32 index = map_get(&known->by_pid, (u32)sample->pid);
    const struct known_space *space = index == NO_ID ? NULL : &known->spaces.items[index];
    return space && space->abi == sample->user.abi ? space : NULL;
}

// `mapping` is that of the callee, which mostly serves again. A right guess at the frame lets the
// CPU go on before the return address has been loaded, let alone looked up.
static inline struct known_frame *find_frame(const struct known_code *known,
                                             const struct known_space *space, u64 address,
                                             struct known_mapping *mapping, u32 *guess)
{
    if (address < mapping->start || address >= mapping->end) {
        size_t after = vec_upper_bound(&space->mappings, start, address);
        if (!after || address >= space->mappings.items[after - 1].end)
            return NULL;
        *mapping = space->mappings.items[after - 1];
    }
    u64 place = place_of(mapping->image, address - mapping->bias);
    if (likely(*guess < known->frames.count && known->frames.items[*guess].place == place))
        return &known->frames.items[*guess];
    *guess = map_get(&known->by_place, place);
    return *guess == NO_ID ? NULL : &known->frames.items[*guess];
}

bool walk_known(struct known_code *known, const struct known_space *space,
                const struct sample *sample, const struct stack_parts *more, step_vec *steps,
                struct known_walk *result)
{
    const struct arch *arch = space->arch;
    struct machine machine = {.arch = arch,
                              .address_mask = space->address_mask,
                              .stack = sample->stack.at,
                              .stack_size = sample->stack.left,
                              .more = more};
    if (!start_machine(&machine, &sample->user, quick_registers(arch)))
        return false;
    struct known_mapping mapping = {0};
    u64 rules = 0;
    u32 no_guess = NO_ID, *guess = &no_guess;
    steps->count = 0;
    for (bool is_caller = false; steps->count < WALK_FRAMES_MAX; is_caller = true) {
        u64 address = machine.pc - is_caller, sp = machine.registers[arch->sp];
        struct known_frame *frame = find_frame(known, space, address, &mapping, guess);
        if (!frame)
            return false;
        guess = &frame->caller;
        vec_push(steps, (struct step){address, frame->id});
        rules = rules_digest(rules, frame->rule);
        if (frame->rule.kind == RULE_ROOT) {
            *result = (struct known_walk){known->generation, space->stamp, rules, sp};
            return true;
        }
        if (!step_by_rule(&machine, frame->rule) || machine.registers[arch->sp] < sp + is_caller)
            return false;
    }
    return false;
}
