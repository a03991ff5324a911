"""How soon explain answers."""

import statistics
import subprocess
import time
from collections.abc import Iterator

from bench.rows import WORKLOADS, Bench, Verdict, need_root
from bench.running import Word

ROUNDS = 3
NOTES_ITS_END = ["sh", "-c", '"$@"; date +%s.%N >ended', "sh"]


def seconds_after(bench: Bench, command: list[Word]) -> float:
    bench.runner.run(bench.stethos("explain", "--", *NOTES_ITS_END, *command))
    return time.time() - float((bench.runner.directory / "ended").read_text())


def explain_delay(bench: Bench) -> Iterator[Verdict]:
    """The time from a command's end to the end of explain's answer"""
    need_root()
    planted = bench.runner.directory / "planted"
    subprocess.check_call(["gcc", "-O2", "-g", "-pthread", WORKLOADS / "planted.c", "-o", planted])
    commands: dict[str, list[Word]] = {
        "a hot loop": [planted, "hot_loop", 1000],
        "a fork for each item": [planted, "fork_each_item", 1000],
        "an fsync for each record": [planted, "sync_each_record", 1000],
        "Python": bench.interpreter_for(1),
        "g++": ["g++", "-O2", "-c", WORKLOADS / "compile_me.cc"],
    }
    for name, command in commands.items():
        seconds = statistics.median(seconds_after(bench, command) for _ in range(ROUNDS))
        yield Verdict(f"0.5 s after {name}", f"{seconds:.2f} s", seconds <= 0.5)


ROWS = [explain_delay]
