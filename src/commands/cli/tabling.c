#include "commands/cli/tabling.h"

#include "commands/cli/merging.h"
#include "views/text/quality.h"

#include <errno.h>
#include <unistd.h>

#define SETTINGS struct table_settings
const struct option table_options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION_FLAG(0, "json", json, "Write JSON, with times in nanoseconds and sizes in bytes"),
    OPTION_GROUP(verbosity_options, verbosity, NULL),
    OPTION_REFUSED('D', "dump-raw-trace", "Use 'stethos script'."),
    {0},
};

struct error *tabling_open(struct tabling *tabling, struct invocation *call,
                           struct table_settings *settings, const char *event, const char *recorder)
{
    call->notes->verbosity = settings->verbosity;
    struct error *error = input_settings_open(&settings->input, call, false, &tabling->recording);
    if (error && error->number == ENOENT) {
        free(take(error->remedy));
        return error_remedy(
            error, "Make a recording with 'stethos %s -- COMMAND', or name one with -i.", recorder);
    }
    TRY(error);
    tabling->stream = &tabling->recording.stream;
    return event ? need_tracepoint(&tabling->recording.stream, event, recorder) : NULL;
}

struct error *tabling_begin(struct tabling *tabling, const struct table_settings *settings)
{
    if (isatty(settings->to_stderr ? STDERR_FILENO : STDOUT_FILENO))
        tabling->recording.progress = tabling->stream->frames.notes = NULL;
    if (settings->output)
        return output_open_file(&tabling->out, settings->output);
    if (settings->to_stderr)
        output_open_fd(&tabling->out, STDERR_FILENO);
    else
        output_open_paged(&tabling->out);
    return NULL;
}

struct error *tabling_end(struct tabling *tabling, struct invocation *call)
{
    struct sheet *sheet = &tabling->sheet;
    struct recording *recording = recording_of(tabling->stream);
    const struct quality *quality =
        recording ? recording_quality(recording) : stream_quality(tabling->stream);
    if (sheet->is_json)
        write_quality(&sheet->json, "quality", quality);
    sheet_close(sheet);
    bool read_whole = !tabling->out.failure;
    TRY(output_close(&tabling->out));
    if (read_whole && recording)
        warn_of_quality(call, recording, true);
    else if (read_whole)
        warn_if_doubtful(call, quality);
    return NULL;
}

void tabling_deinit(struct tabling *tabling)
{
    output_abandon(&tabling->out);
    recording_close(&tabling->recording);
}

void split_keys(string_vec *keys, const char *typed, const char *usual)
{
    string_vec_split(keys, typed ?: usual, ", ");
}
