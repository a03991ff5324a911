#include "symbols/jit/runtimes.h"

#include <fnmatch.h>

static const struct runtime runtimes[] = {
    {
        .name = "node",
        .is_read = true,
        .files = {"node", "nodejs", "libnode.so*"},
        .for_names = "to name JavaScript functions, start node with --perf-basic-prof "
                     "--interpreted-frames-native-stack",
        .known_frames = true,
    },
    {
        .name = "Java",
        .is_read = true,
        .files = {"libjvm.so"},
        .for_names = "to name Java methods, start java with -XX:+UnlockDiagnosticVMOptions "
                     "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer, or run "
                     "'jcmd PID Compiler.perfmap' while it lives",
        .for_stacks = "start java with -XX:+PreserveFramePointer",
    },
    {
        .name = "Python",
        .is_read = true,
        .files = {"python3", "python3.[0-9]*", "libpython3.*"},
        .for_names = "to see Python functions, start Python 3.12 or later with -X perf",
        .interprets = true,
        .known_frames = true,
    },
    {
        .name = ".NET",
        .files = {"libcoreclr.so"},
        .for_names = "to name .NET methods, set DOTNET_PerfMapEnabled=1",
    },
    {
        .name = "Ruby",
        .files = {"ruby", "ruby[0-9].[0-9]*", "libruby*.so*"},
        .for_names =
            "to name the methods that it compiles, start Ruby 3.3 or later with --yjit-perf",
        .interprets = true,
    },
    {
        .name = "PHP",
        .files = {"php", "php[0-9-]*", "libphp*.so"},
        .for_names = "to name the functions that its JIT compiles, set opcache.jit_debug=16",
        .interprets = true,
    },
};

const struct runtime *runtime_of_file(const char *path)
{
    const char *base = path_base(path);
    for (const struct runtime *each = runtimes; each < runtimes + ARRAY_SIZE(runtimes); each++)
        for (size_t i = 0; i < ARRAY_SIZE(each->files) && each->files[i]; i++)
            if (*base == *each->files[i] && fnmatch(each->files[i], base, 0) == 0)
                return each;
    return NULL;
}
