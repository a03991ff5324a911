// Chooses system calls in the kernel, and reports each as a sample of raw_syscalls with clips.
// It knows no call: the recipes say what to copy.
#include "capture/syscalls/bpf_names.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct tap_settings settings;
struct tap_recipes recipes;

enum {
    LEVELS_MAX = 33, // of pid namespaces
    LOWEST_ADDRESS = 4096,
    ADDRESS_MAX = 128,
};

struct tap_caller {
    __u64 arguments[6];
    __u64 entered;
    __s64 number;
    __u8 verdict;
    __u8 flags; // of the clips
    bool in_call, incomplete;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct tap_caller);
} callers SEC(".maps");

// Verdicts on the tasks that were there before us.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 16);
    __type(key, __u32);
    __type(value, __u8);
} listed SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct tap_scope);
} scope SEC(".maps");

// One for each program, since either may be preempted by the other.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} entries SEC(".maps"), exits SEC(".maps");

static __always_inline void *element(void *map, __u32 key)
{
    return bpf_map_lookup_elem(map, &key);
}

// ---- Registers

#ifdef __TARGET_ARCH_x86
static __always_inline bool is_narrow(const struct task_struct *task)
{
    return task->thread_info.status & 2; // TS_COMPAT
}

static __always_inline __s64 number_in(const struct pt_regs *registers)
{
    return (__s32)registers->orig_ax;
}

static __always_inline __u64 sp_in(const struct pt_regs *registers, bool narrow)
{
    return registers->sp;
}

static __always_inline void read_arguments(__u64 *to, const struct pt_regs *from, bool narrow)
{
    const __u64 wide[] = {from->di, from->si, from->dx, from->r10, from->r8, from->r9};
    const __u32 halves[] = {from->bx, from->cx, from->dx, from->si, from->di, from->bp};
    for (int i = 0; i < 6; i++)
        to[i] = narrow ? halves[i] : wide[i];
}
#else
static __always_inline bool is_narrow(const struct task_struct *task)
{
    return task->thread_info.flags & 1 << 22; // TIF_32BIT
}

static __always_inline __s64 number_in(const struct pt_regs *registers)
{
    return registers->syscallno;
}

static __always_inline __u64 sp_in(const struct pt_regs *registers, bool narrow)
{
    __u64 wide = registers->sp, half = (__u32)registers->regs[13];
    OPAQUE(wide);
    OPAQUE(half);
    return narrow ? half : wide;
}

static __always_inline void read_arguments(__u64 *to, const struct pt_regs *from, bool narrow)
{
    const __u64 wide[] = {from->orig_x0, from->regs[1], from->regs[2],
                          from->regs[3], from->regs[4], from->regs[5]};
    for (int i = 0; i < 6; i++)
        to[i] = narrow ? (__u32)wide[i] : wide[i];
}
#endif

// ---- Who is followed

// A task's id as we see it, or 0 if it is outside our namespace.
__noinline int visible_id(__u64 address)
{
    struct pid *pid = (void *)address;
    const char *first = __builtin_preserve_access_index((const char *)&pid->numbers);
    __u32 deepest = BPF_CORE_READ(pid, level);
#pragma nounroll
    for (__u32 level = 0; level < LEVELS_MAX && level <= deepest; level++) {
        const struct upid *id = (const void *)(first + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

__noinline int first_verdict(void)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    const struct tap_scope *chosen = element(&scope, 0);
    __u32 tid = visible_id((__u64)BPF_CORE_READ(task, thread_pid));
    __u32 pid = visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    const __u8 *verdict = element(&listed, tid) ?: element(&listed, TAP_PROCESS(pid));
    return verdict ? *verdict : tid && chosen && chosen->everyone ? TAP_FOLLOWED : TAP_IGNORED;
}

static __always_inline struct tap_caller *caller_of(struct task_struct *task)
{
    return bpf_task_storage_get(&callers, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

// NULL unless it is followed or waiting.
static __always_inline struct tap_caller *current_caller(struct task_struct *task)
{
    struct tap_caller *caller = caller_of(task);
    if (caller && caller->verdict == TAP_UNDECIDED)
        caller->verdict = first_verdict();
    return caller && caller->verdict != TAP_IGNORED ? caller : NULL;
}

// Every new task gets its verdict here, so that one which is given a listed id is not mistaken.
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
    const struct tap_scope *chosen = element(&scope, 0);
    struct task_struct *task = bpf_get_current_task_btf();
    const struct tap_caller *parent = caller_of(task);
    if (!chosen || (chosen->listing && parent && parent->verdict == TAP_UNDECIDED &&
                    first_verdict() == TAP_IGNORED))
        return 0;
    bool inherits = current_caller(task) && chosen->inherit;
    struct tap_caller *child = caller_of((struct task_struct *)context[1]);
    if (child)
        child->verdict = inherits ? TAP_FOLLOWED : TAP_IGNORED;
    return 0;
}

// ---- Memory

// Returns whether it could be read.
__noinline int clip_memory(struct draft *draft, __u64 address, __u64 size)
{
    if (!draft || !size || address < LOWEST_ADDRESS)
        return false;
    struct clip *clip = begin_clip(draft, CLIP_MEMORY, address);
    size = at_most(size, CLIP_MAX);
    if (!clip || bpf_probe_read_user(clip + 1, size, (const void *)address) != 0) {
        draft->incomplete = true;
        return false;
    }
    keep_clip(draft, clip, size);
    return true;
}

__noinline int clip_string(struct draft *draft, __u64 key, __u64 address)
{
    if (!draft || address < LOWEST_ADDRESS)
        return 0;
    struct clip *clip = begin_clip(draft, CLIP_MEMORY, key);
    if (!clip)
        return 0;
    long size = bpf_probe_read_user_str(clip + 1, CLIP_MAX + 1, (const void *)address);
    if (size >= 0) // some kernels do not count the NUL of an empty string
        keep_clip(draft, clip, at_most(size ?: 1, CLIP_MAX));
    else
        draft->incomplete = true;
    return 0;
}

// 0 if it cannot be read.
static __always_inline __u64 peek(__u64 address, __u64 size)
{
    __u64 value = 0;
    if (address >= LOWEST_ADDRESS)
        bpf_probe_read_user(&value, at_most(size, sizeof value), (const void *)address);
    return value;
}

// Returns whether the list goes on.
__noinline int clip_listed_string(struct draft *draft, __u64 place)
{
    if (!draft || !clip_memory(draft, place, draft->word_size))
        return false;
    __u64 string = peek(place, draft->word_size);
    clip_string(draft, string, string);
    return string != 0;
}

__noinline int clip_strings(struct draft *draft, __u64 address)
{
#pragma nounroll
    for (int i = 0; draft && i <= STRINGS_MAX; i++)
        if (!clip_listed_string(draft, address + i * draft->word_size))
            break;
    return 0;
}

__noinline int clip_segment(struct draft *draft, __u64 place)
{
    if (!draft)
        return 0;
    __u64 word = draft->word_size, size = peek(place + word, word);
    return clip_memory(draft, peek(place, word), at_most(size, settings.buffer_max));
}

__noinline int clip_vector(struct draft *draft, __u64 address, __u64 count)
{
    count = at_most(count, ELEMENTS_MAX);
    if (!draft || !clip_memory(draft, address, count * 2 * draft->word_size))
        return 0;
#pragma nounroll
    for (__u64 i = 0; i < ELEMENTS_MAX && i < count; i++)
        clip_segment(draft, address + i * 2 * draft->word_size);
    return 0;
}

// A struct msghdr is seven words: the address and its size, the vector and its count, and so on.
__noinline int clip_message(struct draft *draft, __u64 address)
{
    if (!draft || !clip_memory(draft, address, 7 * draft->word_size))
        return 0;
    __u64 word = draft->word_size;
    clip_memory(draft, peek(address, word), at_most(peek(address + word, 4), ADDRESS_MAX));
    return clip_vector(draft, peek(address + 2 * word, word), peek(address + 3 * word, word));
}

static __always_inline __u64 bytes_of(__u64 count, __u64 size)
{
    return size ? at_most((__u32)count, ELEMENTS_MAX) * size : at_most(count, settings.buffer_max);
}

__noinline int take_step(struct draft *draft, __u32 action, __u32 argument, __u32 size)
{
    if (!draft)
        return 0;
    __u64 value = draft->values[argument & 7], next = draft->values[(argument + 1) & 7];
    __u64 result = draft->values[TAP_RESULT];
    switch (action) {
    case TAP_DESCRIPTOR:
        return clip_descriptor(draft, value);
    case TAP_DESCRIPTOR_PAIR:
        clip_descriptor(draft, peek(value, 4));
        clip_descriptor(draft, peek(value + 4, 4));
        return clip_memory(draft, value, 8);
    case TAP_STRING:
        return clip_string(draft, value, value);
    case TAP_STRINGS:
        return clip_strings(draft, value);
    case TAP_FIXED:
        return clip_memory(draft, value, size);
    case TAP_COUNTED:
        return clip_memory(draft, value, bytes_of(next, size));
    case TAP_RETURNED:
        return clip_memory(draft, value, bytes_of(at_most(result, next), size));
    case TAP_TEXT:
        return clip_memory(draft, value, result);
    case TAP_ADDRESS:
        return clip_memory(draft, value, at_most((__u32)next, ADDRESS_MAX));
    case TAP_FILLED_ADDRESS:
        return clip_memory(draft, value, at_most(peek(next, 4), ADDRESS_MAX));
    case TAP_VECTOR:
        return clip_vector(draft, value, next);
    case TAP_MESSAGE:
        return clip_message(draft, value);
    }
    return 0;
}

static __always_inline void take_steps(struct draft *draft, const struct tap_step *steps)
{
#pragma nounroll
    for (int i = 0; i < TAP_STEPS && steps[i].action != TAP_END; i++)
        take_step(draft, steps[i].action, steps[i].argument, steps[i].size);
}

// A successful exec has thrown away the memory that we could not read at its entry. But the new
// program's stack starts with argc and argv, and ends with the path.
static __always_inline void clip_new_program(struct draft *draft, struct task_struct *task,
                                             const struct pt_regs *registers, __u32 path)
{
    bool narrow = is_narrow(task);
    draft->word_size = narrow ? 4 : 8;
    __u64 argv = sp_in(registers, narrow) + draft->word_size;
    clip_string(draft, draft->values[path & 7], task->mm->env_end);
    clip_nothing(draft, CLIP_ARGV, argv);
    clip_strings(draft, argv);
}

// ---- Calls

static __always_inline const struct tap_recipe *recipe_of(__s64 number, bool narrow)
{
    __u64 slot = at_most(number, TAP_SLOTS - 1);
    OPAQUE(slot);
    return narrow ? &recipes.of[1][slot] : &recipes.of[0][slot];
}

static __always_inline struct draft *begin_draft(const struct tap_caller *caller,
                                                 const struct task_struct *task, bool exits)
{
    struct draft *draft = element(&drafts, exits);
    if (!draft)
        return NULL;
    struct syscall_fields *fields = (void *)draft->bytes;
    fields->type = exits ? settings.exit_type : settings.entry_type;
    fields->thread = task->pid;
    fields->number = caller->number;
    for (int i = 0; i < 6; i++)
        fields->values[i] = draft->values[i] = caller->arguments[i];
    draft->used = (exits ? EXIT_FIELDS_SIZE : ENTRY_FIELDS_SIZE) + sizeof(struct clips_head);
    draft->word_size = caller->flags & CLIPS_NARROW ? 4 : 8;
    draft->incomplete = false;
    return draft;
}

static __always_inline long send(void *context, void *outlets, struct draft *draft,
                                 __u32 fields_size, __u16 flags)
{
    struct clips_head *head = (void *)(draft->bytes + fields_size);
    *head = (struct clips_head){CLIPS_MAGIC, draft->used - fields_size - sizeof *head, flags};
    return bpf_perf_event_output(context, outlets, BPF_F_CURRENT_CPU, draft->bytes,
                                 at_most(draft->used, sizeof draft->bytes));
}

SEC("tp_btf/sys_enter")
int on_entry(__u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool narrow = is_narrow(task);
    __s64 number = (__s32)context[1];
    const struct tap_recipe *recipe = recipe_of(number, narrow);
    struct tap_caller *caller = recipe->wanted ? current_caller(task) : NULL;
    if (!caller || (caller->verdict == TAP_WAITING && !recipe->executes))
        return 0;
    caller->number = number;
    caller->flags =
        (narrow ? CLIPS_NARROW : 0) | (caller->verdict == TAP_WAITING ? CLIPS_TENTATIVE : 0);
    caller->in_call = true;
    if (settings.times_only) {
        caller->entered = bpf_ktime_get_ns();
        return 0;
    }
    read_arguments(caller->arguments, (const struct pt_regs *)context[0], narrow);
    struct draft *draft = begin_draft(caller, task, false);
    if (!draft)
        return 0;
    take_steps(draft, recipe->steps[0]);
    caller->incomplete = draft->incomplete;
    if (send(context, &entries, draft, ENTRY_FIELDS_SIZE, caller->flags) != 0)
        caller->flags |= CLIPS_ORPHAN;
    return 0;
}

// For an exit whose entry we passed over: whether to report it. A child's return from fork is no
// call of its own, and a return from a signal handler leaves the number at -1.
static __always_inline bool adopt(struct tap_caller *caller, const struct task_struct *task,
                                  const struct pt_regs *registers, __s64 result)
{
    bool narrow = is_narrow(task);
    __s64 number = number_in(registers);
    const struct tap_recipe *recipe = recipe_of(number, narrow);
    if (caller->verdict == TAP_WAITING && recipe->executes && result == 0)
        caller->verdict = TAP_FOLLOWED;
    if (!recipe->wanted || caller->verdict == TAP_WAITING || number == -1 ||
        (recipe->forks && result == 0))
        return false;
    caller->number = number;
    caller->flags = CLIPS_ORPHAN | (narrow ? CLIPS_NARROW : 0);
    return true;
}

static __always_inline void clip_outcome(struct draft *draft, const struct tap_caller *caller,
                                         struct task_struct *task, const struct pt_regs *registers)
{
    const struct tap_recipe *recipe = recipe_of(caller->number, caller->flags & CLIPS_NARROW);
    __u64 result = draft->values[TAP_RESULT];
    // The kernel has by now brought in the pages that were not resident at the entry.
    if (caller->incomplete && recipe->executes && result == 0)
        clip_new_program(draft, task, registers, recipe->executes - 1);
    else if (caller->incomplete)
        take_steps(draft, recipe->steps[0]);
    if ((draft->word_size == 4 ? (__s32)result : (__s64)result) >= 0)
        take_steps(draft, recipe->steps[1]);
}

SEC("tp_btf/sys_exit")
int on_exit(__u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *registers = (const void *)context[0];
    __s64 result = context[1];
    struct tap_caller *caller = current_caller(task);
    if (!caller || (!caller->in_call && !adopt(caller, task, registers, result)))
        return 0;
    caller->in_call = false;
    if (caller->verdict == TAP_WAITING && result != 0)
        return 0;
    caller->verdict = TAP_FOLLOWED;
    struct draft *draft = begin_draft(caller, task, true);
    if (!draft)
        return 0;
    ((struct syscall_fields *)draft->bytes)->values[0] = draft->values[TAP_RESULT] = result;
    if (settings.times_only && !(caller->flags & CLIPS_ORPHAN))
        clip_nothing(draft, CLIP_ENTERED, caller->entered);
    else if (!settings.times_only && !(caller->flags & CLIPS_ORPHAN))
        clip_outcome(draft, caller, task, registers);
    send(context, &exits, draft, EXIT_FIELDS_SIZE, caller->flags);
    return 0;
}
