// The reader of V8 on a made-up heap: whole, changed after a sample, and damaged at random.
#include "runtimes/v8/frames.h"

#include "base/clock.h"

#include <setjmp.h>

#include <cmocka.h>

enum {
    HEAP = 0x10000000,
    HEAP_SIZE = 8 * KIB,
    STACK = 0x70000000,
    STACK_WORDS = 32,
    OPTIMISED_FP = STACK + 4 * 8,
    BASELINE_FP = STACK + 14 * 8,
    INTERPRETED_FP = STACK + 24 * 8,
    LATIN1_STRING = 8,
    PAIR_STRING = 9,
};

static const struct v8_layout layout = {
    .function_shared = 32,
    .shared_scope = 24,
    .shared_script = 40,
    .bytecode_positions = 24,
    .bytecode_data = 64,
    .code_data = 8,
    .code_positions = 16,
    .code_flags = 52,
    .code_size = 56,
    .deopt_literals = 3,
    .deopt_id = 6,
    .deopt_shared = 7,
    .deopt_inlinings = 8,
    .scope_starts_with_positions = true,
    .positions_have_two_flags = true,
    .regexp_kind = 4,
    .baseline_kind = 11,
    .entry_frame = 1,
    .construct_entry_frame = 2,
    .wasm_frame = 24,
    .shared_type = 288,
    .script_type = 166,
    .scope_type = 286,
    .debug_info_type = 153,
    .table_type = 196,
    .bytecode_type = 185,
    .interpreter_data_type = 187,
    .descriptors_type = 254,
    .list_type = 300,
    .code_type = 186,
    .stream_type = 192,
    .bytecode_sizes = {[4] = 2},
    .bytecode_count = 5,
};

static struct world {
    u64 heap[HEAP_SIZE / 8], stack[STACK_WORDS], pc;
    size_t used;
    u64 meta_map, script, optimised_stream, interpreted_closure;
    u64 closure_map, descriptors, roots;
} world;

// ---- What the reader calls

static struct interner frames;
static struct buffer seen;

u32 runtime_frame(struct runtime_process *process, const struct language_frame *frame)
{
    autofree char *text = xasprintf("%s %s:%u%s;", frame->function, frame->file ?: "", frame->line,
                                    frame->inlined ? " inlined" : "");
    return intern(&frames, text);
}

void runtime_add(struct runtime_walk *walk, u32 frame)
{
    put_text(&seen, interned(&frames, frame));
}

enum runtime_step runtime_step_to(struct runtime_walk *walk, u64 return_address, u64 sp, u64 fp)
{
    struct machine *machine = walk->machine;
    assert_true(sp >= machine->registers[machine->arch->sp] + !walk->interrupted);
    machine->pc = return_address;
    machine->registers[machine->arch->sp] = sp;
    machine->registers[machine->arch->fp] = fp;
    return STEP_TAKEN;
}

enum runtime_step runtime_cut(struct runtime_walk *walk, enum runtime_cut why)
{
    put_text(&seen, "cut");
    return STEP_CUT;
}

// ---- The heap

static u64 *words(u64 object)
{
    return &world.heap[(object - HEAP) / 8];
}

static u64 integer(i64 value)
{
    return (u64)value << 32;
}

static u64 allocate(u64 map, size_t size)
{
    u64 object = HEAP + world.used + 1;
    world.used += ALIGN_UP(size, 16);
    words(object)[0] = map;
    return object;
}

static u64 make(int type, size_t size)
{
    u64 map = allocate(world.meta_map, 16);
    words(map)[1] = integer(type);
    return allocate(map, size);
}

static u64 make_bytes(int type, const void *data, size_t size)
{
    u64 object = make(type, 16 + size);
    words(object)[1] = integer((i64)size);
    memcpy(words(object) + 2, data, size);
    return object;
}

static u64 make_array(size_t count, const u64 *items)
{
    u64 array = make_bytes(205, items, count * 8);
    words(array)[1] = integer((i64)count);
    return array;
}

static u64 make_string(const char *text)
{
    return make_bytes(LATIN1_STRING, text, strlen(text));
}

// A table with one entry, at the start of the code.
static u64 make_positions(u64 source, u64 call)
{
    autobuffer struct buffer table = {0};
    put_varint(&table, 1 << 2);
    put_varint(&table, ((source + 1) << 1 | call << 31) << 1);
    return make_bytes(layout.table_type, table.data, table.size);
}

static u64 make_function(const char *name, int position)
{
    u64 scope = make(layout.scope_type, 80), shared = make(layout.shared_type, 48);
    u64 bytecode = make(layout.bytecode_type, 72);
    words(scope)[1] = 7 << 12;
    words(scope)[4] = integer(position);
    words(scope)[6] = make_string(name);
    words(bytecode)[1] = integer(2);
    words(bytecode)[3] = make_positions(position, 0);
    words(bytecode)[8] = 4;
    words(shared)[1] = bytecode;
    words(shared)[3] = scope;
    words(shared)[5] = world.script;
    return shared;
}

static u64 make_closure(u64 shared)
{
    u64 closure = allocate(0, 48);
    words(closure)[4] = shared;
    words(closure)[0] = world.closure_map;
    return closure;
}

// Returns the stream, whose 256 bytes of instructions begin 31 bytes after that pointer.
static u64 make_code(int kind, u64 data, u64 table)
{
    u64 code = make(layout.code_type, 64), stream = make(layout.stream_type, 32 + 256);
    memcpy(words(code) + 1, (u64[]){data, table, 0, stream, stream + 31, integer(kind), 256}, 56);
    words(stream)[1] = code;
    return stream;
}

static void make_frame(u64 fp, u64 shared, u64 offset, u64 caller_fp, u64 return_address)
{
    u64 frame[] = {offset, words(shared)[1], 0, make_closure(shared), 1, caller_fp, return_address};
    memcpy(&world.stack[(fp - STACK) / 8 - (offset ? 5 : 2)], frame + (offset ? 0 : 3),
           offset ? 56 : 32);
}

// first() is interpreted, second() is baseline code, and third() has fourth() inlined.
static void make_world(void)
{
    world = (struct world){.meta_map = HEAP + 1};
    allocate(world.meta_map, 16);
    world.script = make(layout.script_type, 128);
    u64 scripts = make(layout.list_type, 32);
    memcpy(words(scripts) + 2, (u64[]){integer(1), world.script | 2}, 16);
    world.roots = allocate(scripts, 16) - 1;
    world.descriptors = make(layout.descriptors_type, 16);
    words(world.descriptors)[1] = 1;
    world.closure_map = allocate(world.meta_map, 48);
    memcpy(words(world.closure_map) + 4, (u64[]){world.script, world.descriptors}, 16);
    u64 source = make(PAIR_STRING, 32);
    memcpy(words(source) + 1, (u64[]){integer(9), make_string("a\nb\r"), make_string("\nc\nd\n")},
           24);
    words(world.script)[1] = source;
    words(world.script)[2] = make_string("file:///my%20app.mjs?secret");
    words(world.script)[8] = integer(77);
    u64 first = make_function("first", 0), second = make_function("s\xe9"
                                                                  "cond",
                                                                  2);
    u64 third = make_function("third", 5), fourth = make_function("fourth", 7);
    words(world.script)[11] = make_array(4, (u64[]){first | 2, second | 2, third | 2, fourth | 2});

    u64 inlinings = make_bytes(layout.table_type, (u64[]){(5 + 1) << 1, 0}, 16);
    u64 data = make_array(9, (u64[]){[3] = make_array(1, &fourth), [7] = third, [8] = inlinings});
    world.optimised_stream = make_code(13, data, make_positions(7, 1));
    u64 baseline = make_code(11, words(second)[1], make_bytes(layout.table_type, "\x11\x7f", 2));
    u64 interpreter = make_code(2, 0, 0);
    memcpy(words(interpreter) + 4, "\x4b\x8b\x0c\xd7\xff\xd1\x4c\x8b\x65\xe0", 10);

    world.pc = world.optimised_stream + 31 + 200;
    make_frame(OPTIMISED_FP, third, 0, BASELINE_FP, baseline + 31 + 40);
    make_frame(BASELINE_FP, second, 1, INTERPRETED_FP, interpreter + 31 + 6);
    make_frame(INTERPRETED_FP, first, integer(layout.bytecode_data - 1), 0, 0);
    world.interpreted_closure = world.stack[(INTERPRETED_FP - STACK) / 8 - 2];
}

// ---- Walking

static struct image compiled = {.jit = (struct jit *)&compiled}, program;
static struct mapping mapping = {(u64)HEAP, HEAP + HEAP_SIZE, .image = &compiled,
                                 .executable = true};
static struct space space = {{&mapping, 1, 1}};
static struct runtime_process process = {.space = &space, .image = &program};

static void start_reader(void)
{
    v8_process_destroy(process.state);
    process.memory = remote_of_bytes(HEAP, world.heap, HEAP_SIZE);
    process.state = v8_process_create(&layout, &process.memory);
}

static const char *walk_on(const char *machine_name, u64 lag)
{
    static u64 round;
    static const struct stack_parts no_more;
    const struct arch *arch = arch_by_name(machine_name, false);
    struct recorded_event event = {.attr = {.use_clockid = 1, .clockid = CLOCK_MONOTONIC}};
    struct sample sample = {.event = &event, .time = clock_now() - lag};
    struct machine machine = {.arch = arch,
                              .pc = world.pc,
                              .known = UINT64_MAX,
                              .address_mask = UINT64_MAX,
                              .stack = (u8 *)world.stack,
                              .stack_address = STACK,
                              .stack_size = sizeof world.stack,
                              .more = &no_more};
    machine.registers[13] = machine.registers[26] = world.roots;
    machine.registers[arch->sp] = STACK;
    machine.registers[arch->fp] = OPTIMISED_FP;
    struct runtime_walk walk = {&process, &sample, .round = ++round, .machine = &machine,
                                .interrupted = true};
    seen.size = 0;
    remote_renew(&process.memory);
    v8_begin(&walk);
    while ((walk.mapping = space_find(&space, machine.pc)) && v8_step(&walk) == STEP_TAKEN)
        walk.interrupted = false;
    return buffer_string(&seen);
}

static const char *walk(u64 lag)
{
    return walk_on("x86_64", lag);
}

static const char whole[] = "fourth /my app.mjs:4 inlined;third /my app.mjs:3;"
                            "sécond /my app.mjs:2;first /my app.mjs:1;";

static int set_up(void **state)
{
    make_world();
    start_reader();
    return 0;
}

static void test_each_tier_has_its_name_and_line(void **state)
{
    assert_string_equal(walk(0), whole);
    assert_string_equal(walk(0), whole);
}

static void test_a_closure_that_has_moved_is_not_believed(void **state)
{
    words(world.interpreted_closure)[4] = make_function("impostor", 0);
    assert_string_equal(walk(0), whole);
}

static void test_bytecode_of_no_known_function_ends_the_stack(void **state)
{
    words(world.interpreted_closure)[4] = make_function("impostor", 0);
    words(world.script)[11] = 0;
    assert_true(ends_with(walk(0), "mjs:2;cut"));
}

static void replace_optimised(u64 shared)
{
    u64 data = words(words(world.optimised_stream)[1])[1];
    words(data)[2 + layout.deopt_id] = integer(1);
    words(data)[2 + layout.deopt_shared] = shared;
}

static void test_code_in_the_place_of_other_code_is_read_anew(void **state)
{
    assert_string_equal(walk(0), whole);
    replace_optimised(make_function("newcomer", 0));
    assert_non_null(strstr(walk(0), "newcomer"));
}

static void test_after_a_collection_new_code_needs_its_closure(void **state)
{
    for (int is_confirmed = 0; is_confirmed < 2; is_confirmed++) {
        set_up(state);
        walk(0);
        u64 newcomer = make_function("newcomer", 0);
        replace_optimised(newcomer);
        words(world.descriptors)[1] += integer(1);
        if (is_confirmed)
            world.stack[(OPTIMISED_FP - STACK) / 8 - 2] = make_closure(newcomer);
        const char *found = walk(0);
        assert_true(is_confirmed ? strstr(found, "newcomer") != NULL : streq(found, "cut"));
    }
}

static void test_a_string_that_holds_itself_ends_the_stack(void **state)
{
    u64 loop = make(PAIR_STRING, 32);
    memcpy(words(loop) + 1, (u64[]){integer(9), loop, loop}, 24);
    words(world.script)[2] = loop;
    assert_string_equal(walk(0), "cut");
}

static u64 damaged(u64 word)
{
    switch (random() % 6) {
    case 0:
        return HEAP + 1 + random() % world.used / 16 * 16;
    case 1:
        return world.heap[random() % (world.used / 8)];
    case 2:
        return word ^ UINT64_C(1) << random() % 64;
    case 3:
        return integer(random() % 2 ? random() % 300 : -(random() % 3));
    case 4:
        return STACK + random() % STACK_WORDS * 8;
    default:
        return (u64)random() << 33 ^ random();
    }
}

static void test_damage_does_no_harm(void **state)
{
    const char *seconds = getenv("FUZZ_SECONDS");
    u64 end = seconds ? clock_now() + strtoul(seconds, NULL, 10) * SECOND : 0;
    srandom(end);
    int cut = 0, spared = 0;
    for (int run = 0; run < 3000 || clock_now() < end; run++) {
        set_up(state);
        for (int step = 0; step < 12; step++) {
            u64 *word = random() % 8 ? &world.heap[random() % (world.used / 8)]
                                     : &world.stack[random() % STACK_WORDS];
            *word = damaged(*word);
            if (random() % 16 == 0)
                world.pc = HEAP + random() % world.used;
            const char *found = walk_on(run % 4 ? "x86_64" : "aarch64", 0);
            cut += ends_with(found, "cut");
            spared += streq(found, whole);
        }
    }
    assert_true(cut > 1000 && spared > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_each_tier_has_its_name_and_line, set_up),
        cmocka_unit_test_setup(test_a_closure_that_has_moved_is_not_believed, set_up),
        cmocka_unit_test_setup(test_bytecode_of_no_known_function_ends_the_stack, set_up),
        cmocka_unit_test_setup(test_code_in_the_place_of_other_code_is_read_anew, set_up),
        cmocka_unit_test_setup(test_after_a_collection_new_code_needs_its_closure, set_up),
        cmocka_unit_test_setup(test_a_string_that_holds_itself_ends_the_stack, set_up),
        cmocka_unit_test(test_damage_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
