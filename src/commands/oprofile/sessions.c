#include "commands/oprofile/sessions.h"

#include "base/parse.h"
#include "base/sudo.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_NAME "perf.data"

// 1 for perf.data, N for perf.data.N, and 0 for any other name.
static u64 number_of(const char *name)
{
    u64 number;
    if (streq(name, FIRST_NAME))
        return 1;
    return starts_with(name, FIRST_NAME ".") && parse_u64(name + strlen(FIRST_NAME "."), &number)
               ? number
               : 0;
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(number_of(*(char *const *)a), number_of(*(char *const *)b));
}

static void list_recordings(const char *directory, string_vec *names)
{
    scoped(string_vec_free) string_vec all = {0};
    list_directory(&all, "%s", directory);
    vec_each (name, &all)
        if (number_of(*name))
            vec_push(names, take(*name));
    vec_sort(names, by_number);
}

static void list_recordings_at(int directory, string_vec *names)
{
    autofree char *path = xasprintf("/proc/self/fd/%d", directory);
    list_recordings(path, names);
}

// Only a directory that the user named may be a link: others could have been planted.
static struct error *enter(int parent, const char *name, bool follows, int *fd)
{
    bool is_new = mkdir_for_user(parent, name, 0777) == 0;
    if (!is_new && errno != EEXIST)
        return error_errno(errno, "cannot make %s", name);
    *fd = openat(parent, name,
                 O_RDONLY | O_DIRECTORY | O_CLOEXEC | (follows && !is_new ? 0 : O_NOFOLLOW));
    if (*fd < 0)
        return errno == ENOTDIR || errno == ELOOP
                   ? error_new("%s is a link or a file, not a directory", name)
                   : error_errno(errno, "cannot open %s", name);
    return NULL;
}

static struct error *in_session(struct error *error)
{
    return error ? error_remedy(error, "Name another place with --session-dir.") : NULL;
}

struct error *new_session_init(struct new_session *session, const char *directory, bool appends)
{
    *session = (struct new_session){-1, -1, .appends = appends};
    const char *top_name = directory ?: SESSION_DIRECTORY;
    autoclose int top = -1, previous = -1;
    TRY(in_session(enter(AT_FDCWD, top_name, directory, &top)));
    struct error *error = enter(top, "samples", false, &session->samples)
                              ?: enter(session->samples, "current", false, &session->current)
                              ?: enter(session->samples, "previous", false, &previous);
    if (!error && flock(session->samples, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        error = error_new("another operf is writing there");
    if (!error && faccessat(session->current, ".", W_OK, AT_EACCESS) != 0)
        error = error_errno(errno, "cannot write to samples/current");
    if (error)
        return in_session(error_context(error, "%s", top_name));

    scoped(string_vec_free) string_vec names = {0};
    list_recordings_at(session->current, &names);
    session->path = appends && names.count ? xasprintf("%s/samples/current/" FIRST_NAME ".%" PRIu64,
                                                       top_name, number_of(*vec_last(&names)) + 1)
                                           : xasprintf("%s/samples/current/" FIRST_NAME, top_name);
    return NULL;
}

struct error *new_session_begin(struct new_session *session)
{
    scoped(string_vec_free) string_vec current = {0}, outdated = {0};
    list_recordings_at(session->current, &current);
    if (session->appends || !current.count)
        return NULL;
    autoclose int previous = -1;
    TRY(enter(session->samples, "previous", false, &previous));
    list_recordings_at(previous, &outdated);
    vec_each (name, &outdated)
        if (unlinkat(previous, *name, 0) != 0)
            return in_session(error_errno(errno, "cannot remove samples/previous/%s", *name));
    vec_each (name, &current)
        if (renameat(session->current, *name, previous, *name) != 0)
            return in_session(error_errno(errno, "cannot move samples/current/%s", *name));
    return NULL;
}

void new_session_deinit(struct new_session *session)
{
    close_fd(&session->samples);
    close_fd(&session->current);
    free(session->path);
}

struct error *session_list(const char *directory, const char *name, string_vec *paths)
{
    autofree char *session = *name == '/'
                                 ? xstrdup(name)
                                 : xasprintf("%s/samples/%s", directory ?: SESSION_DIRECTORY, name);
    scoped(string_vec_free) string_vec names = {0};
    list_recordings(session, &names);
    vec_each (each, &names)
        vec_push(paths, xasprintf("%s/%s", session, *each));
    if (names.count)
        return NULL;
    autofree char *foreign = xasprintf("%s/{root}", session);
    if (access(foreign, F_OK) == 0)
        return error_remedy(
            error_new("%s has OProfile's own sample files, which are not read", session),
            "Profile again with 'stethos operf'.");
    if (access(session, R_OK | X_OK) != 0 && errno == EACCES)
        return error_errno(errno, "cannot read %s", session);
    return error_remedy(error_new("there is no profile in %s", session),
                        "Make one with 'stethos operf COMMAND', or name its --session-dir.");
}
