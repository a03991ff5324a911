"""SQL on a large recording, and how often the gates are right."""

import json
import random
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from bench.rows import Bench, Verdict
from bench.running import Timing, Word

TRIALS = 25


def sql_group_by(bench: Bench) -> Iterator[Verdict]:
    """sql with a GROUP BY on the large frame-pointer file, for each million samples"""
    path = bench.fp_recording(10)
    count = bench.stethos("sql", "--json", "SELECT count(*) n FROM samples", path)
    samples = json.loads(bench.runner.run(count, keep_output=True).stdout)[0]["n"]
    query = "SELECT function, count(*), sum(period) FROM samples GROUP BY function"
    (runs,) = bench.runner.take_turns([bench.stethos("sql", query, path)], rounds=3)
    timing = Timing.of("stethos", runs)
    bench.log(f"{samples} samples: {timing}")
    seconds = timing.seconds * 1e6 / samples
    yield Verdict("a million samples in 1 s", f"{seconds:.2f} s", seconds <= 1)


def gate_trials(bench: Bench, *words: Word) -> Iterator[Verdict]:
    chance = random.Random(1)
    vocabulary = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(5000)]
    text = " ".join(chance.choices(vocabulary, k=100_000))
    for name, size in ("same", 500_000), ("more", 550_000):
        (bench.runner.directory / name).write_text(text[:size])

    def failures(name: str) -> int:
        command = bench.stethos(*words, "gzip -kf same", f"gzip -kf {name}")
        runs = [bench.runner.run(replace(command, is_rival=True)) for _ in range(TRIALS)]
        assert all(run.status == 0 or "growth of more" in run.stderr for run in runs), runs
        return sum(run.status != 0 for run in runs)

    neighbour = ["sha256sum", "/dev/zero"]
    with subprocess.Popen(neighbour) as busy:
        try:
            caught, alarms = failures("more"), failures("same")
            assert busy.poll() is None
        finally:
            busy.kill()
    yield Verdict(f"catches 24 of {TRIALS}", str(caught), caught >= 24)
    yield Verdict(f"at most 1 false alarm in {TRIALS}", str(alarms), alarms <= 1)


def gate_diff(bench: Bench) -> Iterator[Verdict]:
    """diff --run --fail-above 5 on gzip with 10% more input, beside a busy neighbour"""
    yield from gate_trials(bench, "diff", "--fail-above", 5, "--run")


def gate_stat(bench: Bench) -> Iterator[Verdict]:
    """stat --compare --fail-above 5 on the same"""
    yield from gate_trials(bench, "stat", "--fail-above", 5, "--compare")


ROWS = [sql_group_by, gate_diff, gate_stat]
