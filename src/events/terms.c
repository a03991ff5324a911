// The terms between an event's slashes: ours, which any event takes, and those of its PMU.
#include "base/buffer.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "events/generic.h"
#include "events/grammar.h"
#include "events/vendor.h"

#include <ctype.h>

static struct error *scan_value(const char *text, const char **at, struct term *term)
{
    term->value_at = *at;
    bool quoted = **at == '\'';
    size_t length = strcspn(*at + quoted, quoted ? "'" : ",/");
    if (quoted && !(*at)[1 + length])
        return point_at(text, *at, error_new("this quote is never closed"));
    while (!quoted && length && (*at)[length - 1] == ' ')
        length--;
    if (!length)
        return point_at(text, *at, error_new("expected a value for %s", term->name));
    term->value = xstrndup(*at + quoted, length);
    *at += length + (quoted ? 2 : 0);
    return NULL;
}

struct error *terms_scan(const char *text, const char **at, term_vec *terms)
{
    for (bool more = **at && **at != '/'; more; *at += more) {
        *at += strspn(*at, " ");
        size_t length = strcspn(*at, "=,/{} ");
        if (!length)
            return point_at(text, *at, error_new("expected a term"));
        struct term *term = vec_push(terms, (struct term){xstrndup(*at, length), NULL, *at, *at});
        *at += length + strspn(*at + length, " ");
        if (**at == '=') {
            *at += 1 + strspn(*at + 1, " ");
            TRY(scan_value(text, at, term));
            *at += strspn(*at, " ");
        }
        more = **at == ',';
    }
    return NULL;
}

void terms_free(term_vec *terms)
{
    vec_each (term, terms) {
        free(term->name);
        free(term->value);
    }
    vec_free(terms);
}

// A term without a value is 1.
static struct error *number_of(const char *value, u64 *number)
{
    *number = 1;
    return !value || parse_u64(value, number) ? NULL : error_new("'%s' is not a number", value);
}

typedef struct error *term_setter(struct event *event, void *field, const char *value);

static struct error *set_number(struct event *event, void *field, const char *value)
{
    u64 number;
    TRY(number_of(value, &number));
    memcpy(field, &number, sizeof number);
    return NULL;
}

static struct error *set_rate(struct event *event, void *field, const char *value)
{
    event->terms.period = event->terms.frequency = 0;
    TRY(number_of(value, field));
    return *(u64 *)field ? NULL : error_new("it must be above 0");
}

static struct error *set_16_bits(struct event *event, void *field, const char *value)
{
    TRY(number_of(value, field));
    u64 number = *(u64 *)field;
    return number && number <= UINT16_MAX ? NULL : error_new("it must be from 1 to 65535");
}

static struct error *set_choice(struct event *event, void *field, const char *value)
{
    u64 number;
    TRY(number_of(value, &number));
    *(enum choice *)field = number ? CHOICE_YES : CHOICE_NO;
    return number <= 1 ? NULL : error_new("it must be 0 or 1");
}

static struct error *set_opposite(struct event *event, void *field, const char *value)
{
    enum choice *choice = field;
    TRY(set_choice(event, field, value));
    *choice = *choice == CHOICE_YES ? CHOICE_NO : CHOICE_YES;
    return NULL;
}

static struct error *set_name(struct event *event, void *field, const char *value)
{
    if (!value)
        return error_new("it needs a value");
    char **name = event->family_name ? &event->family_name : &event->name;
    free(*name);
    *name = xstrdup(value);
    if (event->family_name) {
        free(event->name);
        event->name = xasprintf("%s/%s/", event->pmu, value);
    }
    return NULL;
}

static struct error *set_call_graph(struct event *event, void *field, const char *value)
{
    static const char *const modes[] = {[CALL_GRAPH_NO] = "no",
                                        [CALL_GRAPH_FP] = "fp",
                                        [CALL_GRAPH_DWARF] = "dwarf",
                                        [CALL_GRAPH_LBR] = "lbr"};
    for (size_t mode = CALL_GRAPH_NO; value && mode < ARRAY_SIZE(modes); mode++) {
        if (streq(value, modes[mode])) {
            event->terms.call_graph = (enum call_graph)mode;
            return NULL;
        }
    }
    return error_new("it must be fp, dwarf, lbr or no");
}

static struct error *set_branch_type(struct event *event, void *field, const char *value)
{
    event->terms.branch_type = BRANCH_TYPE_NO;
    return value && streq(value, "no") ? NULL : branch_type_parse(value ?: "any", field);
}

#define AT(field) offsetof(struct event, field)
static const struct common_term {
    const char *name;
    term_setter *set; // NULL for one of perf's that we refuse
    size_t offset;
    const char *instead;
} common_terms[] = {
    {"config", set_number, AT(attr.config), NULL},
    {"config1", set_number, AT(attr.config1), NULL},
    {"config2", set_number, AT(attr.config2), NULL},
    {"name", set_name, 0, NULL},
    {"period", set_rate, AT(terms.period), NULL},
    {"freq", set_rate, AT(terms.frequency), NULL},
    {"time", set_choice, AT(terms.time), NULL},
    {"call-graph", set_call_graph, 0, NULL},
    {"stack-size", set_16_bits, AT(terms.stack_size), NULL},
    {"max-stack", set_16_bits, AT(terms.max_stack), NULL},
    {"branch_type", set_branch_type, AT(terms.branch_type), NULL},
    {"inherit", set_choice, AT(terms.inherit), NULL},
    {"no-inherit", set_opposite, AT(terms.inherit), NULL},
    {"overwrite", set_choice, AT(terms.overwrite), NULL},
    {"no-overwrite", set_opposite, AT(terms.overwrite), NULL},
    {"config3", NULL, 0, "Only config, config1 and config2 can be set."},
    {"nr", NULL, 0, "Narrow the event with --filter instead."},
    {"percore", NULL, 0, "Use stat --per-core."},
    {"metric-id", NULL, 0, "Use name= instead."},
    {"aux-output", NULL, 0, "Hardware tracing is not supported."},
    {"aux-sample-size", NULL, 0, "Hardware tracing is not supported."},
};

static const struct common_term *find_common(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(common_terms); i++)
        if (streq(name, common_terms[i].name))
            return &common_terms[i];
    return NULL;
}

// Sets `known` if the term is one that takes a value: a format of the PMU's, or one of ours.
static struct error *apply_setting(const struct term *term, const struct pmu *pmu,
                                   struct event *event, bool *known)
{
    const struct common_term *common = find_common(term->name);
    struct pmu_format format;
    u64 number;
    *known = true;
    if (common && !common->set)
        return error_remedy(error_new("this term is not supported"), "%s", common->instead);
    if (common)
        return common->set(event, (char *)event + common->offset, term->value);
    *known = pmu && pmu_format_find(pmu, term->name, &format);
    if (!*known)
        return NULL;
    TRY(number_of(term->value, &number));
    return pmu_format_store(format, number, &event->attr);
}

static bool has_term(const term_vec *terms, const char *name)
{
    vec_each (term, terms)
        if (streq(term->name, name))
            return true;
    return false;
}

struct error *alias_apply(const struct pmu_alias *alias, const term_vec *given,
                          const struct pmu *pmu, struct event *event)
{
    scoped(terms_free) term_vec terms = {0};
    const char *at = alias->terms;
    TRY(terms_scan(alias->terms, &at, &terms));
    vec_each (term, &terms) {
        bool known;
        if (has_term(given, term->name))
            continue;
        if (term->value && streq(term->value, "?"))
            return error_new("this event needs a value for its term '%s'", term->name);
        TRY(apply_setting(term, pmu, event, &known));
        if (!known)
            return error_new("%s describes it with the unknown term '%s'", pmu->name, term->name);
    }
    if (alias->scale && !parse_double(alias->scale, &event->scale))
        event->scale = 1;
    free(event->unit);
    event->unit = alias->unit ? xstrdup(alias->unit) : NULL;
    return NULL;
}

static bool apply_core_name(const char *name, const struct pmu *pmu, struct event *event)
{
    struct generic_event generic;
    const char *objection;
    if (generic_event_find(name, &generic) && generic.type != PERF_TYPE_SOFTWARE) {
        event->attr.type = generic.type;
        event->attr.config = generic.config;
        if (event->hybrid)
            event->attr.config |= (u64)pmu->type << PERF_PMU_TYPE_SHIFT;
        return true;
    }
    // libpfm4 knows one core type only, and its codes mean something else on the other.
    struct perf_event_attr attr = event->attr;
    if (!vendor_event_encode(name, &attr, &objection) || (event->hybrid && attr.type != pmu->type))
        return false;
    event->attr = attr;
    return true;
}

static bool apply_software_name(const char *name, struct event *event)
{
    struct generic_event generic;
    if (!generic_event_find(name, &generic) || generic.type != PERF_TYPE_SOFTWARE || generic.tool)
        return false;
    event->attr.config = generic.config;
    event_set_time_unit(event);
    return true;
}

// Sets `known` if the term names an event: one of the PMU's, a raw code, or one that any core has.
static struct error *apply_name(const char *name, const term_vec *given, const struct pmu *pmu,
                                struct event *event, bool *known)
{
    scoped(pmu_alias_free) struct pmu_alias alias = {0};
    u64 code;
    *known = true;
    if (pmu_alias_find(pmu, name, &alias))
        return alias_apply(&alias, given, pmu, event);
    if (raw_code_parse(name, &code))
        event->attr.config = code;
    else if (pmu->type == PERF_TYPE_SOFTWARE)
        *known = apply_software_name(name, event);
    else
        *known = pmu->is_core && apply_core_name(name, pmu, event);
    return NULL;
}

static struct error *unknown_term(const struct term *term, const struct pmu *pmu)
{
    scoped(string_vec_free) string_vec names = {0};
    if (pmu)
        pmu_format_names(pmu, &names);
    for (size_t i = 0; i < ARRAY_SIZE(common_terms) && common_terms[i].set; i++)
        vec_push(&names, xstrdup(common_terms[i].name));
    autobuffer struct buffer all = {0};
    vec_each (name, &names)
        put_format(&all, "%s%s", all.size ? ", " : "", *name);
    if (pmu)
        pmu_alias_names(pmu, &names);

    struct suggestions near = {.typed = term->name};
    vec_each (name, &names)
        suggest(&near, *name);
    struct error *error = pmu ? error_new("%s has no term or event '%s'", pmu->name, term->name)
                              : error_new("there is no term '%s'", term->name);
    if (near.nearest.count)
        return error_suggest(error, &near, "");
    return error_remedy(error, "The terms are %s.", buffer_string(&all));
}

// The event that a term names, as in cpu/mem-loads/ or cpu/event=mem-loads/; or NULL.
static const char *named_event(const struct term *term, const struct pmu *pmu)
{
    struct pmu_format format;
    if (!pmu)
        return NULL;
    if (term->value)
        return streq(term->name, "event") && isalpha((u8)*term->value) ? term->value : NULL;
    return find_common(term->name) || pmu_format_find(pmu, term->name, &format) ? NULL : term->name;
}

struct error *terms_apply(struct parser *parser, const term_vec *terms, const struct pmu *pmu,
                          struct event *event)
{
    // Names go first, so that settings refine them wherever they stand.
    autovec term_vec settings = {0};
    vec_each (term, terms)
        if (!named_event(term, pmu))
            vec_push(&settings, *term);
    bool known;
    vec_each (term, terms) {
        const char *name = named_event(term, pmu);
        struct error *error = name ? apply_name(name, &settings, pmu, event, &known) : NULL;
        if (error || (name && !known))
            return point_at(parser->text, term->value_at,
                            error ?: unknown_term(&(struct term){.name = (char *)name}, pmu));
    }
    vec_each (term, &settings) {
        struct error *error = apply_setting(term, pmu, event, &known);
        if (error)
            return point_at(parser->text, term->value_at, error_context(error, "%s", term->name));
        if (!known)
            return point_at(parser->text, term->at, unknown_term(term, pmu));
    }
    return NULL;
}
