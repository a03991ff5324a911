"""stat, on processes that the tests start. Whole CPUs and real counters are in guest/."""

import os
import re
import signal
import statistics
from pathlib import Path

import pytest

from support.counting import CALLER, GETPPID, attrs, counts, rows, values
from support.layout import unsealed
from support.machines import AMD, HYBRID, INTEL, sysfs
from support.marks import needs_root
from support.running import wait_for

pytestmark = needs_root

DD = ["dd", "if=/dev/zero", "of=/dev/null", "status=none"]

# Starts argv[1] threads, argv[2] microseconds apart, until a file `go` appears. Each then makes a
# hundred calls. Prints how many threads there were.
SPAWNER = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void *work(void *unused) {
    while (access("go", F_OK)) usleep(50000);
    for (int i = 0; i < 100; i++) getppid();
    return NULL;
}
int main(int argc, char **argv) {
    static pthread_t threads[1000];
    int count = 0;
    for (; count < atoi(argv[1]) && access("go", F_OK); usleep(atoi(argv[2])))
        pthread_create(&threads[count++], NULL, work, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    printf("%d\n", count);
}"""


@pytest.fixture
def caller(build):
    return build(CALLER, name="caller")


@pytest.fixture
def fifos(tmp_path):
    for name in ("ctl", "ack"):
        os.mkfifo(tmp_path / name)
    return ["--control", "fifo:ctl,ack"]


def threads_of(process):
    return sorted(int(name) for name in os.listdir(f"/proc/{process.pid}/task"))


def count_once_attached(stethos, tmp_path, fifos, *options, **how):
    """Attaches, lets the threads go once it is counting, and waits for them to end."""
    stat = stethos.start("stat", *fifos, "-e", GETPPID, *options, **how)
    with open(tmp_path / "ctl", "w") as commands, open(tmp_path / "ack", "rb", 0) as acks:
        print("ping", file=commands, flush=True)
        assert acks.read(5) == b"ack\n\0"
    (tmp_path / "go").touch()
    return stat.finish()


def test_deterministic_counts_equal_perfs(stethos, perf):
    events = "syscalls:sys_enter_read,syscalls:sys_enter_write,raw_syscalls:sys_enter"
    words = ["stat", "-x,", "-e", events, *DD, "bs=1", "count=5000"]
    assert counts(stethos(*words)) == counts(perf(*words))
    assert values(stethos(*words))[1] == 5000


def test_one_tracepoint_under_three_filters_gives_three_counts(stethos):
    script = "; ".join(" ".join(DD) + size for size in (" bs=1 count=7", " bs=4K count=5"))
    script += "; " + " ".join(DD) + " bs=2M count=3"
    words = []
    for test in ("count < 1024", "count >= 1024 && count < 1048576", "count > 1048576"):
        words += ["-e", "syscalls:sys_enter_write", "--filter", test]
    assert values(stethos("stat", "-x,", *words, "sh", "-c", script)) == [7, 5, 3]


def test_the_default_layout(stethos):
    lines = stethos("stat", "true").stderr.splitlines()
    assert lines[:3] == ["", " Performance counter stats for 'true':", ""]
    assert re.fullmatch(r"[ \d.]{18} msec task-clock {23}# [ \d.]{8} CPUs utilized {13}", lines[3])
    assert re.fullmatch(r"[ \d]{18}      page-faults {22}# [ \d.]{8} [KM]?/sec +", lines[6])
    times = [re.fullmatch(r" +\d+\.\d{9} seconds (.*)", line) for line in lines]
    assert [match[1] for match in times if match] == ["time elapsed", "user", "sys"]


@pytest.mark.parametrize("detail", [[], ["-d"], ["-dd"], ["-ddd"]])
def test_the_default_events_are_perfs(stethos, perf, tmp_path, detail):
    env = sysfs(tmp_path, AMD)
    ours, theirs = (
        [name for name, _ in counts(program("stat", "-x,", *detail, "true", env=env))]
        for program in (stethos, perf)
    )
    assert ours == theirs


@pytest.mark.parametrize("options", [[], ["-r2"], ["-I", "1000"], ["-I", "1000", "--summary"]])
def test_machine_formats_have_perfs_fields(stethos, perf, options):
    def shape(program, form):
        result = program("stat", form, *options, "-e", "task-clock,faults", "sleep", 0.03)
        if form == "-j":
            return [{key: type(value) for key, value in row.items()} for row in rows(result)[:2]]
        return re.sub(r"\d+", "0", re.sub(r"[ KM]", "", result.stderr))

    assert shape(stethos, "-x;") == shape(perf, "-x;")
    ours, theirs = shape(stethos, "-j"), shape(perf, "-j")
    assert [list(row) for row in ours] == [list(row) for row in theirs]


def test_derived_figures_follow_from_the_counts(stethos):
    events = "task-clock,faults,duration_time"
    clock, faults, duration = rows(stethos("stat", "-j", "-e", events, *DD, "count=20000"))
    milliseconds = float(clock["counter-value"])
    utilised = milliseconds * 1e6 / float(duration["counter-value"])
    assert float(clock["metric-value"]) == pytest.approx(utilised, rel=1e-3)
    rate = float(faults["metric-value"]) * {"/sec": 1, "K/sec": 1e3}[faults["metric-unit"]]
    assert rate == pytest.approx(float(faults["counter-value"]) / milliseconds * 1e3, rel=1e-3)


def test_tool_events_tell_the_time(stethos, caller):
    events = "duration_time,user_time,system_time,task-clock"
    script = f"sleep 0.2; {caller} 1000000"
    duration, user, system, clock = values(stethos("stat", "-x,", "-e", events, "sh", "-c", script))
    assert duration > 0.2e9 + clock * 1e6 * 0.9
    assert user + system == pytest.approx(clock * 1e6, rel=0.3)


def test_not_supported_and_not_counted_are_told_apart(stethos, run, tmp_path):
    sleeper = run.start("sleep", 30)
    wait_for(lambda: "nanosleep" in Path(f"/proc/{sleeper.pid}/wchan").read_text())
    words = ["-x,", "-e", "{ibs_op//,cs}", "-p", sleeper.pid, "--", "sleep", 0.05]
    result = stethos("stat", *words, env=sysfs(tmp_path, AMD))
    assert values(result) == ["<not supported>", "<not counted>"]


def test_children_are_counted_unless_left_out(stethos, caller):
    def calls(*options):
        script = f"{caller} 300; {caller} 400; true"
        return values(stethos("stat", "-x,", *options, "-e", GETPPID, "sh", "-c", script))[0]

    assert calls() - calls("--no-inherit") == 700


def test_repeats_give_the_mean_and_its_error(stethos, caller, tmp_path):
    (tmp_path / "n").write_text("0")
    step = "echo $(($(cat n) + 100)) >n"
    words = ["-e", GETPPID, "--filter", 'comm == "caller"', "sh", "-c", f"{caller} $(cat n)"]
    (row,) = rows(stethos("stat", "-j", "-r4", "--pre", step, *words))
    assert float(row["counter-value"]) == 250
    error = statistics.stdev([100, 200, 300, 400]) / 2
    assert row["variance"] == pytest.approx(100 * error / 250, abs=0.01)
    text = stethos("stat", "-r3", "--table", "--post", step, *words).stderr
    assert "(3 runs)" in text and "( +- 11.55% )" in text and len(re.findall(r"\) #+", text)) == 3


def test_intervals_add_up_to_the_summary(stethos, caller):
    script = f"{caller} 500; sleep 0.12; {caller} 600; sleep 0.12; {caller} 700"
    words = ["-e", GETPPID, "--filter", 'comm == "caller"', "sh", "-c", script]
    *intervals, total = rows(stethos("stat", "-j", "-I", 50, "--summary", *words))
    seen = [float(row["counter-value"]) for row in intervals if "<" not in row["counter-value"]]
    assert len(intervals) >= 3 and sum(seen) == float(total["counter-value"]) == 1800
    times = [row["interval"] for row in intervals]
    assert times == sorted(times) and times[0] >= 0.05 and "interval" not in total


@pytest.mark.parametrize("limit", [["--timeout", 100], ["-I", 50, "--interval-count", 2]])
def test_a_limit_ends_the_command(stethos, limit):
    result = stethos("stat", *limit, "-e", "cs", "sh", "-c", "echo $$; exec sleep 600", timeout=20)
    assert not Path(f"/proc/{result.stdout.strip()}").exists()


def test_a_delay_leaves_out_the_start(stethos, caller):
    script = f"{caller} 500; sleep 1; {caller} 70"
    words = ["-e", GETPPID, "--filter", 'comm == "caller"', "sh", "-c", script]
    assert values(stethos("stat", "-x,", "-D", 600, *words)) == [70]
    words[-1] = f"sleep 0.3; {caller} 500; sleep 1; {caller} 70"
    assert values(stethos("stat", "-x,", "-D", "1-1000", *words)) == [500]


def test_control_measures_one_phase(stethos, perf, caller, fifos):
    phases = [1000, "enable", 30, "disable", 1000, "ping", "enable", 12, "disable", 1000]
    words = ["stat", "-x,", "-D", -1, *fifos, "-e", GETPPID, caller, *phases]
    assert values(stethos(*words)) == values(perf(*words)) == [42]


def test_control_switches_one_event_and_stops(stethos, caller, fifos):
    events = f"{GETPPID}/name=a/,{GETPPID}/name=b/"
    script = f"{caller} 5 'disable b' 7 nonsense; echo stop >ctl; exec sleep 600"
    result = stethos("stat", "-x,", *fifos, "-e", events, "sh", "-c", script, timeout=20)
    (_, a), (_, b) = counts(result)
    assert a - b == 7 and "'nonsense' is not" in result.stderr


def test_threads_that_start_while_attaching_are_counted_once(stethos, run, build, tmp_path, fifos):
    spawner = run.start(build(SPAWNER, "-pthread"), 400, 4000)
    wait_for(lambda: len(threads_of(spawner)) > 10)
    result = count_once_attached(stethos, tmp_path, fifos, "-x,", "-p", spawner.pid)
    expected = 100 * int(spawner.finish().stdout)
    if "may be missed" in result.stderr:
        assert 0.9 * expected < values(result)[0] <= expected
    else:
        assert values(result) == [expected]


def test_the_open_file_limit_is_raised(stethos, run, build, tmp_path, fifos):
    spawner = run.start(build(SPAWNER, "-pthread"), 100, 0)
    wait_for(lambda: len(threads_of(spawner)) == 101)
    few = {"under": ["prlimit", "--nofile=40:4096"]}
    result = count_once_attached(stethos, tmp_path, fifos, "-x,", "-p", spawner.pid, **few)
    assert values(result) == [10000]
    assert stethos("stat", "-r2", "sh", "-c", "ulimit -n", **few).stdout == "40\n40\n"


def test_each_thread_has_its_row_and_its_name_stays_text(stethos, run, build, tmp_path, fifos):
    (tmp_path / "a\x1b b").symlink_to(build(SPAWNER, "-pthread"))
    spawner = run.start("./a\x1b b", 3, 0)
    wait_for(lambda: len(threads_of(spawner)) == 4)
    chosen = threads_of(spawner)[1:3]
    tids = ",".join(map(str, chosen))
    result = count_once_attached(stethos, tmp_path, fifos, "--per-thread", "-t", tids)
    assert re.findall(r"a\\x1b b-(\d+) +(\d+)", result.stderr) == [(str(t), "100") for t in chosen]
    assert f"thread id '{tids}'" in result.stderr


def test_ctrl_c_prints_the_counts_and_leaves_the_target_running(stethos, run):
    sleeper = run.start("sleep", 600)
    stat = stethos.start("stat", "-d", "-I", 10, "--summary", "-p", sleeper.pid)
    wait_for(lambda: b"task-clock" in stat.so_far("stderr"))
    stat.send_signal(signal.SIGINT)
    assert f"process id '{sleeper.pid}'" in stat.finish().stderr and sleeper.poll() is None


def test_the_commands_status_is_passed_on(stethos, tmp_path):
    stethos("stat", "sh", "-c", "exit 7", status=7)
    assert "Killed" in stethos("stat", "sh", "-c", "kill -9 $$", status=137).stderr
    result = stethos("stat", "no-such-command", status=127)
    assert "command not found" in result.stderr and "counter stats" not in result.stderr
    (tmp_path / "text").touch()
    assert "chmod +x" in stethos("stat", "./text", status=126).stderr


def test_ctrl_c_ends_endless_repeats_without_the_spoilt_run(stethos, caller):
    script = (
        f"{caller} 10; echo >>runs; [ $(wc -l <runs) != 4 ] || {{ {caller} 500; kill -INT 0; }}"
    )
    words = ["-e", GETPPID, "--filter", 'comm == "caller"', "sh", "-c", script]
    result = stethos("stat", "-r0", *words, status=128 + signal.SIGINT)
    assert "(3 runs)" in result.stderr and re.search(f" 10 +{GETPPID}", result.stderr)


def test_the_command_inherits_nothing_of_ours(stethos, run, fifos):
    probe = ["sh", "-c", "ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status"]
    measured = stethos("stat", "-r2", *fifos, "-o", "out", "-e", GETPPID, *probe)
    assert measured.stdout == run(*probe).stdout * 2


def test_output_goes_to_a_file(stethos, tmp_path):
    out = tmp_path / "out"
    for options, expected in ([[], 1], [["--append"], 2], [[], 1]):
        assert stethos("stat", "-o", out, *options, "-e", "cs", "true").stderr == ""
        assert out.read_text().count("# started on") == out.read_text().count(" cs ") == expected
    before = out.read_text()
    stethos("stat", "-o", out, "no-such-command", status=127)
    assert out.read_text() == before and os.listdir(tmp_path) == ["out"]
    assert "counter stats" in stethos("stat", "--log-fd", 1, "true").stdout
    assert "No space" in stethos("stat", "-o", "/dev/full", "true", status=1).stderr


def test_big_numbers_are_grouped_on_request(stethos, caller):
    assert " 12,345 " in stethos("stat", "-B", "-e", GETPPID, caller, 12345).stderr


def test_compare_interleaves_and_gives_each_ratio(stethos, caller, tmp_path):
    commands = [f"echo A >>order; {caller} 1000", f"echo B >>order; {caller} 3000"]
    events = ["-e", GETPPID, "--filter", 'comm == "caller"', "-e", "faults"]
    calls, faults, elapsed = rows(stethos("stat", "-j", "-r6", *events, "--compare", *commands))
    assert (tmp_path / "order").read_text().split() == list("ABBA" * 3)
    assert (calls["ratio-low"], calls["ratio"], calls["ratio-high"]) == (3, 3, 3)
    assert faults["ratio-low"] <= faults["ratio"] <= faults["ratio-high"]
    assert faults["ratio"] == pytest.approx(1, abs=0.1) and elapsed["event"] == "elapsed"

    text = stethos("stat", "-r2", "-e", GETPPID, "--compare", f"{caller} 200", f"{caller} 150")
    assert re.search(r"200 +150 .* 0\.750  0\.750 to 0\.750 +25\.0% less", text.stderr)
    assert "'false' failed" in stethos("stat", "--compare", "true", "false", status=1).stderr


def test_a_metric_is_worked_out_from_its_events(stethos):
    result = stethos("stat", "-j", "-M", "faults_per_second", "-e", "duration_time", "true")
    duration, faults = rows(result)
    rate = float(faults["counter-value"]) * 1e9 / float(duration["counter-value"])
    assert faults["metric-unit"] == "faults_per_second"
    assert float(faults["metric-value"]) == pytest.approx(rate)
    heading, figures = stethos("stat", "-x,", "-M", "system", "--metric-only", "true").stderr.split(
        "\n"
    )[:2]
    assert heading.startswith("CPUs_utilized,") and len(figures.split(",")) == 4


@pytest.mark.parametrize("machine", [INTEL, HYBRID])
def test_topdown_asks_for_slots_first(stethos, tmp_path, machine):
    result = stethos("stat", "-vv", "--topdown", "true", env=sysfs(tmp_path, machine))
    on_big_cores = [attr["config"] for attr in attrs(result) if attr["type"] == 4]
    assert on_big_cores == [0x400, 0x8000, 0x8100, 0x8200, 0x8300]
    assert "% tma_backend_bound" in result.stderr


@pytest.mark.parametrize("options", [[], ["-I", 60000]])
def test_recordings_open_in_either_program(stethos, perf, caller, options):
    def lines(result):
        found = re.findall(r"([\d.]+) (?:msec)? +(task-clock|faults|syscalls\S+)", result.stderr)
        assert len(found) == 3
        return found

    # perf cannot read its own file if that has a tracepoint.
    for recorder, readers in ((stethos, [stethos, perf]), (perf, [stethos])):
        words = ["-o", "data", *options, "-e", f"task-clock,faults,{GETPPID}", caller, 321000]
        shown = lines(recorder("stat", "record", *words))
        assert shown[2][0] == "321000"
        for reader in readers:
            assert lines(reader("stat", "report", "-i", "data")) == shown


def test_a_recording_goes_down_a_pipe_and_keeps_the_old_file(stethos, caller):
    piped = stethos("stat", "record", "-o", "-", "-e", GETPPID, caller, 55).data
    assert values(stethos("stat", "report", "-x,", input=piped)) == [55]
    for calls in (1, 2):
        stethos("stat", "rec", "-e", GETPPID, caller, calls)
    stethos("stat", "record", "no-such-command", status=127)
    assert values(stethos("stat", "report", "-x,")) == [2]
    assert values(stethos("stat", "report", "-x,", "-i", "perf.data.old")) == [1]
    assert "not kept by cpu" in stethos("stat", "report", "-A", status=1).stderr
    assert "'stethos stat report' shows them" in stethos("report").stderr


def test_a_recording_goes_down_a_pipe_that_is_named(stethos, run, caller):
    run("mkfifo", "fifo")
    reader = run.start("cat", "fifo")
    stethos("stat", "record", "-o", "fifo", "-e", GETPPID, caller, 55)
    piped = reader.finish().data
    assert values(stethos("stat", "report", "-x,", input=piped)) == [55]


@pytest.mark.parametrize("words", ["-F event", "--per-event-dump"])
def test_script_says_when_its_options_leave_counts_out(stethos, words):
    stethos("stat", "record", "-e", "page-faults", "true")
    result = stethos("script", *words.split())
    assert not result.stdout and "counts are not printed" in result.stderr


def test_a_damaged_recording_is_no_crash(stethos, tmp_path):
    stethos("stat", "record", "-e", "task-clock,cycles", "true")
    whole = unsealed((tmp_path / "perf.data").read_bytes())
    for at in range(0, len(whole), 37):
        for damaged in (whole[:at], whole[:at] + b"\xff" * 4 + whole[at + 4 :]):
            (tmp_path / "damaged").write_bytes(damaged)
            assert stethos("stat", "report", "-i", "damaged", status=None).returncode in (0, 1)


@pytest.mark.parametrize(
    "options, words",
    [
        ("-C 0-x", "'0-x' is not a list of CPUs"),
        ("-C 0,60000", "CPU 60000 does not exist"),
        ("-G no/such", "cgroup"),
        ("-p 4194305", "no process 4194305"),
        ("-t 12,bash", "thread"),
        ("-u no-such-user", "no user 'no-such-user'"),
        ("-M ipx", "'IPC'"),
        ("-e cs/call-graph=dwarf/", "'call-graph' is for sampling"),
        ("-e mem:0x1001:w", "multiple of the length"),
        ("-A", "need whole CPUs"),
        ("--per-thread", "-p, -t"),
        ("-I 0", "milliseconds"),
        ("-r -2", "number of runs"),
        ("-D soon", "'soon' is not a delay"),
        ("--control fifo:none", "mkfifo none"),
        ("--control fd:77", "not an open descriptor"),
        ("-x, -j", "-x cannot be combined with -j"),
        ("--interval-count 2", "needs -I"),
        ("--pre false", "--pre command failed"),
        ("--td-level 2", "--td-level needs --topdown"),
        ("--iostat", "--iostat is not supported"),
        ("-o no/such/file", "cannot write"),
        ("-r1 --compare", "-r 2 or more"),
        ("record -r3", "keeps one run"),
    ],
)
def test_bad_input_is_refused_before_the_command_runs(stethos, tmp_path, options, words):
    result = stethos("stat", *options.split(), "touch", "ran", status=None)
    assert result.returncode in (1, 129) and words in result.stderr
    assert not (tmp_path / "ran").exists()


def test_topdown_is_refused_where_the_pmu_lacks_it(stethos, tmp_path):
    result = stethos("stat", "--topdown", "true", env=sysfs(tmp_path, AMD), status=1)
    assert "does not offer the top-down events" in result.stderr
