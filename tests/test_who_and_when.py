"""Command lines, cgroups, hosts, real times, rotated files and weights."""

import datetime
import gzip
import json
import re
import socket
import time
from pathlib import Path

import pytest

from support.marks import needs_root
from support.profiles import folded, report, samples, self_shares

SECRET = "--password=hunter2"
ZONE = {"TZ": "XXX-5:30"}
OFFSET = datetime.timezone(datetime.timedelta(hours=5, minutes=30))

# Each child writes what it is over its command line, as PostgreSQL's do.
TITLES = r"""
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static void spin(long ms) {
    for (time_t end = time(0) + 2; clock() < ms * 1000 || time(0) < end; usleep(5000))
        for (volatile int i = 0; i < 500000; i++) continue;
}
int main(int argc, char **argv) {
    if (!fork()) { strcpy(argv[1], "writer"); spin(50); _exit(0); }
    spin(50);
    wait(0);
}"""

WRITES = r"""
#include <fcntl.h>
#include <unistd.h>
static char text[5000];
__attribute__((noipa)) int small(int fd) { return write(fd, text, 7) + 1; }
__attribute__((noipa)) int large(int fd) { return write(fd, text, 5000) + 1; }
int main(void) {
    int fd = open("/dev/null", O_WRONLY);
    for (int i = 0; i < 30; i++) small(fd);
    large(fd);
    large(fd);
}"""


@pytest.fixture(scope="module")
def made(runners, build, tmp_path_factory):
    """Has perf.data, and rotated files in the directory `rotated`."""
    with runners("stethos", tmp_path_factory.mktemp("who")) as stethos:
        titles = build(TITLES, name="titles")
        stethos.began = time.time()
        stethos("record", "-g", titles, "parent", SECRET)
        stethos.ended = time.time()
        (stethos.directory / "rotated").mkdir()
        (stethos.directory / "rotated/notes.txt").write_text("not a recording\n")
        stethos("record", "-g", "--switch-output=1s", "-o", "rotated/r", titles, "parent", "x")
        yield stethos


def times(stethos, *options, **how):
    lines = stethos("script", "-F", "time", "--ns", "-G", *options, **how).stdout.split()
    return [int(re.sub(r"\D", "", line)) for line in lines]


def test_command_lines_tell_processes_apart(made):
    rows = [name.split("titles ")[-1] for name in self_shares(made, "cmdline")]
    assert {f"parent {SECRET}", f"writer {SECRET}"} <= set(rows)
    assert len({sample["pid"] for sample in samples(made, "--cmdline", " writer ")}) == 1
    assert "'writer'" in made("report", "--cmdline", "wirter", status=1).stderr


def test_each_rotated_file_has_them(made):
    first, second, *_ = sorted((made.directory / "rotated").glob("r.*"))
    for path in first, second:
        assert any("titles parent" in name for name in self_shares(made, "cmdline", "-i", path))


@pytest.mark.parametrize("format", ["pprof", "speedscope", "firefox", "chrome", "perf", "sqlite"])
def test_command_lines_are_exported_only_on_request(made, tmp_path, format):
    def exported(*options):
        made("export", "--format", format, "-o", tmp_path / f"{len(options)}", *options)
        data = (tmp_path / f"{len(options)}").read_bytes()
        return gzip.decompress(data) if format == "pprof" else data

    # A perf.data's header has the recorder's own command line, and so the parent's.
    assert f"writer {SECRET}".encode() not in exported()
    assert format == "perf" or SECRET.encode() not in exported()
    assert format == "perf" or f"writer {SECRET}".encode() in exported("--label-cmdline")


def test_cgroup_and_host(made):
    paths = [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    shares = self_shares(made, "cgroup")
    cgroup = max(shares, key=shares.get).split(" (")[0]
    assert cgroup in paths and samples(made, "--cgroups", f"^{re.escape(cgroup)}$")
    assert list(self_shares(made, "host")) == [socket.gethostname()]
    assert "matches nothing" in made("report", "--host", "^elsewhere$", status=1).stderr


def test_offsets_count_from_the_first_sample(made):
    every = times(made)
    expected = [each for each in every if 0.2e9 <= each - every[0] <= 0.7e9]
    assert times(made, "--time", "+200ms,+0.7s") == expected != []


@pytest.mark.parametrize("form", ["%H:%M:%S.%f", "%FT%T.%f", "%F %T.%f", "%FT%T.%f%z"])
def test_clock_times_and_dates(made, form):
    every = times(made)
    to_wall = time.time_ns() - time.monotonic_ns()
    start, end = every[0] + 300e6, every[0] + 800e6
    span = ",".join(
        datetime.datetime.fromtimestamp((each + to_wall) / 1e9, OFFSET).strftime(form)
        for each in (start, end)
    )
    chosen = set(times(made, "--time", span, env={"TZ": "UTC"} if "%z" in form else ZONE))
    slack = 20e6  # for the two clocks' drift
    assert {each for each in every if start + slack < each < end - slack} <= chosen
    assert chosen and all(start - slack < each < end + slack for each in chosen)


def test_since(made):
    assert times(made, "--since", "1d") == times(made)
    assert "The samples are from" in made("report", "--since", "1ms", status=1).stderr


def test_a_range_that_misses_gives_the_right_one(made):
    said = made("report", "--time", "+1h,+2h", status=1, env=ZONE).stderr
    first, last = re.search(r"and (\S+),(\S+)\.$", said, re.M).groups()
    first, last = (datetime.datetime.fromisoformat(f"{each}+05:30") for each in (first, last))
    assert made.began <= first.timestamp() < last.timestamp() <= made.ended


@pytest.mark.parametrize("span", ["25:00,", "+5x,", "2025-02-30,", "+8s,+5s", "10:02:,"])
def test_a_wrong_time_is_refused(made, span):
    assert "is not a span of time" in made("report", "--time", span, status=129).stderr


def test_a_directory_is_one_series(made):
    files = sorted((made.directory / "rotated").glob("r.*"))
    every = [each for path in files for each in times(made, "-i", path)]
    assert len(files) > 1 and times(made, "-i", "rotated") == every
    start = times(made, "-i", files[0])[-1] - every[0] + 1
    span = ["--time", f"+{start}ns,"]
    expected = [each for each in every if each - every[0] >= start]
    assert times(made, "-i", "rotated", *span) == expected
    assert report(made, "rotated", *span)["quality"]["samples"] == len(expected)
    # Only the files in range are read.
    said = made("report", "rotated", "--time", "+0s,+1ms", "--comms", "none", status=1).stderr
    assert f"none of the {len(times(made, '-i', files[0]))} samples" in said


@needs_root
def test_bytes_written_by_stack(stethos, build):
    stethos("record", "-g", "-e", "syscalls:sys_enter_write", build(WRITES, "-O1"))
    stacks = folded(stethos("collapse", "--weight", "count", "--show", "^(small|large)$").stdout)
    assert {stack[-1]: weight for stack, weight in stacks.items()} == {"small": 210, "large": 10000}
    assert "fd, buf, count" in stethos("report", "--weight", "size", status=1).stderr


@needs_root
def test_one_summary_for_all_threads(stethos, build):
    twice = f"{build(WRITES, '-O1')}; " * 2
    said = stethos("trace", "-s", "--summary-mode=total", "-e", "write", "sh", "-c", twice).stderr
    assert re.findall(r"^ (\w+), \d+ events$", said, re.M) == ["total"]
    assert re.findall(r"^   write +(\d+)", said, re.M) == ["64"]


@needs_root
@pytest.mark.parametrize("mode", ["total", "cgroup"])
def test_a_shared_summary_has_the_cpu_time(stethos, build, mode):
    spin = build("spin.c", "-O2", "-pthread")
    words = ("trace", "-s", "--sched", "--json", "-e", "write", f"--summary-mode={mode}")
    said = json.loads(stethos(*words, spin, "threads", 100).stdout)
    assert 190e6 < said["runtime_ns"] < 400e6
