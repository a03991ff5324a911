#include "commands/stat/settings.h"

#include "record/counts/file.h"

#include <sys/stat.h>
#include <unistd.h>

struct stat_report_settings {
    const char *input, *output;
    struct display display;
    struct reader file;
    struct count_reader reader;
};

#define SETTINGS struct stat_report_settings
static const struct option options[] = {
    OPTION('i', "input", input, "FILE", "Read FILE; - is standard input"),
    OPTION('o', "output", output, "FILE", "Write to FILE, not standard error"),
    OPTION_GROUP(display_options, display, "How to show it"),
    {0},
};

static const struct command report_command = {
    .name = "stat report",
    .summary = "Show the counts that 'stat record' kept",
    .usage = "[OPTION]...",
    .description = "Reads perf.data, or a pipe, as written by stethos or by perf.",
    .examples = "stethos stat record -a -I 1000 -- sleep 10\n"
                "stethos stat report --per-socket --summary",
    .options = options,
};

static void settings_deinit(struct stat_report_settings *settings)
{
    display_deinit(&settings->display);
    count_reader_deinit(&settings->reader);
    reader_deinit(&settings->file);
}

static struct error *check_place(enum count_place place, const struct count_round *round)
{
    const struct count_tally *first = round->tallies.items;
    if (place == PLACE_ALL || !round->tallies.count)
        return NULL;
    if (place == PLACE_THREAD ? first->tid < 0 : first->cpu < 0)
        return error_remedy(error_new("these counts were not kept by %s", count_place_name(place)),
                            "Record them with %s.",
                            place == PLACE_THREAD ? "-p or -t" : "-a or -C");
    if (place == PLACE_CACHE || place == PLACE_CLUSTER ||
        (place >= PLACE_CORE && !round->topology.count))
        return error_remedy(
            error_new("the file does not say which CPU is in which %s", count_place_name(place)),
            "Use -A.");
    return NULL;
}

static struct error *hear_round(void *context, const struct count_round *round)
{
    static const enum count_place places[] = {PLACE_CPU, PLACE_ALL, PLACE_SOCKET, PLACE_DIE};
    struct stat_report_settings *settings = context;
    struct count_layout *layout = &settings->display.total.layout;
    layout->place = layout->place ?: places[settings->reader.settings.place];
    layout->unscaled |= settings->reader.settings.unscaled;
    TRY(check_place(layout->place, round));
    return display_round(&settings->display, round);
}

struct error *stat_report(struct invocation *call)
{
    scoped(settings_deinit) struct stat_report_settings settings = {0};
    call->command = &report_command;
    TRY(invocation_parse(call, &settings));
    struct stat input;
    bool piped = fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode);

    struct count_reader *reader = &settings.reader;
    const char *path = settings.input ?: piped ? "-" : "perf.data";
    TRY(reader_open(&settings.file, path, call->notes));
    count_reader_init(reader, &settings.file);
    settings.display.style.as_perf = call->as_perf;
    TRY(display_open(&settings.display, settings.output, false, STDERR_FILENO));
    const char *subject = call->as_perf && streq(path, "-") ? "pipe" : reader->command_line;
    display_begin(&settings.display, xasprintf("'%s'", subject), &reader->events, NULL);
    TRY(count_reader_play(reader, hear_round, &settings));
    call->status = call->as_perf && settings.file.lost_its_end ? PERF_FAILURE : 0;
    return display_total(&settings.display);
}
