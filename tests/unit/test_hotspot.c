// The HotSpot reader on a made-up VM: first whole, and then damaged at random.
#include "base/clock.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/runtimes.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

enum {
    BASE = 0x10000,
    STACK = 0x70000,
    SEGMENT = 64,
    BLOCK = 8,  // before each blob
    CODE = 248, // from a blob's start
    BLOB = 5 * SEGMENT,
    NATIVE_CALLER = 0x4242,
};

// As version 25 has them.
static const struct {
    const char *type, *fields;
} types[] = {
    {"GrowableArrayBase", "_len 0"},
    {"GrowableArray<int>", "_data 8"},
    {"CodeHeap", "_memory 0 _segmap 32 _log2_segment_size 64"},
    {"VirtualSpace", "_high_boundary 8 _low 16"},
    {"HeapBlock::Header", "_used 4"},
    {"HeapBlock", "size 8"},
    {"CodeBlob", "_name 8 _mutable_data 16 _size 24 _relocation_size 28 _code_offset 36 "
                 "_data_offset 40 _frame_size 44 _frame_complete_offset 54"},
    {"nmethod", "size 224 _method 80 _immutable_data 96 _stub_offset 168 _deopt_handler_offset 176 "
                "_deopt_mh_handler_offset 180 _scopes_pcs_offset 196 _scopes_data_offset 200 "
                "_orig_pc_offset 208 _compile_id 212"},
    {"PcDesc", "size 16 _pc_offset 0 _scope_decode_offset 4"},
    {"Method", "_constMethod 8"},
    {"ConstMethod", "size 56 _constants 8 _constMethod_size 24 _flags._flags 28 _code_size 34 "
                    "_name_index 36"},
    {"ConstantPool", "size 72 _pool_holder 24 _source_file_name_index 54 _length 60"},
    {"Klass", "_name 24"},
    {"Symbol", "_length 4 _body 6"},
    {"StubQueue", "_stub_buffer 8 _queue_end 28"},
    {"InterpreterCodelet", "_description 0 _size 8"},
    {"PerfDataPrologue", "entry_offset 24"},
    {"PerfDataEntry", "entry_length 0 name_offset 4 data_offset 16"},
};

static struct made_up {
    u8 memory[16 * KIB];
    u64 stack[32];
    size_t used, tables_start;
    u64 fields, field_count, sizes, size_count, exports;
    u64 version, unloads, compiled, compiled_method, pc;
} vm;

static u64 allocate(size_t size)
{
    vm.used += ALIGN_UP(size, 8);
    assert_true(vm.used <= sizeof vm.memory);
    return BASE + vm.used - ALIGN_UP(size, 8);
}

static void poke(u64 address, u64 value, size_t width)
{
    memcpy(vm.memory + (address - BASE), &value, width);
}

static u64 bytes(const void *data, size_t size)
{
    u64 address = allocate(size);
    memcpy(vm.memory + (address - BASE), data, size);
    return address;
}

#define WORDS(...) bytes((const u64[]){__VA_ARGS__}, sizeof((const u64[]){__VA_ARGS__}))

static u64 text(const char *string)
{
    return bytes(string, strlen(string) + 1);
}

static u64 symbol(const char *name)
{
    u64 address = allocate(6 + strlen(name));
    poke(address + 4, strlen(name), 2);
    memcpy(vm.memory + (address + 6 - BASE), name, strlen(name));
    return address;
}

// Of 8 bytecodes: the first 4 are on `line`, and the rest on the next.
static u64 method(const char *class, const char *name, u8 line, u64 *bytecodes)
{
    u64 holder = WORDS(0, 0, 0, symbol(class)),
        pool = WORDS(0, 0, 0, holder, 0, 0, UINT64_C(2) << 48, UINT64_C(3) << 32, 0, 0,
                     symbol(name), symbol("Shop.java")),
        constant = WORDS(0, pool, 0, 9 | UINT64_C(1) << 32, 8 << 16 | UINT64_C(1) << 32, 0, 0, 0,
                         0xff | 1 << 8 | (2 * line + 1) << 16 | (4 << 3 | 1) << 24);
    *bytecodes = constant + 56;
    return WORDS(0, constant);
}

static u64 blob(u64 heap, u64 map, size_t index, const char *name)
{
    u64 address = heap + index * BLOB + BLOCK;
    for (size_t segment = 0; segment < BLOB / SEGMENT; segment++)
        poke(map + index * BLOB / SEGMENT + segment, segment, 1);
    poke(address - 4, true, 1);
    poke(address + 8, text(name), 8);
    poke(address + 24, BLOB - BLOCK, 4);
    poke(address + 36, CODE, 4);
    poke(address + 40, BLOB - BLOCK, 4);
    return address;
}

static void add_field(const char *type, const char *field, bool is_static, u64 value)
{
    const u64 entry[] = {text(type), text(field), is_static, value};
    memcpy(vm.memory + (vm.fields - BASE) + vm.field_count++ * sizeof entry, entry, sizeof entry);
}

static void add_tables(void)
{
    vm.tables_start = vm.used;
    vm.fields = allocate(80 * 4 * sizeof(u64));
    vm.sizes = allocate(8 * 2 * sizeof(u64));
    vm.exports = WORDS(vm.fields, vm.sizes, 0, 8, 16, 24, 32);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        scoped(string_vec_free) string_vec words = {0};
        string_vec_split(&words, types[i].fields, " ");
        for (char **word = words.items; word < words.items + words.count; word += 2) {
            u64 value = strtoul(word[1], NULL, 10);
            if (!streq(*word, "size")) {
                add_field(types[i].type, *word, false, value);
                continue;
            }
            poke(vm.sizes + 16 * vm.size_count, text(types[i].type), 8);
            poke(vm.sizes + 16 * vm.size_count++ + 8, value, 8);
        }
    }
}

static u64 find_export(const struct runtime_process *process, const char *name)
{
    static const struct {
        const char *ending;
        int word;
    } exports[] = {
        {"Structs", 0},
        {"Types", 1},
        {"TypeNameOffset", 2},
        {"StringOffset", 2},
        {"FieldNameOffset", 3},
        {"SizeOffset", 3},
        {"IsStaticOffset", 4},
        {"TypeEntryArrayStride", 4},
        {"OffsetOffset", 5},
        {"AddressOffset", 5},
        {"StructEntryArrayStride", 6},
    };
    for (size_t i = 0; i < ARRAY_SIZE(exports); i++)
        if (ends_with(name, exports[i].ending))
            return vm.exports + exports[i].word * sizeof(u64);
    return 0;
}

// C has called main(), which is interpreted. That has called a compiled pay(), in which add𝒳() is
// inlined, and that has called itself and been interrupted.
static void make_vm(void)
{
    vm = (struct made_up){0};
    u64 heap = allocate(3 * BLOB), map = allocate(3 * BLOB / SEGMENT), bytecodes;
    u64 call_stub = blob(heap, map, 0, "StubRoutines") + CODE + 8,
        interpreter = blob(heap, map, 1, "Interpreter") + CODE;
    poke(interpreter, text("method entry point"), 8);
    poke(interpreter + 8, 32, 4);

    vm.compiled = blob(heap, map, 2, "nmethod");
    vm.compiled_method = method("shop/Till", "pay", 20, &bytecodes);
    u64 inlined = method("shop/Sum+0x0007", "add\xed\xa0\xb5\xed\xb2\xb3", 30, &bytecodes),
        tables = WORDS(16 | UINT64_C(4) << 32, 0, 0x2030206020100);
    poke(vm.compiled + 16, WORDS(vm.compiled_method, inlined), 8);
    poke(vm.compiled + 44, 4, 4);
    poke(vm.compiled + 80, vm.compiled_method, 8);
    poke(vm.compiled + 96, tables, 8);
    poke(vm.compiled + 168, BLOB - BLOCK, 4);
    poke(vm.compiled + 200, 16, 4);
    vm.pc = vm.compiled + CODE + 8;
    // A call that does nothing, on either machine.
    poke(vm.pc, arch_native()->has_link_register ? 0x94000001d503201f : 0xe8909090, 8);

    u64 *stack = vm.stack;
    stack[3] = vm.pc + 8;
    stack[6] = STACK + 20 * sizeof(u64);
    stack[7] = interpreter + 40;
    stack[17] = method("shop/Main", "main", 10, &bytecodes);
    stack[11] = stack[12] = bytecodes + 5;
    stack[19] = STACK + 22 * sizeof(u64);
    stack[20] = STACK + 28 * sizeof(u64);
    stack[21] = call_stub;
    stack[29] = NATIVE_CALLER;

    u64 counters = WORDS(0, 0, 0, 32, 64 | UINT64_C(32) << 32, 0, 24, 0);
    vm.unloads = counters + 56;
    text("java.cls.unloadedClasses");
    u64 heaps = WORDS(1, WORDS(WORDS(0, heap + 3 * BLOB, heap, 0, 0, 0, map, 0, 6))),
        queue = WORDS(0, interpreter, 0, UINT64_C(32) << 32),
        statics = WORDS(25, text("25.0.1+8"), queue, call_stub, heaps, heap, heap + 3 * BLOB,
                        counters, counters + 96);
    vm.version = statics;
    add_tables();
    static const char *const names[][2] = {
        {"Abstract_VM_Version", "_vm_major_version"},
        {"Abstract_VM_Version", "_s_vm_release"},
        {"AbstractInterpreter", "_code"},
        {"StubRoutines", "_call_stub_return_address"},
        {"CodeCache", "_heaps"},
        {"CodeCache", "_low_bound"},
        {"CodeCache", "_high_bound"},
        {"PerfMemory", "_start"},
        {"PerfMemory", "_top"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        add_field(names[i][0], names[i][1], true, statics + i * sizeof(u64));
}

// ---- Walking it

struct session {
    struct language_table table;
    struct runtimes runtimes;
    struct space space;
    struct runtime_process process;
    struct runtime_walk walk;
};

static enum attach_result session_init(struct session *session)
{
    *session = (struct session){.runtimes.table = &session->table};
    session->process = (struct runtime_process){&hotspot_reader,
                                                .arch = arch_native(),
                                                .memory = remote_of_bytes(BASE, vm.memory, vm.used),
                                                .space = &session->space,
                                                .made_up_symbol = find_export,
                                                .all = &session->runtimes};
    remote_renew(&session->process.memory);
    return hotspot_reader.attach(&session->process);
}

static void session_deinit(struct session *session)
{
    hotspot_reader.detach(&session->process);
    language_table_deinit(&session->table);
    vec_free(&session->walk.natives);
    vec_free(&session->walk.placed);
}

// Returns the address at which the walk left Java, or 0 if it was cut.
static u64 walk_from(struct session *session, u64 pc, u64 time)
{
    const struct arch *arch = arch_native();
    static const struct stack_parts none;
    struct machine machine = {.arch = arch,
                              .pc = pc,
                              .known = UINT64_MAX,
                              .address_mask = UINT64_MAX,
                              .stack = (const u8 *)vm.stack,
                              .stack_address = STACK,
                              .stack_size = sizeof vm.stack,
                              .more = &none};
    machine.registers[arch->sp] = STACK;
    struct runtime_walk *walk = &session->walk;
    walk->process = &session->process;
    walk->sample = &(struct sample){.time = time};
    walk->machine = &machine;
    walk->natives.count = walk->placed.count = 0;
    walk->end = WALK_WHOLE;
    remote_renew(&session->process.memory);
    hotspot_reader.begin(walk);
    for (walk->interrupted = true;; walk->interrupted = false) {
        u64 sp = machine.registers[arch->sp];
        vec_push(&walk->natives, (struct native_frame){machine.pc, sp});
        enum runtime_step step = hotspot_reader.step(walk);
        if (step != STEP_TAKEN)
            return step == STEP_NATIVE ? machine.pc : 0;
        assert_true(machine.registers[arch->sp] >= sp + !walk->interrupted);
        assert_true(walk->natives.count < 100);
    }
}

static bool has_frame(struct session *session, size_t index, const char *function, u32 first_line,
                      u32 line, bool inlined)
{
    struct language_frame frame = {LANGUAGE_JAVA, function, "shop/Shop.java",
                                   first_line,    line,     inlined};
    return index < session->walk.placed.count &&
           session->walk.placed.items[index].frame == runtime_frame(&session->process, &frame);
}

static void test_a_stack_has_every_method_and_line(void **state)
{
    make_vm();
    scoped(session_deinit) struct session session;
    assert_int_equal(session_init(&session), ATTACHED);
    assert_string_equal(session.process.version, "25.0.1");
    assert_int_equal(walk_from(&session, vm.pc, clock_now()), NATIVE_CALLER);
    for (size_t i = 0; i < 4; i += 2) {
        assert_true(has_frame(&session, i, "shop.Sum.add𝒳", 30, 30, true));
        assert_true(has_frame(&session, i + 1, "shop.Till.pay", 20, 21, false));
    }
    assert_true(has_frame(&session, 4, "shop.Main.main", 10, 11, false));
}

static void test_a_newer_version_is_not_guessed_at(void **state)
{
    make_vm();
    poke(vm.version, 26, 4);
    scoped(session_deinit) struct session session;
    assert_int_equal(session_init(&session), ATTACH_UNSUPPORTED);
}

static void test_code_that_may_be_newer_than_the_sample_is_not_named(void **state)
{
    make_vm();
    scoped(session_deinit) struct session session;
    assert_int_equal(session_init(&session), ATTACHED);
    assert_int_equal(walk_from(&session, vm.pc, clock_now()), NATIVE_CALLER);

    u64 before = clock_now();
    poke(vm.unloads, 1, 8);
    poke(vm.compiled + 212, 2, 4); // another compilation
    assert_int_equal(walk_from(&session, vm.pc, before), 0);
    assert_int_equal(session.walk.placed.count, 1); // the label
    assert_int_equal(walk_from(&session, vm.pc, clock_now()), NATIVE_CALLER);
}

static u64 below(u64 *seed, u64 limit)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 33) % limit;
}

// Writes a byte, a pointer to somewhere else, or an extreme number.
static void damage(u64 *seed, size_t memory_size)
{
    bool in_stack = below(seed, 4) == 0;
    size_t at = below(seed, in_stack ? sizeof vm.stack : memory_size);
    u8 *start = in_stack ? (u8 *)vm.stack : vm.memory;
    const u64 words[] = {BASE + below(seed, vm.tables_start), BASE + below(seed, 3 * BLOB),
                         STACK + 8 * below(seed, 40), below(seed, 3) - 1, INT32_MAX};
    if (below(seed, 2))
        start[at] = below(seed, 256);
    else
        memcpy(start + at / 8 * 8, &words[below(seed, ARRAY_SIZE(words))], sizeof(u64));
}

// $FUZZ_SECONDS makes it go on for longer.
static void test_damaged_memory_does_no_harm(void **state)
{
    const char *seconds = getenv("FUZZ_SECONDS");
    u64 seed = 1, end = clock_now() + (seconds ? strtoul(seconds, NULL, 10) * SECOND : 0);
    size_t whole = 0, cut = 0;
    for (int turn = 0; turn < 3000 || clock_now() < end; turn++) {
        make_vm();
        for (int i = 0; i < turn % 4; i++)
            damage(&seed, vm.used);
        scoped(session_deinit) struct session session;
        if (session_init(&session) != ATTACHED)
            continue;
        for (int sample = 0; sample < 16; sample++) {
            damage(&seed, vm.tables_start);
            u64 pc = below(&seed, 2) ? vm.pc : BASE + below(&seed, 3 * BLOB);
            u64 left_at = walk_from(&session, pc, clock_now());
            whole += left_at == NATIVE_CALLER;
            cut += !left_at;
        }
    }
    assert_true(whole > 3000 && cut > 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_has_every_method_and_line),
        cmocka_unit_test(test_a_newer_version_is_not_guessed_at),
        cmocka_unit_test(test_code_that_may_be_newer_than_the_sample_is_not_named),
        cmocka_unit_test(test_damaged_memory_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
