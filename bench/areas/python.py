"""Python's frames in a real service, against py-spy's."""

import collections
import json
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from bench.areas.programs import busiest, free_port, running, wait_for
from bench.rows import WORKLOADS, Bench, Skipped, Verdict, need_root
from bench.running import Command, Word

SECONDS = 15

Stack = list[str]  # "function (file)", innermost first


def label(function: str, file: str) -> str:
    """py-spy leaves out the class."""
    return f"{function.split(' ')[0].split('.')[-1]} ({Path(file).name})"


def our_stacks(bench: Bench, pid: int) -> tuple[list[Stack], float]:
    """With the percentage of them that reach the program's start."""
    record: list[Word] = ["record", "-g", "-F", 1000, "-o", "out.data", "--tree", pid]
    bench.runner.run(bench.stethos(*record, "--", "sleep", SECONDS))
    script = bench.stethos("script", "--json", "-i", "out.data", "--no-inline")
    stacks = [
        [
            label(frame["symbol"], frame["dso"])
            for frame in json.loads(line)["stack"]
            if re.search(r"\.py$|^<|/gunicorn$", frame["dso"] or "")
        ]
        for line in bench.runner.run(script, keep_output=True).stdout.splitlines()
    ]
    whole = sum(stack[-1:] == ["<module> (gunicorn)"] for stack in stacks)
    return [stack for stack in stacks if stack], 100 * whole / len(stacks)


def py_spy_stacks(bench: Bench, pid: int) -> list[Stack]:
    words: list[Word] = ["py-spy", "record", "-r", 250, "-d", SECONDS, "-p", pid]
    bench.runner.run(Command("py-spy", [*words, "-f", "raw", "-o", "spy.txt"]))
    stacks = []
    for line in (bench.runner.directory / "spy.txt").read_text().splitlines():
        frames, count = line.rsplit(" ", 1)
        stack = [label(*each) for each in re.findall(r"([^;]+) \(([^;]+):\d+\)", frames)]
        stacks += [stack[::-1]] * int(count) if stack else []
    return stacks


def self_shares(stacks: list[Stack]) -> dict[str, float]:
    counts = collections.Counter(stack[0] for stack in stacks)
    return {name: 100 * count / len(stacks) for name, count in counts.most_common()}


def python_flask(bench: Bench) -> Iterator[Verdict]:
    """the top functions of Flask under gunicorn, attached under load, against py-spy's"""
    need_root()
    if not shutil.which("py-spy"):
        raise Skipped("py-spy is not installed")
    port, directory = free_port(), bench.runner.directory
    shutil.copy(WORKLOADS / "flask_app.py", directory)
    with running(["gunicorn", "-b", f"127.0.0.1:{port}", "flask_app:app"], directory) as pid:
        wait_for(port)
        with running(["wrk", "-t1", "-c16", "-d1h", f"http://127.0.0.1:{port}/"], directory):
            time.sleep(2)
            ours, whole = our_stacks(bench, pid)
            theirs = py_spy_stacks(bench, busiest(pid))  # it takes the idle parent for busy
    yield Verdict("99% whole", f"{whole:.2f}% of {len(ours):,}", whole >= 99)
    mine, spied = self_shares(ours), self_shares(theirs)
    top = dict.fromkeys([*list(mine)[:10], *list(spied)[:10]])
    bench.log("; ".join(f"{each} {mine.get(each, 0):.1f} {spied.get(each, 0):.1f}" for each in top))
    gap = max(abs(mine.get(each, 0) - spied.get(each, 0)) for each in top)
    yield Verdict("the top ten within 3 points of py-spy's", f"{gap:.1f} points", gap <= 3)


ROWS = [python_flask]
