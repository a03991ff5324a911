#include "capture/heap/probes.h"

#include "base/file.h"
#include "base/parallel.h"
#include "capture/heap/probes_shared.h"
#include "host/cpus.h"
#include "host/permissions.h"

#include "probes.bpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ATTACH_UPROBE_MULTI = 48, // BPF_TRACE_UPROBE_MULTI, which our headers are too old for
    POINTS_MAX = 128,
};

static const char *const programs[] = {"on_heap_call", "on_heap_return"};

// ---- Finding functions

struct hooked_function {
    const char *name;
    enum heap_hook hook;
};

static const struct hooked_function c_functions[] = {
    {"malloc", HOOK_MALLOC},
    {"valloc", HOOK_MALLOC},
    {"pvalloc", HOOK_MALLOC},
    {"mallocx", HOOK_MALLOC},
    {"calloc", HOOK_CALLOC},
    {"realloc", HOOK_REALLOC},
    {"rallocx", HOOK_REALLOC},
    {"memalign", HOOK_MEMALIGN},
    {"aligned_alloc", HOOK_MEMALIGN},
    {"posix_memalign", HOOK_POSIX_MEMALIGN},
    {"free", HOOK_FREE},
    {"free_sized", HOOK_FREE},
    {"free_aligned_sized", HOOK_FREE},
    {"dallocx", HOOK_FREE},
    {"sdallocx", HOOK_FREE},
    {"mmap", HOOK_MMAP},
    {"mremap", HOOK_MREMAP},
    {"munmap", HOOK_MUNMAP},
};

static void add_point(struct probed_file *file, const struct binary *binary, GElf_Sym symbol,
                      enum heap_hook hook)
{
    vec_each (segment, &binary->segments) {
        u64 within = symbol.st_value - segment->link_address;
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !segment->executable ||
            within >= segment->size || file->points.count == POINTS_MAX)
            continue;
        vec_each (point, &file->points)
            if (point->offset == segment->offset + within)
                return;
        vec_push(&file->points, (struct heap_point){segment->offset + within, hook});
    }
}

// Only these allocators have operators that do not call malloc().
static void find_operators(struct probed_file *file, const struct binary *binary)
{
    static const char *const tails[] = {
        "",  "RKSt9nothrow_t",  "St11align_val_t", "St11align_val_tRKSt9nothrow_t",
        "m", "mSt11align_val_t"};
    static const struct hooked_function heads[] = {{"_Znwm", HOOK_MALLOC},
                                                   {"_Znam", HOOK_MALLOC},
                                                   {"_ZdlPv", HOOK_FREE},
                                                   {"_ZdaPv", HOOK_FREE}};
    if (!binary_symbol_address(binary, "mallctl") && !binary_symbol_address(binary, "tc_malloc") &&
        !binary_symbol_address(binary, "mi_malloc"))
        return;
    for (size_t head = 0; head < ARRAY_SIZE(heads); head++) {
        for (size_t tail = 0; tail < ARRAY_SIZE(tails); tail++) {
            autofree char *name = xasprintf("%s%s", heads[head].name, tails[tail]);
            add_point(file, binary, binary_symbol(binary, name), heads[head].hook);
        }
    }
}

// Redis and Rust build jemalloc into a program under the last two prefixes.
static void find_points(struct probed_file *file, const struct binary *binary)
{
    static const char *const prefixes[] = {"", "je_", "_rjem_"};
    for (size_t prefix = 0; prefix < ARRAY_SIZE(prefixes); prefix++) {
        for (size_t i = 0; i < ARRAY_SIZE(c_functions); i++) {
            autofree char *name = xasprintf("%s%s", prefixes[prefix], c_functions[i].name);
            GElf_Sym symbol = binary_symbol(binary, name);
            if (i == 0 && !symbol.st_value)
                break;
            add_point(file, binary, symbol, c_functions[i].hook);
        }
    }
    if (file->points.count)
        find_operators(file, binary);
}

static struct probed_file *file_of(struct heap_probes *probes, const struct binary *binary)
{
    vec_each (file, &probes->files)
        if (file->device == binary->status.st_dev && file->inode == binary->status.st_ino)
            return file;
    struct probed_file *file = vec_push(
        &probes->files, (struct probed_file){binary->status.st_dev, binary->status.st_ino});
    if (binary->arch == arch_native())
        find_points(file, binary);
    return file;
}

bool heap_probes_find_malloc(struct heap_probes *probes, const struct binary *binary)
{
    return file_of(probes, binary)->points.count;
}

// ---- Placing probes

struct probe_order {
    int program;
    const char *path;
    i32 pid;
    bool at_return;
    u32 count;
    u64 offsets[POINTS_MAX], cookies[POINTS_MAX];
};

// One link for all the probes, which the kernel also removes many times faster. Returns -1 and sets
// errno on failure.
static int link_all(const struct probe_order *order)
{
    struct {
        u32 program, target, attach_type, flags;
        u64 path, offsets, counters, cookies;
        u32 count, at_return, pid, unused;
    } request = {order->program,
                 .attach_type = ATTACH_UPROBE_MULTI,
                 .path = (uintptr_t)order->path,
                 .offsets = (uintptr_t)order->offsets,
                 .cookies = (uintptr_t)order->cookies,
                 .count = order->count,
                 .at_return = order->at_return,
                 .pid = order->pid};
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
}

// Before Linux 6.10, such a link missed all threads but one. The mended kernels are those that
// refuse a negative id, and not with ESRCH as the others do.
static bool has_multi_links(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = (int)ATTACH_UPROBE_MULTI);
    const struct bpf_insn nothing[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    autoclose int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing), &options);
    struct probe_order order = {program, "/", .count = 1}; // which is no file to probe
    if (program < 0 || link_all(&order) >= 0 || errno != EBADF)
        return false;
    order.pid = -1;
    return link_all(&order) < 0 && errno == EINVAL;
}

// Returns 0 or an errno.
static int link_each(const struct probe_order *order, int_vec *fds)
{
    struct perf_event_attr attr = {
        .type = read_number(0, "/sys/bus/event_source/devices/uprobe/type"),
        .config = order->at_return,
        .uprobe_path = (uintptr_t)order->path,
    };
    for (u32 i = 0; i < order->count; i++) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = order->cookies[i]);
        attr.probe_offset = order->offsets[i];
        autoclose int event = perf_event_open(&attr, order->pid, -1, -1, 0);
        int link =
            event < 0 ? -1 : bpf_link_create(order->program, event, BPF_PERF_EVENT, &options);
        if (link < 0)
            return errno;
        vec_push(fds, link);
    }
    return 0;
}

enum probe_stage {
    STAGE_RETURNS, // or a call would be open for ever
    STAGE_FREES,   // or a block could seem to leak
    STAGE_CALLS,
    STAGE_COUNT,
};

static int place_stage(struct heap_probes *probes, struct heap_placement *placement,
                       const char *path, enum probe_stage stage)
{
    bool at_return = stage == STAGE_RETURNS;
    struct probe_order order = {
        bpf_program__fd(bpf_program_named(&probes->bpf, programs[at_return])), path, placement->pid,
        at_return};
    vec_each (point, &probes->files.items[placement->file].points) {
        if ((point->hook >= HOOK_FREE) != (stage == STAGE_FREES))
            continue;
        order.offsets[order.count] = point->offset;
        order.cookies[order.count++] = (u64)placement->pid << HOOK_BITS | point->hook;
    }
    if (!order.count || !probes->has_multi_links)
        return link_each(&order, &placement->fds);
    int link = link_all(&order);
    if (link >= 0)
        vec_push(&placement->fds, link);
    return link < 0 ? errno : 0;
}

struct error *heap_probes_place(struct heap_probes *probes, i32 pid, const struct binary *binary,
                                const char *path)
{
    u32 file = file_of(probes, binary) - probes->files.items;
    vec_each (placement, &probes->placements)
        if (placement->pid == pid && placement->file == file)
            return NULL;
    struct heap_placement *placement =
        vec_push(&probes->placements, (struct heap_placement){pid, file});
    int failure = 0;
    for (enum probe_stage stage = 0; !failure && stage < STAGE_COUNT; stage++)
        failure = place_stage(probes, placement, path, stage);
    return failure ? error_errno(failure, "cannot probe %s", path_base(binary->path)) : NULL;
}

static void *close_all(void *argument)
{
    int_vec *fds = argument;
    while (fds->count)
        close(vec_pop(fds));
    vec_free(fds);
    free(fds);
    return NULL;
}

// The kernel takes tens of milliseconds over each, which the stream cannot wait for.
void heap_probes_leave(struct heap_probes *probes, i32 pid)
{
    for (size_t i = probes->placements.count; i-- > 0;) {
        struct heap_placement *placement = &probes->placements.items[i];
        if (placement->pid != pid)
            continue;
        int_vec *fds = xmemdup(&placement->fds, sizeof *fds);
        *placement = vec_pop(&probes->placements);
        pthread_t closer;
        if (fds->count && thread_start(&closer, close_all, fds) == 0)
            pthread_detach(closer);
        else
            close_all(fds);
    }
}

// ---- Blocks

static int map_fd(const struct heap_probes *probes, const char *name)
{
    return bpf_map__fd(bpf_map_named(&probes->bpf, name));
}

bool heap_probes_holds(const struct heap_probes *probes, i32 pid, u64 address)
{
    return bpf_map_lookup_elem(map_fd(probes, "heap_blocks"), &(struct probed_block){pid, address},
                               &(u8){0}) == 0;
}

void heap_probes_forget(const struct heap_probes *probes, i32 pid, u64 address)
{
    bpf_map_delete_elem(map_fd(probes, "heap_blocks"), &(struct probed_block){pid, address});
}

// ---- Opening

struct error *heap_probes_open(struct heap_probes *probes, struct event_list *events)
{
    struct error *error = bpf_open(&probes->bpf, probes_bpf, sizeof probes_bpf - 1);
    if (error)
        return error_remedy(error_context(error, "cannot probe a heap"),
                            "Run it with sudo. 'stethos heap -- COMMAND' needs no privileges.");
    if (bpf_kernel_is_old())
        return error_remedy(error_new("cannot probe a heap: that needs the BPF of Linux 5.17"),
                            "'stethos heap -- COMMAND' needs none.");
    probes->first_event = events->count;
    for (int releases = 0; releases <= 1; releases++) {
        struct event *event = event_list_add(events, releases ? "frees" : "allocations");
        event->attr.type = PERF_TYPE_SOFTWARE;
        event->attr.config = PERF_COUNT_SW_BPF_OUTPUT;
        event->attr.exclude_callchain_kernel = 1;
        event->terms = (struct event_terms){releases ? CALL_GRAPH_NO : CALL_GRAPH_DWARF,
                                            .period = 1, .inherit = CHOICE_NO};
        event->uncore = true; // the probes pick the tasks
        cpus_online(&event->cpus);
    }
    return NULL;
}

static struct error *borrow_maps(struct heap_probes *probes, const struct sampler *sampler)
{
    struct bpf_map *map;
    bpf_object__for_each_map(map, probes->bpf.object)
    {
        struct bpf_map *first = bpf_map_named(&sampler->bpf, bpf_map__name(map));
        if (first && !bpf_map__is_internal(map) && bpf_map__reuse_fd(map, bpf_map__fd(first)) != 0)
            return error_errno(errno, "cannot share the maps of the BPF program");
    }
    return NULL;
}

struct error *heap_probes_load(struct heap_probes *probes, u64 interval, struct sampler *sampler,
                               const struct counters *counters)
{
    if (!sampler->state)
        return error_remedy(error_new("this kernel does not run the BPF that probing a heap takes"),
                            "-v says why. 'stethos heap -- COMMAND' needs none.");
    sampler->state->may_recall = false; // a probe's copy may be interrupted by another
    probes->has_multi_links = has_multi_links();
    for (size_t i = 0; probes->has_multi_links && i < ARRAY_SIZE(programs); i++)
        bpf_program__set_expected_attach_type(bpf_program_named(&probes->bpf, programs[i]),
                                              (int)ATTACH_UPROBE_MULTI);
    TRY(borrow_maps(probes, sampler));
    TRY(bpf_load(&probes->bpf, counters->options.notes));
    void *board = mmap(NULL, sizeof *probes->board, PROT_READ | PROT_WRITE, MAP_SHARED,
                       map_fd(probes, "heap_board"), 0);
    if (board == MAP_FAILED)
        return error_errno(errno, "cannot share memory with the BPF program");
    probes->board = board;
    pacer_init(&probes->pacer, &probes->board->pace, interval);
    vec_each (counter, counters) {
        u32 releases = counter->event - probes->first_event;
        if (releases <= 1 &&
            bpf_map_update_elem(map_fd(probes, releases ? "heap_releases" : "heap_takings"),
                                &counter->cpu, &counter->fd, BPF_ANY) != 0)
            return error_errno(errno, "cannot let BPF write to the buffer of CPU %d", counter->cpu);
    }
    return NULL;
}

void heap_probes_close(struct heap_probes *probes)
{
    vec_each (placement, &probes->placements)
        close_all(xmemdup(&placement->fds, sizeof placement->fds));
    vec_free(&probes->placements);
    vec_each (file, &probes->files)
        vec_free(&file->points);
    vec_free(&probes->files);
    if (probes->board)
        munmap(take(probes->board), sizeof *probes->board);
    bpf_close(&probes->bpf);
}
