// Real formats, from this kernel and from the corpus, printed both by us and by libtraceevent,
// which is what perf prints with.
#include "base/file.h"
#include "events/tracepoint.h"

#include <event-parse.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#define TRACEFS "/sys/kernel/tracing"
#define CORPUS "../shared/corpus/perf-data"
#define SAMPLES_EACH 40
#define DYNAMIC_SIZE 32

// The library leaks what it has parsed of a format when it gives up.
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libtraceevent";
}

static const char *our_function(void *context, u64 address, u64 *start)
{
    *start = address & ~UINT64_C(0xff);
    return address & 1 ? "function" : NULL;
}

static char *their_function(void *context, unsigned long long *address, char **module)
{
    u64 start;
    const char *name = our_function(context, *address, &start);
    *address = start;
    *module = NULL;
    return (char *)name;
}

// Small numbers hit the tables of names, single bits the flags, and the rest the edges.
static u64 random_value(unsigned *seed)
{
    u64 any = (u64)rand_r(seed) << 42 ^ (u64)rand_r(seed) << 21 ^ rand_r(seed);
    const u64 choices[] = {0, any % 4, any % 40, UINT64_C(1) << any % 64, any % 4096, any};
    return choices[rand_r(seed) % ARRAY_SIZE(choices)];
}

static void fill_array(const struct trace_field *field, u8 *at, size_t size, unsigned *seed)
{
    if (field->kind == TRACE_STRING) {
        for (size_t i = 0, length = rand_r(seed) % size; i < length; i++)
            at[i] = 'a' + rand_r(seed) % 26;
        return;
    }
    for (size_t i = 0; i + 1 < size; i += 2)
        memcpy(at + i, &(u16){random_value(seed)}, 2);
    if (size >= 28) // it may be a socket address
        memcpy(at, &(u16){rand_r(seed) % 2 ? AF_INET : AF_INET6}, 2);
}

// The library follows any length and divides by anything, so such formats get tame numbers.
static bool needs_care(const char *text)
{
    return strstr(text, "__print_hex") || strstr(text, "__print_array") || strstr(text, "%.*s") ||
           strstr(text, "%*p") || strstr(text, "/ REC->") || strstr(text, "% REC->");
}

static size_t make_sample(const struct tracepoint *tracepoint, u8 *raw, unsigned *seed)
{
    const struct trace_field *last = &tracepoint->fields[tracepoint->field_count - 1];
    size_t size = ALIGN_UP(last->offset + (last->size ?: DYNAMIC_SIZE), 8);
    bool tame = needs_care(tracepoint->text);
    for (const struct trace_field *field = tracepoint->fields; field <= last; field++) {
        u8 *at = raw + field->offset;
        if (field->place != TRACE_FIXED) {
            size_t base = field->place == TRACE_REL_LOC ? field->offset + field->size : 0;
            memcpy(at, &(u32){DYNAMIC_SIZE << 16 | (size - base)}, field->size);
            fill_array(field, raw + size, DYNAMIC_SIZE, seed);
            size += DYNAMIC_SIZE;
        } else if (field->kind == TRACE_INTEGER) {
            memcpy(at, &(u64){tame ? 1 + random_value(seed) % 3 : random_value(seed)}, field->size);
        } else {
            fill_array(field, at, field->size ?: DYNAMIC_SIZE, seed);
        }
    }
    memcpy(raw, &(u16){tracepoint->id}, 2);
    return size;
}

static bool prints_alike(const struct tracepoint *tracepoint, struct tep_handle *library)
{
    unsigned seed = hash_u64(strlen(tracepoint->text));
    bool alike = true;
    for (int i = 0; i < SAMPLES_EACH && alike; i++) {
        u8 raw[16 * KIB] = {0};
        struct tep_record record = {.data = raw, .size = make_sample(tracepoint, raw, &seed)};
        struct trace_seq theirs;
        trace_seq_init(&theirs);
        tep_print_event(library, &theirs, &record, "%s", TEP_PRINT_INFO);
        trace_seq_terminate(&theirs);
        autobuffer struct buffer ours = {0};
        put_tracepoint(&ours, tracepoint, bytes_of(raw, record.size),
                       &(struct kernel_namer){.find = our_function});
        alike = streq(buffer_string(&ours), theirs.buffer);
        if (!alike)
            print_error("%s\n  ours:   %s\n  theirs: %s\n", tracepoint->name, ours.data,
                        theirs.buffer);
        trace_seq_destroy(&theirs);
    }
    return alike;
}

// Where the library departs from C, we side with the kernel. test_tracepoint.c has such cases.
static bool library_is_wrong(const struct tracepoint *tracepoint)
{
    static const char *const misread[] = {
        // It groups `a & (b | c)`, `a - b + c` or `a ? b : c ? d : e` the wrong way.
        "btrfs:raid56_",
        "kmem:mm_page_alloc_extfrag",
        "kvm:kvm_nested_vmenter",
        "ras:aer_event",
        "spi:spi_setup",
        "timer:timer_start",
        "xen:xen_mc_",
        // It cannot apply %*ph to an array of fixed size.
        "smbus:",
        // Where no flag is set it prints the first, if that is a cast enumerator.
        "fs_dax:dax_",
    };
    for (size_t i = 0; i < ARRAY_SIZE(misread); i++)
        if (starts_with(tracepoint->name, misread[i]))
            return true;
    return strstr(tracepoint->text, "%c");
}

// Returns how many were compared.
static size_t assert_all_print_alike(const struct tracepoints *set)
{
    size_t compared = 0, different = 0;
    tep_set_loglevel(TEP_LOG_NONE);
    vec_each (each, &set->all) {
        const struct tracepoint *tracepoint = *each;
        struct tep_handle *library = tep_alloc();
        struct tep_event *event = NULL;
        tep_set_long_size(library, set->long_size);
        tep_set_function_resolver(library, their_function, NULL);
        tep_parse_format(library, &event, tracepoint->text, strlen(tracepoint->text), "any");
        if (event && !(event->flags & TEP_EVENT_FL_FAILED) && !library_is_wrong(tracepoint)) {
            compared++;
            different += !prints_alike(tracepoint, library);
        }
        tep_free(library);
    }
    assert_int_equal(different, 0);
    return compared;
}

static void need_tracefs(void)
{
    if (access(TRACEFS "/events", R_OK) == 0)
        return;
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tracefs", TRACEFS, "tracefs", 0, NULL) != 0) {
        print_message("skipped: this user may neither read nor mount tracefs\n");
        skip();
    }
}

static void every_tracepoint_of_this_kernel(void **state)
{
    need_tracefs();
    scoped(tracepoints_deinit) struct tracepoints loaded = {0}, parsed = {0};
    autofree char *available = read_text(TRACEFS "/available_events");
    scoped(string_vec_free) string_vec names = {0};
    string_vec_split(&names, available, "\n");
    vec_each (name, &names)
        assert_null(tracepoints_load(&loaded, TRACEFS, *name, NULL));

    autobuffer struct buffer data = {0};
    assert_null(tracepoints_serialise(&loaded, TRACEFS, &data));
    assert_null(tracepoints_parse(&parsed, data.data, data.size));
    assert_int_equal(parsed.all.count, loaded.all.count);
    assert_int_equal(parsed.strings.count, loaded.strings.count);
    vec_each (each, &loaded.all) {
        assert_string_equal(tracepoints_find(&parsed, (*each)->id)->name, (*each)->name);
        assert_string_equal(tracepoints_find(&parsed, (*each)->id)->text, (*each)->text);
    }
    assert_true(assert_all_print_alike(&parsed) > names.count * 9 / 10);
}

static void tracepoints_are_found_by_id(void **state)
{
    need_tracefs();
    scoped(tracepoints_deinit) struct tracepoints set = {0};
    u64 ids[] = {read_number(0, TRACEFS "/events/sched/sched_switch/id"), 1 << 20};
    assert_null(tracepoints_load_ids(&set, TRACEFS, ids, 1));
    assert_string_equal(tracepoints_find(&set, ids[0])->name, "sched:sched_switch");
    assert_false(succeeded(tracepoints_load_ids(&set, TRACEFS, ids, 2)));
    assert_false(succeeded(tracepoints_load(&set, TRACEFS, "sched:absent", NULL)));
    assert_int_equal(set.all.count, 1);
}

static void every_tracepoint_of_the_corpus(void **state)
{
    static const struct {
        const char *file;
        size_t formats;
    } recordings[] = {
        {"damon-tracepoint-5.12", 1},
        {"sched-switch-dwarf-zstd-5.18", 1},
        {"simpleperf-200-tracepoints", 200},

        {"simpleperf-sched-switch", 1},
        {"uprobe-4.9", 1},
        {"user-events-6.6", 10},
    };
    if (access(CORPUS, R_OK) != 0) {
        print_message("skipped: the corpus is not beside the repository, in ../shared\n");
        skip();
    }
    for (size_t i = 0; i < ARRAY_SIZE(recordings); i++) {
        autofree char *path = xasprintf(CORPUS "/%s.data", recordings[i].file);
        autobuffer struct buffer file = {0};
        assert_int_equal(read_file(path, &file, 16 * MIB), 0);
        const char *start = memmem(file.data, file.size, "\x17\x08\x44tracing", 10);
        assert_non_null(start);
        scoped(tracepoints_deinit) struct tracepoints set = {0};
        assert_null(tracepoints_parse(&set, start, file.data + file.size - start));
        assert_int_equal(set.all.count, recordings[i].formats);
        assert_true(assert_all_print_alike(&set) > set.all.count * 9 / 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tracepoint_of_this_kernel),
        cmocka_unit_test(tracepoints_are_found_by_id),
        cmocka_unit_test(every_tracepoint_of_the_corpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
