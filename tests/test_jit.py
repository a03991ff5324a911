"""Names and stacks for code that a runtime compiled."""

import gzip
import os
import random
import re
import signal
import struct
from pathlib import Path

import pytest
from pytest import approx
from support import NOBODY, WORKLOADS
from support.marks import PARANOIA, needs_root
from support.running import wait_for
from support.runtimes import map_of, remove_files_of, runtime, share, stacks, tiny_jit

pytestmark = pytest.mark.sampled

RECORD = ("record", "-g", "-F", 1000)
REUSE = "load 0 early run 0 100 load 0 late run 0 300"
JAVA_MAP = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")


def warnings(result):
    return [line for line in result.stderr.splitlines() if "warning" in line]


def record_alone(stethos, *command):
    """Records, removes what the runtime wrote, and returns the native stacks."""
    stethos(*RECORD, "--", *command)
    assert remove_files_of(stethos) > 0
    return stacks(stethos, "--frames", "native")


# ---- Maps


def test_a_map_is_stored_and_stacks_pass_through_its_code(stethos, build):
    found = record_alone(stethos, *tiny_jit(build, "map 0 one map 1 two run 0 100 run 1 300"))
    assert share(found, "_start", "main", "run", "one") == approx(25, abs=8)
    assert share(found, "_start", "main", "run", "two") == approx(75, abs=8)


REDEFINED = "map 0 early run 0 100 map 0 middle run 0 100 map 0 late run 0 200"


def test_a_reused_address_has_each_name_of_a_map_in_turn(stethos, build):
    found = record_alone(stethos, *tiny_jit(build, REDEFINED))
    shares = [share(found, name) for name in ("early", "middle", "late")]
    assert shares == approx([25, 25, 50], abs=8)
    assert "in doubt" not in stethos("report").stdout


def test_without_times_the_later_name_wins_and_its_share_is_in_doubt(stethos, perf, build):
    script = "map 1 sure run 1 200 map 0 early run 0 100 map 0 late run 0 100"
    ran = perf("record", "-N", "--no-bpf-event", "-e", "cpu-clock", *tiny_jit(build, script))
    result = stethos("report", "--sort", "symbol")
    map_of(ran.stdout).unlink()
    assert "late" in result.stdout and "early" not in result.stdout
    assert float(re.search(r"([\d.]+)% in doubt", result.stdout)[1]) == approx(50, abs=10)


def test_names_replaced_before_attaching_leave_no_doubt(stethos, run, build):
    process = run.start(*tiny_jit(build, "map 0 gone map 0 present run 0 20000"))
    wait_for(lambda: map_of(process.pid).exists() and "present" in map_of(process.pid).read_text())
    said = stethos(*RECORD, "-p", process.pid, "--", "sleep", 0.3).stderr
    map_of(process.pid).unlink()
    assert share(stacks(stethos), "present") > 90
    assert "in doubt" not in said + stethos("report").stdout


def test_one_function_in_several_workers_is_one_row(stethos, build):
    workers = [tiny_jit(build, f"map {slot} shared run {slot} 40") for slot in range(4)]
    record_alone(stethos, "sh", "-c", "; ".join(" ".join(map(str, each)) for each in workers))
    report = stethos("report", "--sort", "symbol", "-g", "none", "--percent-limit", 50).stdout
    assert report.count("[.] shared") == 1


def test_a_worker_forked_before_attaching_has_its_parents_names(stethos, run, build):
    script = "map 0 inherited fork 0 0 map 1 own " + "run 0 10 run 1 10 " * 500
    parent = run.start(*tiny_jit(build, script))
    children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
    wait_for(children.read_text)
    worker = int(children.read_text())
    stethos(*RECORD, "-p", worker, "--", "sleep", 0.4)
    os.kill(worker, signal.SIGKILL)
    for pid in parent.pid, worker:
        map_of(pid).unlink()
    found = stacks(stethos)
    assert share(found, "main", "inherited") > 20 and share(found, "main", "own") > 20


def test_a_map_written_at_exit_names_earlier_samples(stethos, build):
    result = stethos(*RECORD, *tiny_jit(build, "run 0 600 map 0 last_word"))
    map_of(result.stdout).unlink()
    assert float(re.search(r"([\d.]+)% unnamed", result.stderr)[1]) < 10
    lines = stethos("script", "-G", "-F", "ip,sym").stdout.splitlines()
    assert {line.split()[1] for line in lines if line.split()[0][:6] == "100000"} == {"last_word"}


def test_only_the_code_that_was_hit_is_stored(stethos, build):
    command = tiny_jit(build, "map 0 HOT_ONE map 1 COLD_ONE run 0 50")
    result = stethos("record", "-z0", "-o", "-", *command)
    map_of(result.stderr.split()[0]).unlink()
    # Both names are in each copy of the command line.
    assert result.data.count(b"HOT_ONE") > result.data.count(b"COLD_ONE")
    assert "HOT_ONE" in stethos("report", "-i", "-", input=result.data).stdout


def test_attaching_reads_the_map_so_far_and_a_later_one_still_counts(stethos, run, build):
    process = run.start(*tiny_jit(build, "map 0 before " + "run 0 10 run 1 10 " * 2000))
    wait_for(map_of(process.pid).exists)
    stethos(*RECORD, "-p", process.pid, "--", "sleep", 0.5)
    map_of(process.pid).write_text("10000100 10 afterwards\n")
    found = stacks(stethos)
    map_of(process.pid).unlink()
    assert share(found, "main", "before") > 20
    assert share(found, "main", "afterwards") > 20


def test_a_killed_recorder_leaves_the_names(stethos, build):
    recorder = stethos.start(*RECORD, *tiny_jit(build, "map 0 survivor run 0 20000"))
    wait_for(lambda: "survivor" in stethos("report", status=None).stdout)
    os.killpg(recorder.pid, signal.SIGKILL)
    map_of(recorder.finish(-signal.SIGKILL).stdout).unlink()
    assert share(stacks(stethos), "survivor") > 80


def test_each_switched_file_has_the_names(stethos, build, tmp_path):
    result = stethos(*RECORD, "--switch-output=1s", *tiny_jit(build, "map 0 everywhere run 0 1500"))
    map_of(result.stdout).unlink()
    files = sorted(tmp_path.glob("perf.data.2*"))
    assert len(files) > 1
    for file in files[:2]:
        assert share(stacks(stethos, "-i", file), "main", "everywhere") > 80


@needs_root
def test_the_map_of_another_users_process_is_read(stethos, build):
    nobody = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    found = record_alone(stethos, *nobody, *tiny_jit(build, "map 0 theirs run 0 200"))
    assert share(found, "theirs") > 80


def test_an_unprivileged_recorder_names_compiled_code(unprivileged, build):
    if PARANOIA > 2:
        pytest.skip("only root may profile here")
    found = record_alone(unprivileged, *tiny_jit(build, "map 0 one load 1 two run 0 99 run 1 99"))
    assert min(share(found, "main", "one"), share(found, "main", "two")) > 35


@needs_root
def test_a_container_that_has_exited_keeps_its_names(stethos, run, build):
    unshare = ("unshare", "--mount", "--pid", "--fork")
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    program, *script = tiny_jit(build, "load 1 dumped run 0 60 run 1 60 map 0 mapped")
    inside = 'exec 3<"$0"; mount -t tmpfs none /tmp; cd /tmp; exec /dev/fd/3 "$@"'
    result = stethos(*RECORD, "--", *unshare, "sh", "-c", inside, program, *script)
    assert result.stdout == "1\n"
    found = stacks(stethos)
    assert min(share(found, "main", "mapped"), share(found, "main", "dumped")) > 25


# ---- Jitdumps


def test_a_jitdump_applies_by_time_with_its_lines(stethos, build):
    found = record_alone(stethos, *tiny_jit(build, REUSE))
    assert share(found, "_start", "main", "early") == approx(25, abs=8)
    assert share(found, "_start", "main", "late") == approx(75, abs=8)
    report = stethos("report", "--no-children", "-g", "none", "-s", "srcline").stdout
    assert re.findall(r"\w+\.tiny:\d+", report)[:2] == ["late.tiny:20", "early.tiny:20"]


def test_moved_code_takes_its_name_along(stethos, build):
    script = "load 0 mover run 0 100 move 0 1 run 1 200 run 0 100"
    found = record_alone(stethos, *tiny_jit(build, script))
    assert share(found, "mover") == approx(75, abs=8)
    assert share(found, "[perf-") == approx(25, abs=8)


def test_a_jitdumps_unwind_data_finds_the_caller_of_frameless_code(stethos, build):
    found = record_alone(stethos, *tiny_jit(build, "bare 0 frameless run 0 200"))
    assert share(found, "_start", "main", "run", "frameless") > 90


def test_perfs_recordings_need_no_inject_step(stethos, perf, build):
    command = tiny_jit(build, REUSE + " map 1 mapped run 1 100")
    perf("record", "-F", 1000, "-k", "mono", "--call-graph", "dwarf", *command)
    found = stacks(stethos)
    assert remove_files_of(stethos) == 2
    for name, expected in ("early", 20), ("late", 60), ("mapped", 20):
        assert share(found, "_start", "main", name) == approx(expected, abs=8)


def test_another_clock_is_pointed_out_and_the_last_name_counts(stethos, build):
    result = stethos(
        *RECORD, "-k", "realtime", *tiny_jit(build, "load 0 early load 0 late run 0 99")
    )
    assert "-k mono" in result.stderr
    assert share(stacks(stethos), "late") > 80


# ---- Real runtimes


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(stethos, flag):
    flags = (flag, "--interpreted-frames-native-stack", "--no-turbo-inlining")
    found = record_alone(stethos, runtime("node"), *flags, WORKLOADS / "hot.js", 700)
    assert share(found, "inner") > 20
    whole = share(found, "_start", "node::Start", "outer", "middle", "inner")
    assert whole > 0.95 * share(found, "inner ")
    if flag == "--perf-prof":
        words = ("report", "--frames", "native", "--no-children", "-g", "none", "-s", "srcline")
        report = stethos(*words).stdout
        assert re.search(r"hot\.js:\d+(?= *$)", report, re.M)[0] == "hot.js:4"


def test_node_without_its_flag(stethos):
    result = stethos("record", runtime("node"), WORKLOADS / "hot.js", 300)
    assert "--perf-basic-prof" in result.stderr
    assert "--perf-basic-prof" in stethos("report").stdout


@pytest.fixture(scope="module")
def java(runners, tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    with runners("any", directory) as run:
        run(runtime("javac"), "-d", ".", WORKLOADS / "Hot.java")
    return (runtime("java"), "-cp", directory, "-XX:-Inline")


def test_java(stethos, java):
    found = record_alone(stethos, *java, *JAVA_MAP, "-XX:+PreserveFramePointer", "Hot", 800)
    assert share(found, "Hot.inner") > 30
    assert share(found, "start_thread", "JavaMain", "Hot.inner") > 0.98 * share(found, "Hot.inner")
    assert share(found, "JavaMain", "Hot.middle", "Hot.inner") > 10


def test_java_without_its_flags(stethos, java):
    said = stethos("record", *java, "Hot", 400).stderr
    assert "-XX:+DumpPerfMapAtExit" in said
    assert "-XX:+PreserveFramePointer" in said


@pytest.mark.parametrize(
    "version, flag", [("3.12", "perf"), ("3.13", "perf"), ("3.13", "perf_jit")]
)
def test_python_and_its_forked_child(stethos, version, flag):
    python = runtime("python" + version)
    found = record_alone(stethos, python, "-X", flag, WORKLOADS / "hot.py", 300, "fork")
    calls = ("py::outer", "py::middle", "py::inner")
    assert share(found, "_start", "py::main", *calls) > 80
    assert share(found, "_start", "py::main", "py::only_in_child", *calls) > 35
    assert share(found, "[truncated]") < 2


def test_python_without_its_flag(stethos):
    assert "-X perf" in stethos("record", runtime("python3"), WORKLOADS / "hot.py", 200).stderr


def test_a_native_program_gets_no_advice_on_runtimes(stethos, build):
    said = stethos(*RECORD, build("known_split.c", "-O2"), 50).stderr
    assert "samples" in said and not re.search("node|java|Python", said)


# ---- Traps at the map's path


@pytest.mark.parametrize(
    "trap, reason",
    [
        ("mkfifo $map", "not a regular file"),
        ("mkdir $map", "not a regular file"),
        ("ln -s $PWD/bait $map", "symbolic link"),
        ("ln -s /dev/zero $map", "symbolic link"),
        ("cp bait $map; touch -d yesterday $map", "older than the process"),
        ("cp bait $map; truncate -s 1T $map", "larger than 16 GiB"),
        pytest.param("mknod $map c 1 5", "not a regular file", marks=needs_root),
        pytest.param(f"cp bait $map; chown {NOBODY} $map", "another user", marks=needs_root),
    ],
)
def test_a_trap_is_not_read(stethos, run, build, tmp_path, trap, reason):
    (tmp_path / "bait").write_text("10000000 1000 planted\n")
    script = f'map=/tmp/perf-$$.map; rm -f $map; {trap}; exec "$@"'
    recorded = stethos(*RECORD, "sh", "-ec", script, "sh", *tiny_jit(build, "run 0 100"))
    reported = stethos("report")
    run("rm", "-r", map_of(recorded.stdout))
    for result in recorded, reported:
        (warning,) = warnings(result)
        assert reason in warning
    assert "planted" not in reported.stdout and "main" in reported.stdout


# ---- Damaged files


@pytest.fixture(scope="module")
def nameless(runners, tmp_path_factory, build):
    """A recording without names, and the jitdump that was kept from it."""
    directory = tmp_path_factory.mktemp("nameless")
    script = "load 0 zero load 1 one bare 2 two run 0 40 run 1 40 run 2 40"
    with runners("perf", directory) as perf:
        pid = perf("record", "-k", "mono", "--call-graph", "dwarf,1024", *tiny_jit(build, script))
    dump = directory / f"jit-{int(pid.stdout)}.dump"
    return directory / "perf.data", int(pid.stdout), dump


@pytest.fixture
def names_with(stethos, nameless, tmp_path):
    """The compiled functions, and the warnings, of a report that is given this map or jitdump."""
    recording, pid, dump_path = nameless

    def report(map=None, dump=None, size=None):
        path = tmp_path / (map_of(pid) if dump is None else dump_path).relative_to("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(map if dump is None else dump)
        os.truncate(path, size or path.stat().st_size)
        places = ("-i", recording, "--symfs", ".", "--kallsyms", os.devnull)
        result = stethos("report", *places, "-g", "none", "-s", "dso,sym")
        names = re.findall(r"\[JIT\] tid \d+ +\[\.\] (?!0x)(.*?) *$", result.stdout, re.M)
        return set(names), [line for line in warnings(result) if path.name in line]

    return report


MAP = b"10000000 10 zero\n10000100 10 one (with spaces)\n10000200 10 two\n"
NAMES = {"zero", "one (with spaces)", "two"}


@pytest.mark.parametrize(
    "text",
    [
        MAP.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + MAP,
        MAP.replace(b"\n", b"\n\n").rstrip(),
        MAP.replace(b"0 10 ", b"0\t10\t"),
        MAP.replace(b"10000", b"0x0000000010000").replace(b" 10 ", b" 0x0000000000000010 "),
        b"10000000 1000 covered\n" + MAP,
    ],
    ids=["crlf", "bom", "blank lines", "tabs", "as java writes it", "overlap"],
)
def test_forms_of_a_map(names_with, text):
    assert names_with(map=text) == (NAMES, [])


@pytest.mark.parametrize(
    "noise",
    [b"a title\n", b"10000000 10\n", b"\0" * 99 + b"\n", b"ffffffffffffffff 10 wraps\n" * 3],
    ids=["title", "no name", "zeros", "wraps"],
)
def test_a_damaged_line_costs_only_itself(names_with, noise):
    names, said = names_with(map=noise + MAP + noise)
    assert names == NAMES
    assert len(said) == 1 and "line 1 " in said[0]


@pytest.mark.parametrize(
    "text", [gzip.compress(MAP), MAP.decode().encode("utf-16"), b"x" * 3_000_000], ids=range(3)
)
def test_a_map_that_is_not_text_gets_one_warning(names_with, text):
    names, said = names_with(map=text)
    assert not names and len(said) == 1 and "plain text" in said[0]


def test_a_name_cannot_reach_the_terminal_as_an_escape(names_with):
    (name,), _ = names_with(map=b"10000000 10 a\x1b[2Jb\n")
    assert "\x1b" not in name


def test_a_million_lines_with_heavy_reuse(names_with):
    starts = (0x10000000 + (i * 7919 % 300_000) * 48 for i in range(1_000_000))
    text = "".join(f"{start:x} {start % 509 + 1:x} f\n" for start in starts)
    assert names_with(map=text.encode() + MAP) == (NAMES, [])


def test_a_cut_jitdump_keeps_its_earlier_names(names_with, nameless):
    whole = nameless[2].read_bytes()
    assert names_with(dump=whole) == ({"zero", "one", "two"}, [])
    names, said = names_with(dump=whole[:-10])
    assert names == {"zero", "one"} and len(said) == 1


@pytest.mark.parametrize("size", [0, 17, 5000, 0xFFFFFFFF])
def test_a_jitdump_carries_on_after_a_damaged_record(names_with, nameless, size):
    dump = bytearray(nameless[2].read_bytes())
    struct.pack_into("<I", dump, dump.index(b"one\0") - 52, size)
    names, said = names_with(dump=dump)
    assert names == {"zero", "two"} and len(said) == 1


def test_a_jitdump_that_is_nearly_all_holes_is_not_read(names_with, nameless):
    names, (warning,) = names_with(dump=nameless[2].read_bytes(), size=2 << 30)
    assert not names and "holes" in warning


def test_an_absurd_count_of_lines_costs_no_name(names_with, nameless):
    dump = bytearray(nameless[2].read_bytes())
    at = 40
    while struct.unpack_from("<I", dump, at)[0] != 2:
        at += struct.unpack_from("<I", dump, at + 4)[0]
    struct.pack_into("<Q", dump, at + 24, 1 << 60)
    names, (warning,) = names_with(dump=dump)
    assert names == {"zero", "one", "two"} and "damaged" in warning


def test_noise_in_a_jitdump_does_no_harm(names_with, nameless):
    generator = random.Random(1)
    for _ in range(12):
        dump = bytearray(nameless[2].read_bytes())
        for _ in range(6):
            dump[generator.randrange(40, len(dump))] = generator.choice([0, 1, 0x80, 0xFF])
        assert len(names_with(dump=dump)[1]) <= 1
    names, said = names_with(dump=b"not a jitdump" * 9)
    assert not names and len(said) == 1
