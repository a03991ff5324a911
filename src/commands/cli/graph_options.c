#include "commands/cli/graph_options.h"

#include "base/parse.h"
#include "base/suggest.h"

enum aspect {
    LAYOUT,
    ORDER,
    LABELS,
    VALUE
};

// A word may be cut short, and then means the first that it fits.
static const struct {
    const char *name;
    enum aspect aspect;
    int value;
} words[] = {
    {"graph", LAYOUT, GRAPH_ABSOLUTE},  {"flat", LAYOUT, GRAPH_FLAT},
    {"fractal", LAYOUT, GRAPH_FRACTAL}, {"folded", LAYOUT, GRAPH_FOLDED},
    {"none", LAYOUT, GRAPH_NONE},       {"caller", ORDER, true},
    {"callee", ORDER, false},           {"function", LABELS, LABEL_FUNCTION},
    {"address", LABELS, LABEL_ADDRESS}, {"srcline", LABELS, LABEL_LINE},
    {"percent", VALUE, GRAPH_PERCENT},  {"period", VALUE, GRAPH_PERIOD},
    {"count", VALUE, GRAPH_COUNT},
};

static struct error *apply_word(struct graph_request *request, const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (!starts_with(words[i].name, word))
            continue;
        if (words[i].aspect == LAYOUT)
            request->style.layout = words[i].value;
        else if (words[i].aspect == LABELS)
            request->labels = words[i].value;
        else if (words[i].aspect == VALUE)
            request->style.value = words[i].value;
        else
            request->style.callers_first = words[i].value;
        request->order_given |= words[i].aspect == ORDER;
        return NULL;
    }
    struct suggestions near = {.typed = word};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        suggest(&near, words[i].name);
    return error_suggest(error_new("'%s' is not a way to show call graphs", word), &near, "");
}

struct error *option_graph(void *field, const char *text)
{
    struct graph_request *request = field;
    scoped(string_vec_free) string_vec pieces = {0};
    string_vec_split(&pieces, text ?: "", ",");
    request->given = true;
    bool after_threshold = false;
    vec_each (piece, &pieces) {
        double number;
        if (!parse_double(*piece, &number)) {
            TRY(apply_word(request, *piece));
        } else if (after_threshold) {
            TRY(option_u64(&request->style.limit, *piece));
        } else if (number < 0 || number > 100) {
            return error_new("the threshold is a percentage, from 0 to 100");
        } else {
            request->style.threshold = number;
            after_threshold = request->threshold_given = true;
        }
    }
    return NULL;
}

struct error *option_callers_first(void *field, const char *text)
{
    return apply_word(field, "caller");
}
