#include "host/mounts.h"

#include "base/memory.h"

#include <mntent.h>

char *mount_point(const char *type, const char *option)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return NULL;
    char *found = NULL, strings[8 * KIB];
    struct mntent entry;
    while (!found && getmntent_r(table, &entry, strings, sizeof strings))
        if (streq(entry.mnt_type, type) && (!option || hasmntopt(&entry, option)))
            found = xstrdup(entry.mnt_dir);
    endmntent(table);
    return found;
}
