"""record --overwrite: the newest samples, in a file that does not grow with the run."""

import re
import shutil
import signal

import pytest

from support.profiles import folded, quality, samples, share
from support.running import wait_for

pytestmark = pytest.mark.sampled

OVERWRITE = ["record", "--overwrite", "-m", "128K", "-g"]
REMAPPER = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
__attribute__((noinline)) void touch(volatile char *page) { *page = 1; }
int main(int argc, char **argv) {
    int self = open(argv[0], O_RDONLY);
    for (int i = atoi(argv[1]); i; i--) {
        char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, self, 0);
        touch(page);
        munmap(page, 4096);
    }
}"""


def number(text):
    return int(text.replace(",", ""))


def test_the_file_does_not_grow_with_the_run(stethos, perf, build, tmp_path):
    sizes = []
    for turns in (10_000, 40_000):
        stethos(*OVERWRITE, "--no-compress", "-e", "faults:u", "-c", 50, build(REMAPPER), turns)
        sizes.append((tmp_path / "perf.data").stat().st_size)
        # About 36 samples are kept, and one may be of a fault in exit().
        assert share(folded(stethos("collapse").stdout), "touch") > 90
        assert "touch" in perf("report", "--stdio").stdout
    assert sizes[1] < 1.1 * sizes[0]


def test_it_reports_and_names_only_what_it_kept(stethos, build, tmp_path):
    shutil.copy(build("known_split.c", "-O2", "-g"), tmp_path / "forgotten")
    script = f"./forgotten 20; exec {build(REMAPPER)} 20000"
    said = stethos(*OVERWRITE, "--no-compress", "--all-user", "--", "sh", "-c", script).stderr
    kept, taken = map(number, re.search(r"the newest ([\d,]+) of ([\d,]+) samples", said).groups())
    assert taken > kept == quality(stethos)["samples"]
    assert number(re.search(r"record: ([\d,]+) samples?\b", said)[1]) == kept
    assert b"sixty" not in (tmp_path / "perf.data").read_bytes()


@pytest.mark.parametrize("options", [[], ["--switch-output"]])
def test_each_snapshot_has_the_tasks_of_its_time(stethos, build, tmp_path, options):
    for name in ("first", "second"):
        shutil.copy(build(REMAPPER), tmp_path / name)
    pause = "touch ready; while [ -e ready ]; do sleep 0.1; done"
    script = f"./first 10000; {pause}; exec ./second 10000"
    recorder = stethos.start(*OVERWRITE, *options, "-e", "faults:u", "-c", 50, "sh", "-c", script)
    wait_for((tmp_path / "ready").exists)
    recorder.send_signal(signal.SIGUSR2)
    wait_for(lambda: list(tmp_path.glob("perf.data.*")) or stethos("script", status=None).stdout)
    (tmp_path / "ready").unlink()
    recorder.finish()
    found = [
        each for path in sorted(tmp_path.glob("perf*")) for each in samples(stethos, "-i", path)
    ]
    touches = [each["comm"] for each in found if each["symbol"] == "touch"]
    assert touches == sorted(touches) and set(touches) == {"first", "second"}
    assert not [each for each in found if "unknown" in each["dso"]]
