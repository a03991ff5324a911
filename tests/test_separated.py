"""Names from programs and files neither shift the columns of separated output nor reach the
terminal as they are."""

import csv
import json
import struct

import pytest

from support.tracefiles import TraceFile

COMM = 3


@pytest.fixture
def awkward(tmp_path):
    trace = TraceFile()
    for tid, name in (7, b"a,b"), (8, b'"open'):
        trace.add(COMM, struct.pack("<ii8siiQQQ", tid, tid, name, tid, tid, 0, 0, 1))
        trace.sample("lock:contention_begin", 100 * tid, 0, tid, lock_addr=0xA0, flags=1)
        trace.sample("lock:contention_end", 101 * tid, 0, tid, lock_addr=0xA0)
    trace.write(tmp_path / "perf.data")


def rows(text):
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return [[cell.strip() for cell in row] for row in csv.reader(lines)]


@pytest.mark.parametrize(
    "command, cells, name",
    [
        ("report -s comm -t ,", 2, 1),
        ("diff perf.data perf.data -s comm -t ,", 4, 2),
        ("lock contention -t -x ,", 6, 5),
    ],
)
def test_a_name_is_one_cell(stethos, awkward, command, cells, name):
    found = rows(stethos(*command.split()).stdout)
    assert {len(row) for row in found} == {cells}
    assert {row[name] for row in found} == {"a.b", "'\"open"}


def test_a_threads_name_is_one_cell_of_stat(stethos, run, tmp_path):
    (tmp_path / "a,b").symlink_to("/bin/sleep")
    target = run.start("./a,b", 60)
    words = ("-x", ",", "--per-thread", "-e", "duration_time", "-p", target.pid, "true")
    assert rows(stethos("stat", *words).stderr)[-1][0] == f"a.b-{target.pid}"


def test_a_vendors_metric_cannot_clear_the_screen(stethos, tmp_path):
    metric = {"MetricName": "m\x1b[2J", "MetricExpr": "1", "MetricGroup": "all"}
    (tmp_path / "metrics.json").write_text(json.dumps([metric]))
    said = stethos("stat", "--metrics-dir", ".", "-M", "all", "true").stderr
    assert "m\\x1b[2J" in said and "\x1b" not in said
