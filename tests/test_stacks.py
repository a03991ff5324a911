"""Stacks are whole: at any depth, in any binary, through whatever lies on them."""

import collections
import itertools
import os
import platform
import re
import shutil
import sys

import pytest

from support import WORKLOADS
from support.counting import GETPPID
from support.marks import needs_root
from support.profiles import names, quality, samples, share
from support.stacks import ENTRY_POINTS, callers, having, stacks_of, whole_share

pytestmark = pytest.mark.sampled

only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds x86 code")
NO_POINTERS = ["-O2", "-fomit-frame-pointer"]
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
NARROW = ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"]


@pytest.fixture
def spin(build):
    return build("spin.c", *NO_POINTERS)


def the_way_to_c(stethos, *command, **how):
    """Records it, and returns the one list of callers that c() has, all the way from the root."""
    stethos("record", "-g", "-F", 1000, *command, **how)
    [way] = callers(stacks_of(stethos), "c")
    return way


def is_whole(way, *last):
    return way[0] in ENTRY_POINTS and way[-len(last) :] == last


# ---- Any depth


@needs_root
@pytest.mark.parametrize(
    "how, depth, frame",
    [
        ("recursion", 100, 400),
        ("recursion", 500, 1000),
        ("recursion", 6900, 16),
        ("recursion", 4100, 2048),  # over 8 MB
        ("threads", 2000, 1000),
        ("fork", 2000, 1000),
    ],
)
def test_deep_stacks_are_whole(stethos, spin, how, depth, frame):
    roomy = ["prlimit", f"--stack={16 << 20}"]
    way = the_way_to_c(stethos, spin, how, 100, depth, frame, under=roomy)
    assert is_whole(way, *["recurse"] * depth, "a", "b") and way.count("recurse") == depth


FORKS_IN_THE_ROAD = """
#include <time.h>
#define KEEP __attribute__((noinline, noipa))
typedef void step(int);
volatile int sink;
static step *way[3];
KEEP void down(int depth) {
    volatile char held[1000];
    held[0] = 0;
    (depth % 50 ? down : way[depth / 50])(depth - 1);
    sink += held[0];
}
#define TURN(name) KEEP void name(int depth) { down(depth); sink++; }
TURN(left) TURN(right)
#define END(name) KEEP void name(int depth) { for (int i = 0; i < 300000; i++) sink++; }
END(left_left) END(left_right) END(right_left) END(right_right)
int main(void) {
    step *turns[] = {left, right}, *ends[] = {left_left, left_right, right_left, right_right};
    for (unsigned i = 1; clock() < CLOCKS_PER_SEC / 3; i = i * 1103515245 + 12345) {
        way[2] = turns[i >> 31], way[1] = turns[i >> 30 & 1], way[0] = ends[i >> 30];
        down(149);
    }
}
"""


@needs_root
def test_one_word_that_changes_deep_in_a_stack_is_seen(stethos, build):
    """Only the pages that differ from the last sample's are sent."""
    stethos("record", "-g", build(FORKS_IN_THE_ROAD, *NO_POINTERS))
    stacks = stacks_of(stethos)
    for turns in itertools.product(["left", "right"], repeat=2):
        [way] = callers(stacks, "_".join(turns))
        assert way[way.index("main") + 1 :] == tuple(
            ["down"] * 50 + [turns[0]] + ["down"] * 50 + [turns[1]] + ["down"] * 50
        )


@needs_root
def test_skipped_samples_keep_their_weight(stethos, spin):
    said = stethos("record", "-g", spin, "recursion", 600, 2000, 1000).stderr
    assert "very deep stacks skipped" in said
    own = 600e6 * (1 - quality(stethos)["overhead_percent"] / 100)  # its clock includes the copying
    assert having(stacks_of(stethos), "c").total() == pytest.approx(own, rel=0.25)


@needs_root
@pytest.mark.parametrize("depth, frame, said", [(7100, 16, "7000 frames"), (1, 9900000, "9216 KB")])
def test_the_limits_are_named(stethos, spin, depth, frame, said):
    """The large stack is one frame, or a plan that was made on the way down could keep it whole."""
    roomy = ["prlimit", f"--stack={16 << 20}"]
    assert said in stethos("record", "-g", spin, "recursion", 200, depth, frame, under=roomy).stderr
    assert {way[0] for way in callers(stacks_of(stethos), "c")} == {"[truncated]"}


@needs_root
def test_attaching_finds_deep_stacks(stethos, run, spin):
    running = run.start(spin, "threads", 60000, 500, 1000)
    assert the_way_to_c(stethos, "-p", running.pid, "sleep", 0.3).count("recurse") == 500


@needs_root
def test_a_python_recursion_through_c(stethos):
    stethos("record", "-g", "-F", 1000, sys.executable, WORKLOADS / "recursion.py", 500, 60)
    stacks = stacks_of(stethos)
    deep = type(stacks)({stack: weight for stack, weight in stacks.items() if len(stack) > 1500})
    assert deep.total() > stacks.total() / 2 and whole_share(deep) == 100
    assert share(stacks, "[truncated]") <= 0.1


@needs_root
@pytest.mark.parametrize("event", [GETPPID, "raw_syscalls:sys_enter", "context-switches"])
def test_other_events_have_deep_stacks_in_new_threads_and_processes(stethos, build, event):
    source = r"""
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        __attribute__((noinline)) void *deep(void *left) {
            volatile char held[1000] = {1};
            left ? deep((char *)left - 1) : (getppid(), usleep(5000), left);
            return (void *)(long)held[0];
        }
        int main() {
            pthread_t thread;
            fork();
            pthread_create(&thread, 0, deep, (void *)299);
            pthread_join(thread, 0);
            wait(0);
        }"""
    stethos("record", "-g", "-e", event, "-c", 1, build(source, "-O1"))
    deepest = [each for each in samples(stethos) if names(each).count("deep") == 300]
    assert len({each["pid"] for each in deepest}) == 2
    assert {names(each)[-1] for each in deepest} <= ENTRY_POINTS


@needs_root
def test_a_tracepoint_keeps_its_stacks_after_a_child_has_ended(stethos):
    script = "echo a; sleep 0.05; sleep 0.05; echo b; exec echo c"
    stethos("record", "-g", "-e", "syscalls:sys_enter_write", "bash", "-c", script)
    depths = [len(names(each)) for each in samples(stethos)]
    assert len(depths) == 3 and min(depths) > 5


@needs_root
def test_stacks_are_whole_from_the_first_instruction(stethos, spin):
    stethos("record", "-g", "-e", "page-faults:u", "-c", 1, spin, "plain", 0)
    found = [names(each) for each in samples(stethos)]
    assert found[0] == ["_start"] and len(found) > 30
    assert {stack[-1] for stack in found} <= ENTRY_POINTS


@needs_root
def test_without_bpf_only_cut_stacks_are_mentioned(stethos, spin):
    said = stethos("record", "-g", spin, "recursion", 100, 20, 1000, under=WITHOUT_BPF).stderr
    assert "outgrew" not in said and "BPF" not in said
    assert "warning" not in said
    assert whole_share(having(stacks_of(stethos), "c")) == 100
    said = stethos("record", "-g", spin, "recursion", 100, 500, 1000, under=WITHOUT_BPF).stderr
    assert "outgrew the 60 KB copied: as root" in said


@needs_root
def test_exec_is_not_mistaken_for_a_deep_stack(stethos):
    words = ["-g", "-e", "kmem:mm_page_free_batched", "env", "env", "true"]
    stethos("record", *words, under=WITHOUT_BPF)
    assert "not in memory, as during exec" in stethos("report", "--stdio").stdout


def test_cut_stacks_hang_under_one_root(unprivileged, spin):
    said = unprivileged("record", "-g", "-F", 500, spin, "recursion", 100, 2000, 100).stderr
    stacks = stacks_of(unprivileged)
    assert {way[0] for way in callers(stacks, "c")} == {"[truncated]"}
    stated = quality(unprivileged)["truncated_percent"]
    assert stated == pytest.approx(share(stacks, "[truncated]"), abs=0.1)
    assert f"{stated:.1f}% truncated" in said


@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
def test_pages_that_were_never_touched_do_not_end_a_stack(request, spin, user):
    stethos = request.getfixturevalue(user)
    stethos("record", "-g", spin, "recursion", 1000, 3, 12000)
    assert whole_share(stacks_of(stethos)) > (99 if user == "stethos" and not os.geteuid() else 50)


def test_frame_pointers_carry_on_where_the_copy_ends(unprivileged, build):
    spin = build("spin.c", "-O2", "-fno-omit-frame-pointer")
    way = the_way_to_c(unprivileged, spin, "recursion", 100, 50, 10000)
    assert way[-53:] == ("main", *["recurse"] * 50, "a", "b")


# ---- What lies on a stack


@pytest.mark.parametrize(
    "how, between",
    [("plain", ["main"]), ("qsort", ["main", "compare"]), ("signal", ["interrupted", "handler"])],
)
@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
def test_stacks_pass_through_the_c_library(request, spin, user, how, between):
    way = the_way_to_c(request.getfixturevalue(user), spin, how, 60)
    assert is_whole(way, between[-1], "a", "b") and between[0] in way


def test_stacks_pass_through_the_vdso(stethos, spin):
    stethos("record", "-g", spin, "vdso", 100)
    inside = [
        names(each)
        for each in samples(stethos)
        if any(frame["dso"] == "[vdso]" for frame in each["stack"])
    ]
    assert len(inside) > 50
    assert all("reads_clock" in stack and stack[-1] == "_start" for stack in inside)


@only_x86
def test_a_coroutine_is_whole_at_its_own_start(stethos, spin):
    assert the_way_to_c(stethos, spin, "coroutine", 60) == (
        "__start_context",
        "coroutine",
        "a",
        "b",
    )


def test_each_sample_goes_to_the_library_of_its_time(stethos, build):
    library = "void %s(int n) { for (volatile int i = 0; i < n; i++); }"
    first, second = (
        build(library % name, *NO_POINTERS, "-shared", "-fPIC", name=f"lib{name}.so")
        for name in ("first", "second")
    )
    source = r"""
        #include <dlfcn.h>
        #include <stdio.h>
        static void use(const char *path, const char *name) {
            void *library = dlopen(path, RTLD_NOW);
            void (*function)(int) = dlsym(library, name);
            printf("%p\n", function);
            function(10000000);
            dlclose(library);
        }
        void uses_first(const char *path) { use(path, "first"); }
        void uses_second(const char *path) { use(path, "second"); }
        int main(int argc, char **argv) {
            for (int i = 0; i < 3; i++) uses_first(argv[1]), uses_second(argv[2]);
        }"""
    addresses = stethos("record", "-g", build(source), first, second).stdout.split()
    assert len(set(addresses)) == 1
    stacks = stacks_of(stethos)
    for name in ("first", "second"):
        [way] = callers(stacks, name)
        assert is_whole(way, "main", f"uses_{name}", "use")


@pytest.mark.parametrize("user", ["stethos", "unprivileged"])
def test_short_processes_are_named_and_whole(request, spin, user):
    stethos = request.getfixturevalue(user)
    stethos("record", "-g", "sh", "-c", f"for i in 1 2 3 4 5; do {spin} plain 20; done")
    inside = [each for each in samples(stethos) if "c" in names(each)]
    assert len({each["pid"] for each in inside}) == 5
    assert {(each["comm"], names(each)[-1]) for each in inside} == {("spin", "_start")}


def test_no_byte_of_a_stack_is_written(stethos, build, tmp_path):
    # The frame pointer leads into the secret too, so the kernel takes it for a call chain.
    source = r"""
        #include <string.h>
        #include <unistd.h>
        int main() {
            volatile unsigned long secret[512];
            for (int i = 0; i < 512; i += 2)
                secret[i] = (unsigned long)&secret[i + 2],
                memcpy((void *)&secret[i + 1], "s3cr3t\0", 8);
        #ifdef __x86_64__
            __asm__ volatile("mov %0, %%rbp" : : "r"(secret) : "rbp");
        #endif
            for (volatile int i = 0; i < 30000000; i++);
            usleep(1000);
            _exit(0);
        }"""
    program = build(source, *NO_POINTERS)
    for how in (["-g"], ["--call-graph", "dwarf,8192"], ["--wall"]):
        stethos("record", "--no-compress", *how, program)
        assert share(stacks_of(stethos), "main") > 50
        assert b"s3cr3t" not in (tmp_path / "perf.data").read_bytes()


# ---- Any binary

KINDS = {
    "pie": ["-fPIE", "-pie"],
    "fixed": ["-fno-PIE", "-no-pie"],
    "static": ["-static"],
    "static-pie": ["-fPIE", "-static-pie"],
}
BUILDS = [
    (compiler, linker, kind)
    for compiler, linker, kind in itertools.product(
        ["gcc", "clang"], ["bfd", "gold", "lld", "mold"], KINDS
    )
    if (linker, kind) != ("gold", "static-pie")  # which it cannot make
]


@pytest.fixture(scope="module")
def objects(runners, tmp_path_factory):
    directory = tmp_path_factory.mktemp("objects")
    with runners("any", directory) as run:
        for compiler, code in itertools.product(["gcc", "clang"], ["-fPIE", "-fno-PIE"]):
            run(compiler, *NO_POINTERS, code, "-c", WORKLOADS / "spin.c", "-o", compiler + code)
    return directory


def test_every_compiler_linker_and_layout_gives_the_same_stack(stethos, run, objects):
    programs = ["-".join(choice).replace("static", "st") for choice in BUILDS]
    for program, (compiler, linker, kind) in zip(programs, BUILDS):
        code = objects / (compiler + ("-fno-PIE" if kind == "fixed" else "-fPIE"))
        run("gcc", f"-fuse-ld={linker}", *KINDS[kind], code, "-o", program)
    stethos("record", "-g", "sh", "-c", "; ".join(f"./{each} signal 15" for each in programs))
    stacks = stacks_of(stethos)
    for program in programs:
        [way] = callers(having(stacks, program[:15]), "c")
        assert is_whole(way, "handler", "a", "b") and {"main", "interrupted"} < set(way), program


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_stripping_costs_no_frame(stethos, run, build, flags):
    def outermost(program):
        """The addresses from the deepest recurse() down to _start, within the program."""
        stethos("record", "-g", "-F", 1000, program, "recursion", 40, 20)
        lines = stethos("script", "-F", "ip,dso", "--no-inline").stdout.strip().split("\n\n")
        stacks = [re.findall(r"(\w+) \(.*/spin\)", each) for each in lines]
        return {tuple(stack[-22:]) for stack in stacks if len(stack) > 22}

    program = build("spin.c", *NO_POINTERS, *flags, "-no-pie")
    run("strip", program, "-o", "spin")
    [named], [bare] = outermost(program), outermost("./spin")
    assert bare == named


def test_debug_frame_serves_where_there_are_no_unwind_tables(stethos, build):
    spin = build("spin.c", *NO_POINTERS, "-g", "-fno-asynchronous-unwind-tables", "-gz")
    assert is_whole(the_way_to_c(stethos, spin, "recursion", 60, 2), "recurse", "recurse", "a", "b")


@only_x86
@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
@pytest.mark.parametrize("how, above", [("signal", "handler"), ("qsort", "compare")])
def test_32_bit_programs(stethos, build, flags, how, above):
    way = the_way_to_c(stethos, build("spin.c", *NO_POINTERS, *NARROW, *flags), how, 60)
    assert is_whole(way, above, "a", "b") and "main" in way


@only_x86
@needs_root
def test_a_deep_32_bit_stack(stethos, build):
    spin = build("spin.c", *NO_POINTERS, *NARROW)
    way = the_way_to_c(stethos, spin, "recursion", 60, 500, 1000)
    assert is_whole(way, "main", *["recurse"] * 500, "a", "b")


def test_cpp_while_it_throws(stethos, build):
    source = r"""
        #include <functional>
        #include <stdexcept>
        #include <thread>
        __attribute__((noinline)) void thrower() { throw std::runtime_error("no"); }
        __attribute__((noinline)) void catcher(std::function<void()> call) {
            for (int i = 0; i < 50000; i++) try { call(); } catch (std::exception &) {}
        }
        int main() { std::thread(catcher, thrower).join(); }"""
    stethos("record", "-g", build(source, *NO_POINTERS, language="c++"))
    busy = collections.Counter(stethos("script", "-G", "-F", "tid").stdout.split())
    stacks = stacks_of(stethos, f"--tid={busy.most_common(1)[0][0]}")  # not main's time in exec
    assert share(stacks, "__cxa_throw") > 30 and whole_share(stacks) >= 97


def test_rust(stethos, run):
    run(shutil.which("rustc", path="/usr/bin") or "rustc", "-O", WORKLOADS / "spin.rs")
    stethos("record", "-g", "./spin")
    ways = callers(stacks_of(stethos), "spin::c")
    assert len(ways) == 2 and all(way[0] in ENTRY_POINTS and "spin::b" in way for way in ways)


@pytest.fixture(scope="module")
def go(runners, tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    with runners("any", directory) as run:
        for name, flags in {"debug_frame": "", "pointers": "-w"}.items():
            run("go", "build", f"-ldflags={flags}", "-o", name, WORKLOADS / "spin.go", timeout=300)
    return directory


@pytest.mark.parametrize("by", ["debug_frame", "pointers"])
def test_go(stethos, go, by):
    stethos("record", "-g", go / by, 250, 50)
    stacks = stacks_of(stethos)
    for way in callers(stacks, "main.c"):
        assert way[0].startswith("runtime.goexit") and way[-51:] == (*["main.a"] * 50, "main.b")
    assert share(stacks, "main.c") > 50 and share(stacks, "[truncated]") <= 1
    assert "skipped_deep_samples" not in quality(stethos)


def test_an_interpreter_is_whole(stethos):
    stethos("record", "-g", sys.executable, WORKLOADS / "interpreter.py", 5)
    stacks = stacks_of(stethos)
    roots = {stack[1] for stack in having(stacks, "Py_BytesMain")}  # unnamed if it is stripped
    assert len(roots) == 1 and "[truncated]" not in roots
    assert share(stacks, "Py_BytesMain") >= 98 and share(stacks, "[truncated]") <= 1


def test_a_compiler_is_whole(stethos):
    compiler = ["g++", "-O2", "-c", WORKLOADS / "compile_me.cc"]
    stethos("record", "-g", "-F", 1000, "timeout", 3, *compiler, status=None)
    stacks = having(stacks_of(stethos), "cc1plus")
    assert whole_share(stacks) >= 99


def test_the_quick_rules_agree_with_the_full_rows(stethos, perf):
    perf("record", "--call-graph", "dwarf", sys.executable, WORKLOADS / "interpreter.py", 2)
    quick = stethos("collapse").stdout
    assert quick == stethos("collapse", env={"STETHOS_UNWIND_THOROUGHLY": 1}).stdout
