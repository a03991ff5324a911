#include "base/suggest.h"
#include "events/event.h"

#include <strings.h>

static const struct {
    const char *name;
    u64 bit;
} branch_types[] = {
    {"u", PERF_SAMPLE_BRANCH_USER},
    {"k", PERF_SAMPLE_BRANCH_KERNEL},
    {"hv", PERF_SAMPLE_BRANCH_HV},
    {"any", PERF_SAMPLE_BRANCH_ANY},
    {"any_call", PERF_SAMPLE_BRANCH_ANY_CALL},
    {"any_ret", PERF_SAMPLE_BRANCH_ANY_RETURN},
    {"ind_call", PERF_SAMPLE_BRANCH_IND_CALL},
    {"abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX},
    {"in_tx", PERF_SAMPLE_BRANCH_IN_TX},
    {"no_tx", PERF_SAMPLE_BRANCH_NO_TX},
    {"cond", PERF_SAMPLE_BRANCH_COND},
    {"ind_jmp", PERF_SAMPLE_BRANCH_IND_JUMP},
    {"call", PERF_SAMPLE_BRANCH_CALL},
    {"no_flags", PERF_SAMPLE_BRANCH_NO_FLAGS},
    {"no_cycles", PERF_SAMPLE_BRANCH_NO_CYCLES},
    {"save_type", PERF_SAMPLE_BRANCH_TYPE_SAVE},
    {"stack", PERF_SAMPLE_BRANCH_CALL_STACK},
    {"hw_index", PERF_SAMPLE_BRANCH_HW_INDEX},
    {"priv", PERF_SAMPLE_BRANCH_PRIV_SAVE},
};

static struct error *add_branch_type(const char *word, u64 *bits)
{
    for (size_t i = 0; i < ARRAY_SIZE(branch_types); i++) {
        if (strcasecmp(word, branch_types[i].name) == 0) {
            *bits |= branch_types[i].bit;
            return NULL;
        }
    }
    struct suggestions near = {.typed = word};
    for (size_t i = 0; i < ARRAY_SIZE(branch_types); i++)
        suggest(&near, branch_types[i].name);
    struct error *error = error_suggest(error_new("'%s' is no kind of branch", word), &near, "");
    return error_remedy(error, "The usual ones are any, any_call, any_ret, ind_call and cond.");
}

struct error *branch_type_parse(const char *text, u64 *bits)
{
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, text, ",");
    *bits = 0;
    vec_each (word, &words)
        TRY(add_branch_type(*word, bits));
    if (!(*bits & ~(u64)PERF_SAMPLE_BRANCH_PLM_ALL))
        *bits |= PERF_SAMPLE_BRANCH_ANY;
    return NULL;
}
