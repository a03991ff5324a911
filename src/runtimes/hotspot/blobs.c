#include "runtimes/hotspot/blobs.h"

#include "base/clock.h"
#include "runtimes/hotspot/exits.h"
#include "runtimes/hotspot/methods.h"

#include <stdio.h>

enum {
    SEGMENT_SHIFT_MIN = 6, // no two blobs share 64 aligned bytes
    SEGMENT_FREE = 0xff,
    BLOB_SIZE_MAX = 64 * MIB,
    SITES_SIZE_MAX = 4 * MIB,
    INLINED_MAX = 256,   // methods at one site
    SCOPE_SIZE_MAX = 15, // of the three numbers that we read
};

// By the start of their names. Anything else is a stub.
static const struct {
    const char *prefix;
    enum blob_kind kind;
} kinds[] = {
    {"nmethod", BLOB_METHOD},
    {"native nmethod", BLOB_NATIVE},
    {"Interpreter", BLOB_INTERPRETER},
    {"I2C/C2I", BLOB_ADAPTER},
    {"vtable chunks", BLOB_DISPATCH},
    {"MethodHandles adapters", BLOB_DISPATCH},
    {"InlineCacheBuffer", BLOB_DISPATCH},
};

// ---- Finding

// A heap's map has a byte for each segment: how many to go back towards the first of its block.
static u64 block_in_heap(struct hotspot *vm, const struct code_heap *heap, u64 address)
{
    u8 map[KIB];
    u64 segment = (address - heap->start) >> heap->segment_shift, first = segment + 1;
    for (u64 nearest = segment - MIN(segment, (u64)BLOB_SIZE_MAX >> heap->segment_shift);
         segment >= nearest; segment -= map[segment - first]) {
        if (segment < first) {
            first = segment - MIN(segment, sizeof map - 1);
            if (!remote_read(vm->memory, heap->segment_map + first, map, segment + 1 - first))
                break;
        }
        u8 back = map[segment - first];
        if (back == 0)
            return heap->start + (segment << heap->segment_shift);
        if (back == SEGMENT_FREE || back > segment)
            break;
    }
    return 0;
}

static u64 blob_address(struct hotspot *vm, u64 address)
{
    vec_each (heap, &vm->heaps)
        if (address >= heap->start && address < heap->end) {
            u64 block = block_in_heap(vm, heap, address);
            return block ? block + vm->layout.of[HS_BLOCK_BYTES] : 0;
        }
    return 0;
}

// ---- Reading

struct blob_header {
    u8 copy[2 * HOTSPOT_STRUCT_MAX]; // of the heap's block, and so of the blob
    struct bytes blob;
};

// False if its block is free.
static bool read_header(struct hotspot *vm, u64 address, struct blob_header *header)
{
    const struct hotspot_layout *layout = &vm->layout;
    u64 before = layout->of[HS_BLOCK_BYTES];
    header->blob =
        bytes_of(header->copy, remote_read_some(vm->memory, address - before, header->copy,
                                                before + layout->of[HS_NMETHOD_BYTES]));
    return hotspot_field(layout, get_slice(&header->blob, before), HS_BLOCK_USED);
}

static struct blob_identity identify(const struct hotspot_layout *layout, struct bytes header,
                                     enum blob_kind kind)
{
    bool is_method = kind == BLOB_METHOD || kind == BLOB_NATIVE;
    return (struct blob_identity){
        hotspot_field(layout, header, HS_BLOB_NAME), hotspot_field(layout, header, HS_BLOB_SIZE),
        is_method ? hotspot_field(layout, header, HS_NMETHOD_METHOD) : 0,
        is_method ? hotspot_field(layout, header, HS_NMETHOD_COMPILE_ID) : 0};
}

// Looks whether a blob is still there. That of a process that has ended is taken to have been,
// unless classes were unloaded since it was last seen.
static bool is_still_there(struct hotspot *vm, struct blob *blob)
{
    u64 now = clock_now();
    struct blob_header header;
    if (!vm->is_gone && read_header(vm, blob->address, &header)) {
        struct blob_identity identity = identify(&vm->layout, header.blob, blob->kind);
        blob->is_freed = memcmp(&identity, &blob->identity, sizeof identity) != 0;
    } else if (hotspot_check_gone(vm)) {
        return !blob->identity.method || blob->seen.last >= vm->unloads.changed;
    } else {
        blob->is_freed = true;
    }
    if (!blob->is_freed)
        blob->seen.last = now;
    return !blob->is_freed;
}

static bool read_sites(struct hotspot *vm, struct blob *blob, u64 start, u64 end)
{
    const struct hotspot_layout *layout = &vm->layout;
    u64 size = end - start;
    if (size > SITES_SIZE_MAX)
        return false;
    autofree u8 *copy = xmalloc(size + 1);
    if (size && !remote_read(vm->memory, start, copy, size))
        return false;
    for (struct bytes rest = bytes_of(copy, size); rest.left;) {
        struct bytes entry = get_slice(&rest, layout->of[HS_PC_BYTES]);
        struct code_site site = {hotspot_field(layout, entry, HS_PC_OFFSET),
                                 hotspot_field(layout, entry, HS_PC_SCOPE), NO_ID};
        if (site.offset > blob->code_end - blob->code) // a sentinel
            continue;
        if (blob->sites.count && site.offset < vec_last(&blob->sites)->offset)
            return false;
        vec_push(&blob->sites, site);
    }
    return true;
}

// Until version 22 a method's tables follow its code. Later ones have moved them out, in two steps.
static bool read_tables(struct hotspot *vm, struct blob *blob, struct bytes header)
{
#define FIELD(key) hotspot_field(&vm->layout, header, key)
    u64 address = blob->address, pcs = FIELD(HS_NMETHOD_PCS_OFFSET);
    blob->original_pc = FIELD(HS_NMETHOD_ORIGINAL_PC);
    blob->body_end = address + FIELD(HS_NMETHOD_STUB_OFFSET);
    if (vm->layout.major <= 22) {
        blob->deopt_handlers[0] = FIELD(HS_NMETHOD_DEOPT_BEGIN);
        blob->deopt_handlers[1] = FIELD(HS_NMETHOD_DEOPT_MH_BEGIN);
        blob->scopes = FIELD(HS_NMETHOD_SCOPES_BEGIN);
        blob->metadata = address + FIELD(HS_NMETHOD_METADATA_OFFSET);
        return read_sites(vm, blob, address + pcs, address + FIELD(HS_NMETHOD_DEPENDENCIES_OFFSET));
    }
    u64 data = FIELD(HS_NMETHOD_IMMUTABLE_DATA);
    blob->deopt_handlers[0] = address + FIELD(HS_NMETHOD_DEOPT_OFFSET);
    blob->deopt_handlers[1] = address + FIELD(HS_NMETHOD_DEOPT_MH_OFFSET);
    blob->scopes = data + FIELD(HS_NMETHOD_SCOPES_OFFSET);
    blob->metadata = vm->layout.major <= 24
                         ? blob->code_end + FIELD(HS_NMETHOD_METADATA_OFFSET)
                         : FIELD(HS_BLOB_MUTABLE_DATA) + FIELD(HS_BLOB_RELOCATION_SIZE);
    return read_sites(vm, blob, data + pcs, blob->scopes);
#undef FIELD
}

static bool read_name(struct hotspot *vm, struct blob *blob, u64 address)
{
    char name[128], label[sizeof name + 2];
    if (!remote_cstring(vm->memory, address, name, sizeof name) || !*name)
        return false;
    for (const char *c = name; *c; c++)
        if (*c < ' ' || *c > '~')
            return false;
    blob->kind = BLOB_STUB;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (starts_with(name, kinds[i].prefix))
            blob->kind = kinds[i].kind;
    if (blob->kind == BLOB_METHOD || blob->kind == BLOB_NATIVE)
        return true;
    blob->is_safepoint = streq(name, "SafepointBlob");
    blob->is_upcall = starts_with(name, "upcall_stub");
    blob->is_stub_library = starts_with(name, "StubRoutines");
    snprintf(label, sizeof label, "[%s]", name);
    blob->frame = runtime_frame(
        vm->process, &(struct language_frame){LANGUAGE_JAVA, label, .is_machinery = true});
    return true;
}

static bool read_blob(struct hotspot *vm, struct blob *blob)
{
    const struct hotspot_layout *layout = &vm->layout;
    struct blob_header header;
    if (!read_header(vm, blob->address, &header) ||
        !read_name(vm, blob, hotspot_field(layout, header.blob, HS_BLOB_NAME)))
        return false;
    blob->identity = identify(layout, header.blob, blob->kind);
    blob->code = layout->major <= 22
                     ? hotspot_field(layout, header.blob, HS_BLOB_CODE_BEGIN)
                     : blob->address + hotspot_field(layout, header.blob, HS_BLOB_CODE_OFFSET);
    blob->code_end = blob->address + hotspot_field(layout, header.blob, HS_BLOB_DATA_OFFSET);
    blob->body = blob->code + hotspot_field(layout, header.blob, HS_BLOB_FRAME_COMPLETE);
    blob->body_end = blob->code_end;
    i32 words = (i32)hotspot_field(layout, header.blob, HS_BLOB_FRAME_WORDS);
    blob->frame_size = MAX(words, 0) * sizeof(u64);
    return blob->identity.size <= BLOB_SIZE_MAX && blob->code > blob->address &&
           blob->code <= blob->code_end &&
           (blob->kind != BLOB_METHOD || read_tables(vm, blob, header.blob));
}

// ---- Keeping

static void blob_destroy(struct blob *blob)
{
    vec_free(&blob->sites);
    vec_free(&blob->frames);
    vec_free(&blob->exits);
    map_deinit(&blob->exit_by_pc);
    free(blob);
}

static u32 add_blob(struct hotspot *vm, u64 address)
{
    u64 now = clock_now();
    struct blob *blob = xmalloc(sizeof *blob);
    *blob = (struct blob){address, .seen = {now, now}, .frame = NO_ID};
    if (!read_blob(vm, blob)) {
        blob_destroy(blob);
        return NO_ID;
    }
    hotspot_check_unloads(vm);
    vm->kept_bytes += 2 * sizeof *blob + blob->sites.capacity * sizeof(struct code_site);
    map_set(&vm->blob_by_address, address, vm->blobs.count);
    vec_push(&vm->blobs, blob);
    return vm->blobs.count - 1;
}

// The blob of that index, unless it has gone by now.
static struct blob *kept_blob(struct hotspot *vm, u32 index)
{
    struct blob *blob = index == NO_ID ? NULL : vm->blobs.items[index];
    return blob && (likely(blob->seen.last >= vm->sample_time) ||
                    (!blob->is_freed && is_still_there(vm, blob)))
               ? blob
               : NULL;
}

// Without the process, only a search can tell which of the blobs holds a new address.
static u32 search_kept(const struct hotspot *vm, u64 address)
{
    for (size_t i = vm->blobs.count; i--;)
        if (address >= vm->blobs.items[i]->code && address < vm->blobs.items[i]->code_end)
            return i;
    return NO_ID;
}

static struct blob *find_blob(struct hotspot *vm, u64 address)
{
    u64 start = vm->is_gone ? 0 : blob_address(vm, address);
    u32 index = start                    ? map_get(&vm->blob_by_address, start)
                : hotspot_check_gone(vm) ? search_kept(vm, address)
                                         : NO_ID;
    struct blob *blob = kept_blob(vm, index);
    if (!blob && start)
        blob = kept_blob(vm, index = add_blob(vm, start));
    if (blob) {
        map_set(&vm->blob_by_segment, address >> SEGMENT_SHIFT_MIN, index);
        vm->kept_bytes += 4 * sizeof(struct map_slot);
    }
    return blob;
}

struct blob *hotspot_blob(struct hotspot *vm, u64 address)
{
    struct blob *blob = kept_blob(vm, map_get(&vm->blob_by_segment, address >> SEGMENT_SHIFT_MIN))
                            ?: find_blob(vm, address);
    return blob && address >= blob->code && address < blob->code_end &&
                   (!blob->identity.method || hotspot_was_there(vm, blob->seen))
               ? blob
               : NULL;
}

void hotspot_forget_blobs(struct hotspot *vm)
{
    vec_each (blob, &vm->blobs)
        blob_destroy(*blob);
    vec_free(&vm->blobs);
    map_deinit(&vm->blob_by_segment);
    map_deinit(&vm->blob_by_address);
}

// ---- Sites

struct code_site *blob_site_at(const struct blob *blob, u64 pc)
{
    size_t count = vec_upper_bound(&blob->sites, offset, pc - blob->code);
    struct code_site *site = count ? &blob->sites.items[count - 1] : NULL;
    return site && site->offset == pc - blob->code ? site : NULL;
}

// A site describes the instructions that lead up to it.
struct code_site *blob_site_near(const struct blob *blob, u64 pc)
{
    size_t count = vec_upper_bound(&blob->sites, offset, pc - blob->code);
    return pc >= blob->body && pc < blob->body_end && count < blob->sites.count
               ? &blob->sites.items[count]
               : NULL;
}

// A scope starts with the offset of its caller's, which comes before it, the number of its method
// among the blob's metadata, and its bytecode's index plus one.
static bool read_scopes(struct hotspot *vm, struct blob *blob, u32 scope)
{
    for (int depth = 0; depth < INLINED_MAX; depth++) {
        u8 copy[SCOPE_SIZE_MAX];
        struct bytes stream =
            bytes_of(copy, remote_read_some(vm->memory, blob->scopes + scope, copy, sizeof copy));
        u32 caller = hotspot_get_number(vm, &stream);
        u64 number = hotspot_get_number(vm, &stream);
        i64 bytecode = (i64)hotspot_get_number(vm, &stream) - 1;
        if (stream.overrun || !number || caller >= scope)
            return false;
        u64 address = remote_u64(vm->memory, blob->metadata + (number - 1) * sizeof(u64));
        struct java_method *method = hotspot_method(vm, address);
        if (!method || bytecode > method->bytecode_count)
            return false;
        vec_push(&blob->frames, hotspot_method_frame(vm, method, bytecode, caller));
        if (!(scope = caller))
            return address == blob->identity.method;
    }
    return false;
}

const u32 *blob_frames(struct hotspot *vm, struct blob *blob, struct code_site *site)
{
    if (likely(site && site->first_frame != NO_ID))
        return &blob->frames.items[site->first_frame];
    size_t first = blob->frames.count;
    if (site && site->scope) {
        if (!read_scopes(vm, blob, site->scope) || !is_still_there(vm, blob)) {
            blob->frames.count = first;
            hotspot_check_gone(vm);
            return NULL;
        }
        vec_push(&blob->frames, NO_ID);
        vm->kept_bytes += 2 * (blob->frames.count - first) * sizeof(u32);
        return &blob->frames.items[site->first_frame = first];
    }
    if (blob->frame == NO_ID) {
        struct java_method *method = hotspot_method(vm, blob->identity.method);
        if (!method)
            return NULL;
        blob->frame = hotspot_method_frame(vm, method, BYTECODE_NONE, false);
    }
    vec_push(&blob->frames, blob->frame);
    vec_push(&blob->frames, NO_ID);
    return &blob->frames.items[blob->frames.count = first];
}
