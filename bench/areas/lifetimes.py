"""Memory when many recordings are merged, and when many binaries come and go."""

import shutil
import subprocess
from collections.abc import Iterator

from bench.rows import WORKLOADS, Bench, Verdict, memory_under
from bench.running import Timing, Word


def timing(bench: Bench, *words: Word, rounds: int = 1) -> Timing:
    found = Timing.of("stethos", bench.runner.take_turns([bench.stethos(*words)], rounds)[0])
    bench.log(str(found))
    return found


def merge_many(bench: Bench) -> Iterator[Verdict]:
    """report on 500 short recordings of Python"""
    paths = [bench.runner.directory / f"merged-{number}.data" for number in range(500)]
    bench.runner.run(bench.stethos("record", "-g", "-o", paths[0], bench.python, "-c", "import re"))
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    merged = timing(bench, "report", "--stdio", *paths, rounds=3)
    yield Verdict("under 2 s", f"{merged.seconds:.2f} s", merged.seconds < 2)
    yield memory_under(merged, 200)


def forget_binaries(bench: Bench) -> Iterator[Verdict]:
    """record -g while 20,000 distinct binaries come and go"""
    churn = bench.runner.directory / "churn"
    subprocess.run(["cc", "-O1", "-g", "-o", churn, WORKLOADS / "churn.c"], check=True)
    ways: dict[str, list[Word]] = {" in files of 10 s": ["--switch-output=10s"], " in one file": []}
    for when, way in ways.items():
        words: list[Word] = ["record", "-g", *way, "-o", "churn.data", "--", churn, 20000, 200000]
        yield memory_under(timing(bench, *words), 80, when)


ROWS = [merge_many, forget_binaries]
