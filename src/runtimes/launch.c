// Finds the runtimes that a command is likely to start, from its words and its script's first line.
#include "runtimes/runtimes.h"

#include "base/file.h"
#include "host/workload.h"

#include <unistd.h>

enum {
    FIRST_LINE_MAX = 256 // as for the kernel
};

static char *program_path(const char *word)
{
    return strchr(word, '/') ? xstrdup(word) : find_command(word);
}

static void expect_word(const struct runtimes *runtimes, const char *word)
{
    for (const struct runtime_reader *const *reader = runtimes->readers; *reader; reader++) {
        if (!(*reader)->expect || !reader_owns_file(*reader, path_base(word)))
            continue;
        autofree char *path = program_path(word);
        struct binary *program = path ? binary_open(path) : NULL;
        if (!program)
            continue;
        if (program->arch == arch_native())
            (*reader)->expect(runtimes->sampler, program);
        binary_destroy(program);
    }
}

void runtimes_expect(const struct runtimes *runtimes, char *const *command)
{
    if (!runtimes->sampler || !*command)
        return;
    for (char *const *word = command; *word; word++)
        expect_word(runtimes, *word);

    autofree char *path = program_path(*command);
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
