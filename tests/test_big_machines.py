"""Many CPUs, many threads and more samples than the recorder can take."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import ROOT
from support.marks import needs_root
from support.profiles import quality, sample_count, share
from support.running import wait_for
from support.stacks import callers, having, stacks_of, whole_share

pytestmark = pytest.mark.sampled

CPUS = sorted(os.sched_getaffinity(0))
THREADS = 1100  # too many for a descriptor each, even on one CPU


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-fomit-frame-pointer")


@pytest.mark.parametrize(
    "user, how",
    [
        ("stethos", "-g"),
        ("unprivileged", "-g"),
        pytest.param("stethos", "--wall", marks=needs_root),
    ],
)
def test_a_full_buffer_loses_no_mapping_fork_or_exit(request, split, user, how):
    stethos = request.getfixturevalue(user)
    # Each CPU's buffer is full, and the recorder stopped, while thirty processes come and go.
    script = f"""kill -STOP $PPID
        taskset -c {CPUS[0]} sh -c '{split} 60; for i in {"x " * 30}; do /bin/true; done'
        kill -CONT $PPID; {split} 10"""
    stethos("record", how, "-m", 4, "-F", 20000, "sh", "-c", script)
    assert quality(stethos)["lost_percent"] > 10
    text = stethos("script", "--show-task-events", "--show-mmap-events", "-G").stdout
    children = set(re.findall(r"PERF_RECORD_COMM exec: true:(\d+)", text))
    assert len(children) == 30
    for pattern in [r"FORK\((\d+):", r"EXIT\((\d+):", r"MMAP2 (\d+)/.*/libc\.so"]:
        assert children <= set(re.findall(pattern, text))


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_a_command_that_leaves_its_cpus_is_still_sampled(stethos, split):
    here, there = (["taskset", "-c", str(cpu)] for cpu in CPUS[:2])
    said = stethos("record", "-v", "-g", *there, split, 60, under=here).stderr
    assert re.search(r"on the 1 of \d+ CPUs where the target may run", said)
    assert whole_share(having(stacks_of(stethos), "sixty")) == 100


@needs_root
@pytest.mark.parametrize(
    "how", [["-g"], ["--wall"], ["--wall", "--call-graph", "fp"]], ids=" ".join
)
def test_descriptors_follow_cpus_and_not_threads(stethos, run, build, split, tmp_path, how):
    crowd = run.start(build("crowd.c", "-O1", "-fno-omit-frame-pointer"), THREADS, split, 30)
    wait_for(lambda: b"ready" in crowd.so_far("stdout"))
    recorder = stethos.start("record", *how, "-p", crowd.pid)
    wait_for((tmp_path / "perf.data").exists)
    assert len(os.listdir(f"/proc/{recorder.pid}/fd")) < 100 + 12 * os.cpu_count()
    shutil.copy(split, tmp_path / "stranger")
    run("./stranger", 10)
    crowd.send_signal(signal.SIGUSR1)
    wait_for(lambda: b"done" in crowd.so_far("stdout"))
    recorder.send_signal(signal.SIGINT)
    recorder.finish()

    stacks = stacks_of(stethos)
    assert {stack[0] for stack in stacks} == {"crowd", "known_split"}
    assert having(stacks, "main", "busy").total() > 50e6 and having(stacks, "sixty")
    if "fp" not in how:
        assert {way[-3:] for way in callers(stacks, "sixty")} == {("main", "descend", "work")}
    text = stethos("script", "--show-task-events", "--show-mmap-events", "-G").stdout
    assert not re.search("PERF_RECORD_(COMM|MMAP).*stranger", text)
    if "--wall" in how:
        threads = set(stethos("script", "-G", "-F", "tid").stdout.split())
        assert len(threads) == THREADS + 2 and share(stacks, "dozes") > 99


def test_rounds_that_other_threads_compress_make_one_file(stethos, perf, build):
    source = """
        #include <sys/mman.h>
        char *page;
        void down(int depth) { depth ? down(depth - 1) : (void)(*page = 1); }
        int main(void) {
            page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int i = 0; i < 40000; i++, madvise(page, 4096, MADV_DONTNEED))
                down(50 + i % 50);
        }"""
    stethos("record", "--call-graph", "fp", "-e", "page-faults:u", "-c", 1, build(source, "-O0"))
    found = quality(stethos)
    assert found["samples"] > 10000 and not found.get("cut_short")
    assert sample_count(perf("report", "--stats")) == found["samples"]
    times = [float(time[:-1]) for time in stethos("script", "-G", "-F", "time").stdout.split()]
    assert len(times) == found["samples"] and times == sorted(times)


@pytest.mark.slow
@pytest.mark.guest
def test_a_guest_with_64_cpus(stethos, run, split, tmp_path):
    shutil.copy(stethos.program[-1], tmp_path / "stethos")
    shutil.copy(split, tmp_path / "split")
    Path(tmp_path, "check.sh").write_text(
        """set -e
        ./stethos record -v -g -F 99 -o all.data -- sh -c '
            for cpu in 0 13 27 41 63; do taskset -c $cpu ./split 20 & done; wait' 2>all.txt
        taskset -c 5 ./stethos record -v -g -F 99 -o one.data true 2>one.txt
        taskset -c 5 ./stethos record -ag --dry-run -o none.data 2>rate.txt
        ./stethos collapse -i all.data --no-inline >stacks.txt
        ./stethos script -i all.data -G -F pid,comm >samples.txt"""
    )
    guest = [ROOT / "tests" / "guest" / "guest-run", "--kernel", "6.12", "--cpus", 64]
    environment = {"HOME": Path.home()}
    run(*guest, "--timeout", 1500, "--", "sh", "check.sh", timeout=1600, env=environment)

    def read(name):
        return (tmp_path / f"{name}.txt").read_text()

    def locked_megabytes(name, cpus):
        return int(re.search(rf"on the {cpus} of 64 CPUs .*; (\d+) KB", read(name))[1]) / 1024

    assert 128 < locked_megabytes("all", 64) <= 256 and locked_megabytes("one", 1) < 80
    assert "by 6 draining threads" in read("all")
    assert "sampling at 1500 Hz, which the recorder can sustain on 64 busy CPUs" in read("rate")
    assert len(set(re.findall(r"split +(\d+)", read("samples")))) == 5
    working = [line for line in read("stacks").splitlines() if ";sixty" in line]
    assert working and all(line.startswith("split;_start;") for line in working)
