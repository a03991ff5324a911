#include "analysis/kernel/callers.h"

const char *name_kernel_place(struct stream *stream, struct interner *names, u64 address, const char *prefix)
{
    u64 start;
    const char *function = stream_name_kernel_address(stream, address, &start);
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
    return starts_with(function, "traceiter_") || starts_with(function, "perf_trace_") || starts_with(function, "trace_");
}

static struct caller describe(struct callers *callers, struct bytes chain)
{
    u64 *stack = arena_alloc(&callers->stacks, chain.left + sizeof(u64));
    struct caller caller = {.stack = stack};
    while (chain.left)
        if ((stack[caller.depth] = get_u64(&chain)) < (u64)PERF_CONTEXT_MAX)
            caller.depth++;
    for (size_t i = callers->skipped; i < caller.depth && !caller.place; i++) {
        u64 start;
        const char *function = stream_name_kernel_address(callers->stream, stack[i], &start);
        if (function && is_machinery(callers, function))
            continue;
        caller.place = name_kernel_place(callers->stream, &callers->names, stack[i], "0x");
        caller.function = function ? intern_text(&callers->names, function) : caller.place;
    }
    if (!caller.place)
        caller.function = caller.place = intern_text(&callers->names, "[unknown]");
    return caller;
}

u32 callers_find(struct callers *callers, const struct sample *sample)
{
    struct bytes chain = chain_kernel_part(sample->chain);
    u32 id = intern_bytes(&callers->chains, chain.left ? chain.at : (const u8 *)"", chain.left);
    if (id == callers->list.count)
        vec_push(&callers->list, describe(callers, chain));
    return id;
}

void callers_deinit(struct callers *callers)
{
    vec_free(&callers->list);
    interner_deinit(&callers->chains);
    interner_deinit(&callers->names);
    arena_deinit(&callers->stacks);
}
