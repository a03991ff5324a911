#include "runtimes/hotspot/methods.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <unistr.h>

enum {
    HAS_LINE_TABLE = 1, // among a ConstMethod's flags
    LINE_TABLE_MAX = 256 * KIB,
};

// The methods of a redefined class are freed without being counted as unloaded.
#define TRUSTED_FOR (10 * SECOND)

// ---- Names

// Class files write a character beyond 16 bits as two surrogates of three bytes each.
static void put_modified_utf8(struct buffer *out, const u8 *text, size_t size)
{
    for (const u8 *end = text + size; text < end; text++) {
        if (end - text < 6 || text[0] != 0xed || text[1] >> 4 != 0xa || text[3] != 0xed) {
            put_char(out, (char)*text);
            continue;
        }
        u32 code = 0x10000 + ((text[1] & 0xf) << 16 | (text[2] & 0x3f) << 10 |
                              (text[4] & 0xf) << 6 | (text[5] & 0x3f));
        out->size += u8_uctomb((u8 *)buffer_reserve(out, 4), code, 4);
        text += 5;
    }
}

// Fails for what cannot be a name, so that other memory is never taken for one.
static void put_symbol(struct hotspot *vm, struct buffer *out, u64 symbol)
{
    u8 text[LANGUAGE_NAME_MAX];
    size_t size = hotspot_fetch(&vm->layout, vm->memory, symbol, HS_SYMBOL_LENGTH);
    size = MIN(size, sizeof text);
    remote_read(vm->memory, symbol + vm->layout.of[HS_SYMBOL_BODY], text, size);
    if (!size || memchr(text, '\0', size))
        vm->memory->failed = true;
    else
        put_modified_utf8(out, text, size);
}

static void put_constant(struct hotspot *vm, struct buffer *out, u64 pool, u64 index)
{
    const struct hotspot_layout *layout = &vm->layout;
    if (index >= hotspot_fetch(layout, vm->memory, pool, HS_POOL_LENGTH))
        vm->memory->failed = true;
    put_symbol(vm, out,
               remote_u64(vm->memory, pool + layout->of[HS_POOL_BYTES] + index * sizeof(u64)));
}

// A class that the VM made has an address, and may have a serial number, that differ between runs:
// "App$$Lambda$14+0x00007f", "java/lang/invoke/LambdaForm$MH/1360875712".
static void drop_serial_numbers(struct buffer *class)
{
    char *text = buffer_string(class), *last = (char *)path_base(text), *found;
    if ((found = strstr(text, "$$Lambda")))
        class->size = found + strlen("$$Lambda") - text;
    else if ((found = strstr(last, "+0x")))
        class->size = found - text;
    else if (last > text && *last >= '0' && *last <= '9')
        class->size = last - 1 - text;
}

static void read_names(struct hotspot *vm, struct java_method *method, u64 pool, u64 name_index)
{
    const struct hotspot_layout *layout = &vm->layout;
    u64 class = hotspot_fetch(layout, vm->memory, pool, HS_POOL_HOLDER);
    struct buffer name = {0}, file = {0};
    put_symbol(vm, &name, hotspot_fetch(layout, vm->memory, class, HS_CLASS_NAME));
    drop_serial_numbers(&name);
    char *text = buffer_string(&name);
    u64 file_index = hotspot_has(layout, HS_POOL_SOURCE_FILE)
                         ? hotspot_fetch(layout, vm->memory, pool, HS_POOL_SOURCE_FILE)
                         : hotspot_fetch(layout, vm->memory, class, HS_CLASS_SOURCE_FILE);
    // Java's own stack traces leave these out as well. A method handle's intrinsic has a small pool
    // of its own, which lacks the file.
    bool is_intrinsic = file_index >= hotspot_fetch(layout, vm->memory, pool, HS_POOL_LENGTH);
    method->is_machinery =
        ends_with(text, "$$Lambda") ||
        (starts_with(text, "java/lang/invoke/") &&
         (is_intrinsic || strstr(text, "/LambdaForm$") || ends_with(text, "$Holder")));
    if (file_index && !method->is_machinery) {
        put_bytes(&file, text, path_base(text) - text);
        put_constant(vm, &file, pool, file_index);
        method->file = buffer_take(&file);
    }
    while ((text = strchr(text, '/')))
        *text = '.';
    put_char(&name, '.');
    put_constant(vm, &name, pool, name_index);
    method->name = buffer_take(&name);
}

// ---- Lines

static u32 get_signed(const struct hotspot *vm, struct bytes *table)
{
    u32 number = hotspot_get_number(vm, table);
    return number >> 1 ^ -(number & 1);
}

// Each entry is a byte of two small increments, or 0xff and two numbers. A zero ends them.
static void read_lines(struct hotspot *vm, struct java_method *method, u64 end)
{
    u64 start = method->bytecodes + method->bytecode_count, size = MIN(end - start, LINE_TABLE_MAX);
    autofree u8 *copy = xmalloc(size + 1);
    remote_read(vm->memory, start, copy, size);
    struct bytes table = bytes_of(copy, size);
    struct line_start next = method->entry;
    for (u8 byte; (byte = get_u8(&table));) {
        next.bytecode += byte == 0xff ? get_signed(vm, &table) : byte >> 3;
        next.line += byte == 0xff ? get_signed(vm, &table) : byte & 7;
        if (next.bytecode > method->bytecode_count || next.line > UINT16_MAX)
            bytes_fail(&table);
        vec_push(&method->lines, next);
    }
    vm->memory->failed |= table.overrun;
    if (method->lines.count)
        method->entry.line = method->lines.items[0].line;
}

// Compilers may list lines in any order.
static struct line_start *find_line(struct java_method *method, i64 bytecode)
{
    struct line_start *best = &method->entry;
    vec_each (each, &method->lines)
        if (each->bytecode <= bytecode && each->bytecode >= best->bytecode)
            best = each;
    return best;
}

u32 hotspot_method_frame(struct hotspot *vm, struct java_method *method, i64 bytecode, bool inlined)
{
    struct line_start *start = find_line(method, bytecode);
    u32 *frame = &start->frames[inlined];
    if (*frame == NO_ID)
        *frame = runtime_frame(vm->process,
                               &(struct language_frame){LANGUAGE_JAVA, method->name, method->file,
                                                        method->entry.line, start->line, inlined,
                                                        method->is_machinery});
    return *frame;
}

// ---- Methods

static void method_deinit(struct java_method *method)
{
    free(method->name);
    free(method->file);
    vec_free(&method->lines);
}

static bool read_method(struct hotspot *vm, struct java_method *method)
{
    const struct hotspot_layout *layout = &vm->layout;
    vm->memory->failed = false;
    u64 constant = hotspot_fetch(layout, vm->memory, method->address, HS_METHOD_CONST);
    u8 copy[HOTSPOT_STRUCT_MAX];
    struct bytes header = bytes_of(copy, layout->of[HS_CONST_BYTES]);
    if (vm->memory->failed || !remote_read(vm->memory, constant, copy, header.left))
        return false;
    u64 size = hotspot_field(layout, header, HS_CONST_WORDS) * sizeof(u64);
    method->bytecodes = constant + header.left;
    method->bytecode_count = hotspot_field(layout, header, HS_CONST_CODE_SIZE);
    if (size < header.left + method->bytecode_count)
        return false;
    read_names(vm, method, hotspot_field(layout, header, HS_CONST_POOL),
               hotspot_field(layout, header, HS_CONST_NAME));
    if (!vm->memory->failed && hotspot_field(layout, header, HS_CONST_FLAGS) & HAS_LINE_TABLE)
        read_lines(vm, method, constant + size);
    return !vm->memory->failed;
}

// An unloaded method stays readable until its memory is used again. So one is known to be alive
// only by a sample that was taken after the latest unloading.
static bool is_fresh(const struct hotspot *vm, const struct java_method *method)
{
    u64 slack = vm->unloads.counter ? TRUSTED_FOR : 0;
    return method->seen.last >= vm->sample_time ||
           (method->alive_at >= vm->unloads.changed &&
            (method->seen.last + slack >= vm->sample_time || vm->is_gone));
}

static bool is_same(const struct java_method *a, const struct java_method *b)
{
    return a->bytecodes == b->bytecodes && a->bytecode_count == b->bytecode_count &&
           a->entry.line == b->entry.line && streq(a->name, b->name);
}

struct java_method *hotspot_method(struct hotspot *vm, u64 address)
{
    u32 index = map_get(&vm->method_by_address, address);
    struct java_method *kept = index == NO_ID ? NULL : vm->methods.items[index];
    if (likely(kept && is_fresh(vm, kept)))
        return hotspot_was_there(vm, kept->seen) ? kept : NULL;

    u64 now = clock_now();
    struct java_method found = {address, .seen = {now, now}, .entry.frames = {NO_ID, NO_ID}};
    if (address % sizeof(u64) || !read_method(vm, &found)) {
        method_deinit(&found);
        return hotspot_check_gone(vm) && kept && is_fresh(vm, kept) ? kept : NULL;
    }
    hotspot_check_unloads(vm);
    if (kept && is_same(kept, &found)) {
        method_deinit(&found);
        // Between two unloadings, another class may have come and gone.
        kept->seen.first = kept->alive_at < vm->unloads.changed_before ? now : kept->seen.first;
        kept->seen.last = now;
    } else if (kept) {
        method_deinit(kept);
        *kept = found;
    } else {
        map_set(&vm->method_by_address, address, vm->methods.count);
        kept = *vec_push(&vm->methods, xmemdup(&found, sizeof found));
        vm->kept_bytes +=
            2 * (sizeof found + strlen(found.name)) + found.lines.capacity * sizeof found.entry;
    }
    kept->alive_at = vm->sample_time;
    return hotspot_was_there(vm, kept->seen) ? kept : NULL;
}

void hotspot_forget_methods(struct hotspot *vm)
{
    vec_each (method, &vm->methods) {
        method_deinit(*method);
        free(*method);
    }
    vec_free(&vm->methods);
    map_deinit(&vm->method_by_address);
}
