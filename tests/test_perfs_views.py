"""Views that came from perf 7, beside it on the same made-up file."""

import json
import re

import pytest

from support.tracefiles import TraceFile

# ---- sched latency

# In microseconds: one in each of the 22 ranges of either kind, and some on their edges.
DELAYS = [0.5, 99, 100, 1000, 1023, 2099, 2100]
DELAYS += [2**i for i in range(22)] + [100 * i + 50 for i in range(22)]


@pytest.fixture
def delays(tmp_path):
    """Task 7 runs for 10 us after each delay, and task 8 once after 5 us."""
    trace, now = TraceFile(), 0
    for tid, delay in [(7, delay) for delay in DELAYS] + [(8, 5)]:
        trace.wake(now, tid)
        trace.switch(now + delay, cpu=0, out=0, into=tid)
        trace.switch(now + delay + 10, cpu=0, out=tid, into=0)
        now += int(delay) + 100
    trace.write(tmp_path / "perf.data")


def histograms(result):
    return re.findall(r"^ .*Histogram.*total samples.*\n(?: -+\n(?:  .*\n)+){2} -+\n", result, re.M)


@pytest.mark.parametrize("flags", ["-H", "--hist-mode linear", "-H -v -s max"])
def test_the_histogram_of_delays_is_perfs(stethos, newer_perf, delays, flags):
    words = ["sched", "latency", *flags.split()]
    ours = histograms(stethos(*words).stdout)
    assert ours == histograms(newer_perf(*words).stdout)
    assert len(ours) == (3 if "-v" in flags else 1) and ours[-1].count("% | #") == 22


def test_delays_in_a_span_of_time(stethos, newer_perf, delays):
    """The second to fourth delays lie in it, from their wakeups to the ends of their turns."""
    words = ["sched", "latency", "-H", "--time", "1.000050,1.001550"]
    assert histograms(stethos(*words).stdout) == histograms(newer_perf(*words).stdout) != []
    found = json.loads(stethos(*words, "--json").stdout)
    (task,) = found["tasks"]
    assert (task["count"], task["total_delay_ns"], task["runtime_ns"]) == (3, 1_199_000, 30_000)
    filled = {each["from_ns"]: each["count"] for each in found["histogram"] if each["count"]}
    assert filled == {64_000: 2, 512_000: 1}
    assert "log" in stethos("sched", "latency", "--hist-mode", "wide", status=129).stderr


# ---- annotate --group


def test_events_side_by_side(stethos, newer_perf, build):
    program = build("known_split.c", "-O2", "-g")
    events = "cpu-clock/period=200000/u,task-clock/period=700000/u"
    newer_perf("record", "-e", events, program, 100)

    def counts(program, *words):
        printed = program("annotate", "--stdio", "-n", *words, "sixty").stdout
        found = re.findall(r"^ +(\d[\d ]*?) +: +([0-9a-f]+): ", printed, re.M)
        return [(address, *map(int, numbers.split())) for numbers, address in found]

    joined, apart = counts(stethos, "--group"), counts(stethos)
    assert apart == [(at, row[column]) for column in (0, 1) for at, *row in joined]
    assert [row for row in joined if any(row[1:])] == [
        row for row in counts(newer_perf, "--group") if any(row[1:])
    ]
    source = stethos("annotate", "--group", "--source-only", "-n", "sixty").stdout
    lines = re.findall(r"^ +(\d+) +(\d+) :", source, re.M)
    for column in (0, 1):
        assert (
            sum(int(line[column]) for line in lines) == sum(row[column + 1] for row in joined) > 0
        )
