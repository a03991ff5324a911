#include "commands/cli/command.h"
#include "views/text/diagnosis.h"

#include <unistd.h>

struct doctor_settings {
    bool json;
};

#define SETTINGS struct doctor_settings
static const struct option options[] = {
    OPTION_FLAG('j', "json", json, "Print JSON"),
    {0},
};

static struct error *run(struct invocation *call)
{
    struct doctor_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    scoped(diagnosis_deinit) struct diagnosis diagnosis = {0};
    diagnosis_run(&diagnosis);
    call->status = diagnosis.can_measure ? 0 : STATUS_FAILED;

    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    (settings.json ? show_diagnosis_json : show_diagnosis)(&out, &diagnosis);
    return output_close(&out);
}

static const struct command doctor_command = {
    .name = "doctor",
    .group = GROUP_INSPECT,
    .summary = "Say what can be measured here, and how to allow more",
    .usage = "[--json]",
    .description =
        "Checks this machine and user, and gives a fix for whatever is missing. It changes\n"
        "nothing itself. The exit status is 1 only if nothing at all can be measured.",
    .examples = "stethos doctor\n"
                "stethos doctor --json | jq -r '.[].fix // empty'",
    .options = options,
    .run = run,
};
COMMAND(doctor_command);
