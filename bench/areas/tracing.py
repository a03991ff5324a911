"""trace on a program that does nothing but 600,000 system calls."""

import shutil
from collections.abc import Iterator

from bench.rows import Bench, Verdict, faster, need_root
from bench.running import Command, Timing

BYTES = 300_000
FLOOD = ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={BYTES}"]


def trace_all(bench: Bench) -> Iterator[Verdict]:
    """trace printing 600,000 calls to a file"""
    need_root()
    race = bench.race(["trace", "-o", "ours.txt", *FLOOD], ["trace", "-o", "theirs.txt", *FLOOD])
    yield race.faster_than_perf(4)
    theirs = None
    if shutil.which("strace"):
        strace = Command("strace", ["strace", "-o", "theirs.txt", *FLOOD], True)
        theirs = Timing.of("strace", bench.runner.take_turns([strace], 3)[0])
        bench.log(str(theirs))
    yield faster(race.ours, theirs, "strace", 10)
    text = (bench.runner.directory / "ours.txt").read_bytes()
    writes = text.count(b"write(fd: 1</dev/null>")
    yield Verdict("none lost", f"{writes} writes", writes == BYTES and b"LOST" not in text)


def trace_summary(bench: Bench) -> Iterator[Verdict]:
    """trace -s on 600,000 calls"""
    need_root()
    yield bench.race(["trace", "-s", "-o", "out.txt", *FLOOD]).faster_than_perf(8)


def trace_filtered(bench: Bench) -> Iterator[Verdict]:
    """trace -e openat, passing over 600,000 calls"""
    need_root()
    yield bench.race(["trace", "-e", "openat", "-o", "out.txt", *FLOOD]).faster_than_perf(1)


def trace_true(bench: Bench) -> Iterator[Verdict]:
    """trace true"""
    need_root()
    yield bench.race(["trace", "-o", "out.txt", "true"], rounds=9).faster_than_perf(2)


ROWS = [trace_all, trace_summary, trace_filtered, trace_true]
