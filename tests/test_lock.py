"""lock, on a workload of our own and on made-up recordings."""

import json
import os

import pytest

from support.kernel import MS, WORKLOAD, check_locks, table
from support.marks import needs_root
from support.running import FAILURE
from support.tracefiles import TraceFile

SPIN, READ, WRITE, MUTEX = 1, 2, 4, 32


def begin(trace, time, tid, address, flags, cpu=0):
    trace.sample("lock:contention_begin", time, cpu, tid, lock_addr=address, flags=flags)


def end(trace, time, tid, address, cpu=0):
    trace.sample("lock:contention_end", time, cpu, tid, lock_addr=address)


def waits(stethos, *words):
    rows = table(stethos, "lock", *words)["rows"]
    return [(row["contended"], row["total_wait_ns"] // 1000) for row in rows]


@pytest.fixture
def contended(tmp_path):
    trace = TraceFile()
    begin(trace, 0, 7, 0xA0, MUTEX | SPIN)
    begin(trace, 10, 7, 0xA0, MUTEX)  # the same wait, now asleep
    begin(trace, 20, 7, 0xB0, SPIN)
    end(trace, 25, 7, 0xB0)
    begin(trace, 30, 8, 0xB0, SPIN)
    end(trace, 45, 8, 0xB0)
    end(trace, 100, 7, 0xA0)
    begin(trace, 200, 8, 0xC0, READ)
    end(trace, 250, 8, 0xC0)
    trace.write(tmp_path / "perf.data")


def test_waits_by_lock_and_thread(stethos, perf, contended):
    check_locks(stethos, perf)
    assert waits(stethos, "contention", "-l") == [(1, 100), (1, 50), (2, 20)]
    assert waits(stethos, "contention", "-t") == [(2, 105), (2, 65)]
    assert waits(stethos, "contention", "-l", "-k", "contended", "-E", 1) == [(2, 20)]
    assert waits(stethos, "contention", "-Y", "rwsem,mutex") == [(1, 100), (1, 50)]
    assert waits(stethos, "contention", "-Y", "rwsem:W") == []
    assert waits(stethos, "contention", "-L", "b0") == [(2, 20)]
    text = stethos("lock", "contention", "-l", "-x,", "-F", "wait_min", "-E1").stdout
    assert (
        text
        == "# output: min wait, total wait, address, symbol, type\n100000, 100000, a0, , mutex\n"
    )
    info = table(stethos, "lock", "info")
    assert [thread["tid"] for thread in info["threads"]] == [7, 8]
    assert {lock["address"]: lock["type"] for lock in info["locks"]} == {
        "0xa0": "mutex",
        "0xb0": "spinlock",
        "0xc0": "rwsem:R",
    }
    assert "Address" not in stethos("lock", "info", "-t").stdout
    assert "Thread" not in stethos("lock", "info", "-m").stdout
    assert stethos("lock", "script").stdout.count("contention_begin") == 5


@pytest.mark.parametrize(
    "words", ["-k size", "-Y door", "-lt", "-o", "-x, --json", "-a -i perf.data"]
)
def test_wrong_options_are_refused(stethos, contended, words):
    assert "--help" in stethos("lock", "contention", *words.split(), status=FAILURE).stderr


def test_lockdeps_events_give_acquisitions_too(stethos, perf, tmp_path):
    trace = TraceFile()

    def step(name, time, tid, address=0xA0, **more):
        trace.sample(
            f"lock:lock_{name}", time, tid=tid, name="&inode->i_lock", lockdep_addr=address, **more
        )

    step("acquire", 0, 7)
    step("acquired", 1, 7)
    step("acquire", 2, 8)
    step("contended", 3, 8)
    step("release", 40, 7)
    step("acquired", 43, 8)
    step("release", 44, 8)
    step("acquire", 50, 7, 0xB0, flags=1)
    step("release", 51, 7, 0xB0)
    trace.write(tmp_path / "perf.data")
    check_locks(stethos, perf)
    [row] = table(stethos, "lock", "report", "-c")["rows"]
    assert (row["name"], row["acquired"], row["contended"], row["total_wait_ns"]) == (
        "&inode->i_lock",
        3,
        1,
        40_000,
    )
    assert waits(stethos, "contention", "-l") == [(1, 40)]


def test_missing_ends_give_no_absurd_times(stethos, tmp_path):
    trace = TraceFile()
    end(trace, 0, 7, 0xA0)
    begin(trace, 1, 7, 0xA0, WRITE)
    begin(trace, 1_000_000, 7, 0xA0, WRITE)
    end(trace, 1_000_005, 7, 0xA0)
    begin(trace, 1_000_010, 8, 0xA0, WRITE)
    trace.lost(2_000_000, 0, 10)
    end(trace, 2_000_001, 8, 0xA0)
    for cpu in 0, 1:  # each CPU has a thread 0
        begin(trace, 3_000_000 + cpu, 0, 0xA0, SPIN, cpu)
    for cpu in 0, 1:
        end(trace, 3_000_010 + cpu, 0, 0xA0, cpu)
    trace.write(tmp_path / "perf.data")
    assert waits(stethos, "report") == [(5, 25)]
    assert table(stethos, "lock", "report")["flaws"] == {
        "unfinished_waits": 1,
        "unstarted_waits": 1,
        "dropped_times": 1,
    }
    assert "reach across lost events" in stethos("lock", "report").stderr


@needs_root
def test_a_mutex_held_for_a_known_time_gives_that_wait(stethos, build):
    result = stethos("lock", "contention", "--user", "--json", build(*WORKLOAD), "mutex", 300)
    _, address, measured = result.stderr.splitlines()[0].split()
    [row] = [row for row in json.loads(result.stdout)["rows"] if row["address"] == address]
    assert (row["contended"], row["caller"], row["type"]) == (
        1,
        "take_the_mutex",
        "pthread_mutex_lock",
    )
    assert "mutex" in row["stack"]
    assert 0.7 * float(measured) < row["total_wait_ns"] / MS <= float(measured)


@needs_root
def test_futex_waits_can_be_recorded_and_filtered(stethos, build):
    stethos("lock", "record", "--user", build(*WORKLOAD), "mutex", 200)
    assert [
        row["comm"] for row in table(stethos, "lock", "contention", "-t", "-S", "take_the")["rows"]
    ] == ["waiter"]
    assert "\t\t\ttake_the_mutex\n" in stethos("lock", "contention").stdout


@needs_root
def test_the_kernels_locks_are_measured_live(stethos, perf, build):
    if "lock:contention_begin" not in perf("list", "lock:*").stdout:
        pytest.skip("this kernel has no contention tracepoints")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the workload's threads need two CPUs to meet")
    rows = json.loads(
        stethos("lock", "contention", "-bv", "--json", build(*WORKLOAD), "faults", 20000).stdout
    )["rows"]
    mapping = [row for row in rows if row["type"].startswith("rwsem")]
    assert mapping and not [
        row for row in mapping if "down_" in row["caller"] or "rwsem" in row["caller"]
    ]
    assert all(row["caller"] in row["stack"] or len(row["stack"]) == 8 for row in mapping)
