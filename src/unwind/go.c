#include "unwind/go.h"

#include "symbols/elf/go_table.h"

// mcall and morestack start the thread's own stack afresh.
static const char *const roots[] = {"goexit",    "mstart", "rt0_go", "mcall",
                                    "morestack", "clone",  NULL};
// These call on that stack, with the frame pointer still on the goroutine's.
static const char *const bridges[] = {"systemstack", "nanotime1", "walltime", "vgetrandom1", NULL};
static const char *const cgo_bridges[] = {"asmcgocall", NULL};
static const char *const injected[] = {"asyncPreempt", "sigpanic", "sigpanic0", NULL};

static bool is_one_of(const char *function, const char *const *names)
{
    const char *name = starts_with(function, "runtime.") ? function + strlen("runtime.") : "";
    for (; *names; names++)
        if (starts_with(name, *names) &&
            (!name[strlen(*names)] || streq(name + strlen(*names), ".abi0")))
            return true;
    return false;
}

// On x86 a function that has a frame saves the frame pointer at its top. On aarch64 it saves the
// link register at the bottom, and the frame pointer below that.
static struct rule rule_for_size(const struct arch *arch, i32 size)
{
    i32 word = arch->word_size;
    if (arch->has_link_register)
        return (struct rule){RULE_FROM_SP, .links_frames = size > 0, .frame_size = size,
                             .return_offset = -size};
    bool saves_pointer = size >= word && word == sizeof(u64);
    return (struct rule){RULE_FROM_SP, .links_frames = saves_pointer, .frame_size = size + word,
                         .return_offset = -word, .fp_offset = saves_pointer ? -2 * word : 0};
}

bool go_rule(const struct frame *frame, link_addr link_address, struct rule *rule)
{
    struct binary *binary = image_binary(frame->image);
    const struct arch *arch = binary->arch;
    const struct go_table *table = binary_go_table(binary);
    // Before Go 1.18 there is no table, and .debug_frame says the same.
    i32 size = table ? go_table_frame_size(table, link_address)
                     : rule->frame_size - (arch->has_link_register ? 0 : arch->word_size);
    if (rule->is_signal || (table ? size < 0 : rule->kind != RULE_FROM_SP))
        return false;
    struct symbol function;
    const char *name =
        image_find_function(frame->image, frame->offset, &function) ? function.name : "";
    *rule = is_one_of(name, roots) ? (struct rule){RULE_ROOT} : rule_for_size(arch, size);
    rule->is_injected = is_one_of(name, injected);
    if (arch->has_link_register || arch->word_size != sizeof(u64))
        return true;
    rule->link = is_one_of(name, cgo_bridges) ? LINK_CGO
                 : is_one_of(name, bridges)   ? LINK_FRAME_POINTER
                                              : LINK_NONE;
    rule->hides_caller = !rule->links_frames;
    rule->links_frames = rule->kind != RULE_ROOT;
    return true;
}
