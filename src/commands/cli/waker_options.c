#include "commands/cli/waker_options.h"

#include "stream/critical_path.h"
#include "stream/wakers.h"

#define SETTINGS struct filter
const struct option waker_options[] = {
    OPTION_FLAG(0, "wakers", wakers, "Put the stack that ended each sleep on top of it"),
    OPTION_FLAG(0, "critical-path", critical_path,
                "Only what the main thread, or the one chosen by its id, was waiting for at each "
                "moment. The total is the elapsed time"),
    {0},
};

// One that the command has just made, and does not keep, has no name that means anything.
static const char *name_of(const struct stream *stream)
{
    return starts_with(stream->name, "/proc/self/") ? "the recording" : stream->name;
}

static struct error *find_path(const struct filter *filter, struct recording *recording,
                               const char *path, struct notes *notes)
{
    struct stream *stream = &recording->stream;
    TRY(critical_path_check(stream, filter));
    if (streq(path, "-") || !S_ISREG(recording->reader.input.status.st_mode))
        return error_remedy(
            error_new("--critical-path reads its input twice, which %s cannot be", stream->name),
            "Save the recording in a file, and name that.");
    if (!header_has_wakers(stream->header))
        note_warning(notes,
                     "%s does not say who ended each wait, so the path stays in one thread.\n"
                     "Record as root, with --wall.",
                     name_of(stream));
    // The second reading has all the same warnings.
    scoped(recording_close) struct recording first = {0};
    TRY(recording_open(&first, path, &(struct stream_options){stream->options.symbols}, NULL));
    first.progress = notes;
    stream->path = xcalloc(1, sizeof *stream->path);
    TRY(critical_path_find(stream->path, &first.stream, filter));
    if (stream->path->mostly_sleeps_on)
        note_warning(notes,
                     "thread %d mostly slept and was never woken, so its path says little.\n"
                     "Follow one that works, by its id: 'stethos report --sort tid,thread_state' "
                     "lists them.",
                     stream->path->tid);
    stream->quality.path = stream->path->description;
    return NULL;
}

struct error *prepare_wakers(const struct filter *filter, struct recording *recording,
                             const char *path, struct notes *notes)
{
    struct stream *stream = &recording->stream;
    if (filter->critical_path)
        return find_path(filter, recording, path, notes);
    stream->quality.shows_wakers = filter->wakers;
    if (!filter->wakers || header_has_wakers(stream->header))
        return NULL;
    return error_remedy(error_new("%s does not say who ended each wait", name_of(stream)),
                        "Record as root, with --wall or --off-cpu.");
}
