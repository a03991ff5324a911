"""sched, when a wakeup comes before the sleeper has left its CPU."""

from support.kernel import lines, table
from support.tracefiles import TraceFile


def second_turn(stethos, tmp_path, *wakeups):
    """7 runs on CPU 0 from 10 to 100 and from 500 to 600. Returns its last turn, and the flaws."""
    trace = TraceFile()
    steps = [(0, trace.wake, 7), (10, trace.switch, 0, 0, 7), (100, trace.switch, 0, 7, 0)]
    steps += [(500, trace.switch, 0, 0, 7), (600, trace.switch, 0, 7, 0)]
    steps += [(time, trace.wake, 7, cpu) for time, cpu in wakeups]
    for time, add, *rest in sorted(steps, key=lambda step: step[0]):
        add(time, *rest)
    trace.write(tmp_path / "perf.data")
    turns = [row for row in lines(stethos, "sched", "timehist") if row.get("tid") == 7]
    return turns[-1]["delay_ns"], table(stethos, "sched", "latency")["flaws"]["missed_wakeups"]


def test_the_delay_is_the_whole_wait(stethos, tmp_path):
    assert second_turn(stethos, tmp_path, (99, 1)) == (400_000, 0)


def test_a_later_wakeup_shows_that_the_first_was_for_no_sleep(stethos, tmp_path):
    assert second_turn(stethos, tmp_path, (99, 1), (470, 1)) == (30_000, 0)


def test_one_from_its_own_cpu_cannot_be_early_and_the_gap_is_told(stethos, tmp_path):
    assert second_turn(stethos, tmp_path, (99, 0)) == (None, 1)
    assert "no wakeup recorded" in stethos("sched", "latency").stderr
