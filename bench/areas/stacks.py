"""Deep stacks and waiting: how many are whole, what they cost, and how true the times are."""

import re
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Verdict, need_root
from bench.running import Command, Failure, Run, Word

RECORD = ["record", "-F", "1000", "-o", "out.data"]
SHALLOW, DEEP = [500, 100, 400], [500, 500, 1000]  # for known_split: 40 KB and 500 KB
ENTRY_POINT = re.compile(r"_start|_dl_start_user|_*clone3?")
Stacks = list[tuple[list[str], int]]


def compiled(bench: Bench, name: str) -> Path:
    path = bench.runner.directory / name
    command = ["gcc", "-O2", "-fomit-frame-pointer", str(WORKLOADS / f"{name}.c"), "-o", str(path)]
    subprocess.run(command, check=True)
    return path


def collapse(bench: Bench, *options: Word) -> Stacks:
    command = bench.stethos(
        "collapse", "--no-inline", "--frames=native", "-i", "out.data", *options
    )
    lines = bench.runner.run(command, keep_output=True).stdout.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines)
    return [(stack.split(";")[1:], int(weight)) for stack, weight in pairs]


def share(stacks: Stacks, test: Callable[[list[str]], bool]) -> float:
    return 100 * sum(w for stack, w in stacks if test(stack)) / sum(w for _, w in stacks)


def is_whole(stack: list[str]) -> bool:
    """A stripped program's entry point has no name, but what it calls has."""
    called = stack[1] if len(stack) > 1 and stack[0] != "[truncated]" else ""
    return bool(ENTRY_POINT.fullmatch(stack[0])) or called.startswith("__libc_start_main")


def whole(bench: Bench, what: str, least: float, command: Sequence[Word]) -> Verdict:
    bench.runner.run(bench.stethos(*RECORD, "-g", "--", *command))
    # In exec and exit a thread has no user stack to walk.
    stacks = [
        (stack, weight)
        for stack, weight in collapse(bench)
        if not re.match("entry_SYSCALL|el0t_64_sync", stack[0])
    ]
    found = share(stacks, is_whole)
    return Verdict(f"{what}: {least:g}% whole", f"{found:.2f}%", found >= least)


def stacks_deep(bench: Bench) -> Iterator[Verdict]:
    """deep stacks that reach their entry point"""
    need_root()
    split = compiled(bench, "known_split")
    yield whole(bench, "40 KB", 99.9, [split, *SHALLOW])
    yield whole(bench, "500 KB", 99.9, [split, *DEEP])
    yield whole(
        bench, "Python 500 deep", 99.9, [bench.python, WORKLOADS / "recursion.py", 500, 200]
    )


def stacks_real(bench: Bench) -> Iterator[Verdict]:
    """the stacks of an interpreter and a compiler that reach their entry point"""
    yield whole(bench, "interpreter", 99, bench.interpreter(40))
    yield whole(bench, "compiler", 99, ["g++", "-O2", "-c", WORKLOADS / "compile_me.cc"])


def cpu_seconds(run: Run) -> float:
    found = re.search(r"workload ([\d.]+) ([\d.]+)", run.stderr)
    if not found:
        raise Failure(f"the workload did not finish: {run.stderr.strip()}")
    return float(found[1]) + float(found[2])


def slowdowns(bench: Bench, shape: Sequence[Word]) -> list[float]:
    """In per cent, ours first. Copying a stack counts as the sampled thread's own CPU time."""
    timed: list[Word] = ["bash", "-c", 'TIMEFORMAT="workload %U %S"; time "$@"', "bash"]
    timed += [compiled(bench, "known_split"), *shape]
    commands = [
        bench.stethos(*RECORD, "-g", "--", *timed),
        *bench.perfs(*RECORD, "--call-graph", "dwarf", "--", *timed),
    ]
    alone, *others = bench.runner.take_turns([Command("alone", timed), *commands], rounds=11)
    found = [
        statistics.median(100 * (cpu_seconds(b) / cpu_seconds(a) - 1) for a, b in zip(alone, own))
        for own in others
    ]
    bench.log("; ".join(f"{each.label} {more:+.1f}%" for each, more in zip(commands, found)))
    return found


def stacks_slowdown(bench: Bench) -> Iterator[Verdict]:
    """the workload's CPU time at 1 kHz, with stacks of 40 KB and 500 KB"""
    need_root()
    ours, *perfs = slowdowns(bench, SHALLOW)
    measured = f"{ours:+.1f}% against {min(perfs):+.1f}%"
    yield Verdict("40 KB: no more than under perf", measured, ours <= min(perfs))
    ours = slowdowns(bench, DEEP)[0]
    yield Verdict("500 KB: under 15%", f"{ours:+.1f}%", ours < 15)


def wall_clock(bench: Bench) -> Iterator[Verdict]:
    """record --wall on a thread that spins, sleeps, and waits for a mutex and a pipe"""
    need_root()
    command = bench.stethos(*RECORD, "--wall", compiled(bench, "known_waits"), 20)
    lines = bench.runner.run(command, keep_output=True).stdout.splitlines()
    truth = {name: int(value) for name, value in map(str.split, lines)}
    stacks = collapse(bench, f"--tid={truth['tid']}")
    worst = max(
        abs(share(stacks, lambda stack: phase in stack) - 100 * truth[phase] / truth["lifetime"])
        for phase in ("spins", "sleeps", "waits_for_mutex", "waits_for_pipe")
    )
    yield Verdict("shares within 2 points", f"{worst:.2f}", worst <= 2)
    error = abs(sum(weight for _, weight in stacks) / truth["lifetime"] - 1)
    yield Verdict("total within 2% of its life", f"{error:.2%}", error <= 0.02)


ROWS = [stacks_deep, stacks_real, stacks_slowdown, wall_clock]
