"""A flood of tracepoints: the entry and exit of 600,000 system calls."""

from collections.abc import Iterator
from pathlib import Path

from bench.losses import samples_and_losses
from bench.rows import Bench, Verdict, need_root

BYTES = 300_000
EVENTS = 4 * BYTES  # a read and a write for each, entered and left


def flood(scale: int = 1) -> list[str]:
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={BYTES * scale}"]
    return ["-e", "raw_syscalls:*", "--", *copy]


def flood_recording(bench: Bench, scale: int = 1) -> Path:
    need_root()
    return bench.perf_recording(f"syscalls-{scale}.data", "-m", "8M", *flood(scale))


def record_syscalls(bench: Bench) -> Iterator[Verdict]:
    """record 1.2 million raw_syscalls events, against perf record -m 8M"""
    need_root()
    race = bench.race(
        ["record", "-o", "ours.data", *flood()],
        ["record", "-m", "8M", "-o", "theirs.data", *flood()],
    )
    yield race.faster_than_perf(1)
    samples, lost = samples_and_losses(bench, "ours.data")
    yield Verdict("none lost", f"{lost} lost, {samples} kept", lost == 0 and samples >= EVENTS)


def script_syscalls(bench: Bench) -> Iterator[Verdict]:
    """script on 1.2 million raw_syscalls events"""
    yield bench.race(["script", "-i", flood_recording(bench)], rounds=5).faster_than_perf(10)


ROWS = [record_syscalls, script_syscalls]
