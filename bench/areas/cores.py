"""How reading grows with the number of threads, on a recording of ours of ten million samples."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Skipped, Verdict, need_root
from bench.running import Command, Timing, Word

SAMPLES = 10_000_000
BY_FUNCTION = ["--sort", "comm,dso,symbol"]


def large_recording(bench: Bench) -> Path:
    """A tracepoint gives in seconds as many stacks as a timer would in many minutes."""
    path, program = (bench.runner.directory / name for name in ("ten-million.data", "many_stacks"))
    if not path.exists():
        need_root()
        flags = ["-O1", "-fno-omit-frame-pointer", "-pthread"]
        subprocess.run(["cc", *flags, "-o", program, WORKLOADS / "many_stacks.c"], check=True)
        options = ["--call-graph", "fp", "-e", "syscalls:sys_enter_getppid"]
        run = bench.runner.run(bench.stethos("record", *options, "-o", path, program, SAMPLES))
        bench.log(run.stderr.strip().splitlines()[-1])
    return path


def timings(bench: Bench, words: list[Word], *ways: list[Word]) -> list[Timing]:
    words = [*words, "-i", large_recording(bench)]
    commands = [
        Command(" ".join(map(str, way)) or "all", bench.stethos(*words, *way).words) for way in ways
    ]
    runs = bench.runner.take_turns(commands, rounds=3)
    found = [Timing.of(command.label, own) for command, own in zip(commands, runs)]
    bench.log("; ".join(map(str, found)))
    return found


def scaling(bench: Bench, *words: Word) -> Iterator[Verdict]:
    if len(os.sched_getaffinity(0)) < 2:
        raise Skipped("this needs two CPUs")
    one, two = timings(bench, list(words), ["--jobs", 1], ["--jobs", 2])
    gain = one.seconds / two.seconds
    yield Verdict("two cores 1.7× one", f"{gain:.2f}×", gain >= 1.7)
    # For as long as one of the two cores was idle, the other did serial work.
    serial = 100 * max(2 * two.seconds - two.cpu_seconds, 0) / two.cpu_seconds
    yield Verdict("under 5% of the work is serial", f"{serial:.1f}%", serial < 5)


def cores_report(bench: Bench) -> Iterator[Verdict]:
    """report on ten million samples, with two threads against one"""
    yield from scaling(bench, "report", "--stdio", *BY_FUNCTION)


def cores_flame(bench: Bench) -> Iterator[Verdict]:
    """flame on ten million samples, with two threads against one"""
    yield from scaling(bench, "flame", "-o", "flame.svg")


def cores_view(bench: Bench) -> Iterator[Verdict]:
    """view on ten million samples, with two threads against one"""
    yield from scaling(bench, "view", "-o", "profile.html")


def time_slice(bench: Bench) -> Iterator[Verdict]:
    """report --time on a hundredth of ten million samples"""
    whole, part = timings(bench, ["report", "--stdio", *BY_FUNCTION], [], ["--time", "1%/50"])
    share = 100 * part.seconds / whole.seconds
    yield Verdict("under 5% of the whole's time", f"{share:.1f}%", share < 5)


ROWS = [cores_report, cores_flame, cores_view, time_slice]
