// Runs a command on each of libFuzzer's inputs. tests/test_fuzz.py has the targets.
//
// FUZZ_COMMANDS has a command line on each line. The input is written to the file FUZZ_FILE; or
// without that, it takes the place of the word "@".
#include "base/file.h"
#include "commands/cli/command.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void run_line(const char *line, char *input)
{
    scoped(string_vec_free) string_vec words = {0};
    string_vec_split(&words, line, " ");
    autovec VEC(char *) argv = {0};
    vec_push(&argv, "stethos");
    vec_each (word, &words)
        vec_push(&argv, streq(*word, "@") ? input : *word);
    vec_push(&argv, NULL);

    struct console console;
    console_init(&console);
    int status;
    struct error *error = command_dispatch(argv.items, &console, &status);
    if (error)
        console_error(&console, error);
    error_free(error);
    console_deinit(&console);
}

// A store's chunk is given the checksum that it should have, or no change would reach its parser.
static bool mend_chunk(int fd, const u8 *data, size_t size)
{
    if (size < 8 || memcmp(data, "STLP", 4) != 0)
        return true;
    u32 checksum = crc32_z(0, data + 8, size - 8);
    return pwrite(fd, &checksum, sizeof checksum, 4) == sizeof checksum;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    const char *path = getenv("FUZZ_FILE"), *commands = getenv("FUZZ_COMMANDS");
    autoclose int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (!commands ||
        (path && (write(fd, data, size) != (ssize_t)size || !mend_chunk(fd, data, size))))
        abort();
    autofree char *input = xstrndup((const char *)data, size);
    if (!path && *input == '-') // it would be an option
        return -1;
    scoped(string_vec_free) string_vec lines = {0};
    string_vec_split(&lines, commands, "\n");
    vec_each (line, &lines)
        run_line(*line, input);
    return 0;
}
