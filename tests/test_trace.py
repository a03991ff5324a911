"""trace, against strace, perf and programs whose calls are known."""

import collections
import os
import platform
import pty
import re
import select
import shutil
import signal
import statistics
import subprocess
import sys

import pytest

from support import WORKLOADS
from support.layout import unsealed
from support.marks import needs_root
from support.running import FAILURE, wait_for
from support.tracing import FREESTANDING, assert_known_calls, bodies, objects

pytestmark = needs_root
PYTHON = [sys.executable, "-ISB"]
NARROW = pytest.param(
    ["-m32"], marks=pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds x86 code")
)


def flood(count):
    return ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={count}", "status=none"]


@pytest.fixture
def known(build):
    return build("known_calls.c", *FREESTANDING)


# ---- Decoding


@pytest.mark.parametrize("flags", [[], NARROW], ids=["64", "32"])
def test_known_calls_are_decoded(stethos, build, flags):
    program = build("known_calls.c", *FREESTANDING, *flags)
    text = stethos("trace", program).stderr
    assert_known_calls(text)
    assert "\x1b" not in text
    # Without BPF there are the same calls, and a warning.
    plain = stethos("trace", "--no-bpf", program).stderr
    assert "shown as addresses" in plain
    names = [[body.split("(")[0] for body in bodies(each)[1:]] for each in (text, plain)]
    assert names[0] == names[1]


def straces_calls(run, command):
    """For each thread, its calls as (name, path or None, result)."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    run(
        "strace", "-qq", "-ff", "-s4096", "-e", "signal=none", "-o", "theirs", *command, status=None
    )
    threads = []
    for path in run.directory.glob("theirs.*"):
        calls = re.findall(r"^(\w+)\((.*)\) += (?:-1 )?(\S+)", path.read_text(), re.M)
        paths = [re.match(r'(?:\w+, )?"([^"]*)"', arguments) for _, arguments, _ in calls]
        threads.append([(c[0], p and p[1], c[2]) for c, p in zip(calls, paths)])
    return threads


def our_calls(stethos, command):
    threads = collections.defaultdict(list)
    stethos("trace", "--json", "-o", "ours", *command, status=None)
    for call in objects((stethos.directory / "ours").read_text()):
        paths = [call["arguments"].get(key) for key in ("filename", "pathname", "path")]
        result = "?" if call["result"] is None else call.get("error", str(call["result"]))
        path = next((each for each in paths if each is not None), None)
        threads[call["tid"]].append((call["name"], path, result))
    return list(threads.values())


COMMANDS = {
    "ls": ["ls", "-l", "/usr/share/doc/coreutils", "/nothing"],
    "cp": ["cp", "/etc/passwd", "/dev/null"],
    "python": [*PYTHON, "-c", "import json, os; os.listdir('/usr')"],
}
VARYING = {"brk", "mmap", "mremap", "set_tid_address", "getpid", "gettid"}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_calls_paths_and_results_equal_straces(stethos, run, command):
    [theirs], [ours] = straces_calls(run, command), our_calls(stethos, command)
    assert [call[0] for call in ours] == [call[0] for call in theirs]
    assert sum(bool(call[1]) for call in ours) > 5
    for (name, path, result), (_, their_path, their_result) in zip(ours, theirs):
        assert path is None or path == their_path
        if name not in VARYING and not their_result.startswith("0x"):
            assert result == their_result, name


def test_a_threaded_server_equals_strace(stethos, run):
    def network(threads):
        wanted = ("bind", "connect", "sendmsg", "sendto", "recvfrom", "listen")
        calls = [[(n, r) for n, _, r in thread if n in wanted] for thread in threads]
        return sorted(calls)

    command = [*PYTHON, WORKLOADS / "loopback.py"]
    ours = network(our_calls(stethos, command))
    assert len(ours) == 5 and ours == network(straces_calls(run, command))


def test_sockets_show_their_ends(stethos):
    result = stethos("trace", "-e", "%net", *PYTHON, WORKLOADS / "loopback.py")
    port, text = int(result.stdout), result.stderr
    assert f"uservaddr: {{family: AF_INET, port: {port}, addr: 127.0.0.1}}" in text
    assert re.search(rf'<TCP:\[127.0.0.1:{port}->127.0.0.1:\d+\]>, buff: "HELLO 2"', text)
    assert 'msg_iov: [{iov_base: "hello ", iov_len: 6}, {iov_base: "1", iov_len: 1}]' in text


def test_descriptors_are_followed_through_dup_fork_exec_and_close(stethos, tmp_path):
    script = "exec 7>first; /bin/echo a >&7; exec 7>second; rm second; echo b >&7; echo c | cat"
    calls = objects(stethos("trace", "--json", "-e", "write", "sh", "-c", script).stdout)
    names = [call["arguments"]["fd"]["name"] for call in calls]
    assert names[:2] == [f"{tmp_path}/first", f"{tmp_path}/second (deleted)"]
    assert re.fullmatch(r"pipe:\[\d+\]", names[2])


def test_without_bpf_a_descriptor_has_its_name_or_none(stethos, tmp_path):
    script = "echo a >&2; for i in 1 2 3 4 5 6 7 8 9; do exec 7>$i; echo $i >&7; done; sleep .2"
    with open(tmp_path / "errors", "w") as errors:
        text = stethos("trace", "--no-bpf", "--json", "-ewrite", "sh", "-c", script, stderr=errors)
    first, *rest = [call["arguments"]["fd"].get("name") for call in objects(text.stdout)]
    assert first == f"{tmp_path}/errors" and len(rest) == 9
    assert all(name in (None, f"{tmp_path}/{i}") for i, name in enumerate(rest, 1))


def test_buffers_are_cut_and_say_so(stethos):
    command = ["-e", "write", "/bin/echo", "x" * 50]
    assert f'"{"x" * 32}"..., count: 51' in stethos("trace", *command).stderr
    [call] = objects(stethos("trace", "--json", "--string-limit=51", *command).stdout)
    assert call["arguments"]["buf"] == "x" * 50 + "\n" and "cut" not in call


def test_what_exceeds_a_limit_is_marked(stethos, tmp_path):
    deep = tmp_path.joinpath(*"d" * 60)
    deep.mkdir(parents=True)
    words = [deep, "x" * 5000, *range(70)]
    text = stethos("trace", "-e", "execve,openat", "cat", *words, status=1).stderr
    assert '", "60", ...], envp' in text
    assert f'filename: "{"x" * 4096}"..., flags' in text
    assert re.search(r"= \d+<\.\.\.(/d){48}>", text)


def test_a_thread_that_executes_keeps_its_call(stethos):
    code = (
        "import os, threading; threading.Thread(target=os.execv, args=['/bin/true', ['t']]).start()"
    )
    calls = objects(stethos("trace", "--json", "-e", "execve", *PYTHON, "-c", code).stdout)
    assert [(c["arguments"]["filename"], c["result"]) for c in calls[1:]] == [("/bin/true", 0)]


# ---- Choosing


def test_names_globs_classes_and_exclusions(stethos, known):
    def names(*options):
        return {
            call["name"] for call in objects(stethos("trace", "--json", *options, known).stdout)
        }

    assert names("-e", "write*", "--expr", "close") == {"write", "writev", "close"}
    assert names("-e", "%process") == {"execve", "exit_group"}
    assert names("-e", "%file,!execve,*stat*,*access*") == {"openat"}
    assert names("--no-bpf", "-e", "nanosleep") == {"nanosleep"}
    assert names("--failure", "-e", "!openat,*access*") == {"write", None}
    assert "nanosleep" in names("--duration", "9.5") and not names("--duration", "60000")


def test_events_interrupt_calls_in_time_order(stethos, known):
    text = stethos("trace", "-e", "nanosleep,sched:sched_switch", known).stderr
    lines = bodies(text)
    start = lines.index("nanosleep(rqtp: {tv_sec: 0, tv_nsec: 10000000}, rmtp: NULL) ...")
    assert lines[start + 1].startswith("sched:sched_switch(prev_comm=known_calls")
    assert "... [continued]: nanosleep()) = 0" in lines[start + 2 :]
    times = [float(line.split()[0]) for line in text.splitlines() if "[continued]" not in line]
    assert times == sorted(times)


def test_events_alone_with_a_filter(stethos, known):
    options = ["-e", "syscalls:sys_enter_write", "--filter", "count == 10"]
    [event] = objects(stethos("trace", "--json", *options, known).stdout, "event")
    assert event["name"] == "syscalls:sys_enter_write" and event["fields"]["count"] == 10
    assert re.fullmatch(
        r" +0.000 \d+ syscalls:.*\n", stethos("trace", "--no-comm", *options, known).stderr
    )


def test_faults_have_the_manuals_format(stethos, known):
    text = stethos("trace", "--no-syscalls", "-F", "all", known).stderr
    assert re.search(
        rf"\( 0.000 ms\): known_calls/\d+ m..fault \[.*\] => {known}@0x\w+ \(d\.\)", text
    )
    assert re.search(r"fault \[_start\+0x0\] => \S+@0x\w+ \(x\.\)", text) and "openat" not in text
    text = stethos("trace", "-v", "--pf=all", known).stderr
    assert f"[{known}@_start+0x0] => {known}@_start+0x0 (x.)" in text and "openat(" in text


def test_stacks_and_one_hint_for_a_stripped_binary(stethos, build):
    source = """#include <unistd.h>
        __attribute__((noinline)) void inner(void) { getppid(); getpid(); }
        int main(void) { inner(); inner(); return 0; }"""
    text = stethos("trace", "-e", "getppid", "--call-graph", "dwarf", build(source, "-O1")).stderr
    assert re.search(r"getppid \(.*libc.*\)\n +inner \(.*\)\n +main \(", text)
    text = stethos("trace", "-e", "getppid", "--max-stack", 3, build(source, "-O1", "-s")).stderr
    assert text.count("no symbols found in") == 1 and len(re.findall(r"^ {39}\S", text, re.M)) == 6
    assert not stethos("trace", "-e", "getppid", "--min-stack", 99, build(source, "-O1")).stderr


def test_children_and_max_events(stethos):
    command = ["-e", "execve", "sh", "-c", "/bin/true; /bin/true; exit 3"]
    assert len(bodies(stethos("trace", *command, status=3).stderr)) == 3
    assert len(bodies(stethos("trace", "--no-inherit", *command, status=3).stderr)) == 1
    assert len(bodies(stethos("trace", "--max-events", 2, *command, status=None).stderr)) == 2


@pytest.mark.parametrize("way", [[], ["--no-bpf"]], ids=["bpf", "tracepoints"])
def test_attaching_to_a_process(stethos, run, tmp_path, way):
    loop = "exec 7>log; while [ ! -e stop ]; do echo a >&7; sleep .02; done"
    target = run.start("sh", "-c", loop)
    wait_for((tmp_path / "log").exists)
    tracer = stethos.start("trace", *way, "-e", "write", "-o", "out", "-p", target.pid)
    wait_for(lambda: (tmp_path / "out").exists() and "/log>" in (tmp_path / "out").read_text())
    (tmp_path / "stop").touch()
    tracer.finish()
    assert set(re.findall(r"sh/(\d+) write", (tmp_path / "out").read_text())) == {str(target.pid)}


def test_a_pid_namespace_has_its_own_ids(stethos):
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    [call] = objects(stethos("trace", "--json", "-egetpid", "sh", "-c", ":", under=apart).stdout)
    assert call["pid"] == call["result"] < 10


# ---- Summaries


def table(text):
    return {r[0]: r[1:] for r in map(str.split, re.findall(r"^   \w+ +\d+ .*%.*", text, re.M))}


def test_the_summary_equals_perfs(stethos, perf):
    perf("trace", "record", "-m", "8M", "--", *flood(500))
    theirs = table(perf("trace", "-i", "perf.data", "-s").stderr)
    ours = table(stethos("trace", "-i", "perf.data", "-s").stderr)
    for name in ("read", "write", "openat", "mmap"):
        numbers = [[float(x.rstrip("%")) for x in each[name][:7]] for each in (ours, theirs)]
        assert numbers[0] == pytest.approx(numbers[1], abs=0.011), name
    for way in ([], ["--no-bpf"]):
        live = table(stethos("trace", "-s", *way, *flood(500)).stderr)
        assert ("execve" in live) == (not way)  # only BPF sees its entry, and so its duration
        assert live["write"][:2] == ["500", "0"] and live["openat"][:2] == ours["openat"][:2]


def test_percentiles_are_those_of_the_calls(stethos):
    text = stethos("trace", "--json", "-S", "--sched", "-e", "write", *flood(1000)).stdout
    durations = sorted(call["duration_ns"] for call in objects(text))
    [thread] = objects(text, "summary")
    [row] = thread["syscalls"]
    assert (row["calls"], row["total_ns"], row["max_ns"]) == (1000, sum(durations), durations[-1])
    assert (row["p50_ns"], row["p99_ns"]) == (durations[499], durations[989])
    error = statistics.stdev(durations) / 1000**0.5 / statistics.mean(durations)
    assert row["stddev_percent"] == pytest.approx(100 * error, abs=0.01)
    assert thread["runtime_ns"] > 0


def test_errors_and_names_are_counted(stethos, known):
    text = stethos("trace", "-S", "--errno-summary", "--tool_stats", "-e", "openat", known).stderr
    assert "\tEFAULT: 1\n" in text
    assert int(re.search(r"vfs_getname : (\d+)", text)[1]) == text.count(">\n") > 0


# ---- Files


def test_our_recordings_keep_strings_and_suit_perf(stethos, perf, known):
    stethos("trace", "record", "--pf=all", "--no-bpf-event", known)
    assert_known_calls(stethos("trace", "-i", "perf.data", "-e", "all").stderr)
    ours = stethos("trace", "-i", "perf.data", "-T").stderr
    theirs = perf("trace", "-i", "perf.data", "-T").stderr
    heads = [
        re.search(r"^(.*\d) +.*?nanosleep\(", text, re.M)[1].split() for text in (ours, theirs)
    ]
    assert heads[0] == heads[1] and "fault [_start+0x0]" in ours
    assert not stethos("trace", "-i", "perf.data", "-p", 1).stderr
    assert set(stethos("script", "-F", "period").stdout.split()) == {"1"}


def test_the_search_along_path_is_not_recorded(stethos, tmp_path):
    (tmp_path / "a" / "true").mkdir(parents=True)
    (tmp_path / "true").write_text("not executable")
    path = {"PATH": f"/nowhere:{tmp_path}/a::{os.environ['PATH']}"}
    stethos("trace", "record", "true", env=path)
    assert stethos("script").stdout.count("sys_enter: NR") == len(
        objects(stethos("trace", "--json", "-i", "perf.data").stdout)
    )
    (tmp_path / "true").write_text("exit 7")  # now found, as a script without a first line
    (tmp_path / "true").chmod(0o755)
    stethos("trace", "true", env=path, status=7)


@pytest.mark.parametrize("writer, reader", [("trace", "trace"), ("stat", "stat report")])
def test_the_output_never_replaces_the_recording(stethos, tmp_path, writer, reader):
    stethos(writer, "record", "true")
    said = stethos(*reader.split(), "-i", "perf.data", "-o", "./perf.data", status=1).stderr
    assert "would replace the recording" in said
    assert (tmp_path / "perf.data").read_bytes().startswith(b"PERFILE2")


def test_a_recording_comes_through_a_pipe(stethos, known):
    recording = stethos("trace", "record", "-o", "-", known).data
    assert_known_calls(stethos("trace", "-i", "-", input=recording).stderr)


def test_a_recording_that_lacks_what_is_asked(stethos):
    stethos("record", "-e", "sched:sched_process_exec", "true")
    assert "trace record" in stethos("trace", "-i", "perf.data", status=1).stderr
    assert "filename=" in stethos("trace", "-i", "perf.data", "--no-syscalls").stderr
    assert "has no block:*" in stethos("trace", "-i", "perf.data", "-e", "block:*", status=1).stderr


def test_damaged_recordings_cause_no_crash(stethos, tmp_path):
    stethos(
        "trace",
        "record",
        "--no-compress",
        "-e",
        "%net,%process",
        *PYTHON,
        WORKLOADS / "loopback.py",
    )
    whole = unsealed((tmp_path / "perf.data").read_bytes())
    clips = [match.end() for match in re.finditer(b"clip", whole)]
    assert len(clips) > 50
    for seed in range(12):
        data = bytearray(whole)
        for number, start in enumerate(clips):
            data[start + (number * 7 + seed * 13) % 24] = (seed * 37 + number * 101) % 256
        (tmp_path / "bad.data").write_bytes(data)
        stethos("trace", "-i", "bad.data", "--json" if seed % 2 else "-S", status=None)


# ---- Losses, terminals and pipes


def test_losses_are_marked_and_totalled(stethos):
    script = f"kill -STOP $PPID; {' '.join(flood(5000))}; kill -CONT $PPID; sleep .3; echo end"
    text = stethos("trace", "-m", 16, "-e", "write", "sh", "-c", script).stderr
    total = int(re.search(r"^LOST (\d+) events in all!$", text, re.M)[1])
    shown = text.count("write(fd: 1</dev/null>")
    assert 0 < shown < 5000 and 2 * (5000 - shown) <= total < 2 * (5000 - shown) + 100
    assert "larger -m" in text
    # The kernel tells of a loss when it next writes to that CPU's buffer.
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script]
    text = stethos("trace", "-m", 16, "-e", "write", *pinned).stderr
    assert re.search(r'^LOST \d+ events!\n(.*\n)*.*"end\\n"', text, re.M)


def test_a_terminal_shows_a_call_that_waits(stethos):
    ours, theirs = pty.openpty()
    tracer = stethos.start("trace", "-e", "*nanosleep", "sleep", 60, stderr=theirs)
    assert select.select([ours], [], [], 30)[0]
    assert re.search(rb"tv_sec: 60.* \.\.\.\r\n", os.read(ours, 4096))
    tracer.terminate()
    tracer.finish(status=None)
    os.close(ours)
    os.close(theirs)


def test_a_stuck_or_closed_pipe_leaves_the_command_alone(stethos, tmp_path):
    script = f"{' '.join(flood(5000))}; touch finished; sleep .2; exit 7"
    tracer = stethos.start("trace", "-o", "-", "sh", "-c", script, stdout=subprocess.PIPE)
    tracer.stdout.close()
    assert tracer.wait(30) == 7
    (tmp_path / "finished").unlink()
    tracer = stethos.start("trace", "-o", "-", "sh", "-c", script, stdout=subprocess.PIPE)
    wait_for((tmp_path / "finished").exists)
    tracer.send_signal(signal.SIGTERM)
    assert tracer.wait(30) in (0, 7)
    tracer.stdout.close()


# ---- Bad input


@pytest.mark.parametrize(
    "options, said",
    [
        (["-e", "opnat"], "'openat'"),
        (["-e", "%fiel"], "'%file'"),
        (["-e", "!raed"], "'read'"),
        (["-e", "read,,write"], "missing"),
        (["-e", "sched:sched_swich"], "sched_switch"),
        (["-F", "most"], "all, maj or min"),
        (["--duration", "soon"], "milliseconds"),
        (["--no-syscalls"], "nothing to trace"),
        (["--filter", "fd == 1"], "must follow"),
        (["-i", "perf.data"], "excludes a command"),
        (["-o", "/nowhere/out"], "/nowhere/out"),
    ],
)
def test_mistakes_are_named_before_anything_runs(stethos, tmp_path, options, said):
    assert said in stethos("trace", *options, "--", "touch", "ran", status=FAILURE).stderr
    assert not (tmp_path / "ran").exists()


def test_a_command_that_is_missing_costs_no_file(stethos, tmp_path):
    (tmp_path / "out").write_text("earlier")
    assert "not found" in stethos("trace", "-o", "out", "no-such-program", status=127).stderr
    assert (tmp_path / "out").read_text() == "earlier"


@needs_root
def test_an_event_goes_by_the_name_that_it_is_given(stethos):
    assert (
        " bye(" in stethos("trace", "-e", "syscalls:sys_enter_exit_group/name=bye/", "true").stderr
    )
