"""A worker that has dropped its privileges still shares memory with `heap` and its own parent."""

import pytest

from support import ROOT

PARENT = """
import ctypes, sys, time
ctypes.CDLL(sys.argv[1]).start_vandal(sys.argv[3].encode())
end = time.monotonic() + float(sys.argv[2])
for _ in range(5000):
    bytes(10000)
while time.monotonic() < end:
    bytes(10000)
    time.sleep(0.0001)
print("done")
"""

slow = pytest.mark.slow


@pytest.mark.parametrize(
    "how, options, seconds",
    [
        ("scribble", [], 0.3),
        ("forge", [], 0.3),
        ("take", [], 0),
        pytest.param("fill", ["--exact"], 0, marks=slow),
        pytest.param("scribble", ["--exact"], 3, marks=slow),
        pytest.param("swamp", [], 3, marks=slow),
    ],
)
def test_a_worker_harms_only_the_recording(stethos, build, how, options, seconds):
    vandal = build("vandal.c", "-shared", "-fPIC", f"-I{ROOT / 'src'}")
    command = ["/usr/bin/python3", "-c", PARENT, vandal, seconds, how]
    result = stethos("heap", *options, *command, timeout=300)
    assert result.stdout == "done\n"
    if how in ("take", "swamp"):
        assert "records were lost" in result.stderr
    assert "Heap: " in stethos("report", "--stdio").stdout
