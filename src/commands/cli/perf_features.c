#include "commands/cli/perf_features.h"

#include "views/output.h"

#include <unistd.h>

static const struct perf_feature features[] = {
    {"aio", "HAVE_AIO_SUPPORT", true},
    {"bpf", "HAVE_LIBBPF_SUPPORT", true},
    {"bpf_skeletons", "HAVE_BPF_SKEL", true},
    {"debuginfod", "HAVE_DEBUGINFOD_SUPPORT", true},
    {"dwarf", "HAVE_LIBDW_SUPPORT", true},
    {"dwarf_getlocations", "HAVE_LIBDW_SUPPORT", true},
    {"dwarf-unwind", "HAVE_DWARF_UNWIND_SUPPORT", true},
    {"libbfd", "HAVE_LIBBFD_SUPPORT", false},
    {"babeltrace2-ctf-writer", "HAVE_BABELTRACE2_CTF_WRITER_SUPPORT", false},
    {"libbpf-strings", "HAVE_LIBBPF_STRINGS_SUPPORT", false},
    {"libcapstone", "HAVE_LIBCAPSTONE_SUPPORT", true},
    {"libdw-dwarf-unwind", "HAVE_LIBDW_SUPPORT", true},
    {"libelf", "HAVE_LIBELF_SUPPORT", true},
    {"libLLVM", "HAVE_LIBLLVM_SUPPORT", false},
    {"libnuma", "HAVE_LIBNUMA_SUPPORT", false},
    {"libopencsd", "HAVE_CSTRACE_SUPPORT", false},
    {"libperl", "HAVE_LIBPERL_SUPPORT", false},
    {"libpfm4", "HAVE_LIBPFM", true},
    {"libpython", "HAVE_LIBPYTHON_SUPPORT", false},
    {"libslang", "HAVE_SLANG_SUPPORT", true},
    {"libtraceevent", "HAVE_LIBTRACEEVENT", true},
    {"libunwind", "HAVE_LIBUNWIND_SUPPORT", false},
    {"lzma", "HAVE_LZMA_SUPPORT", true},
    {"numa_num_possible_cpus", "HAVE_LIBNUMA_SUPPORT", false},
    {"zlib", "HAVE_ZLIB_SUPPORT", true},
    {"zstd", "HAVE_ZSTD_SUPPORT", true},
    {"rust", "HAVE_RUST_SUPPORT", false},
};

const struct perf_feature *perf_feature_named(const char *name)
{
    for (const struct perf_feature *each = features; each < features + ARRAY_SIZE(features); each++)
        if (strcasecmp(name, each->name) == 0 || strcasecmp(name, each->macro) == 0)
            return each;
    return NULL;
}

void put_perf_feature(struct buffer *text, const struct perf_feature *feature)
{
    put_format(text, "%22s: [ %s ]  # %s\n", feature->name, feature->present ? "on " : "OFF",
               feature->macro);
}

struct error *print_perf_features(void)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    for (size_t i = 0; i < ARRAY_SIZE(features); i++)
        put_perf_feature(&out.text, &features[i]);
    return output_close(&out);
}
