"""Work that is spread over threads gives what one thread gives, and ends when it should."""

import os

import pytest

from support.profiles import sample_count

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
PAGES = 1 << 16

# A fault at the end of each of many different stacks.
FAULTS = """
#include <sys/mman.h>
#define STEP(name) __attribute__((noipa)) void name(char *at, unsigned way) \\
    { way ? steps[way % 4](at, way / 4) : (void)(*at = 1); sink++; }
volatile int sink;
extern void (*steps[])(char *, unsigned);
STEP(north) STEP(south) STEP(east) STEP(west)
void (*steps[])(char *, unsigned) = {north, south, east, west};
int main(void) {
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned i = 0; i < PAGES; i++, madvise(page, 4096, MADV_DONTNEED))
        north(page, i * 40503 % PAGES);
}
"""


@pytest.fixture(scope="module")
def large(runners, build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    program = build(FAULTS, "-O1", "-fno-omit-frame-pointer", f"-DPAGES={PAGES}")
    with runners("stethos", directory) as stethos:
        stethos("record", "-e", "faults:u", "-c", 1, "--call-graph", "fp", program)
    assert (directory / "perf.data").stat().st_size > 256 << 10, "too small to get a thread"
    return directory / "perf.data"


@pytest.mark.parametrize(
    "words", ["report --stdio", "report --stdio -s srcline", "collapse", "script -F tid,time"]
)
def test_two_cpus_print_what_one_does(stethos, large, words):
    alone, together = (stethos(*words.split(), "-i", large, under=u) for u in (ONE_CPU, []))
    assert together.stdout == alone.stdout and len(alone.stdout) > 10_000


def test_the_samples_are_those_that_perf_reads(stethos, perf, large):
    ours, theirs = (tool("script", "-G", "-F", "time", "-i", large) for tool in (stethos, perf))
    assert ours.stdout.split() == theirs.stdout.split() and ours.stdout.count("\n") > PAGES / 2


@pytest.mark.parametrize("harm", [b"", b"\xff" * 40_000], ids=["cut", "overwritten"])
def test_damage_ends_the_reading_at_the_same_sample(stethos, large, tmp_path, harm):
    data = large.read_bytes()
    middle = len(data) * 2 // 3
    (tmp_path / "perf.data").write_bytes(data[:middle] + harm + data[middle:] * bool(harm))
    alone, together = (stethos("report", "--stats", under=u) for u in (ONE_CPU, []))
    assert (together.stdout, together.stderr) == (alone.stdout, alone.stderr)
    assert alone.stderr and 0 < sample_count(alone) < PAGES


@pytest.mark.parametrize("words", ["script", "script -F time", "report --stdio -g graph,0"])
def test_a_reader_that_leaves_early_ends_every_thread(stethos, large, words):
    head = ["bash", "-o", "pipefail", "-c", '"$@" | head -c 100', "bash"]
    assert len(stethos(*words.split(), "-i", large, under=head).stdout) == 100
