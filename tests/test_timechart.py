"""timechart, and the same states in the exports."""

import json
import re
from collections import Counter

import pytest

from support.kernel import WORKLOAD, lane, lanes
from support.marks import needs_root
from support.profiles import THREADS
from support.running import FAILURE
from support.tracefiles import TraceFile

HOSTILE = '<a&"b\x1b'


@pytest.fixture
def quarters(tmp_path):
    """A task runs for 10 ms, waits for 20, runs for 10, is blocked for 20 and sleeps for 40."""
    trace = TraceFile()
    trace.names |= {7: "worker", 8: HOSTILE}
    trace.switch(0, 0, 0, 7)
    trace.sample("power:cpu_frequency", 0, state=1_000_000)
    trace.switch(10_000, 0, 7, 8, "R+")
    trace.switch(30_000, 0, 8, 7, "R")
    trace.switch(40_000, 0, 7, 8, "D")
    trace.sample("power:cpu_frequency", 50_000, state=2_500_000)
    trace.wake(60_000, 7, by=8)
    trace.switch(60_000, 0, 8, 7)
    trace.switch(60_000, 0, 7, 0)
    trace.sample("power:cpu_idle", 60_000, tid=0, state=1)
    trace.sample("power:cpu_idle", 100_000, tid=0, state=2**32 - 1)
    trace.write(tmp_path / "perf.data")


def drawn(stethos, *words):
    return lanes(stethos("timechart", "-o", "-", *words).stdout)


def shares(areas):
    return {
        name: round(area / areas["empty"], 2) for name, area in areas.items() if name != "empty"
    }


def test_each_state_takes_its_share_of_the_picture(stethos, tmp_path, quarters):
    assert "output.svg" in stethos("timechart").stderr
    svg = (tmp_path / "output.svg").read_text()
    found = lanes(svg)
    assert shares(found["worker 7"]) == {
        "running": 0.2,
        "runnable": 0.2,
        "blocked": 0.2,
        "sleeping": 0.4,
    }
    assert sum(shares(found["CPU 0"]).values()) == pytest.approx(0.6)
    assert shares(found["idle states"]) == {"nap": 0.4}
    assert "2.50 GHz" in svg and 'class="wakeup" d="M' in svg
    assert '<a&"b\\x1b 8' in found


def test_options_choose_what_is_drawn(stethos, quarters):
    assert set(drawn(stethos, "-P")) == {"CPU 0", "idle states", "frequency"}
    assert set(drawn(stethos, "-T", "-p", "worker")) == set(drawn(stethos, "-Tp7")) == {"worker 7"}
    assert drawn(stethos, "-w", 2270)["worker 7"]["empty"] == 2000 * 16
    assert shares(drawn(stethos, "--time", "1.02,1.04")["worker 7"]) == {
        "runnable": 0.5,
        "running": 0.5,
    }
    assert shares(drawn(stethos, "--highlight", "worker")["CPU 0"])["highlighted"] == 0.2
    assert shares(drawn(stethos, "--highlight", "15ms")["CPU 0"])["highlighted"] == 0.4
    for words in (
        ["-PT"],
        ["-w", 5],
        ["-p", "nobody"],
        ["--time", "5,6"],
        ["-t"],
        ["-o", "perf.data"],
    ):
        assert stethos("timechart", *words, status=FAILURE).stderr


def test_a_process_is_drawn_with_all_its_threads(newest_guest):
    program = newest_guest.build(THREADS, name="threads")
    said = newest_guest(
        f"""stethos timechart record -- sh -c 'echo $$ >pid; exec {program} 30=alpha 30=beta' >&2
        stethos timechart -T -p threads -o - | grep 'class="name"'; echo =
        stethos timechart -T -n 1 -p $(cat pid) -o - | grep 'class="name"'"""
    ).stdout
    for chart in said.split("\n=\n"):
        assert sorted(re.findall(r">(\w+) \d+<", chart)) == ["alpha", "beta", "threads"]


def test_it_fits_its_window_and_keeps_its_axis_in_view(stethos, browser, tmp_path):
    trace = TraceFile()
    for turn in range(100):
        trace.switch(turn * 1000, 0, 100 + turn, 101 + turn, "R")
    trace.write(tmp_path / "perf.data")
    stethos("timechart")
    browser.open(tmp_path / "output.svg")
    look = """await page.setViewportSize({width, height: 800});
        return page.evaluate(async () => {
            scrollTo(0, 900);
            await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
            const boxes = (selector) => [...document.querySelectorAll(selector)]
                .map((each) => each.getBoundingClientRect().toJSON()).filter((box) => box.height);
            return [scrollY, boxes(".empty")[0], boxes(".sum")[0], boxes(".mark"), boxes(".grid")];
        })"""
    for width in (700, 1900, 1280):
        scrolled, lane_, total, marks, grid = browser(look, width=width)
        assert (
            scrolled == 900
            and width - 120 < lane_["right"] < total["left"] < total["right"] < width
        )
        assert len(marks) > 2 and all(0 < mark["top"] < 100 for mark in marks)
        assert all(one["right"] < other["left"] for one, other in zip(marks, marks[1:]))
        for mark in marks:
            assert min(abs(mark["x"] + mark["width"] / 2 - line["x"]) for line in grid) < 2


def test_many_events_make_a_small_picture_that_keeps_the_shares(stethos, tmp_path):
    trace = TraceFile()
    for turn in range(10_000):
        trace.switch(turn * 4, 0, 8, 7, "R")
        trace.switch(turn * 4 + 1, 0, 7, 8, "R")
    trace.write(tmp_path / "perf.data")
    svg = stethos("timechart", "-o", "-").stdout
    assert len(svg) < 100_000
    assert shares(lanes(svg)["task7 7"]) == pytest.approx(
        {"running": 0.25, "runnable": 0.75}, abs=0.02
    )
    marked = drawn(stethos, "--highlight", "task7")
    for name in "CPU 0", "task7 7":
        assert shares(marked[name])["highlighted"] == pytest.approx(0.25, abs=0.02)


def test_the_chrome_export_has_the_same_states_and_wakeups(stethos, quarters):
    def events(*words):
        return json.loads(stethos("export", "--format", "chrome", "-o", "-", *words).stdout)[
            "traceEvents"
        ]

    def states(*words):
        sums = Counter()
        for event in events(*words):
            if event.get("cat") == "state" and event["pid"] == 7:
                sums[event["name"]] += event["dur"] / 1000
        return sums

    assert states() == {"running": 20, "waiting for CPU": 20, "blocked on I/O": 20, "sleeping": 40}
    assert states("--time", "1.02,1.04") == {"running": 10, "waiting for CPU": 10}
    assert [(event["ph"], event["pid"]) for event in events() if event.get("cat") == "wakeup"] == [
        ("s", 8),
        ("f", 7),
    ]


@needs_root
def test_a_real_recording(stethos, build):
    stethos("timechart", "record", "--no-all-cpus", build(*WORKLOAD), "spinners", 100, "naps", 5)
    found = drawn(stethos)
    spinner = lane(found, "spinner-a")
    assert spinner["runnable"] > 0.4 * spinner["running"] > 0
    assert lane(found, "napper")["sleeping"] > lane(found, "napper")["running"]


@needs_root
def test_io_mode_draws_calls_with_their_bytes(stethos):
    script = "dd if=/dev/zero of=file bs=64k count=16 conv=fsync; cat ."
    stethos("timechart", "record", "-I", "--no-all-cpus", "sh", "-c", script, status=1)
    svg = stethos("timechart", "-o", "-", "--io-min-time", "0").stdout
    found = lanes(svg)
    assert {"read", "write", "sync"} <= set(lane(found, "dd"))
    assert "failed" in lane(found, "cat")
    assert 2.1 <= max(map(float, re.findall(r">([\d.]+) MB<", svg))) < 2.15
