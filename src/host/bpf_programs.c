#include "host/bpf_programs.h"

#include "base/file.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

enum {
    FUNCTIONS_MAX = 256 // in one program, as the kernel has it
};

struct loaded_program {
    struct bpf_prog_info info;
    u64 starts[FUNCTIONS_MAX];
    u32 sizes[FUNCTIONS_MAX];
    u8 tags[FUNCTIONS_MAX][BPF_TAG_SIZE];
    struct bpf_func_info types[FUNCTIONS_MAX];
};

static bool read_program(u32 id, struct loaded_program *program)
{
    *program = (struct loaded_program){.info = {
                                           .jited_ksyms = (uintptr_t)program->starts,
                                           .nr_jited_ksyms = FUNCTIONS_MAX,
                                           .jited_func_lens = (uintptr_t)program->sizes,
                                           .nr_jited_func_lens = FUNCTIONS_MAX,
                                           .prog_tags = (uintptr_t)program->tags,
                                           .nr_prog_tags = FUNCTIONS_MAX,
                                           .func_info = (uintptr_t)program->types,
                                           .func_info_rec_size = sizeof *program->types,
                                           .nr_func_info = FUNCTIONS_MAX,
                                       }};
    autoclose int fd = bpf_prog_get_fd_by_id(id);
    return fd >= 0 && bpf_obj_get_info_by_fd(fd, &program->info, &(u32){sizeof program->info}) == 0;
}

// "bpf_prog_TAG_NAME". The program's own name is cut at 15 bytes; those in its types are whole.
static void put_name(struct buffer *out, const struct loaded_program *program,
                     const struct btf *types, u32 function)
{
    const struct btf_type *type =
        types ? btf__type_by_id(types, program->types[function].type_id) : NULL;
    const char *name = type ? btf__name_by_offset(types, type->name_off) : program->info.name;
    put_text(out, "bpf_prog_");
    for (size_t i = 0; i < BPF_TAG_SIZE; i++)
        put_hex(out, program->tags[function][i], 2, '0');
    if (name && *name)
        put_format(out, "_%s", name);
}

void host_each_bpf_function(void (*visit)(const void *context, const char *name, u64 start,
                                          u32 size),
                            const void *context)
{
    struct loaded_program program;
    for (u32 id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        if (!read_program(id, &program))
            continue;
        struct btf *types =
            program.info.nr_func_info ? btf__load_from_kernel_by_id(program.info.btf_id) : NULL;
        for (u32 i = 0; i < MIN(program.info.nr_jited_ksyms, FUNCTIONS_MAX); i++) {
            autobuffer struct buffer name = {0};
            put_name(&name, &program, types, i);
            if (program.starts[i])
                visit(context, buffer_string(&name), program.starts[i], program.sizes[i]);
        }
        btf__free(types);
    }
}
