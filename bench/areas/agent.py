"""What the agent costs while it runs, and what its store costs to keep and to read."""

import contextlib
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Verdict
from bench.running import Failure, Timing, Word

WARM_UP = 11  # seconds: the first profile reads the names of everything
INTERVAL = 10


@dataclass(frozen=True)
class Reading:
    time: float
    cpu_seconds: float
    resident: float  # MB
    peak: float
    descriptors: int
    stored: int  # bytes


@contextlib.contextmanager
def running(bench: Bench, *words: Word) -> Iterator[int]:
    command = [str(word) for word in words]
    process = subprocess.Popen(
        command, cwd=bench.runner.directory, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield process.pid
        if process.poll() is not None:
            raise Failure(f"{shlex.join(command)} exited with {process.returncode}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def read_agent(pid: int, store: Path) -> Reading:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
    resident, peak = (int(status[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
    cpu_clock = ~pid << 3 | 2  # as clock_getcpuclockid() makes it
    return Reading(
        time.monotonic(),
        time.clock_gettime(cpu_clock),
        resident,
        peak,
        len(os.listdir(f"/proc/{pid}/fd")),
        sum(path.stat().st_size for path in store.iterdir()),
    )


def watch(bench: Bench, load: list[Word], seconds: int, *options: Word) -> list[Reading]:
    """Runs an agent on a load, and reads it after each interval."""
    store = bench.runner.directory / "store"
    shutil.rmtree(store, ignore_errors=True)
    readings = []
    with running(bench, *load) as target:
        agent: list[Word] = [bench.stethos_path, "agent", "-q", "--store", store, *options]
        with running(bench, *agent, "--tree", target) as pid:
            for pause in [WARM_UP] + [INTERVAL] * (seconds // INTERVAL):
                time.sleep(pause)
                readings.append(read_agent(pid, store))
    return readings


def cpu_share(first: Reading, last: Reading) -> float:
    return 100 * (last.cpu_seconds - first.cpu_seconds) / (last.time - first.time)


def under_80_mb(last: Reading) -> Verdict:
    return Verdict("under 80 MB", f"{last.peak:.0f} MB", last.peak < 80)


def agent_steady(bench: Bench) -> Iterator[Verdict]:
    """agent for a minute on a Python program that keeps one CPU busy"""
    first, *_, last = watch(bench, bench.interpreter(10**9), 60)
    share = cpu_share(first, last)
    yield Verdict("under 0.3% of the busy CPU", f"{share:.2f}%", share < 0.3)
    yield under_80_mb(last)
    # A segment starts afresh every hour.
    hour = first.stored + (last.stored - first.stored) * 3600 / (last.time - first.time)
    yield Verdict("under 50 MB of store a day", f"{24 * hour / 1e6:.1f} MB", 24 * hour < 50e6)


def agent_flat(bench: Bench) -> Iterator[Verdict]:
    """agent for 30 minutes while processes and binaries come and go"""
    churn = bench.runner.directory / "churn"
    subprocess.run(["cc", "-O1", "-g", "-o", churn, WORKLOADS / "churn.c"], check=True)
    # Each round runs a Python and five binaries that were never seen before.
    script = """n=0
        while n=$((n + 1)); do
            cp churn churn$n
            printf %08d $n | dd of=churn$n bs=1 seek=$(($2 + 8)) conv=notrunc status=none
            ./churn$n 5 8000000; rm churn$n copy*; "$1" -c "import json"; sleep 0.5
        done"""
    build_id = churn.read_bytes().index(b"\x14\0\0\0\3\0\0\0GNU\0") + 12
    readings = watch(bench, ["sh", "-c", script, "sh", bench.python, build_id], 1800)
    sixth = len(readings) // 6
    early, late = readings[sixth : 2 * sixth], readings[-sixth:]
    before, after = (statistics.median(each.resident for each in part) for part in (early, late))
    bench.log("MB each minute: " + " ".join(f"{each.resident:.0f}" for each in readings[::6]))
    bench.log("descriptors: " + " ".join(str(each.descriptors) for each in readings[::6]))
    bench.log(f"{cpu_share(readings[0], readings[-1]):.2f}% of a CPU")
    measured = f"{before:.1f} MB, then {after:.1f} MB"
    yield Verdict("within 5 MB in minutes 5-10 and 25-30", measured, after < before + 5)
    yield under_80_mb(readings[-1])


def store_hour(bench: Bench) -> Iterator[Verdict]:
    """flame and view on as many profiles and samples as an hour of one busy CPU gives"""
    watch(bench, bench.interpreter(10**9), 30, "--interval", "100ms", "-F", 1900)
    for command in ("flame", "view"):
        drawing = bench.stethos(command, "-i", "store", "-o", "drawn")
        timing = Timing.of(command, bench.runner.take_turns([drawing], 3)[0])
        bench.log(str(timing))
        yield Verdict(f"{command} in under 1 s", f"{timing.seconds:.2f} s", timing.seconds < 1)


ROWS = [agent_steady, agent_flat, store_hour]
