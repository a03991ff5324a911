"""What sampling a heap costs a program, beside heaptrack, which takes every allocation."""

import re
import shutil
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Verdict, faster, need_root
from bench.running import Command, Timing, Word

TURNS = 5
PYTHON = """import ast, inspect, sys, typing
for _ in range(int(sys.argv[1])): ast.dump(ast.parse(inspect.getsource(typing)))"""


def known_heap(bench: Bench) -> Path:
    program = bench.runner.directory / "known_heap"
    flags = ["-O2", "-pthread", "-fno-builtin", "-w"]
    subprocess.run(["gcc", *flags, WORKLOADS / "known_heap.c", "-o", program], check=True)
    return program


def own_seconds(bench: Bench, under: Sequence[Word], program: Sequence[Word]) -> float:
    """How long the program takes, without the recorder's start and end."""
    timed = ["bash", "-c", 'TIMEFORMAT="took %3R"; time "$@"', "bash", *program]
    return float(
        re.findall(r"took (\S+)", bench.runner.run(Command("", [*under, *timed])).stderr)[0]
    )


def slowdown(bench: Bench, program: Sequence[Word], most: int) -> Verdict:
    sampled: list[Word] = [bench.stethos_path, "heap", "--"]
    pairs = [
        (own_seconds(bench, [], program), own_seconds(bench, sampled, program))
        for _ in range(TURNS)
    ]
    bench.log("alone and sampled: " + ", ".join(f"{a:.3f} s, {b:.3f} s" for a, b in pairs))
    more = 100 * statistics.median(ours / alone for alone, ours in pairs) - 100
    return Verdict(f"slows the program by under {most}%", f"{more:.1f}%", more < most)


def exact_race(bench: Bench, program: Sequence[Word], under: Sequence[Word] = ()) -> Verdict:
    commands = [Command("stethos", [*under, bench.stethos_path, "heap", "--exact", "--", *program])]
    if shutil.which("heaptrack"):
        commands.append(Command("heaptrack", [*under, "heaptrack", "-o", "theirs", *program]))
    commands.append(Command("alone", [*under, *program]))
    runs = bench.runner.take_turns(commands, 3)
    timings = {c.label: Timing.of(c.label, own) for c, own in zip(commands, runs)}
    bench.log("; ".join(map(str, timings.values())))
    verdict = faster(timings["stethos"], timings.get("heaptrack"), "heaptrack", 1)
    return Verdict(f"--exact {verdict.target}", verdict.measured, verdict.met)


def heap_loop(bench: Bench) -> Iterator[Verdict]:
    """heap on a bare loop of malloc and free, ten frames deep"""
    program = known_heap(bench)
    yield slowdown(bench, [program, "loop=200000000"], 30)
    yield exact_race(bench, [program, "loop=2000000"])


def heap_compiler(bench: Bench) -> Iterator[Verdict]:
    """heap on clang"""
    program: list[Word] = ["clang++", "-fsyntax-only", WORKLOADS / "compile_me.cc"]
    yield slowdown(bench, program, 5)
    yield exact_race(bench, program)


def heap_python(bench: Bench) -> Iterator[Verdict]:
    """heap on a Python that takes every object from malloc, with its own frames"""
    settings = ["env", "PYTHONMALLOC=malloc"]
    yield slowdown(bench, [*settings, bench.python, "-c", PYTHON, 40], 5)
    yield exact_race(bench, [bench.python, "-c", PYTHON, 3], settings)


def heap_memory(bench: Bench) -> Iterator[Verdict]:
    """the recorder's memory for ten times as many allocations"""
    program = known_heap(bench)
    ways: list[tuple[list[str], int]] = [([], 30_000_000), (["--exact"], 500_000)]
    for options, count in ways:
        few, many = (
            bench.runner.once(bench.stethos("heap", *options, program, f"loop={n}")).peak_bytes
            / 1e6
            for n in (count, 10 * count)
        )
        target = " ".join([*options, "flat memory"])
        yield Verdict(target, f"{few:.0f} MB, then {many:.0f} MB", many < 1.5 * few)


def heap_probes(bench: Bench) -> Iterator[Verdict]:
    """what probes add to a call of malloc and one of free"""
    need_root()
    calls = 200_000
    command = bench.stethos("heap", "--probes", known_heap(bench), "drip", f"loop={calls}")
    output = bench.runner.run(command, keep_output=True).stdout
    seconds = float(re.findall(r"seconds (\S+)", output)[-1])
    yield Verdict("none", f"{seconds / calls * 1e6:.1f} µs a pair", None)


ROWS = [heap_loop, heap_compiler, heap_python, heap_memory, heap_probes]
