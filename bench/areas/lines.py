"""From functions down to lines, on perf's flat recording of the Python interpreter."""

from collections.abc import Iterator
from pathlib import Path

from bench import work
from bench.rows import Bench, Verdict
from bench.running import Word


def flat_recording(bench: Bench) -> Path:
    return bench.perf_recording("flat.data", "--", *bench.interpreter(60))


def annotate(bench: Bench) -> Iterator[Verdict]:
    """annotate on the interpreter's main loop"""
    recording = flat_recording(bench)
    race = bench.race(["annotate", "--stdio", "-i", recording, "_PyEval_EvalFrameDefault"])
    yield race.faster_than_perf(5)


def report_srcline(bench: Bench) -> Iterator[Verdict]:
    """report --sort srcline"""
    words: list[Word] = ["report", "--stdio", "--sort", "srcline", "-i", flat_recording(bench)]
    yield bench.race(words, rounds=7, work=work.SOURCE_LINES).faster_than_perf(5)


ROWS = [annotate, report_srcline]
