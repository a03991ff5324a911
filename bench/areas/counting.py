"""What counting costs."""

from collections.abc import Iterator

from bench.rows import Bench, Verdict


def stat_true(bench: Bench) -> Iterator[Verdict]:
    """stat true"""
    yield bench.race(["stat", "true"], rounds=20).faster_than_perf(1)


ROWS = [stat_true]
