#include "capture/pieces.h"

struct perf_event_attr piece_event_attr(int clock)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type =
            PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = clock,
    };
}

u64 piece_record_time(const struct record *record)
{
    return load_u64(record->data + record->size - 2 * sizeof(u64));
}

static void add_linked(struct assembly *assembly, const struct piece_head *head, const void *piece)
{
    struct linked_stack *stack = &assembly->linked;
    struct buffer *bytes = &assembly->bytes;
    if (bytes->size == assembly->copy.own_size || head->linked_from != stack->from) {
        *stack = (struct linked_stack){head->start, 0, head->linked_from};
        assembly->linked_at = bytes->size;
        put_bytes(bytes, stack, sizeof *stack);
    }
    if (head->offset >= stack->size) {
        put_repeated(bytes, (char)ABSENT_BYTE, (ptrdiff_t)(head->offset - stack->size));
        put_bytes(bytes, piece, head->size);
        stack->size = head->offset + head->size;
        memcpy(bytes->data + assembly->linked_at, stack, sizeof *stack);
    }
    assembly->copy.size = bytes->size;
    assembly->copy.cost = head->cost;
}

void assembly_add(struct assembly *assembly, const struct record *record)
{
    struct bytes body = bytes_of(record->data, record->size);
    get_bytes(&body, sizeof(struct perf_event_header) + sizeof(u64) + sizeof(i32)); // id and pid
    i32 tid = (i32)get_u32(&body);
    get_bytes(&body, sizeof(u64) + sizeof(u32)); // the time, and the size with its padding
    struct piece_head head;
    const void *stored = get_bytes(&body, sizeof head);
    if (!stored)
        return;
    memcpy(&head, stored, sizeof head);
    const void *piece = get_bytes(&body, head.size);

    struct stack_copy *copy = &assembly->copy;
    struct buffer *bytes = &assembly->bytes;
    if (head.is_first) {
        struct buffer spare = assembly->before;
        assembly->before = *bytes;
        assembly->before_start = copy->start;
        *bytes = spare;
        *copy = (struct stack_copy){.start = head.start,
                                    .pc = head.pc,
                                    .sp = head.sp,
                                    .fp = head.fp,
                                    .wanted = head.wanted,
                                    .thread = head.thread,
                                    .slot = head.slot,
                                    .stands_for = head.stands_for,
                                    .tid = tid};
        bytes->size = 0;
    }
    if (head.is_first && head.has_words && !body.overrun) {
        assembly->words.size = 0;
        put_bytes(&assembly->words, piece, head.size);
        copy->word_count = head.size / sizeof(struct stack_word);
        return;
    }
    if (head.linked_from) {
        if (!body.overrun && tid == copy->tid && bytes->size)
            add_linked(assembly, &head, piece);
        return;
    }
    struct bytes kept =
        bytes_range(bytes_of(assembly->before.data, assembly->before.size),
                    head.start + head.offset - assembly->before_start, head.unchanged);
    if (body.overrun || tid != copy->tid || head.start != copy->start ||
        head.offset < bytes->size || kept.left < head.unchanged)
        return;
    put_repeated(bytes, (char)ABSENT_BYTE, (ptrdiff_t)(head.offset - bytes->size));
    put_bytes(bytes, kept.at, kept.left);
    put_bytes(bytes, piece, head.size);
    copy->size = copy->own_size = bytes->size;
    copy->cost = head.cost;
}

void assembly_deinit(struct assembly *assembly)
{
    buffer_free(&assembly->bytes);
    buffer_free(&assembly->words);
    buffer_free(&assembly->before);
}
