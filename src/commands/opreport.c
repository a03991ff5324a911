#include "commands/oprofile/input.h"
#include "views/text/oprofile/report.h"

struct opreport_settings {
    struct op_input input;
    struct opreport_style style;
    const char *output;
    bool xml;
};

static struct error *option_order(void *field, const char *text)
{
    static const char *const names[SORT_KEY_COUNT] = {
        [SORT_SAMPLES] = "sample", [SORT_ADDRESS] = "vma", [SORT_SYMBOL] = "symbol",
        [SORT_LINE] = "debug",     [SORT_IMAGE] = "image", [SORT_APPLICATION] = "app-name"};
    struct op_order *order = field;
    scoped(string_vec_free) string_vec words = {0};
    TRY(option_list(&words, text));
    vec_each (word, &words) {
        enum op_sort_key key = 0;
        TRY(pick_name(&key, *word, names, SORT_KEY_COUNT));
        if (order->count == SORT_KEY_COUNT)
            return error_new("there are only %d keys to sort by", SORT_KEY_COUNT);
        order->keys[order->count++] = key;
    }
    return NULL;
}

#define SETTINGS struct opreport_settings
static const struct option options[] = {
    OPTION_FLAG('l', "symbols", style.symbols, "List symbols instead of images"),
    OPTION_FLAG('d', "details", style.details, "List each symbol's instructions"),
    OPTION_FLAG('g', "debug-info", style.lines, "Show source files and lines"),
    OPTION_FLAG('c', "callgraph", style.call_graph, "Show each symbol's callers and callees"),
    OPTION_FLAG('w', "show-address", style.addresses, "Show each symbol's address"),
    OPTION_FLAG('a', "accumulated", style.accumulated, "Add running totals"),
    OPTION_FLAG('f', "long-filenames", style.long_names, "Show files with their directories"),
    OPTION_FLAG('%', "global-percent", style.global_percent,
                "Make every percentage one of the whole profile"),
    OPTION_PARSED('t', "threshold", style.threshold, "PERCENT", "Leave out lighter rows",
                  option_op_threshold),
    OPTION_PARSED('s', "sort", style.order, "KEYS",
                  "sample (the default), vma, symbol, debug, image or app-name", option_order),
    OPTION_FLAG('r', "reverse-sort", style.order.reversed, "Reverse the order"),
    OPTION_FLAG('n', "no-header", style.no_header, "Show the rows alone"),
    OPTION('o', "output-file", output, "FILE", "Write to FILE"),
    OPTION_FLAG('X', "xml", xml, "Write XML"),
    OPTION_GROUP(op_input_options, input, NULL),
    {0},
};

static void settings_deinit(struct opreport_settings *settings)
{
    op_input_deinit(&settings->input);
}

// Words outside braces belong to both profiles; the first pair holds the baseline's, and the
// second, which may be left out, the other's.
static struct error *read_specs(char **words, struct op_spec *before, struct op_spec *after,
                                bool *is_differential)
{
    int opened = 0, closed = 0;
    for (; *words; words++) {
        if (streq(*words, "{") || streq(*words, "}")) {
            ++*(**words == '{' ? &opened : &closed);
            if (opened > 2 || closed > opened || opened > closed + 1)
                break;
        } else if (**words == '{' || ends_with(*words, "}")) {
            return error_new("'%s': braces need spaces around them", *words);
        } else {
            TRY(opened == closed || opened == 1 ? op_spec_add(before, *words) : NULL);
            TRY(opened == closed || opened == 2 ? op_spec_add(after, *words) : NULL);
        }
    }
    *is_differential = opened;
    return *words || opened != closed
               ? error_new("a differential profile is written { BASELINE } { OTHER }")
               : NULL;
}

// An option that is about symbols asks for them.
static struct error *settle(struct opreport_settings *settings, bool is_differential)
{
    struct opreport_style *style = &settings->style;
    struct op_request *request = &settings->input.request;
    if (is_differential && (style->details || style->call_graph || settings->xml))
        return error_new("a differential profile does not go with -d, -c or -X");
    if (style->call_graph && style->accumulated)
        return error_new("-c does not go with -a");
    if (settings->xml && (style->accumulated || style->global_percent))
        return error_new("-X does not go with -a or -%%, since it has only counts");
    style->addresses |= style->details;
    style->symbols |= style->addresses || style->lines || style->call_graph || style->accumulated ||
                      request->symbols.count || request->symbols_out.count;
    request->lines = style->lines;
    request->arcs = style->call_graph;
    for (size_t i = 0; i < style->order.count; i++) {
        enum op_sort_key key = style->order.keys[i];
        request->lines |= key == SORT_LINE;
        style->symbols |= key == SORT_LINE || key == SORT_SYMBOL || key == SORT_ADDRESS;
    }
    return NULL;
}

static struct error *show_difference(const struct opreport_settings *settings,
                                     const struct op_samples *before,
                                     const struct op_samples *after)
{
    scoped(op_rows_deinit) struct op_rows old, new;
    op_rows_build(&old, before, &before->counts, OF_SYMBOLS);
    op_rows_build(&new, after, &after->counts, OF_SYMBOLS);
    autovec op_pair_vec pairs = {0};
    TRY(op_pair_up(&old, &new, &settings->style.order, &pairs));
    struct output out;
    TRY(output_open_chosen(&out, settings->output));
    print_op_difference(&out, &old, &new, &pairs, &settings->style);
    return output_close(&out);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct opreport_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    bool done, is_differential = false;
    TRY(op_common_apply(call, &settings.input.common, &done));
    if (done)
        return NULL;
    scoped(op_profile_deinit) struct op_profile baseline = {0}, profile = {0};
    struct error *error = read_specs(call->words, &baseline.spec, &profile.spec, &is_differential)
                              ?: settle(&settings, is_differential);
    if (error)
        return usage_error(call, error);
    TRY(op_profile_load(&profile, &settings.input, call));
    if (is_differential) {
        TRY(op_profile_load(&baseline, &settings.input, call));
        return show_difference(&settings, &baseline.op_samples, &profile.op_samples);
    }

    struct output out;
    TRY(output_open_chosen(&out, settings.output));
    autofree char *words = op_command_line(call), *title = xasprintf("opreport%s", words);
    if (settings.xml)
        print_op_xml(&out, &profile.op_samples, &settings.style, title);
    else if (settings.style.symbols)
        print_op_symbols(&out, &profile.op_samples, &settings.style);
    else
        print_op_images(&out, &profile.op_samples, &settings.style);
    return output_close(&out);
}

static const struct command opreport = {
    .name = "opreport",
    .group = GROUP_SHOW,
    .summary = "Show operf's profile by image, symbol or instruction",
    .usage = "[OPTION]... [SPECIFICATION]...\n"
             "[OPTION]... [SPECIFICATION]... { BASELINE... } { OTHER... }",
    .description =
        "A specification is the name of a binary, or TAG:VALUE,… with one of the tags image,\n"
        "image-exclude, lib-image, lib-image-exclude, session, session-exclude, event, count,\n"
        "unit-mask, cpu, tgid and tid.",
    .examples = "stethos opreport                           # applications, each by image\n"
                "stethos opreport -l -t 1 /usr/bin/iperf    # its symbols with 1% or more\n"
                "stethos opreport -l -d -g                  # down to instructions and lines\n"
                "stethos opreport -l { session:previous } { }",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(opreport);
