"""The portable binary on Debian 11's Linux 5.10: each command works, or says what is lacking."""

import contextlib
import json
import re
import subprocess

import pytest

from support import ROOT, WORKLOADS, kernel
from support.guests import Guest, Machine
from support.profiles import folded, share
from support.stacks import ENTRY_POINTS, PHASES, callers, having, truth_of, whole_share
from support.tracing import FREESTANDING

MACHINE = "x86_64-5.10"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.guest,
    pytest.mark.sampled,
    pytest.mark.xdist_group(MACHINE),
]
either_user = pytest.mark.parametrize("unprivileged", [False, True], ids=["root", "nobody"])


@pytest.fixture(scope="module")
def machine(binary, tmp_path_factory):
    if binary != ROOT / "build" / "stethos":
        pytest.skip("the portable binary is made of the optimised build")
    subprocess.run(["ninja", "-C", binary.parent, "packaging/stethos-portable"], check=True)
    portable = tmp_path_factory.mktemp("portable") / "stethos"
    subprocess.run(
        ["strip", "-o", portable, binary.parent / "packaging/stethos-portable"], check=True
    )
    with contextlib.closing(Machine(MACHINE, portable, tmp_path_factory.mktemp("guest"))) as made:
        yield made


@pytest.fixture
def old(machine, build):
    return Guest(machine, build.cache)


def test_doctor_names_what_is_lacking(old):
    assert old("uname -r").stdout.startswith("5.10.")
    assert re.search(r"no +BPF .*\n.*Linux 5.17", old("stethos doctor").stdout)
    assert "CAP_BPF" in old("stethos doctor", unprivileged=True).stdout


@either_user
def test_stat_counts(old, unprivileged):
    said = old("stethos stat true", unprivileged=unprivileged).stderr
    assert re.search(r"[1-9]\d* +page-faults" + (":u" if unprivileged else " "), said)


@either_user
def test_a_flame_graph_has_the_known_shares(old, unprivileged):
    split = old.build("known_split.c", "-O2", "-static")
    script = f"stethos record -Ng -F 200 {split} 300; stethos flame -o flame.svg; stethos collapse"
    stacks = having(folded(old(script, unprivileged=unprivileged).stdout), "work")
    assert whole_share(stacks) == 100 and b"sixty" in old.get("flame.svg")
    assert share(stacks, "sixty") == pytest.approx(60, abs=15)


def test_deep_stacks_are_whole_in_running_processes(old):
    """They have 1.2 MB, of which every other page was never touched."""
    split = old.build("known_split.c", "-O2", "-static")
    for target in ("-p", "--tree"):
        old(f"{split} 99999 150 8192 & stethos record -Ng -F 50 {target} $! -- sleep 2")
        ways = callers(old.stacks(), "work")
        assert {(way[0], way.count("descend")) for way in ways} == {("_start", 150)}


def test_deep_stacks_are_whole_in_threads_and_at_tracepoints(old):
    spin = old.build("spin.c", "-O2", "-fomit-frame-pointer", "-static")
    for event, how in ("-F 100", "threads 1000"), ("-e raw_syscalls:sys_enter", "recursion 0"):
        old(f"stethos record -Ng {event} {spin} {how} 500 1000")
        [way] = callers(old.stacks(), "c")
        assert way[0] in ENTRY_POINTS and way.count("recurse") == 500


def test_a_stack_that_was_switched_from_is_said_to_be_cut(old):
    switches = old.build("switches.c", "-O2")
    said = old(f"stethos record -Ng -F 100 {switches} heap-handler 1000").stderr
    assert re.search(r"Truncated: .*needs Linux 5.17", said)


def test_waiting_has_stacks_and_wakers(old):
    waits = old.build("known_waits.c", "-O2", "-static")
    result = old(f"stethos record -N --wall -F 100 {waits} 3 300")
    truth = truth_of(result)
    stacks = old.stacks(f"--tid={truth['tid']}")
    assert stacks.total() == pytest.approx(truth["lifetime"], rel=0.1)
    assert all(whole_share(having(stacks, phase)) == 100 for phase in PHASES)
    woken = old("stethos collapse --wakers").stdout
    assert re.search(r"waits_for_pipe;.*\[woken by known_waits\];_start;.*main", woken)

    old(f"{waits} 1 3000 & sleep 1; kill -STOP $!; stethos record -N --wall -p $! -- sleep 0.3")
    assert whole_share(old.stacks()) == 100


def test_waiting_without_privileges_is_labelled(old):
    said = old("stethos record -N --wall sleep 0.3", unprivileged=True).stderr
    assert "stacks unknown" in said and "run as root" in said


def test_python_frames_are_read_at_the_sample(old):
    script = old.put(WORKLOADS / "mixed.py")
    old(
        f"stethos record -Ng -e syscalls:sys_enter_clock_nanosleep /usr/bin/python3 -S {script} 300"
    )
    assert share(old.stacks(), "nap") == 100
    burn = "def burn():\n for _ in range(1000000): pass\nburn()"
    old(f"stethos record -Ng -F 100 /usr/bin/python3 -S -c '{burn}'")
    assert having(old.stacks(), "<module> (<string>)", "burn")


@either_user
def test_explain_top_and_the_agent_find_the_hot_function(old, unprivileged):
    split = old.build("known_split.c", "-O2", "-static")
    said = old(
        f"""stethos explain -- {split} 150; echo @@
        {split} 99999 &
        stethos top -p $! -F 200 -d 1 --iterations 1; echo @@
        stethos agent --store store -p $! -- sleep 2; kill $!; stethos collapse -i store""",
        unprivileged=unprivileged,
    ).stdout
    assert ["sixty" in part for part in said.split("@@")] == [True] * 3


def test_a_heap_is_sampled_but_cannot_be_probed(old):
    program = old.build("#include <stdlib.h>\nint main() { return !malloc(12345); }", "-O0")
    held = old(f"stethos heap -N --exact {program} && stethos collapse", unprivileged=True).stdout
    assert re.search(r";main(;malloc)? 12345$", held, re.M)
    assert "Linux 5.17" in old(f"stethos heap --probes {program}", status=1).stderr


def test_calls_are_traced_without_their_strings(old):
    program = old.build("known_calls.c", *FREESTANDING)
    said = old(f"stethos trace {program}").stderr
    assert re.search(r"shown as addresses.*Linux 5.17", said)
    assert re.search(r"openat\(.*0x\w+.* = 3", said) and "nanosleep(" in said


def test_probes_count_calls(old):
    program = old.build("known_latencies.c", "-O2", "-g", "-static")
    timing = old(f"stethos latency --json -x {program} main -- {program} calls 10").stdout
    assert [group["count"] for group in json.loads(timing)["groups"]] == [1]
    hits = old(
        """stethos probe -q 'sized=vfs_write count'; trap 'stethos probe -q --del sized' EXIT
        stethos record -qN -e probe:sized dd if=/dev/zero of=out bs=1234 count=5 status=none
        stethos script -F trace"""
    ).stdout
    assert hits.count(f"count={1234:#x}") == 5


def test_the_kernels_work_is_analysed(old, stethos, tmp_path):
    program = old.build(*kernel.WORKLOAD)
    for command, work, check in [
        ("sched", "spinners 200", kernel.check_spinners),
        ("kmem", "pipes 100", lambda stethos: kernel.check_pipes(stethos, 100)),
    ]:
        old(f"stethos {command} record -N -- {program} {work}")
        (tmp_path / "perf.data").write_bytes(old.get("perf.data"))
        check(stethos)
    assert "TIMER" in old("stethos kwork record -N -- sleep 0.5; stethos kwork report").stdout


def test_only_the_programs_own_locks_can_be_watched(old):
    program = old.build(*kernel.WORKLOAD)
    assert "Linux 5.19" in old(f"stethos lock contention -- {program} mutex 100", status=1).stderr
    result = old(f"stethos lock contention --user -- {program} mutex 100")
    assert "the_mutex" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "trace",
        "latency main --",
        "lock contention --",
        "sched record",
        "kmem record",
        "kwork record",
    ],
)
def test_tracing_without_privileges_names_a_remedy(old, words):
    program = old.build("int main() {}")
    assert "sudo" in old(f"stethos {words} {program}", unprivileged=True, status=1).stderr
