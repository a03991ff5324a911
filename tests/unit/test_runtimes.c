// What the readers of runtimes share: the target's memory, and the table of their frames.
#include "runtimes/runtimes.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    BASE = 0x1000
};

static void test_a_loop_of_pointers_uses_up_the_budget(void **unused)
{
    const u64 words[] = {BASE + sizeof(u64), BASE};
    struct remote_memory memory = remote_of_bytes(BASE, words, sizeof words);
    size_t steps = 0;
    for (u64 at = BASE; at; at = remote_u64(&memory, at))
        steps++;
    assert_int_equal(steps, REMOTE_READS_MAX + 1);
    assert_true(memory.failed);
    remote_renew(&memory);
    assert_int_equal(remote_u64(&memory, BASE), words[0]);
    assert_false(memory.failed);
}

static void test_a_read_stops_where_a_process_has_no_memory(void **unused)
{
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
    memcpy(pages + page - 6, (char[]){'a', 'b', 0, 'c', 'd', 'e'}, 6);
    struct remote_memory memory = remote_of_process(getpid());
    u64 end = (uintptr_t)pages + page;
    char text[64];
    assert_true(remote_cstring(&memory, end - 6, text, sizeof text));
    assert_string_equal(text, "ab");
    assert_false(remote_cstring(&memory, end - 3, text, sizeof text));
    assert_int_equal(remote_u64(&memory, end - 3), 0);
    assert_int_equal(remote_u64(&memory, UINT64_MAX - 3), 0);
    assert_int_equal(memory.error, EFAULT);
    munmap(pages, 2 * page);
}

struct world {
    struct images images;
    struct frames frames;
    struct language_table table;
};

static void world_init(struct world *world)
{
    *world = (struct world){.frames.detail.lines = true};
    images_init(&world->images, &(struct symbol_options){0}, NULL);
}

static void world_deinit(struct world *world)
{
    language_table_deinit(&world->table);
    frames_deinit(&world->frames);
    images_deinit(&world->images);
}

// "name file:line", or "" if it is unknown.
static const char *describe(struct world *world, u32 number)
{
    static char text[2 * LANGUAGE_NAME_MAX];
    struct frames *frames = &world->frames;
    u32 id = language_table_locate(&world->table, frames, &world->images, LANGUAGE_BASE + number);
    if (id == NO_ID)
        return "";
    frames_resolve(frames);
    const struct site *site = frame_sites(frames, &frames->list.items[id]);
    snprintf(text, sizeof text, "%s %s:%u", frames_function_name(frames, site->function),
             site->file ?: "", site->line);
    return text;
}

static void test_a_chunk_cut_anywhere_gives_right_names_or_none(void **unused)
{
    static const struct language_frame frames[] = {
        {LANGUAGE_PYTHON, "main", "/srv/app.py", 3, 5},
        {LANGUAGE_PYTHON, "main", "/srv/app.py", 3, 6},
        {LANGUAGE_JAVASCRIPT, "(anonymous)", "/srv/app.js", 12, 14},
        {LANGUAGE_JAVA, "Main.run", .inlined = true},
    };
    static const char *const shown[] = {"main /srv/app.py:5", "main /srv/app.py:6",
                                        "(anonymous) (app.js:12) /srv/app.js:14", "Main.run :0"};
    scoped(world_deinit) struct world recorder;
    world_init(&recorder);
    for (u32 i = 0; i < ARRAY_SIZE(frames); i++)
        assert_string_equal(
            describe(&recorder, language_table_add(&recorder.table, &frames[i], false)), shown[i]);
    assert_int_equal(recorder.frames.functions.count, 3);
    u32 unseen = language_table_add(&recorder.table,
                                    &(struct language_frame){LANGUAGE_JAVA, "Main.idle"}, false);
    autobuffer struct buffer chunk = {0};
    language_table_store(&recorder.table, &chunk);

    for (size_t size = 0; size <= chunk.size; size++) {
        scoped(world_deinit) struct world reader;
        world_init(&reader);
        bool is_sound = language_table_read(&reader.table, bytes_of(chunk.data, size));
        assert_true(is_sound || size < chunk.size);
        for (u32 i = 0; i < ARRAY_SIZE(frames); i++)
            if (size == chunk.size || *describe(&reader, i))
                assert_string_equal(describe(&reader, i), shown[i]);
        assert_string_equal(describe(&reader, unseen), "");
    }
}

static void test_endless_new_names_stop_at_the_limit(void **unused)
{
    scoped(world_deinit) struct world world;
    world_init(&world);
    const struct language_frame early = {LANGUAGE_PYTHON, "early"};
    u32 first = language_table_add(&world.table, &early, false), last = 0;
    char name[2 * LANGUAGE_NAME_MAX];
    for (unsigned i = 0; i < LANGUAGE_TEXT_MAX / LANGUAGE_NAME_MAX + 10; i++) {
        snprintf(name, sizeof name, "%-*u", LANGUAGE_NAME_MAX + 50, i);
        last = language_table_add(&world.table, &(struct language_frame){LANGUAGE_PYTHON, name},
                                  false);
    }
    assert_string_equal(describe(&world, last), "[too many functions] :0");
    assert_int_equal(language_table_add(&world.table, &early, false), first);
}

static enum attach_result refuse_version(struct runtime_process *process)
{
    snprintf(process->version, sizeof process->version, "9.9");
    return ATTACH_UNSUPPORTED;
}

static void test_an_unknown_version_is_named_once_it_is_busy(void **unused)
{
    static const struct runtime_reader reader = {"Toy", LANGUAGE_PYTHON, .attach = refuse_version};
    scoped(world_deinit) struct world world;
    world_init(&world);
    scoped(runtimes_deinit) struct runtimes runtimes = {
        (const struct runtime_reader *[]){&reader, NULL}, &world.table};
    scoped(runtimes_drop) struct runtime_process *process =
        runtimes_adopt(&runtimes, &(struct runtime_process){&reader});
    assert_null(world.table.notice);
    for (int i = 0; i < 10; i++)
        assert_false(
            runtimes_begin_walk(process, &(struct walker){0}, &(struct sample){0}, NULL, ""));
    assert_true(starts_with(world.table.notice ?: "", "Toy 9.9 is not a version"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_loop_of_pointers_uses_up_the_budget),
        cmocka_unit_test(test_a_read_stops_where_a_process_has_no_memory),
        cmocka_unit_test(test_a_chunk_cut_anywhere_gives_right_names_or_none),
        cmocka_unit_test(test_endless_new_names_stop_at_the_limit),
        cmocka_unit_test(test_an_unknown_version_is_named_once_it_is_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
