"""bench. What it says it did is checked from outside; how fast that was is the machine's affair."""

import json
import os
import re
import resource
import shutil
import signal
import statistics
import time
from pathlib import Path

import pytest

from support.running import FAILURE, wait_for

SMALL = {
    "sched messaging": ["-g", 1, "-l", 2],
    "sched pipe": ["-l", 100],
    "syscall basic": ["-l", 1000],
    "mem memcpy": ["-s", "64kb"],
    "mem memset": ["-s", "1MB"],
    "futex hash": ["-r", 0.05],
    "futex wake": ["-t", 3],
}
CPUS = sorted(os.sched_getaffinity(0))


def results(stethos, *words, **how):
    return json.loads(stethos("bench", "--json", *words, **how).stdout)["results"]


def children(process):
    path = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return [int(pid) for pid in path.read_text().split()]


def wait_for_children(process, count):
    while len(found := children(process)) < count:
        assert process.poll() is None
        time.sleep(0.01)
    return found


@pytest.fixture
def traced(run, binary, tmp_path):
    """The system calls of a benchmark, as strace prints them."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")

    def trace(calls, *words):
        options = ["-f", "-qq", "-o", "calls", "-e", f"trace={calls}"]
        run("strace", *options, binary, "bench", *words, env={"ASAN_OPTIONS": "detect_leaks=0"})
        return (tmp_path / "calls").read_text()

    return trace


def test_bare_bench_lists_them(stethos):
    listed = re.findall(r"^  (\w+) +([a-z]+)  ", stethos("bench").stdout, re.M)
    assert {" ".join(each) for each in listed} == set(SMALL)
    assert "memset" in stethos("bench", "mem").stdout
    assert "--nwakes" in stethos("bench", "futex", "wake", "--help").stdout


@pytest.mark.parametrize("name", SMALL)
def test_the_result_is_the_median_of_the_runs(stethos, name):
    words = ["-r", 4, *name.split(), *SMALL[name]]
    (result,) = results(stethos, *words)
    runs = result["runs_ns"]
    assert result["benchmark"] == name.replace(" ", "/") and len(runs) == 4 and min(runs) > 0
    median = statistics.median(runs)
    spread = 100 * statistics.median(abs(each - median) for each in runs) / median
    assert result["median_ns"] == pytest.approx(median)
    assert result["spread_percent"] == pytest.approx(spread, abs=1e-4)
    assert "Spread: +-" in stethos("bench", *words).stdout
    assert float(stethos("bench", "-f", "simple", *words).stdout) >= 0


@pytest.mark.parametrize("words", ["syscall basic -l 300000", "mem memcpy -s 256KB -l 5000"])
def test_times_add_up_to_what_the_kernel_charged(stethos, words):
    def charged():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = charged()
    (result,) = results(stethos, *words.split())
    assert 0.5 < sum(result["runs_ns"]) * result["operations"] / 1e9 / (charged() - before) < 1


def test_the_text_has_perfs_figures(stethos):
    text = stethos("bench", "sched", "pipe", "-l", 2000, "--repeat", 1).stdout
    total, each, rate = re.search(r"time: (\S+) .sec.\s+(\S+) usecs/op\s+(\d+) ops", text).groups()
    assert float(total) == pytest.approx(float(each) * 2000 / 1e6, abs=0.001)
    assert int(rate) == pytest.approx(1e6 / float(each), abs=1)
    assert "Spread" not in text


def test_the_work_that_is_counted_is_done(traced):
    """Two runs, after a tenth of one."""
    assert traced("getppid", "-r2", "syscall", "basic", "-l", 100).count("getppid(") == 210
    for threads in ([], ["-T"]):
        calls = traced("write", "-r2", "sched", "pipe", "-l", 50, *threads)
        assert len(re.findall(r'write\(\d+, "(\\0){4}", 4', calls)) == 2 * 105
    calls = traced("write,pipe,pipe2", "-r1", "sched", "messaging", "-g1", "-l1", "-pt")
    assert len(re.findall(r"write\(.*\.\.\., 100", calls)) == 2 * 20 * 20
    assert len(re.findall(r"pipe2?\(", calls)) >= 20


def test_futexes_are_used_as_asked(traced):
    calls = traced("futex", "-r1", "futex", "hash", "-t1", "-f3", "-r", 0.3, "-S")
    assert len(set(re.findall(r"futex\((\w+), FUTEX_WAIT, 1,", calls))) in (3, 6)  # or moved
    calls = traced("futex", "-r1", "futex", "wake", "-t6", "-w3")
    assert len(re.findall(r"FUTEX_WAKE_PRIVATE, 3\b", calls)) == 11 * 2


def test_the_sweep_crosses_every_cache(stethos, tmp_path):
    caches = [(1, "Instruction", "64K"), (1, "Data", "32K"), (2, "Unified", "1024K")]
    for index, values in enumerate(caches):
        directory = tmp_path / f"sys/devices/system/cpu/cpu{CPUS[0]}/cache/index{index}"
        directory.mkdir(parents=True)
        for name, value in zip(("level", "type", "size"), values):
            (directory / name).write_text(f"{value}\n")
    found = results(stethos, "-r1", "mem", "all", env={"SYSFS_PATH": tmp_path / "sys"})
    for name, buffers in (("mem/memcpy", 2), ("mem/memset", 1)):
        sweep = [each for each in found if each["benchmark"] == name]
        assert [each["bytes"] for each in sweep] == [4096 << n for n in range(15)]
        for each in sweep:
            size = each["bytes"] * buffers
            assert each["fits_in"] == (
                "L1" if size <= 2**15 else "L2" if size <= 2**20 else "memory"
            )
            assert each["bytes_per_second"] == pytest.approx(
                each["bytes"] / each["median_ns"] * 1e9
            )


@pytest.mark.parametrize("chosen", [[], CPUS[:2]])
def test_tasks_are_pinned_and_end_together(stethos, chosen):
    where = ["-C", ",".join(map(str, chosen))] if chosen else []
    process = stethos.start("bench", *where, "sched", "pipe", "-l", 10**10)
    pids = wait_for_children(process, 2)
    expected = [{CPUS[0]}, {(chosen or CPUS[:1])[-1]}]
    wait_for(lambda: [os.sched_getaffinity(pid) for pid in pids] == expected)
    os.kill(pids[0], signal.SIGKILL)
    assert "was killed" in process.finish(status=1).stderr
    assert not Path(f"/proc/{pids[1]}").exists()


def test_running_out_of_descriptors_is_explained(stethos):
    limit = ["prlimit", "--nofile=50"]
    assert "ulimit" in stethos("bench", "sched", "messaging", under=limit, status=1).stderr


@pytest.mark.parametrize(
    "words, said",
    [
        ("epoll wait", "no benchmark 'epoll wait'"),
        ("mem memcyp", "memcpy"),
        ("mem memcpy -s 0", "not a size"),
        ("mem memcpy -s 900000GB", "half of this machine's memory"),
        ("mem memcpy -f x86-64-movsq", "only function"),
        ("mem all -s 1MB", "-s"),
        ("sched pipe -l 0", "from 1 to"),
        ("sched pipe again", "unexpected argument"),
        ("-C 60000 syscall basic", "CPU 60000 cannot be used"),
        ("--json", "needs a benchmark"),
    ],
)
def test_mistakes_are_named(stethos, words, said):
    assert said in stethos("bench", *words.split(), status=FAILURE).stderr
