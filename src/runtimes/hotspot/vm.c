#include "runtimes/hotspot/vm.h"

#include "base/clock.h"

#include <elf.h>
#include <errno.h>

enum {
    HEAPS_MAX = 8, // there are one or three
    COUNTERS_MAX = 2 * MIB,
};

// No sample is walked this late, so an older one is by another clock.
#define LAG_MAX (10 * SECOND)
#define LAG_ASSUMED (100 * MILLISECOND)
// Classes are not unloaded, replaced and unloaded again this quickly.
#define ONE_UNLOADING (100 * MILLISECOND)

bool hotspot_find_code(struct hotspot *vm)
{
    const struct hotspot_layout *layout = &vm->layout;
    struct remote_memory *memory = vm->memory;
    memory->failed = false;
    vm->code_start = hotspot_fetch(layout, memory, 0, HS_THE_CODE_LOW);
    vm->code_end = hotspot_fetch(layout, memory, 0, HS_THE_CODE_HIGH);
    vm->call_stub_return = hotspot_fetch(layout, memory, 0, HS_THE_CALL_STUB_RETURN);
    u64 array = hotspot_fetch(layout, memory, 0, HS_THE_CODE_HEAPS),
        count = hotspot_fetch(layout, memory, array, HS_ARRAY_LENGTH),
        pointers = hotspot_fetch(layout, memory, array, HS_ARRAY_DATA);
    for (u64 i = 0; i < MIN(count, HEAPS_MAX); i++) {
        u64 heap = remote_u64(memory, pointers + i * sizeof(u64)),
            space = heap + layout->of[HS_HEAP_MEMORY], map = heap + layout->of[HS_HEAP_SEGMENT_MAP];
        u32 shift = hotspot_fetch(layout, memory, heap, HS_HEAP_SEGMENT_SHIFT);
        if (shift < 6 || shift > 16)
            return false;
        vec_push(&vm->heaps,
                 (struct code_heap){hotspot_fetch(layout, memory, space, HS_SPACE_LOW),
                                    hotspot_fetch(layout, memory, space, HS_SPACE_LIMIT),
                                    hotspot_fetch(layout, memory, map, HS_SPACE_LOW), shift});
    }
    return !memory->failed && count && hotspot_has_code_at(vm, vm->call_stub_return);
}

bool hotspot_check_gone(struct hotspot *vm)
{
    return vm->is_gone |= vm->memory->error == ESRCH;
}

// Looks through the counters that jstat shows, which are added one by one as the VM starts.
static void find_unload_counter(struct hotspot *vm)
{
    const struct hotspot_layout *layout = &vm->layout;
    u64 start = hotspot_fetch(layout, vm->memory, 0, HS_THE_COUNTERS_START),
        size = hotspot_fetch(layout, vm->memory, 0, HS_THE_COUNTERS_TOP) - start;
    if (size == vm->unloads.searched || size > COUNTERS_MAX)
        return;
    vm->unloads.searched = size;
    autofree u8 *copy = xmalloc(size + 1);
    struct bytes rest = bytes_of(copy, remote_read_some(vm->memory, start, copy, size));
    for (u64 skip = hotspot_field(layout, rest, HS_COUNTERS_FIRST); skip && get_bytes(&rest, skip);
         skip = hotspot_field(layout, rest, HS_COUNTER_LENGTH)) {
        struct bytes name = rest;
        get_bytes(&name, hotspot_field(layout, rest, HS_COUNTER_NAME));
        if (streq(get_cstring(&name), "java.cls.unloadedClasses")) {
            vm->unloads.counter =
                start + (rest.at - copy) + hotspot_field(layout, rest, HS_COUNTER_DATA);
            vm->unloads.count = remote_u64(vm->memory, vm->unloads.counter);
            // When those were unloaded is not known, so samples that have waited long are in doubt.
            if (vm->unloads.count)
                vm->unloads.changed = vm->unloads.changed_before = clock_now() - ONE_UNLOADING;
            return;
        }
    }
}

void hotspot_check_unloads(struct hotspot *vm)
{
    struct unloads *unloads = &vm->unloads;
    u64 now = clock_now(), count;
    if (unloads->counter &&
        remote_read_some(vm->memory, unloads->counter, &count, sizeof count) == sizeof count &&
        count != unloads->count) {
        u64 noticed = clock_now();
        unloads->changed_before =
            noticed - unloads->checked < ONE_UNLOADING ? unloads->changed : noticed;
        unloads->changed = noticed;
        unloads->count = count;
    }
    unloads->checked = now;
}

void hotspot_begin_sample(struct hotspot *vm, u64 time)
{
    u64 now = clock_now();
    vm->sample_time = now - time < LAG_MAX ? time : now - LAG_ASSUMED;
    if (vm->unloads.checked >= vm->sample_time || vm->is_gone)
        return;
    if (!vm->unloads.counter)
        find_unload_counter(vm);
    hotspot_check_unloads(vm);
}

u8 hotspot_caller_sp_register(const struct hotspot *vm)
{
    return vm->process->arch->elf_machine == EM_AARCH64 && vm->layout.major >= 20 ? 19 : 13;
}

// Up to five bytes, each worth 64 times the one before, of which one below 192 is the last. From
// version 20 each is stored plus one, so that none is zero.
u32 hotspot_get_number(const struct hotspot *vm, struct bytes *stream)
{
    u32 number = 0, excess = vm->layout.major >= 20;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        u32 byte = get_u8(stream);
        number += (byte - excess) << shift;
        if (byte < 192)
            break;
    }
    return number;
}
