#include "record/heap/coverage.h"

#include "capture/heap/lanes_shared.h"
#include "capture/heap/library.h"
#include "host/workload.h"
#include "symbols/elf/go_table.h"

#define FOR_GO "its runtime/pprof writes a heap profile, which stethos reads"

enum {
    PROGRAMS_NAMED_MAX = 8 // so that notices of other kinds are not lost among them
};

static struct error *check_program(const char *word, struct binary *program,
                                   struct heap_probes *probes)
{
    const char *obstacle = heap_library_obstacle(program);
    if (obstacle && is_go_program(program))
        return error_remedy(error_new("%s is a Go program, whose heap is not malloc's", word),
                            "Use Go's own sampler: " FOR_GO ".");
    if (program->arch != arch_native())
        return error_remedy(error_new("cannot sample the heap of %s: %s", word, obstacle),
                            "Build it for this machine's 64 bits, or see where it first touches "
                            "memory:\nstethos record -g -e page-faults -c 1 %s",
                            word);
    if (obstacle && !probes)
        return error_remedy(error_new("cannot preload the sampler into %s: %s", word, obstacle),
                            "As root, probe its allocator instead: stethos heap --probes -- %s",
                            word);
    if (probes && !binary_section(program, ".interp", NULL) &&
        !heap_probes_find_malloc(probes, program))
        return error_remedy(
            error_new("%s is statically linked, and has no symbol for malloc", word),
            "Use a build that is not stripped.");
    return NULL;
}

struct error *coverage_check_command(const char *word, struct heap_probes *probes)
{
    autofree char *path = find_command(word);
    struct binary *program = path ? binary_open(path) : NULL;
    if (!program) // a script is judged by what it runs
        return NULL;
    struct error *error = check_program(word, program, probes);
    binary_destroy(program);
    return error;
}

void coverage_note(struct heap_coverage *coverage, const char *format, ...)
{
    autobuffer struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    put_vformat(&text, format, arguments);
    va_end(arguments);
    if (string_vec_has(&coverage->notices, buffer_string(&text)))
        return;
    put_format(&coverage->lines, "%s" HEAP_NOTICE "%s", coverage->lines.size ? "\n" : "",
               text.data);
    vec_push(&coverage->notices, buffer_take(&text));
}

static bool may_name_program(const struct heap_coverage *coverage)
{
    return coverage->notices.count < PROGRAMS_NAMED_MAX;
}

void coverage_see_file(struct heap_coverage *coverage, struct heap_process *process,
                       struct image *image)
{
    if (streq(image->name, "libjvm.so"))
        coverage_note(coverage,
                      "Java's objects are in a heap of their own, which is not shown: use "
                      "'jcmd PID GC.class_histogram' or Flight Recorder");
    else if (streq(image->name, "node") || starts_with(image->name, "libnode.so"))
        coverage_note(coverage, "JavaScript's objects are in a heap of their own, which is not "
                                "shown: use 'node --heap-prof'");
    if (is_heap_library(image->name))
        process->obstacle =
            "it ended while it was loading, or runs as another user or in a container";
    if (process->name)
        return;
    struct binary *program = image_binary(image);
    bool is_new = interner_find(&coverage->texts, image->name, strlen(image->name)) == NO_ID;
    process->name = intern_text(&coverage->texts, image->name);
    process->obstacle = program ? heap_library_obstacle(program) : NULL;
    if (program && is_go_program(program) && may_name_program(coverage))
        coverage_note(coverage, "%s is a Go program, whose own heap is not shown: " FOR_GO,
                      process->name);
    if (program && is_new && !coverage->uses_probes &&
        (binary_symbol_address(program, "_rjem_malloc") ||
         binary_symbol_address(program, "je_malloc")))
        coverage_note(coverage,
                      "%s has jemalloc built in, of which only the mappings are shown: "
                      "use --probes, as root",
                      process->name);
}

void coverage_see_hello(struct heap_coverage *coverage, struct heap_process *process, u64 flags)
{
    process->is_sampled = true;
    if (flags & HELLO_BYPASSED && may_name_program(coverage))
        coverage_note(coverage,
                      "%s has a malloc ahead of the sampler's, whose blocks are not shown: "
                      "use --probes, as root",
                      process->name ?: "a program");
    if (flags & HELLO_PYMALLOC)
        coverage_note(coverage,
                      "Python's small objects are charged an arena at a time, to the line "
                      "that needed one: set PYTHONMALLOC=malloc to see each");
}

void coverage_end_process(struct heap_coverage *coverage, const struct heap_process *process)
{
    coverage->sampled += process->is_sampled;
    if (process->is_sampled || !process->name || !may_name_program(coverage))
        return;
    if (coverage->uses_probes)
        coverage_note(coverage, "%s was not sampled: %s", process->name,
                      process->probe_failure ?: "it has no symbol for a 64-bit malloc");
    else
        coverage_note(coverage, "%s was not sampled, since %s: use --probes, as root",
                      process->name, process->obstacle ?: "it ran without our LD_PRELOAD");
}

struct error *coverage_failure(const struct heap_coverage *coverage)
{
    struct error *error = error_new("no heap could be sampled");
    vec_each (notice, &coverage->notices)
        error = error_remedy(error, "%s.", *notice);
    return error;
}

void coverage_deinit(struct heap_coverage *coverage)
{
    string_vec_free(&coverage->notices);
    buffer_free(&coverage->lines);
    interner_deinit(&coverage->texts);
}
