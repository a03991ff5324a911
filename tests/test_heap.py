"""stethos heap on commands, against what the programs count themselves."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.heaps import Puppet, assert_counts_match, by_leaf, known_heap, own_counts, stacks
from support.pages import Page
from support.running import FAILURE, wait_for
from support.runtimes import runtime

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
EVERY_WAY = ["family", "mappings", "forks", "deep", "coroutine", "leak"]

OPERATORS = r"""
#include <cstdio>
#include <dlfcn.h>
#include <new>
struct alignas(128) Wide { char bytes[256]; };
void *volatile sink;
__attribute__((noipa)) bool fails() {
    volatile size_t absurd = -1UL / 4;
    if (dlsym(RTLD_DEFAULT, "mi_malloc")) return true; // which would abort
    try { sink = operator new(absurd); } catch (std::bad_alloc &) { return true; }
    return false;
}
extern "C" __attribute__((noipa)) void run() {
    sink = new long;
    sink = new char[1000];
    sink = new (std::nothrow) char[50];
    sink = new Wide;
    sink = new int; delete (int *)sink;
    sink = new Wide[2]; delete[] (Wide *)sink;
    if (fails()) sink = new char[3];
    std::printf("run %d 7 %d\n", 8 + 1000 + 50 + 256 + 4 + 512 + 3, 8 + 1000 + 50 + 256 + 3);
}
int main() { run(); }
"""


def section(summary, title):
    """The lines of one list of the closing summary."""
    return re.search(rf"^{title}.*\n((?: .*\n)*)", summary, re.M)[1].splitlines()


# ---- Exact


def test_exact_bytes_are_the_programs_own_count(unprivileged, build):
    result = unprivileged("heap", "--exact", known_heap(build), *EVERY_WAY)
    assert_counts_match(unprivileged, result.stdout)
    assert "0% lost" in result.stderr and "±" not in result.stderr and "Heap:" not in result.stderr
    live = stacks(unprivileged, "heap-live")
    [deep] = [stack for stack in live if stack[-1] == "descend"]
    assert deep[0] == "_start" and deep.count("descend") == 1001
    assert not any("hook_" in name or name == "malloc" for stack in live for name in stack)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_other_allocators_are_counted_once(stethos, build, allocator):
    flags = ["-Wl,--no-as-needed", f"-l:{allocator}"]
    result = stethos("heap", "--exact", known_heap(build, *flags), "family", "mappings", "threads")
    assert_counts_match(stethos, result.stdout)
    held = sum(figures[2] for figures in own_counts(result.stdout).values())
    assert held <= sum(by_leaf(stethos, "heap-live").values()) < held + 200_000
    result = stethos("heap", "--exact", build(OPERATORS, "-O1", *flags, language="c++"))
    assert_counts_match(stethos, result.stdout)


def test_operator_new_is_charged_to_its_caller(stethos, build):
    result = stethos("heap", "--exact", build(OPERATORS, "-O1", language="c++"))
    assert_counts_match(stethos, result.stdout)
    # In a C program that loads it privately, where the sampler cannot see the real operators.
    plugin = build(OPERATORS, "-O1", "-shared", "-fPIC", language="c++")
    result = stethos("heap", "--exact", known_heap(build), f"plugin={plugin}")
    assert_counts_match(stethos, result.stdout)


@pytest.mark.thorough
def test_exact_bytes_are_heaptracks(stethos, run, build):
    if not shutil.which("heaptrack"):
        pytest.skip("heaptrack is not installed")
    words = [known_heap(build), "summit", "cache", "leak"]
    run("heaptrack", "-o", "theirs", *words)
    [theirs] = run.directory.glob("theirs.*")
    stethos("heap", "--exact", *words)
    for cost, event in [
        ("leaked", "heap-live"),
        ("peak", "heap-peak"),
        ("allocations", "heap-count"),
    ]:
        run("heaptrack_print", theirs, "--flamegraph-cost-type", cost, "-F", "folded")
        lines = (run.directory / "folded").read_text().splitlines()
        ours = by_leaf(stethos, event)
        assert ours["summit"] or ours["cache"]
        for name in ("summit", "cache", "leaker"):
            own = [line for line in lines if re.search(rf";{name} [^;]*; \d+$", line)]
            assert ours[name] == sum(int(line.split()[-1]) for line in own), (event, name)


def test_the_peak_is_what_was_held_at_one_moment(stethos, build):
    stethos("heap", "--exact", known_heap(build), "cache", "summit", "leak")
    peak = by_leaf(stethos, "heap-peak")
    assert (peak["cache"], peak["summit"], peak["leaker"]) == (8_000_000, 300_000_000, 0)


def test_an_exec_starts_afresh_and_children_are_followed(stethos, build):
    script = '"$0" cache >/dev/null; exec "$0" leak'
    stethos("heap", "--exact", "sh", "-c", script, known_heap(build))
    live = by_leaf(stethos, "heap-live")
    assert (live["cache"], live["leaker"]) == (8_000_000, 2_000_000)
    assert "\nsh;" not in "\n" + stethos("collapse", "-e", "heap-live").stdout


def test_a_leak_keeps_its_name_when_other_code_takes_its_place(stethos, build):
    source = """#include <stdlib.h>
        void *volatile sink;
        __attribute__((noipa)) static void NAME(void) { sink = malloc(SIZE); }
        void run(void) { NAME(); sink = 0; }"""
    sizes = {"first": 111, "second": 222, "third": 333}
    flags = ["-O1", "-shared", "-fPIC"]
    plugins = [build(source, *flags, f"-DNAME={n}", f"-DSIZE={s}") for n, s in sizes.items()]
    stethos("heap", "--exact", known_heap(build), *(f"plugin={each}" for each in plugins))
    live = by_leaf(stethos, "heap-live")
    assert {name: live[name] for name in sizes} == sizes


def test_python_frames_need_no_privileges(unprivileged):
    script = (
        "def hoard(): return [bytes(100_000) for _ in range(50)]\n"
        "def waste(): return len(bytes(3_000_000))\n"
        "kept = hoard(); waste(); import os; os._exit(0)"
    )
    result = unprivileged("heap", "sh", "-c", '/usr/bin/python3 -S -c "$0"', script)
    assert "PYTHONMALLOC=malloc" in result.stderr
    assert "hoard" in section(result.stderr, "Held at the end")[0]
    live, allocated = (stacks(unprivileged, event) for event in ("heap-live", "heap-allocated"))
    assert 5_000_000 <= sum(size for stack, size in live.items() if "hoard" in stack) < 6_200_000
    assert not any("waste" in stack for stack in live)
    assert sum(size for stack, size in allocated.items() if "waste" in stack) >= 3_000_000


# ---- Sampled


@pytest.mark.sampled
@pytest.mark.parametrize("options", [[], ["--interval", "8K"]])
def test_sampled_sites_are_within_a_tenth(stethos, build, options):
    result = stethos("heap", *options, known_heap(build), "mixed")
    truth = own_counts(result.stdout)
    allocated, counts = by_leaf(stethos, "heap-allocated"), by_leaf(stethos, "heap-count")
    for name in ("tiny", "medium", "huge"):
        assert allocated[name] == pytest.approx(truth[name][0], rel=0.1)
        assert counts[name] == pytest.approx(truth[name][1], rel=0.1)
    live = by_leaf(stethos, "heap-live")
    assert live["leaker"] == pytest.approx(20_000_000, rel=0.1)
    assert not live["tiny"] and not live["medium"] and not live["huge"]


@pytest.mark.sampled
@pytest.mark.thorough
def test_a_flood_of_large_blocks_hides_no_leak_and_makes_no_false_peak(stethos, build):
    result = stethos("heap", known_heap(build), "flood")
    assert int(re.search(r"([\d,]+) samples", result.stderr)[1].replace(",", "")) < 500_000
    assert by_leaf(stethos, "heap-allocated")["flood"] == pytest.approx(2e6 * 2**20, rel=0.2)
    assert by_leaf(stethos, "heap-live")["leaker"] == pytest.approx(40e6, rel=0.2)
    assert sum(by_leaf(stethos, "heap-peak").values()) == pytest.approx(41e6, rel=0.2)


@pytest.mark.sampled
def test_the_summary_tells_growth_from_a_cache_and_from_churn(stethos, build):
    summary = stethos("heap", known_heap(build), "cache", "drip").stderr
    held = section(summary, "Held at the end")
    assert "leaker < drip" in held[0] and "cache < " in held[1]
    megabytes, error = map(float, re.match(r" +([\d.]+) MB ±([\d.]+)%", held[0]).groups())
    assert 1 < error < 15 and megabytes == pytest.approx(10, rel=2.5 * error / 100)
    [growing] = section(summary, "Still growing")
    assert re.match(r" +[\d.]+ MB/s ±[\d.]+% +leaker < drip", growing)
    assert "medium < drip" in section(summary, "Freed within")[0]


def test_a_late_burst_is_no_growth(stethos, build):
    source = """#include <stdlib.h>
        #include <unistd.h>
        void *volatile kept;
        int main(void) {
            sleep(2);
            for (int i = 0; i < 40; i++) kept = malloc(1000000), usleep(5000);
        }"""
    summary = stethos("heap", build(source, "-O1")).stderr
    assert "main" in section(summary, "Held at the end")[0]
    assert "Still growing: nothing" in summary


def test_a_program_that_takes_the_sampler_for_jemalloc_works(stethos, build):
    source = """#include <stdio.h>
        #include <string.h>
        __attribute__((weak)) char *mallocx(size_t, int), *rallocx(void *, size_t, int);
        __attribute__((weak)) size_t nallocx(size_t, int);
        int main(void) {
            char *block = rallocx(strcpy(mallocx(10, 0), "kept"), 1 << 20, 12);
            printf("%s %zu %d", block, (size_t)block % 4096, nallocx(10, 0) >= 10);
        }"""
    assert stethos("heap", "--exact", build(source, "-O1")).stdout == "kept 0 1"
    assert by_leaf(stethos, "heap-live")["main"] == 1 << 20


# ---- Reading


def test_time_gives_what_was_allocated_then_and_is_still_held(stethos, build):
    acts = ["cache", "clock", "summit", "leak", "clock", "late_leaker"]
    result = stethos("heap", "--exact", known_heap(build), *acts)
    start, end = re.findall(r"clock (\S+)", result.stdout)
    live = by_leaf(stethos, "heap-live", "--time", f"{start},{end}")
    assert [live[name] for name in ("cache", "summit", "leaker", "late_leaker")] == [0, 0, 2e6, 0]


def test_reading_commands_show_bytes(stethos, perf, run, build):
    program = known_heap(build)
    stethos("heap", "--exact", "-o", "old.data", program, "cache", "leak")
    stethos("heap", "--exact", program, "cache", "leak", "leak", "leak")
    report = stethos("report", "--stdio", "--no-children", "-g", "none", "--header").stdout
    assert re.findall(r"of event '(.*)'", report) == [
        f"heap-{name}" for name in ("live", "peak", "allocated", "count")
    ]
    assert "# That is in bytes: 14.0 MB, of every allocation." in report
    assert "unknown sections" not in report
    assert '"unit":"bytes"' in stethos("report", "--json").stdout.replace(" ", "")
    stethos("flame", "-o", "flame.svg")
    assert "leaker (6.00 MB," in (run.directory / "flame.svg").read_text()
    assert re.search(r"\+22\.\d+% .* leaker", stethos("diff", "old.data", "perf.data").stdout)
    assert re.search(r"100\.00.* call", stethos("annotate", "--stdio", "leaker").stdout)
    query = "select sum(period) as bytes from samples where event = 'heap-live'"
    total = sum(by_leaf(stethos, "heap-live").values())
    assert str(total) in stethos("sql", query).stdout
    theirs = perf("report", "--stdio", "--no-children", "-g", "none", "-F", "period,sym").stdout
    assert re.search(r"^ +6000000 +\[\.\] leaker", theirs, re.M)


@pytest.mark.thorough
def test_pprof_has_gos_sample_types(stethos, run, build):
    stethos("heap", "--exact", known_heap(build), "summit", "leak")
    stethos("export", "--format", "pprof", "-o", "heap.pprof")
    for kind, name, amount in [
        ("inuse_space", "leaker", "2000000B"),
        ("inuse_objects", "leaker", "2000B?"),
        ("alloc_space", "summit", "300000000B"),
        ("alloc_objects", "summit", "3000B?"),
    ]:
        top = run("go", "tool", "pprof", "-top", "-unit=B", f"-{kind}", "heap.pprof").stdout
        assert re.search(rf"^ *{amount} .* {name}$", top, re.M), top


def test_a_pipe_carries_the_recording(stethos, build):
    piped = stethos("heap", "--exact", "-o", "-", known_heap(build), "leak").data
    assert ";leaker 2000000\n" in stethos("collapse", "-i", "-", input=piped).stdout


@pytest.mark.thorough
def test_the_page_shows_live_bytes_beside_resident_memory(stethos, run, build, browser):
    puppet = Puppet(stethos, "heap", "--exact", known_heap(build))
    puppet.act("cache", "drip")
    puppet.finish()
    stethos("view", "-o", "page.html")
    page = Page(browser, run.directory / "page.html", "")
    page.point("#memory", [1278, 20])
    live, resident = re.findall(r"(?:Live|Resident): ([\d.]+) MB", page.text("#tip"))
    assert 8 <= float(live) <= 18.1 and float(resident) > 2


# ---- Programs that are hard to follow


@pytest.mark.parametrize("end,number", [("crash", signal.SIGSEGV), ("kill", signal.SIGKILL)])
def test_a_program_that_dies_leaves_what_was_live(stethos, build, end, number):
    words = [known_heap(build), "close", "family", "threads", "report", end]
    assert_counts_match(stethos, stethos("heap", "--exact", *words, status=128 + number).stdout)


def test_the_programs_own_preload_still_works(stethos, build):
    source = """#include <unistd.h>
        void *__libc_malloc(size_t);
        void *malloc(size_t size) { if (size == 1234) write(1, "seen\\n", 5);
                                    return __libc_malloc(size); }"""
    own = f"LD_PRELOAD={build(source, '-shared', '-fPIC', '-w')}"
    script = f'{own} exec "$@"'
    result = stethos("heap", "--exact", known_heap(build), "deep", under=["sh", "-c", script, "sh"])
    assert "seen\n" in result.stdout
    assert_counts_match(stethos, result.stdout)


@pytest.mark.thorough
def test_another_c_library_is_sampled_too(stethos, run):
    source = "#include <stdlib.h>\nint main(void) { return !malloc(12345); }"
    run("musl-gcc", "-xc", "-", "-o", "other", input=source)
    stethos("heap", "--exact", "./other")
    assert by_leaf(stethos, "heap-live")["main"] == 12345


def test_the_program_outlives_a_dead_recorder(stethos, build):
    puppet = Puppet(stethos, "heap", "--exact", "sh", "-c", '"$0"; "$0" deep', known_heap(build))
    puppet.act("leak")
    puppet.process.kill()
    os.waitpid(puppet.process.pid, 0)
    puppet.act("loop=400000", "forks")
    puppet.process.stdin.close()
    wait_for(lambda: "descend 1234" in puppet.output)  # from a program that started later
    assert b"LD_PRELOAD" not in puppet.process.so_far("stderr")


@pytest.mark.parametrize(
    "options", [["--interval", 64], pytest.param(["--exact"], marks=pytest.mark.thorough)]
)
def test_a_stopped_recorder_makes_no_leaks(stethos, build, options):
    puppet = Puppet(stethos, "heap", *options, known_heap(build))
    puppet.act("cache")
    puppet.process.send_signal(signal.SIGSTOP)
    puppet.act("loop=400000", "summit")
    puppet.process.send_signal(signal.SIGCONT)
    said = puppet.finish().stderr
    live = by_leaf(stethos, "heap-live")
    assert not live["bare_loop"] and not live["summit"]
    assert "the recorder fell behind" in said or "the totals are too low" in said
    assert "Heap: " in stethos("report", "--stdio").stdout


def test_a_program_that_writes_over_the_lanes_harms_only_its_recording(stethos, build):
    source = r"""#include "capture/heap/lanes_shared.h"
        #include <stdio.h>
        int main(void) {
            char line[999];
            struct lanes_segment *segment = NULL;
            for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
                if (strstr(line, "SYSV") && strstr(line, "rw-s"))
                    segment = (void *)strtoul(line, 0, 16);
            for (int round = 0; round < 30000; round++) {
                free(malloc(round));
                for (struct lane *lane = segment->lanes; lane < segment->lanes + 8; lane++)
                    if (round % 20 == 0 && lane->head > lane->base + 300)
                        lane->ring[(lane->head - lane->base - rand() % 300) % LANE_RING] = rand();
            }
        }"""
    program = build(source, "-fno-builtin", f"-I{ROOT / 'src'}")
    said = stethos("heap", "--exact", program).stderr
    assert "damaged record" in said or "records were lost" in said
    assert by_leaf(stethos, "heap-count")["main"]


# ---- Programs that cannot be sampled


def test_what_cannot_be_preloaded_is_refused_with_a_remedy(stethos, run, build):
    static = known_heap(build, "-static", "-DSTATIC")
    said = stethos("heap", static, "leak", status=1).stderr
    assert "statically linked" in said and "--probes" in said
    narrow = build("int main(void) { return 0; }", "-m32")
    assert "word size" in stethos("heap", narrow, status=1).stderr
    assert not (run.directory / "perf.data").exists()

    stethos("heap", "sh", "-c", f"{static} leak; env -i {known_heap(build)} leak; true")
    report = stethos("report", "--stdio").stdout
    assert "known_heap was not sampled, since it is statically linked" in report
    assert "known_heap was not sampled, since it ran without our LD_PRELOAD" in report


def test_a_program_that_cannot_be_loaded_is_no_clean_profile(stethos, run, build):
    (run.directory / "libgone.so").write_bytes(build("int gone ;", "-shared").read_bytes())
    run("gcc", "-xc", "-", "-Wl,--no-as-needed", "-L.", "-lgone", input="int main(void) {}")
    said = stethos("heap", "./a.out", status=1).stderr
    assert "libgone.so" in said and "it ended while it was loading" in said


def test_a_setuid_program_is_refused(unprivileged):
    assert "setuid" in unprivileged("heap", "/usr/bin/passwd", "--help", status=1).stderr


def test_heaps_of_runtimes_are_named(stethos, build):
    gofmt = Path(subprocess.check_output(["go", "env", "GOROOT"], text=True).strip(), "bin/gofmt")
    assert "runtime/pprof" in stethos("heap", gofmt, "-h", status=None).stderr
    assert "node --heap-prof" in stethos("heap", runtime("node"), "--version").stderr
    built_in = "void je_malloc(void) {}\nint main(void) { return 0; }"
    assert "jemalloc built in" in stethos("heap", build(built_in)).stderr
    own = """#include <stddef.h>
        static char pool[1 << 20], *next = pool;
        void *malloc(size_t size) { return (next += size + 15 & ~15) - (size + 15 & ~15); }
        void free(void *block) {}
        int main(void) { return !malloc(100); }"""
    assert "a malloc ahead of the sampler's" in stethos("heap", build(own, "-w")).stderr


@pytest.mark.parametrize(
    "words,message",
    [
        ([], "name a command"),
        (["--exact", "--interval", "1K", "true"], "exclude each other"),
        (["--interval", "0", "true"], "is not a size"),
        (["--interval", "2G", "true"], "is not a size"),
        (["-a"], "-p or --tree"),
        (["no-such-program"], "command not found"),
    ],
)
def test_bad_usage(stethos, words, message):
    assert message in stethos("heap", *words, status=FAILURE).stderr


# A coroutine's stack lies just below a thread's, with no guard, until what is between them goes.
UNGUARDED = """
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
enum { SIZE = 256 << 10 };
char *memory;
void *volatile kept;
ucontext_t here, there;
void fiber(void) { kept = malloc(1000); munmap(memory + SIZE, SIZE); kept = malloc(2000); }
void *thread(void *unused) {
    getcontext(&there);
    there.uc_stack = (stack_t){memory, 0, SIZE};
    there.uc_link = &here;
    makecontext(&there, fiber, 0);
    swapcontext(&here, &there);
    return 0;
}
int main() {
    pthread_t id;
    pthread_attr_t how;
    memory = mmap(0, 3 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_init(&how);
    pthread_attr_setstack(&how, memory + 2 * SIZE, SIZE);
    return pthread_create(&id, &how, thread, 0) || pthread_join(id, 0);
}"""


def test_a_stack_that_gets_a_hole_is_not_read_across_it(stethos, build):
    stethos("heap", "--exact", build(UNGUARDED, "-pthread"))
    assert by_leaf(stethos, "heap-live")["fiber"] == 3000


def test_a_child_with_address_sanitizer_runs(stethos, build):
    child = build("int main() { return 7; }", "-fsanitize=address")
    stethos("heap", "sh", "-c", f"{child}; exit $?", status=7)


def test_a_copy_keeps_its_history_and_suits_perf(stethos, perf, build):
    stethos("heap", "-o", "first", known_heap(build), "leak")
    stethos("inject", "-i", "first", "-o", "copy")
    perf("inject", "-i", "copy", "-o", "third")
    report = stethos("report", "-i", "first").stdout
    assert "estimated from samples" in report
    assert stethos("report", "-i", "copy").stdout == report
    assert (
        stethos("report", "-i", "-", input=stethos("inject", "-i", "first").data).stdout == report
    )
