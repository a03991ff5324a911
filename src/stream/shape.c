#include "stream/shape.h"

#include "base/buffer.h"
#include "stream/lock_functions.h"

#include <ctype.h>

enum {
    PATTERN_MAX = 16 * KIB,
    REPEATS_MAX = 4096, // the product of a pattern's {counts}, each of which regcomp() unrolls
    GROUPS_MAX = 64,    // within each other
    CYCLE_MAX = 32,     // calls in one turn of a recursion
};

// Where threads wait to be given work, unless a function that waits for a lock called them.
#define IDLE_FUNCTIONS                                                                         \
    "^_*(GI_+)?(libc_)?(epoll_p?wait2?|p?poll|p?select(64)?|accept4?|pause|sigsuspend|"        \
    "sig(timed)?wait(info)?|wait(4|pid|id)|pthread_cond_(timed|clock)?wait(64)?)(@.*)?$|"      \
    "^(do_epoll_wait|do_sys_poll|do_select|inet_csk_accept|do_wait|io_cqring_wait)$|"          \
    "^runtime\\.(stopm|netpoll|sysmon|notetsleepg|templateThread)|Condvar::wait|Parker::park|" \
    "condition_variable::wait|^threading\\.Condition\\.wait"

static const struct {
    const char *option;
    bool sees_files;
} kinds[] = {
    [SHAPE_HOST] = {"--host"},
    [SHAPE_CGROUPS] = {"--cgroups"},
    [SHAPE_CMDLINE] = {"--cmdline"},
    [SHAPE_WEIGHT] = {"--weight"},
    [SHAPE_LABEL_CMDLINE] = {"--label-cmdline"},
    [SHAPE_JOIN_THREADS] = {"--join-threads"},
    [SHAPE_NO_IDLE] = {"--no-idle"},
    [SHAPE_FOCUS] = {"--focus", true},
    [SHAPE_IGNORE] = {"--ignore", true},
    [SHAPE_PARENT] = {"--parent"},
    [SHAPE_EXCLUDE_OTHER] = {"--exclude-other"},
    [SHAPE_HIDE] = {"--hide", true},
    [SHAPE_SHOW] = {"--show", true},
    [SHAPE_SHOW_FROM] = {"--show-from", true},
    [SHAPE_PRUNE_FROM] = {"--prune-from"},
    [SHAPE_IGNORE_CALLEES] = {"--ignore-callees"},
    [SHAPE_COLLAPSE] = {"--collapse-library", true},
    [SHAPE_FOLD_RECURSION] = {"--fold-recursion"},
};

const char *rule_option(enum shape_kind kind)
{
    return kinds[kind].option;
}

bool rule_sees_files(enum shape_kind kind)
{
    return kinds[kind].sees_files;
}

// ---- Patterns

static struct error *fault_at(const char *text, const char *at, const char *cause)
{
    int column = 0;
    for (const char *before = text; before < at; before++)
        column += (*before & 0xc0) != 0x80;
    return error_remedy(error_new("not a regular expression: %s", cause),
                        "  %s\n  %*s^\nPut a backslash before a sign that stands for itself.", text,
                        column, "");
}

// The closing bracket of the set that starts here, or NULL.
static const char *end_of_set(const char *at)
{
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; *at && *at != ']'; at++)
        if (starts_with(at, "[:") && strstr(at, ":]"))
            at = strstr(at, ":]") + 1;
    return *at ? at : NULL;
}

static void put_set(struct buffer *out, const char *at, const char *end)
{
    for (; at <= end; at++) {
        const char *class = *at != '\\'    ? NULL
                            : at[1] == 'd' ? "0-9"
                            : at[1] == 'w' ? "[:alnum:]_"
                            : at[1] == 's' ? "[:space:]"
                                           : NULL;
        put_bytes(out, class ?: at, class ? strlen(class) : 1);
        at += class != NULL;
    }
}

// Rewrites what pprof's users write and POSIX lacks, \d and (?:, and finds faults on the way, since
// regcomp() does not say where they are.
static struct error *translate(const char *text, const char *at, struct buffer *out)
{
    const char *groups[GROUPS_MAX], *end;
    size_t depth = 0;
    u64 repeats = 1;
    for (bool has_operand = false; *at; at++) {
        const char *start = at;
        if (*at == '\\' && (!at[1] || (isalnum((u8)at[1]) && !strchr("dDwWsSbB", at[1]))))
            return fault_at(text, at, "this escape means nothing");
        if (strchr("*+?{", *at) && !has_operand)
            return fault_at(text, at, "there is nothing to repeat");
        if (*at == '(' && depth == GROUPS_MAX)
            return fault_at(text, at, "groups are more than 64 deep");
        if (*at == ')' && !depth--)
            return fault_at(text, at, "this closes no group");
        if (*at == '{') {
            size_t length = strspn(at + 1, "0123456789,");
            const char *comma = memchr(at, ',', length + 1);
            if (!length || at[length + 1] != '}')
                return fault_at(text, at, "this is no count such as {2,5}");
            u64 count = MAX(strtoul(at + 1, NULL, 10), comma ? strtoul(comma + 1, NULL, 10) : 1);
            if (count > REPEATS_MAX || (repeats *= MAX(count, 1)) > REPEATS_MAX)
                return fault_at(text, at, "the counts multiply to more than 4096");
        }
        // It also copies what a + follows, and so doubles any repeat within that.
        if (*at == '+' && (strchr("+*?}", at[-1]) || (at[-1] == ')' && depth)) &&
            (repeats *= 2) > REPEATS_MAX)
            return fault_at(text, at, "too many repeats are within others");
        has_operand = !strchr("(|^", *at);
        if (*at == '[') {
            if (!(end = end_of_set(at)))
                return fault_at(text, at, "this set is never closed");
            put_set(out, at, end);
            at = end;
        } else if (*at == '(') {
            groups[depth++] = at;
            at += starts_with(at, "(?:") ? 2 : 0;
            put_char(out, '(');
        } else if (*at != '\\') {
            put_char(out, *at);
        } else if (tolower((u8)(*++at)) == 'd') {
            put_text(out, *at == 'd' ? "[0-9]" : "[^0-9]");
        } else {
            bool is_gnu_anchor = strchr("<>`'", *at);
            put_bytes(out, start + is_gnu_anchor, 2 - is_gnu_anchor);
        }
    }
    return depth ? fault_at(text, groups[depth - 1], "this group is never closed") : NULL;
}

static struct error *compile(regex_t **pattern, const char *text)
{
    if (!*text || strlen(text) > PATTERN_MAX)
        return error_new("the expression is %s", *text ? "longer than 16 KB" : "empty");
    bool any_case = starts_with(text, "(?i)");
    autobuffer struct buffer posix = {0};
    TRY(translate(text, text + (any_case ? strlen("(?i)") : 0), &posix));
    autofree regex_t *made = xcalloc(1, sizeof *made);
    int failure =
        regcomp(made, buffer_string(&posix), REG_EXTENDED | REG_NOSUB | (any_case ? REG_ICASE : 0));
    if (failure) {
        char cause[128];
        regerror(failure, made, cause, sizeof cause);
        return fault_at(text, strpbrk(text, failure == REG_BADBR ? "{" : "[") ?: text, cause);
    }
    *pattern = take(made);
    return NULL;
}

bool rule_matches(struct shape_rule *rule, const char *text)
{
    bool matches = rule->pattern && text && regexec(rule->pattern, text, 0, NULL, 0) == 0;
    rule->has_matched |= matches;
    return matches;
}

// ---- Rules

static void describe(struct shape *shape)
{
    autobuffer struct buffer text = {0};
    vec_each (rule, &shape->rules) {
        put_format(&text, "%s%s", text.size ? " " : "", rule_option(rule->kind));
        if (rule->text)
            put_format(&text, strpbrk(rule->text, " |()[]{}<>*?$&;\\") ? " '%s'" : " %s",
                       rule->text);
    }
    free(shape->description);
    shape->description = text.size ? buffer_take(&text) : NULL;
}

static struct error *insert(struct shape *shape, size_t at, enum shape_kind kind, const char *text)
{
    if (shape->rules.count == SHAPE_RULES_MAX)
        return error_remedy(error_new("at most %d filters can apply at once", SHAPE_RULES_MAX),
                            "Join expressions with |.");
    struct shape_rule rule = {kind};
    const char *pattern = kind == SHAPE_NO_IDLE  ? IDLE_FUNCTIONS
                          : kind == SHAPE_WEIGHT ? NULL
                                                 : text;
    TRY(pattern ? compile(&rule.pattern, pattern) : NULL);
    rule.text = text ? xstrdup(text) : NULL;
    vec_push(&shape->rules, rule);
    struct shape_rule *place = shape->rules.items + at;
    memmove(place + 1, place, (shape->rules.count - 1 - at) * sizeof rule);
    *place = rule;
    describe(shape);
    return NULL;
}

struct error *shape_add(struct shape *shape, enum shape_kind kind, const char *text)
{
    if ((kind == SHAPE_WEIGHT || kind == SHAPE_PARENT) && shape_find(shape, kind))
        return error_new("it can be given only once");
    size_t at = shape->rules.count;
    while (at && shape->rules.items[at - 1].kind > kind)
        at--;
    return insert(shape, at, kind, text);
}

struct error *shape_append(struct shape *shape, enum shape_kind kind, const char *name)
{
    autobuffer struct buffer text = {0};
    for (const char *at = name; at && *at; at++)
        put_format(&text, "%s%s%c%s", at == name ? "^" : "",
                   strchr("\\.[](){}*+?|^$", *at) ? "\\" : "", *at, at[1] ? "" : "$");
    return insert(shape, shape->rules.count, kind, name ? buffer_string(&text) : NULL);
}

void shape_drop_last(struct shape *shape)
{
    struct shape_rule rule = vec_pop(&shape->rules);
    if (rule.pattern)
        regfree(rule.pattern);
    free(rule.pattern);
    free(rule.text);
    describe(shape);
}

void shape_deinit(struct shape *shape)
{
    while (shape->rules.count)
        shape_drop_last(shape);
    vec_free(&shape->rules);
}

struct shape_rule *shape_find(const struct shape *shape, enum shape_kind kind)
{
    vec_each (rule, &shape->rules)
        if (rule->kind == kind)
            return rule;
    return NULL;
}

// ---- Stacks

// A rule's bit is that of its index. This one comes after them all.
#define WAITS_FOR_LOCK (UINT64_C(1) << SHAPE_RULES_MAX)

u64 shape_match(const struct shape *shape, const char *function, const char *binary,
                const char *file)
{
    u64 matches = 0;
    vec_each (rule, &shape->rules) {
        u64 bit = UINT64_C(1) << (rule - shape->rules.items);
        if (rule->kind < SHAPE_NO_IDLE)
            continue;
        if (rule_matches(rule, function) ||
            (kinds[rule->kind].sees_files &&
             (rule_matches(rule, binary) || rule_matches(rule, file))))
            matches |= bit;
        if (rule->kind == SHAPE_NO_IDLE && function_waits_for_lock(function))
            matches |= WAITS_FOR_LOCK;
    }
    return matches;
}

static struct shaped_call *innermost(const struct shaped_stack *stack, u64 bit)
{
    vec_each (call, &stack->calls)
        if (call->matches & bit)
            return call;
    return NULL;
}

static struct shaped_call *outermost(const struct shaped_stack *stack, u64 bit)
{
    for (size_t at = stack->calls.count; at-- > 0;)
        if (stack->calls.items[at].matches & bit)
            return &stack->calls.items[at];
    return NULL;
}

// `call` may be NULL.
static void drop_callees(struct shaped_stack *stack, const struct shaped_call *call)
{
    if (!call)
        return;
    stack->calls.count -= call - stack->calls.items;
    memmove(stack->calls.items, call, stack->calls.count * sizeof *call);
}

static void drop_calls(struct shaped_stack *stack, enum shape_kind kind, u64 bit)
{
    size_t kept = 0;
    vec_each (call, &stack->calls) {
        bool matches = call->matches & bit;
        bool caller_matches = call < vec_last(&stack->calls) && call[1].matches & bit;
        if (kind == SHAPE_SHOW ? matches : !matches || (kind == SHAPE_COLLAPSE && !caller_matches))
            stack->calls.items[kept++] = *call;
    }
    stack->calls.count = kept;
}

// Whether the `length` calls before `end` are of the same functions as those before them.
static bool is_repeat(const struct shaped_call *end, size_t length)
{
    for (const struct shaped_call *call = end - 1; call >= end - length; call--)
        if (call->function != (call - length)->function)
            return false;
    return true;
}

// Of the turns of a cycle, the innermost stays. No function leaves the stack, and none gets a new
// caller, so all totals stay as they were.
static void fold_recursion(struct shaped_stack *stack)
{
    size_t kept = 0;
    vec_each (call, &stack->calls) {
        stack->calls.items[kept++] = *call;
        for (size_t length = 1; length <= MIN(kept / 2, CYCLE_MAX); length++)
            if (is_repeat(stack->calls.items + kept, length)) {
                kept -= length;
                break;
            }
    }
    stack->calls.count = kept;
}

static bool apply(enum shape_kind kind, u64 bit, struct shaped_stack *stack)
{
    const struct shaped_call *call;
    switch (kind) {
    case SHAPE_NO_IDLE:
        return !stack->sleeps || !innermost(stack, bit) || innermost(stack, WAITS_FOR_LOCK);
    case SHAPE_FOCUS:
    case SHAPE_IGNORE:
        return (stack->mark & bit || innermost(stack, bit)) == (kind == SHAPE_FOCUS);
    case SHAPE_PARENT:
        if ((call = innermost(stack, bit)))
            stack->parent = *call;
        return true;
    case SHAPE_EXCLUDE_OTHER:
        return stack->parent.matches;
    case SHAPE_HIDE:
    case SHAPE_SHOW:
    case SHAPE_COLLAPSE:
        drop_calls(stack, kind, bit);
        return stack->calls.count;
    case SHAPE_SHOW_FROM:
        call = outermost(stack, bit);
        return (stack->calls.count = call ? call - stack->calls.items + 1 : 0);
    case SHAPE_PRUNE_FROM:
    case SHAPE_IGNORE_CALLEES:
        drop_callees(stack, (kind == SHAPE_PRUNE_FROM ? innermost : outermost)(stack, bit));
        return true;
    case SHAPE_FOLD_RECURSION:
        fold_recursion(stack);
        return true;
    default:
        return true;
    }
}

bool shape_stack(const struct shape *shape, struct shaped_stack *stack)
{
    stack->parent = (struct shaped_call){0};
    for (size_t i = 0; i < shape->rules.count; i++)
        if (!apply(shape->rules.items[i].kind, UINT64_C(1) << i, stack))
            return false;
    return true;
}

void join_thread_name(char *name, bool is_program)
{
    char *out = name;
    for (const char *at = name; *at;) {
        size_t digits = strspn(at, "0123456789"), length = digits ?: 1;
        bool stays = !digits || (is_program && out > name && isalpha((u8)out[-1]));
        memmove(out, stays ? at : "*", stays ? length : 1);
        out += stays ? length : 1;
        at += length;
    }
    *out = '\0';
}
