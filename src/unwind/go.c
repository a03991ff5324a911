#include "unwind/go.h"

// mcall and morestack start the thread's own stack afresh.
static const char *const roots[] = {"goexit", "mstart", "rt0_go", "mcall", "morestack", NULL};
// These call on that stack, with the frame pointer still on the goroutine's.
static const char *const bridges[] = {"systemstack", "asmcgocall", "nanotime1", "walltime", NULL};

bool is_go_program(const struct binary *binary)
{
    return binary_section(binary, ".go.buildinfo", NULL);
}

static bool is_one_of(const char *function, const char *const *names)
{
    const char *name = starts_with(function, "runtime.") ? function + strlen("runtime.") : "";
    for (; *names; names++)
        if (starts_with(name, *names) &&
            (!name[strlen(*names)] || streq(name + strlen(*names), ".abi0")))
            return true;
    return false;
}

// On x86 it is a call between two nops, and a goroutine's first function returns to that call.
static bool looks_like_goexit(const struct binary *binary, u64 link_address)
{
    struct bytes code = binary_bytes_at(binary, link_address - 1);
    return (get_u64(&code) & 0xff00000000ffffff) == 0x9000000000e890cc;
}

struct rule go_rule(const struct frame *frame, u64 link_address, struct rule rule)
{
    const struct binary *binary = image_binary(frame->image);
    const struct arch *arch = binary->arch;
    struct symbol function;
    bool is_named =
        image_find_function(frame->image, frame->offset, &function) && !function.nameless;
    if (is_named ? is_one_of(function.name, roots) : looks_like_goexit(binary, link_address))
        return (struct rule){.kind = RULE_ROOT};
    if (arch->has_link_register || arch->word_size != sizeof(u64))
        return rule;
    if (is_named && is_one_of(function.name, bridges))
        return frame_pointer_rule(arch);
    if (rule.kind == RULE_FROM_SP && rule.frame_size >= 2 * arch->word_size) {
        rule.fp_offset = -2 * arch->word_size;
        rule.links_frames = true;
        rule.has_row = false;
    }
    return rule;
}
