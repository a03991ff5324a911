#include "stream/wakeups.h"

#include "capture/drain.h"
#include "stream/rewrite.h"

#include <fnmatch.h>

// ---- The kernel's stack

enum kernel_role {
    ROLE_OTHER,
    ROLE_NAMELESS,
    ROLE_WAKES,   // what it calls is only the tracing
    ROLE_BACKLOG, // delivers the packets that this CPU has sent to its own machine
    ROLE_SOFTIRQ, // a task runs these too, when it lets them in again
    ROLE_ENTRY,   // of an interrupt: its callers have nothing to do with it
    ROLE_TIMER,
    ROLE_DISK,
    ROLE_NETWORK,
};

static const struct {
    const char *pattern;
    enum kernel_role role;
} kernel_roles[] = {
    {"try_to_wake_up*", ROLE_WAKES},
    {"process_backlog*", ROLE_BACKLOG},
    {"handle_softirqs*", ROLE_SOFTIRQ},
    {"*__do_softirq", ROLE_SOFTIRQ},
    {"__softirqentry_text_start", ROLE_SOFTIRQ},
    {"run_ksoftirqd", ROLE_ENTRY},
    {"run_ktimerd", ROLE_ENTRY},
    {"irq_thread", ROLE_ENTRY},
    {"common_interrupt", ROLE_ENTRY},
    {"sysvec_*", ROLE_ENTRY},
    {"fred_sysvec_*", ROLE_ENTRY},
    {"asm_common_interrupt", ROLE_ENTRY},
    {"asm_sysvec_*", ROLE_ENTRY},
    {"xen_pv_evtchn_do_upcall", ROLE_ENTRY},
    {"el[01]_interrupt", ROLE_ENTRY},
    {"el[01][ht]_*_[if][ri]q*", ROLE_ENTRY},
    {"hrtimer_wakeup", ROLE_TIMER},
    {"__hrtimer_run_queues*", ROLE_TIMER},
    {"hrtimer_interrupt", ROLE_TIMER},
    {"call_timer_fn*", ROLE_TIMER},
    {"run_timer_softirq", ROLE_TIMER},
    {"blk_update_request", ROLE_DISK},
    {"blk_mq_end_request*", ROLE_DISK},
    {"blk_complete_reqs", ROLE_DISK},
    {"blk_done_softirq", ROLE_DISK},
    {"net_[rt]x_action", ROLE_NETWORK},
};

static enum kernel_role role_by_name(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_SIZE(kernel_roles); i++)
        if (fnmatch(kernel_roles[i].pattern, name, 0) == 0)
            return kernel_roles[i].role;
    return name ? ROLE_OTHER : ROLE_NAMELESS;
}

static enum kernel_role role_at(struct wakeups *wakeups, const struct stream *stream, u64 address)
{
    u32 role = map_get(&wakeups->role_by_address, address);
    if (role == NO_ID) {
        const struct kernel_namer *namer = &stream->kernel_namer;
        role = role_by_name(namer->find(namer->context, address - 1, &(u64){0}));
        map_set(&wakeups->role_by_address, address, role);
    }
    return role;
}

// Returns WAKER_THREAD if the task did it, and cuts the chain to the frames that took part.
static enum waker_kind read_kernel_stack(struct wakeups *wakeups, const struct stream *stream,
                                         struct bytes *chain)
{
    enum waker_kind cause = WAKER_INTERRUPT;
    bool is_named = false, is_local = false, in_softirq = false;
    for (struct bytes rest = *chain; rest.left;) {
        struct bytes from_here = rest;
        enum kernel_role role = role_at(wakeups, stream, get_u64(&rest));
        if (role == ROLE_ENTRY) {
            chain->left -= rest.left;
            return cause;
        }
        if (role == ROLE_WAKES)
            *chain = from_here;
        if (role >= ROLE_TIMER && cause == WAKER_INTERRUPT)
            cause = WAKER_TIMER + (role - ROLE_TIMER);
        is_named |= role != ROLE_NAMELESS;
        is_local |= role == ROLE_BACKLOG;
        in_softirq |= role == ROLE_SOFTIRQ;
    }
    return !is_named ? WAKER_UNKNOWN : in_softirq && !is_local ? cause : WAKER_THREAD;
}

// ---- The thread's stack

static struct bytes chain_user_part(struct bytes chain)
{
    get_bytes(&chain, chain_kernel_part(chain).left);
    return chain;
}

static void walk_user_stack(struct wakeups *wakeups, struct stream *stream,
                            const struct moment *moment, struct buffer *user)
{
    struct moment without_kernel = *moment;
    without_kernel.sample.chain = chain_user_part(moment->sample.chain);
    stream_callchain(stream, &without_kernel, &wakeups->callchain);
    user->size = 0;
    rewrite_chain(user, &without_kernel, &wakeups->callchain, RECORD_MAX);
    memmove(user->data, user->data + sizeof(u64), user->size -= sizeof(u64)); // the count
}

// In a flood, most wake-ups come without a copy of the stack. Like a timer's sample, each copy then
// stands for those that follow it at the same instruction and depth.
static void put_user_stack(struct wakeups *wakeups, struct stream *stream,
                           const struct moment *moment, bool is_copied)
{
    const struct sample *sample = &moment->sample;
    const struct arch *arch = stream_arch(stream, &sample->user);
    if (!arch) {
        struct bytes by_frame_pointers = chain_user_part(sample->chain);
        put_bytes(&wakeups->chain, by_frame_pointers.at, by_frame_pointers.left);
        return;
    }
    u64 pc = walk_first_pc(arch, &sample->user), sp = walk_first_sp(arch, &sample->user);
    wakeups->recalled = wakeups->recalled ?: xcalloc(RECALLED_STACKS, sizeof *wakeups->recalled);
    struct recalled_stack *recalled =
        &wakeups->recalled[hash_u64(hash_u64(pc + sample->tid) ^ sp) % RECALLED_STACKS];
    if (sample->stack.left || (is_copied && drain_stack_copy(&moment->record))) {
        *recalled = (struct recalled_stack){sample->tid, pc, sp, recalled->chain};
        walk_user_stack(wakeups, stream, moment, &recalled->chain);
    } else if (recalled->tid == sample->tid && recalled->pc == pc && recalled->sp == sp) {
        stream->quality.facts.wait_flaws |= WAKERS_ARE_SAMPLED;
    } else {
        const u64 truncated[] = {PERF_CONTEXT_USER, pc, PERF_CONTEXT_USER};
        put_bytes(&wakeups->chain, truncated, moment->thread->exited ? 0 : sizeof truncated);
        return;
    }
    put_bytes(&wakeups->chain, recalled->chain.data, recalled->chain.size);
}

struct waker wakeups_find_waker(struct wakeups *wakeups, struct stream *stream,
                                const struct moment *moment, const struct wakeup *wakeup)
{
    struct bytes kernel = chain_kernel_part(moment->sample.chain);
    get_u64(&kernel); // its marker
    struct waker waker = {read_kernel_stack(wakeups, stream, &kernel), wakeup->in_iowait};
    const struct thread *thread = wakeup->waker ? tasks_find(&stream->tasks, wakeup->waker) : NULL;
    if (waker.kind == WAKER_THREAD && !thread)
        waker.kind = wakeup->is_idle ? WAKER_INTERRUPT : WAKER_OUTSIDE;
    // Drivers and file systems finish much of their I/O in handlers and threads of their own.
    if (waker.in_iowait &&
        (waker.kind == WAKER_INTERRUPT || (waker.kind == WAKER_OUTSIDE && wakeup->is_kernels)))
        waker.kind = WAKER_DISK;
    if (waker.kind == WAKER_THREAD || waker.kind == WAKER_OUTSIDE)
        memcpy(waker.comm, wakeup->comm, sizeof wakeup->comm);
    if (waker.kind == WAKER_OUTSIDE || waker.kind == WAKER_UNKNOWN)
        return waker;

    wakeups->chain.size = 0;
    put_u64(&wakeups->chain, PERF_CONTEXT_KERNEL);
    put_bytes(&wakeups->chain, kernel.at, kernel.left);
    if (thread && waker.kind == WAKER_THREAD) {
        waker.pid = thread->pid;
        waker.tid = thread->tid;
        if (thread == moment->thread) // a task that has been reaped samples as nobody
            put_user_stack(wakeups, stream, moment, wakeup->is_copied);
    }
    waker.chain = bytes_of(wakeups->chain.data, wakeups->chain.size);
    return waker;
}

void wakeups_deinit(struct wakeups *wakeups)
{
    for (size_t i = 0; wakeups->recalled && i < RECALLED_STACKS; i++)
        buffer_free(&wakeups->recalled[i].chain);
    free(wakeups->recalled);
    map_deinit(&wakeups->role_by_address);
    vec_free(&wakeups->callchain.steps);
    buffer_free(&wakeups->chain);
}
