"""What recording costs: bytes, start-up, and the workload's time."""

import os
import re
import shlex
import statistics
from collections.abc import Iterator, Sequence

from bench.losses import samples_and_losses
from bench.rows import Bench, Verdict, need_root
from bench.running import Failure, Run, Word

RECORD = ["record", "-F", "4000", "-o", "out.data"]


def record_size(bench: Bench) -> Iterator[Verdict]:
    """the size of a -g recording, against perf's --call-graph dwarf"""
    theirs = bench.dwarf_recording().stat().st_size
    bench.runner.run(bench.stethos(*RECORD, "-g", "--", *bench.interpreter_for(8)))
    ours = (bench.runner.directory / "out.data").stat().st_size
    bench.log(f"stethos {ours / 1e6:.2f} MB; perf {theirs / 1e6:.0f} MB")
    yield Verdict("100× smaller than perf", f"{theirs / ours:.0f}×", theirs >= 100 * ours)


def start_and_finish(bench: Bench, under: Sequence[Word] = ()) -> Verdict:
    race = bench.race(
        ["record", "-g", "-o", "out.data", "true"],
        samply=["record", "--save-only", "-o", "profile.json", "true"],
        rounds=9,
        under=under,
    )
    return race.faster_than_samply(2)


def record_true(bench: Bench) -> Iterator[Verdict]:
    """record -g true: starting and finishing"""
    yield start_and_finish(bench)


def record_true_plain(bench: Bench) -> Iterator[Verdict]:
    """the same without any capability, and so without BPF"""
    need_root()
    yield start_and_finish(bench, ["setpriv", "--bounding-set=-all", "--inh-caps=-all"])


def workload_seconds(run: Run) -> float:
    found = re.search(r"workload ([\d.]+)", run.stderr)
    if not found:
        raise Failure(f"the workload did not finish: {run.stderr.strip()}")
    return float(found[1])


def record_slowdown(bench: Bench) -> Iterator[Verdict]:
    """the workload's own time under record -g, against perf's --call-graph dwarf"""
    timed = ["bash", "-c", 'TIMEFORMAT="workload %R"; time "$@"', "bash", *bench.interpreter(40)]
    commands = [
        bench.stethos(*RECORD, "-g", "--", *timed),
        *bench.perfs(*RECORD, "--call-graph", "dwarf", "--", *timed),
    ]
    runs = bench.runner.take_turns(commands, rounds=5)
    times = [statistics.median(map(workload_seconds, own)) for own in runs]
    bench.log("; ".join(f"{each.label} {time:.3f} s" for each, time in zip(commands, times)))
    ratio = times[0] / min(times[1:])
    yield Verdict("no longer than under perf", f"{ratio:.3f} of its time", ratio <= 1)


def record_busy(bench: Bench) -> Iterator[Verdict]:
    """samples lost by record -g at 4 kHz with every core busy"""
    one = shlex.join(map(str, bench.interpreter(60)))
    on_every_core = f"{one} & " * len(os.sched_getaffinity(0)) + "wait"
    bench.runner.run(bench.stethos(*RECORD, "-g", "--", "sh", "-c", on_every_core))
    samples, lost = samples_and_losses(bench, "out.data")
    bench.log(f"{samples} samples, {lost} lost")
    share = lost / (samples + lost) if samples else 1
    yield Verdict("under 0.1% lost", f"{share:.3%}", share < 0.001)


ROWS = [record_size, record_true, record_true_plain, record_slowdown, record_busy]
