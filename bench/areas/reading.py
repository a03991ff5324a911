"""Reading perf's own recordings of the Python interpreter."""

from collections.abc import Iterator

from bench import work
from bench.rows import Bench, Verdict
from bench.running import Word


def report_dwarf(bench: Bench) -> Iterator[Verdict]:
    """report on a --call-graph dwarf file, with inlined frames"""
    words: list[Word] = ["report", "--stdio", "-i", bench.inlines_recording()]
    race = bench.race(words, rounds=7, work=work.INLINED_ROWS)
    yield race.faster_than_perf(100)
    yield race.memory_under(150)


def report_no_inline(bench: Bench) -> Iterator[Verdict]:
    """report --no-inline on a --call-graph dwarf file"""
    recording = bench.inlines_recording()
    race = bench.race(
        ["report", "--stdio", "--no-inline", "-i", recording],
        samply=["import", "--save-only", "-o", "profile.json", recording],
        rounds=5,
        work=work.ROWS,
    )
    yield race.faster_than_perf(35)
    yield race.faster_than_samply(2)


def report_fp(bench: Bench) -> Iterator[Verdict]:
    """report on a frame-pointer file sampled at 20 kHz"""
    race = bench.race(["report", "--stdio", "-i", bench.fp_recording()], rounds=5, work=work.ROWS)
    yield race.faster_than_perf(40)
    yield race.memory_under(200)


def script_dwarf(bench: Bench) -> Iterator[Verdict]:
    """script --no-inline on a --call-graph dwarf file"""
    words: list[Word] = ["script", "--no-inline", "-i", bench.dwarf_recording()]
    yield bench.race(words, rounds=5, work=work.FRAMES).faster_than_perf(25)


def flame_dwarf(bench: Bench) -> Iterator[Verdict]:
    """a flame graph with inlined frames, against perf script alone"""
    recording = bench.dwarf_recording()
    race = bench.race(["flame", "-i", recording, "-o", "flame.svg"], ["script", "-i", recording])
    yield race.faster_than_perf(15)


ROWS = [report_dwarf, report_no_inline, report_fp, script_dwarf, flame_dwarf]
