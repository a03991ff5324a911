#include "base/sudo.h"

#include "base/parallel.h"
#include "base/parse.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    GROUPS_MAX = 1024
};

struct creation {
    int directory;
    const char *name;
    int flags;
    mode_t mode;
    bool is_directory;
    u64 user, group;
    int result;
};

static bool find_sudoer(u64 *user, u64 *group)
{
    return geteuid() == 0 && parse_u64(getenv("SUDO_UID") ?: "", user) &&
           parse_u64(getenv("SUDO_GID") ?: "", group) && *user && *user < UINT32_MAX &&
           *group < UINT32_MAX;
}

bool is_own_user(uid_t owner)
{
    u64 user, group;
    return owner == 0 || owner == geteuid() || (find_sudoer(&user, &group) && owner == user);
}

// From /etc/group alone, since a static binary cannot load the modules of the name service.
static size_t list_groups(const char *user, gid_t groups[GROUPS_MAX])
{
    size_t count = 0;
    FILE *list = user ? fopen("/etc/group", "re") : NULL;
    for (const struct group *group; list && (group = fgetgrent(list));)
        for (char **member = group->gr_mem; *member; member++)
            if (streq(*member, user) && count < GROUPS_MAX)
                groups[count++] = group->gr_gid;
    if (list)
        fclose(list);
    return count;
}

static int create(const struct creation *what)
{
    return what->is_directory ? mkdirat(what->directory, what->name, what->mode)
                              : openat(what->directory, what->name, what->flags, what->mode);
}

// Credentials belong to a thread, and this one ends with them. glibc's setgroups() would change
// those of all threads.
static void *create_as_sudoer(void *argument)
{
    struct creation *what = argument;
    gid_t groups[GROUPS_MAX];
    if (syscall(SYS_setgroups, list_groups(getenv("SUDO_USER"), groups), groups) == 0) {
        setfsgid(what->group);
        setfsuid(what->user);
        what->result = create(what);
    }
    return NULL;
}

static int create_as_sudoer_or_self(struct creation what)
{
    pthread_t thread;
    int dumpable = prctl(PR_GET_DUMPABLE); // which any change of credentials turns off
    what.result = -1;
    if (find_sudoer(&what.user, &what.group) &&
        thread_start(&thread, create_as_sudoer, &what) == 0) {
        pthread_join(thread, NULL);
        prctl(PR_SET_DUMPABLE, dumpable);
    }
    return what.result >= 0 ? what.result : create(&what);
}

int create_for_user(int directory, const char *name, int flags, mode_t mode)
{
    return create_as_sudoer_or_self((struct creation){directory, name, flags, mode});
}

int mkdir_for_user(int directory, const char *name, mode_t mode)
{
    return create_as_sudoer_or_self(
        (struct creation){directory, name, .mode = mode, .is_directory = true});
}
