// Knows which tasks are the target's, for the programs that run for every task on the machine.
//
// The loader enters the threads that are there by their ids. Their descendants are entered by the
// kernel's addresses of them, which is all that a fork shows. Every entry goes when its task exits,
// so one that later gets the same id or address is never taken for it.
#pragma once

#include "capture/sampler/bpf_state.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(__u8)); // enum following
} followed SEC(".maps");

// The current thread's id as the loader sees it, or 0.
static __always_inline __u64 id_for_loader(const struct sampler_state *shared)
{
    struct bpf_pidns_info ids = {.pid = bpf_get_current_pid_tgid()};
    if (shared->pid_inode &&
        bpf_get_ns_current_pid_tgid(shared->pid_device, shared->pid_inode, &ids, sizeof ids) != 0)
        return 0;
    return ids.pid;
}

// A task is still followed after its exit tracepoint, since freeing its memory can take long.
static __always_inline __u64 *exiting_entry(struct sampler_state *shared, __u64 *mark)
{
    __u64 ids = bpf_get_current_pid_tgid();
    *mark = bpf_get_current_task() ^ ids;
    return &shared->exiting[thread_hash(ids) % EXITING_SLOTS];
}

__noinline int is_followed(void)
{
    struct sampler_state *shared = element(&state, 0);
    if (!shared || shared->all_tasks)
        return true;
    __u64 key = bpf_get_current_task(), mark;
    if (bpf_map_lookup_elem(&followed, &key) || *exiting_entry(shared, &mark) == mark)
        return true;
    key = id_for_loader(shared);
    const __u8 *following = bpf_map_lookup_elem(&followed, &key);
    return following && *following == FOLLOW_NOW;
}

static __always_inline void follow(__u64 task)
{
    bpf_map_update_elem(&followed, &task, &(__u8){FOLLOW_NOW}, BPF_ANY);
}

static __always_inline bool unfollow(__u64 key)
{
    return bpf_map_lookup_elem(&followed, &key) && bpf_map_delete_elem(&followed, &key) == 0;
}

SEC("raw_tracepoint")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    if (is_followed())
        follow(context->args[1]);
    return 0;
}

// A command is followed from here on. A thread that was not its process's first gets another id.
SEC("raw_tracepoint")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
    const struct sampler_state *shared = element(&state, 0);
    if (shared && unfollow(shared->pid_inode ? id_for_loader(shared) : (__u32)context->args[1]))
        follow(bpf_get_current_task());
    return 0;
}

SEC("raw_tracepoint")
int on_exit(struct bpf_raw_tracepoint_args *context)
{
    struct sampler_state *shared = element(&state, 0);
    if (!shared || !is_followed())
        return 0;
    __u64 mark, *entry = exiting_entry(shared, &mark);
    *entry = mark;
    unfollow(bpf_get_current_task());
    unfollow(id_for_loader(shared));
    return 0;
}
