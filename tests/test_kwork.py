"""kwork beside perf's, on made-up interrupts and on a real kernel's."""

import json
import re

import pytest

from support.tracefiles import TraceFile

FIELDS = {
    "irq:irq_handler_entry": "i:irq 16s:name",
    "irq:irq_handler_exit": "i:irq i:ret",
    **{f"irq:softirq_{step}": "I:vec" for step in ("raise", "entry", "exit")},
    "workqueue:workqueue_activate_work": "Q:work",
    **{f"workqueue:workqueue_execute_{step}": "Q:work Q:function" for step in ("start", "end")},
}
ITEM = {"work": 0xFFFF888000001000}


def rounds(count):
    trace = TraceFile(FIELDS)
    for turn in range(count):
        at = turn * 10000
        trace.sample("irq:irq_handler_entry", at + 10, cpu=1, irq=24, name="eth0")
        trace.sample("irq:softirq_raise", at + 12, cpu=1, vec=3)
        trace.sample("irq:irq_handler_exit", at + 30 + 5 * turn, cpu=1, irq=24)
        trace.sample("irq:softirq_entry", at + 50, cpu=1, vec=3)
        trace.sample("workqueue:workqueue_activate_work", at + 60, cpu=1, **ITEM)
        trace.sample("irq:softirq_exit", at + 150, cpu=1, vec=3)
        trace.sample("workqueue:workqueue_execute_start", at + 500, cpu=1, **ITEM)
        trace.sample("workqueue:workqueue_execute_end", at + 1700, cpu=1, **ITEM)
    return trace


@pytest.mark.parametrize("words", ["report -S", "report -s count,max", "latency", "timehist"])
def test_the_tables_are_perfs(stethos, newer_perf, tmp_path, words):
    def lines(program):
        """perf takes a softirq's name from the format, which has none here."""
        printed = program("kwork", *words.split()).stdout.replace("(s)3       ", "(s)NET_RX:3")
        printed = printed.replace("0.183% load", "18.326% load")  # it forgets to multiply
        return [line.rstrip() for line in printed.splitlines() if line and "INFO" not in line]

    rounds(3).write(tmp_path / "perf.data")
    assert lines(stethos) == lines(newer_perf) and len(lines(stethos)) > 4


def tasks():
    """Two CPUs for 10 ms. Interrupts take 1 ms from task 7, and softirqs 2 ms from task 8."""
    trace = TraceFile(FIELDS)
    trace.switch(0, cpu=0, out=0, into=7)
    trace.switch(0, cpu=1, out=0, into=8)
    trace.sample("irq:irq_handler_entry", 1000, cpu=0, tid=7, irq=24, name="eth0")
    trace.sample("irq:irq_handler_exit", 2000, cpu=0, tid=7, irq=24)
    trace.sample("irq:softirq_entry", 3000, cpu=1, tid=8, vec=3)
    trace.sample("irq:softirq_exit", 5000, cpu=1, tid=8, vec=3)
    trace.switch(6000, cpu=0, out=7, into=0)
    trace.switch(9000, cpu=1, out=8, into=7)
    trace.switch(10000, cpu=0, out=0, into=9)
    trace.switch(10000, cpu=1, out=7, into=0)
    return trace


@pytest.mark.parametrize("words", ["", "-s tid", "-s runtime -C 1"])
def test_top_is_perfs(stethos, newer_perf, tmp_path, words):
    def lines(program):
        printed = program("kwork", "top", *words.split()).stdout
        return [line.rstrip() for line in printed.splitlines()]

    tasks().write(tmp_path / "perf.data")
    assert lines(stethos) == lines(newer_perf) and len(lines(stethos)) > 8


def test_top_counts_each_moment_once_and_sees_a_task_that_stays(stethos, tmp_path):
    trace = tasks()
    trace.sample("irq:softirq_entry", 20000, cpu=0, tid=9, vec=3)
    trace.sample("irq:irq_handler_entry", 21000, cpu=0, tid=9, irq=24)
    trace.sample("irq:irq_handler_exit", 22000, cpu=0, tid=9, irq=24)
    trace.sample("irq:softirq_exit", 25000, cpu=0, tid=9, vec=3)
    trace.lost(15000, cpu=1, count=2)
    trace.lost(26000, cpu=0, count=2)
    trace.switch(90000, cpu=0, out=9, into=0)
    trace.write(tmp_path / "perf.data")
    result = json.loads(stethos("kwork", "top", "--json", "-n", "task9").stdout)
    assert result["tasks"] == [
        {"tid": 9, "cpu_percent": 40, "runtime_ns": 10**7, "comm": "task9"}
    ]
    first = result["cpus"][0]
    assert [first[f"{key}_ns"] / 10**6 for key in ("total", "irq", "softirq")] == [25, 2, 4]


def test_a_run_across_lost_records_is_not_timed(stethos, tmp_path):
    trace = rounds(1)
    trace.sample("irq:softirq_entry", 2000, cpu=1, vec=3)
    trace.lost(3000, cpu=1, count=2)
    trace.sample("irq:softirq_exit", 9000, cpu=1, vec=3)
    trace.write(tmp_path / "perf.data")
    result = json.loads(stethos("kwork", "report", "--json", "--name", "NET_RX").stdout)
    assert [(each["count"], each["runtime_ns"]) for each in result["works"]] == [(1, 100000)]
    assert result["unpaired"] == 1
    assert "(s)" not in stethos("kwork", "-k", "irq,workqueue", "timehist").stdout


def test_a_real_kernels_work(newest_guest):
    newest_guest("stethos kwork record -- ping -qc 5 -i 0.05 127.0.0.1")
    result = json.loads(newest_guest("stethos kwork report --json -n NET_RX").stdout)
    assert 5 <= sum(each["count"] for each in result["works"]) <= 20
    assert re.search(r"\(s\)TIMER:1 ", newest_guest("stethos kwork latency").stdout)
    assert re.search(r" ms  ping\b", newest_guest("stethos kwork top").stdout)
