#include "capture/syscalls/tap.h"

#include "capture/syscalls/recipes.h"
#include "host/cpus.h"
#include "host/permissions.h"

#include "tap.bpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

// Each sample takes the whole of this in the ring, and calls come too fast for the usual size.
enum {
    STACK_COPY = 32 * KIB
};

static const char *const event_names[] = {ENTRY_EVENT, EXIT_EVENT};
static const char *const programs[] = {"on_entry", "on_exit"};

// ---- With BPF

static int map_fd(const struct tap *tap, const char *name)
{
    return bpf_map__fd(bpf_map_named(&tap->bpf, name));
}

static bool list_task(const struct tap *tap, u32 key, u8 verdict)
{
    return bpf_map_update_elem(map_fd(tap, "listed"), &key, &verdict, BPF_ANY) == 0;
}

static struct error *set_scope(struct tap *tap, struct tap_scope scope)
{
    tap->inherits = scope.inherit;
    return bpf_map_update_elem(map_fd(tap, "scope"), &(u32){0}, &scope, BPF_ANY) == 0
               ? NULL
               : error_errno(errno, "cannot tell BPF which tasks to follow");
}

static struct error *list_target(const struct target *target, const void *context)
{
    const struct tap *tap = context;
    bool listed = true;
    u8 verdict = target->kind == TARGET_COMMAND ? TAP_WAITING : TAP_FOLLOWED;
    vec_each (thread, &target->threads) {
        // A process as a whole includes the threads that start while we attach.
        bool whole = tap->inherits && target_has_process(target, thread->pid);
        listed &= list_task(tap, whole ? TAP_PROCESS(thread->pid) : (u32)thread->tid, verdict);
    }
    vec_each (id, tap->request.excluded)
        listed &= target->kind != TARGET_CPUS || (list_task(tap, *id, TAP_IGNORED) &&
                                                  list_task(tap, TAP_PROCESS(*id), TAP_IGNORED));
    return listed ? NULL : error_errno(errno, "cannot tell BPF which tasks to follow");
}

// Forks are watched before the list is made, so that none falls between the two. The programs know
// their tracepoints, so none is named.
static struct error *follow_target(struct tap *tap, const struct counters *counters)
{
    struct tap_scope scope = {counters->target->kind == TARGET_CPUS, !counters->options.no_inherit,
                              .listing = true};
    TRY(set_scope(tap, scope));
    TRY(scope.everyone ? NULL : bpf_attach_raw(&tap->bpf, "on_fork", NULL));
    TRY(target_enlist(counters->target, list_target, tap));
    scope.listing = false;
    return set_scope(tap, scope);
}

static struct error *connect_outlets(const struct tap *tap, const struct counters *counters)
{
    vec_each (counter, counters) {
        size_t exits = counter->event - tap->first_event;
        if (exits <= 1 && bpf_map_update_elem(map_fd(tap, exits ? "exits" : "entries"),
                                              &counter->cpu, &counter->fd, BPF_ANY) != 0)
            return error_errno(errno, "cannot let BPF write to the buffer of CPU %d", counter->cpu);
    }
    return NULL;
}

static void pose_as_tracepoints(const struct tap *tap, struct event_list *events)
{
    for (size_t exits = 0; exits <= 1; exits++) {
        struct event *event = &events->items[tap->first_event + exits];
        event->attr.type = PERF_TYPE_TRACEPOINT;
        event->attr.config = tap->ids[exits];
        event->system = xstrdup("raw_syscalls");
        event->tracepoint = xstrdup(strchr(event_names[exits], ':') + 1);
    }
}

static struct error *attach(struct bpf_source *bpf_source, const struct counters *counters)
{
    struct tap *tap = (struct tap *)bpf_source;
    TRY(follow_target(tap, counters));
    TRY(connect_outlets(tap, counters));
    TRY(bpf_attach_raw(&tap->bpf, "on_exit", NULL));
    TRY(bpf_attach_raw(&tap->bpf, "on_entry", NULL));
    if (tap->request.for_file)
        pose_as_tracepoints(tap, counters->events);
    return NULL;
}

// The kernel passes over a program that is already running on the same CPU.
static u64 count_missed(struct bpf_source *bpf_source)
{
    struct tap *tap = (struct tap *)bpf_source;
    u64 missed = 0;
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        struct bpf_prog_info facts = {0};
        int fd = bpf_program__fd(bpf_program_named(&tap->bpf, programs[i]));
        if (bpf_obj_get_info_by_fd(fd, &facts, &(u32){sizeof facts}) == 0)
            missed += facts.recursion_misses;
    }
    return missed;
}

static struct error *load(struct tap *tap, struct notes *notes)
{
    struct stat namespace;
    TRY(bpf_open(&tap->bpf, tap_bpf, sizeof tap_bpf - 1));
    if (stat("/proc/self/ns/pid", &namespace) != 0)
        return error_errno(errno, "cannot tell which pid namespace this is");
    const struct tap_settings settings = {namespace.st_ino, tap->ids[0], tap->ids[1],
                                          tap->request.buffer_max, tap->request.times_only};
    autofree struct tap_recipes *recipes = xcalloc(1, sizeof *recipes);
    write_recipes(recipes, tap->request.choice);
    if (bpf_map__set_initial_value(bpf_map_named(&tap->bpf, ".rodata"), &settings,
                                   sizeof settings) != 0 ||
        bpf_map__set_initial_value(bpf_map_named(&tap->bpf, ".bss"), recipes, sizeof *recipes) != 0)
        return error_errno(errno, "cannot configure the BPF program");
    return bpf_load(&tap->bpf, notes);
}

// The program picks the tasks, so these are opened on whole CPUs whatever the target.
static void add_outlets(struct event_list *events)
{
    for (size_t exits = 0; exits <= 1; exits++) {
        struct event *event = event_list_add(events, event_names[exits]);
        event->attr.type = PERF_TYPE_SOFTWARE;
        event->attr.config = PERF_COUNT_SW_BPF_OUTPUT;
        event->terms.period = 1;
        event->terms.inherit = CHOICE_NO;
        event->uncore = true;
        cpus_online(&event->cpus);
    }
}

// ---- Without

// Following descriptors takes more calls than are shown.
static bool is_needed(const struct tap_request *request, size_t slot)
{
    const u32 bookkeeping = CLASS_EXECUTES | CLASS_CLOSES | CLASS_DUPLICATES;
    bool needed = false;
    for (int narrow = 0; narrow <= 1; narrow++) {
        const struct signature *call =
            syscall_find(&request->choice->syscalls.tables[narrow], (i64)slot);
        needed |= request->choice->wanted[narrow][slot] ||
                  (call && call->classes & bookkeeping && !request->for_file);
    }
    return needed;
}

static bool reports_call(const struct bpf_source *bpf_source, size_t number)
{
    return is_needed(&((const struct tap *)bpf_source)->request, MIN(number, SYSCALL_NUMBERS));
}

// A filter cannot tell 32-bit calls from others, so it passes the numbers of both. A return from a
// signal handler has the number -1. Empty if everything passes.
static void put_filter(struct buffer *out, const struct tap_request *request)
{
    for (size_t first = 0, end; first <= SYSCALL_NUMBERS; first = end + 1) {
        for (end = first; end <= SYSCALL_NUMBERS && is_needed(request, end);)
            end++;
        if (first == 0 && end > SYSCALL_NUMBERS)
            return;
        if (end > SYSCALL_NUMBERS)
            put_format(out, "id>=%zu||", first);
        else if (end > first + 1)
            put_format(out, "(id>=%zu&&id<%zu)||", first, end);
        else if (end > first)
            put_format(out, "id==%zu||", first);
    }
    put_text(out, "id<0");
}

static struct error *add_tracepoints(struct event_list *events, const struct tap_request *request)
{
    autobuffer struct buffer filter = {0};
    put_filter(&filter, request);
    TRY(event_list_parse(events, ENTRY_EVENT "," EXIT_EVENT));
    return filter.size ? event_list_filter(events, buffer_string(&filter)) : NULL;
}

static struct error *do_without(struct tap *tap, struct event_list *events, struct error *why,
                                struct notes *notes)
{
    bpf_close(&tap->bpf);
    struct permissions permissions = permissions_read();
    struct error *error = permissions_check(&permissions, ACCESS_KERNEL);
    error = error_first(error, add_tracepoints(events, &tap->request));
    bool lacks_privilege = why && why->number == EPERM;
    if (error && lacks_privilege) {
        error_free(error);
        error = error_remedy(
            error_new("tracing system calls needs privileges that you do not have"),
            "Run it with sudo, or: sudo setcap cap_bpf,cap_perfmon+ep \"$(command -v stethos)\"\n"
            "Without strings, it is enough to be able to read /sys/kernel/tracing\n"
            "and to have kernel.perf_event_paranoid at 1 or lower (it is %d).",
            permissions.paranoid);
    } else if (!error && !tap->request.times_only) {
        note_warning(notes,
                     "paths, buffers and structures are shown as addresses, and short-lived "
                     "descriptors have no names: %s",
                     why ? why->cause : "--no-bpf was given");
    }
    error_free(why);
    return error;
}

// ---- Either way

static struct error *find_ids(struct tap *tap)
{
    scoped(event_list_free) struct event_list real = {0};
    TRY(event_list_parse(&real, ENTRY_EVENT "," EXIT_EVENT));
    for (size_t exits = 0; exits <= 1; exits++)
        tap->ids[exits] = real.items[exits].attr.config;
    return NULL;
}

struct error *tap_open(struct tap *tap, const struct tap_request *request,
                       const struct sampling_request *sampling, struct event_list *events,
                       struct notes *notes)
{
    *tap =
        (struct tap){{attach, count_missed, reports_call}, *request, .first_event = events->count};
    TRY(request->for_file ? find_ids(tap) : NULL);
    struct error *why = request->no_bpf ? NULL : load(tap, notes);
    if (why || request->no_bpf)
        TRY(do_without(tap, events, why, notes));
    else
        add_outlets(events);

    // As in perf, a call's stack is taken at its exit, and starts where it entered the kernel.
    struct event *entry = &events->items[tap->first_event], *exit = entry + 1;
    entry->terms.call_graph = CALL_GRAPH_NO;
    exit->terms.stack_size = sampling->stack_size ?: tap->bpf.object ? 0 : STACK_COPY;
    exit->attr.exclude_callchain_kernel = 1;
    exit->family = entry->family;
    events->families--;
    return NULL;
}

void tap_close(struct tap *tap)
{
    bpf_close(&tap->bpf);
}
