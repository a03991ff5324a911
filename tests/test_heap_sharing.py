"""A worker that has dropped its privileges still shares memory with `heap` and its own parent."""

import pytest

from support import ROOT
from support.heaps import by_leaf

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


@slow
def test_threads_that_crowd_the_lanes_are_patient(stethos, build):
    source = """#include <pthread.h>
        #include <stdlib.h>
        void *work(void *none) { for (int i = 0; i < 10000; i++) free(malloc(24)); return none; }
        int main(void) {
            pthread_t threads[200];
            for (int i = 0; i < 200; i++) pthread_create(&threads[i], NULL, work, NULL);
            for (int i = 0; i < 200; i++) pthread_join(threads[i], NULL);
        }"""
    stethos("heap", "--exact", build(source, "-fno-builtin", "-pthread"), timeout=300)
    assert by_leaf(stethos, "heap-count")["work"] == 2_000_000
