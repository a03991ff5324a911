"""record: what it samples, how it ends, and what becomes of the file."""

import os
import re
import signal
import subprocess
import time

import pytest

from support.counting import CALLER, GETPPID
from support.marks import needs_root
from support.profiles import (
    THREADS,
    folded,
    names,
    quality,
    report,
    sample_count,
    samples,
    script_lines,
    self_shares,
    share,
    table,
)
from support.running import FAILURE, wait_for

pytestmark = pytest.mark.sampled

FOREVER = 10**8


@pytest.fixture
def split(build):
    return build("known_split.c", "-O2", "-g", "-fomit-frame-pointer")


def has_samples(stethos, count, path="perf.data"):
    return lambda: sample_count(stethos("report", "--stats", "-i", path, status=None)) >= count


def test_known_shares_and_whole_stacks(stethos, split):
    said = stethos("record", "-g", split, 600).stderr
    assert re.search(
        r"[\d,]+ samples at [\d,]+ Hz; .*lost, .*throttled, .*truncated, .*unnamed", said
    )
    stacks = folded(stethos("collapse").stdout)
    for function, truth in {"sixty": 60, "thirty": 30, "ten": 10}.items():
        assert share(stacks, function) == pytest.approx(truth, abs=2)
    assert share(stacks, "main") >= 99.5


@pytest.mark.parametrize(
    "how", ["-g", "-g dwarf", "--call-graph dwarf", "--call-graph=dwarf,16384"]
)
def test_every_spelling_unwinds(stethos, split, how):
    stethos("record", *how.split(), "--", split, 20, 5, 1000)
    inside = [names(each) for each in samples(stethos) if "work" in names(each)]
    assert inside and all(each.count("descend") == 5 and each[-1] == "_start" for each in inside)


def test_frame_pointers_are_followed_on_request(stethos, build):
    stethos("record", "--call-graph", "fp", build("known_split.c", "-O0"), 100, 3)
    assert share(folded(stethos("collapse").stdout), "main") > 90


def test_56_kb_of_stack_is_whole_without_privileges(unprivileged, split):
    unprivileged("record", "-g", split, 50, 56, 1000)
    inside = [names(each) for each in samples(unprivileged) if "work" in names(each)]
    assert inside and all(each[-1] == "_start" for each in inside)


def test_cut_stacks_are_labelled(stethos, split):
    said = stethos("record", "--call-graph", "dwarf,1024", split, 50, 20, 1000).stderr
    assert re.search(r"\d\d\.\d% truncated", said) and "\n  Truncated: stacks outgrew" in said
    assert share(folded(stethos("collapse").stdout), "[truncated]") > 90


@pytest.mark.parametrize("options", [[], ["--no-compress"], ["-z"]])
def test_perf_reads_the_same_samples_and_stacks(stethos, perf, split, options):
    stethos("record", "-g", "--all-user", *options, split, 30, 4)
    fields = ["script", "--no-inline", "-F", "comm,tid,time,period,ip,sym"]
    ours, theirs = (
        [line if "known_split" in line or "descend" in line else line[:3] for line in lines]
        for lines in (script_lines(stethos(*fields)), script_lines(perf(*fields)))
    )
    assert sum("descend" in line for line in ours) > 300 and ours == theirs


def test_compression_is_the_default(stethos, split):
    stethos("record", split, 20)
    assert "COMPRESSED" in stethos("report", "--stats").stdout
    stethos("record", "--no-compress", split, 20)
    assert "COMPRESSED" not in stethos("report", "--stats").stdout


def test_a_pipe_is_read_by_both_tools(stethos, perf, split):
    script = f"echo chatter; {split} 30"
    piped = stethos("record", "-g", "-o", "-", "sh", "-c", script)
    assert "chatter" in piped.stderr and not (stethos.directory / "perf.data").exists()
    ours = stethos("script", "-i", "-", "-GF", "tid,time", input=piped.data)
    assert table(ours) == table(perf("script", "-i", "-", "-GF", "tid,time", input=piped.data))
    assert share(folded(stethos("collapse", input=piped.data).stdout), "sixty") > 40


def test_redirected_output_stays_the_commands(stethos):
    assert stethos("record", "echo", "hello", stdout=subprocess.PIPE).stdout == "hello\n"
    assert (stethos.directory / "perf.data").stat().st_mode & 0o777 == 0o600


def test_threads_forks_and_execs_are_followed(stethos, build, split):
    threads = build(THREADS, name="threads")
    script = f"{threads} 60=one 60=two & {split} 20; wait"
    stethos("record", "sh", "-c", script)
    assert {"one", "two", "known_split"} <= set(self_shares(stethos, "comm"))
    stethos("record", "--no-inherit", "-e", "page-faults", "-c", 1, "sh", "-c", script)
    assert set(self_shares(stethos, "comm")) == {"sh"}


def test_attaching_to_a_process_or_one_thread(stethos, run, build):
    target = run.start(build(THREADS, name="threads"), f"{FOREVER}=one", f"{FOREVER}=two")

    def threads():
        tasks = os.listdir(f"/proc/{target.pid}/task")
        return {open(f"/proc/{tid}/comm").read().strip(): tid for tid in tasks}

    wait_for(lambda: {"one", "two"} <= set(threads()))
    stethos("record", "-g", "-p", target.pid, "--", "sleep", 0.3)
    stacks = folded(stethos("collapse").stdout)
    assert {stack[0] for stack in stacks} == {"one", "two"} and share(stacks, "spin") > 99
    stethos("record", "-t", threads()["two"], "--", "sleep", 0.3)
    assert set(self_shares(stethos, "comm")) == {"two"}
    assert target.poll() is None


def test_recording_ends_with_its_target(stethos, run, split):
    target = run.start(split, FOREVER)
    recorder = stethos.start("record", "-p", target.pid)
    wait_for(has_samples(stethos, 1))
    target.end()
    recorder.finish()
    assert not quality(stethos)["cut_short"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_cleanly(stethos, perf, split, number):
    recorder = stethos.start("record", "-g", split, FOREVER)
    wait_for(has_samples(stethos, 1))
    recorder.send_signal(number)
    recorder.finish()
    with pytest.raises(ProcessLookupError):
        os.killpg(recorder.pid, 0)  # the workload is gone too
    found = quality(stethos)
    assert not found["cut_short"] and found["samples"] == sample_count(perf("report", "--stats"))


def test_the_exit_status_is_the_workloads(stethos):
    stethos("record", "sh", "-c", "exit 7", status=7)
    stethos("record", "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)


def test_after_sigkill_all_but_the_last_second_is_there_and_named(stethos, split, tmp_path):
    (program := tmp_path / "doomed").write_bytes(split.read_bytes())
    program.chmod(0o755)
    recorder = stethos.start("record", "-g", program, FOREVER)
    wait_for(has_samples(stethos, 1000))
    killed_at = time.monotonic_ns()
    recorder.end()
    program.unlink()
    assert "cut short" in stethos("report").stderr
    assert killed_at - samples(stethos)[-1]["time"] < 1e9
    assert share(folded(stethos("collapse").stdout), "sixty") > 50


def test_the_previous_file_is_kept(stethos, tmp_path):
    stethos("record", "true")
    first = (tmp_path / "perf.data").read_bytes()
    stethos("record", "true")
    assert (tmp_path / "perf.data.old").read_bytes() == first


@pytest.mark.parametrize(
    "words, said",
    [
        (["no-such-program"], "no-such-program"),
        (["-e", "cpu-clok", "true"], "cpu-clock"),
        (["-p", "4194303"], "4194303"),
        (["-C", "9999", "true"], "9999"),
        (["-F", "99", "-c", "5", "true"], "exclude each other"),
        (["--call-graph", "dwraf", "true"], "dwraf"),
        (["--call-grpah", "fp", "true"], "--call-graph"),
        (["--kcore", "true"], "--kcore"),
        (["/dev/null"], "/dev/null"),
    ],
)
def test_a_failed_start_says_why_and_costs_nothing(stethos, tmp_path, words, said):
    (tmp_path / "perf.data").write_text("precious")
    assert said in stethos("record", *words, status=FAILURE).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"perf.data": "precious"}


def test_a_refused_permission_names_the_remedy(unprivileged):
    said = unprivileged("record", "-p", 1, "--", "true", status=1).stderr
    assert "root" in said or "sudo" in said
    assert "/perf.data" in unprivileged("record", "-o", "/perf.data", "true", status=1).stderr


def test_a_planted_link_is_not_written_through(stethos, tmp_path):
    (tmp_path / "victim").write_text("precious")
    (tmp_path / "perf.data").symlink_to("victim")
    stethos("record", "true", status=None)
    assert (tmp_path / "victim").read_text() == "precious"


def test_a_file_that_cannot_grow_keeps_what_it_has(stethos, split):
    limit = ["prlimit", "--fsize=300000"]
    said = stethos("record", "-g", "--no-compress", split, FOREVER, under=limit, status=1).stderr
    assert "perf.data" in said and "can be read" in said
    found = quality(stethos)
    assert found["cut_short"] and found["samples"] > 1000 and found["unnamed_percent"] < 1


def test_losses_are_stated_everywhere(stethos, split):
    # The recorder is stopped for a while, so the ring overflows on any machine.
    script = f"kill -STOP $PPID; {split} 100; kill -CONT $PPID; {split} 10"
    said = stethos("record", "-g", "-m", 4, "-F", 20000, "sh", "-c", script).stderr
    lost = re.search(r"at [\d,]+ Hz; [\d.]+% lost", said)[0]
    assert "larger -m" in said and quality(stethos)["lost_percent"] > 30
    assert lost in stethos("report").stdout
    for view in ("script", "collapse"):
        assert lost in stethos(view).stderr
    assert lost in stethos("flame", "-o", "-").stdout


def test_buffers_shrink_to_what_may_be_locked(unprivileged, split):
    first = unprivileged.start("record", "-g", "-o", "first", split, FOREVER)
    wait_for(has_samples(unprivileged, 1, "first"))
    second = unprivileged(
        "record", "-g", split, 30, under=["prlimit", "--memlock=65536"], status=None
    )
    first.send_signal(signal.SIGINT)
    first.finish()
    assert second.returncode == 0 and "buffers shrank" in second.stderr
    assert "sixty" in self_shares(unprivileged, "symbol")


def test_events_stay_apart_and_weights_are_periods(stethos, split):
    stethos("record", "-g", "-e", "page-faults,cpu-clock", "-F", 999, split, 100)
    faults, clock = report(stethos)["events"]
    assert (faults["event"], clock["event"], clock["unit"]) == ("page-faults", "cpu-clock", "ns")
    first = stethos("collapse")
    assert folded(first.stdout).total() == faults["period"] and "cpu-clock" in first.stderr
    assert folded(stethos("collapse", "-e", "cpu-clock").stdout).total() == clock["period"]


def test_a_fixed_period_takes_every_nth_event(stethos, build):
    toucher = build(
        "char a[1000][4096]; int main() { for (int i = 0; i < 1000; i++) a[i][0] = 1; }"
    )
    stethos("record", "-d", "-e", "page-faults", "-c", 1, "--all-user", toucher)
    touched = [int(each["addr"], 16) for each in samples(stethos) if each["symbol"] == "main"]
    assert len(touched) in (999, 1000) and {b - a for a, b in zip(touched, touched[1:])} == {4096}


def test_a_leader_samples_for_its_group(stethos, perf, split):
    stethos("record", "-e", "{cpu-clock,page-faults}:S", "--no-inherit", split, 30)
    fields = ["script", "-F", "event,period,time"]
    assert table(stethos(*fields)) == table(perf(*fields))


def test_the_clock_can_be_chosen(stethos, split):
    stethos("record", "-k", "monotonic_raw", split, 5)
    assert 0 < time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) - samples(stethos)[0]["time"] < 6e10
    assert "clockid: 4" in stethos("evlist", "-v").stdout


def test_switches_are_recorded(stethos, perf):
    stethos("record", "--switch-events", "sleep", 0.02)
    shown = ["script", "--show-switch-events", "-F", "tid,time"]
    ours = table(stethos(*shown))
    assert any("PERF_RECORD_SWITCH OUT" in line for line in ours) and ours == table(perf(*shown))


def test_a_delay_leaves_out_the_start(stethos, split):
    stethos("record", "-D", 500, "sh", "-c", f"{split} 2; sleep 0.7; cp {split} late; ./late 20")
    names = {each["comm"] for each in samples(stethos)}
    assert "late" in names and "known_split" not in names


@needs_root
def test_control_picks_one_phase(stethos, build, tmp_path):
    os.mkfifo(tmp_path / "ctl"), os.mkfifo(tmp_path / "ack")
    phases = [build(CALLER, name="caller"), 5, "enable", 70, "disable", 900]
    stethos("record", "-e", GETPPID, "-D", -1, "--control", "fifo:ctl,ack", *phases)
    assert sum("getppid" in each["symbol"] for each in samples(stethos)) == 70


@needs_root
def test_the_flight_recorder_keeps_the_newest(stethos, build):
    caller = build(CALLER, name="caller")
    script = f"{caller} 100000; exec {caller} 1"
    stethos("record", "--overwrite", "-m", "1M", "-e", GETPPID, "sh", "-c", script)
    kept = samples(stethos)
    assert 1000 < len(kept) < 100000 and kept[-1]["pid"] != kept[-2]["pid"]
    assert {each["comm"] for each in kept} == {"caller"}


def test_switched_files_each_stand_alone(stethos, perf, split, tmp_path):
    recorder = stethos.start(
        "record", "-g", "--switch-output", "--switch-max-files", 2, split, FOREVER
    )
    for written in range(1, 4):
        wait_for(has_samples(stethos, 20))
        recorder.send_signal(signal.SIGUSR2)
        wait_for(lambda: recorder.so_far("stderr").count(b"wrote") == written)
    wait_for(has_samples(stethos, 20))
    recorder.send_signal(signal.SIGINT)
    recorder.finish()
    files = sorted(tmp_path.iterdir())
    assert [bool(re.fullmatch(r"perf\.data\.\d{16}", path.name)) for path in files] == [True] * 2
    for path in files:
        assert share(folded(stethos("collapse", path).stdout), "main") > 99
        assert (
            "sixty" in perf("report", "--stdio", "--no-children", "-g", "none", "-i", path).stdout
        )


@needs_root
def test_tracepoints_have_fields_and_whole_stacks(stethos, perf, build):
    connect = r"""
    #include <netinet/in.h>
    __attribute__((noinline)) int serve(int fd) { return listen(fd, 1) + 1; }
    int main() {
        struct sockaddr_in here = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        return bind(fd, (void *)&here, sizeof here) || !serve(fd);
    }"""
    stethos(
        "record", "-e", "sock:inet_sock_set_state", "--call-graph", "dwarf", build(connect, "-O2")
    )
    first = samples(stethos)[0]
    assert names(first)[-1] == "_start" and "serve" in names(first)
    assert (first["fields"]["family"], first["fields"]["newstate"]) == (2, 10)
    fields = ["script", "-F", "trace:event,trace"]
    ours = table(stethos(*fields))
    assert "family=AF_INET protocol=IPPROTO_TCP" in ours[0] and ours == table(perf(*fields))
    by_field = ["report", "--stdio", "--no-children", "-g", "none", "--sort", "newstate"]
    assert sorted(table(stethos(*by_field))) == sorted(table(perf(*by_field)))


def test_a_small_buffer_says_all_that_it_costs(stethos):
    said = stethos("record", "-g", "-m", 4, "true").stderr
    assert "KB of stack in each sample" in said and "samples a second" in said
