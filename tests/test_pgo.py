"""Profiles for compilers: each real consumer takes ours, and acts on it."""

import glob
import platform
import re
import shutil
from pathlib import Path

import pytest

from support import WORKLOADS
from support.made import BRANCH_STACK, MadeFile

SOURCE = WORKLOADS / "lopsided.c"
CLANG = ["clang", "-O2", "-g", "-fdebug-info-for-profiling", "-fno-unroll-loops", SOURCE]
ROUNDS = 200

# Prints the address of each instruction that a program runs.
STEPPER = r"""
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int child = fork(), status;
    if (!child && !ptrace(PTRACE_TRACEME))
        execv(argv[1], argv + 1);
    for (struct user_regs_struct now; wait(&status) > 0 && WIFSTOPPED(status);) {
        ptrace(PTRACE_GETREGS, child, 0, &now);
        printf("%llx\n", now.rip);
        ptrace(PTRACE_SINGLESTEP, child, 0, 0);
    }
}"""

GO = """package main

var sink uint64

type stirrer interface{ stir(uint64) uint64 }
type often struct{}
type rare struct{}

func (often) stir(x uint64) uint64 {
    for i := 0; i < 200; i++ {
        x = x*6364136223846793005 + x>>7
    }
    return x
}
func (rare) stir(x uint64) uint64 { return x + 1 }

//go:noinline
func loop(all []stirrer) {
    for i := 0; i < 1000000; i++ {
        sink = all[min(i, 1)].stir(sink) // the call
    }
}

func main() { loop([]stirrer{rare{}, often{}}) }
"""

RUST = """#![feature(bench_black_box)]
use std::hint::black_box;
#[inline(never)] #[no_mangle] pub fn busy(n: u64) -> u64 {
    let mut x = 1u64;
    for i in 0..n { x = x.wrapping_mul(6364136223846793005).wrapping_add(i ^ x >> 7); }
    x
}
#[inline(never)] #[no_mangle] pub fn idle(n: u64) -> u64 { n / black_box(3) }
fn main() { println!("{}", busy(black_box(100_000_000)) + idle(black_box(5))); }
"""


def bolt_tool(name):
    found = sorted(glob.glob(f"/usr/lib/llvm-*/bin/{name}"))
    if not found or platform.machine() != "x86_64":
        pytest.skip("this needs BOLT, on x86-64")
    return found[-1]


@pytest.fixture(scope="module")
def traced(runners, build, tmp_path_factory):
    """A program, and a recording that has each branch of its loop exactly once."""
    if platform.machine() != "x86_64":
        pytest.skip("the stepper reads x86-64's registers")
    directory = tmp_path_factory.mktemp("traced")
    with runners("any", directory) as run:
        run(*CLANG, "-static", "-Wl,--emit-relocs", "-o", "app")
        listing = run("objdump", "-d", "--no-show-raw-insn", "app").stdout
        steps = [int(each, 16) for each in run(build(STEPPER), "./app", ROUNDS).stdout.split()]
    addresses = [int(each, 16) for each in re.findall(r"^ +([0-9a-f]+):", listing, re.M)]
    following = dict(zip(addresses, addresses[1:]))
    entry = int(re.search(r"^(\w+) <choose>:", listing, re.M)[1], 16)
    steps = steps[steps.index(entry) - 1 :]
    steps = steps[: steps.index(following[steps[0]]) + 1]
    taken = [pair for pair in zip(steps, steps[1:]) if following[pair[0]] != pair[1]]
    made = MadeFile(BRANCH_STACK)
    made.run(directory / "app", 0x401000, 0x100000, 0x1000)
    made.sample(entry, branches=taken[::-1])
    made.write(directory / "perf.data")
    return directory


def test_branch_records_give_llvm_the_true_counts(stethos, run, traced):
    said = stethos("export", "--format", "llvm", "-i", traced / "perf.data").stderr
    assert "app has 100.0% of the samples" in said and "with branch records" in said
    shown = run("llvm-profdata", "show", "--sample", "profile.prof").stdout
    functions = dict(re.findall(r"^Function: (\w+): (.*?)(?=^Function|\Z)", shown, re.M | re.S))
    assert set(functions) == {"choose", "mostly", "seldom"}
    assert re.match(r"\d+, 180,", functions["mostly"]) and re.match(
        r"\d+, 20,", functions["seldom"]
    )
    assert "inlined callee: stir: 180," in functions["mostly"]
    for line in ["3: 200", "4: 20, calls: seldom:20", "6: 180, calls: mostly:180", "8: 0"]:
        assert f"  {line}\n" in functions["choose"]


def test_branch_records_give_bolt_what_perf2bolt_does(stethos, run, traced, perf):
    def jumps(name):
        lines = (run.directory / name).read_text().splitlines()
        return {tuple(line.split()[:6]): int(line.split()[7]) for line in lines}

    stethos("export", "--format", "bolt", "-i", traced / "perf.data")
    run(bolt_tool("perf2bolt"), "-p", traced / "perf.data", "-o", "theirs", traced / "app")
    ours, theirs = jumps("profile.fdata"), jumps("theirs")
    assert len(theirs) > 5 and theirs.items() <= ours.items()
    assert sum(count for jump, count in ours.items() if jump[4:] == ("seldom/1", "0")) == 20
    said = run(bolt_tool("llvm-bolt"), traced / "app", "-data=profile.fdata", "-o", "/dev/null")
    assert re.search(r"BOLT-INFO: 4 out of \d+ functions", said.stdout)
    assert "invalid" not in said.stdout + said.stderr


@pytest.mark.sampled
def test_clang_learns_which_function_is_hot_without_branch_records(stethos, run):
    run(*CLANG, "-o", "app")
    stethos("record", "-e", "cpu-clock", "--", "./app", 60_000_000)
    stethos("export", "--format", "llvm")
    code = run(*CLANG, "-fprofile-sample-use=profile.prof", "-S", "-emit-llvm", "-o", "-").stdout

    def entered(name):
        node = re.search(rf"^define .* @{name}\(.* !prof (!\d+)", code, re.M)[1]
        return int(re.search(rf'^{node} = .*"function_entry_count", i64 (-?\d+)', code, re.M)[1])

    assert entered("mostly") > 2 * entered("seldom") > 0 >= entered("never")
    assert '"branch_weights"' in code


@pytest.mark.sampled
def test_bolt_moves_the_sampled_functions_together(stethos, run):
    bolt = bolt_tool("llvm-bolt")
    run(*CLANG, "-Wl,--emit-relocs", "-o", "app")
    for name in "a", "b":
        stethos("record", "-e", "cpu-clock", "-o", name, "--", "./app", 30_000_000)
    stethos("export", "--format", "bolt", "a", "b")
    lines = (run.directory / "profile.fdata").read_text().splitlines()
    printed = [stethos("script", "-i", name, "-F", "ip,sym").stdout for name in "ab"]
    assert lines[0].startswith("no_lbr cpu-clock")
    ours = sum(int(line.split()[3]) for line in lines if line.startswith("1 mostly "))
    assert ours == "".join(printed).count(" mostly\n") > 0
    run(bolt, "app", "-data=profile.fdata", "-reorder-functions=exec-count", "-o", "bolted")
    run("./bolted", 1000)
    symbols = [line.split() for line in run("nm", "bolted").stdout.splitlines()]
    at = {each[2]: int(each[0], 16) for each in symbols if len(each) == 3}
    moved = {name for name in ("choose", "mostly", "seldom", "never") if at[name] > 0x100000}
    assert moved == {"choose", "mostly", "seldom"}


@pytest.mark.sampled
def test_rustc_takes_the_profile(stethos, run, tmp_path):
    if not Path("/usr/bin/rustc").exists():
        pytest.skip("Debian's rustc is not installed")
    (tmp_path / "app.rs").write_text(RUST)
    rustc = ["env", "RUSTC_BOOTSTRAP=1", "/usr/bin/rustc", "-O", "-g", "app.rs"]
    run(*rustc, "-Zdebug-info-for-profiling")
    stethos("record", "-e", "cpu-clock", "--", "./app")
    stethos("export", "--format", "llvm")
    run(*rustc, "-Zprofile-sample-use=profile.prof", "--emit=llvm-ir")
    code = (tmp_path / "app.ll").read_text()
    node = re.search(r"^define .* @busy\(.* !prof (!\d+)", code, re.M)[1]
    assert re.search(rf'^{node} = .*"function_entry_count", i64 [1-9]', code, re.M)
    assert '"ProfileFormat", !"SampleProfile"' in code


@pytest.mark.sampled
@pytest.mark.thorough
def test_go_devirtualises_the_hot_call(stethos, run, tmp_path):
    if not shutil.which("go1.26"):
        pytest.skip("this needs go1.26, which ./dev test takes from conda-forge")
    (tmp_path / "main.go").write_text(GO)
    go = ["env", f"GOCACHE={Path.home()}/.cache/go-build", "go1.26"]
    run(*go, "build", "-o", "app", "main.go", timeout=300)
    stethos("record", "-g", "-e", "cpu-clock", "--", "./app")
    stethos("export", "--format", "pprof")
    # Only this package is built anew: -pgo would rebuild the whole runtime.
    flags = f"-gcflags=-m -pgoprofile={tmp_path}/profile.pb.gz"
    said = run(*go, "build", flags, "-o", "app", "main.go", timeout=300).stderr
    line = GO[: GO.index("// the call")].count("\n") + 1
    assert re.search(rf"main.go:{line}:\d+: PGO devirtualizing interface call .*often", said)


def test_of_several_events_the_clock_counts(stethos, build):
    stethos("record", "-e", "page-faults,cpu-clock", build("known_split.c", "-O2", "-g"), 30)
    assert stethos("export", "--format", "bolt", "-o", "-").stdout.startswith("no_lbr cpu-clock")


def test_another_build_is_not_left_out_in_silence(stethos, run):
    for level in "12":
        run("gcc", f"-O{level}", "-g", WORKLOADS / "known_split.c", "-o", "app")
        stethos("record", "-o", level, "./app", 30)
    assert "other builds of app" in stethos("export", "--format", "bolt", "-i", 1, "-i", 2).stderr
    assert "other builds" not in stethos("export", "--format", "bolt", "-i", 2).stderr


def test_a_binary_that_lacks_what_the_format_needs_is_refused(stethos, run, traced, tmp_path):
    run("strip", traced / "app", "-o", "app")
    made = MadeFile()
    made.run(tmp_path / "app", 0x401000, 0x100000, 0x1000)
    made.sample(0x401800)
    made.write(tmp_path / "perf.data")
    assert "Build it with -g" in stethos("export", "--format", "llvm", status=1).stderr
    assert "app is stripped" in stethos("export", "--format", "bolt", status=1).stderr
    (tmp_path / "app").unlink()
    assert "cannot find the build" in stethos("export", "--format", "bolt", status=1).stderr
    assert not list(tmp_path.glob("profile.*"))
