"""heatmap finds the unit of what `latency --raw` pipes into it."""

import subprocess
import time

import pytest

from support.pictures import cells


@pytest.mark.parametrize("unit, nanoseconds", [("us", 1000), ("ns", 1)])
def test_times_of_the_present_give_their_unit_away(stethos, unit, nanoseconds):
    heatmap = stethos.start("heatmap", stdin=subprocess.PIPE)
    heatmap.stdin.write(b"#\n" * 100_000)  # more than a pipe holds, so it has begun to read
    heatmap.stdin.flush()
    result = heatmap.finish(input=f"{time.monotonic_ns() // nanoseconds} 5\n".encode())
    assert f"column 1, in {unit}; latency from column 2, in {unit}" in result.stdout
    assert sum(cells(result.data).values()) == 1 and result.stderr == ""
