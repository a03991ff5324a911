"""The commands that read rotated files as one recording, and diff with directories."""

import json
import os
import re
import shutil

import pytest

from support.profiles import samples

# A child works, and has the recorder switch files, three times. One read() lasts through it all.
ROTATES = r"""
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
__attribute__((noinline)) void touch(void) {
    volatile char *pages = mmap(0, 50 << 16, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, 50 << 16, MADV_NOHUGEPAGE);
    for (int i = 0; i < 50; i++) pages[i << 16] = 1;
}
int main(void) {
    int ends[2], recorder = getppid();
    char byte;
    if (pipe(ends)) return 1;
    if (fork()) return readv(ends[0], &(struct iovec){&byte, 1}, 1) != 1;
    for (size_t round = 1; round <= 3; round++) {
        touch();
        for (int i = 0; i < 10; i++) umask(0);
        usleep(1000);
        kill(recorder, SIGUSR2);
        for (glob_t found; glob("rotated/r.2*", 0, 0, &found) || found.gl_pathc < round;)
            usleep(20000);
    }
    return write(ends[1], "", 1) != 1;
}
"""
CALLS = "raw_syscalls:sys_enter,raw_syscalls:sys_exit"


def rotate(stethos, build, *options):
    (stethos.directory / "rotated").mkdir()
    program = build(ROTATES, "-O1", "-g", name="rotates")
    stethos("record", *options, "--switch-output=signal", "-o", "rotated/r", program)
    stethos.files = sorted(f"rotated/{path.name}" for path in stethos.directory.glob("rotated/*"))
    assert len(stethos.files) == 4
    return stethos


@pytest.fixture(scope="module")
def faults(runners, build, tmp_path_factory):
    with runners("stethos", tmp_path_factory.mktemp("faults")) as stethos:
        yield rotate(stethos, build, "-e", "page-faults:u", "-c", 1)


@pytest.fixture(scope="module")
def calls(runners, build, tmp_path_factory):
    with runners("stethos", tmp_path_factory.mktemp("calls")) as stethos:
        if os.geteuid() != 0:
            pytest.skip("tracepoints need root")
        yield rotate(stethos, build, "-e", CALLS)


def inputs(files):
    return [word for path in files for word in ("-i", path)]


def touches(stethos, *options):
    text = stethos("annotate", "--stdio", "-n", "--no-source", *options, "touch").stdout
    return max(int(count) for count in re.findall(r"^ *(\d+) +:", text, flags=re.M))


def test_annotate_counts_every_file(faults):
    assert touches(faults, "-i", "rotated") == touches(faults, *inputs(faults.files)) == 150
    assert touches(faults, *inputs(faults.files[1:3])) == 100


def test_times_choose_among_the_files(faults):
    lines = faults("script", "-F", "time", "--ns", "-i", faults.files[1]).stdout.split()
    span = f"{lines[0].rstrip(':')},{lines[-1].rstrip(':')}"
    assert touches(faults, "-i", "rotated", "--time", span) == 50
    assert touches(faults, "-i", "rotated", "--time", "+0s,") == 150


def test_heatmap_draws_every_file(faults):
    count = sum(len(samples(faults, "-i", path)) for path in faults.files)
    assert f"{count:,} samples" in faults("heatmap", "-o", "-", "rotated").stdout


def test_a_directory_is_one_side_of_a_diff(faults):
    text = faults("diff", "-c", "wdiff:1,1", "-s", "symbol", faults.files[0], "rotated").stdout
    assert re.search(r" \+?100\b.*touch$", text, flags=re.M), text


def test_a_call_that_spans_the_files_is_whole(calls):
    lines = calls("trace", "-i", "rotated", "-e", "readv,umask").stderr
    assert lines.count("umask(") == 30
    summary = calls("trace", "-i", "rotated", "-s").stderr
    assert re.search(r"^ *readv +1 ", summary, flags=re.M)


def test_latency_pairs_across_files(calls):
    words = ["--from", "raw_syscalls:sys_enter", "--to", "raw_syscalls:sys_exit", "--json"]

    def count(path):
        return json.loads(calls("latency", *words, "-i", path).stdout)["groups"][0]["count"]

    assert count("rotated") > sum(count(path) for path in calls.files)


def test_files_that_are_no_series_are_refused(faults, tmp_path):
    first, second, third, _ = faults.files
    faults("record", "-e", "page-faults:u", "-c", 1, "-o", tmp_path / "other", "true")
    shutil.copy(faults.directory / first, tmp_path / "copy")
    for files, cause in [
        ([first, third], f"samples are missing between {first} and {third}"),
        ([second, first], "is not later than"),
        ([first, tmp_path / "copy"], "is not later than"),
        ([first, tmp_path / "other"], "cannot be joined"),
        ([first, "-"], "cannot be joined"),
    ]:
        assert cause in faults("annotate", "--stdio", *inputs(files), status=1).stderr


@pytest.mark.parametrize("command", ["sched latency", "timechart", "lock report", "kmem stat"])
def test_no_analysis_reads_only_the_last_file(faults, command):
    result = faults(*command.split(), *inputs(faults.files[1::-1]), status=1)
    assert "is not later than" in result.stderr
