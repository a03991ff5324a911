#include "runtimes/v8/owners.h"

#include "base/clock.h"

enum {
    WINDOW = 4 * KIB,
    ROOTS_MAX = 16 * KIB,
    ITEMS_MAX = 1 << 18,
    READS_SPARED = 4096, // of the sample's budget, for its other frames
};

static const u64 BURST = 50 * MILLISECOND;

// The objects of a script mostly lie side by side, so one read serves many.
struct heap_window {
    u64 start;
    size_t size;
    u8 bytes[WINDOW];
};

static u64 word_through(struct v8_heap *heap, struct heap_window *window, u64 address)
{
    if (address - window->start >= window->size) {
        window->start = address & -(u64)WINDOW;
        window->size = remote_read_some(heap->memory, window->start, window->bytes, WINDOW);
    }
    struct bytes word =
        bytes_range(bytes_of(window->bytes, window->size), address - window->start, sizeof(u64));
    return get_u64(&word);
}

static u64 item_through(struct v8_heap *heap, struct heap_window *window, u64 items, u32 index)
{
    u64 item = word_through(heap, window, items + index * sizeof(u64)) & ~(u64)WEAK_TAG;
    return v8_is_pointer(item) && item != 1 ? item : 0;
}

static bool may_go_on(const struct v8_heap *heap)
{
    return heap->memory->reads_left > READS_SPARED &&
           heap->memory->bytes_left > (u64)READS_SPARED * WINDOW;
}

u64 v8_find_script_list(struct v8_heap *heap, u64 roots)
{
    struct heap_window window = {0};
    for (u32 i = 0; i < ROOTS_MAX / sizeof(u64); i++) {
        u64 list = item_through(heap, &window, roots, i);
        if (!window.size)
            break;
        if (list && v8_type(heap, list) == heap->layout->list_type &&
            v8_type(heap, v8_peek(heap, list, LIST_ITEMS) & ~(u64)WEAK_TAG) ==
                heap->layout->script_type)
            return roots + i * sizeof(u64);
    }
    return 0;
}

static void index_script(struct v8_owners *owners, struct v8_heap *heap, u64 script)
{
    const struct v8_layout *layout = heap->layout;
    u64 array = v8_peek(heap, script, SCRIPT_FUNCTIONS);
    u32 count = v8_integer(v8_peek(heap, array, ARRAY_LENGTH));
    struct heap_window items = {0}, functions = {0}, datas = {0};
    for (u32 i = 0; i < MIN(count, ITEMS_MAX) && may_go_on(heap); i++) {
        u64 shared = item_through(heap, &items, v8_field_address(array, ARRAY_ITEMS), i);
        u64 data =
            shared ? word_through(heap, &functions, v8_field_address(shared, SHARED_DATA)) : 0;
        if (!v8_is_pointer(data))
            continue;
        int type = v8_map_type(heap, word_through(heap, &datas, v8_field_address(data, 0)));
        if (type == layout->code_type || type == layout->interpreter_data_type)
            data = v8_shared_bytecode(heap, shared);
        else if (type != layout->bytecode_type)
            continue;
        map_set(&owners->by_bytecode, data, owners->functions.count);
        vec_push(&owners->functions, shared);
    }
}

static u64 look_up(const struct v8_owners *owners, struct v8_heap *heap, u64 bytecode)
{
    u32 index = map_get(&owners->by_bytecode, bytecode);
    u64 shared = index != NO_ID ? owners->functions.items[index] : 0;
    return v8_shared_bytecode(heap, shared) == bytecode ? shared : 0;
}

u64 v8_find_owner(struct v8_owners *owners, struct v8_heap *heap, u64 script_list, u64 bytecode)
{
    u64 owner = look_up(owners, heap, bytecode), now = clock_now();
    if (owner || !script_list || now + 10 * BURST < owners->next_search)
        return owner;
    u64 began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    map_clear(&owners->by_bytecode);
    owners->functions.count = 0;
    u64 list = remote_u64(heap->memory, script_list);
    u32 count = v8_integer(v8_peek(heap, list, LIST_LENGTH));
    struct heap_window items = {0};
    for (u32 i = MIN(count, ITEMS_MAX);
         i-- > 0 && map_get(&owners->by_bytecode, bytecode) == NO_ID && may_go_on(heap);) {
        u64 script = item_through(heap, &items, v8_field_address(list, LIST_ITEMS), i);
        if (script)
            index_script(owners, heap, script);
    }
    owners->next_search =
        MAX(owners->next_search, now) + 10 * (clock_read(CLOCK_THREAD_CPUTIME_ID) - began);
    return look_up(owners, heap, bytecode);
}

void v8_owners_deinit(struct v8_owners *owners)
{
    map_deinit(&owners->by_bytecode);
    vec_free(&owners->functions);
}
