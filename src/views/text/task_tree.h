// The layout of report --tasks.
#pragma once

#include "analysis/task_tree.h"
#include "views/output.h"

void print_task_tree(struct output *out, const struct task_tree *task_tree);
