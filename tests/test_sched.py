"""sched, on workloads of our own and on made-up recordings."""

import re
import time
from pathlib import Path

import pytest

from support.kernel import MS, WORKLOAD, by_comm, check_spinners, lines, table
from support.marks import needs_root
from support.running import FAILURE
from support.tracefiles import START, TraceFile

pytestmark = pytest.mark.sampled


@pytest.fixture(scope="module")
def recorded(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sched")
    with runners("stethos", directory) as stethos:
        modes = ("naps", 5, "spinners", 200, "volleys", 200)
        stethos("sched", "record", "--no-all-cpus", "-g", build(*WORKLOAD), *modes)
    return "-i", directory / "perf.data"


@pytest.fixture
def story(tmp_path):
    """7 runs, is preempted by 8, runs again and blocks; 8 wakes it on another CPU."""
    trace = TraceFile()
    trace.wake(0, 7)
    trace.switch(100, 0, 0, 7)
    trace.wake(1000, 8, by=7)
    trace.switch(1100, 0, 7, 8, "R+")
    trace.switch(3100, 0, 8, 7, "R")
    trace.switch(3600, 0, 7, 8, "D")
    trace.wake(7600, 7, by=8)
    trace.switch(7900, 1, 0, 7)
    trace.switch(8000, 1, 7, 0)
    trace.switch(9600, 0, 8, 0, "X")
    trace.write(tmp_path / "perf.data")


@needs_root
def test_two_spinners_on_one_cpu_each_wait_while_the_other_runs(stethos, recorded):
    check_spinners(stethos, *recorded)


@needs_root
def test_timehist_shows_how_long_and_where_a_task_slept(stethos, recorded):
    turns = [
        turn
        for turn in lines(stethos, "sched", "timehist", "--max-stack=30", *recorded)
        if turn["comm"] == "napper"
    ]
    sleeps = [turn for turn in turns if turn["state"] == "S"]  # not its preemptions
    assert sum({"naps", "do_nanosleep"} <= set(turn.get("stack", [])) for turn in sleeps) == 5
    assert sum((turn["wait_ns"] or 0) > 19 * MS for turn in turns) >= 5
    assert re.search(
        r"napper\[\d+/\d+\].* do_nanosleep <- ", stethos("sched", "timehist", *recorded).stdout
    )
    assert " <- " not in stethos("sched", "timehist", "--no-call-graph", *recorded).stdout
    assert re.search("awakened: p[io]ng", stethos("sched", "timehist", "-w", *recorded).stdout)


@needs_root
def test_script_and_trace_print_the_events(stethos, recorded):
    text = stethos("script", "-G", *recorded).stdout
    assert "sched:sched_switch" in text
    assert stethos("sched", "script", "-G", *recorded).stdout == text
    assert stethos("sched", *recorded, "trace", "-G").stdout == text


@needs_root
def test_record_attaches_to_a_process(stethos, run, build):
    process = run.start(build(*WORKLOAD), "naps", 1000)
    stethos("sched", "record", "-p", process.pid, "--", "sleep", 0.3)
    summary = lines(stethos, "sched", "timehist", "-s")[0]
    assert {task["pid"] for task in summary["tasks"]} == {process.pid}
    assert by_comm(summary["tasks"])["napper"]["count"] >= 2
    assert summary["flaws"]["missed_switches"] == 0


@needs_root
def test_tasks_are_followed_from_inside_a_pid_namespace(stethos, run, build):
    unshare = ("unshare", "--pid", "--fork", "--mount-proc")
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("PID namespaces cannot be made here")
    stethos("sched", "record", "--no-all-cpus", build(*WORKLOAD), "volleys", 200, under=unshare)
    result = table(stethos, "sched", "latency")
    assert by_comm(result["tasks"])["ping"]["count"] >= 100
    assert result["flaws"]["missed_switches"] == 0


@needs_root
def test_a_pipe_is_read_like_a_file(stethos, build):
    data = stethos("sched", "rec", "--no-all-cpus", "-o", "-", build(*WORKLOAD), "volleys", 50).data
    assert " ping:" in stethos("sched", "lat", "-i", "-", input=data).stdout
    assert "kmem record" in stethos("kmem", "stat", "-i", "-", input=data, status=1).stderr


def test_latency_is_exact_and_sorts(stethos, story):
    tasks = by_comm(table(stethos, "sched", "latency")["tasks"])
    figures = (
        "count",
        "total_delay_ns",
        "avg_delay_ns",
        "max_delay_ns",
        "p99_delay_ns",
        "runtime_ns",
    )
    assert [tasks["task7"][name] for name in figures] == [
        3,
        2400_000,
        800_000,
        2 * MS,
        2 * MS,
        1600_000,
    ]
    assert [tasks["task8"][name] for name in figures] == [
        2,
        600_000,
        300_000,
        500_000,
        500_000,
        8 * MS,
    ]
    assert tasks["task7"]["max_delay_start_ns"] == START + 1100_000
    for key, first in {"max": 7, "avg": 7, "p99": 7, "switch": 7, "runtime": 8, "pid": 8}.items():
        assert table(stethos, "sched", "latency", "--sort", key)["tasks"][0]["tid"] == first
    assert [
        task["total_delay_ns"] for task in table(stethos, "sched", "latency", "-C", 1)["tasks"]
    ] == [300_000]
    assert "runtime, switch" in stethos("sched", "latency", "-s", "maxx", status=FAILURE).stderr


def test_timehist_is_exact_and_filters(stethos, story):
    def turns(*words):
        found = lines(stethos, "sched", "timehist", *words)
        return [
            (each["tid"], each["wait_ns"], each["delay_ns"], each["run_ns"], each["state"])
            for each in found
        ]

    assert turns("-t", 7) == [
        (7, None, 100_000, MS, "R"),
        (7, 2 * MS, 2 * MS, 500_000, "D"),
        (7, 4300_000, 300_000, 100_000, "S"),
    ]
    assert [turn[0] for turn in turns("-C", 1)] == [0, 7]
    assert [turn[3] for turn in turns("-t", 8, "--time", "1.002,1.005")] == [1100_000, 1400_000]
    assert [turn[0] for turn in turns("-I")] == [0, 0]
    assert turns("--prio", "0-99") == []
    task = by_comm(lines(stethos, "sched", "timehist", "-s")[0]["tasks"])["task7"]
    assert (task["preempt_ns"], task["iowait_ns"], task["sleep_ns"]) == (2 * MS, 4300_000, 0)
    text = stethos("sched", "timehist", "-SVn", "--state", "--show-prio").stdout
    assert re.search(
        r"1.008000 \[0001\]   s +task7\[7\] +120 +4.300 +0.300 +0.100 +S +next: swapper/1", text
    )
    assert "Wait-time summary" in text


def test_map_shows_who_is_where(stethos, story):
    rows = [line.split() for line in stethos("sched", "map").stdout.splitlines()]
    assert rows[0] == ["*A0", "1.000100", "secs", "A0", "=>", "task7:7"]
    assert [row[:2] for row in rows[4:]] == [["B0", "*A0"], ["B0", "*."], ["*.", "."]]
    assert len(stethos("sched", "map", "--cpus", 1).stdout.splitlines()) == 2
    assert "(CPU 1)" in stethos("sched", "map", "--compact").stdout
    assert [
        row["tid"] for row in lines(stethos, "sched", "map", "--task-name", "k8", "--fuzzy-name")
    ] == [8, 7, 8, 0]


def test_replay_starts_processes_that_run_sleep_and_wake(stethos, tmp_path):
    trace = TraceFile()
    trace.names |= {7: "producer", 8: "consumer"}
    trace.switch(0, 0, 0, 7)
    trace.wake(50_000, 8, by=7)
    trace.switch(50_000, 0, 7, 8)
    trace.switch(80_000, 0, 8, 0)
    trace.wake(380_000, 8)
    trace.switch(380_000, 0, 0, 8)
    trace.switch(400_000, 0, 8, 0)
    trace.write(tmp_path / "perf.data")
    rounds = [
        line for line in lines(stethos, "sched", "replay", "-r", 1) if line["type"] == "round"
    ]
    assert len(rounds) == 1 and 100 * MS <= rounds[0]["cpu_ns"] < 130 * MS
    assert rounds[0]["elapsed_ns"] >= 400 * MS  # only if the consumer waited for the producer

    replay, seen = stethos.start("sched", "replay", "-r", 0), set()
    children = Path(f"/proc/{replay.pid}/task/{replay.pid}/children")
    if not children.exists():
        pytest.skip("this kernel does not list a process's children")
    for _ in range(3000):
        for child in children.read_text().split():
            try:
                seen.add(Path(f"/proc/{child}/comm").read_text().strip())
            except OSError:
                pass
        if seen >= {":producer", ":consumer"}:
            return
        time.sleep(0.01)
    pytest.fail(f"only {seen} were seen")


def test_lost_events_give_no_absurd_times(stethos, tmp_path):
    trace = TraceFile()
    trace.wake(0, 7)
    trace.switch(10, 0, 0, 7)
    trace.switch(20, 0, 7, 8, "R")
    trace.lost(5_000_000, 0, 1000)
    trace.switch(5_000_010, 0, 9, 7)
    trace.switch(5_000_020, 0, 7, 0)
    trace.write(tmp_path / "perf.data")
    result = table(stethos, "sched", "latency")
    assert result["total"]["max_delay_ns"] == result["total"]["runtime_ns"] / 2 == 10_000
    assert (result["flaws"]["missed_switches"], result["flaws"]["dropped_times"]) == (1, 2)
    timehist = stethos("sched", "timehist")
    assert "lost 1000 events on cpu 0" in timehist.stdout and "4999" not in timehist.stdout
    assert "reach across lost events" in timehist.stderr


def test_tasks_that_only_others_events_name_get_no_times(stethos, tmp_path):
    trace = TraceFile()  # of 7 alone, as from 'perf sched record -p'
    trace.wake(0, 9, by=7)
    for second in range(1, 4):
        trace.switch(second * 1_000_000, 0, 7, 9)
    trace.write(tmp_path / "perf.data")
    result = stethos("sched", "latency")
    assert "task9" not in result.stdout and "only some tasks" in result.stderr


@pytest.mark.parametrize("last_state", ["X", "R"])  # with its end recorded, and without
def test_a_reused_tid_is_another_task(stethos, tmp_path, last_state):
    trace = TraceFile()
    for start, name in (0, "first"), (1_000_000, "second\x1b[2J"):
        trace.names[7] = name
        trace.wake(start, 7, event="sched:sched_wakeup_new")
        trace.switch(start + 10, 0, 0, 7)
        trace.switch(start + 30, 0, 7, 0, last_state)
    trace.write(tmp_path / "perf.data")
    result = table(stethos, "sched", "latency")
    assert [(task["tid"], task["total_delay_ns"]) for task in result["tasks"]] == [(7, 10_000)] * 2
    assert result["flaws"]["reused_tids"] == 1
    for command in "latency", "timehist", "map":
        assert "second\\x1b" in stethos("sched", command).stdout


def test_damaged_samples_are_counted_and_foreign_formats_named(stethos, tmp_path):
    trace = TraceFile()
    trace.switch(0, 0, 0, 7)
    trace.sample("sched:sched_switch", 5, cut=12)
    trace.switch(6, 1 << 30, 7, 0)
    trace.switch(10, 0, 7, 0)
    trace.write(tmp_path / "perf.data")
    assert "2 damaged" in stethos("sched", "latency").stderr
    trace = TraceFile({"sched:sched_switch": "i:pid"})
    trace.sample("sched:sched_switch", 0)
    trace.write(tmp_path / "perf.data")
    assert "no field 'prev_pid'" in stethos("sched", "latency", status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        "sched latency",
        "sched map",
        "sched timehist",
        "sched replay",
        "timechart",
        "kmem stat",
        "kmem flame",
        "lock report",
        "lock info",
        "lock contention",
    ],
)
def test_a_recording_without_the_events_names_the_command_that_has_them(stethos, tmp_path, words):
    advice = f"stethos {words.split()[0]} record"
    assert advice in stethos(*words.split(), status=1).stderr
    trace = TraceFile({"other:event": "i:number"})
    trace.sample("other:event", 0)
    trace.write(tmp_path / "perf.data")
    assert advice in stethos(*words.split(), status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["perf.data"]
    assert "stethos " in stethos(*words.split(), "--help").stdout.split("Examples:")[1]


def test_subcommands_are_listed_when_one_is_missing_or_wrong(stethos):
    for words in [], ["latancy"], ["-i", "map"]:
        assert "record, latency, timehist" in stethos("sched", *words, status=FAILURE).stderr
    assert stethos("help", "sched", "map").stdout == stethos("sched", "map", "-h").stdout


def test_a_public_recording_gives_perfs_turns(stethos, perf, shared):
    path = shared / "corpus/perf-data/sched-switch-dwarf-zstd-5.18.data"
    turns = [turn for turn in lines(stethos, "sched", "timehist", "-i", path) if "next_tid" in turn]
    assert (
        len(turns)
        == perf("script", "-i", path, "-G", "-F", "event").stdout.count("sched_switch")
        > 0
    )
