#include "commands/cli/input_options.h"
#include "record/injector.h"

struct inject_settings {
    struct input_settings input;
    struct inject_request request;
};

#define SETTINGS struct inject_settings
#define NO_TRACES "Instruction traces are not decoded."
#define NO_GUESTS "Record inside the guest."
#define NO_KERNEL_NAMES "The kernel's names are not needed here; leave it out."
static const struct option options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION('o', "output", request.path, "FILE", "Write to FILE instead of standard output"),
    OPTION_FLAG('b', "build-ids", request.build_ids,
                "Add the build ids of the binaries that samples hit"),
    OPTION_FLAG(0, "buildid-all", request.all_build_ids, "Add those of all mapped binaries"),
    // Readers find a build id in the file's table as well as in a mapping.
    OPTION_FLAG('B', "mmap2-buildids", request.build_ids, NULL),
    OPTION_FLAG(0, "mmap2-buildid-all", request.all_build_ids, NULL),
    OPTION_FLAG(0, "convert-callchain", request.needs_chains, NULL),
    OPTION_FLAG('j', "jit", request.jit, "Turn the jitdump code that samples hit into ELF files"),
    OPTION_VERBOSITY,
    OPTION_ALWAYS(0, "ignore-vmlinux", NULL),
    OPTION_REFUSED(0, "known-build-ids", "Run it where the binaries are."),
    OPTION_REFUSED('s', "sched-stat", "Record time spent blocked with 'stethos record --off-cpu'."),
    OPTION_REFUSED('k', "vmlinux", NO_KERNEL_NAMES),
    OPTION_REFUSED(0, "kallsyms", NO_KERNEL_NAMES),
    OPTION_REFUSED(0, "itrace", NO_TRACES),
    OPTION_REFUSED(0, "aslr", "Addresses are copied as they are."),
    OPTION_MOOT(VALUE, 0, "unwind-style"),
    OPTION_REFUSED(0, "strip", NO_TRACES),
    OPTION_REFUSED(0, "vm-time-correlation", NO_TRACES),
    OPTION_REFUSED(0, "guest-data", NO_GUESTS),
    OPTION_REFUSED(0, "guestmount", NO_GUESTS),
    {0},
};

static struct error *run(struct invocation *call)
{
    struct inject_settings settings = {.request.path = "-"};
    TRY(invocation_parse(call, &settings));
    scoped(injector_deinit) struct injector injector = {0};
    scoped(recording_close) struct recording recording = {0};
    settings.input.copied_chunks = &injector.chunks;
    TRY(input_settings_open(&settings.input, call, true, &recording));
    TRY(injector_run(&injector, &recording, &settings.request));
    warn_of_quality(call, &recording, false);
    const struct quality *quality = recording_quality(&recording);
    if (quality->damaged_records + quality->unknown_records)
        note_warning(call->notes, "%" PRIu64 " damaged or unknown records were left out",
                     quality->damaged_records + quality->unknown_records);
    return NULL;
}

static const struct command inject = {
    .name = "inject",
    .group = GROUP_INSPECT,
    .summary = "Copy a recording, adding build ids or JIT code for perf",
    .usage = "[-b] [--jit] [-i FILE] [-o FILE]",
    .description =
        "stethos names JIT code without this step. It is for perf, and for scripts that\n"
        "were written for perf.",
    .examples = "stethos inject --jit -i perf.data -o perf.jit.data\n"
                "perf record -o - ./app | stethos inject -b | perf report -i -",
    .options = options,
    .run = run,
};
COMMAND(inject);
