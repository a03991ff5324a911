#include "commands/stat/display.h"

#include "commands/cli/display_options.h"

#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <time.h>
#include <unistd.h>

enum {
    INTERVALS_A_HEADING = 25
};

#define DEFINE_CHOOSER(name, type, value)                    \
    static struct error *name(void *field, const char *text) \
    {                                                        \
        *(type *)field = value;                              \
        return NULL;                                         \
    }
DEFINE_CHOOSER(by_cpu, enum count_place, PLACE_CPU)
DEFINE_CHOOSER(by_thread, enum count_place, PLACE_THREAD)
DEFINE_CHOOSER(by_core, enum count_place, PLACE_CORE)
DEFINE_CHOOSER(by_cluster, enum count_place, PLACE_CLUSTER)
DEFINE_CHOOSER(by_die, enum count_place, PLACE_DIE)
DEFINE_CHOOSER(by_socket, enum count_place, PLACE_SOCKET)
DEFINE_CHOOSER(by_node, enum count_place, PLACE_NODE)
DEFINE_CHOOSER(set_separator, const char *, streq(text, "\\t") ? "\t" : text)

static struct error *by_cache(void *field, const char *text)
{
    struct display *display = field;
    display->layout.place = PLACE_CACHE;
    display->cache_level = INT_MAX;
    bool is_level =
        !text || (tolower((u8)*text) == 'l' && parse_int(text + 1, &display->cache_level));
    return is_level && display->cache_level > 0 ? NULL
                                                : error_new("'%s' is not a level such as L2", text);
}

#define SETTINGS struct display
const struct option display_options[] = {
    OPTION_ACTION('A', "no-aggr", layout.place, "A row for each CPU", by_cpu),
    OPTION_ACTION(0, "per-thread", layout.place, "A row for each thread", by_thread),
    OPTION_ACTION(0, "per-core", layout.place, "A row for each core", by_core),
    {OPTION_KIND_ATTACHED, 0, "per-cache", 0, "LEVEL",
     "A row for each last-level cache, or each L2", by_cache},
    OPTION_ACTION(0, "per-cluster", layout.place, "A row for each cluster of cores", by_cluster),
    OPTION_ACTION(0, "per-die", layout.place, "A row for each die", by_die),
    OPTION_ACTION(0, "per-socket", layout.place, "A row for each socket", by_socket),
    OPTION_ACTION(0, "per-node", layout.place, "A row for each NUMA node", by_node),
    OPTION_FLAG(0, "no-merge", layout.split_pmus, "A row for each core type or uncore box"),
    OPTION_ALWAYS(0, "hybrid-merge", NULL),
    OPTION_FLAG(0, "no-scale", layout.unscaled, "Do not make up for time without a counter"),
    OPTION_FLAG(0, "hide-zero-events", layout.hides_zeros, "Leave out the counts that are 0"),
    OPTION_FLAG(0, "metric-only", style.only_figures, "Only the derived figures, as a grid"),
    OPTION_FLAG(0, "summary", summary, "Print the totals after the intervals"),
    OPTION_FLAG(0, "no-csv-summary", no_csv_summary, "With -x, do not start those with 'summary'"),
    OPTION_FLAG(0, "interval-clear", clear_screen, "Clear the screen before each interval"),
    OPTION_PARSED('x', "field-separator", style.separator, "SEP", "Print fields separated by SEP",
                  set_separator),
    OPTION_FLAG('j', "json-output", style.json, "Print a JSON object for each row"),
    OPTION_ACTION('B', "big-num", grouped_digits, "Put commas in large numbers", option_yes),
    OPTION_ACTION(0, "no-big-num", grouped_digits, "Leave them out", option_no),
    OPTION_REFUSED(0, "percore-show-thread", "Use --per-core or -A."),
    {0},
};

static bool locale_groups_digits(void)
{
    locale_t locale = newlocale(LC_NUMERIC_MASK, "", NULL);
    if (!locale)
        return false;
    bool groups = *nl_langinfo_l(THOUSEP, locale);
    freelocale(locale);
    return groups;
}

static struct error *open_file(struct display *display, const char *path, bool append)
{
    if (append) {
        int fd;
        TRY(open_appending(path, &fd));
        output_open_fd(&display->out, display->own_fd = fd);
    } else {
        TRY(output_open_file(&display->out, path));
    }
    char date[32];
    if (!display->style.json)
        put_format(&display->out.text, "# started on %s\n", ctime_r(&(time_t){time(NULL)}, date));
    return NULL;
}

struct error *display_open(struct display *display, const char *path, bool append, int fd)
{
    struct count_style *style = &display->style;
    if (style->separator && style->json)
        return error_remedy(error_new("-x cannot be combined with -j"), "Choose one format.");
    if (!is_for_people(style) && display->grouped_digits == CHOICE_YES)
        return error_remedy(error_new("-B cannot be combined with -x or -j"), "Leave out -B.");
    if (path && !streq(path, "-"))
        TRY(open_file(display, path, append));
    else if (fcntl(fd, F_GETFD) < 0)
        return error_remedy(error_new("descriptor %d is not open", fd),
                            "Open it, as in %d>counts.txt", fd);
    else
        output_open_fd(&display->out, path ? STDOUT_FILENO : fd);
    output_make_live(&display->out);
    style->label_summary = !display->no_csv_summary;
    style->grouped_digits = display->grouped_digits
                                ? display->grouped_digits == CHOICE_YES
                                : isatty(display->out.fd) || locale_groups_digits();
    return NULL;
}

void display_begin(struct display *display, char *title, const struct event_list *events,
                   const metric_uses *uses)
{
    display->title = title;
    display->layout.hides_zeros &= !display->style.only_figures; // a figure of 0 keeps its place
    display->total =
        (struct count_table){.events = events, .metrics = uses, .layout = display->layout};
}

struct error *publish_counts(struct output *out)
{
    output_flush(out);
    if (out->failure == ECANCELED)
        return output_error(out);
    if (out->failure)
        return error_writing(out->failure, out->file.path ?: "the counts");
    return new_file_publish(&out->file, NULL);
}

static struct error *send(struct display *display, bool is_last)
{
    if (display->silent)
        display->out.text.size = 0;
    if (is_last)
        output_catch_up(&display->out);
    return publish_counts(&display->out);
}

static struct error *print(struct display *display, struct count_table *table,
                           struct count_page page)
{
    count_table_finish(table);
    page.table = table;
    page.title = display->title;
    (is_for_people(&display->style) ? put_counts_text : put_counts_data)(&display->out.text, &page,
                                                                         &display->style);
    count_table_clear(table);
    return send(display, !page.is_interval);
}

static struct error *print_interval(struct display *display, const struct count_round *round)
{
    struct count_table table = {.events = display->total.events,
                                .metrics = display->total.metrics,
                                .layout = display->total.layout};
    count_table_add(&table, round, &display->earlier);
    count_round_keep(&display->earlier, round);

    bool for_people = is_for_people(&display->style);
    if (for_people && display->clear_screen)
        put_text(&display->out.text, CLEAR_SCREEN);
    bool due =
        for_people && (display->clear_screen || display->intervals % INTERVALS_A_HEADING == 0);
    struct count_page page = {
        .is_interval = true, .time = round->time, .wants_heading = !display->intervals++ || due};
    return print(display, &table, page);
}

struct error *display_round(void *context, const struct count_round *round)
{
    struct display *display = context;
    if (round->ends_interval)
        TRY(print_interval(display, round));
    if (round->ends_run) {
        count_table_add(&display->total, round, NULL);
        count_round_free(&display->earlier);
        display->earlier.elapsed = 0;
    }
    return NULL;
}

struct error *display_total(struct display *display)
{
    if (display->intervals && !display->summary)
        return send(display, true);
    if (!display->total.elapsed.count) // a file of intervals need not mark its last
        count_table_add(&display->total, &display->earlier, NULL);
    return print(display, &display->total, (struct count_page){.is_summary = display->intervals});
}

struct error *display_comparison(struct display *display, const struct comparison *comparison)
{
    (is_for_people(&display->style) ? put_comparison_text : put_comparison_data)(
        &display->out.text, comparison, &display->style);
    return send(display, true);
}

void display_deinit(struct display *display)
{
    output_abandon(&display->out);
    if (display->own_fd)
        close(display->own_fd);
    free(display->title);
    count_table_clear(&display->total);
    count_round_free(&display->earlier);
}
