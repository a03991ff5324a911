#include "profile/script_text.h"

#include "base/clock.h"

#include <ctype.h>

enum {
    ADDRESS_WIDTH = 16, // perf pads these fields on the left
    PERIOD_WIDTH = 10,
    WORDS_BEFORE_EVENT_MAX = 24,
};

static bool all_are(struct slice text, int (*test)(int))
{
    for (const char *at = text.at; at < text.end; at++)
        if (!test((u8)*at))
            return false;
    return text.at < text.end;
}

// ---- Headings

static bool parse_id(struct slice word, i32 *id)
{
    u64 value;
    bool is_number = slice_to_u64(word, &value) && value <= INT32_MAX;
    *id = is_number ? (i32)value : -1;
    return is_number || slice_is(word, "-1");
}

// "TID" or "PID/TID"
static bool parse_task(struct slice word, struct script_heading *heading)
{
    const char *slash = memchr(word.at, '/', slice_size(word));
    return slash ? parse_id((struct slice){word.at, slash}, &heading->pid) &&
                       parse_id((struct slice){slash + 1, word.end}, &heading->tid)
                 : parse_id(word, &heading->tid);
}

// "12.000345:"
static bool parse_time(struct slice word, i64 *time)
{
    const char *dot = memchr(word.at, '.', slice_size(word));
    u64 seconds, fraction;
    if (!dot || word.end - dot > 11 || !slice_to_u64((struct slice){word.at, dot}, &seconds) ||
        !slice_to_u64((struct slice){dot + 1, word.end - 1}, &fraction) ||
        seconds >= INT64_MAX / SECOND)
        return false;
    for (ptrdiff_t digits = word.end - dot - 2; digits < 9; digits++)
        fraction *= 10;
    *time = (i64)(seconds * SECOND + fraction);
    return true;
}

// A thread's name may hold anything, so what comes before the time is read from the right.
static void parse_origin(struct slice text, struct script_heading *heading)
{
    struct slice rest = text, word = slice_take_last(&rest);
    if (slice_size(word) <= 3 && all_are(word, isupper) && slice_size(slice_trim(rest))) {
        text = rest; // the field "misc"
        word = slice_take_last(&rest);
    }
    if (slice_starts(word, "[") && slice_ends(word, "]") &&
        parse_id((struct slice){word.at + 1, word.end - 1}, &heading->cpu)) {
        text = rest;
        word = slice_take_last(&rest);
    }
    heading->comm = slice_trim(parse_task(word, heading) ? rest : text);
}

// Without a time between them, only its width tells a period from a thread's id.
static struct slice take_period(struct slice text, struct script_heading *heading)
{
    struct slice rest = text, word = slice_take_last(&rest);
    u64 period;
    if (!slice_to_u64(word, &period) || word.end - slice_trim_end(rest).end <= PERIOD_WIDTH)
        return text;
    heading->period = period;
    return rest;
}

static void parse_after_time(struct slice text, struct script_heading *heading)
{
    struct slice rest = text, word = slice_take_first(&rest), after = rest;
    struct slice next = slice_take_first(&after);
    // Without an event after it, a number that is padded this far is an address.
    bool is_address = word.end - text.at > ADDRESS_WIDTH && !slice_ends(next, ":");
    u64 period;
    if (!is_address && slice_to_u64(word, &period)) {
        heading->period = period;
        text = rest;
        word = next;
        rest = after;
    }
    bool is_event = slice_ends(word, ":") && !slice_starts(word, "PERF_RECORD_");
    heading->event = (struct slice){word.at, is_event ? word.end - 1 : word.at};
    heading->rest = is_event ? rest : text;
}

bool parse_script_heading(struct slice line, bool bare, struct script_heading *heading)
{
    struct slice none = {line.end, line.end}, rest = line, event = none;
    *heading = (struct script_heading){none, none, none, -1, -1, -1, -1, 1};
    for (int i = 0; i < WORDS_BEFORE_EVENT_MAX && rest.at < rest.end; i++) {
        struct slice word = slice_take_first(&rest), before = {line.at, word.at};
        if (!slice_ends(word, ":"))
            continue;
        if (parse_time(word, &heading->time)) {
            parse_origin(before, heading);
            parse_after_time(rest, heading);
            return true;
        }
        before = slice_trim(before);
        if (!slice_size(event) && slice_size(before) &&
            (is_digit(before.end[-1]) || before.end[-1] == ']' || (bare && rest.at == rest.end)))
            event = word;
    }
    if (slice_size(event)) {
        heading->event = (struct slice){event.at, event.end - 1};
        heading->rest.at = event.end;
    }
    parse_origin(take_period((struct slice){line.at, event.at}, heading), heading);
    return bare || slice_size(event);
}

// ---- Frames

// Takes " (MODULE)" off the end. A path may have brackets of its own, and so may a symbol.
static struct slice take_module(struct slice *text)
{
    int depth = 0;
    for (const char *at = text->end; slice_ends(*text, ")") && at-- > text->at;) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0 && at > text->at && is_blank(at[-1])) {
            struct slice module = {at + 1, text->end - 1};
            text->end = at;
            return module;
        }
        if (depth == 0)
            break;
    }
    return (struct slice){text->end, text->end};
}

// Takes "+0x1f" off the end.
static i64 take_offset(struct slice *symbol)
{
    const char *plus = memrchr(symbol->at, '+', slice_size(*symbol));
    struct slice tail = {plus ?: symbol->end, symbol->end};
    if (!slice_starts(tail, "+0x") || !all_are((struct slice){tail.at + 3, tail.end}, isxdigit))
        return -1;
    symbol->end = tail.at;
    return slice_size(tail) > 3 + 8 ? -1 : (i64)slice_hex((struct slice){tail.at + 3, tail.end});
}

bool parse_script_frame(struct slice line, struct script_frame *frame)
{
    frame->address = slice_take_first(&line);
    frame->module = take_module(&line);
    frame->symbol = slice_trim(line);
    frame->offset = take_offset(&frame->symbol);
    return all_are(frame->address, slice_size(frame->module) ? isalnum : isxdigit);
}

bool is_surely_frame(struct slice text)
{
    struct script_frame frame;
    if (!parse_script_frame(text, &frame) || !all_are(frame.address, isxdigit))
        return false;
    struct slice module = frame.module;
    return slice_find(module, "/") || slice_starts(module, "[") || slice_is(module, "inlined") ||
           frame.offset >= 0 || slice_is(frame.symbol, "[unknown]");
}

struct slice script_trailing_frame(struct slice rest)
{
    const char *arrow = slice_find(rest, " => "); // between the ends of a branch
    rest.end = arrow ?: rest.end;
    struct slice frame = {rest.end, rest.end}, whole = rest;
    for (const char *before = rest.at; rest.at < rest.end; before = rest.at) {
        struct slice word = slice_take_first(&rest);
        if (word.end - before > ADDRESS_WIDTH && all_are(word, isxdigit))
            frame.at = word.at;
    }
    // Text that was pasted may have lost the padding.
    return !slice_size(frame) && is_surely_frame(whole) ? slice_trim(whole) : frame;
}

bool looks_like_script(const struct slice *lines, size_t count)
{
    int lead = 0;
    for (size_t i = 0; i < count; i++) {
        struct script_heading heading;
        struct script_frame frame;
        struct slice line = lines[i];
        struct slice rest = line, last = slice_take_last(&rest);
        bool ends_in_count = is_digit(*last.at) && is_digit(last.end[-1]);
        if (parse_script_heading(line, false, &heading) && (heading.time >= 0 || !ends_in_count))
            lead++;
        else if (is_blank(*line.at) && parse_script_frame(line, &frame))
            lead += *line.at == '\t' || slice_size(frame.module) ? 2 : -1;
        else if (is_surely_frame(line))
            lead += 2;
        else
            lead -= ends_in_count && !is_blank(*line.at);
    }
    return lead > 0;
}

// ---- Names

// Past the signs of an operator's name, which are not brackets.
static const char *skip_operator(struct slice rest)
{
    if (slice_starts(rest, "()"))
        return rest.at + 2;
    while (rest.at < rest.end && *rest.at && strchr("<>-=", *rest.at))
        rest.at++;
    return rest.at;
}

struct slice without_parameters(struct slice name)
{
    const char *cut = NULL;
    int depth = 0;
    for (const char *at = name.at; at < name.end; at++) {
        struct slice rest = {at, name.end};
        if (slice_starts(rest, "operator")) {
            at = skip_operator((struct slice){at + strlen("operator"), name.end}) - 1;
        } else if (slice_starts(rest, "->")) {
            at++;
        } else if (*at == '(' || *at == '<' || *at == '[' || *at == '{') {
            bool is_receiver = at == name.at || at[-1] == '.'; // in Go
            if (depth++ == 0 && *at == '(' && !cut && !is_receiver)
                cut = at;
        } else if (*at == ')' || *at == '>' || *at == ']' || *at == '}') {
            depth -= depth > 0;
        } else if (depth == 0 && slice_starts(rest, "::")) {
            cut = NULL; // that was a scope: an anonymous namespace, or the function around a lambda
        }
    }
    return cut ? slice_trim_end((struct slice){name.at, cut}) : name;
}
