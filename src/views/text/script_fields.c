#include "views/text/script_fields.h"

#include "base/suggest.h"
#include "perfdata/features.h"

#include <ctype.h>

#define X(symbol, name, needs, flag) {name, needs, flag},
static const struct {
    const char *name;
    u64 needs;
    const char *flag;
} fields[] = {SCRIPT_FIELDS(X)};
#undef X

enum {
    WHO_AND_WHEN = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT,
    WHERE = FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO,
    MEMORY = FIELD_ADDR | FIELD_DATA_SRC | FIELD_WEIGHT | FIELD_INS_LAT | FIELD_RETIRE_LAT |
             FIELD_PHYS_ADDR | FIELD_DATA_PAGE_SIZE | FIELD_CODE_PAGE_SIZE,
};

static struct error *find_field(const char *name, u32 *field)
{
    static const char *const absent[] = {
        "bpf-output",     "brcntr",     "brstackdisasm", "brstackinsn",
        "brstackinsnlen", "callindent", "disasm",        "flags",
        "insn",           "insnlen",    "ipc",           "machine_pid",
        "metric",         "srccode",    "synth",         "vcpu",
    };
    for (size_t i = 0; i < ARRAY_SIZE(absent); i++)
        if (streq(absent[i], name))
            return error_new("perf's field '%s' is not supported", name);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        *field = 1U << i;
        if (streq(fields[i].name, name))
            return NULL;
    }
    struct suggestions near = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        suggest(&near, fields[i].name);
    return error_suggest(error_new("there is no field '%s'", name), &near, "");
}

// Takes "TYPE:" off the front, and gives the classes that it stands for as bits.
static struct error *parse_class(const char **text, u32 *classes)
{
    static const char *const names[] = {
        [PERF_TYPE_HARDWARE] = "hw:",      [PERF_TYPE_SOFTWARE] = "sw:",
        [PERF_TYPE_TRACEPOINT] = "trace:", [PERF_TYPE_RAW] = "raw:",
        [PERF_TYPE_BREAKPOINT] = "break:",
    };
    *classes = UINT32_MAX;
    if (!strchr(*text, ':'))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (names[i] && starts_with(*text, names[i])) {
            *classes = 1U << i;
            *text += strlen(names[i]);
            return NULL;
        }
    }
    return error_new("what comes before the colon must be hw, sw, trace, raw or break");
}

struct error *field_choice_parse(struct field_choice *choice, const char *text)
{
    u32 classes, listed = 0, added = 0, removed = 0, field;
    TRY(parse_class(&text, &classes));
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, text, ", ");
    if (words.count == 0 && classes == UINT32_MAX)
        return error_new("the list is empty");
    vec_each (word, &words) {
        char sign = **word;
        TRY(find_field(*word + (sign == '+' || sign == '-'), &field));
        *(sign == '+' ? &added : sign == '-' ? &removed : &listed) |= field;
    }
    if (listed && (added || removed))
        return error_new("give either a whole list, or only fields with + and -");
    for (unsigned i = 0; i < EVENT_CLASS_COUNT; i++) {
        __auto_type class = &choice->classes[i];
        if (!(classes >> i & 1))
            continue;
        class->replaced |= !added && !removed;
        class->added = added || removed ? (class->added | added) & ~removed : listed;
        class->removed = added || removed ? (class->removed | removed) & ~added : 0;
    }
    return NULL;
}

static u32 fields_recorded(const struct recorded_event *event)
{
    u32 recorded = 0;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!fields[i].needs || event->attr.sample_type & fields[i].needs)
            recorded |= 1U << i;
    return recorded;
}

u32 field_choice_for(const struct field_choice *choice, const struct recorded_event *event,
                     bool with_stacks)
{
    u32 type = MIN(event->attr.type, PERF_TYPE_MAX);
    __auto_type class = &choice->classes[type];
    u32 usual = WHO_AND_WHEN | WHERE | FIELD_PERIOD | (type == PERF_TYPE_RAW ? MEMORY : 0);
    if (type == PERF_TYPE_TRACEPOINT)
        usual = WHO_AND_WHEN | FIELD_TRACE | (with_stacks ? WHERE : 0);
    u32 chosen = ((class->replaced ? 0 : usual) | class->added) & ~class->removed;
    return (chosen | (chosen & FIELD_DSOFF ? FIELD_DSO : 0)) & fields_recorded(event);
}

bool field_choice_names(const struct field_choice *choice, enum script_field field)
{
    for (unsigned i = 0; i < EVENT_CLASS_COUNT; i++)
        if (choice->classes[i].added & field)
            return true;
    return false;
}

static struct error *lacks_as_perf(const struct header *header, const char *field)
{
    autofree char *attribute = xstrdup(ends_with(field, "_lat") ? "weight_struct" : field);
    for (char *at = attribute; *at; at++)
        *at = (char)toupper((u8)*at);
    struct error *error =
        error_new("Samples for '%s' event do not have %s attribute set. Cannot print '%s' field.",
                  header->events.items[0]->name, attribute, field);
    return error_status(error, UINT8_MAX);
}

struct error *field_choice_check(const struct field_choice *choice, const struct header *header,
                                 bool as_perf, struct notes *notes)
{
    u32 asked = 0, recorded = 0, shown = 0;
    vec_each (event, &header->events) {
        asked |= choice->classes[MIN((*event)->attr.type, PERF_TYPE_MAX)].added;
        recorded |= fields_recorded(*event);
        shown |= field_choice_for(choice, *event, true);
    }
    u64 offset;
    if (!feature_wall_clock_offset(header, &offset))
        recorded &= ~FIELD_TOD;
    if (as_perf) // which prints no branches for a sample that has none
        recorded |= FIELD_BRSTACK | FIELD_BRSTACKSYM | FIELD_BRSTACKOFF;
    if (asked & ~recorded) {
        __auto_type missing = &fields[__builtin_ctz(asked & ~recorded)];
        struct error *error = as_perf ? lacks_as_perf(header, missing->name)
                                      : error_new("the recording has no '%s' field", missing->name);
        return missing->flag ? error_remedy(error, "Record with %s.", missing->flag) : error;
    }
    if (asked & (FIELD_SYM | FIELD_DSO | FIELD_SRCLINE) &&
        !(shown & (FIELD_IP | FIELD_ADDR | FIELD_BRSTACK | FIELD_BRSTACKSYM | FIELD_BRSTACKOFF)))
        note_warning(notes, "sym, dso and srcline describe an address: add ip to -F to see them");
    return NULL;
}
