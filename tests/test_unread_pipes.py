"""Commands that print while they measure go on measuring while nothing reads their output."""

import fcntl
import os
import signal

import pytest

from support.marks import needs_root
from support.running import wait_for

CALLS = 3000
FLOOD = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={CALLS}", "status=none"]
FILLING = b"\n" * 4096


@pytest.fixture
def full_pipe():
    ends = os.pipe()
    fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, len(FILLING))
    os.write(ends[1], FILLING)
    with open(ends[0], "rb") as reader, open(ends[1], "wb") as writer:
        yield reader, writer


def lines_of(reader, writer):
    writer.close()
    return [line for line in reader.read().decode().splitlines() if line]


def test_stat_counts_every_interval(stethos, tmp_path, full_pipe):
    words = "-e task-clock -x, -I 10 --interval-count 20 -o -".split()
    stat = stethos.start("stat", *words, "--post", "touch over", "sleep", 60, stdout=full_pipe[1])
    wait_for((tmp_path / "over").exists)
    times = [float(line.split(",")[0]) for line in lines_of(*full_pipe)]
    assert len(times) == 20 and times == sorted(times)
    stat.wait(30)


@needs_root
def test_latency_times_every_call(stethos, tmp_path, full_pipe):
    script = f"{' '.join(FLOOD)}; touch over"
    latency = stethos.start(
        "latency", "--raw", "--syscall", "write", "--", "sh", "-c", script, stdout=full_pipe[1]
    )
    wait_for((tmp_path / "over").exists)
    assert len(lines_of(*full_pipe)) == CALLS
    assert latency.wait(30) == 0


@pytest.mark.parametrize(
    "words",
    [
        "stat -I 10 -o -",
        "ocount -e task-clock -i 10",
        pytest.param("latency --raw --syscall write --", marks=needs_root),
    ],
)
def test_a_signal_ends_the_wait(stethos, tmp_path, full_pipe, words):
    script = f"{' '.join(FLOOD)}; sleep .1; touch over; exec sleep 60"
    command = stethos.start(*words.split(), "sh", "-c", script, stdout=full_pipe[1])
    wait_for((tmp_path / "over").exists)
    command.send_signal(signal.SIGTERM)
    assert command.wait(30) == 1
    assert b"the end of the output is lost" in command.so_far("stderr")


def test_a_signal_ends_the_wait_for_standard_error_too(stethos, tmp_path, full_pipe):
    script = "sleep .1; touch over; exec sleep 60"
    stat = stethos.start("stat", "-I", 10, "sh", "-c", script, stderr=full_pipe[1])
    wait_for((tmp_path / "over").exists)
    stat.send_signal(signal.SIGTERM)
    assert stat.wait(30) == 1
