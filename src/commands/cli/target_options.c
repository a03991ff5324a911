#include "commands/cli/target_options.h"

#define SETTINGS struct target_request
const struct option target_options[] = {
    OPTION('p', "pid", pids, "PID,...", "Running processes, with all their threads"),
    OPTION(0, "tree", trees, "PID,...", TREE_HELP),
    OPTION('t', "tid", tids, "TID,...", "Running threads"),
    OPTION('u', "uid", user, "USER", "Every running process of a user"),
    OPTION_FLAG('a', "all-cpus", all_cpus, "Everything, on every CPU"),
    OPTION('C', "cpu", cpus, "LIST", "Everything on these CPUs, such as 0,2-3"),
    OPTION('G', "cgroup", cgroups, "NAME,...", "A cgroup; or one for each event, in turn"),
    {0},
};
