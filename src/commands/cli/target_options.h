#pragma once

#include "capture/target.h"
#include "commands/cli/options.h"

#define TREE_HELP "Running processes, with their living and future descendants"

// -p, --tree, -t, -a, -C, -u and -G, for an OPTION_GROUP on a `struct target_request`.
extern const struct option target_options[];

static inline bool target_is_given(const struct target_request *target)
{
    return target_chooses_tasks(target) || target->cpus || target->cgroups || target->all_cpus;
}
