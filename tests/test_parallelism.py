"""report --latency and --parallelism: shares of elapsed time, as perf 7 has them."""

import json
import re
import struct

import pytest

from support.running import FAILURE

SAMPLE_TYPE = 0x1 | 0x2 | 0x4 | 0x100  # ip tid time period
SAMPLE_ID_ALL, CONTEXT_SWITCH, SWITCH_OUT = 1 << 18, 1 << 26, 1 << 13


@pytest.fixture
def made(tmp_path):
    """`serial` runs alone for 30 ticks, and then four of `worker` for 20 each, side by side."""
    records = []

    def add(kind, tid, body=b"", misc=2):
        when = struct.pack("<iiQ", 1, tid, 1000 + len(records))
        body = struct.pack("<Q", 0x1000) + when + struct.pack("<Q", 1) if kind == 9 else body + when
        records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    for tid in range(1, 6):
        add(3, tid, struct.pack("<ii8s", 1, tid, b"worker" if tid > 1 else b"serial"))
    for _ in range(30):
        add(9, 1)
    add(14, 1, misc=SWITCH_OUT)
    for tid in range(2, 6):
        add(14, tid)
    for tick in range(80):
        add(9, 2 + tick % 4)
    data = b"".join(records)
    attr = struct.pack("<IIQQQQQ32x", 1, 64, 0, 1, SAMPLE_TYPE, 0, SAMPLE_ID_ALL | CONTEXT_SWITCH)
    header = struct.pack("<8s6Q48x", b"PERFILE2", 104, 80, 104, 80, 184, len(data))
    (tmp_path / "perf.data").write_bytes(header + attr + data)


def rows(tool, *options):
    lines = tool("report", "--stdio", *options).stdout.splitlines()
    return [line.split() for line in lines if line.strip() and not line.startswith("#")]


def test_a_serial_phase_comes_first(stethos, made):
    assert rows(stethos, "--latency", "-s", "comm") == [
        ["60.00%", "27.27%", "serial"],
        ["40.00%", "72.73%", "worker"],
    ]
    assert rows(stethos, "-s", "latency,comm") == [["60.00%", "serial"], ["40.00%", "worker"]]
    assert rows(stethos, "--latency", "-s", "comm", "--percent-limit", 50)[-1][-1] == "serial"


def test_a_recording_that_merely_has_switches_keeps_its_layout(stethos, made):
    assert rows(stethos, "-s", "comm") == [["72.73%", "worker"], ["27.27%", "serial"]]


def test_levels_sort_and_filter(stethos, made):
    assert rows(stethos, "--latency", "-H", "-s", "parallelism,comm") == [
        ["60.00%", "27.27%", "1"],
        ["60.00%", "27.27%", "serial"],
        ["40.00%", "72.73%", "4"],
        ["40.00%", "72.73%", "worker"],
    ]
    chosen = ["--latency", "-s", "comm", "--parallelism", "2-8"]
    assert rows(stethos, *chosen) == [["40.00%", "72.73%", "worker"]]
    assert rows(stethos, *chosen, "--percentage", "relative") == [["100.00%", "100.00%", "worker"]]
    assert "--sort parallelism" in stethos("report", "--parallelism", 3, status=FAILURE).stderr


def test_json_has_it(stethos, made):
    found = json.loads(stethos("report", "--latency", "-s", "parallelism", "--json").stdout)
    shown = [(row["parallelism"], row["latency_percent"]) for row in found["events"][0]["rows"]]
    assert shown == [(1, 60), (4, 40)]


def test_it_needs_switches(stethos):
    stethos("record", "true")
    for option in ("--latency", "--parallelism=1", "--sort=parallelism"):
        assert "Record with --latency" in stethos("report", option, status=FAILURE).stderr
    assert (
        "--critical-path" in stethos("record", "--latency", "--wall", "true", status=FAILURE).stderr
    )


@pytest.mark.sampled
def test_it_agrees_with_perf(stethos, newer_perf, build):
    newer_perf(
        "record", "--latency", "-g", build("handoffs.c", "-O1", "-pthread"), "pool", 200, 100
    )
    options = ["--latency", "-s", "comm", "-g", "none"]
    ours, theirs = (
        {row[-1]: [float(cell[:-1]) for cell in row[:-1]] for row in rows(tool, *options)}
        for tool in (stethos, newer_perf)
    )
    for thread in ("slow", "quick"):
        assert ours[thread] == pytest.approx(theirs[thread], abs=1)
    assert re.search(r"Latency +Children +Latency +Self", stethos("report", *options).stdout)
