"""--off-cpu and --wall: waiting is timed, placed and shown, and the totals are true."""

import os
import re
import signal
import time
import xml.etree.ElementTree as ElementTree

import pytest

from support.marks import PARANOIA, kernel_is_hidden, needs_root
from support.profiles import quality, report, sample_count, share
from support.running import FAILURE, wait_for
from support.stacks import PHASES, having, stacks_of, truth_of, whole_share

pytestmark = pytest.mark.sampled

SLEEPING, QUEUED, UNKNOWN = "[sleeping]", "[waiting for CPU]", "[waiting, stack unknown]"
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]
HANGS = r"""
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
void *locks(void *unused) { pthread_mutex_lock(&mutex); return 0; }
void reads(int left) {
    int ends[2];
    char held[1000];
    left ? reads(left - 1) : (void)(pipe(ends), puts("hung"), fflush(0), read(ends[0], held, 1));
}
int main() {
    pthread_t thread;
    locks(0);
    pthread_create(&thread, 0, locks, 0);
    usleep(100000);
    reads(299);
}"""


@pytest.fixture
def waits(build):
    return build("known_waits.c", "-O2", "-fomit-frame-pointer")


def waited(stethos):
    return stacks_of(stethos).total()


def check_total(stethos, truth):
    """A thread's periods add up to its life. Returns its stacks."""
    stacks = stacks_of(stethos, f"--tid={truth['tid']}")
    assert stacks.total() == pytest.approx(truth["lifetime"], rel=0.02)
    return stacks


@needs_root
@pytest.mark.parametrize(
    "options, under",
    [
        ([], []),
        (["-c", 1000000, "-d", "-R"], []),
        ([], ["unshare", "--pid", "--fork", "--mount-proc"]),
        ([], ["setpriv", "--bounding-set=-bpf,-sys_admin"]),
    ],
    ids=["plain", "more fields", "in a container", "without BPF"],
)
def test_wall_clock_shares_are_true(stethos, waits, options, under):
    truth = truth_of(stethos("record", "--wall", *options, waits, 10, under=under))
    stacks = check_total(stethos, truth)
    for phase in PHASES:
        assert share(stacks, phase) == pytest.approx(100 * truth[phase] / truth["lifetime"], abs=2)
        assert whole_share(having(stacks, phase)) == 100
    assert not having(stacks, "spins", SLEEPING)
    for phase in PHASES[1:]:
        assert share(having(stacks, phase), SLEEPING) > 50


@needs_root
def test_a_quarter_spinning_and_three_quarters_asleep(stethos, build):
    source = r"""
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        double now() { struct timespec t; clock_gettime(1, &t); return t.tv_sec + t.tv_nsec / 1e9; }
        double spins() { double at = now(); while (now() < at + 0.1); return now() - at; }
        double sleeps() { double at = now(); usleep(300000); return now() - at; }
        int main() {
            double a = spins(), b = sleeps();
            a += spins(), b += sleeps();
            printf("%f", a / (a + b));
        }"""
    truth = 100 * float(stethos("record", "--wall", build(source)).stdout)
    stacks = having(stacks_of(stethos), "main")
    assert share(stacks, "spins") == pytest.approx(truth, abs=2)
    assert share(stacks, "sleeps") == pytest.approx(100 - truth, abs=2)


@needs_root
def test_waiting_for_a_cpu_is_told_from_sleeping(stethos, run, build, waits):
    for _ in range(2):
        run.start(*ONE_CPU, build("known_split.c", "-O2"), 10**8)
    truth = truth_of(stethos("record", "--wall", *ONE_CPU, waits, 30, 20))
    stacks = check_total(stethos, truth)
    assert truth["queued"] > truth["lifetime"] / 20
    assert share(stacks, QUEUED) == pytest.approx(100 * truth["queued"] / truth["lifetime"], abs=2)
    assert having(stacks, "spins", QUEUED) and having(stacks, "sleeps", QUEUED)


@needs_root
def test_off_cpu_has_only_waiting_and_perf_reads_it(stethos, perf, waits):
    truth = truth_of(stethos("record", "--off-cpu", waits, 3))
    stacks = stacks_of(stethos)
    assert {stack[-1] for stack in stacks} == {SLEEPING, QUEUED}
    for phase in PHASES[1:]:
        assert having(stacks, phase).total() == pytest.approx(truth[phase], rel=0.05)
    assert perf("evlist").stdout.split()[0] == "offcpu-time"
    said = perf("report", "--stdio", "--no-children").stdout
    counts = re.findall(r"Event count \(approx.\): (\d+)", said)
    assert list(map(int, counts)) == [having(stacks, mark).total() for mark in (SLEEPING, QUEUED)]
    assert "waits_for_pipe" in said


@needs_root
def test_other_events_stay_apart_from_waiting(stethos, waits):
    stethos("record", "--off-cpu", "-e", "page-faults,cpu-clock", waits, 1)
    events = [(each["event"], each["unit"]) for each in report(stethos, "-g", "none")["events"]]
    assert events == [("page-faults", None), ("cpu-clock", "ns"), ("offcpu-time", "ns")]
    assert having(stacks_of(stethos, "-e", "offcpu-time"), "sleeps")


def test_without_privileges_totals_are_true_and_no_stack_is_made_up(unprivileged, waits):
    result = unprivileged("record", "--wall", waits, 10)
    truth = truth_of(result)
    stacks = check_total(unprivileged, truth)
    if PARANOIA < 2:
        pytest.skip("every user may sample this kernel")
    assert "time in the kernel is not sampled" in result.stderr
    assert "stacks unknown ]" in result.stderr
    assert "Waiting: the kernel gives no stacks without privileges" in result.stderr
    waiting = having(stacks, SLEEPING) + having(stacks, QUEUED)
    assert {stack[1:-1] for stack in waiting} == {(UNKNOWN,)}
    blocked = sum(truth[phase] for phase in PHASES[1:])
    assert share(stacks, SLEEPING) == pytest.approx(100 * blocked / truth["lifetime"], abs=2)
    assert "without privileges" in unprivileged("collapse").stderr


@kernel_is_hidden
def test_time_in_a_hidden_kernel_goes_to_no_function(unprivileged):
    copies = ["dd", "if=/dev/zero", "of=/dev/null", "bs=16M", "count=200"]
    assert "is not sampled" in unprivileged("record", "--wall", *copies).stderr
    stacks = stacks_of(unprivileged)
    assert share(stacks - having(stacks, UNKNOWN), "[running, stack unknown]") > 90


@needs_root
def test_threads_that_never_wake_have_their_stacks(stethos, run, build):
    hung = run.start(build(HANGS))
    wait_for(lambda: hung.so_far("stdout"))
    time.sleep(0.05)
    stethos("record", "--wall", "-p", hung.pid, "sleep", 0.3)
    stacks = stacks_of(stethos)
    assert whole_share(stacks) == 100 and share(stacks, SLEEPING) == 100
    assert share(stacks, "locks") == pytest.approx(50) and stacks.total() >= 0.6e9
    assert [stack.count("reads") for stack in having(stacks, "main")] == [300]


@needs_root
def test_a_killed_recorder_keeps_a_wait_that_goes_on(stethos):
    recorder = stethos.start("record", "--off-cpu", "sleep", 60)
    wait_for(lambda: SLEEPING in stethos("collapse", status=None).stdout and waited(stethos) > 5e8)
    recorder.send_signal(signal.SIGKILL)
    recorder.wait()
    assert share(stacks_of(stethos), UNKNOWN) < 1 and quality(stethos)["cut_short"]


@needs_root
def test_only_the_time_that_is_switched_on_counts(stethos):
    stethos("record", "--wall", "-D", "200-500", "sleep", 0.8)
    stacks = stacks_of(stethos)
    assert stacks.total() == pytest.approx(3e8, abs=1e8) and share(stacks, UNKNOWN) < 1


def test_threads_that_end_or_are_not_followed_stop_counting(stethos, build):
    source = r"""
        #include <pthread.h>
        #include <unistd.h>
        void *execs(void *unused) { execlp("sleep", "sleep", "0.4", NULL); }
        int main() { pthread_t thread; pthread_create(&thread, 0, execs, 0); pause(); }"""
    for command in ([build(source)], ["--no-inherit", "sh", "-c", "sleep 0.4; true"]):
        stethos("record", "--wall", *command)
        assert 4e8 <= waited(stethos) < 7e8


@needs_root
def test_report_and_flame_show_the_states_in_time(stethos, waits, tmp_path):
    stethos("record", "--wall", waits, 2)
    text = stethos("report", "--no-children", "-g", "none").stdout
    assert re.search(r"[\d.]+ s running, [\d.]+ s sleeping, [\d.]+ s waiting for CPU", text)
    assert re.search(r"0\.0\d+ s +running +waiter +known_waits +\[\.\] spins", text)
    assert re.search(r"0\.0\d+ s +sleeping +waiter +libc.so.6 +\[\.\] \w*read\n", text)
    [event] = report(stethos, "-s", "thread_state", "--no-children", "-g", "none")["events"]
    assert (event["event"], event["unit"]) == ("wall-clock", "ns")
    assert {row["thread_state"] for row in event["rows"]} == {"running", "sleeping", QUEUED[1:-1]}
    assert "context-switches" not in stethos("evlist").stdout
    assert sample_count(stethos("report", "--stats")) == quality(stethos)["samples"]

    def tips(*options):
        stethos("flame", "-o", "out.svg", *options)
        titles = ElementTree.parse(tmp_path / "out.svg").iterfind(".//{*}title")
        return dict(title.text.rsplit(" (", 1) for title in titles)

    both = tips("--wall", "--", waits, 2)
    assert re.fullmatch(
        r"\d+ samples, [\d.]+ ms, [\d.]+%; ([\d.]+ ms running; 99|100)% of that waiting\)",
        both["sleeps"],
    )
    assert SLEEPING in both and "100% of that" not in both["spins"]
    assert "100% of that waiting" in tips("--off-cpu")["all"]


@pytest.mark.parametrize(
    "words, said",
    [
        ("--wall --off-cpu", "give one of them"),
        ("--wall -e page-faults", "its one event is cpu-clock"),
        ("--off-cpu -C 0", "would seem to wait"),
    ],
)
def test_what_cannot_be_timed_is_refused(stethos, words, said):
    assert said in stethos("record", *words.split(), "true", status=FAILURE).stderr
