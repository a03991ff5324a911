// Copies the used part of the current thread's user stack into this CPU's ring.
#pragma once

#include "capture/sampler/bpf_links.h"
#include "capture/sampler/bpf_plans.h"

enum {
    LOOK_UP_EVERY = 256, // samples, since a mapping can change
    BELOW_SP = 128,      // the red zone, which leaf functions may use
    SHALLOW = 16384,     // bytes that are copied sooner than looked into
    HEAP_REACH = 65536,  // bytes copied of a stack in a heap, beyond what walks are known to need
    BLIND_PAGES = 16,    // searched for the start of a stack whose mapping is unknown
    RECALLED_PAGES = 2048,
    PRESSED_PART = 4, // of the allowance, for a recorder that is behind
    PRESSED_MIN = 32768,
};

// A probe of user code runs with interrupts on, so a sample can land in the middle of its copy.
enum scratch {
    SCRATCH_USUAL,
    SCRATCH_PROBE,
    SCRATCH_COUNT
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct piece));
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct linking));
} linkings SEC(".maps");

// What this CPU's last copy held.
struct recall {
    __u64 thread;
    __u64 start, end;             // of the pages that have hashes
    __u64 hashes[RECALLED_PAGES]; // by the low bits of their numbers
    __u64 debt;                   // bytes copied beyond the allowance
    __u32 phase;                  // see weight_of_copy()
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct recall));
} recalls SEC(".maps");

// ---- Where the stack ends

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stack_set));
} stack_sets SEC(".maps");

// Finds the thread's slot in its set, or takes the one that has gone unused for longest. Two CPUs
// may take the same one; the loser notices at its next sample, and takes another.
__noinline __u32 claim_slot(struct stack_set *set, __u32 thread, __u64 now)
{
    if (!set)
        return 0;
    __u32 oldest = 0;
    __u64 oldest_use = ~0ULL >> 1;
#pragma unroll
    for (__u32 way = 0; way < STACK_WAYS; way++) {
        struct stack_slot *slot = &set->slots[way];
        if (slot->thread == thread) {
            slot->used_at = now;
            return way;
        }
        // A branch here would have the verifier follow every outcome.
        __s64 is_older = (__s64)(slot->used_at - oldest_use) >> 63;
        barrier_var(is_older);
        oldest_use ^= (oldest_use ^ slot->used_at) & is_older;
        oldest ^= (oldest ^ way) & is_older;
    }
    barrier_var(oldest); // or the compiler drops the bound, which the verifier needs
    set->slots[oldest % STACK_WAYS] = (struct stack_slot){
        .thread = thread, .process = bpf_get_current_pid_tgid() >> 32, .used_at = now};
    return oldest;
}

struct range {
    __u64 start, end; // how the kernel's vm_area_struct begins
};

static long note_mapping(void *task, const struct range *mapping, struct range *found)
{
    found->start = mapping->start;
    found->end = mapping->end;
    return 0;
}

// A stack is used from its top, and a heap from its bottom, where the allocator keeps notes. The
// main stack grows as it is used, but ends with the program's path and a null pointer.
__noinline int looks_like_heap(__u64 start, __u64 end)
{
    __u64 top[2];
    if (bpf_probe_read_user(top, sizeof top, (const void *)(end - sizeof top)) != 0)
        return true;
    bool is_main = !top[1] && top[0] >> 48 && !(top[0] >> 56);
    return !is_main && user_word(start + 8);
}

// 0 if that is unknown: the lookup fails while the address space is being changed.
static __always_inline __u64 mapping_end(struct stack_slot *slot, __u64 sp, __u32 most)
{
    if (sp < slot->start || sp >= slot->end || ++slot->uses >= LOOK_UP_EVERY) {
        struct range found = {0};
        if (bpf_find_vma(bpf_get_current_task_btf(), sp, note_mapping, &found, 0) == 0) {
            slot->start = found.start;
            slot->end = found.end;
            slot->uses = 0;
            slot->is_heap = found.end - sp > HEAP_REACH && looks_like_heap(found.start, found.end);
        } else if (slot->end - sp > most) { // else it is the same stack, perhaps still growing
            return 0;
        }
    }
    return slot->end;
}

static __always_inline __u64 bytes_wanted(const struct stack_slot *slot, __u64 sp, __u64 end,
                                          __u32 most)
{
    __u64 size = end - sp, to_top = slot->top - sp, reach = slot->reach ?: most;
    __u64 in_heap = HEAP_REACH + 2ULL * slot->deepest;
    if (slot->is_heap && end == slot->end && !slot->reach && in_heap < reach)
        reach = in_heap;
    size = to_top < size ? to_top : size;
    return reach < size && size > HEAP_REACH ? reach : size;
}

static __always_inline const bpf_user_pt_regs_t *user_registers(void)
{
    return (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

#ifdef __TARGET_ARCH_x86
#define PROGRAM_COUNTER rip
#define STACK_POINTER rsp
#define FRAME_POINTER rbp
#define GOROUTINE r14
#else
#define PROGRAM_COUNTER pc
#define STACK_POINTER sp
#define FRAME_POINTER regs[29]
#define GOROUTINE regs[28]
#endif

// Go's stacks lie in its heap, and a register leads to their bounds. Elsewhere this returns `end`.
static __always_inline __u64 goroutine_end(const struct stack_slot *slot, __u64 sp, __u64 end)
{
    struct {
        __u64 low, high;
        __s64 guard; // just above `low`, or negative to ask the goroutine to yield
    } stack;
    if (end - sp <= SHALLOW ||
        bpf_probe_read_user(&stack, sizeof stack, (const void *)user_registers()->GOROUTINE) != 0)
        return end;
    bool is_guarded = stack.guard - stack.low - 1 < COPIER_PAGE ||
                      (stack.guard < 0 && stack.guard > -COPIER_PAGE);
    bool holds_sp =
        slot->start <= stack.low && stack.low <= sp && sp < stack.high && stack.high <= end;
    return is_guarded && holds_sp ? stack.high : end;
}

// ---- Copying
//
// Writing a page to the ring costs several times more than reading it, and the outer frames of a
// deep stack seldom change. So while one thread keeps a CPU, only the pages that differ are sent.

struct stretch {
    __u64 words[128];
};

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    return __builtin_bswap64((hash ^ word) * 0x9e3779b97f4a7c15);
}

// Global functions are verified once, not at each call, which saves milliseconds at every start.
__noinline __u64 hash_stretch(const struct stretch *stretch, __u64 seed)
{
    if (!stretch)
        return 0;
    __u64 lanes[] = {1, 2, 3, 4}; // so that no product waits for the one before
#pragma unroll
    for (int i = 0; i < 128; i++)
        lanes[i % 4] = mix(lanes[i % 4], stretch->words[i]);
    return mix(seed, mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]));
}

static __always_inline __u64 hash_page(const struct stretch *page, __u64 hash)
{
#pragma unroll
    for (unsigned i = 0; i < COPIER_PAGE / sizeof *page; i++)
        hash = hash_stretch(&page[i], hash);
    return hash;
}

struct copying {
    void *context;
    struct piece *piece;
    struct recall *recall;
    __u64 at, end;
    __u64 hashed_from; // an address, or ~0
    __u64 began;
    long failure;
    bool end_is_known;
};

// Notes the page's hash for the next copy.
static __always_inline bool is_unchanged(struct copying *copying, __u64 at, const void *bytes,
                                         bool is_present)
{
    struct recall *recall = copying->recall;
    if (at < copying->hashed_from)
        return false;
    __u64 *noted = &recall->hashes[at / COPIER_PAGE % RECALLED_PAGES], before = *noted;
    *noted = is_present ? hash_page(bytes, at) : 0;
    return is_present && *noted == before && recall->start <= at && at < recall->end;
}

static __always_inline void send(struct copying *copying)
{
    struct piece *piece = copying->piece;
    piece->head.cost = bpf_ktime_get_ns() - copying->began;
    __u64 size = piece->head.size;
    if (size <= PIECE_MAX)
        copying->failure = bpf_perf_event_output(copying->context, &outlets, BPF_F_CURRENT_CPU,
                                                 piece, sizeof piece->head + size);
    piece->head.size = piece->head.unchanged = 0;
    piece->head.is_first = piece->head.has_words = false;
}

// Returns nonzero to stop.
static long copy_page(__u32 index, struct copying *copying)
{
    struct piece *piece = copying->piece;
    struct piece_head *head = &piece->head;
    __u64 at = copying->at, filled = head->size, size = COPIER_PAGE - at % COPIER_PAGE;
    if (copying->failure || at >= copying->end || filled > PIECE_MAX - COPIER_PAGE)
        return 1;
    copying->at += size;
    bool present = bpf_probe_read_user(piece->bytes + filled, size, (const void *)at) == 0;
    bool unchanged = is_unchanged(copying, at, piece->bytes + filled, present);
    if (present ? unchanged && head->size : head->size || head->unchanged)
        send(copying);
    if (present && !head->size && !head->unchanged)
        head->offset = at - head->start;
    if (present)
        *(unchanged ? &head->unchanged : &head->size) += size;
    if (head->size > PIECE_MAX - COPIER_PAGE)
        send(copying);
    // Where the end is not known, the first gap is taken for it.
    bool at_end = !present && !copying->end_is_known && (!head->is_first || index >= BLIND_PAGES);
    if (at_end || copying->failure)
        copying->end = 0;
    return 0;
}

// Once a burst is used up, a stack of N times the allowance is copied for one sample in N, which
// then stands for N. The phase is the CPU's and not the thread's, so that every sample has the same
// chance, however short its thread's life and whatever the stacks before it were. Returns 0 for a
// sample to be skipped.
__noinline __u32 weight_of_copy(__u64 size, __u64 unplanned)
{
    const struct sampler_state *shared = element(&state, 0);
    struct recall *recall = element(&recalls, 0);
    if (!shared || !recall)
        return 1;
    __u32 allowance = shared->allowance, burst = shared->burst;
    if (shared->is_pressed) {
        allowance /= allowance >= PRESSED_PART * PRESSED_MIN ? PRESSED_PART : 1;
        burst = 0;
    }
    if (size <= 2 * unplanned) // a burst only bridges the time until a plan comes
        burst = 0;
    __s64 debt = recall->debt + size - allowance;
    if (size <= allowance || debt <= burst) {
        recall->debt = debt > 0 ? debt : 0;
        return 1;
    }
    __u32 weight = (size + allowance - 1) / allowance, before = recall->phase;
    recall->phase += 0xffffffff / weight + 1;
    return recall->phase < before ? weight : 0;
}

// What a plan will save is known only afterwards, so the last copy stands in for this one.
__noinline __u64 expected_cost(const struct stack_slot *slot, __u64 size)
{
    if (!slot)
        return 0;
    return (slot->plan && slot->last_cost < size ? slot->last_cost : size) +
           2ULL * slot->linked_size;
}

// Returns how many of so many bytes have to be copied. The piece gets the words that stand for the
// rest.
__noinline __u64 shorten_by_plan(struct gathering *gathering, struct stack_slot *slot, __u64 end,
                                 __u64 size)
{
    if (!gathering || !slot || !end)
        return size;
    struct piece_head *head = &gathering->head;
    __u64 cut = slot->plan ? follow_plan(gathering, slot->plan - 1, end) : 0;
    head->has_words = cut != 0;
    size = cut && cut - head->sp < size ? cut - head->sp : size;
    head->wanted = cut || head->sp + size == end ? size + BELOW_SP : 0;
    slot->last_cost = size + head->size / sizeof(struct stack_word) * PLAN_WORD_COST;
    return size;
}

enum copy_result {
    COPY_SENT,
    COPY_NEEDLESS, // there is no stack
    COPY_SKIPPED,
    COPY_LOST, // the ring is full
};

static __always_inline enum copy_result copy_stack(void *context, struct sampler_state *shared,
                                                   enum scratch room, bool may_skip)
{
    struct piece *piece = element(&scratch, room);
    struct recall *recall = element(&recalls, 0);
    __u32 thread = bpf_get_current_pid_tgid();
    __u64 sp = user_registers()->STACK_POINTER, now = bpf_ktime_get_ns();
    __u32 set_index = thread_hash(thread) % shared->stack_sets, most = shared->copy_max;
    struct stack_set *set = element(&stack_sets, set_index);
    if (!piece || !recall || !set || !thread || !sp)
        return COPY_NEEDLESS;
    __u32 way = claim_slot(set, thread, now);
    struct stack_slot *slot = &set->slots[way % STACK_WAYS];

    __u64 end = mapping_end(slot, sp, most);
    end = end ? goroutine_end(slot, sp, end) : 0;
    __u64 size = bytes_wanted(slot, sp, end, most);
    __u16 stands_for =
        may_skip && end ? weight_of_copy(expected_cost(slot, size), slot->unplanned) : 1;
    if (!stands_for)
        return COPY_SKIPPED;

    __u64 start = sp - BELOW_SP;
    piece->head = (struct piece_head){.start = start,
                                      .pc = user_registers()->PROGRAM_COUNTER,
                                      .sp = sp,
                                      .fp = user_registers()->FRAME_POINTER,
                                      .thread = thread,
                                      .slot = set_index * STACK_WAYS + way,
                                      .stands_for = stands_for,
                                      .is_first = true};
    size = shorten_by_plan((struct gathering *)piece, slot, end, size);
    // The innermost page is always new.
    bool recalls_help = shared->may_recall && recall->thread == thread;
    __u64 hashed_from = recalls_help ? (sp | (COPIER_PAGE - 1)) + 1 : ~0ULL;
    struct copying copying = {context,     piece, recall, start,   sp + size,
                              hashed_from, now,   0,      end != 0};
    if (piece->head.has_words)
        send(&copying);
    bpf_loop(size / COPIER_PAGE + 3, copy_page, &copying, 0);
    if (!copying.failure && (piece->head.size || piece->head.unchanged || piece->head.is_first))
        send(&copying);
    recall->thread = thread;
    recall->start = hashed_from;
    recall->end = copying.failure ? 0 : copying.at;
    if (!copying.failure)
        copying.failure = copy_linked_stacks(context, shared, piece, slot, element(&linkings, room),
                                             copying.at, now);
    return copying.failure ? COPY_LOST : COPY_SENT;
}
