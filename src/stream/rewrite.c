#include "stream/rewrite.h"

void rewrite_attr(struct perf_event_attr *attr, bool registers)
{
    if (!is_unwound(attr))
        return;
    attr->sample_type &= ~(PERF_SAMPLE_STACK_USER | (registers ? 0 : PERF_SAMPLE_REGS_USER));
    attr->sample_regs_user = registers ? attr->sample_regs_user : 0;
    attr->sample_stack_user = 0;
    attr->exclude_callchain_user = 0;
}

void rewrite_chain(struct buffer *out, const struct moment *moment,
                   const struct callchain *callchain, size_t room)
{
    // What the kernel found stays as it is, but for a user part that a walk has replaced: without
    // frame pointers, that is any words of the stack.
    struct bytes kernel = moment->sample.chain;
    if (is_unwound(&moment->sample.event->attr))
        kernel = chain_kernel_part(kernel);
    const struct step *first = callchain->steps.items + callchain->first_walked;
    size_t count = callchain->steps.count - callchain->first_walked;
    size_t most = (room - kernel.left) / sizeof(u64) - 3; // less the count and two markers
    u64 limit = moment->sample.event->attr.sample_max_stack;
    bool truncated = callchain->truncated || count > most;
    if (limit && callchain->steps.count >= limit) { // cut on request, which is no fault
        count = limit > callchain->first_walked ? limit - callchain->first_walked : 0;
        truncated = false;
    }
    count = MIN(count, most);

    put_u64(out, kernel.left / sizeof(u64) + (count ? 1 + count + truncated : 0));
    put_bytes(out, kernel.at, kernel.left);
    if (count == 0)
        return;
    put_u64(out, PERF_CONTEXT_USER);
    for (const struct step *step = first; step < first + count; step++)
        put_u64(out, step->address);
    if (truncated) // a second, empty user part: other readers pass over it
        put_u64(out, PERF_CONTEXT_USER);
}

void rewrite_sample(struct buffer *out, const struct moment *moment,
                    const struct callchain *callchain, bool registers)
{
    const struct record *record = &moment->record;
    const struct sample *sample = &moment->sample;
    size_t middle_end =
        sample->user_start + (registers ? sizeof(u64) + sample->user.values.left : 0);
    size_t middle = middle_end - sample->chain_end, tail = record->size - sample->user_end;
    size_t start = out->size;
    put_bytes(out, record->data, sample->chain_start);
    rewrite_chain(out, moment, callchain, RECORD_MAX - sample->chain_start - middle - tail);
    put_bytes(out, record->data + sample->chain_end, middle);
    put_bytes(out, record->data + sample->user_end, tail);
    record_end(out, start);
}
