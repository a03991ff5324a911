"""Right names for any binary, however its debug data is shipped, and whatever is wrong with it."""

import os
import random
import re
import shutil
import struct

import pytest

from support import WORKLOADS
from support.naming import (
    CALLS,
    OTHER_BUILD,
    PERF_RECORD,
    REAL_CALLS,
    assert_as_addr2line,
    assert_whole_detail,
    build_id,
    chains,
    compile_here,
    need,
    own_copy,
    record,
    stacks_in,
    strip_to,
    symbol_addresses,
    warnings,
)
from support.profiles import names, samples, self_shares


# ---- Any compiler


@pytest.mark.parametrize(
    "flags",
    [
        "gcc",
        "gcc -gdwarf-4",
        "gcc -flto",
        "gcc -static",
        "gcc -m32",
        "gcc -m32 -gz",
        "gcc -fuse-ld=gold",
        "gcc -fuse-ld=mold",
        "clang -fuse-ld=lld",
        "clang -gdwarf-4 -ffunction-sections",
    ],
)
def test_c_has_addr2lines_calls_and_lines(stethos, run, flags):
    compiler, *flags = flags.split()
    program = compile_here(run, *flags, compiler=compiler)
    assert record(stethos, program) == []
    assert_whole_detail(stethos, run, program)
    if compiler == "gcc":
        assert_as_addr2line(run, stacks_in(stethos, "app")[0], program, tool="addr2line")


CPLUSPLUS = r"""
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <vector>
volatile unsigned sink;
#define SPIN for (unsigned i = 0; i < 1000000; i++) sink = sink + i
namespace shop {
struct Pair { unsigned used, unused; };
template <typename T, int N> struct Basket {
    __attribute__((noinline)) void weigh() { SPIN; }
};
static __attribute__((noinline)) void by_parts(const Pair &pair) { sink = pair.used; SPIN; }
__attribute__((cold, noinline)) void alarm() { sink = 1; }
__attribute__((noinline)) void mostly(int rare) { if (rare) { alarm(); SPIN; alarm(); } sink = 2; }
}
int main(int argc, char **) {
    std::function<void(int)> visit = [](int) { SPIN; };
    while (clock() < 150000) {
        shop::Basket<std::vector<int>, 3>().weigh();
        shop::by_parts({sink, 0});
        shop::mostly(argc);
        for (auto *volatile each = &visit; each; each = 0) (*each)(argc);
        std::map<std::string, int> counts;
        for (int i = 0; i < 5000; i++) counts[std::to_string(i * 7919 % 1000)]++;
        std::vector<std::pair<std::string, int>> rows(counts.rbegin(), counts.rend());
        std::sort(rows.begin(), rows.end());
    }
}"""


@pytest.fixture
def cplusplus(build):
    return build(CPLUSPLUS, "-O2", "-g", language="c++", name="app")


def test_templates_lambdas_and_clones_are_demangled(stethos, cplusplus):
    record(stethos, cplusplus)
    mangled = self_shares(stethos, "symbol", "--no-demangle")
    assert {"cold", "isra"} <= {word for name in mangled for word in name.split(".")}
    shown = set(self_shares(stethos, "symbol"))
    assert {
        "shop::Basket<std::vector<int, std::allocator<int> >, 3>::weigh",
        "shop::by_parts",
        "shop::mostly",
        "std::_Function_handler<void (int), main::{lambda(int)#1}>::_M_invoke",
    } <= shown
    inlined = {name for sample in samples(stethos) for name in names(sample)}
    assert [name for name in shown | inlined if name and name.startswith("_Z")] == []


OPERATOR = """
volatile unsigned sink;
struct Count { __attribute__((noinline)) void operator<<(int); };
void Count::operator<<(int rounds) { for (int i = 0; i < rounds; i++) sink = sink + i; }
int main() { Count() << 20000000; }"""


def test_an_operator_may_be_one_of_several_symbols(stethos, build):
    record(stethos, build(OPERATOR, "-O1", language="c++"))
    assert "Count::operator<<" in self_shares(stethos, "symbol", "-S", "Count::operator<<,main")


def test_symbols_selects_the_samples_of_an_inlined_function(stethos, build):
    record(stethos, build("inlines.c", "-O2", "-g"))
    every = [names(each) for each in samples(stethos)]
    chosen = [names(each) for each in samples(stethos, "--symbols", "stir")]
    assert chosen and chosen == [each for each in every if each[0] == "stir"]
    flat = stethos("report", "--no-children", "-g", "none", "-s", "symbol", "-S", "stir").stdout
    assert re.findall(r"\[\.\] (\w+)", flat) == ["c"]


def test_perfs_recording_of_cplusplus_has_addr2lines_calls_and_lines(stethos, perf, run, cplusplus):
    perf(*PERF_RECORD, cplusplus)
    stacks, _ = stacks_in(stethos, "app", "--no-demangle")
    found = assert_as_addr2line(run, stacks, cplusplus)
    assert len(found) > 50 and max(map(len, found.values())) > 5


RUST = """
mod shop {
    pub struct Basket<T>(pub T);
    #[inline(always)]
    fn stir(total: &mut u64, i: u64) { unsafe { std::ptr::write_volatile(total, *total ^ i) } }
    impl<T> Basket<T> {
        #[inline(never)]
        pub fn weigh(&self, total: &mut u64) { for i in 0..100_000_000 { stir(total, i) } }
    }
}
fn main() {
    let mut total = 0;
    shop::Basket([1u8, 2]).weigh(&mut total);
    println!("{}", total);
}"""


@pytest.mark.parametrize(
    "flags, name",
    [
        ([], "app::shop::Basket<T>::weigh"),
        (["-Csymbol-mangling-version=v0"], "<app::shop::Basket<[u8; 2]>>::weigh"),
    ],
    ids=["default", "v0"],
)
def test_rust(stethos, run, tmp_path, flags, name):
    if not os.path.exists("/usr/bin/rustc"):
        pytest.skip("Debian's rustc is not installed")
    (tmp_path / "app.rs").write_text(RUST)
    run("/usr/bin/rustc", "-O", "-g", *flags, "app.rs")
    assert record(stethos, "./app") == []
    found = chains(stacks_in(stethos, "app")[0])
    assert any({"app::shop::stir", name, "app::main"} <= set(chain) for chain in found)
    assert_as_addr2line(run, stacks_in(stethos, "app", "--no-demangle")[0], "app")


# ---- Code without symbols

NEIGHBOURS = """
volatile unsigned sink;
void cold_export(void) { sink = 1; }
static __attribute__((noinline)) void hot(void) { for (int i = 0; i < 3000000; i++) sink += i; }
static __attribute__((noinline)) void warm(void) { for (int i = 0; i < 1000000; i++) sink ^= i; }
void entry(void) { for (int i = 0; i < 20; i++) { hot(); warm(); } }
#ifdef MAIN
int main(void) { entry(); }
#endif
"""


@pytest.mark.parametrize("kind", ["library", "static"])
@pytest.mark.sampled
def test_nameless_code_is_grouped_and_not_charged_to_a_neighbour(
    stethos, run, build, tmp_path, kind
):
    flags = ["-shared", "-fPIC"] if kind == "library" else ["-static", "-DMAIN"]
    whole = build(NEIGHBOURS, "-O1", "-fno-toplevel-reorder", *flags)
    run("strip", whole, "-o", "bare")
    caller = (
        build("void entry(void); int main() { entry(); }", tmp_path / "bare")
        if kind == "library"
        else "./bare"
    )
    record(stethos, caller)
    addresses = symbol_addresses(run, whole)
    shares = self_shares(stethos, "symbol")
    hot, warm = (shares[f"bare+{addresses[name]:#x}"] for name in ("hot", "warm"))
    assert hot > warm and hot + warm > 80 and "cold_export" not in shares


# A timer seldom lands on a stub's one instruction, so this drops its own code from memory, and the
# page fault that brings the stub back is sampled.
STRLEN = r"""
#include <link.h>
#include <string.h>
#include <sys/mman.h>
extern const ElfW(Ehdr) __ehdr_start;
volatile size_t sink;
asm(".text; .skip 200000");
__attribute__((noinline)) void measure(char *code, size_t size) {
    madvise(code, size, MADV_DONTNEED);
    sink = strlen(code);
}
asm(".text; .skip 200000");
int main() {
    const ElfW(Phdr) *part = (void *)&__ehdr_start + __ehdr_start.e_phoff;
    while (!(part->p_type == PT_LOAD && part->p_flags & PF_X)) part++;
    size_t start = part->p_vaddr + (__ehdr_start.e_type == ET_DYN ? (size_t)&__ehdr_start : 0);
    // A mapping of its own, or the kernel might bring in the stubs along with measure().
    madvise((char *)((size_t)measure & -4096), 8192, MADV_RANDOM);
    for (int i = 0; i < 3; i++) measure((char *)(start & -4096), part->p_memsz + start % 4096);
}
"""


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,lazy",
        "-Wl,-z,now",
        "-fcf-protection -Wl,-z,ibtplt",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
        "-m32",
        "-static",
    ],
)
def test_a_stub_is_named_and_has_its_caller(stethos, build, flags):
    program = build(STRLEN, "-O2", "-fno-builtin", "-fno-toplevel-reorder", *flags.split())
    record(stethos, "-e", "page-faults", "-c", 1, program)
    assert ["strlen@plt", "measure", "main"] in [names(each)[:3] for each in samples(stethos)]


# ---- Every way of shipping debug data. Each leaves `app`, and returns a plain build of it.


def plain(run, *flags, **how):
    return compile_here(run, *flags, name="plain", **how)


def linked(place, *flags):
    def ship(run):
        shutil.copy(plain(run, *flags), run.directory / "app")
        strip_to(run, run.directory / "app", run.directory / place, link=True)

    return ship


def compressed(method):
    return lambda run: run("objcopy", f"--compress-debug-sections={method}", plain(run), "app")


def split(compiler, *flags, packer=None, then=None):
    """Two units, so that the one that matters does not start at 0 in any section."""

    def ship(run):
        other = (
            "static inline int twice(int x) { return x * 2; } int other(int x) { return twice(x); }"
        )
        (run.directory / "other.c").write_text(other)
        sources = ["other.c", WORKLOADS / "inlines.c"]
        run(compiler, "-O2", "-g", *flags, *sources, "-o", "plain")
        run(compiler, "-O2", "-g", *flags, "-gsplit-dwarf", "-c", *sources)
        run(compiler, "other.o", "inlines.o", "-o", "app")
        if then:
            run(*then, "inlines.dwo")
        if packer:
            need(packer)
            run(packer, "other.dwo", "inlines.dwo", "-o", "app.dwp")
            run("rm", "other.dwo", "inlines.dwo")

    return ship


def shared_by_dwz(*options):
    def ship(run):
        shutil.copy(plain(run), run.directory / "app")
        compile_here(run, "-O1", name="sibling")
        run("dwz", *options, "-m", "common.debug", "app", "sibling")
        assert (run.directory / "common.debug").exists()

    return ship


SHIPPING = {
    "debuglink": linked("app.debug"),
    "debuglink in .debug": linked(".debug/app.debug"),
    "debuglink without build id": linked("app.debug", "-Wl,--build-id=none"),
    "zlib": compressed("zlib"),
    "zlib-gnu": compressed("zlib-gnu"),
    "zstd": compressed("zstd"),
    "dwo": split("gcc"),
    "dwo 4": split("gcc", "-gdwarf-4"),
    "dwo one section": split("gcc", "-fno-reorder-functions"),
    "dwo zstd": split("gcc", then=["objcopy", "--compress-debug-sections=zstd"]),
    "dwo clang": split("clang"),
    "dwp 4": split("gcc", "-gdwarf-4", packer="dwp"),
    "dwp 4 one section": split("gcc", "-gdwarf-4", "-fno-reorder-functions", packer="dwp"),
    "dwp clang": split("clang", packer="llvm-dwp"),
    "dwp clang 4": split("clang", "-gdwarf-4", packer="llvm-dwp"),
    "dwz": shared_by_dwz(),
    "dwz 5": shared_by_dwz("--dwarf-5"),
}


@pytest.mark.parametrize("way", SHIPPING)
def test_shipped_debug_data_reads_like_plain(stethos, run, way):
    SHIPPING[way](run)
    assert record(stethos, "./app") == []
    assert_whole_detail(stethos, run, "plain")


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "clang++"])
def test_split_cplusplus_has_addr2lines_calls_and_lines(stethos, run, tmp_path, compiler):
    (tmp_path / "app.cc").write_text(CPLUSPLUS)
    run(*compiler.split(), "-O2", "-g", "-gsplit-dwarf", "app.cc", "-o", "app")
    assert record(stethos, "./app") == []
    stacks, _ = stacks_in(stethos, "app", "--no-demangle")
    assert len(assert_as_addr2line(run, stacks, "app")) > 50


def test_debug_data_by_build_id_under_symfs(stethos, perf, run, build, tmp_path):
    program = own_copy(build, tmp_path)
    wanted = build_id(run, program)
    debug = tmp_path / f"root/usr/lib/debug/.build-id/{wanted[:2]}/{wanted[2:]}.debug"
    strip_to(run, program, debug)
    perf(*PERF_RECORD, program)
    moved = tmp_path / "root" / program.relative_to("/")
    moved.parent.mkdir(parents=True)
    program.rename(moved)
    assert_whole_detail(stethos, run, debug, "--symfs", "root")
    said = stethos("report", "-v", "--symfs", "root").stderr
    assert f"app: tried root{program}: found" in said
    assert f"app: tried {debug.relative_to(tmp_path)}: found" in said


def test_the_c_library_by_build_id(stethos, perf, run, build):
    program = build(OTHER_BUILD)
    library = re.search(r"libc.so.6 => (\S+)", run("ldd", program).stdout)[1]
    wanted = build_id(run, library)
    debug = f"/usr/lib/debug/.build-id/{wanted[:2]}/{wanted[2:]}.debug"
    if not os.path.exists(debug):
        pytest.skip("libc6-dbg is not installed")
    source = """#include <stdio.h>
        #include <time.h>
        int main() { char text[99]; double x = 1;
            while (clock() < 200000) for (int i = 0; i < 999; i++) {
                sprintf(text, "%f", x + i); sscanf(text, "%lf", &x); } }"""
    perf(*PERF_RECORD, build(source))
    stacks, _ = stacks_in(stethos, "libc.so.6")
    found = assert_as_addr2line(run, stacks, debug, "__libc_start_call_main")
    assert len(found) > 100


def test_mini_debug_info_gives_functions(stethos, run, build, tmp_path):
    program = own_copy(build, tmp_path)
    strip_to(run, program, tmp_path / "mini")
    run("strip", "--strip-debug", "mini")
    run("truncate", "-s", "+3M", "mini")  # some real files are mostly zeros
    run("xz", "-0", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
    assert record(stethos, program) == []
    assert REAL_CALLS in chains(stacks_in(stethos, "app")[0])


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "checksum"])
def test_another_builds_debug_file_is_passed_over(stethos, run, build, tmp_path, flags):
    program = own_copy(build, tmp_path, *flags)
    strip_to(run, program, tmp_path / "app.debug", link=True)
    shutil.copy(build("inlines.c", "-O1", "-g", *flags), tmp_path / "app.debug")
    said = stethos("record", "-v", "-g", program).stderr
    assert f"app: tried {tmp_path}/app.debug: another build" in said
    assert f"app: tried {tmp_path}/.debug/app.debug: nothing there" in said
    assert not set(CALLS) & {
        name for chain in chains(stacks_in(stethos, "app")[0]) for name in chain
    }


@pytest.mark.parametrize("fate", ["removed", "another build", "a FIFO"])
@pytest.mark.parametrize(
    "way, part, said",
    [
        ("dwo", "inlines.dwo", "inlines.dwo"),
        ("dwp 4", "app.dwp", ".dwo"),
        ("dwz", "common.debug", "dwz"),
    ],
)
def test_a_lost_part_costs_inlined_calls_and_one_warning(
    stethos, run, tmp_path, way, part, said, fate
):
    SHIPPING[way](run)
    (tmp_path / part).unlink()
    if fate == "a FIFO":
        os.mkfifo(tmp_path / part)
    elif fate == "another build":
        compile_here(run, "-O1", "-gsplit-dwarf", "-c", name="stale.o")
        (tmp_path / "stale.dwo").rename(tmp_path / part)
    (warning,) = record(stethos, "./app")
    assert said in warning and REAL_CALLS in chains(stacks_in(stethos, "app")[0])


# ---- Bad input


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    """perf's recording of `app`, and what is to be made of it. Its files are read with --symfs."""
    directory = tmp_path_factory.mktemp("recorded")
    with runners("perf", directory) as perf:
        perf(*PERF_RECORD, "-F", 500, own_copy(build, directory))
    return directory


def sections(contents):
    """{name: range of bytes} of a 64-bit ELF file, with its headers."""
    table, _, _, _, segments, _, count, strings = struct.unpack_from("<QIHHHHHH", contents, 40)
    headers = [struct.unpack_from("<I20xQQ", contents, table + 64 * i) for i in range(count)]
    found = {"header": range(64 + 56 * segments), "table": range(table, table + 64 * count)}
    for name, start, size in headers[1:]:
        text = contents[headers[strings][1] + name :].split(b"\0", 1)[0].decode()
        found[text] = range(start, start + size)
    return found


def mutate(contents, places, seed):
    chance = random.Random(seed)
    damaged = bytearray(contents)
    for _ in range(chance.choice([1, 3, 20])):
        damaged[chance.choice(places)] = chance.choice(
            [0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)]
        )
    return damaged


ROUNDS = int(os.environ.get("STETHOS_MUTATIONS", 6))


def read_mutants(stethos, recorded, target, parts):
    """Yields each mutant's stacks in app and its warnings."""
    contents = target.read_bytes()
    places = sections(contents)
    chosen = [name for name in places if re.fullmatch(parts, name) and places[name]]
    assert chosen
    for part in chosen:
        for seed in range(ROUNDS):
            print(f"{part}, seed {seed}")
            target.write_bytes(mutate(contents, places[part], f"{part} {seed}"))
            stacks, said = stacks_in(stethos, "app", "-i", recorded / "perf.data", "--symfs", ".")
            assert len(said) <= 1
            yield stacks, said


def real(stacks):
    return [[each["symbol"] for each in stack if "inlined" not in each] for stack in stacks]


@pytest.mark.parametrize("method", ["none", "zlib", "zstd"])
def test_damaged_dwarf_never_costs_a_real_frame(stethos, run, recorded, tmp_path, method):
    run("objcopy", f"--compress-debug-sections={method}", recorded / "app", "app")
    whole, _ = stacks_in(stethos, "app", "-i", recorded / "perf.data", "--symfs", ".")
    assert CALLS in chains(whole)
    parts = r"\.debug_.*" if method == "none" else r"\.debug_(info|line)"
    said = []
    for stacks, warned in read_mutants(stethos, recorded, tmp_path / "app", parts):
        assert real(stacks) == real(whole)
        said += warned
    assert said and all("./app is damaged" in each for each in said)


@pytest.mark.parametrize(
    "way, part", [("dwo", "inlines.dwo"), ("dwp 4", "app.dwp"), ("dwz", "common.debug")]
)
def test_a_damaged_part_never_costs_a_real_frame(stethos, perf, run, tmp_path, way, part):
    SHIPPING[way](run)
    perf(*PERF_RECORD, "-F", 500, "./app")
    whole, _ = stacks_in(stethos, "app", "--symfs", ".")
    assert CALLS in chains(whole)
    parts = r"table|\.debug_(info|abbrev|str_offsets|rnglists|cu_index)(\.dwo)?"
    for stacks, _ in read_mutants(stethos, tmp_path, tmp_path / part, parts):
        assert real(stacks) == real(whole)


def test_a_damaged_elf_file_costs_only_its_own_names(stethos, recorded, tmp_path):
    shutil.copy(recorded / "app", tmp_path)
    count = len(samples(stethos, "-i", recorded / "perf.data"))
    parts = (
        r"header|table|\.(symtab|strtab|shstrtab|dyn(sym|str)|rela\.plt|eh_frame.*|note.gnu.b.*)"
    )
    for stacks, _ in read_mutants(stethos, recorded, tmp_path / "app", parts):
        assert len(stacks) == count


@pytest.mark.parametrize("kept", [0, 10, 70, 3000, 12000, -100])
def test_a_cut_binary_gets_one_warning(stethos, recorded, tmp_path, kept):
    (tmp_path / "app").write_bytes((recorded / "app").read_bytes()[:kept])
    said = stethos("report", "-i", recorded / "perf.data", "--symfs", ".").stderr
    (warning,) = warnings(said)
    assert "./app is damaged" in warning


@pytest.mark.parametrize("kind", ["fifo", "device", "directory", "loop"])
def test_what_is_no_file_at_a_mapped_path_is_never_opened(stethos, recorded, tmp_path, kind):
    path = tmp_path / (recorded / "app").relative_to("/")
    path.parent.mkdir(parents=True)
    make = {"fifo": os.mkfifo, "directory": os.mkdir}.get(kind)
    make(path) if make else path.symlink_to("/dev/zero" if kind == "device" else path)
    result = stethos("report", "-v", "-i", recorded / "perf.data", "--symfs", tmp_path, timeout=20)
    assert re.search(f"tried {path}: (not a regular file|Is a directory|Too many)", result.stderr)
    assert "churn" not in result.stdout


def test_another_build_at_the_recorded_path_is_never_used(stethos, build, recorded, tmp_path):
    shutil.copy(build(OTHER_BUILD), tmp_path / "app")
    stacks, said = stacks_in(stethos, "app", "-i", recorded / "perf.data", "--symfs", ".")
    assert {each["symbol"] for stack in stacks for each in stack} == {None}
    (warning,) = said
    assert "./app is not the build that was recorded" in warning
