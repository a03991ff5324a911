"""Finding probe points in large debug data, and timing a flood of calls."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Skipped, Verdict, need_root
from bench.running import Failure, Word

CALLS = 500_000


def race_lookups(
    bench: Bench, program: list[Word], function: str, variable: str, sources: list[Word]
) -> Iterator[Verdict]:
    """--add is timed as -D, which needs neither root nor that kernel running."""
    jobs: dict[str, list[Word]] = {
        "-L": ["-L", function, *sources],
        "-V": ["-V", function],
        "--add": ["-D", f"{function} {variable}"],
    }
    for name, words in jobs.items():
        verdict = bench.race(["probe", *program, *words]).faster_than_perf(1)
        yield Verdict(f"{name} {verdict.target}", verdict.measured, verdict.met)


def stand_in_source(bench: Bench, name: str) -> list[Word]:
    """perf's -L gives up without a source file, and debug packages have none."""
    (bench.runner.directory / name).write_text("statement;\n" * 20_000)
    return ["-s", bench.runner.directory]


def probe_kernel(bench: Bench) -> Iterator[Verdict]:
    """probe -L, -V and --add in a kernel with full DWARF"""
    found = [*Path("/usr/lib/debug/boot").glob("vmlinux-*")]
    found += Path.home().glob(".cache/guest-run/amd64/*/debug/vmlinux-*")
    if not found:
        raise Skipped("no vmlinux: 'tests/guest/guest-run --debuginfo true' fetches one")
    sources = stand_in_source(bench, "read_write.c")
    yield from race_lookups(bench, ["-k", found[0]], "vfs_read", "file->f_flags", sources)


def probe_python(bench: Bench) -> Iterator[Verdict]:
    """probe -L, -V and --add in libpython"""
    question = "print(*(line.split()[-1] for line in open('/proc/self/maps')))"
    mapped = subprocess.check_output([bench.python, "-c", question], text=True).split()
    library = next((path for path in mapped if "libpython" in path), bench.python)
    if bench.runner.run(bench.stethos("probe", "-x", library, "-V", "PyList_Append")).status:
        raise Skipped(f"{library} has no debug data")
    sources = stand_in_source(bench, "listobject.c")
    yield from race_lookups(bench, ["-x", library], "PyList_Append", "op->ob_refcnt", sources)


def latency_flood(bench: Bench) -> Iterator[Verdict]:
    """latency of half a million calls of a function, and of ten times as many system calls"""
    need_root()
    program, result = bench.runner.directory / "calls", bench.runner.directory / "latency.json"
    subprocess.run(["gcc", "-O0", WORKLOADS / "known_latencies.c", "-o", program], check=True)
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "status=none"]
    floods: list[tuple[str, int, list[Word]]] = [
        ("calls", CALLS, ["-x", program, "quick", "--", program, "calls", CALLS]),
        ("writes", CALLS, ["--syscall", "write", "--", *copy, f"count={CALLS}"]),
        ("writes", 10 * CALLS, ["--syscall", "write", "--", *copy, f"count={10 * CALLS}"]),
    ]
    peaks = []
    for name, count, words in floods:
        run = bench.runner.once(bench.stethos("latency", "--json", "-o", result, *words))
        if run.status != 0:
            raise Failure(run.stderr.strip())
        timed, rate = json.loads(result.read_text())["count"], count / run.seconds
        peaks.append(run.peak_bytes / 1e6)
        yield Verdict(
            f"100,000 {name} a second, none lost",
            f"{rate:,.0f} a second, {count - timed} of {count:,} lost",
            rate >= 100_000 and timed == count,
        )
    growth = f"{peaks[1]:.0f} MB, then {peaks[2]:.0f} MB"
    yield Verdict("flat memory over ten times the events", growth, peaks[2] < 1.5 * peaks[1])


ROWS = [probe_kernel, probe_python, latency_flood]
