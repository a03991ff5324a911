"""Timing commands fairly: in turns, each from a home that holds no cache."""

import os
import re
import resource
import shlex
import signal
import statistics
import subprocess
import tempfile
import textwrap
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# A contender that has taken this long in all gets no further turn.
PATIENCE_SECONDS = 10
# Keeping the output of a run that takes this long makes no difference to its time.
LONG_SECONDS = 5

Word = str | int | Path


class Failure(Exception):
    """A row could not be measured."""


@dataclass(frozen=True)
class Command:
    label: str
    words: Sequence[Word]
    is_rival: bool = False  # so it runs within a memory limit, and may give up


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    status: int
    stdout: str  # if it was asked for
    stderr: str
    cpu_seconds: float


@dataclass(frozen=True)
class Timing:
    """A command's median time and highest peak of memory."""

    label: str
    seconds: float
    peak_bytes: int
    excuse: str | None  # if it gave up, and so would have needed longer
    cpu_seconds: float

    @staticmethod
    def of(label: str, runs: Sequence[Run]) -> "Timing":
        failed = [run for run in runs if run.status != 0]
        return Timing(
            label,
            statistics.median(run.seconds for run in runs),
            max(run.peak_bytes for run in runs),
            textwrap.shorten(f"status {failed[0].status} {failed[0].stderr}", 200)
            if failed
            else None,
            statistics.median(run.cpu_seconds for run in runs),
        )

    def __str__(self) -> str:
        ending = f", then gave up ({self.excuse})" if self.excuse else ""
        return f"{self.label} {self.seconds:.3f} s, {self.peak_bytes / 1e6:.0f} MB{ending}"


@dataclass(frozen=True)
class Runner:
    directory: Path
    memory_limit: int
    time_limit: float
    profiler: Path | None = None  # a stethos, which then shows where its own time goes

    def limit_memory(self) -> None:
        resource.setrlimit(resource.RLIMIT_AS, (self.memory_limit, self.memory_limit))

    def run(self, command: Command, keep_output: bool = False) -> Run:
        words = [str(word) for word in command.words]
        with tempfile.TemporaryDirectory(dir=self.directory) as home:
            # GNU time, because a child of this process starts with this one's peak of memory.
            peak = Path(home, "peak")
            start = time.perf_counter()
            process = subprocess.Popen(
                ["time", "--quiet", "--format=%M %U %S", f"--output={peak}", *words],
                cwd=self.directory,
                env={"PATH": os.environ["PATH"], "HOME": home, "XDG_CACHE_HOME": f"{home}/cache"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
                preexec_fn=self.limit_memory if command.is_rival else None,
            )
            watchdog = threading.Timer(self.time_limit, os.killpg, (process.pid, signal.SIGKILL))
            watchdog.start()
            try:
                stdout, stderr = process.communicate()
                seconds = time.perf_counter() - start
            finally:
                watchdog.cancel()
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
            kilobytes, user, system = map(float, (peak.read_text() or "0 0 0").split())
        if process.returncode != 0 and not command.is_rival:
            raise Failure(f"{shlex.join(words)} exited with {process.returncode}: {stderr.strip()}")
        return Run(
            seconds, int(kilobytes) * 1024, process.returncode, stdout or "", stderr, user + system
        )

    def take_turns(
        self, commands: Sequence[Command], rounds: int, trials: Sequence[Run] = ()
    ) -> list[list[Run]]:
        """Each command's runs. Interleaved, so that a busy spell costs them all alike.

        `trials` are runs of the first commands that kept their output. Long ones count as a turn.
        """
        runs: list[list[Run]] = [[] for _ in commands]
        for trial, own in zip(trials, runs):
            own += [trial] if trial.seconds >= LONG_SECONDS else []
        for _ in range(rounds):
            for command, own in zip(commands, runs):
                if sum(run.seconds for run in own) < PATIENCE_SECONDS:
                    own.append(self.run(command))
        for command in commands:
            if self.profiler and self.profiler in command.words:
                print(self.profile(self.profiler, command), flush=True)
        return runs

    def once(self, command: Command) -> Run:
        """A run that is measured, and so is profiled if that was asked for."""
        return self.take_turns([command], rounds=1)[0][0]

    def profile(self, stethos: Path, command: Command) -> str:
        """The functions that take the most time, alone and with what they call."""
        record: list[Word] = [stethos, "record", "-g", "-F", 10000, "-o", "self.data", "--"]
        self.run(Command("", [*record, *command.words]))
        report: list[Word] = [stethos, "report", "-i", "self.data", "-q", "-g", "none", "-s", "sym"]
        report += ["--comms", stethos.name, "--percentage", "relative", "--no-inline"]
        text = self.run(Command("", report), keep_output=True).stdout
        rows = re.findall(r"([\d.]+)% +([\d.]+)% +\[(.)\] (.*)", text)
        alone = sorted(((float(own), name) for _, own, _, name in rows), reverse=True)[:10]
        outer = [(float(total), name) for total, _, level, name in rows if level == "."][:40]
        return "\n".join(
            f"  {title}: "
            + ", ".join(f"{name} {share:.0f}%" for share, name in shares if share >= 2)
            for title, shares in (("alone", alone), ("with callees", outer))
        )
