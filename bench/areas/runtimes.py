"""What reading the frames of Python, Java and JavaScript costs the program and the recorder."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.rows import WORKLOADS, Bench, Verdict
from bench.running import Command, Failure, Timing, Word

RECORD: list[Word] = ["record", "-g", "-F", 1000, "-o", "out.data"]
MEMORY_SECONDS = int(os.environ.get("RECOMPILING_SECONDS", 60))


@dataclass(frozen=True)
class Runtime:
    """Its commands are given a number of milliseconds, and print a line when they have started."""

    program: str
    steady: Sequence[Word]  # its last word of output says how much work it got done
    recompiling: Sequence[Word]
    peer: Sequence[Word] = ()  # another profiler, at 1 kHz, to put before the command


PYTHON, JAVA = WORKLOADS / "rounds.py", WORKLOADS / "Known.java"
PY_SPY: list[Word] = ["py-spy", "record", "-r", 1000, "-f", "raw", "-o", "spy.txt", "--"]
RUNTIMES = [
    Runtime("python3.13", [PYTHON, "steady"], [PYTHON, "recompile"], PY_SPY),
    Runtime("java", ["-cp", ".", "Known", "split"], ["-cp", ".", "Known", "churn"]),
    Runtime("node", [WORKLOADS / "known_shares.js"], ["--expose-gc", WORKLOADS / "recompiling.js"]),
]


def installed(bench: Bench) -> list[Runtime]:
    if shutil.which("javac") and not (bench.runner.directory / "Known.class").exists():
        bench.runner.run(Command("javac", ["javac", "-d", ".", JAVA]))
    return [runtime for runtime in RUNTIMES if shutil.which(runtime.program)]


def missing() -> Iterator[Verdict]:
    for runtime in RUNTIMES:
        if not shutil.which(runtime.program):
            yield Verdict(runtime.program, "it is not installed", None)


@contextlib.contextmanager
def running(bench: Bench, words: Sequence[Word]) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(
        [str(word) for word in words],
        cwd=bench.runner.directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(bench: Bench, runtime: Runtime, work: Sequence[Word]) -> Iterator[int]:
    with running(bench, [runtime.program, *work, 3_600_000]) as process:
        if not (process.stdout and process.stdout.readline()):
            raise Failure(f"{runtime.program} did not start")
        yield process.pid


def check_frames(bench: Bench, runtime: Runtime, recording: str = "out.data") -> None:
    """A recorder that read nothing would meet every target."""
    report = bench.stethos("report", "-i", recording, "--stdio", "-g", "none", "-s", "dso")
    if not re.search(r"\.(py|java|js)\b", bench.runner.run(report, keep_output=True).stdout):
        raise Failure(f"the recording of {runtime.program} has none of its language's frames")


def work_done(bench: Bench, command: Command) -> float:
    output = bench.runner.run(command, keep_output=True).stdout
    return float(re.findall(r"^(?:rounds )?([\d.]+)$", output, re.M)[-1])


def runtime_slowdown(bench: Bench) -> Iterator[Verdict]:
    """the work that Python, Java and node get done under record -g at 1 kHz"""
    for runtime in installed(bench):
        work = [runtime.program, *runtime.steady, 2000]
        commands = [Command("alone", work), bench.stethos(*RECORD, "--", *work)]
        if runtime.peer and shutil.which(str(runtime.peer[0])):
            commands.append(Command(str(runtime.peer[0]), [*runtime.peer, *work], True))
        turns = [[work_done(bench, each) for each in commands] for _ in range(5)]
        check_frames(bench, runtime)
        done = [statistics.median(own) for own in zip(*turns)]
        bench.log("; ".join(f"{each.label} {rounds:.0f}" for each, rounds in zip(commands, done)))
        ours, *theirs = (done[0] / rounds - 1 for rounds in done[1:])
        yield Verdict(f"{runtime.program}: under 3% slower", f"{ours:.1%}", ours < 0.03)
        if runtime.peer:
            yield Verdict(
                f"{runtime.program}: less than under {runtime.peer[0]}",
                f"{ours:.1%} against {theirs[0]:.1%}" if theirs else "it is not installed",
                ours < theirs[0] if theirs else None,
            )
    yield from missing()


def runtime_attach(bench: Bench) -> Iterator[Verdict]:
    """record -g -p on a busy runtime: all but the 100 ms that it records for"""
    for runtime in installed(bench):
        with serving(bench, runtime, runtime.steady) as pid:
            time.sleep(1)
            command = bench.stethos(*RECORD, "-p", pid, "--", "sleep", "0.1")
            seconds = Timing.of("stethos", bench.runner.take_turns([command], 7)[0]).seconds - 0.1
        check_frames(bench, runtime)
        yield Verdict(f"{runtime.program}: under 300 ms", f"{1000 * seconds:.0f} ms", seconds < 0.3)
    yield from missing()


def megabytes(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise Failure("a recorder has ended early")
    return int(found[1]) * 1024 / 1e6


def runtime_memory(bench: Bench) -> Iterator[Verdict]:
    """the recorder's memory while code is recompiled, for RECOMPILING_SECONDS (60)"""
    recorders = []
    with contextlib.ExitStack() as stack:
        for runtime in installed(bench):
            pid = stack.enter_context(serving(bench, runtime, runtime.recompiling))
            record = bench.stethos(*RECORD, "-o", f"{runtime.program}.data", "-p", pid)
            recorders.append((runtime, stack.enter_context(running(bench, record.words))))
        time.sleep(MEMORY_SECONDS / 2)
        halfway = [megabytes(recorder.pid, "VmHWM") for _, recorder in recorders]
        time.sleep(MEMORY_SECONDS / 2)
        peaks = [megabytes(recorder.pid, "VmHWM") for _, recorder in recorders]
    for (runtime, _), before, peak in zip(recorders, halfway, peaks):
        check_frames(bench, runtime, f"{runtime.program}.data")
        yield Verdict(f"{runtime.program}: under 150 MB", f"{peak:.0f} MB", peak < 150)
        yield Verdict(
            f"{runtime.program}: grows under 5% in the second half of {MEMORY_SECONDS} s",
            f"{peak - before:.1f} MB",
            peak < 1.05 * before,
        )
    yield from missing()


ROWS = [runtime_slowdown, runtime_attach, runtime_memory]
