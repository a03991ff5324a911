#include "symbols/kernel/ksym_lookup.h"

#include "ksym_lookup.bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <sys/utsname.h>

static struct bpf_program *program_named(const struct ksym_lookup *ksym_lookup, const char *name)
{
    return bpf_object__find_program_by_name(ksym_lookup->object, name);
}

bool ksym_lookup_open(struct ksym_lookup *ksym_lookup)
{
    if (ksym_lookup->tried)
        return ksym_lookup->object;
    ksym_lookup->tried = true;
    libbpf_set_print(NULL);
    ksym_lookup->object = bpf_object__open_mem(ksym_lookup_bpf, sizeof ksym_lookup_bpf - 1, NULL);
    if (!ksym_lookup->object)
        return false;
    struct utsname host;
    uname(&host);
    ksym_lookup->finds_names = strverscmp(host.release, "6.2") >= 0;
    bpf_program__set_autoload(program_named(ksym_lookup, "find_name"), ksym_lookup->finds_names);
    if (bpf_object__load(ksym_lookup->object) != 0)
        bpf_object__close(take(ksym_lookup->object));
    return ksym_lookup->object;
}

static u64 address_of(struct ksym_lookup *ksym_lookup, const char *prefix, const char *rest)
{
    struct {
        u64 address;
        char name[128];
    } question = {0};
    int length = snprintf(question.name, sizeof question.name, "%s%s", prefix, rest);
    if (!ksym_lookup->finds_names || (size_t)length >= sizeof question.name)
        return 0;
    struct bpf_test_run_opts run = {sizeof run, .ctx_in = &question,
                                    .ctx_size_in = sizeof question};
    int program = bpf_program__fd(program_named(ksym_lookup, "find_name"));
    return bpf_prog_test_run_opts(program, &run) == 0 ? question.address : 0;
}

u64 ksym_lookup_address(struct ksym_lookup *ksym_lookup, const char *name)
{
    return address_of(ksym_lookup, "", name);
}

// Of a function's several names the kernel gives the first in its list, and perf shows the last.
// These are the ways in which the two differ, where the last is not just a section's mark.
static const char *last_alias(struct ksym_lookup *ksym_lookup, const struct symbol *function,
                              struct interner *names)
{
    static const char *const swaps[][2] = {
        {"__do_sys_", "__x64_sys_"},
        {"__ia32_sys_", "__x64_sys_"},
        {"__pi___", "__"},
        {"", "__pi_"},
        {"mem", "__mem"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(swaps); i++) {
        if (!starts_with(function->name, swaps[i][0]))
            continue;
        const char *rest = function->name + strlen(swaps[i][0]);
        if (address_of(ksym_lookup, swaps[i][1], rest) == function->start) {
            autofree char *alias = xasprintf("%s%s", swaps[i][1], rest);
            return intern_text(names, alias);
        }
    }
    return intern_text(names, function->name);
}

// The kernel answers "ext4_lookup+0x1c/0x240 [ext4]", or a bare number. The function's name is for
// the caller to free, and NULL if there is none.
static struct symbol ask(struct ksym_lookup *ksym_lookup, u64 address)
{
    const struct bpf_map *variables = bpf_object__find_map_by_name(ksym_lookup->object, ".bss");
    int program = bpf_program__fd(program_named(ksym_lookup, "name_address"));
    autofree char *answer = xcalloc(bpf_map__value_size(variables) + 1, 1);
    struct bpf_test_run_opts run = {sizeof run, .ctx_in = &address, .ctx_size_in = sizeof address};
    if (bpf_prog_test_run_opts(program, &run) != 0 || run.retval != 0 ||
        bpf_map_lookup_elem(bpf_map__fd(variables), &(u32){0}, answer) != 0)
        return (struct symbol){0};
    char *plus = strchr(answer, '+'), *slash;
    if (!plus)
        return (struct symbol){0};
    *plus = '\0';
    u64 offset = strtoull(plus + 1, &slash, 16), size = *slash ? strtoull(slash + 1, NULL, 16) : 0;
    return (struct symbol){address - offset, size, offset < size ? take(answer) : NULL};
}

bool ksym_lookup_find(struct ksym_lookup *ksym_lookup, u64 address, struct interner *names,
                      struct symbol *function)
{
    *function = ask(ksym_lookup, address);
    autofree const char *first = function->name;
    function->name = first ? last_alias(ksym_lookup, function, names) : NULL;
    return first;
}

bool ksym_lookup_recall(struct ksym_lookup *ksym_lookup, u64 address, struct symbol *function)
{
    u32 fresh = ksym_lookup->answers.count,
        id = map_intern(&ksym_lookup->by_address, address, fresh);
    if (id == fresh) {
        struct symbol found = ask(ksym_lookup, address);
        autofree const char *first = found.name;
        u32 known = first ? map_intern(&ksym_lookup->by_start, found.start, fresh) : fresh;
        if (known != fresh)
            found.name = ksym_lookup->answers.items[known].name;
        else if (first)
            found.name = last_alias(ksym_lookup, &found, &ksym_lookup->names);
        vec_push(&ksym_lookup->answers, found);
    }
    *function = ksym_lookup->answers.items[id];
    return function->name;
}

void ksym_lookup_deinit(struct ksym_lookup *ksym_lookup)
{
    bpf_object__close(take(ksym_lookup->object));
    map_deinit(&ksym_lookup->by_address);
    map_deinit(&ksym_lookup->by_start);
    vec_free(&ksym_lookup->answers);
    interner_deinit(&ksym_lookup->names);
}
