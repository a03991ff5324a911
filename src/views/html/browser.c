#include "views/html/browser.h"

#include "base/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

// The first of a list, which may mark the place of the file with %s. A browser that sudo starts
// would run as root, so none is.
static char *browser_script(void)
{
    if (is_set("SUDO_USER") && geteuid() == 0)
        return NULL;
    if (!is_set("BROWSER"))
        return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") ? xstrdup("exec xdg-open \"$1\"")
                                                              : NULL;
    autofree char *command = xstrndup(getenv("BROWSER"), strcspn(getenv("BROWSER"), ":"));
    const char *mark = strstr(command, "%s");
    return mark ? xasprintf("exec %.*s\"$1\"%s", (int)(mark - command), command, mark + 2)
                : xasprintf("exec %s \"$1\"", command);
}

void open_in_browser(const char *path)
{
    autofree char *script = browser_script();
    autofree char *whole_path = realpath(path, NULL);
    if (!script || !whole_path || !isatty(STDERR_FILENO))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *const arguments[] = {"sh", "-c", script, "sh", whole_path, NULL};
    posix_spawn(NULL, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}
