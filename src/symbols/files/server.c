#include "symbols/files/server.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/library.h"
#include "base/parse.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <unistd.h>

#define USUAL_PATIENCE (30 * SECOND)

#define FUNCTIONS(each)                                                         \
    each(debuginfod_begin) each(debuginfod_end) each(debuginfod_find_debuginfo) \
        each(debuginfod_find_executable) each(debuginfod_set_progressfn)        \
            each(debuginfod_set_user_data)

FUNCTIONS(LIBRARY_IMPORT)

struct server_client {
    FUNCTIONS(LIBRARY_MEMBER)
    debuginfod_client *handle;
    struct notes *notes;
    u64 patience, waited; // in all
    u64 asked_at;
    const char *activity;
};

// Where the library keeps its downloads, or NULL. It prefers the place that old versions used.
static char *download_directory(void)
{
    const char *chosen = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR), *home = getenv("HOME");
    const char *caches = getenv("XDG_CACHE_HOME");
    if (chosen)
        return xstrdup(chosen);
    autofree char *old = xasprintf("%s/.debuginfod_client_cache", home ?: "");
    if (access(old, F_OK) == 0)
        return take(old);
    if (caches && *caches)
        return xasprintf("%s/debuginfod_client", caches);
    return home ? xasprintf("%s/.cache/debuginfod_client", home) : NULL;
}

char *server_cache_path(const struct build_id *id, enum kept_kind kind)
{
    autofree char *directory = download_directory();
    return directory ? xasprintf("%s/%s/%s", directory, build_id_text(id).hex,
                                 kind == KEPT_DEBUG ? "debuginfo" : "executable")
                     : NULL;
}

// The library writes and deletes through any link, so root stays out of other people's homes.
static bool may_download(struct notes *notes)
{
    autofree char *path = download_directory();
    if (geteuid() != 0 || getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR) || !path)
        return true;
    autoclose int directory = open_own_directory(path, true);
    if (directory >= 0 || errno != EPERM)
        return true;
    note_warning(notes,
                 "nothing is downloaded to %s, which another user could tamper with.\n"
                 "Set " DEBUGINFOD_CACHE_PATH_ENV_VAR " to a directory of your own.",
                 path);
    return false;
}

static bool is_out_of_time(const struct server_client *client)
{
    return client->patience &&
           client->waited + (clock_now() - client->asked_at) >= client->patience;
}

// Called at least once a second. The library has the only way from its handle to our data.
static int on_progress(debuginfod_client *handle, long done, long total)
{
    __typeof__(debuginfod_get_user_data) *user_data =
        library_symbol(DEBUGINFOD_SONAME, "debuginfod_get_user_data");
    const struct server_client *client = user_data(handle);
    note_progress(client->notes, client->activity, total > 0 ? done : 0, total > 0 ? total : 1);
    return is_out_of_time(client);
}

static u64 read_patience(struct notes *notes)
{
    const char *text = getenv(DEBUGINFOD_MAXTIME_ENV_VAR);
    u64 patience;
    if (text && parse_seconds(text, &patience))
        return patience;
    if (text)
        note_warning(notes, DEBUGINFOD_MAXTIME_ENV_VAR " is '%s', not a number of seconds", text);
    return USUAL_PATIENCE;
}

bool server_client_available(void)
{
    struct server_client client;
    return LIBRARY_LOAD(&client, DEBUGINFOD_SONAME, FUNCTIONS);
}

static struct server_client *client_create(struct notes *notes)
{
    struct server_client client = {.notes = notes, .patience = read_patience(notes)};
    if (!LIBRARY_LOAD(&client, DEBUGINFOD_SONAME, FUNCTIONS) ||
        !(client.handle = client.debuginfod_begin())) {
        note_warning(notes,
                     DEBUGINFOD_URLS_ENV_VAR " is set, but " DEBUGINFOD_SONAME
                                             " cannot be loaded.\n%s",
                     libraries_are_linked_in()
                         ? "The portable binary cannot download: report with an installed stethos."
                         : "Install it (libdebuginfod1 on Debian).");
        return NULL;
    }
    struct server_client *lasting = xmemdup(&client, sizeof client);
    client.debuginfod_set_user_data(client.handle, lasting);
    client.debuginfod_set_progressfn(client.handle, on_progress);
    return lasting;
}

// The library may take an unfinished download for a miss, and remember it for ten minutes.
static void forget_miss(const struct build_id *id, enum kept_kind kind)
{
    autofree char *path = server_cache_path(id, kind);
    struct stat status;
    if (path && lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
        unlink(path);
}

static char *ask(struct server *server, const struct build_id *id, enum kept_kind kind,
                 const char *name)
{
    struct server_client *client = server->client;
    const char *what = kind == KEPT_DEBUG ? "debug data" : "code";
    autofree char *activity = xasprintf("Downloading the %s of %s", what, name);
    client->activity = activity;
    client->asked_at = clock_now();
    char *path = NULL;
    int result = (kind == KEPT_DEBUG ? client->debuginfod_find_debuginfo
                                     : client->debuginfod_find_executable)(
        client->handle, id->bytes, id->size, &path);
    note_progress_end(server->notes);
    bool late = result < 0 && (result == -ETIME || is_out_of_time(client));
    client->waited += clock_now() - client->asked_at;
    note_detail(server->notes, "%s: asked debuginfod for its %s: %s", name, what,
                result >= 0 ? "downloaded"
                : late      ? "out of time"
                            : strerror(-result));
    server->given_up = late || (result < 0 && result != -ENOENT && result != -EFBIG);
    if (late) {
        forget_miss(id, kind);
        note_warning(server->notes,
                     "debuginfod ran out of time over %s, so some names may be missing.\n"
                     "Run this again to carry on, or allow more seconds with "
                     "DEBUGINFOD_MAXTIME=300.",
                     name);
    } else if (server->given_up) {
        note_warning(server->notes,
                     "debuginfod failed (%s), so some names may be missing.\n"
                     "Check DEBUGINFOD_URLS, or unset it.",
                     strerror(-result));
    }
    close_fd(&(int){result});
    return path;
}

char *server_fetch(struct server *server, const struct build_id *id, enum kept_kind kind,
                   const char *name)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !urls[strspn(urls, " ")])
        return NULL;
    pthread_mutex_lock(&server->lock);
    if (!server->client && !server->given_up)
        server->given_up =
            !may_download(server->notes) || !(server->client = client_create(server->notes));
    char *path = server->given_up ? NULL : ask(server, id, kind, name);
    pthread_mutex_unlock(&server->lock);
    return path;
}

void server_deinit(struct server *server)
{
    if (server->client)
        server->client->debuginfod_end(server->client->handle);
    free(take(server->client));
}
