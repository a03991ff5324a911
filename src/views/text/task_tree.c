#include "views/text/task_tree.h"

#include "views/escape.h"

enum {
    INDENT_MAX = 100
};

// Depth first.
static u32 member_after(const struct task_node *members, u32 id)
{
    if (members[id].first_child)
        return members[id].first_child;
    while (id != TASK_TREE_ROOT && !members[id].next_sibling)
        id = members[id].parent;
    return members[id].next_sibling;
}

void print_task_tree(struct output *out, const struct task_tree *task_tree)
{
    const struct task_node *members = task_tree->members.items;
    put_text(&out->text, "#      pid      tid     ppid  comm\n");
    for (u32 id = TASK_TREE_ROOT; (id = member_after(members, id)) != TASK_TREE_ROOT;) {
        const struct task_node *member = &members[id];
        put_format(&out->text, "  %8d %8d %8d |", member->pid, member->tid,
                   members[member->parent].tid);
        put_repeated(&out->text, ' ', MIN(member->depth - 1, INDENT_MAX));
        put_printable(&out->text, member->comm);
        put_char(&out->text, '\n');
        output_drain(out);
    }
}
