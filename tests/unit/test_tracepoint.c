// Tracepoint formats made up for the purpose: exact text, both byte orders, and damage.
#include "events/tracepoint.h"

#include <setjmp.h>

#include <cmocka.h>

static const char layout[] =
    "name: demo\nID: 7\nformat:\n"
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
    "\tfield:short small;\toffset:2;\tsize:2;\tsigned:1;\n"
    "\tfield:int state;\toffset:4;\tsize:4;\tsigned:1;\n"
    "\tfield:const char * where;\toffset:8;\tsize:4;\tsigned:0;\n"
    "\tfield:char comm[TASK_COMM_LEN];\toffset:12;\tsize:4;\tsigned:0;\n"
    "\tfield:__u16 ports[2];\toffset:16;\tsize:4;\tsigned:0;\n"
    "\tfield:__data_loc char[] path;\toffset:20;\tsize:4;\tsigned:0;\n"
    "\tfield:__rel_loc u8[] bytes;\toffset:24;\tsize:4;\tsigned:0;\n\n"
    "print fmt: ";

// From a 32-bit big-endian machine.
static const u8 sample[] = {
    0,    7, 0xff, 0xfe, 0,  0, 0, 5, 0xc0, 0,   0x10, 0x04, 'b', 'a', 's', 'h', 0, 80,   0x01,
    0xbb, 0, 4,    0,    28, 0, 6, 0, 4,    '/', 'a',  'b',  0,   10,  0,   0,   1, 0xab, 0xcd,
};

static struct bytes whole_sample(void)
{
    return bytes_of(sample, sizeof sample);
}

static void put_big_endian(struct buffer *out, u64 value, int size)
{
    while (size--)
        put_char(out, (char)(value >> 8 * size));
}

static void put_tracing_data(struct buffer *out, const char *print)
{
    static const char strings[] = "0xc0001004 : \"in the kernel\\n\"\n";
    put_cstring(out, "\x17\x08\x44tracing0.5");
    put_bytes(out, "\1\4\0\0\x10\0", 6);
    put_cstring(out, "header_page");
    put_big_endian(out, 0, 8);
    put_cstring(out, "header_event");
    put_big_endian(out, 0, 8);
    put_big_endian(out, 0, 4);
    put_big_endian(out, 1, 4);
    put_cstring(out, "test");
    put_big_endian(out, 1, 4);
    put_big_endian(out, strlen(layout) + strlen(print), 8);
    put_format(out, "%s%s", layout, print);
    put_big_endian(out, 0, 4);
    put_big_endian(out, strlen(strings), 4);
    put_text(out, strings);
}

static const struct tracepoint *parse(struct tracepoints *set, const char *print)
{
    autobuffer struct buffer data = {0};
    put_tracing_data(&data, print);
    assert_null(tracepoints_parse(set, data.data, data.size));
    return tracepoints_find(set, 7);
}

static const char *find_function(void *context, u64 address, u64 *start)
{
    *start = 0xc0001000;
    return address >= *start ? "schedule" : NULL;
}

static void assert_prints(const char *print, const char *expected)
{
    scoped(tracepoints_deinit) struct tracepoints set = {0};
    autobuffer struct buffer text = {0};
    put_tracepoint(&text, parse(&set, print), whole_sample(),
                   &(struct kernel_namer){.find = find_function});
    assert_string_equal(buffer_string(&text), expected);
}

static void fields_are_described_and_read(void **state)
{
    scoped(tracepoints_deinit) struct tracepoints set = {0};
    const struct tracepoint *demo = parse(&set, "\"\"");
    assert_string_equal(demo->name, "test:demo");
    assert_int_equal(demo->field_count, 8);
    assert_true(demo->fields[0].is_common);
    assert_null(tracepoint_field(demo, "absent"));
    assert_null(tracepoints_find(&set, 8));

    const struct trace_field *small = tracepoint_field(demo, "small");
    struct bytes contents = trace_field_bytes(small, whole_sample());
    assert_int_equal(trace_field_next(small, &contents), -2);

    const struct trace_field *ports = tracepoint_field(demo, "ports");
    assert_string_equal(ports->type, "__u16[2]");
    assert_int_equal(ports->kind, TRACE_ARRAY);
    contents = trace_field_bytes(ports, whole_sample());
    assert_int_equal(trace_field_next(ports, &contents), 80);
    assert_int_equal(trace_field_next(ports, &contents), 443);
    assert_int_equal(contents.left, 0);

    const struct trace_field *path = tracepoint_field(demo, "path");
    assert_int_equal(path->kind, TRACE_STRING);
    contents = trace_field_bytes(path, whole_sample());
    assert_int_equal(contents.left, 3);
    assert_memory_equal(contents.at, "/ab", 3);
    assert_true(trace_field_bytes(path, bytes_of(sample, 30)).overrun);
}

static void conversions_follow_the_kernel(void **state)
{
    static const char *const cases[][2] = {
        {"\"%hd %d %ld\", REC->small, REC->state, REC->where", "-2 5 -1073737724"},
        {"\"%#06x|%-3d|%04hd|%o\", REC->state, REC->state, REC->small, 8", "0x0005|5  |-002|10"},
        {"\"%s|%6s|%.*s|\", REC->comm, __get_str(path), 2, REC->comm", "bash|   /ab|ba|"},
        {"\"%s\", REC->where", "in the kernel"},
        {"\"%pS %ps %ps %p\", REC->where, REC->where, 16, 0", "schedule+0x4 schedule 0x10 (nil)"},
        {"\"%u\\t%d%%\", REC->ports[1], 10 - 2 - 3 + (u8)0x101 * 2", "443\t7%"},
        {"\"%d %s\", REC->state & (2 | 8), !REC->state ? \"a\" : REC->small ? \"b\" : \"c\"",
         "0 b"},
        {"\"%c\", REC->state > 4 ? 'y' : 'n'", "y"},
        {"\"%s\", __print_flags(REC->state, \"|\", {1 << 0, \"A\"}, {2, \"B\"})", "A|0x4"},
        {"\"%s\", __print_symbolic(REC->state, {LATER, \"x\"}, {(2 + 3), \"five\"})", "five"},
        {"\"%s\", __print_array(REC->ports, 1000, sizeof(u16))", "80 443"},
        {"\"%s\", __print_dynamic_array(bytes, 1)", "10 0 0 1 171 205"},
        {"\"%s\", __print_hex(__get_rel_dynamic_array(bytes), -1)", "0a 00 00 01 ab cd"},
        {"\"%*phC\", 3, __get_rel_dynamic_array(bytes)", "0a:00:00"},
        {"\"%pI4 %pM %pI6\", REC->ports, __get_rel_dynamic_array(bytes), REC->ports",
         "0.80.1.187 0a:00:00:01:ab:cd ?"},
        {"\"%s %s\", __get_bitmask(state), __get_cpumask(ports)", "00000005 0-1,3-5,7-8,20,22"},
        {"\"%d %d %d\", 1 / (REC->state - 5), 1 % 0, REC->ports[1 << 30]", "0 0 0"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_prints(cases[i][0], cases[i][1]);
}

static void a_format_that_cannot_run_shows_its_fields(void **state)
{
    static const char plain[] =
        "[FAILED TO PARSE] small=-2 state=5 where=0xc0001004 comm=bash "
        "ports=ARRAY[00, 50, 01, bb] path=/ab bytes=ARRAY[0a, 00, 00, 01, ab, cd]";
    static const char *const prints[] = {
        "\"%s\", kernel_function(REC->state)",
        "\"%d\", REC->absent",
        "\"%d %d\", 1",
        "\"%n\", 1",
        "\"unfinished",
        "",
    };
    for (size_t i = 0; i < ARRAY_SIZE(prints); i++)
        assert_prints(prints[i], plain);

    static const char *const nestings[] = {"(", "-", "REC->state + ", "REC->state ? 1 : ", "(int)"};
    for (size_t i = 0; i < ARRAY_SIZE(nestings); i++) {
        autobuffer struct buffer print = {0};
        put_text(&print, "\"%d\", ");
        for (int depth = 0; depth < 200000; depth++)
            put_text(&print, nestings[i]);
        put_text(&print, "1");
        assert_prints(buffer_string(&print), plain);
    }
}

static void one_field_is_shown_as_in_the_text(void **state)
{
    static const char *const cases[][2] = {{"state", "five"}, {"small", "-2"}, {"comm", "bash"}};
    scoped(tracepoints_deinit) struct tracepoints set = {0};
    const struct tracepoint *demo = parse(
        &set, "\"smaller=1 state=%s comm=<%s>\", __print_symbolic(REC->state, {5, \"five\"}), "
              "REC->comm");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        autobuffer struct buffer text = {0};
        put_text(&text, "state=kept ");
        put_trace_field(&text, demo, tracepoint_field(demo, cases[i][0]), whole_sample(), NULL);
        assert_memory_equal(text.data, "state=kept ", 11);
        assert_string_equal(buffer_string(&text) + 11, cases[i][1]);
    }
}

static void cut_tracing_data_is_refused(void **state)
{
    autobuffer struct buffer data = {0};
    put_tracing_data(&data, "\"%d\", REC->state");
    for (size_t size = 0; size < data.size; size++) {
        scoped(tracepoints_deinit) struct tracepoints set = {0};
        autofree void *cut = xmemdup(data.data, size);
        assert_false(succeeded(tracepoints_parse(&set, cut, size)));
    }
}

// Under the sanitizers, a read past the end of either copy fails this too.
static void damage_gives_bounded_text(void **state)
{
    static const char marks[] = "()[]{},;:?\"'\\-*&09 \n%/<=.\xff";
    autobuffer struct buffer data = {0};
    put_tracing_data(&data,
                     "\"%*d %.*s %s %s %s %pISpc %pU %s %s\", REC->state, (u8)REC->ports[1] / 3, "
                     "REC->small, __get_str(path), REC->where, "
                     "REC->state ? __print_flags(REC->state, \"|\", {1, \"A\"}) : \"-\", "
                     "__print_array(REC->ports, REC->state, 2), REC->ports, REC->comm, "
                     "__print_hex(REC->comm, sizeof(REC->comm)), __get_cpumask(bytes)");
    unsigned seed = 1, printed = 0;
    for (int round = 0; round < 50000; round++) {
        autofree char *damaged = xmemdup(data.data, data.size);
        for (int i = 0; i <= round % 3; i++)
            damaged[rand_r(&seed) % data.size] = marks[rand_r(&seed) % sizeof marks];
        size_t size = 1 + rand_r(&seed) % sizeof sample;
        autofree u8 *raw = xmemdup(sample, size);
        raw[rand_r(&seed) % size] = rand_r(&seed);

        scoped(tracepoints_deinit) struct tracepoints set = {0};
        error_free(tracepoints_parse(&set, damaged, data.size));
        vec_each (each, &set.all) {
            autobuffer struct buffer text = {0};
            put_tracepoint(&text, *each, bytes_of(raw, size), NULL);
            for (size_t i = 0; i < (*each)->field_count; i++)
                put_trace_field(&text, *each, &(*each)->fields[i], bytes_of(raw, size), NULL);
            assert_in_range(text.size, 0, 64 * KIB);
            printed += (*each)->print != NULL;
        }
    }
    assert_in_range(printed, 10000, 50000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_described_and_read),
        cmocka_unit_test(conversions_follow_the_kernel),
        cmocka_unit_test(a_format_that_cannot_run_shows_its_fields),
        cmocka_unit_test(one_field_is_shown_as_in_the_text),
        cmocka_unit_test(cut_tracing_data_is_refused),
        cmocka_unit_test(damage_gives_bounded_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
