"""record --realtime and --no-buffering."""

import os
import re

import pytest

# Prints the policy and priority of its own thread and then of each of its parent's.
POLICIES = "cut -d ' ' -f 40,41 /proc/$$/stat /proc/$PPID/stat /proc/$PPID/task/*/stat"


def test_only_the_draining_threads_are_real_time(stethos, run):
    if run("chrt", "-f", 1, "true", status=None).returncode:
        pytest.skip("real-time priorities are not allowed here")
    command, main, *threads = stethos("record", "-r", 7, "sh", "-c", POLICIES).stdout.splitlines()
    assert command == main == "0 0" and f"7 {os.SCHED_FIFO}" in threads


def test_a_priority_that_is_not_allowed(unprivileged):
    result = unprivileged("record", "-e", "cpu-clock:u", "-r", 99, "echo", "ran", status=1)
    assert "real-time priority 99" in result.stderr and "ran" not in result.stdout
    assert "from 1 to 99" in unprivileged("record", "-r", 100, "true", status=129).stderr


@pytest.mark.sampled
def test_samples_are_written_in_small_rounds(stethos, perf):
    """Four writes a second would make three rounds."""
    loop = "for i in $(seq 25); do sleep 0.02; done"
    flags = ["--no-buffering", "--no-compress", "-e", "page-faults:u", "-c", 1]
    stethos("record", *flags, "sh", "-c", loop)
    stats = perf("report", "--stats").stdout
    assert int(re.search(r"FINISHED_ROUND events: +(\d+)", stats)[1]) >= 15


def test_a_reader_gets_the_last_sample_while_the_command_waits(run, binary, tmp_path):
    """The command goes on only once the reader has printed a fault of its last program."""
    os.mkfifo(tmp_path / "seen")
    line = (
        "{0} record --no-buffering -e page-faults:u -c 1 -o - -- sh -c 'exec cat seen' | "
        "{0} script -F comm | (grep -m 1 cat && echo >seen && cat >/dev/null)"
    )
    assert run("sh", "-c", line.format(binary), timeout=60).stdout.split() == ["cat"]
