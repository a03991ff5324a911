"""explain: each planted cause comes first with its true share, and none is invented.

The tests hold on a busy machine. There, waiting behind other programs is a true finding, which
`own_findings()` sets aside, and the programs' own clocks leave that time out too.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, WORKLOADS
from support.marks import kernel_is_hidden, needs_root
from support.running import FAILURE, wait_for
from support.runtimes import runtime
from support.wallfiles import WallFile

pytestmark = pytest.mark.sampled

LENGTH = 300  # milliseconds
POINTS = 5
CPU_CONTROLLER = Path("/sys/fs/cgroup/cpu")


@pytest.fixture
def planted(build):
    return build("planted.c", "-O2", "-g", "-pthread")


def line_with(text):
    lines = (WORKLOADS / "planted.c").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def explained(stethos, *words, **options):
    """What explain says as JSON, and what the planted program said of itself, if anything."""
    result = stethos("explain", "--json", *words, **options)
    answer = json.loads(result.stdout)
    assert sum(part["percent"] for part in answer["account"].values()) == pytest.approx(100)
    shares = [finding["percent"] for finding in answer["findings"]]
    assert shares == sorted(shares, reverse=True) and sum(shares) < 100.01
    truth = re.search(r'^{"elapsed".*', result.stderr, re.M)
    return answer, truth and json.loads(truth[0])


def own_findings(answer):
    return [finding for finding in answer["findings"] if finding["rule"] != "cpus-taken"]


def rules(answer):
    return [finding["rule"] for finding in own_findings(answer)]


def check_share(finding, truth):
    """A program's clocks cannot tell how much of the delay after wake-ups is its cause's."""
    ours = [finding["ns"] - finding["waking_ns"], finding["ns"]]
    least, most = (100 * time / truth["elapsed"] for time in ours)
    assert least - POINTS <= 100 * truth["planted"] / truth["elapsed"] <= most + POINTS


CAUSES = {  # the rule, the function, and the function at the other end
    "hot_loop": ("hot-function", "checksum", None),
    "serial_phase": ("serial-phase", "merge_parts", None),
    "lock_over_sleep": ("lock-holder", "refresh_cache", "handle_request"),
    "slow_stage": ("slow-stage", "transform", "produce|consume"),
    "one_byte_writes": ("system-calls", "write_bytes", None),
    "sync_each_record": ("disk", "save_record", None),
    "fault_churn": ("page-faults", "use_fresh_buffer", None),
    "allocation_churn": ("allocation", "build_list", None),
    "too_many_threads": ("too-many-threads", "crunch|read_clock", None),
    "slow_server": ("slow-server", "answer_query", "ask_server"),
    "polling_sleep": ("sleep", "poll_until_ready", None),
    "fork_each_item": ("children", "process_item", None),
}
# These run two threads at once, which a busy machine may put on one CPU or serve unevenly.
CONCURRENT = {"serial_phase", "fork_each_item"}
SHARING_CPUS = {"too-many-threads", "straggler"}


def file_system(path):
    return subprocess.check_output(["stat", "-fc", "%T", path], text=True).strip()


@needs_root
@pytest.mark.slow
def test_the_share_of_a_fork_for_each_item(stethos, planted):
    """It needs an idle machine: on a busy one, the loop's time is largely waiting for a CPU."""
    answer, truth = explained(stethos, planted, "fork_each_item", LENGTH)
    check_share(own_findings(answer)[0], truth)


@needs_root
@pytest.mark.parametrize("name", CAUSES)
def test_a_planted_cause_comes_first(stethos, planted, name, tmp_path):
    if name == "sync_each_record" and file_system(tmp_path) == "tmpfs":
        pytest.skip("the temporary directory is not on a disk")
    rule, function, peer = CAUSES[name]
    answer, truth = explained(stethos, planted, name, LENGTH)
    finding, *others = own_findings(answer)
    assert finding["rule"] == rule
    assert {each["rule"] for each in others} <= (SHARING_CPUS if name in CONCURRENT else set())
    if name != "fork_each_item":  # whose share has a test of its own
        check_share(finding, truth)
    assert answer["basis"] == "critical-path"
    assert truth["elapsed"] <= answer["elapsed_ns"] == answer["total_ns"]
    site = finding["sites"][0]
    assert re.fullmatch(function, site["function"]) and Path(site["file"]).name == "planted.c"
    if peer:
        assert re.fullmatch(peer, finding["peer"]["function"])


@needs_root
@pytest.mark.parametrize("name", ["even", "even_in_a_thread", "a_little_of_everything"])
def test_no_cause_is_invented(stethos, planted, name):
    answer, _ = explained(stethos, planted, name, LENGTH)
    assert not rules(answer) and not answer["too_brief"]


@pytest.fixture
def quota():
    """A cgroup that may use a tenth of a CPU."""
    group = CPU_CONTROLLER / f"stethos-test-{os.getpid()}"
    if not os.access(CPU_CONTROLLER / "cpu.cfs_quota_us", os.W_OK):
        pytest.skip("this needs to make a cgroup of version 1; a guest tests version 2")
    group.mkdir()
    (group / "cpu.cfs_period_us").write_text("20000")
    (group / "cpu.cfs_quota_us").write_text("2000")
    yield group
    wait_for(lambda: not (group / "tasks").read_text())
    group.rmdir()


@needs_root
def test_a_quota(stethos, planted, quota):
    joins = f'echo $$ >{quota}/cgroup.procs; exec "$@"'
    length = 3 * LENGTH  # the shell's start is not in the program's own figures
    answer, truth = explained(stethos, "sh", "-c", joins, "sh", planted, "under_quota", length)
    assert rules(answer) == ["quota"]
    (finding,) = own_findings(answer)
    assert f"/{quota.name} may use 0.1 CPUs" in finding["summary"]
    throttled = int(re.search(r"throttled_time (\d+)", (quota / "cpu.stat").read_text())[1])
    check_share(finding, truth | {"planted": throttled})


def test_a_quota_of_a_parent_cgroup_in_version_2(newest_guest):
    planted = newest_guest.build("planted.c", "-O2", "-g", "-pthread")
    result = newest_guest(
        f"""
        mkdir groups; mount -t cgroup2 none groups
        echo +cpu >groups/cgroup.subtree_control
        mkdir -p groups/pod/app; echo 10000 100000 >groups/pod/cpu.max
        stethos explain --json -F 500 sh -c \\
            'echo $$ >groups/pod/app/cgroup.procs; exec {planted} under_quota 800'
        rmdir groups/pod/app groups/pod; echo -cpu >groups/cgroup.subtree_control; umount groups"""
    )
    first = json.loads(result.stdout)["findings"][0]
    assert first["rule"] == "quota" and "/pod may use 0.1 CPUs" in first["summary"]


@needs_root
def test_other_programs_on_its_cpu(stethos, run, planted):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for _ in range(2):
        run.start(*one_cpu, "sh", "-c", "while :; do :; done")
    answer, truth = explained(stethos, *one_cpu, planted, "even", LENGTH // 2)
    (finding,) = answer["findings"]
    assert finding["rule"] == "cpus-taken" and finding["percent"] > 40
    assert answer["total_ns"] - finding["ns"] == pytest.approx(
        LENGTH // 2 * 1e6, abs=truth["elapsed"] * POINTS / 100 + 10e6
    )


@needs_root
def test_the_text_and_its_commands(stethos, planted):
    text = stethos("explain", "--keep", planted, "lock_over_sleep", LENGTH).stdout
    assert re.match(r"planted took [\d.]+ m?s\. Where that went, following each wait", text)
    assert re.search(r"^  locks +[\d.]+ ms +[\d.]+%  #+$", text, re.M)
    assert "A thread sleeps while it holds a lock that others wait for\n" in text
    sleep, wait = line_with("usleep(length / 5"), line_with("    spread(length / 20);") - 1
    assert f"Sleeping in refresh_cache (planted.c:{sleep}), calling usleep" in text
    assert f"Awaited by planted, in handle_request (planted.c:{wait})\n" in text
    assert "More: stethos lock contention --user -- " in text

    again = stethos("explain").stdout
    assert [line for line in again.splitlines() if "More:" not in line] == [
        line for line in text.splitlines() if "More:" not in line
    ]


@needs_root
@pytest.mark.parametrize(
    "name", ["hot_loop", "one_byte_writes", "fault_churn", "fork_each_item", "allocation_churn"]
)
def test_the_command_that_shows_more_runs(stethos, planted, name):
    answer, _ = explained(stethos, planted, name, 100)
    program, *words = shlex.split(own_findings(answer)[0]["more"])
    assert program == "stethos"
    stethos(*words)


@needs_root
def test_the_size_of_writes(stethos, planted):
    answer, _ = explained(stethos, planted, "one_byte_writes", LENGTH)
    assert own_findings(answer)[0]["summary"].endswith("write, with 1 byte a call on average")


EVERYTHING = r"""
#include <unistd.h>
#define NAP(name) __attribute__((noipa)) void name(void) { usleep(30000); __asm__(""); }
NAP(a) NAP(b) NAP(c) NAP(d) NAP(e) NAP(f) NAP(g) NAP(h) NAP(i)
int main(void) { a(), b(), c(), d(), e(), f(), g(), h(), i(); }"""


@needs_root
def test_at_most_forty_lines(stethos, build):
    text = stethos("explain", "--keep", build(EVERYTHING, "-O2", "-g", name="a\033[2J\nb")).stdout
    assert len(text.splitlines()) <= 40 and "\033" not in text
    shown = len(re.findall(r"^\d\. ", text, re.M))
    left = re.search(r"--json has (\d+) more", text)
    assert shown + (int(left[1]) if left else 0) == len(explained(stethos)[0]["findings"])


SERVICE = r"""
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
void *idles(void *unused) { pause(); }
void *serves(void *unused) {
    for (;; usleep(100)) {
        pthread_mutex_lock(&mutex);
        usleep(20000);
        pthread_mutex_unlock(&mutex);
    }
}
int main() {
    pthread_t thread;
    for (int i = 0; i < 7; i++)
        pthread_create(&thread, 0, i < 3 ? idles : serves, 0);
    puts("ready"), fflush(0), pause();
}"""


@needs_root
def test_a_service_is_explained_by_its_working_threads(stethos, run, build):
    service = run.start(build(SERVICE, "-O1", "-g", "-pthread"))
    wait_for(lambda: b"ready" in service.so_far("stdout"))
    answer, _ = explained(stethos, "--keep", "-p", service.pid, "--", "sleep", 0.5)
    assert (answer["basis"], answer["threads"], answer["idle_threads"]) == ("threads", 4, 4)
    first = own_findings(answer)[0]
    assert (first["rule"], first["sites"][0]["function"]) == ("lock-wait", "serves")
    assert first["peer"]["function"] == "serves"
    assert first["more"].endswith(f"--user -p {service.pid} -- sleep 0.5")

    main, _ = explained(stethos, "-i", "perf.data", "--critical-path")
    assert main["basis"] == "critical-path" and rules(main) == ["other-wait"]
    assert "pause" in own_findings(main)[0]["summary"]


GLOBAL_LOCK = """
import threading
def count():
    for _ in range(3_000_000):
        pass
threads = [threading.Thread(target=count) for _ in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""


@needs_root
def test_python_has_its_own_functions_and_lines(stethos, tmp_path):
    (tmp_path / "app.py").write_text(GLOBAL_LOCK)
    answer, _ = explained(stethos, sys.executable, "app.py")
    site = own_findings(answer)[0]["sites"][0]
    assert (site["function"], Path(site["file"]).name) == ("count", "app.py")
    assert site["line"] in (4, 5)


JAVA_LOCK = """
public class Turns {
    static final java.util.concurrent.locks.Lock lock =
        new java.util.concurrent.locks.ReentrantLock(true);
    static void work() {
        for (int i = 0; i < 10; i++) {
            lock.lock();
            try { Thread.sleep(40); } catch (InterruptedException e) {}
            lock.unlock();
        }
    }
    public static void main(String[] words) {
        new Thread(Turns::work).start();
        work();
    }
}"""


@needs_root
@pytest.mark.thorough
def test_javas_locks_are_locks_though_they_sleep_on_conditions(stethos, run, tmp_path):
    (tmp_path / "Turns.java").write_text(JAVA_LOCK)
    run(runtime("javac"), "Turns.java")
    answer, _ = explained(stethos, "--critical-path", runtime("java"), "Turns")
    (held,) = (each for each in answer["findings"] if each["rule"] == "lock-holder")
    assert held["sites"][0]["function"] == "Turns.work"
    assert '"calling": "[StubRoutines' not in json.dumps(answer)


@kernel_is_hidden
def test_without_privileges(unprivileged, planted):
    answer, truth = explained(unprivileged, planted, "hot_loop", LENGTH)
    assert answer["root_would_add"] and rules(answer) == ["hot-function"]
    assert own_findings(answer)[0]["sites"][0]["line"] == line_with("the hot line")
    check_share(own_findings(answer)[0], truth)

    answer, _ = explained(unprivileged, planted, "slow_stage", LENGTH)
    assert answer["basis"] == "threads"
    assert "transform" in [site["function"] for f in answer["findings"] for site in f["sites"]]

    text = unprivileged("explain", planted, "polling_sleep", LENGTH).stdout
    assert "It waits, and the recording does not show for what" in text
    assert "Root would add" in text and "More: sudo stethos trace" in text


def test_a_recording_without_waits(stethos, planted):
    stethos("record", "-g", planted, "hot_loop", 100)
    answer, _ = explained(stethos, "perf.data")
    assert answer["basis"] == "cpu" and rules(answer) == ["hot-function"]
    assert answer["findings"][0]["percent"] == pytest.approx(75, abs=2 * POINTS)
    assert "record with --wall" in stethos("explain").stdout
    assert (
        "not recorded with --wall" in stethos("explain", "--critical-path", status=FAILURE).stderr
    )


def test_an_older_recording_through_a_pipe(stethos):
    data = (ROOT / "tests/recordings/v1-wall-pipe.data").read_bytes()
    folded = (ROOT / "tests/recordings/v1-wall-pipe.folded").read_text().splitlines()
    answer, _ = explained(stethos, "-i", "-", input=data)
    assert answer["basis"] == "threads"
    assert 0 < answer["total_ns"] <= sum(int(line.split()[-1]) for line in folded)
    refusal = stethos("explain", "--critical-path", "-i", "-", input=data, status=FAILURE)
    assert "Save the recording" in refusal.stderr


def milliseconds(answer):
    return {name: part["ns"] / 1e6 for name, part in answer["account"].items() if part["ns"]}


def test_the_account_follows_waits_exactly(stethos, tmp_path):
    wall = WallFile({1: "main", 2: "child"})
    wall.run(1, 0, 10)
    wall.fork(10, 1, 2)
    wall.queue(2, 10, 15)
    wall.run(2, 15, 30)
    wall.sleep(2, 30, 60, by="disk")
    wall.run(2, 60, 65)
    wall.sleep(1, 10, 65, by=2)
    wall.sleep(1, 65, 85, by="network")
    wall.sleep(1, 85, 97, by="timer")
    wall.run(1, 97, 100)
    wall.write(tmp_path / "perf.data")
    answer, _ = explained(stethos)
    account = {"computing": 33, "cpu_wait": 5, "disk": 30, "network": 20, "sleeping": 12}
    assert milliseconds(answer) == account and answer["gap_ns"] == 0
    assert [(each["rule"], each["percent"]) for each in answer["findings"]] == [
        ("disk", 30),
        ("network", 20),
        ("busy-program", 20),
        ("sleep", 12),
    ]


@pytest.mark.parametrize("waker", ["unknown", 2], ids=["lost", "asleep itself"])
def test_a_wait_that_cannot_be_followed_is_a_labelled_gap(stethos, tmp_path, waker):
    wall = WallFile({1: "main", 2: "other"})
    wall.run(1, 0, 20)
    wall.sleep(2, 0, 100, by="none")
    wall.sleep(1, 20, 80, by=waker)
    wall.run(1, 80, 100)
    wall.write(tmp_path / "perf.data")
    answer, _ = explained(stethos)
    assert milliseconds(answer) == {"computing": 40, "other_waits": 60}
    assert "Gap: 60.0% is in waits" in stethos("explain").stdout


def test_a_cut_recording_says_so(stethos, planted, tmp_path):
    stethos("record", "--wall", "--no-compress", planted, "even", LENGTH)
    whole = (tmp_path / "perf.data").read_bytes()
    (tmp_path / "cut.data").write_bytes(whole[: len(whole) * 3 // 4])
    assert "cut short" in stethos("explain", "cut.data").stderr


def test_a_brief_command_keeps_its_status_and_output(stethos):
    result = stethos("explain", "sh", "-c", "echo hello; exit 3", status=3)
    assert result.stdout.startswith("hello\nsh took ") and "too brief" in result.stdout


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "nothing to explain"),
        (["--threads", "--critical-path", "true"], "exclude each other"),
        (["--off-cpu", "true"], "records with --wall"),
        (["-C", "0", "true"], "Give a command"),
        (["-i", "missing.data"], "cannot open"),
        (["--", "no-such-program"], "no-such-program"),
        (["-o", "nowhere/out", "true"], "nowhere/out"),
    ],
)
def test_mistakes(stethos, words, message):
    assert message in stethos("explain", *words, status=FAILURE).stderr


def test_a_recording_of_something_else(stethos):
    stethos("record", "-e", "page-faults", "-c", 1, "true")
    assert "no samples of time" in stethos("explain", status=FAILURE).stderr
    stethos("record", "--wall", "true")
    refusal = stethos("explain", "-i", "perf.data", "-t", 1, status=FAILURE)
    assert "--tasks" in refusal.stderr
