#include "commands/input/table_job.h"

#include "commands/input/joining.h"
#include "views/text/quality.h"

#include <errno.h>
#include <unistd.h>

#define SETTINGS struct table_settings
const struct option table_options[] = {
    OPTION_GROUP(joining_options, input, NULL),
    OPTION_FLAG(0, "json", json, "Write JSON, with times in nanoseconds and sizes in bytes"),
    OPTION_VERBOSITY,
    OPTION_REFUSED('D', "dump-raw-trace", "Use 'stethos script'."),
    {0},
};

struct error *table_job_open(struct table_job *table_job, struct invocation *call,
                             struct table_settings *settings, const char *event,
                             const char *recorder)
{
    settings->input.needs.records = true;
    struct error *error = input_settings_open(&settings->input, call, false, &table_job->recording);
    if (error && error->number == ENOENT) {
        free(take(error->remedy));
        return error_remedy(
            error, "Make a recording with 'stethos %s -- COMMAND', or name one with -i.", recorder);
    }
    TRY(error);
    TRY(input_settings_join(&settings->input, call, &table_job->recording));
    table_job->stream = &table_job->recording.stream;
    return event ? need_tracepoint(&table_job->recording.stream, event, recorder) : NULL;
}

struct error *table_job_begin(struct table_job *table_job, const struct table_settings *settings)
{
    if (isatty(settings->to_stderr ? STDERR_FILENO : STDOUT_FILENO))
        table_job->recording.progress = table_job->stream->frames.notes = NULL;
    if (settings->output || !settings->to_stderr)
        return output_open_chosen(&table_job->out, settings->output);
    output_open_fd(&table_job->out, STDERR_FILENO);
    return NULL;
}

struct error *table_job_end(struct table_job *table_job, struct invocation *call)
{
    struct sheet *sheet = &table_job->sheet;
    struct recording *recording = recording_of(table_job->stream);
    const struct quality *quality =
        recording ? recording_quality(recording) : stream_quality(table_job->stream);
    if (sheet->is_json)
        write_quality(&sheet->json, "quality", quality);
    sheet_close(sheet);
    bool read_whole = !table_job->out.failure;
    TRY(output_close(&table_job->out));
    if (read_whole && recording)
        warn_of_quality(call, recording, true);
    else if (read_whole)
        warn_if_doubtful(call, quality);
    return NULL;
}

void table_job_deinit(struct table_job *table_job)
{
    output_abandon(&table_job->out);
    recording_close(&table_job->recording);
}

void split_keys(string_vec *keys, const char *typed, const char *usual)
{
    string_vec_split(keys, typed ?: usual, ", ");
}
