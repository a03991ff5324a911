#include "arch/syscalls/tables.h"
#include "base/interner.h"

static const struct {
    const char *prefix; // of uname's name
    enum abi abis[2];
} machines[] = {
    {"x86_64", {ABI_X86_64, ABI_I386}}, {"aarch64", {ABI_AARCH64, ABI_ARM}},
    {"arm64", {ABI_AARCH64, ABI_ARM}},  {"i386", {ABI_I386, ABI_I386}},
    {"i686", {ABI_I386, ABI_I386}},     {"arm", {ABI_ARM, ABI_ARM}},
};

static void fill_table(struct syscall_table *table)
{
    static syscall_names *const names[ABI_COUNT] = {
        [ABI_X86_64] = &x86_64_names,
        [ABI_AARCH64] = &aarch64_names,
        [ABI_I386] = &i386_names,
        [ABI_ARM] = &arm_names,
    };
    const struct signature *const lists[] = {variant_signatures, file_signatures, other_signatures};
    scoped(interner_deinit) struct interner ids = {0};
    autovec VEC(const struct signature *) by_id = {0};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const struct signature *each = lists[i]; each->name; each++)
            if ((!each->abis || each->abis & 1 << table->abi) &&
                intern(&ids, each->name) == by_id.count)
                vec_push(&by_id, each);
    for (size_t number = 0; number < SYSCALL_NUMBERS; number++) {
        const char *name = (*names[table->abi])[number];
        u32 id = name ? interner_find(&ids, name, strlen(name)) : NO_ID;
        table->by_number[number] = id == NO_ID ? NULL : by_id.items[id];
    }
}

bool syscalls_init(struct syscalls *syscalls, const char *machine)
{
    memset(syscalls, 0, sizeof *syscalls);
    for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
        if (!starts_with(machine, machines[i].prefix))
            continue;
        for (int narrow = 0; narrow <= 1; narrow++) {
            syscalls->tables[narrow].abi = machines[i].abis[narrow];
            fill_table(&syscalls->tables[narrow]);
        }
        return true;
    }
    return false;
}

const char *constant_name(const struct constant *names, u64 value)
{
    while (names && names->name && names->value != value)
        names++;
    return names ? names->name : NULL;
}

const char *errno_name(int number, const char **meaning)
{
    static const struct {
        int number;
        const char *name, *meaning;
    } internal[] = {
        {512, "ERESTARTSYS", "Interrupted; restarts if the handler asks for it"},
        {513, "ERESTARTNOINTR", "Interrupted; restarts"},
        {514, "ERESTARTNOHAND", "Interrupted; restarts unless there is a handler"},
        {516, "ERESTART_RESTARTBLOCK", "Interrupted; resumes unless there is a handler"},
        {524, "ENOTSUPP", "Operation not supported"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(internal); i++) {
        if (internal[i].number == number) {
            *meaning = internal[i].meaning;
            return internal[i].name;
        }
    }
    *meaning = strerrordesc_np(number);
    return strerrorname_np(number);
}
