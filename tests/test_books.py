"""A CPU profile adds up to the CPU time that the kernel charged, and its quality line is true."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from support.marks import kernel_is_hidden, needs_root
from support.profiles import NOT_SAMPLED, THREADS, quality, report, samples
from support.stacks import having, stacks_of, truth_of

pytestmark = pytest.mark.sampled

AT_ONCE = ("nice", "-n", "-15")  # or a busy machine makes each new task wait for its turn


@pytest.fixture(scope="module")
def elusive(build):
    return build("elusive.c", "-O1", "-g", "-pthread")


def nanoseconds(stacks, *frames):
    return having(stacks, *frames).total()


def share_of_pair(one, other):
    return 100 * one / (one + other)


@needs_root
@pytest.mark.parametrize(
    "how, options",
    [
        (("threads", 75, 3000), ()),
        (("threads", 700, 1000), ("-F", 499)),
        (("processes", 75, 3000), ()),
    ],
)
def test_tasks_that_live_for_less_than_a_period(stethos, elusive, how, options):
    truth = truth_of(
        stethos("record", "-g", "-e", "cpu-clock", *options, elusive, *how, under=AT_ONCE)
    )
    stacks = stacks_of(stethos)
    # Only their loops, since a new task's page faults come before it can read its clock.
    first, second = nanoseconds(stacks, "first", "count"), nanoseconds(stacks, "second", "count")
    # A timer for each thread would give the first function all of the samples, not a third. The
    # rounds are about as long as a period, so the two may keep step for a while.
    assert share_of_pair(first, second) == approx(
        share_of_pair(truth["first"], truth["second"]), abs=15
    )
    assert 0.5 < (first + second) / (truth["first"] + truth["second"]) < 1.03


@needs_root
@pytest.mark.parametrize("options", [(), ("-g",)])
def test_no_sample_of_another_process_is_kept(stethos, run, build, elusive, options):
    neighbour = run.start(build("known_split.c", "-O2"), 100000)
    target = run.start(elusive, "threads", 75, 1000000)
    stethos("record", *options, "-p", target.pid, "--", "sleep", 0.4)
    assert neighbour.poll() is None
    taken = samples(stethos)
    assert {sample["pid"] for sample in taken} == {target.pid}
    assert len({sample["tid"] for sample in taken}) > 10


@needs_root
def test_a_command_is_sampled_from_its_exec(stethos):
    stethos("record", "-e", "cpu-clock", "-F", 20000, "ls", "-lR", "/usr/include/linux")
    assert {sample["comm"] for sample in samples(stethos)} == {"ls"}


@needs_root
def test_samples_that_fall_inside_bpf_are_rescued(stethos, elusive):
    truth = truth_of(stethos("record", "-g", "-e", "cpu-clock", elusive, "bpf", 170, 3000))
    stacks = stacks_of(stethos)
    assert share_of_pair(nanoseconds(stacks, "first"), nanoseconds(stacks, "look_up")) == approx(
        share_of_pair(truth["first"], truth["second"]), abs=3
    )
    assert not [
        stack for stack in stacks if re.match(r"bpf_prog_[0-9a-f]{16}|bpf_trace_run", stack[-1])
    ]
    assert nanoseconds(stacks, "look_up", "__hrtimer_run_queues") < stacks.total() / 100


@needs_root
def test_threads_whose_ids_collide_keep_their_shares(stethos, elusive):
    truth = truth_of(stethos("record", "-g", "-e", "cpu-clock", elusive, "namesakes", 1000, 500))
    stacks = stacks_of(stethos)
    deep, shallow = nanoseconds(stacks, "deep", "count"), nanoseconds(stacks, "shallow", "count")
    assert shallow == approx(truth["second"], rel=0.05)
    assert deep == approx(truth["first"], rel=0.25)  # whose own clock includes the copying


@needs_root
@pytest.mark.parametrize(
    "way, rounds, options",
    # Three in four of the handler's deep samples are skipped, so it needs more of them.
    [("frames", 600, ()), ("handler", 2400, ()), ("handler", 2400, ("-c", 250000))],
)
def test_copying_is_not_charged_to_a_large_frame(stethos, elusive, way, rounds, options):
    stethos("record", "-g", "-e", "cpu-clock", *options, elusive, way, 1000, rounds)
    stacks = stacks_of(stethos)
    big, small = nanoseconds(stacks, "big_frame"), nanoseconds(stacks, "small_frame")
    assert share_of_pair(big, small) == approx(50, abs=2.5)
    assert way == "frames" or quality(stethos)["skipped_deep_samples"] > 0


@needs_root
def test_overhead_is_stated(stethos, build):
    spin = build("spin.c", "-O2", "-pthread")
    said = stethos("record", "-g", "-e", "cpu-clock", "-F", 25000, spin, "plain", 200).stderr
    overhead = quality(stethos)["overhead_percent"]
    assert (f"{overhead:.1f}% overhead" in said) == (overhead > 5) and overhead > 1


def test_short_threads_that_cannot_be_sampled_are_written_off(unprivileged, elusive):
    result = unprivileged("record", "-g", elusive, "threads", 75, 3000)
    assert re.search(r"\d\d\.\d% not sampled \]\n(.*\n)*  Not sampled: .*as root", result.stderr)
    stacks = stacks_of(unprivileged)
    assert stacks.total() == approx(truth_of(result)["all"], rel=0.05)
    assert nanoseconds(stacks, NOT_SAMPLED) > stacks.total() / 5


@kernel_is_hidden
def test_time_in_the_kernel_is_written_off_to_its_thread(unprivileged, elusive):
    result = unprivileged("record", "-e", "cpu-clock", elusive, "kernel", 1000, 700)
    assert "time in the kernel is not sampled" in result.stderr
    assert "Not sampled: the time was in the kernel" in result.stderr
    truth, stacks = truth_of(result), stacks_of(unprivileged)
    assert stacks.total() == approx(truth["all"], rel=0.03)
    assert nanoseconds(stacks, "reader", NOT_SAMPLED) > truth["second"] * 0.85
    assert nanoseconds(stacks, "count") == approx(truth["first"], rel=0.05)

    half = stacks_of(unprivileged, "--time", "0%-50%")
    assert 0.2 < nanoseconds(half, NOT_SAMPLED) / nanoseconds(stacks, NOT_SAMPLED) < 0.8
    assert NOT_SAMPLED not in unprivileged("script").stdout

    os.symlink(unprivileged.program[0], unprivileged.directory / "perf")
    unprivileged.program = [unprivileged.directory / "perf"]
    as_perf = unprivileged("report", "--stdio")
    assert NOT_SAMPLED not in as_perf.stdout and "% not sampled" in as_perf.stderr


def test_a_thread_that_starts_late_owes_nothing(stethos, elusive):
    """The recorder reads the clocks before it has heard of the newest threads."""
    stethos("record", "-e", "cpu-clock", elusive, "latecomers", 550000, 4)
    assert quality(stethos)["not_sampled_percent"] < 2


def test_time_that_was_left_out_on_request_is_not_missing(stethos, elusive):
    said = stethos("record", "-e", "cpu-clock:u", elusive, "kernel", 1000, 100).stderr
    assert "not sampled" not in said and NOT_SAMPLED not in stethos("report", "--stdio").stdout


def test_time_while_disabled_is_not_missing(stethos, build):
    stethos(
        "record", "-e", "cpu-clock", "-D", 300, build("spin.c", "-O2", "-pthread"), "plain", 600
    )
    assert quality(stethos)["not_sampled_percent"] < 10


@needs_root
def test_a_stalled_recorder_stays_small_and_counts_its_losses(stethos, build, unsanitized):
    command = (build("spin.c", "-O2", "-pthread"), "recursion", 2500, 125, 4000)
    recorder = stethos.start("record", "-g", "-e", "cpu-clock", *command)
    time.sleep(0.5)
    os.kill(recorder.pid, signal.SIGSTOP)
    time.sleep(2)
    os.kill(recorder.pid, signal.SIGCONT)
    peak = 0
    while recorder.poll() is None:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{recorder.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        time.sleep(0.02)
    assert 0 < peak < 300 * 1024
    said = recorder.finish().stderr
    # Whether or not it could catch up without losses, the total is the program's own time.
    overhead = quality(stethos)["overhead_percent"] / 100
    assert stacks_of(stethos).total() == approx(2.5e9 * (1 - overhead), rel=0.05)
    assert ("Lost:" in said) == (quality(stethos)["lost"] > 0)


def test_the_line_is_about_the_samples_shown(stethos, elusive):
    events = ("-e", "page-faults,cpu-clock")
    said = stethos("record", "-g", *events, elusive, "threads", 100000, 1).stderr
    assert re.search(r"of page-faults\S* at \d+ Hz, [\d,]+ of cpu-clock\S* at [34],\d\d\d Hz", said)
    clock = [each for each in samples(stethos) if each["event"].startswith("cpu-clock")]
    drawn = stethos("flame", "-e", "cpu-clock", "-o", "f.svg").stderr
    assert re.search(rf" {len(clock):,} samples at [34],\d\d\d Hz; ", drawn)
    stretch = ("--time", "0%-30%")
    assert quality(stethos, *stretch)["samples"] == len(samples(stethos, *stretch)) < len(clock)


def test_what_was_not_measured_is_not_zero(stethos, build):
    program = build("known_split.c", "-O2")
    assert "truncated" not in stethos("record", "--call-graph", "fp", program, 30).stderr
    assert report(stethos)["quality"]["truncated_percent"] is None
    assert "truncated" in stethos("record", "-g", program, 30).stderr
    assert "truncated" in stethos("report", "--stdio").stdout
    assert "truncated" not in stethos("report", "--stdio", "--no-children", "-g", "none").stdout


@needs_root
def test_waits_do_not_dilute_the_unnamed_share(stethos, build):
    source = """
        #include <unistd.h>
        volatile long sink;
        int main() {
            for (int i = 0; i < 1000; i++) usleep(1);
            for (long i = 0; i < 100000000; i++) sink++;
        }"""
    stethos("record", "--wall", build(source, "-O1", "-s"))
    taken = samples(stethos)
    running = [each for each in taken if each["event"] == "cpu-clock"]
    unnamed = [each for each in running if "+0x" in (each["stack"][0]["symbol"] or "+0x")]
    assert len(taken) > 1.5 * len(running)
    assert quality(stethos)["unnamed_percent"] == approx(100 * len(unnamed) / len(running), abs=2)


def test_a_recorder_that_is_held_up_invents_no_time(stethos, build):
    """The threads' clocks are read after /proc/stat, and this one ends before the next reading."""
    delay = ("-P", "/proc/stat", "-e", "inject=openat:delay_enter=100000")
    program = (build(THREADS, name="threads"), "480=spinner")
    slowed = {"under": ("strace", "-o", "log", *delay), "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    stethos("record", "-e", "cpu-clock", *program, **slowed)
    assert report(stethos)["events"][0]["period"] == approx(480e6, rel=0.05)
