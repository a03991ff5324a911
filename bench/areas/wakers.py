"""Wakers and critical paths: what recording them costs, and how true and how quick the path is."""

import re
import statistics
from collections.abc import Iterator, Sequence

from bench.areas.stacks import collapse, compiled
from bench.rows import Bench, Verdict, memory_under, need_root
from bench.running import Command, Failure, Timing, Word

RECORD = ["record", "--wall", "-o", "out.data"]
ONE_CPU = ["taskset", "-c", "0"]  # or a rally's speed is that of waking an idle CPU
MAKEFILE = """all: a b c
a: ; @{program} children {long} 0 > /dev/null
b c: ; @{program} naps {short} > /dev/null
"""


def cost(bench: Bench, what: str, workload: Sequence[Word]) -> Verdict:
    """The CPU time that a recorder adds, its own and the workload's together."""
    timed: list[Word] = ["bash", "-c", 'TIMEFORMAT="all %U %S"; time "$@"', "bash"]
    commands = [
        Command("alone", [*timed, *workload]),
        Command("without", [*timed, bench.stethos_path, *RECORD, "--skip-wakers", *workload]),
        Command("with", [*timed, bench.stethos_path, *RECORD, *workload]),
    ]
    alone, without, with_them = (
        statistics.median(
            sum(map(float, re.findall(r"all ([\d.]+) ([\d.]+)", run.stderr)[-1])) for run in runs
        )
        for runs in bench.runner.take_turns(commands, rounds=5)
    )
    bench.log(f"{what}: alone {alone:.3f} s; without wakers {without:.3f}; with {with_them:.3f}")
    more = (with_them - without) / (without - alone)
    return Verdict(f"{what}: under 20% more", f"{more:+.0%}", more < 0.2)


def wakers_cost(bench: Bench) -> Iterator[Verdict]:
    """what recording wakers adds to the cost of --wall"""
    need_root()
    handoffs = compiled(bench, "handoffs")
    yield cost(bench, "a flood of switches", [*ONE_CPU, handoffs, "rally", 50_000])
    yield cost(bench, "a thread pool", [handoffs, "pool", 500, 250])


def path_speed(bench: Bench) -> Iterator[Verdict]:
    """the critical path of a million switches"""
    need_root()
    rally: list[Word] = [*ONE_CPU, compiled(bench, "handoffs"), "rally", 500_000]
    bench.runner.run(bench.stethos(*RECORD, *rally))
    command = bench.stethos("collapse", "--critical-path", "-i", "out.data")
    timing = Timing.of("stethos", bench.runner.take_turns([command], rounds=3)[0])
    yield Verdict("under 1 s", f"{timing.seconds:.2f} s", timing.seconds < 1)
    yield memory_under(timing, 200)


def elapsed(bench: Bench, workload: Sequence[Word]) -> float:
    runs = bench.runner.take_turns([Command("alone", workload)], rounds=3)[0]
    return min(run.seconds for run in runs)  # in others, threads may have shared a CPU


def check_path(
    bench: Bench, what: str, whole: Sequence[Word], halved: Sequence[Word]
) -> Iterator[Verdict]:
    """`halved` is the same workload with long_work() twice as fast."""
    timed: list[Word] = ["bash", "-c", 'TIMEFORMAT="elapsed %R"; time "$@"', "bash", *whole]
    found = re.search(r"elapsed ([\d.]+)", bench.runner.run(bench.stethos(*RECORD, *timed)).stderr)
    if not found:
        raise Failure(f"{what} did not finish")
    path = collapse(bench, "--critical-path")
    error = abs(sum(weight for _, weight in path) / 1e9 / float(found[1]) - 1)
    yield Verdict(f"{what}: total within 2%", f"{error:.2%}", error <= 0.02)
    running = [(stack, weight) for stack, weight in path if "[waiting for CPU]" not in stack]
    predicted = sum(weight for stack, weight in running if "long_work" in stack) / 2e9
    gained = elapsed(bench, whole) - elapsed(bench, halved)
    measured = f"{gained:.3f} s for {predicted:.3f}"
    yield Verdict(f"{what}: gain within 20%", measured, abs(gained - predicted) <= 0.2 * predicted)


def path_truth(bench: Bench) -> Iterator[Verdict]:
    """a critical path's total, and what halving its top entry gains"""
    need_root()
    program = compiled(bench, "handoffs")
    for shape in ("pipeline", "pool", "loopback"):
        yield from check_path(bench, shape, [program, shape, 400, 80], [program, shape, 200, 80])
    for long in (400, 200):
        text = MAKEFILE.format(program=program, long=long, short=80)
        (bench.runner.directory / f"{long}.mk").write_text(text)
    yield from check_path(
        bench, "make -j", ["make", "-j2", "-f400.mk"], ["make", "-j2", "-f200.mk"]
    )


ROWS = [wakers_cost, path_speed, path_truth]
