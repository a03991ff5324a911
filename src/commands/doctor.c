#include "commands/cli/command.h"
#include "views/text/checkup.h"

#include <unistd.h>

struct settings {
    bool json;
};

#define SETTINGS struct settings
static const struct option options[] = {
    OPTION_FLAG('j', "json", json, "Print JSON"),
    {0},
};

static struct error *run(struct invocation *call)
{
    struct settings settings = {0};
    TRY(invocation_parse(call, &settings));
    scoped(checkup_deinit) struct checkup checkup = {0};
    checkup_run(&checkup);
    call->status = checkup.can_measure ? 0 : STATUS_FAILED;

    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    (settings.json ? show_checkup_json : show_checkup)(&out, &checkup);
    return output_close(&out);
}

static const struct command doctor_command = {
    .name = "doctor",
    .group = GROUP_INSPECT,
    .summary = "Say what can be measured here, and how to allow more",
    .usage = "[--json]",
    .description =
        "Checks this machine and user, and gives the smallest fix for each lack. It changes\n"
        "nothing itself. The exit status is 1 only if nothing at all can be measured.",
    .examples = "stethos doctor\n"
                "stethos doctor --json | jq -r '.[].fix // empty'",
    .options = options,
    .run = run,
};
COMMAND(doctor_command);
