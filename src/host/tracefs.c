#include "host/tracefs.h"

#include "base/file.h"
#include "host/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

static char *locate(void)
{
    const char *chosen = getenv("TRACEFS_PATH");
    if (chosen && *chosen)
        return xstrdup(chosen);
    struct statfs status;
    if (statfs(TRACEFS_HOME, &status) == 0 && status.f_type == TRACEFS_MAGIC)
        return xstrdup(TRACEFS_HOME);
    char *elsewhere = mount_point("tracefs", NULL);
    autofree char *debugfs = elsewhere ? NULL : mount_point("debugfs", NULL);
    return debugfs && geteuid() == 0 ? xasprintf("%s/tracing", debugfs) : elsewhere;
}

static struct error *not_mounted(void)
{
    autofree char *known = read_text("/proc/filesystems");
    if (known && !strstr(known, "\ttracefs"))
        return error_remedy(error_new("this kernel has no tracefs"),
                            "Tracepoints need a kernel built with CONFIG_FTRACE.");
    struct error *error = error_new("tracefs is not mounted");
    error->number = ENOENT;
    if (geteuid() == 0)
        return error_remedy(error, "mount -t tracefs nodev " TRACEFS_HOME);
    return error_remedy(error, "sudo mount -t tracefs -o gid=%u,mode=750 nodev " TRACEFS_HOME,
                        getegid());
}

struct error *tracefs_find_mounted(char **root)
{
    autofree char *path = locate();
    if (!path)
        return not_mounted();
    autofree char *proof = xasprintf("%s/events/header_page", path);
    if (faccessat(AT_FDCWD, proof, R_OK, AT_EACCESS) != 0 && errno == EACCES)
        return error_remedy(error_errno(EACCES, "cannot read %s", path),
                            "sudo mount -o remount,gid=%u,mode=750 %s", getegid(), path);
    *root = take(path);
    return NULL;
}

struct error *tracefs_find(char **root)
{
    struct error *error = tracefs_find_mounted(root);
    if (!error || error->number != ENOENT)
        return error;
    if (mount("nodev", TRACEFS_HOME, "tracefs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0)
        return geteuid() ? error
                         : error_remedy(error, "That was refused here. In a container, start it "
                                               "with " TRACEFS_HOME " shared from the host.");
    error_free(error);
    return tracefs_find_mounted(root);
}

// A pattern without wildcards is its own only match, which saves reading the directory.
static void matching_entries(const char *directory, const char *pattern, string_vec *names)
{
    if (!strpbrk(pattern, "*?[")) {
        vec_push(names, xstrdup(pattern));
        return;
    }
    scoped(string_vec_free) string_vec all = {0};
    list_directory(&all, "%s", directory);
    vec_each (name, &all)
        if (fnmatch(pattern, *name, 0) == 0)
            vec_push(names, take(*name));
}

void tracefs_match(const char *root, const char *system, const char *name, string_vec *found)
{
    autofree char *events = xasprintf("%s/events", root);
    scoped(string_vec_free) string_vec systems = {0};
    matching_entries(events, system, &systems);
    vec_each (each_system, &systems) {
        autofree char *directory = xasprintf("%s/%s", events, *each_system);
        scoped(string_vec_free) string_vec names = {0};
        matching_entries(directory, name, &names);
        vec_each (each_name, &names) {
            autofree char *id = xasprintf("%s/%s/id", directory, *each_name);
            if (faccessat(AT_FDCWD, id, F_OK, AT_EACCESS) == 0)
                vec_push(found, xasprintf("%s:%s", *each_system, *each_name));
        }
    }
}
