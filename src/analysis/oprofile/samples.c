#include "analysis/oprofile/samples.h"

#include "profile/measures.h"
#include "symbols/demangle.h"
#include "symbols/jit/table.h"

// What a context comes to.
struct owner {
    u32 application;
    struct op_column column; // its event is NO_ID if it is left out
};

// An arc of the recording in hand, which a stack counts towards only once.
struct arc {
    struct op_count count;
    const struct tally *latest;
};

struct sample_collector {
    struct op_samples *op_samples;
    struct profile profile;
    struct op_origin origin;
    VEC(struct owner) owners;   // by context
    u32_vec symbol_by_function; // these two hold NO_ID until they are needed
    u32_vec path_by_image;
    VEC(bool) wanted;    // by symbol
    struct map verdicts; // by application and image
    struct interner arc_keys;
    VEC(struct arc) arcs;
};

static void collector_deinit(struct sample_collector *collector)
{
    profile_deinit(&collector->profile);
    vec_free(&collector->owners);
    vec_free(&collector->symbol_by_function);
    vec_free(&collector->path_by_image);
    vec_free(&collector->wanted);
    map_deinit(&collector->verdicts);
    interner_deinit(&collector->arc_keys);
    vec_free(&collector->arcs);
}

// ---- Names

// OProfile calls the kernel after the file that names it, and a module "/ext4".
static u32 path_of(struct sample_collector *collector, struct image *image)
{
    vec_extend(&collector->path_by_image, image->id + 1, 0xff);
    u32 *path = &collector->path_by_image.items[image->id];
    if (*path != NO_ID)
        return *path;
    const char *vmlinux = image->all->options.vmlinux;
    autofree char *module = xasprintf("/%.*s", (int)strlen(image->name) - 2, image->name + 1);
    return *path = intern(&collector->op_samples->texts,
                          image->key.kind == IMAGE_FILE     ? image->key.path
                          : image->key.kind == IMAGE_MODULE ? module
                          : image->key.kind != IMAGE_KERNEL ? image->name
                          : vmlinux && image_binary(image)  ? vmlinux
                                                            : "/proc/kallsyms");
}

static u32 file_of(struct op_samples *op_samples, struct image *image, const char *file)
{
    u32 id = intern(&op_samples->texts, file ?: "");
    vec_extend(&op_samples->image_of_file, id + 1, 0);
    op_samples->image_of_file.items[id] = image;
    return id;
}

static void find_start(struct op_samples *op_samples, const struct function *function,
                       struct op_symbol *symbol)
{
    autovec source_vec steps = {0};
    const struct jit_line *line =
        function->code ? jit_code_line(function->code, function->symbol.start) : NULL;
    if (function->code)
        vec_push(&steps, line ? (struct source){NULL, line->file, line->line} : (struct source){0});
    else
        image_find_sources(function->image, function->symbol.start, true, &steps);
    symbol->file = file_of(op_samples, function->image, vec_last(&steps)->file);
    symbol->line = vec_last(&steps)->line;
}

static bool is_named_in(const string_vec *patterns, const char *const names[3])
{
    return matches_any(patterns, names[0]) || matches_any(patterns, names[1]) ||
           matches_any(patterns, names[2]);
}

// Two builds of a binary may have a function at one address, and are still not added up.
static u32 add_symbol(struct sample_collector *collector, struct image *image,
                      const struct function *function)
{
    struct op_samples *op_samples = collector->op_samples;
    const struct op_request *request = op_samples->request;
    struct frames *frames = collector->profile.frames;
    u32 id = function ? function - frames->functions.items : NO_ID;
    const char *linked = function ? function->symbol.name : "(no symbols)";
    autofree char *full = demangle_with_parameters(linked);
    const char *names[] = {
        [DEMANGLE_NORMAL] = full ?: linked,
        [DEMANGLE_SMART] = function ? frames_function_name(frames, id) : linked,
        [DEMANGLE_NONE] = linked,
    };
    struct op_symbol symbol = {
        .name = intern_text(&op_samples->texts, names[request->demangling]),
        .image = path_of(collector, image),
        .address = function ? image_shown_address(image, function->symbol.start) : 0,
        .size = function ? function->symbol.size : 0,
        .frames = frames,
        .function = id,
    };
    u64 key[] = {(uintptr_t)symbol.name, symbol.image, symbol.address,
                 hash_bytes(image->build_id.bytes, image->build_id.size)};
    u32 index = intern_bytes(&op_samples->symbol_keys, key, sizeof key);
    if (index == op_samples->symbols.count) {
        if (function && request->lines)
            find_start(op_samples, function, &symbol);
        vec_push(&op_samples->symbols, symbol);
    }
    vec_extend(&collector->wanted, index + 1, 0);
    collector->wanted.items[index] =
        (!request->symbols.count || is_named_in(&request->symbols, names)) &&
        !is_named_in(&request->symbols_out, names);
    return index;
}

static u32 symbol_of(struct sample_collector *collector, const struct frame *frame)
{
    const struct frames *frames = collector->profile.frames;
    const struct function *function = frame_function(frames, frame);
    // The rest of each image comes after the functions.
    size_t slot = function ? (size_t)(function - frames->functions.items)
                           : frames->functions.count + frame->image->id;
    vec_extend(&collector->symbol_by_function, slot + 1, 0xff);
    u32 *symbol = &collector->symbol_by_function.items[slot];
    return *symbol = *symbol != NO_ID ? *symbol : add_symbol(collector, frame->image, function);
}

// ---- Owners

// A process has no program between its exec and its first mapping, and a kernel thread has none
// at all. The first takes the one it got later, and the second goes by its name.
static void find_applications(struct sample_collector *collector)
{
    struct interner *texts = &collector->op_samples->texts;
    scoped(map_deinit) struct map by_process = {0};
    for (int pass = 0; pass < 2; pass++)
        for (u32 id = 0; id < collector->owners.count; id++) {
            const struct context *context = profile_context(&collector->profile, id);
            u32 comm = intern(texts, context->comm),
                *own = &collector->owners.items[id].application;
            u64 key = pair_key(context->pid, comm);
            if (pass == 0 && context->program)
                map_set(&by_process, key, *own = intern(texts, context->program->key.path));
            else if (pass == 1 && !context->program)
                *own = map_intern(&by_process, key, comm);
        }
}

static void find_owners(struct sample_collector *collector)
{
    struct op_samples *op_samples = collector->op_samples;
    const struct header *header = collector->profile.recording->stream.header;
    unsigned merge = op_samples->request->merge;
    bool by_process = collector->origin.by_thread && !(merge & MERGE_PROCESSES);
    bool by_thread = by_process && !(merge & MERGE_THREADS);
    bool by_cpu = collector->origin.by_cpu && !(merge & MERGE_CPUS);
    scoped(measures_deinit) struct measures measures;
    measures_init(&measures, header, false);
    scoped(map_deinit) struct map event_by_measure = {0};
    for (u32 id = 0; id < collector->profile.contexts.entries.count; id++) {
        const struct context *context = profile_context(&collector->profile, id);
        u32 index = measures.by_event.items[context->event];
        const struct measure *measure = &measures.list.items[index];
        u32 event = map_get(&event_by_measure, index);
        if (!op_spec_selects_task(op_samples->spec, context->pid, context->tid, context->cpu))
            event = NO_ID;
        else if (event == NO_ID && (event = op_samples_intern_event(
                                        op_samples, measure->name, &measure->first->attr)) != NO_ID)
            map_set(&event_by_measure, index, event);
        vec_push(&collector->owners,
                 (struct owner){.column = {by_process ? context->pid : OP_ALL,
                                           by_thread ? context->tid : OP_ALL,
                                           by_cpu ? context->cpu : OP_ALL, event}});
    }
    find_applications(collector);
}

static bool selects_image(struct sample_collector *collector, u32 application, u32 image)
{
    const struct op_samples *op_samples = collector->op_samples;
    u32 verdict = map_get(&collector->verdicts, pair_key(application, image));
    if (verdict == NO_ID) {
        verdict = (!op_samples->request->own_code_only || application == image) &&
                  op_spec_selects_image(op_samples->spec, op_samples_text(op_samples, application),
                                        op_samples_text(op_samples, image));
        map_set(&collector->verdicts, pair_key(application, image), verdict);
    }
    return verdict;
}

// ---- Counting

static u32 shown_application(const struct op_samples *op_samples, u32 application, u32 symbol)
{
    return op_samples->request->merge & MERGE_LIBRARIES ? op_samples->symbols.items[symbol].image
                                                        : application;
}

static void add_arcs(struct sample_collector *collector, const struct tally *tally, u32 application,
                     u32 column)
{
    const struct profile *profile = &collector->profile;
    u32 callee = NO_ID;
    for (u32 at = tally->stack; at != EMPTY_STACK; at = profile->stacks.nodes.items[at].caller) {
        u32 caller =
            symbol_of(collector, &profile->frames->list.items[profile->stacks.nodes.items[at].top]);
        u32 key[] = {application, column, caller, callee};
        u32 id = callee == NO_ID ? NO_ID : intern_bytes(&collector->arc_keys, key, sizeof key);
        if (id == collector->arcs.count)
            vec_push(&collector->arcs,
                     (struct arc){{{application, .symbol = caller, .address = callee}, column}});
        if (id != NO_ID && collector->arcs.items[id].latest != tally) {
            collector->arcs.items[id].latest = tally;
            collector->arcs.items[id].count.samples += tally->weight.samples;
        }
        callee = caller;
    }
}

static void keep_arcs(struct sample_collector *collector)
{
    struct op_samples *op_samples = collector->op_samples;
    vec_each (arc, &collector->arcs) {
        const struct op_place *place = &arc->count.place;
        u32 ends[] = {place->symbol, place->address};
        for (int end = 0; end < 2; end++) {
            u32 symbol = ends[end], image = op_samples->symbols.items[symbol].image;
            struct op_count count = arc->count;
            count.place =
                (struct op_place){shown_application(op_samples, place->application, symbol), image,
                                  symbol, ends[!end]};
            if (collector->wanted.items[symbol] &&
                selects_image(collector, place->application, image))
                vec_push(end ? &op_samples->callers : &op_samples->callees, count);
        }
    }
}

static u32 column_of(struct op_samples *op_samples, const struct op_column *column)
{
    u32 id = intern_bytes(&op_samples->column_keys, column, sizeof *column);
    if (id == op_samples->columns.count)
        vec_push(&op_samples->columns, *column);
    return id;
}

static void add_tally(struct sample_collector *collector, const struct tally *tally)
{
    struct op_samples *op_samples = collector->op_samples;
    const struct frames *frames = collector->profile.frames;
    const struct frame *frame = &frames->list.items[tally->frame];
    const struct owner *owner = &collector->owners.items[tally->context];
    if (owner->column.event == NO_ID)
        return;
    u32 image = path_of(collector, frame->image);
    if (!selects_image(collector, owner->application, image))
        return;
    u32 symbol = symbol_of(collector, frame), column = column_of(op_samples, &owner->column);
    add_arcs(collector, tally, owner->application, column);
    if (!collector->wanted.items[symbol])
        return;
    const struct site *site = frame_sites(frames, frame);
    struct op_place place = {
        .application = shown_application(op_samples, owner->application, symbol),
        .image = image,
        .symbol = symbol,
        .address = image_shown_address(frame->image, frame->offset),
        .file = file_of(op_samples, frame->image, site->line ? site->file : NULL),
        .line = site->file ? site->line : 0,
    };
    vec_push(&op_samples->counts, (struct op_count){place, column, tally->weight.samples});
    op_samples->events.items[owner->column.event].samples += tally->weight.samples;
    op_samples->events.items[owner->column.event].period += tally->weight.period;
}

struct error *op_samples_add(struct op_samples *op_samples, struct recording *recording)
{
    const struct op_request *request = op_samples->request;
    scoped(collector_deinit) struct sample_collector collector = {
        op_samples, .origin = op_samples_read_origin(op_samples, recording)};
    u64 types = header_sample_types(recording->stream.header);
    const char *name = recording->reader.input.name;
    if (request->arcs && !(types & PERF_SAMPLE_CALLCHAIN))
        return error_remedy(error_new("%s has no call graphs", name),
                            "Run operf with --callgraph.");
    if (op_samples->spec->cpus.count && !(types & PERF_SAMPLE_CPU))
        return error_remedy(error_new("%s does not say which CPU each sample is from", name),
                            "Run operf with --separate-cpu.");
    recording->stream.frames.detail = (struct frame_detail){.lines = request->lines};
    unsigned parts = CONTEXT_COMM | CONTEXT_PID | CONTEXT_PROGRAM;
    parts |= collector.origin.by_thread || op_samples->spec->tids.count ? CONTEXT_TID : 0;
    parts |= collector.origin.by_cpu || op_samples->spec->cpus.count ? CONTEXT_CPU : 0;
    TRY(profile_load(&collector.profile, &recording->stream,
                     &(struct profile_request){
                         .parts = parts, .stacks = request->arcs, .filter = &(struct filter){}}));
    find_owners(&collector);
    vec_each (tally, &collector.profile.tallies)
        add_tally(&collector, tally);
    keep_arcs(&collector);
    return NULL;
}

static int compare_columns(const void *left, const void *right)
{
    const struct op_column *a = left, *b = right;
    return COMPARE(a->tgid, b->tgid)
               ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->event, b->event);
}

struct error *op_samples_finish(struct op_samples *op_samples)
{
    if (op_samples->columns.count > OP_COLUMNS_MAX)
        return error_remedy(error_new("that would be %zu columns, and %d is the most",
                                      op_samples->columns.count, OP_COLUMNS_MAX),
                            "Add --merge all, or choose tasks with tgid: or tid:.");
    vec_sort(&op_samples->columns, compare_columns);
    autofree u32 *places = xcalloc(op_samples->columns.count + 1, sizeof *places);
    vec_each (column, &op_samples->columns)
        places[interner_find(&op_samples->column_keys, column, sizeof *column)] =
            column - op_samples->columns.items;
    op_count_vec *lists[] = {&op_samples->counts, &op_samples->callers, &op_samples->callees};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        vec_each (count, lists[i])
            count->column = places[count->column];
    vec_extend(&op_samples->totals, op_samples->columns.count, 0);
    vec_each (count, &op_samples->counts)
        op_samples->totals.items[count->column] += count->samples;
    return NULL;
}

void op_samples_deinit(struct op_samples *op_samples)
{
    vec_free(&op_samples->events);
    vec_free(&op_samples->columns);
    vec_free(&op_samples->totals);
    vec_free(&op_samples->symbols);
    vec_free(&op_samples->counts);
    vec_free(&op_samples->callers);
    vec_free(&op_samples->callees);
    vec_free(&op_samples->image_of_file);
    interner_deinit(&op_samples->texts);
    interner_deinit(&op_samples->column_keys);
    interner_deinit(&op_samples->symbol_keys);
}
