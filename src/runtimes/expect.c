// Finds runtimes before the first sample: in the running targets' mappings, and in a command's
// words and its script's first line.
#include "runtimes/runtimes.h"

#include "base/file.h"
#include "capture/target.h"
#include "host/workload.h"

#include <stdio.h>
#include <unistd.h>

enum {
    FIRST_LINE_MAX = 256 // as for the kernel
};

static const struct runtime_reader *reader_expecting(const struct runtimes *runtimes,
                                                     const char *path)
{
    const struct runtime_reader *const *reader = runtimes->readers;
    while (*reader && !((*reader)->expect && reader_owns_file(*reader, path_base(path))))
        reader++;
    return *reader;
}

// `start` is where the process has the file's first byte.
static void expect_file(const struct runtimes *runtimes, const struct runtime_reader *reader,
                        const char *path, i32 pid, u64 start)
{
    struct binary *file = path ? binary_open(path) : NULL;
    if (!file)
        return;
    const struct segment *first = file->segments.items;
    if (file->arch == arch_native() && file->segments.count)
        reader->expect(runtimes->sampler, file, pid, start - (first->link_address - first->offset));
    binary_destroy(file);
}

static void expect_process(const struct runtimes *runtimes, i32 pid)
{
    autofree char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
    FILE *maps = fopen(path, "re");
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        *strchrnul(line, '\n') = '\0';
        const struct runtime_reader *reader = reader_expecting(runtimes, line);
        if (!reader || !strstr(line, "p 00000000 "))
            continue;
        char *dash;
        u64 start = strtoull(line, &dash, 16), end = strtoull(dash + 1, NULL, 16);
        autofree char *mapped =
            xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
        expect_file(runtimes, reader, mapped, pid, start);
    }
    if (maps)
        fclose(maps);
}

static void expect_word(const struct runtimes *runtimes, const char *word)
{
    const struct runtime_reader *reader = reader_expecting(runtimes, word);
    autofree char *path = reader ? find_command(word) : NULL;
    expect_file(runtimes, reader, path, 0, 0);
}

static void expect_command(const struct runtimes *runtimes, char *const *command)
{
    for (char *const *word = command; *word; word++)
        expect_word(runtimes, *word);

    autofree char *path = find_command(*command);
    autoclose int fd = path ? open_regular(path) : -1;
    char line[FIRST_LINE_MAX + 1] = {0};
    if (fd < 0 || read(fd, line, FIRST_LINE_MAX) < 0 || !starts_with(line, "#!"))
        return;
    *strchrnul(line, '\n') = '\0';
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, line + strlen("#!"), " \t");
    vec_each (word, &words)
        expect_word(runtimes, *word);
}

void runtimes_expect(const struct runtimes *runtimes, const struct target *target,
                     char *const *command)
{
    if (!runtimes->sampler)
        return;
    if (target->kind != TARGET_TASKS) {
        if (*command)
            expect_command(runtimes, command);
        return;
    }
    vec_each (thread, &target->threads)
        if (thread == target->threads.items || thread->pid != thread[-1].pid)
            expect_process(runtimes, thread->pid);
}
