#include "commands/cli/input_options.h"
#include "commands/input/binaries.h"
#include "symbols/elf/fingerprint.h"
#include "symbols/files/cache.h"
#include "views/escape.h"
#include "views/output.h"

#include <errno.h>
#include <unistd.h>

struct buildid_cache_settings {
    string_vec added, updated, removed;
    struct input_settings recording;
    bool lists, purges;
};

#define SETTINGS struct buildid_cache_settings
static const struct option options[] = {
    OPTION('a', "add", added, "FILES", "Keep these binaries, or files of debug data"),
    OPTION('u', "update", updated, "FILES", "The same, replacing what is kept for their build ids"),
    OPTION('r', "remove", removed, "FILES", "Drop what is kept for these files' build ids"),
    OPTION_FLAG('P', "purge-all", purges, "Drop everything"),
    OPTION_FLAG('l', "list", lists, "List what is kept"),
    OPTION('M', "missing", recording.path, "FILE", "List a recording's binaries that are not kept"),
    OPTION_FLAG('f', "force", recording.force, "Read a recording that belongs to another user"),
    OPTION_VERBOSITY,
    OPTION_REFUSED('p', "purge", "Binaries are kept by build id, not by path: use --remove."),
    OPTION_REFUSED('k', "kcore", "A recording holds the kernel's names without it."),
    OPTION_REFUSED(0, "target-ns", "Name the file as /proc/PID/root/PATH."),
    OPTION_REFUSED(0, "debuginfod", "Set DEBUGINFOD_URLS for 'stethos report'."),
    {0},
};

static void settings_deinit(struct buildid_cache_settings *settings)
{
    string_vec_free(&settings->added);
    string_vec_free(&settings->updated);
    string_vec_free(&settings->removed);
}

static bool is_kept(const struct build_id *id, enum kept_kind kind)
{
    struct binary *kept = cache_open(id, kind);
    binary_destroy(kept);
    return kept != NULL;
}

static struct error *change_entry(struct binary *binary, bool removes, bool adds,
                                  struct notes *notes)
{
    enum kept_kind kind = binary_section(binary, ".text", NULL) ? KEPT_BINARY : KEPT_DEBUG;
    u64 fingerprint = kind == KEPT_BINARY ? binary_fingerprint(binary) : 0;
    struct build_id id = binary->build_id.size ? binary->build_id : fingerprint_as_id(fingerprint);
    if (removes && !cache_remove(&id, kind) && !adds)
        return error_new("%s is not in the cache", binary->path);
    if (!adds)
        return NULL;
    cache_keep(&(struct kept_file){binary, kind, fingerprint}, 1, notes);
    return is_kept(&id, kind)
               ? NULL
               : error_remedy(error_new("cannot keep %s", binary->path), "-v says why.");
}

// A bad file does not keep the others from their turn. The last failure is left in `error`.
static void change(const string_vec *paths, bool removes, bool adds, struct notes *notes,
                   struct error **error)
{
    vec_each (path, paths) {
        struct binary *binary = binary_open(*path);
        struct error *failure = binary             ? change_entry(binary, removes, adds, notes)
                                : errno == ENOEXEC ? error_new("%s is not an ELF file", *path)
                                                   : error_errno(errno, "cannot read %s", *path);
        binary_destroy(binary);
        if (failure) {
            warn_of(notes, *error);
            *error = failure;
        }
    }
}

static void put_entry(struct buffer *text, const char *id, const char *path)
{
    put_format(text, "%.*s ", (int)strcspn(id, "."), id);
    put_printable(text, path);
    put_char(text, '\n');
}

static struct error *list(struct buffer *text, struct buildid_cache_settings *settings,
                          struct invocation *call)
{
    scoped(string_vec_free) string_vec paths = {0};
    if (settings->lists)
        cache_list(&paths);
    vec_each (path, &paths)
        put_entry(text, path_base(*path), *path);
    if (!settings->recording.path)
        return NULL;
    scoped(recording_close) struct recording recording = {0};
    settings->recording.frames = FRAMES_NATIVE;
    settings->recording.needs.records = true;
    TRY(input_settings_open(&settings->recording, call, false, &recording));
    autovec build_id_vec binaries = {0};
    TRY(list_binaries(&binaries, &recording, false));
    vec_each (entry, &binaries)
        if (entry->id.size && !is_kept(&entry->id, KEPT_BINARY))
            put_entry(text, build_id_text(&entry->id).hex, entry->path);
    return NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct buildid_cache_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (!settings.added.count && !settings.updated.count && !settings.removed.count &&
        !settings.purges && !settings.lists && !settings.recording.path)
        return usage_error(call, error_new("say what to do: --add, --remove or --list"));
    if (settings.purges)
        cache_empty();
    struct error *error = NULL;
    change(&settings.removed, true, false, call->notes, &error);
    change(&settings.added, false, true, call->notes, &error);
    change(&settings.updated, true, true, call->notes, &error);
    TRY(error);
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    error = list(&out.text, &settings, call);
    return error_first(error, output_close(&out));
}

static const struct command buildid_cache = {
    .name = "buildid-cache",
    .group = GROUP_INSPECT,
    .summary = "List or change the cache of recorded binaries",
    .usage = "OPTION...",
    .description = "record copies the binaries that it samples to ~/.cache/stethos, for annotate.",
    .examples = "stethos buildid-cache --add app,app.debug\nstethos buildid-cache --list",
    .options = options,
    .run = run,
};
COMMAND(buildid_cache);
