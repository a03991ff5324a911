"""What a row of the table is made of: the contenders, a race between them, and its targets."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bench.running import Command, Failure, Run, Runner, Timing, Word
from bench.work import SHARE_MIN, Work

WORKLOADS = Path(__file__).resolve().parents[1] / "tests" / "workloads"


class Skipped(Exception):
    """This machine or user cannot run a row."""


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool | None  # None if there was nothing to compare with


@dataclass(frozen=True)
class Race:
    ours: Timing
    perf: Timing | None  # the fastest of those that did the work
    samply: Timing | None

    def faster_than_perf(self, times: float) -> Verdict:
        verdict = faster(self.ours, self.perf, "perf", times)
        rival = f" ({self.perf.label})" if self.perf else " did the same work"
        return replace(verdict, measured=verdict.measured + rival)

    def faster_than_samply(self, times: float) -> Verdict:
        return faster(self.ours, self.samply, "samply", times)

    def memory_under(self, megabytes: int) -> Verdict:
        return memory_under(self.ours, megabytes)


def memory_under(timing: Timing, megabytes: int, when: str = "") -> Verdict:
    peak = timing.peak_bytes / 1e6
    return Verdict(f"under {megabytes} MB{when}", f"{peak:.0f} MB", peak < megabytes)


def faster(ours: Timing, theirs: Timing | None, name: str, times: float) -> Verdict:
    target = f"no slower than {name}" if times == 1 else f"{times:g}× faster than {name}"
    if not theirs:
        return Verdict(target, f"no {name} here", None)
    ratio = theirs.seconds / ours.seconds
    if theirs.excuse:
        return Verdict(target, f"over {ratio:.2f}×: {name} gave up", ratio >= times or None)
    return Verdict(target, f"{ratio:.2f}×", ratio >= times)


def floor_of(words: Sequence[Word]) -> Sequence[Word]:
    """What no tool could do without: reading the input once, or running the workload."""
    if "-i" in words:
        return ["cat", words[words.index("-i") + 1]]
    if "--" in words:
        return words[words.index("--") + 1 :]
    return ["true"] if words[-1] == "true" else []


@dataclass
class Bench:
    """What a row is given. Commands run in `runner.directory`."""

    runner: Runner
    stethos_path: Path
    perf_paths: dict[str, str]  # by label; the first makes the recordings that all of them read
    samply_path: str | None
    log: Callable[[str], None]

    def stethos(self, *words: Word) -> Command:
        return Command("stethos", [self.stethos_path, *words])

    def perfs(self, *words: Word) -> list[Command]:
        return [Command(label, [path, *words], True) for label, path in self.perf_paths.items()]

    def race(
        self,
        ours: Sequence[Word],
        perf: Sequence[Word] = (),
        samply: Sequence[Word] = (),
        rounds: int = 3,
        under: Sequence[Word] = (),
        work: Work | None = None,
    ) -> Race:
        """Times each tool on its arguments. perf's are the same as ours unless they are given."""
        commands = [self.stethos(*ours), *self.perfs(*(perf or ours))]
        if samply and self.samply_path:
            commands.append(Command("samply", [self.samply_path, *samply], True))
        if floor := floor_of(ours):
            commands.append(Command(f"floor ({Path(str(floor[0])).name})", floor))
        commands = [replace(each, words=[*under, *each.words]) for each in commands]
        judged = commands[: 1 + len(self.perf_paths)] if work else []
        trials = [self.runner.run(command, keep_output=True) for command in judged]
        runs = self.runner.take_turns(commands, rounds, trials)
        timings = {c.label: Timing.of(c.label, own) for c, own in zip(commands, runs)}
        self.log("; ".join(map(str, timings.values())))
        rivals = self.diligent_perfs(work, trials) if work else list(self.perf_paths)
        perfs = [timings[label] for label in rivals]
        best = min(perfs, key=lambda timing: (bool(timing.excuse), timing.seconds), default=None)
        return Race(timings["stethos"], best, timings.get("samply"))

    def diligent_perfs(self, work: Work, trials: Sequence[Run]) -> list[str]:
        """Those that did about as much as stethos, whose trial is the first, or gave up trying."""
        ours, *theirs = (work.count(trial.stdout + trial.stderr) for trial in trials)
        if not ours:
            raise Failure(f"stethos printed no {work.unit}")
        done = dict(zip(self.perf_paths, theirs))
        self.log(
            f"{work.unit}: stethos {ours:,}; " + "; ".join(f"{k} {n:,}" for k, n in done.items())
        )
        return [
            label
            for label, trial in zip(done, trials[1:])
            if trial.status != 0 or done[label] >= SHARE_MIN * ours
        ]

    def perf_recording(self, name: str, *words: Word) -> Path:
        """The file that `perf record WORDS` makes, which rows share by its name."""
        path = self.runner.directory / name
        if not path.exists():
            run = self.runner.run(self.perfs("record", "-o", path, *words)[0])
            if run.status != 0:
                path.unlink(missing_ok=True)
                raise Failure(f"perf cannot record: {run.stderr.strip()}")
            os.sync()  # or the first contender competes with the write-back
            self.log(f"perf's {name}: {path.stat().st_size / 1e6:.0f} MB")
        return path

    @cached_property
    def python(self) -> str:
        """The python3 on PATH, past any wrapper script."""
        question = ["python3", "-c", "import sys; print(sys.executable)"]
        return subprocess.check_output(question, text=True).strip()

    def interpreter(self, rounds: int) -> list[Word]:
        return [self.python, WORKLOADS / "interpreter.py", rounds]

    def interpreter_for(self, cpu_seconds: int) -> list[Word]:
        """So that a recording's size does not depend on the machine's speed."""
        return [
            "sh",
            "-c",
            f'ulimit -t {cpu_seconds}; "$@"; true',
            "sh",
            *self.interpreter(10**6),
        ]

    def dwarf_recording(self, scale: int = 1) -> Path:
        words = ["-F", "4000", "--call-graph", "dwarf", "--", *self.interpreter_for(8 * scale)]
        return self.perf_recording(f"dwarf-{scale}.data", *words)

    def inlines_recording(self) -> Path:
        """One for which perf 7.3 prints all inlined calls, as it does not for the other."""
        words = ["-F", "4000", "--call-graph", "dwarf", "--", *self.interpreter(130)]
        return self.perf_recording("inlines.data", *words)

    def fp_recording(self, scale: int = 1) -> Path:
        words = ["-F", "20000", "-g", "--", *self.interpreter_for(20 * scale)]
        return self.perf_recording(f"fp-{scale}.data", *words)


def need_root() -> None:
    if os.geteuid() != 0:
        raise Skipped("this needs root")


Row = Callable[[Bench], Iterator[Verdict]]
