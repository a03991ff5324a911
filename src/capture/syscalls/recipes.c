#include "capture/syscalls/recipes.h"

_Static_assert(TAP_SLOTS == SYSCALL_NUMBERS + 1, "a recipe for each slot");
_Static_assert((int)TAP_RESULT == (int)ARGUMENTS_MAX, "the result follows the arguments");

// Where another argument decides, the alternative that is a pointer is copied on the off chance.
static enum type_id type_to_copy(enum type_id id)
{
    for (const struct alternative *each = syscall_types[id].alternatives; each; each++)
        if (type_is_followed(&syscall_types[each->type]) || !each->mask)
            return each->type;
    return id;
}

static struct tap_step step_for(const struct argument *argument, u8 index, enum abi abi)
{
    enum type_id id = type_to_copy(argument->type);
    u8 size = syscall_types[id].size[abi];
    bool is_filled = argument->direction == DIRECTION_OUT;
    switch (syscall_types[id].form) {
    case FORM_DESCRIPTOR:
        return (struct tap_step){TAP_DESCRIPTOR, index};
    case FORM_STRING:
        return (struct tap_step){TAP_STRING, index};
    case FORM_STRINGS:
        return (struct tap_step){TAP_STRINGS, index};
    case FORM_BUFFER:
    case FORM_ARRAY:
        return (struct tap_step){is_filled ? TAP_RETURNED : TAP_COUNTED, index, size};
    case FORM_TEXT:
        return (struct tap_step){TAP_TEXT, index};
    case FORM_SOCKET_ADDRESS:
        return (struct tap_step){is_filled ? TAP_FILLED_ADDRESS : TAP_ADDRESS, index};
    case FORM_VECTOR:
        return (struct tap_step){TAP_VECTOR, index};
    case FORM_MESSAGE:
        return (struct tap_step){TAP_MESSAGE, index};
    case FORM_STRUCT:
    case FORM_TUPLE:
        return (struct tap_step){id == TYPE_FD_PAIR ? TAP_DESCRIPTOR_PAIR : TAP_FIXED, index, size};
    default:
        return (struct tap_step){TAP_END};
    }
}

static void write_recipe(struct tap_recipe *recipe, const struct signature *call, enum abi abi)
{
    struct tap_step *before = recipe->steps[0], *after = recipe->steps[1];
    for (size_t i = 0; i < ARGUMENTS_MAX && call->arguments[i].name; i++) {
        const struct argument *argument = &call->arguments[i];
        struct tap_step step = step_for(argument, i, abi);
        if (step.action == TAP_END)
            continue;
        if (argument->direction == DIRECTION_IN || argument->direction == DIRECTION_BOTH)
            *before++ = step;
        if (argument->direction != DIRECTION_IN)
            *after++ = step;
        if (call->classes & CLASS_EXECUTES && step.action == TAP_STRING)
            recipe->executes = i + 1;
    }
    if (call->result == TYPE_FD || call->result == TYPE_FCNTL_RESULT)
        *after = (struct tap_step){TAP_DESCRIPTOR, TAP_RESULT};
    recipe->forks = (call->classes & CLASS_FORKS) != 0;
}

void write_recipes(struct tap_recipes *recipes, const struct syscall_choice *choice)
{
    for (int narrow = 0; narrow <= 1; narrow++) {
        const struct syscall_table *table = &choice->syscalls.tables[narrow];
        for (int slot = 0; slot < TAP_SLOTS; slot++) {
            const struct signature *call = syscall_find(table, slot);
            recipes->of[narrow][slot].wanted = choice->wanted[narrow][slot];
            if (call)
                write_recipe(&recipes->of[narrow][slot], call, table->abi);
        }
    }
}
