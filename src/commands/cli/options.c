#include "commands/cli/options.h"

#include "base/buffer.h"
#include "base/parse.h"
#include "base/suggest.h"

#include <ctype.h>

// One way to spell an option: by its name, or by that of its opposite.
struct spelling {
    const struct option *option;
    void *field;
    char *name; // or NULL
    bool negated, was_given;
    u64 before; // the field's first value, if the --no- form brings that back
};

struct option_parser {
    VEC(struct spelling) spellings;
    char **next;
    char *common;
};

static void parser_deinit(struct option_parser *parser)
{
    vec_each (spelling, &parser->spellings)
        free(spelling->name);
    vec_free(&parser->spellings);
}

// The size of the field, if it is all that the option changes; or else 0.
static size_t plain_size(const struct option *option)
{
    option_parser *parse = option->parse;
    return parse == option_int || parse == option_increment ? sizeof(int)
           : parse == option_string                         ? sizeof(char *)
           : parse == option_u64 || parse == option_positive || parse == option_double ? sizeof(u64)
                                                                                       : 0;
}

static void add_spellings(struct option_parser *parser, const struct option *option, char *settings)
{
    for (; option->kind != OPTION_KIND_END; option++) {
        char *field = option->offset == SIZE_MAX ? parser->common : settings + option->offset;
        const char *name = option->name;
        if (option->kind == OPTION_KIND_GROUP) {
            add_spellings(parser, option->group, field);
            continue;
        }
        vec_push(&parser->spellings,
                 (struct spelling){option, field, name ? xstrdup(name) : NULL, false});
        bool is_negative = name && starts_with(name, "no-");
        if (name && (option->kind == OPTION_KIND_FLAG || plain_size(option) || option->negation ||
                     (option->kind == OPTION_KIND_REFUSED && !is_negative))) {
            char *opposite = is_negative ? xstrdup(name + 3) : xasprintf("no-%s", name);
            struct spelling *added =
                vec_push(&parser->spellings, (struct spelling){option, field, opposite, true});
            memcpy(&added->before, field, plain_size(option));
        }
    }
}

static bool takes_value(const struct option *option)
{
    return option->kind == OPTION_KIND_VALUE || option->kind == OPTION_KIND_ATTACHED ||
           option->kind == OPTION_KIND_OPTIONAL;
}

// `value` is what was attached to the option, or NULL.
static struct error *apply(struct option_parser *parser, struct spelling *spelling,
                           const char *shown, const char *value)
{
    const struct option *option = spelling->option;
    if (option->kind == OPTION_KIND_REFUSED && !spelling->negated)
        return error_remedy(error_new("%s is not supported", shown), "%s", option->help);
    if (value && (!takes_value(option) || spelling->negated))
        return error_new("%s takes no value", shown);
    spelling->was_given = option->kind != OPTION_KIND_REFUSED && option->parse != option_accept;
    if (option->kind == OPTION_KIND_FLAG) {
        *(bool *)spelling->field = !spelling->negated;
        return NULL;
    }
    if (spelling->negated && option->negation)
        return option->parse(spelling->field, option->negation);
    if (spelling->negated) {
        memcpy(spelling->field, &spelling->before, plain_size(option));
        return NULL;
    }
    const char *following = *parser->next;
    if (!value && following &&
        (option->kind == OPTION_KIND_VALUE ||
         (option->kind == OPTION_KIND_OPTIONAL && *following != '-')))
        value = *parser->next++;
    if (!value && option->kind == OPTION_KIND_VALUE)
        return error_new("%s needs a value: %s %s", shown, shown, option->value);
    if (value && option->parse != option_string && isdigit((u8)value[strspn(value, " \t")]))
        value += strspn(value, " \t");
    bool has_sign = value && ends_with(value, "%") && streq(option->value ?: "", "PERCENT");
    autofree char *number = has_sign ? xstrndup(value, strlen(value) - 1) : NULL;
    struct error *error = option->parse(spelling->field, number ?: value);
    return error ? error_context(error, "%s", shown) : NULL;
}

// One that is never suggested, and that a prefix means only if it fits no other.
static bool is_obscure(const struct spelling *spelling)
{
    return spelling->option->kind == OPTION_KIND_REFUSED ||
           (spelling->negated && spelling->option->kind != OPTION_KIND_FLAG);
}

static struct error *unknown_option(const struct option_parser *parser, const char *shown,
                                    const char *typed)
{
    struct suggestions near = {.typed = typed};
    vec_each (spelling, &parser->spellings)
        if (spelling->name && !is_obscure(spelling))
            suggest(&near, spelling->name);
    return error_suggest(error_new("unknown option %s", shown), &near, "--");
}

static bool same_meaning(const struct spelling *a, const struct spelling *b)
{
    return a->field == b->field && a->negated == b->negated && a->option->kind == b->option->kind &&
           a->option->parse == b->option->parse;
}

static struct error *find_long(const struct option_parser *parser, const char *name,
                               struct spelling **found)
{
    struct spelling *first = NULL, *rival = NULL, *refused = NULL;
    vec_each (spelling, &parser->spellings) {
        if (!spelling->name || !starts_with(spelling->name, name))
            continue;
        if (streq(spelling->name, name)) {
            *found = spelling;
            return NULL;
        }
        if (is_obscure(spelling))
            refused = spelling;
        else if (!first)
            first = spelling;
        else if (!same_meaning(first, spelling) && !streq(first->name, spelling->name))
            rival = spelling;
    }
    if (rival)
        return error_remedy(error_new("--%s is ambiguous", name), "Did you mean '--%s' or '--%s'?",
                            first->name, rival->name);
    *found = first ?: refused;
    autofree char *shown = xasprintf("--%s", name);
    return *found ? NULL : unknown_option(parser, shown, name);
}

static bool was_set(const struct option_parser *parser, const void *field)
{
    vec_each (spelling, &parser->spellings)
        if (spelling->was_given && spelling->field == field)
            return true;
    return false;
}

static struct error *parse_long(struct option_parser *parser, const char *word, bool is_default)
{
    const char *equals = strchrnul(word, '=');
    autofree char *name = xstrndup(word, equals - word);
    struct spelling *spelling;
    TRY(find_long(parser, name, &spelling));
    if (is_default && was_set(parser, spelling->field))
        return NULL;
    autofree char *shown = xasprintf("--%s", spelling->name);
    return apply(parser, spelling, shown, *equals ? equals + 1 : NULL);
}

static struct spelling *find_letter(const struct option_parser *parser, char letter)
{
    vec_each (spelling, &parser->spellings)
        if (spelling->option->letter == letter)
            return spelling;
    return NULL;
}

static struct error *parse_letters(struct option_parser *parser, const char *word)
{
    // "-stdio" would otherwise be read as "-s tdio".
    vec_each (spelling, &parser->spellings)
        if (spelling->name && strlen(word) > 3 && streq(spelling->name, word))
            return error_remedy(error_new("-%s needs two dashes", word), "Did you mean '--%s'?",
                                word);

    for (const char *at = word; *at; at++) {
        const char shown[] = {'-', *at, '\0'};
        struct spelling *spelling = find_letter(parser, *at);
        if (!spelling)
            return unknown_option(parser, shown, word);
        // A program may pass "-e cycles" as one word.
        size_t blanks = spelling->option->parse == option_string ? 0 : strspn(at + 1, " ");
        if (takes_value(spelling->option))
            return apply(parser, spelling, shown,
                         at[1] ? at + 1 + (at[1 + blanks] ? blanks : 0) : NULL);
        TRY(apply(parser, spelling, shown, NULL));
    }
    return NULL;
}

struct error *options_parse(const struct option *table, void *settings, struct arguments *arguments)
{
    scoped(parser_deinit) struct option_parser parser = {.next = arguments->words,
                                                         .common = arguments->common};
    add_spellings(&parser, table, settings);

    char **operand = arguments->words;
    for (bool in_options = true; *parser.next;) {
        char *word = *parser.next++;
        if (!in_options || word[0] != '-' || !word[1]) {
            *operand++ = word;
            in_options &= !arguments->operands_are_a_command;
        } else if (streq(word, "--")) {
            arguments->after_dashes = operand == arguments->words;
            in_options = false;
        } else if (streq(word, "--help") || (streq(word, "-h") && !find_letter(&parser, 'h'))) {
            arguments->wants_help = true;
            break;
        } else {
            TRY(word[1] == '-' ? parse_long(&parser, word + 2, false)
                               : parse_letters(&parser, word + 1));
        }
    }
    *operand = NULL;
    for (size_t i = 0; arguments->defaults && i < arguments->defaults->count; i++) {
        struct error *error = parse_long(&parser, arguments->defaults->items[i] + 2, true);
        TRY(error ? error_context(error, "in perf's settings") : NULL);
    }
    return NULL;
}

const struct option *options_taking_next(const struct option *table, const char *word)
{
    for (const struct option *option = table; option->kind != OPTION_KIND_END; option++) {
        bool by_name = starts_with(word, "--") && word[2] && option->name &&
                       starts_with(option->name, word + 2);
        bool by_letter = word[0] == '-' && word[1] != '-' && option->letter &&
                         strchr(word, option->letter) == word + strlen(word) - 1;
        if (option->kind == OPTION_KIND_VALUE && (by_name || by_letter))
            return option;
        const struct option *within =
            option->kind == OPTION_KIND_GROUP ? options_taking_next(option->group, word) : NULL;
        if (within)
            return within;
    }
    return NULL;
}

char **options_skip(const struct option *table, char **words)
{
    while (*words && **words == '-' && !streq(*words, "--"))
        words += words[1] && options_taking_next(table, *words) ? 2 : 1;
    return words;
}

struct error *option_string(void *field, const char *text)
{
    *(const char **)field = text;
    return NULL;
}

struct error *option_list(void *field, const char *text)
{
    string_vec *words = field;
    size_t before = words->count;
    string_vec_split(words, text, ",");
    return words->count > before ? NULL : error_new("the list is empty");
}

struct error *option_keys(void *field, const char *text)
{
    string_vec_free(field);
    string_vec_split(field, text, ", ");
    return NULL;
}

struct error *option_u64(void *field, const char *text)
{
    return parse_u64(text + (*text == '+'), field)
               ? NULL
               : error_new("'%s' is not a whole number from 0 up", text);
}

struct error *option_positive(void *field, const char *text)
{
    u64 *value = field;
    return parse_u64(text + (*text == '+'), value) && *value && *value <= INT64_MAX
               ? NULL
               : error_new("'%s' is not a whole number above 0", text);
}

struct error *option_int(void *field, const char *text)
{
    return parse_int(text + (*text == '+'), field)
               ? NULL
               : error_new("'%s' is not a whole number in range", text);
}

struct error *option_double(void *field, const char *text)
{
    return parse_double(text, field) ? NULL : error_new("'%s' is not a number", text);
}

struct error *option_increment(void *field, const char *text)
{
    ++*(int *)field;
    return NULL;
}

struct error *option_accept(void *field, const char *text)
{
    return NULL;
}

struct error *pick_name(void *index, const char *text, const char *const *names, size_t count)
{
    autobuffer struct buffer known = {0};
    for (unsigned i = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (streq(text, names[i])) {
            *(unsigned *)index = i;
            return NULL;
        }
        put_format(&known, "%s%s", !known.size ? "" : i + 1 < count ? ", " : " or ", names[i]);
    }
    return error_new("'%s' is not %s", text, buffer_string(&known));
}

struct error *pick_names(unsigned *bits, const char *text, const char *const *names, size_t count)
{
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, text, ", ");
    vec_each (word, &words) {
        unsigned index = 0;
        TRY(pick_name(&index, *word, names, count));
        *bits |= 1U << index;
    }
    return words.count ? NULL : error_new("the list is empty");
}

struct error *pick_either(bool *is_second, const char *text, const char *first, const char *second)
{
    *is_second = streq(text, second);
    return pick_name(&(unsigned){0}, text, NAMES(first, second));
}
