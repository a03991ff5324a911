#include "profile/import.h"

#include "base/bytes.h"

enum {
    DECIMALS_MAX = 9,
    PAIRS_THAT_SUGGEST_A_DIFF = 10
};

struct decimal {
    u64 whole;
    u32 billionths;
};

struct folded_importer {
    struct folded *folded;
    const struct import_request *request;
    struct folded_path path;
    struct slice last; // the text of that stack
    u32_vec ends;      // where each of its frames ends in that
};

static void importer_deinit(struct folded_importer *importer)
{
    vec_free(&importer->path.nodes);
    vec_free(&importer->ends);
}

struct error *error_too_heavy(const struct line_reader *reader)
{
    return error_remedy(error_new("by line %" PRIu64 ", the counts in %s add up to more than 10^18",
                                  reader->number, reader->input->name),
                        "Use a larger unit.");
}

// ---- Counts

// "1e+06", as awk prints a large sum.
static bool parse_exponential(struct slice word, struct decimal *count)
{
    char text[32] = {0}, *end;
    if (slice_size(word) >= sizeof text || !is_digit(*word.at) || !slice_find(word, "e+"))
        return false;
    double value = strtod(memcpy(text, word.at, slice_size(word)), &end);
    *count = (struct decimal){value < 1e19 ? (u64)value : UINT64_MAX};
    return !*end;
}

// Takes a count, and the blanks before it, off the end of a line that has more than that.
static bool take_count(struct slice *line, struct decimal *count)
{
    struct slice rest = *line, word = slice_take_last(&rest);
    rest = slice_trim_end(rest);
    if (!slice_size(rest))
        return false;
    const char *dot = slice_find(word, ".") ?: word.end, *at = dot + (dot < word.end);
    bool is_plain = slice_to_u64((struct slice){word.at, dot}, &count->whole);
    count->billionths = 0;
    for (u32 unit = 100000000; at < word.end && is_digit(*at); at++, unit /= 10)
        count->billionths += unit * (*at - '0');
    if (!(is_plain && at == word.end) && !parse_exponential(word, count))
        return false;
    bool ends_in_blank_name = rest.end[-1] == ';' && word.at - rest.end > 1;
    *line = (struct slice){rest.at, rest.end + ends_in_blank_name};
    return true;
}

static u32 decimals_of(struct decimal count)
{
    u32 decimals = count.billionths ? DECIMALS_MAX : 0;
    for (u32 rest = count.billionths; rest && rest % 10 == 0; rest /= 10)
        decimals--;
    return decimals;
}

// In the units of `folded`; above FOLDED_WEIGHT_MAX if it is too large for them.
static u64 weight_of(const struct folded *folded, struct decimal count)
{
    u64 unit = folded_unit(folded);
    return count.whole > FOLDED_WEIGHT_MAX / unit
               ? UINT64_MAX
               : count.whole * unit + (count.billionths * unit + 500000000) / 1000000000;
}

// A thread's name may start as a comment does. Its frames follow with no space between.
static bool is_remark(struct slice line)
{
    if (likely(!is_comment(line)))
        return false;
    const char *semicolon = slice_find(line, ";");
    struct decimal count;
    return !semicolon || !take_count(&line, &count) || semicolon + 1 >= line.end ||
           is_blank(semicolon[1]);
}

// What the lines would be if their last two numbers were both counts.
struct pairing {
    u64 lines, stacks; // the second counts those that differ
    bool has_zero;     // as a stack that is new, or gone, would
    u64 single;        // the number of a line that has only one, or 0
};

static struct pairing try_pairing(const struct line_reader *reader)
{
    struct input input = *reader->input;
    struct line_reader ahead = {&input, reader->number, .terminator = reader->terminator};
    scoped(map_deinit) struct map seen = {0};
    struct pairing pairing = {0};
    struct decimal count, base;
    for (struct slice line; !pairing.single && input.mapping && line_reader_next(&ahead, &line);) {
        if (is_remark(line = slice_trim(line)) || !take_count(&line, &count))
            continue;
        if (!take_count(&line, &base)) {
            pairing.single = ahead.number;
            continue;
        }
        u64 key = hash_bytes(line.at, slice_size(line));
        pairing.lines++;
        pairing.stacks += map_get(&seen, key) == NO_ID;
        pairing.has_zero |= !count.whole || !base.whole;
        map_set(&seen, key, 0);
    }
    return pairing;
}

// A name can end in a number too, as "phase 2" does. In a comparison every line has two numbers,
// and no stack comes twice.
static bool has_two_counts(const struct line_reader *reader, struct notes *notes)
{
    struct pairing pairing = try_pairing(reader);
    const char *name = reader->input->name;
    if (pairing.single && pairing.lines >= PAIRS_THAT_SUGGEST_A_DIFF)
        note_warning(notes, "line %" PRIu64 " of %s has one count, so no line is taken to have two",
                     pairing.single, name);
    if (pairing.single || !pairing.lines)
        return false;
    bool are_many = pairing.stacks >= PAIRS_THAT_SUGGEST_A_DIFF;
    bool repeats = pairing.stacks < pairing.lines;
    bool has_two = !repeats || (are_many && pairing.stacks > pairing.lines / 2);
    if (repeats || !(are_many || pairing.has_zero))
        note_warning(
            notes, "every line of %s ends in two numbers, and the first is taken for %s", name,
            has_two ? "a baseline's count. If it is part of a name, add --trailing-counts 1"
                    : "part of a name. If it is a baseline's count, add --trailing-counts 2");
    return has_two;
}

// ---- Stacks

static bool in_square_brackets(const char *start, const char *at)
{
    const char *open = memrchr(start, '[', at - start);
    return open && !memchr(open, ']', at - open);
}

// The semicolon in a Rust type such as "[u8; 2]" ends no frame.
static const char *end_of_frame(struct slice rest)
{
    for (const char *from = rest.at, *at; (at = memchr(from, ';', rest.end - from)); from = at + 1)
        if (at + 1 == rest.end || at[1] != ' ' || !in_square_brackets(from, at))
            return at;
    return rest.end;
}

static size_t common_length(struct slice a, struct slice b)
{
    size_t most = MIN(slice_size(a), slice_size(b)), same = 0;
    while (same + sizeof(u64) <= most && load_u64(a.at + same) == load_u64(b.at + same))
        same += sizeof(u64);
    while (same < most && a.at[same] == b.at[same])
        same++;
    return same;
}

static struct slice innermost(struct slice stack, u64 most)
{
    u64 frames = 0;
    for (struct slice rest = stack; rest.at < rest.end; rest.at = end_of_frame(rest) + 1)
        frames++;
    for (; frames > most; frames--)
        stack.at = end_of_frame(stack) + 1;
    return stack;
}

// Folded text is mostly sorted, so most of a line repeats the one before and need not be read.
static u32 node_of(struct folded_importer *importer, struct slice stack)
{
    struct folded *folded = importer->folded;
    size_t same = common_length(importer->last, stack);
    while (importer->ends.count && *vec_last(&importer->ends) + 1 >= same)
        importer->ends.count--;
    importer->last = stack;
    struct slice rest = stack;
    rest.at += importer->ends.count ? *vec_last(&importer->ends) + 1 : 0;
    u32 node;
    do {
        struct slice name = {rest.at, end_of_frame(rest)};
        u32 id = intern_bytes(&folded->names, name.at, slice_size(name));
        node = folded_extend_path(folded, &importer->path, importer->ends.count,
                                  (struct folded_call){id, kind_of_name(name)});
        vec_push(&importer->ends, name.end - stack.at);
        rest.at = name.end + 1;
    } while (rest.at < rest.end);
    return node;
}

struct error *import_folded(struct folded *folded, struct line_reader *reader,
                            const struct import_request *request)
{
    TRY(input_map(reader->input));
    scoped(importer_deinit) struct folded_importer importer = {folded, request,
                                                               .last = slice_of("")};
    folded->bare_counts = true;
    folded->has_base =
        request->counts ? request->counts == 2 : has_two_counts(reader, request->notes);
    u64 first_like_comment = 0;
    for (struct slice line; line_reader_next(reader, &line);) {
        struct decimal count, base = {0};
        if (!slice_size(line = slice_trim(line)) || is_remark(line))
            continue;
        if (is_comment(line) && !first_like_comment)
            first_like_comment = reader->number;
        if (!take_count(&line, &count) || (folded->has_base && !take_count(&line, &base))) {
            line_reader_skip(reader, reader->number);
            continue;
        }
        folded_refine(folded, MAX(decimals_of(count), decimals_of(base)), count.whole | base.whole);
        u64 weight = weight_of(folded, count), base_weight = weight_of(folded, base);
        if (weight > FOLDED_WEIGHT_MAX - folded->whole.period ||
            base_weight > FOLDED_WEIGHT_MAX - folded->whole_base)
            return error_too_heavy(reader);
        u32 node =
            node_of(&importer, request->max_stack ? innermost(line, request->max_stack) : line);
        folded_add(folded, (struct folded_sample){node, NO_TIME, {1, weight}});
        folded_add_base(folded, node, base_weight);
    }
    TRY(line_reader_finish(reader, "a stack and a count",
                           folded->nodes.count ? request->notes : NULL));
    if (first_like_comment)
        note_warning(request->notes,
                     "line %" PRIu64 " of %s starts with '#' but has a stack and a count, so it "
                     "and any like it are counted",
                     first_like_comment, reader->input->name);
    if (folded->nodes.count == 0)
        return error_remedy(error_new("%s has no stacks", reader->input->name),
                            "Give a recording, the text of 'perf script', or folded stacks such as "
                            "'main;parse;read 12'.");
    return NULL;
}
