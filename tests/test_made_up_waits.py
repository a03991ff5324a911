"""Holders and splits on recordings with exact answers, and with the gaps that real ones have."""

import json
import struct

import pytest

from support.tracefiles import SAMPLE_TYPE, START, TraceFile

UNKNOWN, PENDING, THREAD, OUTSIDE, TIMER = 0, 1, 3, 4, 5
SLEEPING, RUNNABLE = 2, 3
STATE_MARK = 0x657461747300
ENTER, EXIT = "syscalls:sys_enter_futex", "syscalls:sys_exit_futex"
PID = 100


class WaitFile(TraceFile):
    """One process's tracepoints and waits, without stacks. Times are in microseconds."""

    def __init__(self):
        super().__init__({ENTER: "Q:uaddr Q:op", EXIT: "q:ret", "app:f": "i:n", "app:g": "i:n"})
        self.events = [ENTER, EXIT, "app:f", "app:g"]

    def sample(self, event, time, tid, **values):
        super().sample(event, time, 0, tid, **values)
        record = bytearray(self.records[-1])
        struct.pack_into("<i", record, 24, PID)
        self.records[-1] = bytes(record)

    def wait(self, state, start, end, tid, more=b""):
        head = (3 + state, 0, PID, tid, START + end * 1000, 0, 0, (end - start) * 1000, 4)
        self.add(9, struct.pack("<QQiiQiiQI4x", *head) + more)

    def sleep(self, start, end, tid, kind, by=0, earlier=0):
        waker = struct.pack("<IIiiQ16sQ", kind, 0, PID, by, earlier * 1000, b"t%d" % by, 0)
        self.wait(SLEEPING, start, end, tid, waker)

    def fork(self, time, tid):
        time = START + time * 1000
        self.add(7, struct.pack("<iiiiQiiQiiQ", PID, PID, tid, PID, time, PID, PID, time, 0, 0, 1))

    def write(self, path):
        kinds = [(2, number + 1, 0, 0) for number in range(4)]
        kinds += [(1, 10, STATE_MARK + SLEEPING, 1), (1, 10, STATE_MARK + RUNNABLE, 0)]
        ids = struct.pack("<6Q", *range(1, 7))
        attrs = b"".join(
            struct.pack("<IIQQQQQ8x", kind, 72, config, 1, SAMPLE_TYPE, 0, 1 << 18)
            + struct.pack("<4Q", *marks, 104 + 8 * index, 8)
            for index, (kind, config, *marks) in enumerate(kinds)
        )
        data, formats = b"".join(self.records), self.tracing_data()
        attrs_at = 104 + len(ids)
        data_at = attrs_at + len(attrs)
        sections = (attrs_at, len(attrs), data_at, len(data), 0, 0)
        header = struct.pack("<8s9Q24x", b"PERFILE2", 104, 88, *sections, 2)
        index = struct.pack("<QQ", data_at + len(data) + 16, len(formats))
        path.write_bytes(header + ids + attrs + data + index + formats)


def states(split):
    return tuple(
        split[f"{key}_ns"] // 1000 for key in ("running", "runnable", "sleeping", "unknown")
    )


@pytest.fixture
def trace():
    return WaitFile()


@pytest.fixture
def holders(stethos, trace, tmp_path):
    """The one lock's holders by name: how long they were waited for, and what they did."""

    def read():
        trace.write(tmp_path / "perf.data")
        (lock,) = json.loads(stethos("lock", "contention", "--json").stdout)["locks"]
        found = {"awake": lock["awake_ns"] // 1000}
        for holder in lock["holders"]:
            split = states(holder["meanwhile"]) if "meanwhile" in holder else ()
            name = holder["waker"]["comm"] or holder["waker"]["kind"]
            found[name] = (holder["wait_ns"] // 1000, *split)
        return found

    return read


def test_a_queue_is_blamed_on_each_holder_in_turn(trace, holders):
    trace.sample(ENTER, 100, 2, uaddr=64)
    trace.sample(ENTER, 200, 3, uaddr=64)
    trace.sample(ENTER, 300, 4, uaddr=64)
    trace.sleep(50, 900, 1, TIMER)
    trace.sleep(100, 1000, 2, THREAD, by=1)
    trace.wait(RUNNABLE, 1000, 1030, 2)
    trace.sample(EXIT, 1040, 2)
    trace.sleep(300, 1100, 4, TIMER)  # which releases nothing
    trace.sample(EXIT, 1100, 4)
    trace.sleep(200, 1200, 3, PENDING)
    trace.sleep(1200, 1500, 3, THREAD, by=2, earlier=1000)
    trace.sample(EXIT, 1505, 3)
    assert holders() == {
        "t1": (900 + 800 + 700, 300, 0, 800 + 700 + 600, 0),
        "t2": (500, 470, 30, 0, 0),
        "timer": (100,),
        "awake": 45,
    }


@pytest.mark.parametrize("kind, name", [(UNKNOWN, "unknown"), (OUTSIDE, "t9"), (77, "unknown")])
def test_time_before_an_unseen_release_is_not_blamed_on_the_next(trace, holders, kind, name):
    trace.sample(ENTER, 0, 2, uaddr=64)
    trace.sample(ENTER, 0, 3, uaddr=64)
    trace.sleep(0, 1000, 2, kind, by=9)
    trace.sample(EXIT, 1000, 2)
    trace.sleep(0, 1010, 3, THREAD, by=2)
    trace.sample(EXIT, 1010, 3)
    assert holders() == {name: (2000,), "t2": (10, 10, 0, 0, 0), "awake": 0}


def test_a_holder_is_not_taken_for_an_earlier_thread_with_its_id(trace, holders):
    trace.sample(ENTER, 0, 2, uaddr=64)
    trace.sleep(0, 600, 7, TIMER)
    trace.fork(700, 7)
    trace.sleep(0, 1000, 2, THREAD, by=7)
    trace.sample(EXIT, 1000, 2)
    assert holders() == {"t7": (1000, 300, 0, 0, 700), "awake": 0}


def test_waits_across_lost_events_blame_nobody(trace, holders):
    trace.sample(ENTER, 0, 2, uaddr=64)
    trace.lost(500, 0, 10)
    trace.sample(ENTER, 900, 3, uaddr=64)
    trace.sleep(0, 950, 2, THREAD, by=5)
    trace.sleep(900, 1000, 3, THREAD, by=1)
    trace.sample(EXIT, 1000, 2)
    trace.sample(EXIT, 1000, 3)
    assert holders() == {"t5": (50, 50, 0, 0, 0), "t1": (50, 50, 0, 0, 0), "awake": 0}


def test_a_waiter_whose_return_was_lost_waits_no_more(trace, holders):
    trace.sample(ENTER, 0, 2, uaddr=64)
    trace.fork(100, 2)
    trace.sample(ENTER, 900, 3, uaddr=64)
    trace.sleep(900, 1000, 3, THREAD, by=1)
    trace.sample(EXIT, 1000, 3)
    assert holders() == {"t1": (100, 100, 0, 0, 0), "awake": 0}


def timed(stethos, trace, tmp_path, *words):
    trace.write(tmp_path / "perf.data")
    between = ["-i", "perf.data", "--from", "app:f", "--to", "app:g", "--json"]
    return json.loads(stethos("latency", *between, *words).stdout)


def test_splits_of_nested_and_unfinished_calls(stethos, trace, tmp_path):
    trace.sample("app:f", 0, 1, n=1)  # which never ends
    trace.sleep(10, 90, 1, TIMER)
    trace.sample("app:f", 100, 1, n=2)
    trace.sample("app:f", 110, 1, n=3)
    trace.sleep(120, 620, 1, UNKNOWN)
    trace.sleep(0, 630, 2, TIMER)  # another thread's
    trace.wait(RUNNABLE, 620, 650, 1)
    trace.sample("app:g", 700, 1, n=-3)
    trace.sample("app:f", 710, 1, n=4)
    trace.sleep(715, 720, 1, THREAD, by=2)
    trace.sample("app:g", 730, 1, n=-4)
    trace.sample("app:g", 800, 1, n=-2)
    result = timed(stethos, trace, tmp_path, "--above", "100us", "--slowest", 5)
    assert [
        (call["start_fields"], call["end_fields"], states(call["split"]))
        for call in result["slowest"]
    ] == [
        ({"n": "2"}, {"n": "-2"}, (165, 30, 505, 0)),
        ({"n": "3"}, {"n": "-3"}, (60, 30, 500, 0)),
    ]
    assert states(result["slow"]["split"]) == (165, 30, 505, 0)
    assert states(result["fast"]["split"]) == (15, 0, 5, 0)
    wakers = [place["waker"] for place in result["slow"]["split"]["places"]]
    assert [(waker["kind"], waker["tid"]) for waker in wakers] == [("unknown", None), ("thread", 2)]
    assert (
        timed(stethos, trace, tmp_path, "--key", "pid", "--slowest", 1)["slowest"][0]["split"]
        is None
    )


def test_a_call_across_lost_events_has_no_split(stethos, trace, tmp_path):
    trace.sample("app:f", 0, 1)
    trace.lost(50, 0, 10)
    trace.sample("app:g", 100, 1)
    trace.sample("app:f", 200, 1)
    trace.sleep(210, 220, 1, TIMER)
    trace.sample("app:g", 230, 1)
    result = timed(stethos, trace, tmp_path, "--slowest", 5)
    assert [states(call["split"]) for call in result["slowest"]] == [(20, 0, 10, 0)]


@pytest.mark.slow
def test_a_call_with_too_many_waits_has_time_that_is_not_known(stethos, trace, tmp_path):
    count = 2**21 + 10
    trace.sample("app:f", 0, 1)
    trace.sample("app:f", 0, 2)
    trace.sleep(0, 1, 2, TIMER)
    for i in range(count):
        trace.wait(RUNNABLE, 2 * i + 1, 2 * i + 2, 1)
    trace.sample("app:g", 2 * count, 1)
    trace.sample("app:g", 2 * count, 2)
    busy, quiet = timed(stethos, trace, tmp_path, "--slowest", 2)["slowest"]
    assert states(busy["split"]) == (2**20 + 10, 2**20 + 10, 0, 2**21)
    assert states(quiet["split"]) == (2 * count - 1, 0, 1, 0)
