#include "probes/arguments.h"

#include "base/parse.h"
#include "base/suggest.h"
#include "probes/variables.h"

#include <errno.h>

#define NAME_PARTS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$"

enum {
    ARGUMENT_NAME_MAX = 28, // the kernel takes 32, and repeats get a suffix
    LISTED_MAX = 60
};

// [NAME=]ROOT[->MEMBER | .MEMBER | [INDEX]]...[:TYPE][@user]
struct word {
    const char *name, *expression, *root, *steps, *cast;
    bool from_user;
};

// The value that an expression has reached. Its root is located late, once it is known which of the
// root's bytes are wanted, since those of a structure may be spread over several registers.
struct member_walk {
    struct program *program;
    struct point *point;
    struct variable root;
    bool is_located;
    struct fetch fetch;
    struct variable_type type;
    u64 bit_offset; // from the root or from `fetch`
    u32 bit_size;
    const char *last_name;
};

static struct word split_word(struct arena *arena, const char *text)
{
    struct word word = {0};
    char *rest = arena_strdup(arena, text), *mark;
    if (rest[strspn(rest, NAME_PARTS)] == '=')
        word.name = strsep(&rest, "=");
    if ((word.from_user = ends_with(rest, "@user")))
        rest[strlen(rest) - strlen("@user")] = '\0';
    if ((mark = strrchr(rest, ':')) && !strchr(mark, '"')) {
        *mark = '\0';
        word.cast = mark + 1;
    }
    word.expression = rest;
    word.steps = rest + strspn(rest, NAME_PARTS);
    word.root = arena_copy(arena, rest, word.steps - rest);
    return word;
}

static struct error *error_listing(struct error *error, const char *lead, const char *typed,
                                   const string_vec *names)
{
    struct suggestions near = {.typed = typed};
    autobuffer struct buffer list = {0};
    for (size_t i = 0; i < names->count; i++) {
        suggest(&near, names->items[i]);
        if (i <= LISTED_MAX)
            put_format(&list, "%s%s", i ? ", " : "", i < LISTED_MAX ? names->items[i] : "…");
    }
    error = error_suggest(error, &near, "");
    return list.size ? error_remedy(error, "%s %s.", lead, buffer_string(&list)) : error;
}

// ---- Walking

static struct error *settle(struct member_walk *walk, u64 size)
{
    u64 bytes = walk->bit_offset / 8;
    walk->bit_offset %= 8;
    if (!walk->is_located)
        TRY(variable_locate(walk->program, walk->point, &walk->root, bytes, size, &walk->fetch));
    else if (walk->fetch.in_memory)
        walk->fetch.offset = (i64)(walk->fetch.offset + bytes);
    else
        walk->fetch.shift = 8 * bytes;
    walk->is_located = true;
    return NULL;
}

static struct error *follow_pointer(struct member_walk *walk, struct type_shape pointer)
{
    TRY(settle(walk, pointer.size));
    if (walk->fetch.in_memory && walk->program->arch->word_size != sizeof(void *))
        return variable_unreadable(walk->program, walk->point, walk->last_name,
                                   "a 32-bit pointer in memory, which the kernel cannot follow");
    fetch_follow(walk->program, &walk->fetch);
    walk->type = pointer.element;
    return NULL;
}

// Either of "->" and "." follows a pointer, which also serves references.
static struct error *step_to_member(struct member_walk *walk, const char *name)
{
    struct type_shape shape = type_shape(walk->type);
    TRY(shape.kind == SHAPE_POINTER ? follow_pointer(walk, shape) : NULL);
    walk->type = shape.kind == SHAPE_ARRAY ? shape.element : walk->type;
    autovec member_vec members = {0};
    scoped(string_vec_free) string_vec names = {0};
    type_members(walk->program, walk->type, &members);
    vec_each (member, &members) {
        if (streq(member->name, name)) {
            walk->type = member->type;
            walk->bit_offset += member->bit_offset;
            walk->bit_size = member->bit_size;
            walk->last_name = name;
            return NULL;
        }
        vec_push(&names, xstrdup(member->name));
    }
    return error_listing(
        error_new("%s has no member '%s'", type_name(walk->program, walk->type), name), "It has",
        name, &names);
}

static struct error *step_to_element(struct member_walk *walk, int index)
{
    struct type_shape shape = type_shape(walk->type);
    u64 size = type_shape(shape.element).size;
    if ((shape.kind != SHAPE_POINTER && shape.kind != SHAPE_ARRAY) || !size)
        return error_new("%s has no elements", type_name(walk->program, walk->type));
    // An array of one element is the old way to end a structure with any number of them.
    if (shape.kind == SHAPE_ARRAY && shape.size > size && (u64)index >= shape.size / size)
        return error_new("%s has only %" PRIu64 " elements", walk->last_name, shape.size / size);
    TRY(shape.kind == SHAPE_POINTER ? follow_pointer(walk, shape) : NULL);
    walk->type = shape.element;
    walk->bit_offset += 8 * size * index;
    return NULL;
}

static struct error *take_steps(struct member_walk *walk, const char *at)
{
    while (*at) {
        bool is_index = *at == '[';
        const char *start = at + (starts_with(at, "->") ? 2 : is_index || *at == '.');
        const char *end = start + strspn(start, NAME_PARTS);
        const char *name = arena_copy(&walk->program->arena, start, end - start);
        int index = 0;
        if (start == at || start == end || (is_index && (*end != ']' || !parse_int(name, &index))))
            return error_new("expected ->MEMBER, .MEMBER or [NUMBER] at '%s'", at);
        TRY(is_index ? step_to_element(walk, index) : step_to_member(walk, name));
        at = end + is_index;
    }
    return NULL;
}

// ---- Types

static bool is_text(struct type_shape shape)
{
    struct type_shape element = type_shape(shape.element);
    return (shape.kind == SHAPE_POINTER || shape.kind == SHAPE_ARRAY) &&
           element.kind == SHAPE_NUMBER && element.size == 1;
}

static struct error *read_as_string(struct member_walk *walk, struct type_shape shape,
                                    const char *expression)
{
    if (!is_text(shape) && !(shape.kind == SHAPE_POINTER && !type_shape(shape.element).kind))
        return error_new("'%s' is of type %s, which holds no string", expression,
                         type_name(walk->program, walk->type));
    TRY(shape.kind == SHAPE_POINTER ? follow_pointer(walk, shape) : settle(walk, 0));
    return walk->fetch.in_memory
               ? NULL
               : variable_unreadable(walk->program, walk->point, expression, "not in memory");
}

// The kernel reads a field of bits from a container, whose first byte is the one that is fetched.
static struct error *read_as_bits(struct member_walk *walk, u32 width, const char **type)
{
    u64 first = walk->fetch.shift + walk->bit_offset, container = 8;
    while (container < first + width)
        container *= 2;
    if (container > 64)
        return error_new("'%s' is spread over more than 64 bits", walk->last_name);
    *type =
        arena_format(&walk->program->arena, "b%u@%" PRIu64 "/%" PRIu64, width, first, container);
    return NULL;
}

static struct error *read_as_number(struct member_walk *walk, struct type_shape shape,
                                    const char **type)
{
    const char *cast = *type;
    bool is_whole = shape.kind == SHAPE_NUMBER || shape.kind == SHAPE_POINTER;
    u64 size = shape.size >= 8 || !shape.size ? 8 : shape.size >= 4 ? 4 : shape.size >= 2 ? 2 : 1;
    TRY(settle(walk, walk->bit_size || !is_whole ? 0 : size));
    if (shape.size > size && !(cast && cast[1] && !streq(cast, "auto")))
        note_warning(walk->program->notes, "only the first %" PRIu64 " bytes of '%s' are read",
                     size, walk->last_name);
    if (walk->bit_size || walk->fetch.shift) {
        if (shape.is_signed)
            note_warning(walk->program->notes,
                         "'%s' is read as bits, so it is shown without a sign", walk->last_name);
        return read_as_bits(walk, walk->bit_size ?: 8 * size, type);
    }
    int letter = shape.is_signed ? 's' : 'x';
    if (cast && streq(cast, "auto"))
        letter = shape.kind == SHAPE_NUMBER && !shape.is_signed && !shape.is_float ? 'u' : letter;
    else if (cast && strlen(cast) == 1 && strchr("sux", *cast))
        letter = (u8)*cast;
    else if (cast)
        return NULL;
    *type = arena_format(&walk->program->arena, "%c%" PRIu64, letter, 8 * size);
    return NULL;
}

static struct error *check_cast(const char *cast)
{
    static const char *const casts[] = {
        "s",      "s8",      "s16",    "s32",    "s64",  "u",   "u8",  "u16",
        "u32",    "u64",     "x",      "x8",     "x16",  "x32", "x64", "char",
        "string", "ustring", "symbol", "symstr", "auto", "%pd", "%pD",
    };
    if (!cast || (*cast == 'b' && strchr(cast, '@')))
        return NULL;
    autofree char *element = xstrndup(cast, strcspn(cast, "["));
    for (size_t i = 0; i < ARRAY_SIZE(casts); i++)
        if (streq(element, casts[i]))
            return NULL;
    return error_remedy(error_new("'%s' is not a type", cast),
                        "Use s, u or x, with or without 8, 16, 32 or 64; string; or auto.");
}

// ---- Arguments

static struct probe_argument *find_argument(const argument_vec *arguments, const char *name)
{
    vec_each (argument, arguments)
        if (argument->name && streq(argument->name, name))
            return argument;
    return NULL;
}

static const char *make_up_name(struct arena *arena, const argument_vec *arguments,
                                const char *from)
{
    char *stem = arena_format(arena, "%.*s", ARGUMENT_NAME_MAX, from + (*from == '$'));
    for (char *letter = stem; *letter; letter++)
        *letter = *letter == '$' || !strchr(NAME_PARTS, *letter) ? '_' : *letter;
    const char *name = stem;
    for (int repeat = 1; find_argument(arguments, name); repeat++)
        name = arena_format(arena, "%s_%d", stem, repeat);
    return name;
}

static struct error *add_walk(struct member_walk *walk, const struct word *word,
                              argument_vec *arguments)
{
    struct program *program = walk->program;
    walk->type = walk->root.type;
    walk->last_name = walk->root.name;
    TRY(take_steps(walk, word->steps));
    struct type_shape shape = type_shape(walk->type);
    const char *type = word->cast;
    if (type && streq(type, "auto") && is_text(shape))
        type = "string";
    if (type && (streq(type, "string") || streq(type, "ustring"))) {
        TRY(read_as_string(walk, shape, word->expression));
    } else {
        // ":u8[4]" is about what a pointer points at.
        TRY(type && strchr(type, '[') && shape.kind == SHAPE_POINTER ? follow_pointer(walk, shape)
                                                                     : NULL);
        TRY(read_as_number(walk, shape, &type));
    }
    const char *fetch = fetch_text(program, &walk->fetch, word->from_user);
    if (!fetch)
        return variable_unreadable(program, walk->point, word->expression, NULL);
    const char *stem = walk->last_name;
    if (word->cast && !*word->steps && *stem != '$' && !streq(word->cast, "auto")) // as perf has it
        stem = arena_format(&program->arena, "%s_%s", stem, word->cast);
    const char *name = word->name ?: make_up_name(&program->arena, arguments, stem);
    vec_push(arguments, (struct probe_argument){name, fetch, type});
    return NULL;
}

static struct error *add_raw(struct program *program, const struct word *word,
                             argument_vec *arguments)
{
    const char *type = word->cast;
    if (type && (streq(type, "auto") || strlen(type) == 1))
        type = arena_format(&program->arena, "%c64", *type == 'a' ? 's' : *type);
    vec_push(arguments, (struct probe_argument){word->name, word->expression, type});
    return NULL;
}

static struct error *add_result(struct program *program, struct point *point,
                                const struct word *word, argument_vec *arguments)
{
    bool needs_type = *word->steps || (word->cast && !strpbrk(word->cast, "0123456789"));
    struct word own = *word;
    const char *result = !point->is_exit                    ? "$retval"
                         : program->arch->has_link_register ? "%x0"
                                                            : "%ax";
    own.expression = *word->steps ? word->expression : result;
    struct member_walk walk = {program, point, {"$retval"}, .is_located = true, .fetch = {result}};
    walk.root.type = returned_type(program, point);
    struct type_shape shape = type_shape(walk.root.type);
    if (shape.is_float || (shape.kind == SHAPE_STRUCTURE && shape.size > sizeof(u64))) {
        const char *trouble = arena_format(
            &program->arena, "%s returns a %s, which is not in the register that $retval reads",
            point->function, type_name(program, walk.root.type));
        if (needs_type)
            return error_new("%s", trouble);
        note_warning(program->notes, "%s", trouble);
    }
    if (needs_type && shape.kind)
        return add_walk(&walk, word, arguments);
    return *word->steps ? program_lacks_dwarf(program, "members")
                        : add_raw(program, &own, arguments);
}

static struct error *add_all(struct program *program, struct point *point, const struct word *word,
                             argument_vec *arguments)
{
    if (word->name || *word->steps)
        return error_new("%s takes no name and has no members", word->root);
    autovec variable_vec variables = {0};
    TRY(variables_at(program, point, &variables));
    vec_each (variable, &variables) {
        struct word each = {NULL, variable->name, variable->name, "", word->cast};
        if (!variable->is_parameter && streq(word->root, "$params"))
            continue;
        struct error *error =
            add_walk(&(struct member_walk){program, point, *variable}, &each, arguments);
        if (error && variable->is_parameter)
            note_warning(program->notes, "%s, so it is left out", error->cause);
        error_free(error);
    }
    return NULL;
}

static struct error *find_root(struct member_walk *walk, bool is_return, const char *name)
{
    autovec variable_vec variables = {0};
    TRY(variables_at(walk->program, walk->point, &variables));
    scoped(string_vec_free) string_vec names = {0};
    vec_each (variable, &variables) {
        if (streq(variable->name, name))
            walk->root = *variable; // the innermost comes last
        vec_push(&names, xstrdup(variable->name));
    }
    if (walk->root.name && is_return)
        return error_remedy(
            error_new("'%s' is gone by the time %s has returned", name, walk->point->function),
            "Read it in a probe on the entry or on a line.");
    if (walk->root.name || variable_find_global(walk->program, walk->point, name, &walk->root))
        return NULL;
    return error_listing(
        error_new("there is no variable '%s' at %s", name, point_label(walk->program, walk->point)),
        "In scope there:", name, &names);
}

static struct error *check_word(const struct program *program, const struct word *word,
                                const argument_vec *arguments)
{
    TRY(check_cast(word->cast));
    if (word->name && (!is_identifier(word->name) || find_argument(arguments, word->name)))
        return error_new("'%s' cannot name this argument: it is %s", word->name,
                         is_identifier(word->name) ? "taken" : "no identifier");
    if (word->from_user && program->kind == PROGRAM_USER)
        return error_new("@user is for probes in the kernel");
    return NULL;
}

struct error *arguments_add(struct program *program, struct point *point, bool is_return,
                            const char *text, argument_vec *arguments)
{
    struct word word = split_word(&program->arena, text);
    TRY(check_word(program, &word, arguments));
    if (!*word.expression)
        return error_new("expected a variable in '%s'", text);
    bool is_all = streq(word.root, "$params") || streq(word.root, "$vars");
    if (is_all && is_return)
        return error_new("%s are gone by the time a function has returned", word.root);
    if (is_all)
        return add_all(program, point, &word, arguments);
    if (streq(word.root, "$retval"))
        return is_return ? add_result(program, point, &word, arguments)
                         : error_new("$retval needs a probe on FUNCTION%%return");
    if (!*word.root || *word.root == '$')
        return add_raw(program, &word, arguments);
    struct member_walk walk = {program, point};
    TRY(find_root(&walk, is_return, word.root));
    return add_walk(&walk, &word, arguments);
}

bool argument_is_operand(struct program *program, const char *text)
{
    const char *root = split_word(&program->arena, text).root;
    return starts_with(root, "arg") && parse_u64(root + strlen("arg"), &(u64){0});
}

static struct error *no_such_operand(const struct point *point, const argument_vec *operands,
                                     const char *name)
{
    scoped(string_vec_free) string_vec names = {0};
    vec_each (operand, operands)
        vec_push(&names, xstrdup(operand->name));
    return error_listing(error_new("%%%s has no %s", point->function, name), "It has", name,
                         &names);
}

// A marker gives only the size and the sign of an operand, which may be a number or a pointer.
static struct error *cast_operand(struct program *program, const struct point *point,
                                  const char *cast, struct probe_argument *operand)
{
    bool is_pointer = streq(cast, "string") || streq(cast, "ustring") || strchr(cast, '[');
    if (is_pointer && *operand->fetch != '%' && program->arch->word_size != sizeof(void *))
        return variable_unreadable(program, point, operand->name,
                                   "a 32-bit pointer in memory, which the kernel cannot follow");
    if (is_pointer)
        operand->fetch = arena_format(&program->arena, "+0(%s)", operand->fetch);
    if (strlen(cast) == 1)
        operand->type = arena_format(&program->arena, "%s%s", cast, operand->type + 1);
    else if (!streq(cast, "auto"))
        operand->type = cast;
    return NULL;
}

struct error *arguments_add_operand(struct program *program, const struct point *point,
                                    const argument_vec *operands, const char *text,
                                    argument_vec *arguments)
{
    struct word word = split_word(&program->arena, text);
    TRY(check_word(program, &word, arguments));
    const struct probe_argument *operand = find_argument(operands, word.root);
    if (!operand)
        return no_such_operand(point, operands, word.root);
    if (*word.steps)
        return error_remedy(error_new("a marker does not say what %s points at", word.root),
                            "Read it as %s:string, or as an array such as %s:u32[4].", word.root,
                            word.root);
    struct probe_argument argument = *operand;
    TRY(cast_operand(program, point, word.cast ?: "auto", &argument));
    if (word.name)
        vec_push(arguments, argument)->name = word.name;
    else
        *find_argument(arguments, word.root) = argument;
    return NULL;
}

bool arguments_await_prologue(struct program *program, struct point *point, const string_vec *words)
{
    autovec variable_vec variables = {0};
    if (!words->count || !succeeded(variables_at(program, point, &variables)))
        return false;
    vec_each (text, words) {
        const char *root = split_word(&program->arena, *text).root;
        vec_each (variable, &variables)
            if ((streq(root, variable->name) || streq(root, "$params") || streq(root, "$vars")) &&
                variable_awaits_prologue(point, variable))
                return true;
    }
    return false;
}
