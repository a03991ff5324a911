"""Hard use: bombs, kills at any moment, closed pipes, storms of tasks and planted links."""

import gzip
import os
import random
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support.counting import wait_for
from support.profiles import quality, samples
from support.running import FAILURE

FOREVER = 10**8
STORM = r"""
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static pthread_barrier_t all;
static void *touch(void *unused) {
    volatile char page[8192];
    page[0] = 1;
    pthread_barrier_wait(&all);
    return 0;
}
// usage: storm threads|forks COUNT [SECONDS]
int main(int argc, char **argv) {
    int count = atoi(argv[2]);
    static pthread_t threads[4096];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_barrier_init(&all, 0, argv[1][0] == 't' ? count + 1 : 1);
    for (int i = 0; i < count; i++)
        if (argv[1][0] == 't') pthread_create(&threads[i], &small, touch, 0);
        else if (!fork()) _exit(!!touch(0));
        else if (i > 8) wait(0);
    if (argc > 3) sleep(atoi(argv[3]));
    touch(0);
    for (int i = 0; i < count; i++) argv[1][0] == 't' ? pthread_join(threads[i], 0) : wait(0);
}"""


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-g")


# ---- Bombs


def record(kind, body):
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


def packed(run, unit, size):
    """A pipe's stream whose compressed records hold `unit` over and over."""
    data = run("zstd", "-c", input=unit * ((16 << 20) // len(unit))).data * (size >> 24)
    event = record(64, struct.pack("<IIQQQ32xQ", 1, 64, 0, 1, 3, 0))
    pieces = [record(81, data[at : at + 60000]) for at in range(0, len(data), 60000)]
    return b"PERFILE2" + struct.pack("<Q", 16) + event + b"".join(pieces)


NAMES_PIECE = record(78, b"stethos1" + struct.pack("<QI", 0, 60000) + b"\x09" * 60004)
BOMBS = {
    "records": lambda run: packed(run, record(60, bytes(4088)), 64 << 30),
    "samples": lambda run: packed(run, record(9, bytes(4088)), 64 << 30),
    "names": lambda run: packed(run, NAMES_PIECE, 64 << 30),
    "events": lambda run: packed(run, record(64, struct.pack("<II56x", 1, 64)), 1 << 30),
    "gzip": lambda run: gzip.compress(bytes(16 << 20)) * 1000,
    "count": lambda run: b"PERFILE2"
    + struct.pack("<8Q32x", 104, 80, 104, 1 << 60, 104, 1 << 60, 0, 0),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_bomb_is_refused_early(stethos, run, binary, tmp_path, kind):
    (tmp_path / "perf.data").write_bytes(BOMBS[kind](run))
    measured = ["time", "-o", "usage", "-f", "%M"]
    said = stethos("report", "--stdio", status=None, under=measured).stderr
    assert re.search("absurdly much|more than 65,536|cannot be read", said)
    if binary.parent.name == "build":  # sanitizers have memory of their own
        assert int((tmp_path / "usage").read_text().split()[-1]) < 200_000


# ---- Dying


def session_of(process):
    """The states of the processes that are left in its session."""
    left = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rsplit(")", 1)[1].split()
        except (OSError, IndexError):
            continue
        if int(fields[3]) == process.pid and fields[0] != "Z":
            left.append(fields[0])
    return left


@pytest.mark.parametrize("words", ["record -g", "record --wall", "stat", "flame --"])
def test_sigkill_at_any_moment_leaves_no_child_and_loses_no_recording(stethos, split, words):
    stethos("record", split, 5)
    chance = random.Random(words)
    for _ in range(6):
        victim = stethos.start(*words.split(), split, 20)
        time.sleep(chance.random() ** 2 * 0.15)
        victim.kill()
        victim.finish(None)
        wait_for(lambda: not session_of(victim))
        if stethos("report", "--stats", status=None).returncode != 0:
            stethos("report", "--stats", "-i", "perf.data.old")


@pytest.mark.parametrize("command", ["record", "stat"])
def test_the_target_may_die_during_the_attach(stethos, run, build, command):
    for delay in (0, 0.002, 0.01, 0.03):
        target = run.start(build(STORM), "threads", 200, 60)
        attached = stethos.start(command, "-p", target.pid)
        time.sleep(delay)
        target.end()
        result = attached.finish(None)
        assert result.returncode == 0 or re.search(f"{target.pid}|target ended", result.stderr)


@pytest.mark.parametrize("command", ["report", "script", "collapse", "flame"])
def test_a_closed_pipe_ends_a_reader_quietly(stethos, split, command):
    stethos("record", "-g", split, 20)
    reading, writing = os.pipe()
    os.close(reading)
    assert stethos(command, stdout=writing).stderr == ""
    os.close(writing)


def test_a_closed_pipe_ends_the_recorder_and_its_command(stethos, split):
    recorder = stethos.start("record", "-o", "-", split, FOREVER, stdout=subprocess.PIPE)
    assert recorder.stdout.read(8) == b"PERFILE2"
    recorder.stdout.close()
    recorder.stdout = None
    assert "standard output" in recorder.finish(FAILURE).stderr
    wait_for(lambda: not session_of(recorder))


# ---- Storms


@pytest.mark.parametrize("kind", ["threads", "forks"])
def test_every_task_of_a_storm_is_seen(stethos, build, kind):
    stethos("record", "-g", "-e", "page-faults", "-c", 1, build(STORM), kind, 2000)
    said = quality(stethos)
    tasks = set(stethos("script", "-G", "-F", "tid").stdout.split())
    assert len(tasks) == 2001 or said["lost"]
    assert said["truncated_percent"] < 1 or said["lost"]


def test_attaching_to_two_thousand_threads(stethos, run, build):
    target = run.start(build(STORM), "threads", 2000, 60)
    wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 2001)
    recorder = stethos.start("record", "--wall", "-p", target.pid, "sleep", 0.1)
    recorder.finish()
    assert len({each["tid"] for each in samples(stethos, "-G")}) == 2001
    target.send_signal(signal.SIGKILL)


# ---- Other people's directories


@pytest.mark.parametrize(
    "words",
    [
        "flame -o out",
        "archive -o out",
        "inject -b -o out",
        "export --format pprof -o out",
        "list -o out sw",
        "stat -o out true",
        "stat --append -o out true",
        "stat record -o out true",
    ],
)
def test_no_output_follows_a_planted_link(stethos, split, tmp_path, words):
    stethos("record", "-g", split, 5)
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "out").symlink_to("precious")
    result = stethos(*words.split(), status=None)
    assert (tmp_path / "precious").read_text() == "kept"
    assert not (tmp_path / "out").is_symlink() or "link" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "record -o out true",
        "stat record -o out true",
        "inject -o out",
        "archive -o out",
        "export --format perf -o out",
    ],
)
def test_recordings_are_private(stethos, split, tmp_path, words):
    stethos("record", split, 5)
    stethos(*words.split(), umask=0)
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_reading_runs_nothing(stethos, run, binary, split):
    stethos("record", "-g", split, 5)
    readers = "report script collapse flame annotate archive".split()
    script = "; ".join(f"{binary} {name} >/dev/null" for name in readers)
    quiet = {"ASAN_OPTIONS": "detect_leaks=0"}  # which cannot work under ptrace
    calls = run("strace", "-fqe", "execve", "sh", "-ec", script, env=quiet).stderr
    assert re.findall(r'execve\("(.*?)"', calls)[1:] == [str(binary)] * len(readers)
