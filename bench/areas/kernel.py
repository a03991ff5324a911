"""The kernel's analyses on about a million events, all from one workload of our own."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.losses import samples_and_losses
from bench.rows import WORKLOADS, Bench, Verdict, need_root
from bench.running import Word
from bench.work import LINES, Work, matches, total

SCHEDULER = "sched:sched_switch,sched:sched_waking,sched:sched_stat_runtime,sched:sched_wakeup_new"
SLAB = "kmem:kmalloc,kmem:kfree,kmem:kmem_cache_alloc,kmem:kmem_cache_free"
CONTENTION = "lock:contention_begin,lock:contention_end"
MEMORY_MAX = 80  # MB, of which most is the part of the file that is being read


def recording(bench: Bench, mode: str, count: int, *options: Word) -> Path:
    need_root()
    program = bench.runner.directory / "known_kernel"
    if not program.exists():
        subprocess.run(
            ["cc", "-O2", "-pthread", "-o", program, WORKLOADS / "known_kernel.c"], check=True
        )
    path = bench.perf_recording(f"{mode}.data", "-m", "8M", *options, "--", program, mode, count)
    bench.log(f"{samples_and_losses(bench, path.name)[0]:,} events")
    return path


def verdicts(bench: Bench, work: Work, *words: Word) -> Iterator[Verdict]:
    race = bench.race(words, rounds=5, work=work)
    yield race.faster_than_perf(6)
    yield race.memory_under(MEMORY_MAX)


def volleys(bench: Bench) -> Path:
    return recording(bench, "volleys", 200_000, "-e", SCHEDULER)


def sched_latency(bench: Bench) -> Iterator[Verdict]:
    """sched latency on a million events"""
    tasks = matches("rows", r"^ .*\|.*\d")
    yield from verdicts(bench, tasks, "sched", "latency", "-i", volleys(bench))


def sched_timehist(bench: Bench) -> Iterator[Verdict]:
    """sched timehist on a million events"""
    yield from verdicts(bench, LINES, "sched", "timehist", "-i", volleys(bench))


def kmem_stat(bench: Bench) -> Iterator[Verdict]:
    """kmem stat on a million events"""
    path = recording(bench, "churn", 60_000, "-e", SLAB)
    allocated = total("bytes", r"^Total bytes allocated: +(\d+)")
    yield from verdicts(bench, allocated, "kmem", "-i", path, "stat")


def lock_report(bench: Bench) -> Iterator[Verdict]:
    """lock report on as many waits as four threads have for one mutex in 20 million tries"""
    path = recording(bench, "seeks", 5_000_000, "--call-graph", "fp,8", "-e", CONTENTION)
    waits = total("waits", r"^ *\S* +\d+ +(\d+) +[\d.]+ .?s ")
    yield from verdicts(bench, waits, "lock", "report", "-i", path)


ROWS = [sched_latency, sched_timehist, kmem_stat, lock_report]
