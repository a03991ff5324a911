"""From functions down to lines, on perf's flat recording of the Python interpreter."""

from collections.abc import Iterator
from pathlib import Path

from bench.rows import Bench, Verdict, faster
from bench.running import Timing


def flat_recording(bench: Bench) -> Path:
    return bench.perf_recording("flat.data", "--", *bench.interpreter(60))


def annotate(bench: Bench) -> Iterator[Verdict]:
    """annotate on the interpreter's main loop"""
    recording = flat_recording(bench)
    race = bench.race(["annotate", "--stdio", "-i", recording, "_PyEval_EvalFrameDefault"])
    yield race.faster_than_perf(5)


def report_srcline(bench: Bench) -> Iterator[Verdict]:
    """report --sort srcline, against perf 6.1, which runs addr2line, and any later one"""
    words = ["report", "--stdio", "--sort", "srcline", "-i", str(flat_recording(bench))]
    commands = [bench.stethos(*words), *bench.perfs(*words)]
    runs = bench.runner.take_turns(commands, 3)
    ours, *perfs = (Timing.of(command.label, own) for command, own in zip(commands, runs))
    bench.log("; ".join(map(str, (ours, *perfs))))
    for label, perf in zip(bench.perf_paths, perfs):
        yield faster(ours, perf, label, 30 if label.startswith("perf 6.1.") else 2)


ROWS = [annotate, report_srcline]
