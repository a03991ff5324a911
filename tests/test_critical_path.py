"""--critical-path and --wakers on made-up recordings, whose answers are exact."""

import json
import random
from collections import Counter

import pytest

from support.pages import AXIS, LABELS, Page
from support.running import FAILURE
from support.tracefiles import TraceFile
from support.wallfiles import KINDS, MILLISECOND, RUNNING, WallFile

TIMER, QUEUED = "[woken by a timer]", "[waiting for CPU]"


@pytest.fixture
def shown(stethos, tmp_path):
    """Milliseconds for each thread's running, and for each label that its waits have."""

    def fold(wall, *options):
        wall.write(tmp_path / "perf.data")
        sums = Counter()
        for line in stethos("collapse", *(options or ["--critical-path"])).stdout.splitlines():
            stack, weight = line.rsplit(" ", 1)
            thread, *frames = stack.split(";")
            labels = [frame for frame in frames if " " in frame]
            sums[" ".join([thread, *labels])] += int(weight) / MILLISECOND
        return sums

    return fold


def build_of_two_jobs():
    """make waits for the short job first, which must not take the blame for that time."""
    wall = WallFile({1: "make", 2: "short", 3: "long"})
    wall.run(1, 0, 10)
    wall.fork(10, 1, 2)
    wall.fork(10, 1, 3)
    wall.run(2, 10, 40)
    wall.queue(3, 10, 15)
    wall.run(3, 15, 100)
    wall.sleep(1, 10, 40, by=2)
    wall.run(1, 40, 41)
    wall.sleep(1, 41, 103, by=3)
    wall.run(1, 103, 110)
    return wall


def test_the_path_goes_through_the_job_that_ends_last(shown):
    assert shown(build_of_two_jobs()) == {
        "make": 17,
        "long": 85,
        f"long {QUEUED}": 5,
        "make [woken by long]": 3,  # after the child's last record
    }


def test_it_can_be_another_threads(shown):
    assert shown(build_of_two_jobs(), "--critical-path", "--tid=2") == {"short": 30}


def test_idle_cpus_have_no_path(stethos, shown):
    wall = build_of_two_jobs()
    wall.run(0, 0, 110)
    assert shown(wall) == shown(build_of_two_jobs())
    for option in ("--tid=0", "--pid=0"):
        assert "idle CPUs" in stethos("report", "--critical-path", option, status=FAILURE).stderr


def test_times_that_end_within_a_sleep_still_follow_it(shown):
    assert shown(build_of_two_jobs(), "--critical-path", "--time", "1.005,1.060") == {
        "make": 5,
        f"long {QUEUED}": 5,
        "long": 45,
    }


def test_other_filters_choose_among_what_is_on_it(shown):
    assert set(shown(build_of_two_jobs(), "--critical-path", "--comms", "long,short")) == {
        "long",
        f"long {QUEUED}",
    }


def test_every_view_has_the_elapsed_time(stethos, tmp_path):
    build_of_two_jobs().write(tmp_path / "perf.data")
    found = json.loads(stethos("report", "--critical-path", "--json").stdout)
    assert [event["period"] for event in found["events"]] == [110 * MILLISECOND]
    said = "the critical path of make (1), 0.110 s through 2 threads"
    assert found["quality"]["critical_path"] == said
    assert said in stethos("flame", "--critical-path", "-o", "-").stdout
    assert said in stethos("view", "--critical-path", "--no-open").stderr


def test_only_the_ticks_that_fell_on_it_give_its_stacks(stethos, tmp_path):
    wall = WallFile({1: "client", 2: "server"})
    for start in range(0, 200, 20):
        wall.sleep(1, start, start + 5, by=2)
        wall.run(2, start, start + 5, address=0xA000)
        wall.run(2, start + 5, start + 15, address=0xB000)
        wall.sleep(1, start + 5, start + 20, by="timer")
        wall.sleep(2, start + 15, start + 20, by=1)
    wall.write(tmp_path / "perf.data")
    lines = stethos("collapse", "--critical-path", "--addrs", "--comms", "server").stdout
    assert lines == f"server;[unknown <a000>] {50 * MILLISECOND}\n"


def test_running_that_no_tick_fell_in_has_no_stack(shown):
    wall = WallFile({1: "main", 2: "brief"})
    wall.sleep(2, 0, 10, by="timer")
    wall.sleep(1, 0, 10.5, by=2)
    wall.sample(RUNNING, 2, 40, 30)
    wall.sample(RUNNING, 1, 12, 1.5)
    assert shown(wall) == {
        f"brief {TIMER}": 10,
        "brief [running, stack unknown]": 0.5,
        "main": 1.5,
    }


def test_a_helper_that_is_told_to_stop_is_not_to_blame(shown):
    wall = WallFile({1: "main", 2: "helper"})
    wall.run(1, 0, 1)
    wall.fork(1, 1, 2)
    wall.sleep(1, 1, 500, by="timer")
    wall.run(2, 1, 505)
    wall.sleep(1, 500, 505, by=2)
    assert shown(wall) == {"main": 1, f"main {TIMER}": 499, "helper": 5}


def test_a_worker_is_blamed_for_twice_what_its_joiner_could_gain(shown):
    wall = WallFile({1: "main", 2: "worker"})
    wall.run(1, 0, 201)
    wall.fork(1, 1, 2)
    wall.run(2, 1, 261)
    wall.sleep(1, 201, 261, by=2)
    assert shown(wall) == {"main": 141, "worker": 120}


def long_sleep():
    wall = WallFile({1: "main", 2: "worker"})
    wall.run(2, 0, 250)
    wall.sleep(1, 0, 100, by="pending")
    wall.sleep(1, 100, 200, by="pending", earlier=100)
    return wall


def test_all_parts_of_a_sleep_get_its_waker(shown):
    wall = long_sleep()
    wall.sleep(1, 200, 230, by=2, earlier=200)
    assert shown(wall, "--wakers") == {"worker": 250, "main [woken by worker]": 230}
    assert shown(wall) == {"worker": 230}


def test_a_sleep_that_a_killed_recorder_left_open_is_on_the_path(stethos, shown):
    assert shown(long_sleep()) == {"main [not woken yet]": 200}
    assert "thread 1 mostly slept" in stethos("collapse", "--critical-path").stderr


def test_each_kind_of_dead_end_is_labelled(shown):
    wall = WallFile({1: "main"})
    for at, kind in enumerate(
        ["timer", "disk", "network", "interrupt", "outside", "unknown", "none"]
    ):
        wall.sleep(1, 10 * at, 10 * at + 10, by=kind, name="sshd")
    wall.sleep(1, 70, 75, by=1, cut=16)
    labels = ["a timer", "a disk", "the network", "an interrupt", "sshd, not recorded"]
    expected = {f"main [woken by {label}]": 10 for label in labels}
    expected |= {"main [waker unknown]": 15, "main [not woken yet]": 10}
    assert shown(wall) == shown(wall, "--wakers") == expected


def test_an_id_that_is_used_again_is_another_thread(shown):
    wall = WallFile({1: "sh", 2: "first"})
    for start, name in [(0, "first"), (50, "second")]:
        wall.run(1, start, start + 5)
        wall.fork(start + 5, 1, 2, name)
        wall.run(2, start + 5, start + 50)
        wall.sleep(1, start + 5, start + 50, by=2)
    assert shown(wall) == {"sh": 10, "first": 45, "second": 45}


def test_a_waker_whose_records_were_lost_ends_the_chain(shown):
    wall = WallFile({1: "main", 2: "asleep", 3: "absent", 4: "late"})
    wall.sleep(2, 0, 90, by="timer")
    wall.run(4, 50, 60)
    for start, waker in [(0, 2), (20, 3), (40, 4)]:
        wall.sleep(1, start, start + 20, by=waker)
    assert shown(wall) == {
        "main [woken by asleep]": 20,
        "main [woken by absent]": 20,
        "main [woken by late]": 10,
        "late": 10,
    }


def test_threads_that_seem_to_wake_each_other_are_no_loop(shown):
    wall = WallFile({1: "one", 2: "other"})
    wall.sleep(1, 0, 10, by=2)
    wall.sleep(2, 0, 10, by=1)
    assert shown(wall) == {"one [woken by other]": 10}


@pytest.mark.parametrize("seed", range(5))
def test_the_total_is_the_elapsed_time_whoever_is_said_to_wake_whom(shown, seed):
    dice = random.Random(seed)
    wall = WallFile({tid: f"t{tid}" for tid in range(1, 7)})
    for tid in range(1, 7):
        time = 0
        while time < 600:
            end = min(time + dice.randint(1, 9), 600)
            by = dice.choice([*range(1, 9), *(kind for kind in KINDS[4:])])
            step = dice.choice([wall.run, wall.queue, lambda *span: wall.sleep(*span, by=by)])
            step(tid, time, end)
            time = end
    assert sum(shown(wall).values()) == pytest.approx(600)


def test_without_wakers_the_path_stays_in_its_thread(stethos, shown):
    wall = WallFile({1: "main", 2: "worker"}, has_wakers=False)
    wall.run(2, 0, 20)
    wall.sleep(1, 0, 20, by=2)
    assert shown(wall) == {"main": 20}
    assert "does not say who ended each wait" in stethos("collapse", "--critical-path").stderr
    assert "as root" in stethos("collapse", "--wakers", status=FAILURE).stderr


def test_what_cannot_have_a_path_is_refused(stethos, tmp_path):
    def refusal(*words, **more):
        return stethos(*words, "--critical-path", status=FAILURE, **more).stderr

    build_of_two_jobs().write(tmp_path / "perf.data")
    trace = TraceFile()
    trace.wake(1, 7)
    trace.write(tmp_path / "trace.data")
    (tmp_path / "a.folded").write_text("main;work 1\n")
    assert "not recorded with --wall" in refusal("report", "-i", "trace.data")
    assert "does not apply to a.folded" in refusal("collapse", "a.folded")
    assert "no samples of thread 9" in refusal("report", "--tid", 9)
    assert "one thread" in refusal("report", "--tid", "1,2")
    assert "one stretch" in refusal("report", "--time", "1,1.01 1.02,1.03")
    with open(tmp_path / "perf.data") as file:
        assert "twice" in refusal("collapse", stdin=file)


@pytest.mark.xdist_group("browser")
def test_the_page_follows_a_sleep_to_its_waker(stethos, browser, tmp_path):
    build_of_two_jobs().write(tmp_path / "perf.data")
    stethos("view", "--no-open")
    page = Page(browser, tmp_path / "profile.html", "")
    assert page.texts(".wakers .entry") == ["long 3 27.0%", "short 2 13.0%"]
    page.click(".wakers button")
    assert page.text(".whole") == "90.0 ms"
    page.back()

    in_second_sleep = (LABELS + 700, AXIS + 98)
    page.point("#timeline", in_second_sleep)
    assert "Woken by: long 3" in page.text("#tip")
    page.point("#timeline", in_second_sleep, click=True)
    assert page.text("#thread option:checked").startswith("long")
    assert page.chosen_times() == "1.041000000,1.102999999"
