"""Java's frames, from JVMs that were started with no flags."""

import collections
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.profiles import folded, sampled, samples
from support.runtimes import runtime
from support.stacks import having, whole_share

pytestmark = pytest.mark.sampled

SOURCE = WORKLOADS / "Known.java"
OLDEST, NEWEST, BETWEEN = 11, 25, (17, 20, 21, 22, 23, 24)
RECORD = ("record", "-g", "-F", 2000)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def jdk(version):
    """Its home."""
    return Path(runtime(f"java{version}")).resolve().parents[1]


@pytest.fixture(scope="module")
def classes(runners, build):
    directory = build.cache / f"java-{os.getpid()}"
    with runners("any", build.cache) as run:
        run(jdk(OLDEST) / "bin/javac", "-d", directory, SOURCE)
    return directory


@pytest.fixture(params=[OLDEST, NEWEST, *map(slow, BETWEEN)])
def java(request, classes):
    return [jdk(request.param) / "bin/java", "-cp", classes]


@pytest.fixture
def newest(classes):
    return [jdk(NEWEST) / "bin/java", "-cp", classes]


def started(run, *command, **options):
    return run.start(*command, **options).wait_to_say("ready")


def stacks_of(stethos, *options):
    """{(thread, root, ..., leaf): weight}, without the marks of inlined and kernel frames."""
    text = stethos("collapse", *options).stdout
    return sampled(folded(re.sub(r"_\[\w\](?=[; ])", "", text)))


def share(stacks, *calls):
    """The percentage of stacks that have these frames in a row."""
    text = ";" + ";".join(calls) + ";"
    return 100 * sum(w for s, w in stacks.items() if text in ";".join(s) + ";") / stacks.total()


def main_thread(stacks):
    return collections.Counter({s: w for s, w in stacks.items() if s[0] == "java"})


def attached(stethos, run, *command, how=RECORD):
    """The stacks of the main thread of a program that starts its work once stethos is attached."""
    process = started(run, *command, stdin=subprocess.PIPE)
    script = ("sh", "-c", f"echo >/proc/{process.pid}/fd/0; cat")
    recorder = stethos.start(*how, "-p", process.pid, "--", *script, stdin=subprocess.PIPE)
    process.wait_to_say("rounds")
    recorder.finish()
    return main_thread(stacks_of(stethos))


def assert_known_split(stacks, points):
    assert whole_share(stacks) >= 99
    stacks = having(stacks, "Known.split")
    for name, truth in (("sixty", 60), ("thirty", 30), ("ten", 10)):
        found = share(stacks, "Known.main", "Known.split", f"Known.{name}", "Known.spin")
        assert found == pytest.approx(truth, abs=points), name


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


def test_shares_and_lines_of_a_running_program(stethos, run, java):
    command = [*java, "Known", "split", 800]
    assert_known_split(attached(stethos, run, *command, how=("record", "-g", "-F", 8000)), 2)
    lines = collections.Counter(stethos("script", "-F", "ip,sym,srcline").stdout.split())
    spins, calls = (lines[f"Known.java:{line_of(text)}"] for text in ("spins here", "calls sixty"))
    assert spins > 0.9 * lines["Known.spin"]
    assert calls > 0.99 * lines["Known.sixty"]


@pytest.mark.parametrize(
    "flag",
    [
        "-Xint",
        "-XX:-Inline",
        *map(slow, ["-Xmixed", "-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer"]),
        *map(slow, ["-XX:+UseSerialGC", "-XX:+UseZGC", "-XX:-UsePerfData"]),
    ],
)
def test_no_caller_is_skipped_in_prologues_epilogues_and_stubs(stethos, run, java, flag):
    command = [*java, "-XX:+UnlockExperimentalVMOptions", flag, "Known", "calls", 400]
    stacks = attached(stethos, run, *command, how=("record", "-g", "-F", 5000))
    assert whole_share(stacks) >= 99
    callers = {"Known.calls": {"Known.main"}, "Known.lambda$calls$0": {"Known.calls"}}
    shapes = ("Square", "Circle", "Line", "Copy", "Fault")
    for shape in shapes:
        callers[f"Known${shape}.area"] = {"Known.measure"}
        callers[f"Known.via{shape}"] = {"Known.calls", "Known.lambda$calls$0"}
    callers["Known.measure"] = {f"Known.via{shape}" for shape in shapes}
    for stack in stacks:
        for caller, callee in zip(stack, stack[1:]):
            assert callee not in callers or caller in callers[callee] or "[" in caller, stack
    assert share(stacks, "Known.viaCopy", "Known.measure", "Known$Copy.area") > 2


def test_jni_in_both_directions(stethos, run, build, java):
    headers = jdk(OLDEST) / "include"
    flags = ["-O2", "-shared", "-fPIC", f"-I{headers}", f"-I{headers}/linux"]
    command = [*java, "Known", "jni", 300, build("known_jni.c", *flags)]
    stacks = attached(stethos, run, *command)
    assert whole_share(stacks) >= 99
    stacks = having(stacks, "Known.inC")
    into_c = ("Known.main", "Known.inC", "Java_Known_inC")
    in_c, back = share(stacks, *into_c, "work_in_c"), share(stacks, *into_c, "Known.calledBack")
    assert in_c > 10 and back > 10 and in_c + back > 95


def test_unloaded_code_never_lends_its_name(stethos, run, java):
    stacks = attached(stethos, run, *java, "Known", "churn", 700)
    for name, other in ("BC", "CB"):
        assert share(stacks, f"Known.viaPlugin{name}", f"Known$Plugin{name}.run") > 10
        assert share(stacks, f"Known.viaPlugin{name}", f"Known$Plugin{other}.run") == 0
    assert whole_share(stacks) + share(stacks, "[frames changed]") >= 99
    everything = stacks_of(stethos)
    for role, threads in (("[garbage collector]", "GC|G1"), ("[JIT compiler]", "C[12]")):
        assert having(everything, role)
        assert all(re.match(threads, stack[0]) for stack in having(everything, role))


def test_a_launched_program_from_its_first_frames(stethos, java):
    recorder = stethos.start(*RECORD, *java, "Known", "split", 100, stdin=subprocess.PIPE)
    os.write(recorder.stdin.fileno(), b"\n")
    recorder.wait_to_say("rounds")
    time.sleep(0.5)  # frames are named from the living JVM, and on a busy machine that takes longer
    recorder.finish()
    stacks = main_thread(stacks_of(stethos))
    assert any("java.lang.System.initPhase" in frame for stack in stacks for frame in stack)
    assert whole_share(stacks) >= 95


@needs_root
def test_a_thousand_frames(stethos, run, newest):
    stacks = attached(stethos, run, *newest, "Known", "deep", 200)
    spinning = having(stacks, "Known.spin")
    assert share(spinning, "Known.main", *["Known.recurse"] * 1000, "Known.spin") > 95


@needs_root
def test_waiting_is_charged_to_the_method(stethos, run, newest):
    process = started(run, *newest, "Known", "nap", 60000)
    stethos("record", "--wall", "-p", process.pid, "--", "sleep", 0.5)
    stacks = main_thread(stacks_of(stethos))  # with the launcher's, which only waits for it
    assert share(stacks, "Known.main", "Known.nap", "java.lang.Thread.sleep") > 35


@needs_root
def test_in_a_container(stethos, classes, tmp_path):
    """The JDK is at a path, and the process has a number, that mean nothing outside."""
    (tmp_path / "jdk").mkdir()
    inside = f"mount --bind {jdk(NEWEST)} jdk && jdk/bin/java -cp {classes} Known split 500"
    libraries = f"LD_LIBRARY_PATH={jdk(NEWEST).parent}"
    unshare = ("unshare", "--mount", "--pid", "--fork", "--mount-proc")
    stethos(*RECORD, "--", *unshare, "env", libraries, "sh", "-c", inside)
    assert_known_split(having(stacks_of(stethos), "Known.split"), 5)


def test_without_privileges(unprivileged, classes):
    system = shutil.which("java", path=os.defpath) or pytest.skip("other users have no java")
    how = ("record", "-g", "-F", 4000)
    unprivileged(*how, system, "-cp", classes, "Known", "split", 900)
    assert_known_split(having(stacks_of(unprivileged), "Known.split"), 3)


def test_frames_that_are_not_hidden(stethos, perf, run, newest):
    attached(stethos, run, *newest, "Known", "split", 100)
    assert share(stacks_of(stethos, "--frames", "all"), "JavaMain") > 50
    assert share(stacks_of(stethos), "JavaMain") == 0
    assert any("Known.spin" in str(each["stack"]) for each in samples(stethos))
    assert "java" in perf("report", "--stdio", "-g", "none").stdout


@pytest.mark.slow
def test_javac_beside_the_flight_recorder(stethos, run, java, tmp_path):
    """Both watch the same seconds. JFR sees only threads that are in Java code."""
    tools = java[0].parent
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    process = started(run, *java, *flags, "Known", "javac", 120000, SOURCE)
    time.sleep(5)
    (tmp_path / "fast.jfc").write_text(
        '<configuration version="2.0"><event name="jdk.ExecutionSample">'
        '<setting name="enabled">true</setting><setting name="period">2 ms</setting>'
        "</event></configuration>"
    )
    run(tools / "jcmd", process.pid, "JFR.configure", "stackdepth=1024")
    run(tools / "jcmd", process.pid, "JFR.start", "name=a", f"settings={tmp_path}/fast.jfc")
    stethos("record", "-g", "-F", 1000, "-p", process.pid, "--", "sleep", 15)
    run(tools / "jcmd", process.pid, "JFR.stop", "name=a", f"filename={tmp_path}/a.jfr")
    process.end()

    words = ["print", "--json", "--stack-depth", 1, "--events", "jdk.ExecutionSample", "a.jfr"]
    events = json.loads(run(tools / "jfr", *words, timeout=300).stdout)["recording"]["events"]
    methods = [each["values"]["stackTrace"]["frames"][0]["method"] for each in events]
    theirs = collections.Counter(
        f"{m['type']['name']}.{m['name']}".replace("/", ".") for m in methods
    )
    stacks = main_thread(stacks_of(stethos))
    ours = collections.Counter()
    for stack, weight in stacks.items():
        ours[stack[-1]] += weight * bool(re.match(r"(java|jdk|sun|com)\.", stack[-1]))
    assert whole_share(stacks) >= 99
    for name, _ in theirs.most_common(10):
        shares = [100 * each[name] / each.total() for each in (ours, theirs)]
        print(f"{name}: {shares[0]:.1f}% and {shares[1]:.1f}%")
        assert shares[0] == pytest.approx(shares[1], abs=3), name
