#include "views/text/task_tree.h"

#include "views/escape.h"
#include "views/words.h"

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

static void put_mapping(struct buffer *text, const struct task_mapping *mapping, u32 indent)
{
    put_repeated(text, ' ', 32 + indent);
    put_format(text, "%" PRIx64 "-%" PRIx64 " ", mapping->start, mapping->end);
    put_permissions(text, mapping->protection, mapping->flags);
    put_format(text, " %08" PRIx64 " ", mapping->offset);
    if (mapping->build_id.size)
        put_format(text, "%s ", build_id_text(&mapping->build_id).hex);
    else
        put_format(text, "%" PRIu64 " ", mapping->inode);
    put_printable(text, mapping->path);
    put_char(text, '\n');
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
        vec_each (mapping, &member->mappings)
            put_mapping(&out->text, mapping, MIN(member->depth - 1, INDENT_MAX));
        output_drain(out);
    }
}
