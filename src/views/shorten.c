#include "views/shorten.h"

#include "base/slice.h"
#include "base/vec.h"

#include <ctype.h>

enum {
    DEPTH_MAX = 2, // of the brackets in a name that does not fit whole
    HASH_LENGTH = 16,
    PIECE_MIN = 4 // the least of a word that is worth keeping
};

// A name with less in its brackets.
struct name_outline {
    struct buffer text;
    u32_vec scopes; // where each starts in the text; the last is the function
};

static void outline_deinit(struct name_outline *outline)
{
    buffer_free(&outline->text);
    vec_free(&outline->scopes);
}

static size_t characters_in(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t at = 0; at < size; at++)
        count += (text[at] & 0xc0) != 0x80;
    return count;
}

static bool fits(const char *text, size_t room)
{
    return characters_in(text, strlen(text)) <= room;
}

static void put_cut(struct buffer *out, const char *text, size_t room, const char *mark)
{
    if (fits(text, room)) {
        put_text(out, text);
        return;
    }
    size_t size = 0;
    while ((text[size] & 0xc0) == 0x80 || --room)
        size++;
    put_bytes(out, text, size);
    put_text(out, mark);
}

static void put_plain(struct buffer *out, const char *name, size_t room, const char *mark)
{
    const char *offset = strrchr(name, '+');
    if (!offset || !starts_with(offset, "+0x") || !fits(offset, MAX(room, PIECE_MIN) - PIECE_MIN)) {
        put_cut(out, name, room, mark);
        return;
    }
    autofree char *binary = xstrndup(name, offset - name);
    put_cut(out, binary, room - characters_in(offset, strlen(offset)), mark);
    put_text(out, offset);
}

static bool is_letter(char c)
{
    return isalnum((u8)c) || c == '_' || c & 0x80;
}

static bool is_separator(const char *at)
{
    return at[0] == ':' && at[1] == ':' && at[2] != '<';
}

// An operator's name and an arrow are words, so that their signs open and close nothing.
static struct slice token_at(const char *at)
{
    static const char *const signs[] = {"()", "<=>", "<<=", ">>=", "<<", ">>",
                                        "<=", ">=",  "->*", "->",  "<",  ">"};
    struct slice token = {at, at};
    while (is_letter(*token.end))
        token.end++;
    for (size_t i = 0; slice_is(token, "operator") && i < ARRAY_SIZE(signs); i++)
        token.end += starts_with(token.end, signs[i]) ? strlen(signs[i]) : 0;
    if (token.end == at)
        token.end += is_separator(at) || (at[0] == '-' && at[1] == '>') ? 2 : 1;
    return token;
}

static const char *scope_at(struct name_outline *outline, size_t index)
{
    return buffer_string(&outline->text) + outline->scopes.items[index];
}

// In brackets, a path loses all but its last word, and what is more than `depth_max` deep is left
// out. Rust's leading `<Type as Trait>` always stays. Fails if the brackets do not pair.
static bool draw_outline(struct name_outline *outline, const char *name, int depth_max,
                         const char *mark)
{
    struct buffer *text = &outline->text;
    text->size = outline->scopes.count = 0;
    vec_push(&outline->scopes, 0);
    int depth = 0;
    bool hiding = false;
    for (struct slice token = {name, name}; *token.end;) {
        token = token_at(token.end);
        if ((*token.at == '>' || *token.at == ')') && --depth < 0)
            return false;
        int shown = MAX(depth_max, outline->scopes.count == 1 && *name == '<');
        bool separates = is_separator(token.at), was_hiding = hiding;
        bool in_path = separates || (is_letter(*token.at) && is_separator(token.end));
        hiding = depth > shown || (depth && in_path);
        if (!hiding)
            put_bytes(text, token.at, slice_size(token));
        else if (!was_hiding)
            put_text(text, mark);
        if (separates && !hiding &&
            !starts_with(scope_at(outline, outline->scopes.count - 1), "operator "))
            vec_push(&outline->scopes, text->size);
        depth += *token.at == '<' || *token.at == '(';
    }
    return depth == 0;
}

static bool is_hash(const char *scope)
{
    return *scope == 'h' && strspn(scope + 1, "0123456789abcdef") == HASH_LENGTH &&
           !scope[1 + HASH_LENGTH];
}

// Where the function's own name starts: a closure or a hash belongs to what comes before it.
static size_t own_scope(struct name_outline *outline)
{
    size_t own = outline->scopes.count - 1;
    own -= own && starts_with(scope_at(outline, own), "operator()") &&
           *scope_at(outline, own - 1) == '{';
    while (own && (*scope_at(outline, own) == '{' || is_hash(scope_at(outline, own))))
        own--;
    return own;
}

// Puts `kept` bytes of the outline, a mark, and its scopes from `first` on, if all that fits.
static bool put_with_gap(struct buffer *out, struct name_outline *outline, size_t kept,
                         size_t first, size_t room, const char *mark)
{
    size_t used = characters_in(outline->text.data, kept) + strlen("~::");
    if (used > room || !fits(scope_at(outline, first), room - used))
        return false;
    put_bytes(out, outline->text.data, kept);
    put_format(out, "%s::%s", mark, scope_at(outline, first));
    return true;
}

// Many functions are called "run", so the end of the class's name is worth more than a gap.
static bool put_with_class(struct buffer *out, struct name_outline *outline, size_t own,
                           size_t room, const char *mark)
{
    const char *class = scope_at(outline, own - 1), *function = scope_at(outline, own);
    size_t length = 0, used = strlen("~::") + characters_in(function, strlen(function));
    while (isalnum((u8) class[length]) || class[length] == '_')
        length++;
    size_t kept = room > used ? MIN(room - used, length) : 0;
    if (kept >= PIECE_MIN)
        put_format(out, "%s%.*s::%s", mark, (int)kept, class + length - kept, function);
    return kept >= PIECE_MIN;
}

void put_shortened(struct buffer *out, const char *name, size_t room, const char *mark)
{
    if (!room)
        return;
    scoped(outline_deinit) struct name_outline outline = {0};
    bool has_scopes = strstr(name, "::");
    for (int depth = DEPTH_MAX; depth >= 0; depth--) {
        const char *last = outline.scopes.count ? buffer_string(&outline.text) : name;
        if (fits(last, room)) {
            put_text(out, last);
            return;
        }
        if (!has_scopes || !draw_outline(&outline, name, depth, mark)) {
            put_plain(out, name, room, mark);
            return;
        }
    }
    size_t own = fits(buffer_string(&outline.text), room) ? 0 : own_scope(&outline);
    for (size_t first = 2; first < own; first++)
        if (put_with_gap(out, &outline, outline.scopes.items[1], first, room, mark))
            return;
    if ((own > 1 && put_with_gap(out, &outline, 0, own - 1, room, mark)) ||
        (own > 0 && (put_with_class(out, &outline, own, room, mark) ||
                     put_with_gap(out, &outline, 0, own, room, mark))))
        return;
    put_cut(out, scope_at(&outline, own), room, mark);
}
