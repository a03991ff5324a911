#include "analysis/hotspots.h"

#include "base/parse.h"
#include "base/slice.h"
#include "base/suggest.h"
#include "symbols/demangle.h"

enum {
    CANDIDATES_MAX = 12
};

struct hotspot_entry {
    u32 measure, function;
    struct spot spot;
};

static int compare_entries(const void *left, const void *right)
{
    const struct hotspot_entry *a = left, *b = right;
    return COMPARE(pair_key(a->measure, a->function), pair_key(b->measure, b->function))
               ?: COMPARE(a->spot.offset, b->spot.offset);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    return COMPARE(a->measure, b->measure)
               ?: COMPARE(b->weight.period, a->weight.period) ?: COMPARE(a->function, b->function);
}

static struct weight whole_of(const struct hotspots *hotspots, const struct profile *profile,
                              u32 measure)
{
    struct weight whole = {0};
    for (size_t event = 0; event < profile->totals.count; event++)
        if (hotspots->measures.by_event.items[event] == measure)
            weight_add(&whole, profile->totals.items[event].all);
    return whole;
}

// Of one function, or with NULL of all.
static void build(struct hotspots *hotspots, const struct profile *profile,
                  const struct function *only)
{
    struct frames *frames = profile->frames;
    *hotspots = (struct hotspots){frames};
    measures_init(&hotspots->measures, profile->header, false);
    autovec VEC(struct hotspot_entry) entries = {0};
    scoped(pairs_deinit) struct pairs known = {0};
    vec_each (tally, &profile->tallies) {
        const struct frame *frame = &frames->list.items[tally->frame];
        const struct function *function = frame_function(frames, frame);
        if (!function || (only && function != only))
            continue;
        u32 measure =
            hotspots->measures.by_event.items[profile_context(profile, tally->context)->event];
        u32 id = pairs_intern(&known, tally->frame, measure, entries.count);
        if (id == entries.count)
            vec_push(&entries, (struct hotspot_entry){
                                   measure, function - frames->functions.items, {frame->offset}});
        weight_add(&entries.items[id].spot.weight, tally->weight);
    }
    vec_sort(&entries, compare_entries);
    vec_reserve(&hotspots->spots, entries.count); // so that they stay put
    struct hot_function *hot = NULL;
    vec_each (entry, &entries) {
        if (!hot || hot->measure != entry->measure || hot->function != entry->function)
            hot = vec_push(
                &hotspots->functions,
                (struct hot_function){entry->function, entry->measure,
                                      .whole = whole_of(hotspots, profile, entry->measure),
                                      .spots = hotspots->spots.items + hotspots->spots.count});
        if (!hot->spot_count || vec_last(&hotspots->spots)->offset != entry->spot.offset) {
            vec_push(&hotspots->spots, (struct spot){entry->spot.offset});
            hot->spot_count++;
        }
        weight_add(&vec_last(&hotspots->spots)->weight, entry->spot.weight);
        weight_add(&hot->weight, entry->spot.weight);
    }
    vec_sort(&hotspots->functions, heaviest_first);
}

void hotspots_build(struct hotspots *hotspots, const struct profile *profile)
{
    build(hotspots, profile, NULL);
}

const struct hot_function *hotspots_build_one(struct hotspots *hotspots,
                                              const struct profile *profile, function_id function,
                                              u32 event)
{
    build(hotspots, profile, &profile->frames->functions.items[function]);
    u32 measure = hotspots->measures.by_event.items[event];
    vec_each (hot, &hotspots->functions)
        if (hot->measure == measure)
            return hot;
    return vec_push(&hotspots->functions, (struct hot_function){function, measure});
}

static int compare_spots(const void *left, const void *right)
{
    return COMPARE(((const struct spot *)left)->offset, ((const struct spot *)right)->offset);
}

typedef VEC(struct spot) spot_vec;

// Adds a spot without weight at each offset where one of these has samples.
static void gather_offsets(spot_vec *all, const struct hot_function *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; members[i] && at < members[i]->spot_count; at++)
            vec_push(all, (struct spot){members[i]->spots[at].offset});
    vec_sort(all, compare_spots);
    vec_drop_repeats(all, offset);
}

// Adds a function's entry for one measure. `own` has its samples, or is NULL if there are none.
static void add_member(struct hotspots *joined, struct hot_function member,
                       const struct hot_function *own, const spot_vec *offsets)
{
    member.weight = own ? own->weight : (struct weight){0};
    member.spots = joined->spots.items + joined->spots.count;
    member.spot_count = offsets->count;
    vec_push(&joined->functions, member);
    size_t next = 0;
    vec_each (spot, offsets) {
        bool has_samples = own && next < own->spot_count && own->spots[next].offset == spot->offset;
        vec_push(&joined->spots, has_samples ? own->spots[next++] : *spot);
    }
}

size_t hotspots_join_measures(struct hotspots *hotspots, const struct profile *profile)
{
    autovec VEC(struct hot_function) columns = {0};
    autovec u32_vec column_by_measure = {0};
    for (u32 measure = 0; measure < hotspots->measures.list.count; measure++) {
        struct weight whole = whole_of(hotspots, profile, measure);
        vec_push(&column_by_measure, columns.count);
        if (whole.samples)
            vec_push(&columns, (struct hot_function){.measure = measure, .whole = whole});
    }
    size_t width = columns.count;
    scoped(map_deinit) struct map row_by_function = {0};
    autovec u32_vec functions = {0};
    autovec VEC(const struct hot_function *) cells = {0};
    vec_each (hot, &hotspots->functions) {
        u32 row = map_intern(&row_by_function, hot->function, functions.count);
        if (row == functions.count)
            vec_push(&functions, hot->function);
        vec_extend(&cells, functions.count * width, 0);
        cells.items[row * width + column_by_measure.items[hot->measure]] = hot;
    }
    struct hotspots joined = {hotspots->frames, hotspots->measures};
    vec_reserve(&joined.spots, hotspots->spots.count * width); // so that they stay put
    for (size_t row = 0; row < functions.count; row++) {
        autovec spot_vec offsets = {0};
        gather_offsets(&offsets, cells.items + row * width, width);
        for (size_t i = 0; i < width; i++) {
            columns.items[i].function = functions.items[row];
            add_member(&joined, columns.items[i], cells.items[row * width + i], &offsets);
        }
    }
    vec_free(&hotspots->functions);
    vec_free(&hotspots->spots);
    *hotspots = joined;
    return width;
}

void hotspots_deinit(struct hotspots *hotspots)
{
    measures_deinit(&hotspots->measures);
    vec_free(&hotspots->functions);
    vec_free(&hotspots->spots);
}

// ---- Choosing one by name

enum likeness {
    UNLIKE,
    CONTAINS_NAME, // only ever a candidate
    SHORT_FORM,
    SAME,
    SAME_IN_PROGRAM,
};

static const struct function *function_of(const struct hotspots *hotspots,
                                          const struct hot_function *hot)
{
    return &hotspots->frames->functions.items[hot->function];
}

static u64 address_of(const struct function *function)
{
    return image_shown_address(function->image, function->symbol.start);
}

// "parse" is short for "json::parse", "parse<char>", "parse.isra.0" and "parse@@LIB_1".
static enum likeness compare_names(const char *full, const char *name)
{
    if (streq(full, name))
        return SAME;
    for (const char *at = full; *name && (at = strstr(at, name)); at++) {
        const char *after = at + strlen(name);
        if ((at == full || strchr(":. ", at[-1])) && strchr(".<@ ", *after) &&
            !streq(after, "@plt"))
            return SHORT_FORM;
    }
    return strcasestr(full, name) ? CONTAINS_NAME : UNLIKE;
}

static enum likeness likeness_of(const struct hotspots *hotspots, const struct hot_function *hot,
                                 const char *word)
{
    const struct function *function = function_of(hotspots, hot);
    const char *mark = strrchr(word, '@');
    u64 address;
    bool has_address = mark && starts_with(mark, "@0x") && parse_u64(mark + 1, &address);
    autofree char *name = xstrndup(word, has_address ? (size_t)(mark - word) : strlen(word));
    enum likeness likeness =
        streq(function->symbol.name, name)
            ? SAME
            : compare_names(frames_function_name(hotspots->frames, hot->function), name);
    if (likeness == SAME && !image_is_in_kernel(function->image))
        likeness = SAME_IN_PROGRAM;
    return likeness > CONTAINS_NAME && has_address && address != address_of(function)
               ? CONTAINS_NAME
               : likeness;
}

bool hotspots_has_in_program(const struct hotspots *hotspots, const char *word)
{
    vec_each (hot, &hotspots->functions)
        if (likeness_of(hotspots, hot, word) == SAME_IN_PROGRAM)
            return true;
    return false;
}

u32 function_at_place(struct frames *frames, struct images *images, const char *word)
{
    const char *mark = strrchr(word, '+');
    u64 address, offset;
    if (!mark || !starts_with(mark, "+0x") || !parse_u64(mark + 1, &address))
        return NO_ID;
    vec_each (image, &images->list) {
        if (!*image || !slice_is((struct slice){word, mark}, (*image)->name) ||
            !image_offset(*image, address, &offset))
            continue;
        frame_id frame = frames_intern(frames, *image, offset, false);
        frames_resolve(frames);
        const struct function *function = frame_function(frames, &frames->list.items[frame]);
        if (function)
            return function - frames->functions.items;
    }
    return NO_ID;
}

static bool has_inlined(const struct hotspots *hotspots, const struct hot_function *hot,
                        const char *word)
{
    autovec source_vec steps = {0};
    for (size_t i = 0; i < hot->spot_count; i++)
        image_find_sources(function_of(hotspots, hot)->image, hot->spots[i].offset, false, &steps);
    vec_each (step, &steps) {
        autofree char *plain = step->function ? demangle(step->function) : NULL;
        if (step->function && compare_names(plain ?: step->function, word) >= SHORT_FORM)
            return true;
    }
    return false;
}

typedef VEC(struct hot_function) function_vec;

static struct error *list_candidates(struct error *error, const struct hotspots *hotspots,
                                     const struct hot_function *candidates, size_t count)
{
    for (const struct hot_function *hot = candidates; hot < candidates + MIN(count, CANDIDATES_MAX);
         hot++) {
        const struct function *function = function_of(hotspots, hot);
        error = error_remedy(error, "%8.2f%%  %s@%#" PRIx64 "  in %s",
                             percent(hot->weight.period, hot->whole.period),
                             frames_function_name(hotspots->frames, hot->function),
                             address_of(function), function->image->key.path);
    }
    return count > CANDIDATES_MAX ? error_remedy(error, "    and %zu more", count - CANDIDATES_MAX)
                                  : error;
}

static struct error *unknown_name(const struct hotspots *hotspots, const char *word,
                                  const function_vec *alike)
{
    struct error *error = error_new("no function called '%s' has samples", word);
    autovec function_vec hosts = {0};
    vec_each (hot, &hotspots->functions)
        if (has_inlined(hotspots, hot, word))
            vec_push(&hosts, *hot);
    if (hosts.count)
        return list_candidates(error_remedy(error, "It was inlined; annotate one of these:"),
                               hotspots, hosts.items, hosts.count);
    if (alike->count)
        return list_candidates(error_remedy(error, "These have a name like it:"), hotspots,
                               alike->items, alike->count);
    struct suggestions near = {.typed = word};
    vec_each (hot, &hotspots->functions)
        suggest(&near, frames_function_name(hotspots->frames, hot->function));
    return list_candidates(error_remedy(error_suggest(error, &near, ""), "The hottest are:"),
                           hotspots, hotspots->functions.items, hotspots->functions.count);
}

// One file may be several images, and a runtime compiles a function more than once.
static bool is_same_code(const struct function *a, const struct function *b)
{
    return streq(a->image->key.path, b->image->key.path) &&
           (a->image->jit || a->symbol.start == b->symbol.start);
}

struct error *hotspots_choose(struct hotspots *hotspots, const char *word)
{
    autovec function_vec found = {0};
    enum likeness best = CONTAINS_NAME;
    vec_each (hot, &hotspots->functions) {
        enum likeness likeness = likeness_of(hotspots, hot, word);
        if (likeness > best)
            found.count = 0;
        best = MAX(best, likeness);
        if (likeness == best)
            vec_push(&found, *hot);
    }
    if (best == CONTAINS_NAME)
        return unknown_name(hotspots, word, &found);
    vec_each (hot, &found)
        if (!is_same_code(function_of(hotspots, hot), function_of(hotspots, found.items)))
            return list_candidates(
                error_remedy(error_new("several functions are called '%s'", word),
                             "Name one with its address, as below, or its binary with -d:"),
                hotspots, found.items, found.count);
    hotspots->functions.count = 0;
    vec_each (hot, &found)
        vec_push(&hotspots->functions, *hot);
    return NULL;
}
