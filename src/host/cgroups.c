#include "host/cgroups.h"

#include "base/file.h"
#include "base/suggest.h"
#include "host/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

static char *hierarchy(void)
{
    return mount_point("cgroup", "perf_event") ?: mount_point("cgroup2", NULL);
}

static struct error *no_such_cgroup(const char *root, const char *name)
{
    autofree char *parent = xstrndup(name, path_base(name) - name);
    scoped(string_vec_free) string_vec entries = {0};
    list_directory(&entries, "%s/%s", root, parent);
    struct suggestions near = {.typed = path_base(name)};
    vec_each (entry, &entries) {
        autofree char *proof = xasprintf("%s/%s%s/cgroup.procs", root, parent, *entry);
        if (access(proof, F_OK) == 0)
            suggest(&near, *entry);
    }
    struct error *error = error_new("there is no cgroup '%s' in %s", name, root);
    return error_remedy(error_suggest(error, &near, parent),
                        "/proc/PID/cgroup names a task's own.");
}

struct error *cgroup_open(const char *name, int *fd)
{
    autofree char *root = hierarchy();
    if (!root)
        return error_remedy(error_new("cannot find the cgroup '%s': none are mounted", name),
                            "sudo mount -t cgroup2 none /sys/fs/cgroup");
    if (starts_with(name, root))
        name += strlen(root);
    autofree char *path = xasprintf("%s/%s", root, name);
    *fd = *name ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (*fd >= 0)
        return NULL;
    return *name && errno == EACCES ? error_errno(errno, "cannot open the cgroup %s", path)
                                    : no_such_cgroup(root, name);
}

void cgroups_visit(cgroup_visitor *visit, const void *context)
{
    autofree char *root = hierarchy();
    FTS *walk =
        root ? fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL) : NULL;
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D)
            visit(context, entry->fts_statp->st_ino,
                  entry->fts_level ? entry->fts_path + strlen(root) : "/");
    fts_close(walk);
}

// In version 2 the controller needs no enabling, yet it only appears once some other has been.
struct error *cgroup_lacks_controller(const char *name)
{
    autofree char *root = hierarchy();
    return error_remedy(error_new("the cgroup '%s' has no perf_event controller", name),
                        "It comes with any other: echo +pids | sudo tee %s/cgroup.subtree_control",
                        root ?: "/sys/fs/cgroup");
}
