"""Naming compiled code in perf's recordings of node."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Skipped, Verdict


def node_recording(bench: Bench, name: str, flag: str) -> Path:
    node = shutil.which("node")
    if not node:
        raise Skipped("node is not installed")
    return bench.perf_recording(name, "-g", "-k", "mono", node, flag, WORKLOADS / "hot.js", 2000)


def jit_map(bench: Bench) -> Iterator[Verdict]:
    """report with a perf map of a million lines"""
    recording = node_recording(bench, "map.data", "--perf-basic-prof")
    pids = bench.stethos("script", "-G", "-F", "pid", "-i", recording)
    path = Path(f"/tmp/perf-{bench.runner.run(pids, keep_output=True).stdout.split()[-1]}.map")
    start = int(path.read_text().splitlines()[-1].split()[0], 16) + (1 << 24)
    try:
        with path.open("a") as file:
            for i in range(1_000_000):
                file.write(f"{start + 256 * i:x} c0 JS:*function{i} /srv/app/file{i % 999}.js\n")
        race = bench.race(["report", "--stdio", "--no-children", "-g", "none", "-i", recording])
    finally:
        path.unlink()
        recording.unlink()
    yield race.faster_than_perf(2)


def jit_inject(bench: Bench) -> Iterator[Verdict]:
    """inject --jit on node's jitdump"""
    recording = node_recording(bench, "dump.data", "--perf-prof")
    yield bench.race(["inject", "--jit", "-i", recording, "-o", "jit.data"]).faster_than_perf(10)


ROWS = [jit_map, jit_inject]
