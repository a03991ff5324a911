#include "commands/input/turns.h"

#include "commands/cli/gate_options.h"
#include "host/interrupt.h"
#include "host/workload.h"

#include <errno.h>
#include <unistd.h>

static struct error *prepare(struct turns *turns)
{
    TRY(interrupt_catch());
    const char *parent = getenv("TMPDIR") ?: "/tmp";
    autofree char *directory = xasprintf("%s/stethos-XXXXXX", parent);
    if (!mkdtemp(directory))
        return error_remedy(error_errno(errno, "cannot make a directory in %s", parent),
                            "Name another in TMPDIR.");
    turns->path = xasprintf("%s/run.data", directory);
    turns->directory = take(directory);
    return NULL;
}

// The recorder is a process of its own, so that every run starts from the same state.
struct error *turns_record(struct turns *turns, const char *command)
{
    TRY(turns->directory ? NULL : prepare(turns));
    unlink(turns->path);
    scoped(string_vec_free) string_vec words = {0}, argv = {0};
    string_vec_split(
        &argv, turns->stacks ? "/proc/self/exe record -q -g" : "/proc/self/exe record -q", " ");
    if (turns->events)
        vec_push(&argv, xasprintf("--event=%s", turns->events));
    vec_push(&argv, xasprintf("--output=%s", turns->path));
    vec_push(&argv, xstrdup("--"));
    split_command(command, &words);
    vec_each (word, &words)
        vec_push(&argv, take(*word));

    scoped(workload_deinit) struct workload recorder = {0};
    TRY(workload_prepare(&recorder, argv.items, true));
    TRY(workload_release(&recorder));
    int status = workload_wait(&recorder);
    if (interrupted())
        return error_status(error_new("interrupted"), 128 + interrupted());
    return status ? error_new("recording '%s' failed with status %d", command, status) : NULL;
}

void turns_deinit(struct turns *turns)
{
    if (turns->directory) {
        unlink(turns->path);
        rmdir(turns->directory);
    }
    free(turns->path);
    free(turns->directory);
}
