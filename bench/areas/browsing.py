"""The terminal UI's answers to keys, and what top costs."""

import contextlib
import fcntl
import itertools
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.areas.page import FUNCTION_SIZE, TEXT, write_recording
from bench.rows import WORKLOADS, Bench, Verdict
from bench.running import Failure, Word

SAMPLES, RATE = 1_000_000, 20_000
QUIET_SECONDS = 0.15  # an answer is over once nothing has followed it for this long
DOWN, PAGE_DOWN, END, HOME, ENTER = "\x1bOB", "\x1b[6~", "\x1bOF", "\x1bOH", "\r"

# Each changes the screen. Only the last key of a step is timed.
STEPS = {
    "down": DOWN,
    "page down": PAGE_DOWN,
    "end": END,
    "home": HOME,
    "expand": "+",
    "callers": "v",
    "callees": "v",
    "expand all": "E",
    "page of graphs": PAGE_DOWN,
    "collapse all": "C",
    "zoom to thread": "t",
    "flame graph": "g",
    "down in flames": END,
    "zoom in flames": ENTER,
    "search flames": "/Py" + ENTER,
    "leave flames": "q",
    "zoom to binary": "d",
    "zoom out": "d",
    "search": "/EvalFrameDefault" + ENTER,
    "annotate": "a",
    "next hottest": "\t",
    "source alone": "S",
}


class Screen:
    """A program on a terminal of 160 by 50, whose latest answer is kept in `output`."""

    def __init__(self, words: Sequence[Word], directory: Path):
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, words)],
            cwd=directory,
            env={**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.output = b""

    def read(self, patience: float) -> bytes:
        try:
            return (
                os.read(self.fd, 1 << 16) if select.select([self.fd], [], [], patience)[0] else b""
            )
        except OSError as error:
            raise Failure(f"stethos ended with {self.process.wait()}") from error

    def wait_for(self, text: bytes) -> None:
        seen = b""
        while text not in seen:
            if not (more := self.read(120)):
                raise Failure(f"{text!r} never appeared")
            seen += more
        self.drain()

    def drain(self) -> float:
        """Returns when the last output came."""
        last = time.perf_counter()
        while more := self.read(QUIET_SECONDS):
            self.output += more
            last = time.perf_counter()
        return last

    def press(self, key: str) -> float:
        """The seconds until the last byte of the answer."""
        start = time.perf_counter()
        os.write(self.fd, key.encode())
        self.output = self.read(30)
        if not self.output:
            raise Failure(f"{key!r} changed nothing")
        return self.drain() - start

    def watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.read(1)

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def own_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


def time_keys(words: Sequence[Word], directory: Path) -> dict[str, float]:
    with contextlib.closing(Screen(words, directory)) as screen:
        screen.wait_for(b"? help")
        times = {}
        for name, keys in STEPS.items():
            if keys.startswith("/"):
                screen.press(keys[:-1])
            times[name] = screen.press(ENTER if keys.startswith("/") else keys)
            if name == "annotate" and b"Percent" not in screen.output:
                raise Failure("the interpreter's main function was not annotated")
        return times


def ui_keys(bench: Bench) -> Iterator[Verdict]:
    """the report browser's slowest key, on a million samples with stacks"""
    limit = ["prlimit", f"--cpu={SAMPLES * 12 // 10 // RATE}"]
    options = ["-g", "-F", str(RATE), "-o", "million.data"]
    recorder = list(
        map(str, bench.stethos("record", *options, *limit, *bench.interpreter(10**6)).words)
    )
    said = subprocess.run(recorder, cwd=bench.runner.directory, capture_output=True, text=True)
    bench.log(said.stderr.strip().splitlines()[-1])
    report = bench.stethos("report", "--frames=native", "-i", "million.data").words
    runs = [time_keys(report, bench.runner.directory) for _ in range(3)]
    times = {name: statistics.median(run[name] for run in runs) * 1000 for name in STEPS}
    bench.log(", ".join(f"{name} {each:.0f} ms" for name, each in times.items()))
    slowest = max(times, key=lambda name: times[name])
    yield Verdict(
        "every key within 50 ms", f"{times[slowest]:.0f} ms ({slowest})", times[slowest] < 50
    )


def converging_stacks() -> list[bytes]:
    """Every way from one root to one leaf through six layers of ten functions."""
    frames = [struct.pack("<Q", TEXT + FUNCTION_SIZE * n + 8) for n in range(62)]
    layers = [frames[start : start + 10] for start in range(0, 60, 10)]
    return [b"".join(way) for way in itertools.product([frames[60]], *layers, [frames[61]])]


def slowest_expansion(words: Sequence[Word], directory: Path) -> float:
    """Of the heaviest rows, towards their callees and towards their callers."""
    with contextlib.closing(Screen(words, directory)) as screen:
        screen.wait_for(b"? help")
        times = []
        for _ in range(3):
            times += [screen.press(key) for key in "+vv+"]
            screen.press(DOWN)
        return max(times)


def ui_expand(bench: Bench) -> Iterator[Verdict]:
    """expanding a row in the report browser, with a million distinct stacks"""
    directory = bench.runner.directory
    if not (directory / "distinct.data").exists():
        write_recording(
            directory / "distinct.data", directory / "distinct.kallsyms", converging_stacks()
        )
    report = bench.stethos("report", "--kallsyms", "distinct.kallsyms", "distinct.data").words
    slowest = statistics.median(slowest_expansion(report, directory) for _ in range(3)) * 1000
    yield Verdict("within 50 ms", f"{slowest:.0f} ms", slowest < 50)


@contextlib.contextmanager
def busy_machine(bench: Bench) -> Iterator[str]:
    """Keeps every CPU busy with short processes, and yields the ids of the shells behind them."""
    python = f"{bench.python} {WORKLOADS / 'interpreter.py'} 2"
    loop = f"trap 'exit' TERM; while :; do {python}; ls -l /usr/bin; done >/dev/null"
    shells = [subprocess.Popen(["sh", "-c", loop]) for _ in os.sched_getaffinity(0)]
    try:
        yield ",".join(str(shell.pid) for shell in shells)
    finally:
        for shell in shells:
            shell.terminate()
            shell.wait()


def top_cost(bench: Bench) -> Iterator[Verdict]:
    """top at its usual rate, on processes that come and go on every CPU"""
    with busy_machine(bench) as pids:
        top = bench.stethos("top", "-p", pids).words
        with contextlib.closing(Screen(top, bench.runner.directory)) as screen:
            screen.watch(30)  # until as many samples fade as come
            cpu, memory, start = screen.cpu_seconds(), screen.own_megabytes(), time.monotonic()
            screen.watch(60)
            share = 100 * (screen.cpu_seconds() - cpu) / (time.monotonic() - start)
            later = screen.own_megabytes()
    yield Verdict("under 2% of a core", f"{share:.2f}%", share < 2)
    yield Verdict(
        "memory grows under 10% a minute", f"{memory:.1f} to {later:.1f} MB", later < 1.1 * memory
    )


ROWS = [ui_keys, ui_expand, top_cost]
