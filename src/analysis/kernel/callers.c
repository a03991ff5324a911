#include "analysis/kernel/callers.h"

const char *name_kernel_place(struct stream *stream, struct interner *names, u64 address,
                              const char *prefix)
{
    u64 start;
    const char *function = stream->kernel_namer.find(stream, address, &start);
    autofree char *place = function ? xasprintf("%s+%s%" PRIx64, function, prefix, address - start)
                                    : xasprintf("%#" PRIx64, address);
    return intern_text(names, place);
}

static bool is_machinery(const struct callers *callers, const char *function)
{
    function += strspn(function, "_");
    for (const char *const *start = callers->machinery; *start; start++)
        if (starts_with(function, *start))
            return true;
    return starts_with(function, "traceiter_") || starts_with(function, "perf_trace_") ||
           starts_with(function, "trace_");
}

u32 callers_find(struct callers *callers, const struct sample *sample)
{
    struct bytes chain = chain_kernel_part(sample->chain);
    u32 id = intern_bytes(&callers->chains, chain.left ? chain.at : (const u8 *)"", chain.left);
    if (id < callers->list.count)
        return id;
    u64 *stack = arena_alloc(&callers->stacks, chain.left + sizeof(u64));
    struct caller *caller = vec_push(&callers->list, (struct caller){.stack = stack});
    while (chain.left)
        if ((stack[caller->depth] = get_u64(&chain)) < (u64)PERF_CONTEXT_MAX)
            caller->depth++;
    return id;
}

const struct caller *callers_name(struct callers *callers, u32 id)
{
    struct caller *caller = &callers->list.items[id];
    for (size_t i = callers->skipped; i < caller->depth && !caller->place; i++) {
        u64 start, address = caller->stack[i];
        const char *function = callers->stream->kernel_namer.find(callers->stream, address, &start);
        if (function && is_machinery(callers, function))
            continue;
        caller->place = name_kernel_place(callers->stream, &callers->names, address, "0x");
        caller->function = function ? intern_text(&callers->names, function) : caller->place;
    }
    if (!caller->place)
        caller->function = caller->place = intern_text(&callers->names, "[unknown]");
    return caller;
}

void callers_deinit(struct callers *callers)
{
    vec_free(&callers->list);
    interner_deinit(&callers->chains);
    interner_deinit(&callers->names);
    arena_deinit(&callers->stacks);
}
