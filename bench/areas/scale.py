"""The reading rows again, on recordings ten times as large."""

from collections.abc import Callable, Iterator
from pathlib import Path

from bench.areas.tracepoints import flood_recording
from bench.rows import Bench, Verdict, memory_under
from bench.running import Command, Timing, Word


def timings(bench: Bench, recording: Callable[[int], Path], *words: Word) -> list[Timing]:
    """On the usual file and the large one."""
    commands = [
        Command(path.name, bench.stethos(*words, "-i", path).words)
        for path in map(recording, (1, 10))
    ]
    runs = bench.runner.take_turns(commands, rounds=5)
    found = [Timing.of(command.label, own) for command, own in zip(commands, runs)]
    bench.log("; ".join(map(str, found)))
    return found


def time_grows_in_step(small: Timing, large: Timing) -> Verdict:
    ratio = large.seconds / small.seconds
    return Verdict("at most 12× the time", f"{ratio:.1f}×", ratio <= 12)


def scale_dwarf(bench: Bench) -> Iterator[Verdict]:
    """report on a DWARF file of 2.6 GB or more"""
    small, large = timings(bench, bench.dwarf_recording, "report", "--stdio")
    yield time_grows_in_step(small, large)
    yield memory_under(large, 150)


def scale_fp(bench: Bench) -> Iterator[Verdict]:
    """report on ten times the frame-pointer file, whose distinct stacks grow with it"""
    yield time_grows_in_step(*timings(bench, bench.fp_recording, "report", "--stdio"))
    flat = timings(bench, bench.fp_recording, "report", "--stdio", "--no-children", "-g", "none")
    yield memory_under(flat[1], 200, " without stacks")


def scale_syscalls(bench: Bench) -> Iterator[Verdict]:
    """script on 12 million raw_syscalls events"""
    small, large = timings(bench, lambda scale: flood_recording(bench, scale), "script")
    yield time_grows_in_step(small, large)
    yield memory_under(large, 80)


ROWS = [scale_dwarf, scale_fp, scale_syscalls]
