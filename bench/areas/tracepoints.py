"""A flood of tracepoints: the entry and exit of 600,000 system calls."""

from collections.abc import Iterator

from bench.losses import samples_and_losses
from bench.rows import Bench, Verdict, need_root

BYTES = 300_000
EVENTS = 4 * BYTES  # a read and a write for each, entered and left
FLOOD = [
    "-e",
    "raw_syscalls:*",
    "--",
    "dd",
    "if=/dev/zero",
    "of=/dev/null",
    "bs=1",
    f"count={BYTES}",
]


def record_syscalls(bench: Bench) -> Iterator[Verdict]:
    """record 1.2 million raw_syscalls events, against perf record -m 8M"""
    need_root()
    race = bench.race(
        ["record", "-o", "ours.data", *FLOOD], ["record", "-m", "8M", "-o", "theirs.data", *FLOOD]
    )
    yield race.faster_than_perf(1)
    samples, lost = samples_and_losses(bench, "ours.data")
    yield Verdict("none lost", f"{lost} lost, {samples} kept", lost == 0 and samples >= EVENTS)


def script_syscalls(bench: Bench) -> Iterator[Verdict]:
    """script on 1.2 million raw_syscalls events"""
    need_root()
    recording = bench.perf_recording("syscalls.data", "-m", "8M", *FLOOD)
    yield bench.race(["script", "-i", recording]).faster_than_perf(10)


ROWS = [record_syscalls, script_syscalls]
