#include "symbols/kernel/ksym_lookup.h"

#include "ksym_lookup.bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

bool ksym_lookup_open(struct ksym_lookup *ksym_lookup)
{
    if (!ksym_lookup->tried) {
        libbpf_set_print(NULL);
        ksym_lookup->object =
            bpf_object__open_mem(ksym_lookup_bpf, sizeof ksym_lookup_bpf - 1, NULL);
        if (ksym_lookup->object && bpf_object__load(ksym_lookup->object) != 0)
            bpf_object__close(take(ksym_lookup->object));
    }
    ksym_lookup->tried = true;
    return ksym_lookup->object;
}

// "ext4_lookup+0x1c/0x240 [ext4]", or a bare number.
static bool parse_answer(char *answer, u64 address, struct interner *names, struct symbol *function)
{
    char *plus = strchr(answer, '+'), *slash;
    if (!plus)
        return false;
    u64 offset = strtoull(plus + 1, &slash, 16);
    *function = (struct symbol){address - offset, *slash ? strtoull(slash + 1, NULL, 16) : 0,
                                interned(names, intern_bytes(names, answer, plus - answer))};
    return offset < function->size;
}

bool ksym_lookup_find(struct ksym_lookup *ksym_lookup, u64 address, struct interner *names,
                      struct symbol *function)
{
    const struct bpf_map *variables = bpf_object__find_map_by_name(ksym_lookup->object, ".bss");
    int program = bpf_program__fd(bpf_object__next_program(ksym_lookup->object, NULL));
    autofree char *answer = xcalloc(bpf_map__value_size(variables) + 1, 1);
    struct bpf_test_run_opts run = {sizeof run, .ctx_in = &address, .ctx_size_in = sizeof address};
    return bpf_prog_test_run_opts(program, &run) == 0 && run.retval == 0 &&
           bpf_map_lookup_elem(bpf_map__fd(variables), &(u32){0}, answer) == 0 &&
           parse_answer(answer, address, names, function);
}

void ksym_lookup_deinit(struct ksym_lookup *ksym_lookup)
{
    bpf_object__close(take(ksym_lookup->object));
}
