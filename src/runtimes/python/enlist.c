#include "runtimes/python/enlist.h"

#include "base/file.h"
#include "host/tasks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#ifdef __x86_64__
#define THREAD_POINTER "fsbase"
#else
#define THREAD_POINTER "uw" // whose first member it is
#endif

// In bytes, also within members that have no name; or -1.
static i64 member_offset(const struct btf *types, i32 id, const char *name)
{
    const struct btf_type *type = id > 0 ? btf__type_by_id(types, id) : NULL;
    for (u32 i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *own = btf__name_by_offset(types, member->name_off);
        i64 within = streq(own, name) ? 0
                     : *own           ? -1
                                      : member_offset(types, (i32)member->type, name);
        if (within >= 0)
            return btf_member_bit_offset(type, i) / 8 + within;
    }
    return -1;
}

static i64 offset_in(const struct btf *types, const char *structure, const char *member)
{
    return member_offset(types, btf__find_by_name_kind(types, structure, BTF_KIND_STRUCT), member);
}

// Reading the kernel's types takes milliseconds, so it waits until there is a Python to read.
static bool find_kernel_offsets(struct python_state *state)
{
    struct btf *types = btf__load_vmlinux_btf();
    if (!types)
        return false;
    i64 memory = offset_in(types, "task_struct", "mm");
    i64 robust_list = offset_in(types, "task_struct", "robust_list");
    i64 thread = offset_in(types, "task_struct", "thread");
    i64 pointer = offset_in(types, "thread_struct", THREAD_POINTER);
    i64 bounds = offset_in(types, "mm_struct", "start_code");
    i64 stack = offset_in(types, "mm_struct", "start_stack");
    btf__free(types);
    if (memory < 0 || thread < 0 || pointer < 0 ||
        stack - bounds != offsetof(struct memory_bounds, start_stack))
        return false;
    state->task_thread_pointer = thread + pointer;
    state->task_robust_list = robust_list < 0 ? thread + pointer : robust_list;
    state->memory_bounds = bounds;
    __atomic_store_n(&state->task_memory, memory, __ATOMIC_RELEASE);
    return true;
}

static bool enlist(struct sampler *sampler, u64 key, struct python_target target, u64 start_code)
{
    struct python_state *state = &sampler->state->python;
    python_move(&target, -start_code);
    return (state->task_memory || find_kernel_offsets(state)) &&
           succeeded(sampler_load_sequel(sampler)) &&
           bpf_map_update_elem(sampler_map_fd(sampler, "python_targets"), &key, &target, 0) == 0;
}

bool python_enlist_program(struct sampler *sampler, const struct binary *program,
                           const struct python_target *target)
{
    if (!program->entry || binary_section_bytes(program, ".interp").overrun)
        return false;
    struct memory_bounds bounds = {.start_code = UINT64_MAX}; // as the kernel's loader sets them
    vec_each (segment, &program->segments) {
        u64 start = segment->link_address, end = start + segment->size;
        if (segment->executable) {
            bounds.start_code = MIN(bounds.start_code, start);
            bounds.end_code = MAX(bounds.end_code, end);
        }
        bounds.start_data = MAX(bounds.start_data, start);
        bounds.end_data = MAX(bounds.end_data, end);
    }
    return enlist(sampler, python_program_key(&bounds), *target, bounds.start_code);
}

u64 python_enlist_family(struct sampler *sampler, i32 pid, const struct python_target *target)
{
    struct proc_stat stat = process_stat(pid);
    struct memory_bounds bounds = {
        stat.fields[PROC_STAT_START_CODE], stat.fields[PROC_STAT_END_CODE],
        stat.fields[PROC_STAT_START_DATA], stat.fields[PROC_STAT_END_DATA],
        .start_stack = stat.fields[PROC_STAT_START_STACK]};
    u64 key = python_family_key(&bounds);
    return bounds.start_stack && enlist(sampler, key, *target, bounds.start_code) ? key : 0;
}

void python_discharge(struct sampler *sampler, u64 key)
{
    bpf_map_delete_elem(sampler_map_fd(sampler, "python_targets"), &key);
}
