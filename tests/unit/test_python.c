// The scan of CPython's frames on made-up memory, whole and damaged.
#include "runtimes/python/layouts.h"
#include "runtimes/python/notes.h"

#include <setjmp.h>
#include <time.h>

#include <cmocka.h>

enum {
    BASE = 0x100000,
    DESCRIPTOR = 0x7000000,
    DEPTH = 5,
    PUBLISHED_SIZE = 1024,
};

struct fake {
    struct python_build build;
    u8 memory[16 * KIB];
    size_t used;
    u64 frames[DEPTH], codes[DEPTH]; // innermost first
    struct buffer seen;              // "name:line;" for each frame
};

static u64 allocate(struct fake *fake, size_t size)
{
    fake->used += ALIGN_UP(size, 16);
    assert_true(fake->used <= sizeof fake->memory);
    return BASE + fake->used - ALIGN_UP(size, 16);
}

static void poke(struct fake *fake, u64 address, u64 value, size_t size)
{
    memcpy(fake->memory + (address - BASE), &value, size);
}

static u64 make_string(struct fake *fake, const char *text)
{
    const struct python_target *target = &fake->build.target;
    u64 string = allocate(fake, 96);
    poke(fake, string + target->layout.string_length, strlen(text), 8);
    poke(fake, string + target->layout.string_state, 25 << target->string_kind_bit, 4);
    memcpy(fake->memory + (string - BASE) + target->layout.string_data, text, strlen(text));
    return string;
}

// Its first instruction is one line below its first line.
static u64 make_code(struct fake *fake, u64 type, int number)
{
    const struct python_target *target = &fake->build.target;
    const struct python_layout *layout = &target->layout;
    u64 code = allocate(fake, 256), lines = allocate(fake, 64);
    poke(fake, lines + layout->bytes_size, 2, 8);
    poke(fake, lines + layout->bytes_data,
         target->minor < 10    ? 0x0100
         : target->minor == 10 ? 0x0102
                               : 0x00d8,
         2);
    poke(fake, code, 1, 8);
    poke(fake, code + layout->object_type, type, 8);
    poke(fake, code + layout->code_name, make_string(fake, (char[]){(char)('a' + number), 0}), 8);
    poke(fake, code + layout->code_file, make_string(fake, "made.py"), 8);
    poke(fake, code + layout->code_lines, lines, 8);
    poke(fake, code + layout->code_first_line, 10 * (u64)(number + 1), 4);
    return code;
}

static void make_frames(struct fake *fake)
{
    struct python_target *target = &fake->build.target;
    const struct python_layout *layout = &target->layout;
    u64 type = target->code_type = allocate(fake, 64), previous = 0;
    poke(fake, type + 24, make_string(fake, "code") + layout->string_data, 8);
    if (target->minor >= 12) {
        previous = allocate(fake, 128);
        poke(fake, previous + layout->frame_entry, 3, 1);
    }
    for (int i = DEPTH - 1; i >= 0; previous = fake->frames[i--]) {
        u64 code = fake->codes[i] = make_code(fake, type, i);
        u64 frame = fake->frames[i] = allocate(fake, 128);
        poke(fake, frame + layout->frame_previous, previous, 8);
        poke(fake, frame + layout->frame_code, code, 8);
        if (target->minor >= 11)
            poke(fake, frame + layout->frame_position, code + layout->code_bytecode, 8);
        if (target->minor == 11)
            poke(fake, frame + layout->frame_entry, !previous, 1);
    }
}

// A thread with five frames, which comes second in its interpreter's list.
static struct fake *make_process(unsigned minor)
{
    struct fake *fake = xcalloc(1, sizeof *fake);
    struct python_target *target = &fake->build.target;
    const struct python_layout *layout = &target->layout;
    assert_int_equal(
        python_choose_layout(3 << 24 | MIN(minor, 12) << 16, (struct bytes){0}, &fake->build),
        PYTHON_READABLE);
    if (minor > 12) { // as a free-threaded build might publish it
        target->minor = minor;
        target->layout.call_previous = 0;
        target->layout.frame_copy = 64;
        target->layout.code_copies = 184;
    }
    make_frames(fake);
    u64 interpreter = allocate(fake, 128), other = allocate(fake, 256), own = allocate(fake, 256);
    u64 current = fake->frames[0];
    if (layout->call_previous) {
        current = allocate(fake, 32);
        poke(fake, current + layout->call_frame, fake->frames[0], 8);
    }
    target->runtime = allocate(fake, 64);
    poke(fake, target->runtime + layout->runtime_interpreters, interpreter, 8);
    poke(fake, interpreter + layout->interpreter_threads, other, 8);
    poke(fake, other + layout->thread_next, own, 8);
    poke(fake, own + layout->thread_id, DESCRIPTOR, 8);
    poke(fake, own + layout->thread_frame, current, 8);
    return fake;
}

static void destroy(struct fake *fake)
{
    buffer_free(&fake->seen);
    free(fake);
}

static u32 write_down(void *context, const struct language_frame *frame)
{
    put_format(context, "%s:%u;", frame->function, frame->line);
    return 0;
}

// `between` may change the memory or the notes before these are read.
static enum python_end scan(struct fake *fake, void (*between)(struct fake *, struct buffer *))
{
    autofree struct python_memo *memo = xcalloc(1, sizeof *memo);
    scoped(python_codes_deinit) struct python_codes codes = {0};
    struct remote_memory memory = remote_of_bytes(BASE, fake->memory, sizeof fake->memory);
    struct python_naming naming = {
        &codes, {&fake->build.target, &memory, memo, 1}, write_down, &fake->seen};
    autobuffer struct buffer notes = {0};
    python_scan_thread(&naming.remote, 1, DESCRIPTOR + 0x2e0, &notes);
    if (between) {
        for (int i = 0; i < 3; i++) { // until it has nothing to describe
            notes.size = 0;
            python_scan_thread(&naming.remote, 1, DESCRIPTOR + 0x2e0, &notes);
        }
        between(fake, &notes);
    }
    autovec python_frame_vec frames = {0};
    fake->seen.size = 0;
    enum python_end end = python_name_frames(&naming, bytes_of(notes.data, notes.size), &frames);
    assert_true(frames.count <= PYTHON_FRAMES_MAX);
    return end;
}

static const unsigned minors[] = {8, 9, 10, 11, 12, 14};
#define each_process(fake)                                         \
    for (size_t index_ = 0; index_ < ARRAY_SIZE(minors); index_++) \
        for (struct fake * (fake) = make_process(minors[index_]); fake; destroy(take(fake)))

static void test_a_sound_stack_is_whole(void **state)
{
    each_process(fake)
    {
        assert_int_equal(scan(fake, NULL), PYTHON_WHOLE);
        assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;c:31;d:41;e:51;");
    }
}

static void test_processes_that_run_the_same_code_share_its_names(void **state)
{
    struct fake *fake = make_process(11);
    autofree struct python_memo *memo = xcalloc(1, sizeof *memo);
    scoped(python_codes_deinit) struct python_codes codes = {0};
    struct remote_memory memory = remote_of_bytes(BASE, fake->memory, sizeof fake->memory);
    struct python_naming naming = {
        &codes, {&fake->build.target, &memory, memo, 1}, write_down, &fake->seen};
    autobuffer struct buffer notes = {0};
    python_scan_thread(&naming.remote, 1, DESCRIPTOR + 0x2e0, &notes);
    autovec python_frame_vec frames = {0};
    for (; naming.remote.pid < 20000; naming.remote.pid++, frames.count = 0) {
        assert_int_equal(python_name_frames(&naming, bytes_of(notes.data, notes.size), &frames),
                         PYTHON_WHOLE);
        assert_int_equal(frames.count, DEPTH);
    }
    assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;c:31;d:41;e:51;");
    assert_true(codes.size < KIB && codes.by_identity.count < 70000);
    destroy(fake);
}

static void test_damage_ends_the_stack_with_its_reason(void **state)
{
    each_process(fake)
    {
        const struct python_layout *layout = &fake->build.target.layout;
        poke(fake, fake->frames[3] + layout->frame_previous, fake->frames[1], 8);
        assert_int_equal(scan(fake, NULL), PYTHON_TORN);
        poke(fake, fake->frames[3] + layout->frame_previous, 0xdead0000, 8);
        assert_int_equal(scan(fake, NULL), PYTHON_UNREADABLE);
        assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;c:31;d:41;");
        poke(fake, fake->frames[2] + layout->frame_code, make_string(fake, "a value"), 8);
        assert_int_equal(scan(fake, NULL), PYTHON_TORN);
        assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;");
        poke(fake, fake->frames[1] + layout->frame_previous, 0, 8);
        if (fake->build.target.minor >= 11) // which mark the outermost frame
            assert_int_equal(scan(fake, NULL), PYTHON_TORN);
    }
}

static void leave_alone(struct fake *fake, struct buffer *notes)
{
}

static void replace_code(struct fake *fake, struct buffer *notes)
{
    poke(fake, fake->codes[2] + fake->build.target.layout.code_name, make_string(fake, "new"), 8);
}

static void free_code(struct fake *fake, struct buffer *notes)
{
    poke(fake, fake->codes[1], 0x7f0012345670, 8);
}

static void test_lost_names_are_read_again_unless_they_have_changed(void **state)
{
    each_process(fake)
    {
        assert_int_equal(scan(fake, leave_alone), PYTHON_WHOLE);
        assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;c:31;d:41;e:51;");
        assert_int_equal(scan(fake, replace_code), PYTHON_UNREADABLE);
        assert_string_equal(buffer_string(&fake->seen), "a:11;b:21;");
        assert_int_equal(scan(fake, free_code), PYTHON_UNREADABLE);
        assert_string_equal(buffer_string(&fake->seen), "a:11;");
    }
}

static void spoil(struct fake *fake, void *bytes, size_t size)
{
    for (long count = random() % 12; count >= 0; count--) {
        u64 choices[] = {0,
                         BASE + random() % fake->used / 8 * 8,
                         fake->frames[random() % DEPTH],
                         random() % 70000,
                         -(u64)(random() % 9),
                         (u64)random() << 33 ^ random()};
        memcpy((u8 *)bytes + random() % (size / 8) * 8, &choices[random() % ARRAY_SIZE(choices)],
               8);
    }
}

static void spoil_notes(struct fake *fake, struct buffer *notes)
{
    spoil(fake, notes->data, notes->size);
}

// $FUZZ_SECONDS makes it go on for longer, with another seed.
static void test_no_memory_does_harm(void **state)
{
    const char *seconds = getenv("FUZZ_SECONDS");
    srandom(seconds ? (unsigned)time(NULL) : 1);
    long rounds = seconds ? 2000 * strtol(seconds, NULL, 10) : 2000;
    unsigned ends[PYTHON_TOO_DEEP + 1] = {0};
    for (long round = 0; round < rounds; round++) {
        each_process(fake)
        {
            spoil(fake, fake->memory, fake->used);
            ends[scan(fake, round % 4 ? NULL : spoil_notes)]++;
        }
    }
    assert_true(ends[PYTHON_WHOLE] && ends[PYTHON_UNREADABLE] && ends[PYTHON_TORN]);
}

static void test_unknown_versions_are_named_and_refused(void **state)
{
    static const struct {
        u32 version;
        const char *name;
    } cases[] = {
        {0x02070000, "2.7"},
        {0x03070000, "3.7"},
        {0x031000f0, "3.16.0"},
        {0x040800f0, "4.8.0"},
        {0x030d01f0, "3.13.1"}, // whose table of offsets is nonsense
        {0x030c00b1, "3.12.0 (prerelease)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        u64 table[PUBLISHED_SIZE / 8] = {load_u64("xdebugpy"), cases[i].version};
        struct python_build build = {0};
        assert_int_equal(
            python_choose_layout(cases[i].version, bytes_of(table, sizeof table), &build),
            PYTHON_UNKNOWN);
        assert_string_equal(build.version, cases[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sound_stack_is_whole),
        cmocka_unit_test(test_processes_that_run_the_same_code_share_its_names),
        cmocka_unit_test(test_damage_ends_the_stack_with_its_reason),
        cmocka_unit_test(test_lost_names_are_read_again_unless_they_have_changed),
        cmocka_unit_test(test_no_memory_does_harm),
        cmocka_unit_test(test_unknown_versions_are_named_and_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
