// Option tables. One table drives a command's parsing, its --help and its suggestions.
//
//     #define SETTINGS struct settings
//     static const struct option options[] = {
//         OPTION('o', "output", output, "FILE", "Write to FILE"),
//         OPTION_FLAG('q', "quiet", quiet, "Say less"),
//         OPTION_GROUP(target_options, target, "What to measure"),
//         OPTION_REFUSED(0, "aio", "Writing never holds up sampling."),
//         {0},
//     };
//
// Letters bundle (-ag), long names may be cut to any unambiguous prefix, and every flag has a
// --no- form. So do plain values, which it undoes, and refused options, where it asks for nothing.
// A letter of 0 or a name of NULL is absent; a help of NULL hides an alias.
#pragma once

#include "base/error.h"
#include "base/vec.h"

// Stores `text` in `field`, or says what is wrong with it. The option's name is added for you.
typedef struct error *option_parser(void *field, const char *text);

enum option_kind {
    OPTION_KIND_END,
    OPTION_KIND_FLAG,     // sets a bool
    OPTION_KIND_ACTION,   // takes no value; the parser gets NULL
    OPTION_KIND_VALUE,    // needs a value
    OPTION_KIND_ATTACHED, // may have one in the same word, as in -z3; else the parser gets NULL
    OPTION_KIND_OPTIONAL, // the same, and also takes a next word that does not start with a dash
    OPTION_KIND_GROUP,    // a table that several commands share
    OPTION_KIND_REFUSED,  // perf has it and we do not; `help` says what to do instead
};

struct option {
    enum option_kind kind;
    char letter;
    const char *name;
    size_t offset;
    const char *value; // its name in the help
    const char *help;
    option_parser *parse;
    const struct option *group;
    const char *negation; // the value that its --no- form gives to `parse`; or NULL
};

option_parser option_string; // const char *, pointing into argv
option_parser option_keys;   // string_vec: becomes the words, which commas or spaces part
option_parser option_list;   // string_vec: adds the comma-separated words
option_parser option_u64;
option_parser option_positive; // u64
option_parser option_int;
option_parser option_double;
option_parser option_increment; // int, for OPTION_ACTION: -vvv
option_parser option_accept;    // for a flag that asks for what always happens

// For parsers of names. `names` may have gaps, and the error lists the others.
//
//     return pick_name(field, text, NAMES([SIDE_LEFT] = "left", [SIDE_RIGHT] = "right"));
#define NAMES(...) (const char *const[]){__VA_ARGS__}, ARRAY_SIZE(((const char *[]){__VA_ARGS__}))
// Stores the index of the name in an enum or an unsigned.
MUST_CHECK struct error *pick_name(void *index, const char *text, const char *const *names,
                                   size_t count);
// For a list of them: sets the bit of each one's index.
MUST_CHECK struct error *pick_names(unsigned *bits, const char *text, const char *const *names,
                                    size_t count);
MUST_CHECK struct error *pick_either(bool *is_second, const char *text, const char *first,
                                     const char *second);

// clang-format off
#define OPTION_WITH(kind, letter, name, field, value, help, ...) \
    {OPTION_KIND_##kind, letter, name, offsetof(SETTINGS, field), value, help, __VA_ARGS__}

// The type of the field chooses the parser.
#define OPTION(letter, name, field, value, help)                        \
    OPTION_WITH(VALUE, letter, name, field, value, help,                \
                _Generic(((SETTINGS *)0)->field,                        \
                         const char *: option_string,                   \
                         string_vec: option_list,                       \
                         u64: option_u64,                               \
                         int: option_int,                               \
                         double: option_double))

#define OPTION_FLAG(letter, name, field, help) \
    OPTION_WITH(FLAG, letter, name, field, NULL, help, _Generic(((SETTINGS *)0)->field, bool: NULL))
#define OPTION_PARSED(letter, name, field, value, help, ...) \
    OPTION_WITH(VALUE, letter, name, field, value, help, __VA_ARGS__)
#define OPTION_ACTION(letter, name, field, help, parser) \
    OPTION_WITH(ACTION, letter, name, field, NULL, help, parser)
#define OPTION_ALWAYS(letter, name, help) \
    {OPTION_KIND_ACTION, letter, name, 0, NULL, help, option_accept, NULL}
#define OPTION_MOOT(kind, letter, name) /* its value would change nothing here */ \
    {OPTION_KIND_##kind, letter, name, 0, "VALUE", NULL, option_accept, NULL}
#define OPTION_GROUP(table, field, heading) \
    {OPTION_KIND_GROUP, 0, NULL, offsetof(SETTINGS, field), NULL, heading, NULL, table}
#define OPTION_COMMON(table) /* a group on `arguments.common`, not on the settings */ \
    {OPTION_KIND_GROUP, .offset = SIZE_MAX, .group = (table)}
#define OPTION_REFUSED(letter, name, instead) \
    {OPTION_KIND_REFUSED, letter, name, 0, NULL, instead, NULL, NULL}
// clang-format on

struct arguments {
    char **words; // in: what follows the command's name; out: the operands. NULL-terminated.
    bool operands_are_a_command; // so the first one ends the options
    const string_vec *defaults;  // long options, each to apply unless the words set the same thing
    void *common;                // see OPTION_COMMON
    bool after_dashes;           // out: the operands followed a "--"
    bool wants_help;             // out
};

// The option that `word` is, if it takes the next word as its value.
const struct option *options_taking_next(const struct option *table, const char *word);
// Gives the place of the first operand, of a "--" or of the end.
char **options_skip(const struct option *table, char **words);

MUST_CHECK struct error *options_parse(const struct option *table, void *settings,
                                       struct arguments *arguments);
