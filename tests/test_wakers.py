"""Recording who ends each wait, and the critical paths of programs that are known to have one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.marks import needs_root
from support.profiles import folded
from support.running import FAILURE, wait_for

pytestmark = [pytest.mark.sampled, needs_root]

QUEUED = "[waiting for CPU]"
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]


@pytest.fixture
def handoffs(build):
    return build("handoffs.c", "-O1", "-g", "-pthread", "-fno-omit-frame-pointer")


def fold(stethos, *options):
    return folded(stethos("collapse", *options).stdout)


def time_in(stacks, *frames):
    """Of the stacks that have these frames in this order, but for waiting for a CPU."""

    def has_them(stack):
        rest = iter(stack)
        return QUEUED not in stack and all(frame in rest for frame in frames)

    return sum(weight for stack, weight in stacks.items() if has_them(stack))


@pytest.mark.parametrize(
    "options",
    [["--wall"], ["--off-cpu"], ["--wall", "--call-graph", "fp"], ["--wall", "--overwrite"]],
)
def test_a_sleep_has_the_stack_that_ended_it(stethos, handoffs, options):
    stethos("record", *options, handoffs, "pool", 100, 0)
    stacks = fold(stethos, "--wakers")
    by_slow = time_in(stacks, "handoffs", "[woken by slow]", "slow_worker", "try_to_wake_up")
    assert by_slow > 0.3 * time_in(stacks, "handoffs", "[sleeping]") > 0
    assert stacks.total() == fold(stethos).total()


def test_a_timer_is_not_taken_for_the_task_that_it_interrupts(stethos, handoffs):
    script = f"{handoffs} children 150 150 & {handoffs} naps 100; wait"
    stethos("record", "--wall", *ONE_CPU, "sh", "-c", script)
    stacks = fold(stethos, "--wakers")
    assert time_in(stacks, "naps", "[woken by a timer]") == pytest.approx(100e6, rel=0.2)
    assert not time_in(stacks, "[woken by a timer]", "long_work")


def test_an_outsider_gives_only_its_name(stethos, handoffs, tmp_path):
    def is_reading():
        pid = (tmp_path / "pid").read_text().strip() if (tmp_path / "pid").exists() else ""
        return pid and "pipe" in Path(f"/proc/{pid}/wchan").read_text()

    script = f"echo $$ > pid; exec {handoffs} outside"
    recorder = stethos.start("record", "--wall", "sh", "-c", script, stdin=subprocess.PIPE)
    wait_for(is_reading)
    os.write(recorder.stdin.fileno(), b"x")
    recorder.finish()
    label = f"[woken by {Path('/proc/thread-self/comm').read_text().strip()}, not recorded]"
    tops = {stack[-2:] for stack in fold(stethos, "--wakers") if label in stack}
    assert tops == {(label, "[sleeping]")}


def test_a_flood_of_wakeups_keeps_its_wakers(stethos, handoffs):
    stethos("record", "--wall", handoffs, "rally", 5000)
    stacks = fold(stethos, "--wakers")
    woken = time_in(stacks, "get", "[woken by handoffs]")
    assert time_in(stacks, "get", "[woken by handoffs]", "main") > 0.9 * woken
    assert time_in(stacks, "get", "[woken by handoffs]", "main", "serve_ball")


def test_a_waker_has_its_python_frames(stethos, tmp_path):
    (tmp_path / "hand.py").write_text(
        "import threading, time\n"
        "def hand_over(lock): time.sleep(0.05); lock.release()\n"
        "lock = threading.Lock()\n"
        "for _ in range(10):\n"
        "    lock.acquire(); threading.Thread(target=hand_over, args=[lock]).start()\n"
    )
    stethos("record", "--wall", sys.executable, "hand.py")
    beyond = [
        ";".join(stack).partition("[woken by python3]")[2] for stack in fold(stethos, "--wakers")
    ]
    assert any("hand_over" in frames for frames in beyond)


@pytest.mark.parametrize("shape", ["children", "pipeline", "pool", "loopback", "lock"])
def test_the_path_has_the_work_that_decides(stethos, handoffs, shape):
    """On a CPU of its own, the quick part could be held up by others and so come to decide."""
    elapsed = int(stethos("record", "--wall", *ONE_CPU, handoffs, shape, 200, 20).stdout)
    path = fold(stethos, "--critical-path")
    # The program's own clock misses its start and its end.
    outside = {stack: weight for stack, weight in path.items() if "main" not in stack}
    started = sum(weight for stack, weight in outside.items() if stack[0] == "handoffs")
    started += sum(weight for stack, weight in path.items() if stack[0] == "taskset")
    assert elapsed <= path.total() <= 1.02 * elapsed + started
    assert time_in(path, "long_work") > 0.5 * time_in(fold(stethos), "long_work")
    assert time_in(path, "long_work") > 4 * time_in(path, "short_work")


def test_lost_records_leave_the_total_right(stethos, handoffs):
    elapsed = int(
        stethos("record", "--wall", "-m", 2, "--call-graph", "fp", handoffs, "rally", 20000).stdout
    )
    path = fold(stethos, "--critical-path")
    main = min(stethos("script", "-F", "tid", "-G").stdout.split(), key=int)
    assert path.total() == pytest.approx(fold(stethos, f"--tid={main}").total(), rel=0.02)
    assert path.total() > elapsed / 2


def test_flame_records_what_it_needs(stethos, handoffs):
    command = [*ONE_CPU, handoffs, "pipeline", 200]
    picture = stethos("flame", "--critical-path", "-o", "-", "--", *command).stdout
    assert "long_work" in picture and "the critical path of handoffs" in picture
    refusal = stethos("flame", "--critical-path", "--off-cpu", "--", "true", status=FAILURE)
    assert "does not go with --off-cpu" in refusal.stderr


def test_wakers_can_be_left_out(stethos, handoffs):
    stethos("record", "--wall", "--skip-wakers", handoffs, "naps", 20)
    assert time_in(fold(stethos), "naps", "[sleeping]")
    assert "stays in one thread" in stethos("collapse", "--critical-path").stderr


def test_perf_reads_the_same_samples(stethos, perf, handoffs):
    stethos("record", "--wall", handoffs, "pool", 20, 5)
    periods = perf("script", "-F", "period", "-G").stdout.split()
    assert sum(map(int, periods)) == fold(stethos).total()
