"""Folding and drawing text, against md5sum, which only has to read it."""

from collections.abc import Iterator
from pathlib import Path

from bench.rows import Bench, Verdict, faster
from bench.running import Command, Timing


def script_text(bench: Bench) -> Path:
    """What perf script prints for the interpreter's recording."""
    path = bench.runner.directory / "script.txt"
    if not path.exists():
        script = bench.perfs("script", "--no-inline", "-i", bench.dwarf_recording())[0]
        path.write_text(bench.runner.run(script, keep_output=True).stdout)
        bench.log(f"perf's text: {path.stat().st_size / 1e6:.0f} MB")
    return path


def against_md5sum(bench: Bench, ours: Command, times: float) -> Verdict:
    commands = [ours, Command("md5sum", ["md5sum", script_text(bench)])]
    runs = bench.runner.take_turns(commands, 9)
    timings = [Timing.of(command.label, own) for command, own in zip(commands, runs)]
    bench.log("; ".join(map(str, timings)))
    return faster(timings[0], timings[1], "md5sum", times)


def collapse_text(bench: Bench) -> Iterator[Verdict]:
    """collapse on perf script text, against md5sum of it"""
    yield against_md5sum(bench, bench.stethos("collapse", script_text(bench)), 1)


def flame_folded(bench: Bench) -> Iterator[Verdict]:
    """flame on that text once folded, against md5sum of the text"""
    bench.runner.run(bench.stethos("collapse", script_text(bench), "-o", "script.folded"))
    yield against_md5sum(bench, bench.stethos("flame", "script.folded", "-o", "flame.svg"), 3)


ROWS = [collapse_text, flame_folded]
