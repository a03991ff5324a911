#include "profile/builds.h"

#include "profile/named_frames.h"
#include "symbols/files/paths.h"
#include "symbols/stable_name.h"

#include <assert.h>

enum {
    COMM_LENGTH_MAX = 15,
    UNMATCHED_MAX = 200, // programs of a side that are tried against each other
};

struct holding {
    u32 program, function;
};

// ---- Gathering

static u32 add_name(struct build_names *names, size_t side, const char *text)
{
    assert(side < SIDES_MAX);
    u32 id = intern(&names->texts, text);
    vec_extend(&names->list, id + 1, 0);
    names->list.items[id].sides |= UINT64_C(1) << side;
    return id;
}

// Either name may be NULL.
static void add(struct builds *builds, size_t side, const char *program, const char *function)
{
    struct holding holding = {program ? add_name(&builds->programs, side, program) : NO_ID,
                              function ? add_name(&builds->functions, side, function) : NO_ID};
    if (program && function)
        intern_bytes(&builds->holdings, &holding, sizeof holding);
}

void builds_add_profile(struct builds *builds, size_t side, const struct profile *profile,
                        const struct recording *only)
{
    struct frames *frames = profile->frames;
    scoped(map_deinit) struct map seen = {0};
    vec_each (frame, &frames->list) {
        const struct image *image = frame->image;
        if (only && image->all != &only->stream.images)
            continue;
        struct frame_walk walk = frame_walk_one(frames, frame - frames->list.items);
        while (frame_walk_next(&walk)) {
            u32 function = walk.named.site->function, count = seen.count;
            if (map_intern(&seen, pair_key(image->id, function), count) == count)
                add(builds, side, image->key.kind == IMAGE_FILE ? image->name : NULL,
                    named_frame_function(&walk.named));
        }
    }
}

// ---- Functions

// The functions that have one stable name.
struct name_family {
    u64 sides;
    bool differs;  // a side lacks a member that another has
    bool is_joint; // a side has several members
};

// Gives each function its family, and each family its stable name.
static void find_families(const struct builds *builds, struct interner *stable, u32_vec *families)
{
    autobuffer struct buffer name = {0};
    vec_each (text, &builds->functions.texts.entries) {
        name.size = 0;
        put_stable_name(&name, text->data);
        vec_push(families, intern(stable, buffer_string(&name)));
    }
}

static void match_functions(struct builds *builds, const struct interner *stable,
                            const u32_vec *family_ids, bool may_join)
{
    struct build_name *functions = builds->functions.list.items;
    autofree struct name_family *families = xcalloc(stable->entries.count, sizeof *families);
    for (size_t id = 0; id < family_ids->count; id++) {
        struct name_family *family = &families[family_ids->items[id]];
        family->differs |= family->sides && family->sides != functions[id].sides;
        family->is_joint |= (family->sides & functions[id].sides) != 0;
        family->sides |= functions[id].sides;
    }
    for (size_t id = 0; id < family_ids->count; id++) {
        u32 family = family_ids->items[id];
        if (families[family].differs && (may_join || !families[family].is_joint))
            functions[id].common = intern_text(&builds->commons, interned(stable, family));
    }
}

// ---- Programs

// Names that every program has say nothing, and nor do those made up from an offset.
static bool is_telling(const char *function)
{
    return !streq(function, "main") && !streq(function, "_start") && !strstr(function, "+0x");
}

struct matcher {
    struct builds *builds;
    struct map holds;  // by program and family
    u32_vec *families; // for each program
};

static void matcher_init(struct matcher *matcher, struct builds *builds, const u32_vec *family_ids)
{
    *matcher = (struct matcher){builds};
    matcher->families = xcalloc(builds->programs.list.count, sizeof *matcher->families);
    vec_each (entry, &builds->holdings.entries) {
        const struct holding *holding = (const struct holding *)entry->data;
        u32 family = family_ids->items[holding->function], count = matcher->holds.count;
        if (is_telling(interned(&builds->functions.texts, holding->function)) &&
            map_intern(&matcher->holds, pair_key(holding->program, family), count) == count)
            vec_push(&matcher->families[holding->program], family);
    }
}

static void matcher_deinit(struct matcher *matcher)
{
    for (size_t id = 0; id < matcher->builds->programs.list.count; id++)
        vec_free(&matcher->families[id]);
    free(matcher->families);
    map_deinit(&matcher->holds);
}

static bool is_library(const struct builds *builds, u32 program)
{
    return is_library_path(interned(&builds->programs.texts, program));
}

// Whether it is the only executable that those sides have and the others lack.
static bool stands_alone(const struct builds *builds, u32 program, u64 other_sides)
{
    const struct build_name *programs = builds->programs.list.items;
    for (u32 id = 0; id < builds->programs.list.count; id++)
        if (id != program && programs[id].sides & programs[program].sides &&
            !(programs[id].sides & other_sides) && !is_library(builds, id))
            return false;
    return !is_library(builds, program);
}

// 0 if they are different programs. A stripped one has no names to go by, and is matched only if
// there is no other choice.
static size_t likeness(const struct matcher *matcher, u32 old, u32 new)
{
    const struct builds *builds = matcher->builds;
    size_t smaller = MIN(matcher->families[old].count, matcher->families[new].count), shared = 0;
    if (!smaller)
        return stands_alone(builds, old, builds->programs.list.items[new].sides) &&
               stands_alone(builds, new, builds->programs.list.items[old].sides);
    vec_each (family, &matcher->families[new])
        shared += map_get(&matcher->holds, pair_key(old, *family)) != NO_ID;
    return 2 * shared >= smaller ? shared : 0;
}

struct candidate {
    size_t likeness;
    u32 old, new;
};

static int most_alike_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return COMPARE(b->likeness, a->likeness) ?: COMPARE(a->new, b->new) ?: COMPARE(a->old, b->old);
}

static int largest_first(const void *left, const void *right, void *context)
{
    const struct matcher *matcher = context;
    u32 a = *(const u32 *)left, b = *(const u32 *)right;
    return COMPARE(matcher->families[b].count, matcher->families[a].count) ?: COMPARE(a, b);
}

// The largest programs that some side lacks, of those that the baseline has or of the others.
static void find_unmatched(struct matcher *matcher, bool of_baseline, u32_vec *found)
{
    const struct build_names *programs = &matcher->builds->programs;
    u64 all_sides = 0;
    vec_each (program, &programs->list)
        all_sides |= program->sides;
    vec_each (program, &programs->list)
        if (program->sides != all_sides && (program->sides & 1) == of_baseline)
            vec_push(found, program - programs->list.items);
    vec_sort_with(found, largest_first, matcher);
    found->count = MIN(found->count, UNMATCHED_MAX);
}

static void match_programs(struct builds *builds, const u32_vec *family_ids)
{
    scoped(matcher_deinit) struct matcher matcher;
    matcher_init(&matcher, builds, family_ids);
    struct build_name *programs = builds->programs.list.items;
    autovec u32_vec olds = {0}, news = {0};
    find_unmatched(&matcher, true, &olds);
    find_unmatched(&matcher, false, &news);
    autovec VEC(struct candidate) candidates = {0};
    vec_each (old, &olds)
        vec_each (new, &news) {
            size_t alike =
                programs[*old].sides & programs[*new].sides ? 0 : likeness(&matcher, *old, *new);
            if (alike)
                vec_push(&candidates, (struct candidate){alike, *old, *new});
        }
    vec_sort(&candidates, most_alike_first);

    autovec VEC(struct candidate) pairs = {0};
    vec_each (pair, &candidates) {
        struct build_name *old = &programs[pair->old], *new = &programs[pair->new];
        if (new->common || (old->sides & new->sides))
            continue;
        const struct interner *texts = &builds->programs.texts;
        autofree char *common = xasprintf("%s|%s", old->common ?: interned(texts, pair->old),
                                          interned(texts, pair->new));
        old->common = new->common = intern_text(&builds->commons, common);
        old->sides |= new->sides;
        vec_push(&pairs, *pair);
    }
    vec_each (pair, &pairs)
        programs[pair->new].common = programs[pair->old].common;
}

// Code without a name goes by that of its binary, as "[svc]" or "svc+0x1a40".
static void match_nameless(struct builds *builds)
{
    for (size_t id = 0; id < builds->functions.list.count; id++) {
        const char *name = interned(&builds->functions.texts, id), *start = name + (*name == '[');
        const char *end = start > name ? strrchr(name, ']') : strstr(name, "+0x");
        autofree char *program = xstrndup(start, end ? end - start : 0);
        const char *common = builds_program(builds, program);
        if (!end || common == program)
            continue;
        autofree char *renamed = xasprintf("%.*s%s%s", (int)(start - name), name, common, end);
        builds->functions.list.items[id].common = intern_text(&builds->commons, renamed);
    }
}

void builds_match(struct builds *builds, bool may_join)
{
    scoped(interner_deinit) struct interner stable = {0};
    autovec u32_vec family_ids = {0};
    find_families(builds, &stable, &family_ids);
    match_functions(builds, &stable, &family_ids, may_join);
    match_programs(builds, &family_ids);
    match_nameless(builds);
}

void builds_deinit(struct builds *builds)
{
    interner_deinit(&builds->programs.texts);
    vec_free(&builds->programs.list);
    interner_deinit(&builds->functions.texts);
    vec_free(&builds->functions.list);
    interner_deinit(&builds->holdings);
    interner_deinit(&builds->commons);
}

// ---- Asking

static const char *common_name(const struct build_names *names, const char *name)
{
    u32 id = interner_find(&names->texts, name, strlen(name));
    return id == NO_ID ? name : names->list.items[id].common ?: name;
}

const char *builds_program(const struct builds *builds, const char *name)
{
    return common_name(&builds->programs, name);
}

const char *builds_function(const struct builds *builds, const char *name)
{
    return common_name(&builds->functions, name);
}

const char *builds_thread(const struct builds *builds, const char *name)
{
    for (size_t id = 0; id < builds->programs.list.count; id++) {
        const char *common = builds->programs.list.items[id].common;
        if (common && !strncmp(name, interned(&builds->programs.texts, id), COMM_LENGTH_MAX))
            return common;
    }
    return name;
}

// ---- Folded stacks

static void add_folded(struct builds *builds, const struct folded *folded, bool reversed)
{
    const struct stack_node *links = folded->stacks.nodes.items;
    const struct folded_node *nodes = folded->nodes.items;
    autofree u32 *roots = xcalloc(folded->nodes.count, sizeof *roots);
    autofree u8 *sides_added = xcalloc(folded->nodes.count, sizeof *sides_added);
    for (u32 node = 0; node < folded->nodes.count; node++) {
        roots[node] = links[node].caller == EMPTY_STACK ? node : roots[links[node].caller];
        u32 thread = reversed ? node : roots[node];
        const char *program = nodes[thread].kind == CODE_TASK ? folded_name(folded, thread) : NULL;
        for (size_t side = 0; side < 2; side++) {
            if (!(side ? nodes[node].self.period : nodes[node].base))
                continue;
            // Unless they are reversed, stacks that share a node share their thread too.
            for (u32 at = node; at != EMPTY_STACK && (reversed || !(sides_added[at] >> side & 1));
                 at = links[at].caller) {
                add(builds, side, program,
                    program && at == thread ? NULL : folded_name(folded, at));
                sides_added[at] |= 1 << side;
            }
        }
    }
}

struct error *folded_match_builds(struct folded *folded, bool reversed)
{
    scoped(builds_deinit) struct builds builds = {0};
    add_folded(&builds, folded, reversed);
    builds_match(&builds, true);
    if (!builds.commons.entries.count)
        return NULL;
    for (u32 node = 0; node < folded->nodes.count; node++) {
        bool is_thread = folded->nodes.items[node].kind == CODE_TASK;
        const char *name = folded_name(folded, node);
        folded->stacks.nodes.items[node].top =
            intern(&folded->names, (is_thread ? builds_program : builds_function)(&builds, name));
    }
    // Stacks that have become alike are added up by being copied.
    scoped(folded_deinit) struct folded apart = *folded;
    *folded = (struct folded){apart.labels};
    return folded_merge(folded, &apart, (struct refolding){0});
}
