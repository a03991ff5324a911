"""CPython's frames, read from outside. workloads/known_python.py has the scenes."""

import collections
import functools
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import ROOT, WORKLOADS
from support.marks import needs_root
from support.profiles import folded, samples
from support.runtimes import runtime

pytestmark = pytest.mark.sampled

SCRIPT = WORKLOADS / "known_python.py"
DEBIAN = "/usr/bin/python3"
BETWEEN = ["3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
SCENES = ["callback", "generator", "coroutine", "threads", "deep", "fork", "names", "generated"]
OURS = set(re.findall(r"def (\w+)", SCRIPT.read_text()))
RECORD = ["record", "-g", "-e", "cpu-clock", "-F", 2000]


def slow(*versions):
    return [pytest.param(each, marks=pytest.mark.slow) for each in versions]


every_version = pytest.mark.parametrize("version", ["3.8", "3.15", *slow("debian", *BETWEEN)])


def python(version):
    return DEBIAN if version == "debian" else os.path.realpath(runtime(f"python{version}"))


def stacks_of(stethos, *options):
    """Without the thread. Before 3.11 names are not qualified, so only their last parts count."""
    weights = collections.Counter()
    for stack, weight in folded(stethos("collapse", *options).stdout).items():
        weights[
            tuple(re.sub(r"_\[\w+\]$", "", each).split(".")[-1] for each in stack[1:])
        ] += weight
    return weights


def ways_to(stacks, leaf):
    """The weight of each way from the script's outermost function to one of them."""
    ways = collections.Counter()
    for stack, weight in stacks.items():
        own = [name for name in stack if name in OURS or name.startswith("made_")]
        if leaf in own and "[truncated]" not in stack:
            ways[tuple(own[: own.index(leaf) + 1])] += weight
    return ways


def line_of(comment):
    lines = SCRIPT.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


def assert_shares(stacks, printed, points):
    truth = {name: float(spent) for name, spent in re.findall(r"(\w+) ([\d.]+)", printed)}
    found = {name: ways_to(stacks, name).total() for name in truth}
    assert len(truth) == 3
    for name, spent in truth.items():
        share = 100 * found[name] / sum(found.values())
        assert share == pytest.approx(100 * spent / sum(truth.values()), abs=points), name


@pytest.fixture(scope="module")
def played(runners, tmp_path_factory):
    """played(version) is stethos, where a recording of all the scenes lies, and what they said."""
    with runners("stethos", None) as unused:

        @functools.cache
        def play(version):
            stethos = type(unused)(unused.program, tmp_path_factory.mktemp("played"), unused.home)
            scenes = ["shares"] * 4 + SCENES
            return (
                stethos,
                stethos(*RECORD, "--no-compress", python(version), SCRIPT, 0.1, *scenes).stdout,
            )

        yield play


@needs_root
@every_version
def test_every_stack_is_one_that_the_program_had(played, version):
    ways = ways_to(stacks_of(played(version)[0]), "burn")
    made = {way for way in ways if any(name.startswith("made_") for name in way)}
    assert set(ways) - made == {
        *(("main", "shares", each, "burn") for each in ("sixty", "thirty", "ten")),
        ("main", "callback", "key", "burn"),
        ("main", "generator", "outer", "inner", "burn"),
        ("main", "coroutine", "task", "leaf", "burn"),
        ("left", "burn"),
        ("right", "burn"),
        ("main", "deep", *["descend"] * 1000, "burn"),
        ("main", "fork", "child", "burn"),
        ("main", "names", "__init__", "計算", "burn"),
    }
    assert len(made) > 50
    for _, _, caller, name, _ in made:
        assert caller == ("odd" if int(name[-1]) % 2 else "even")


@needs_root
@every_version
def test_shares_are_right_and_stacks_whole(played, version):
    stethos, printed = played(version)
    spent = collections.Counter()
    for name, seconds in map(str.split, printed.splitlines()):
        spent[name] += float(seconds)
    stacks = stacks_of(stethos)
    assert_shares(stacks, " ".join(f"{name} {each}" for name, each in spent.items()), 2)
    cut = sum(weight for stack, weight in stacks.items() if "[truncated]" in stack)
    assert cut < 0.01 * stacks.total()


@needs_root
@every_version
def test_frames_stand_where_the_interpreter_ran_them(played, version):
    stacks = stacks_of(played(version)[0], "--frames", "all")
    loop = "_PyEval_EvalFrameDefault"
    right = wrong = 0
    for stack, weight in stacks.items():
        if "key" in stack and "burn" in stack:
            outer, inner = stack.index("callback"), stack.index("key")
            is_right = stack[outer + 1] == loop == stack[stack.index("burn") + 1]
            is_right &= any(name.startswith("PyObject_") for name in stack[outer:inner])
            right, wrong = right + weight * is_right, wrong + weight * (not is_right)
    assert wrong < 0.05 * right


@needs_root
@every_version
def test_lines_are_right_and_values_stay_out(played, version):
    stethos = played(version)[0]
    lines = collections.defaultdict(collections.Counter)
    for sample in samples(stethos, "-F", "+srcline", "--frames", "language"):
        frames = {frame.get("symbol"): frame for frame in sample["stack"]}
        for name in ("burn", "sixty", "shares") if {"burn", "sixty"} <= set(frames) else ():
            assert frames[name]["file"] == str(SCRIPT)
            lines[name][frames[name]["line"]] += 1
    assert set(lines["sixty"]) == {line_of("sixty")}
    assert set(lines["shares"]) == {line_of("shares")}
    assert {line for line, _ in lines["burn"].most_common(2)} == {line_of("loop"), line_of("body")}
    plain = (stethos.directory / "perf.data").read_bytes()
    assert b"thirty" in plain and b"no recording may hold" not in plain


@needs_root
@every_version
def test_a_launched_process_is_read_from_its_first_frames(stethos, version):
    stethos(*RECORD, "-F", 10000, python(version), "-S", "-c", "pass")
    assert any(
        "_install" in stack or "_install_external_importers" in stack
        for stack in stacks_of(stethos)
    )


@needs_root
@every_version
def test_threads_that_already_wait_have_their_frames(stethos, run, version):
    target = run.start(python(version), SCRIPT, 0, "waits", stdin=subprocess.PIPE)
    target.wait_to_say("waiting")
    states = Path(f"/proc/{target.pid}/task")
    while any(") S " not in path.read_text() for path in states.glob("*/stat")):
        time.sleep(0.01)
    stethos("record", "--wall", "-p", target.pid, "--", "sleep", 0.2)
    stacks = stacks_of(stethos)
    assert ways_to(stacks, "on_input")["main", "waits", "on_input"] > 0.45 * stacks.total()
    assert ways_to(stacks, "on_lock")["on_lock",] > 0.45 * stacks.total()


@needs_root
def test_a_stack_beyond_the_limit_is_labelled(stethos):
    stethos(*RECORD, "-F", 200, DEBIAN, SCRIPT, 0.1, "bottomless")
    deepest = [stack for stack in stacks_of(stethos) if "burn" in stack]
    assert deepest and all(stack[0] == "[truncated]" for stack in deepest)
    assert all(stack.count("descend") > 4000 for stack in deepest)


@needs_root
def test_a_tracepoint_has_the_frames_of_its_moment(stethos):
    code = "import os\ndef asks():\n    os.getpgid(0)\nfor _ in range(500): asks()"
    stethos("record", "-g", "-e", "syscalls:sys_enter_getpgid", DEBIAN, "-c", code)
    stacks = stacks_of(stethos)
    assert sum(weight for stack, weight in stacks.items() if "asks" in stack) == 500


@needs_root
def test_a_running_library_in_a_container_is_read_across_fork(stethos, run, build, tmp_path):
    flags = run("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").stdout.split()
    host = build("embeds_python.c", "-O2", "-pthread", *flags)
    (tmp_path / "private").mkdir()
    library = re.search(r"=> (\S*libpython\S*)", run("ldd", host).stdout)[1]
    inside = f'mount -t tmpfs none private; cp {library} private; LD_LIBRARY_PATH=private exec "$@"'
    command = ["unshare", "-mpf", "sh", "-c", inside, "sh", host, SCRIPT, 0.02, "ready"]
    target = run.start(*command, *["fork", "callback"] * 3000)
    target.wait_to_say("ready")
    stethos(*RECORD, "--tree", target.pid, "--", "sleep", 1)
    stacks = stacks_of(stethos)
    ways = ways_to(stacks, "burn")
    assert set(ways) == {("main", "fork", "child", "burn"), ("main", "callback", "key", "burn")}
    # The loop shows only in stacks without Python's frames: those after a process has exited, and
    # those of a child before it has taken over its parent's thread state.
    native = [stack for stack in stacks if "_PyEval_EvalFrameDefault" in stack]
    assert sum(stacks[stack] for stack in native if "do_exit" not in stack) < stacks.total() / 50
    assert all("host_thread" in stack for stack in stacks if "burn" in stack)


def readable_python(unprivileged, version):
    """Another user may not reach root's cache, so it gets hard links or copies."""
    program = Path(python(version))
    if version != "debian":
        home = unprivileged.directory / "python"
        (home / "bin").mkdir(parents=True)
        (home / "lib").mkdir()
        library = next((program.parents[1] / "lib").glob(f"python{version}"))
        copy = ["cp", "-r", library, home / "lib"]
        if subprocess.run([*copy, "-l"], capture_output=True).returncode:
            subprocess.run([*copy, "--remove-destination"], check=True)
        program = shutil.copy(program, home / "bin")
    return [program, shutil.copy(SCRIPT, unprivileged.directory)]


@pytest.mark.parametrize("version", ["debian", *slow("3.8", "3.15", *BETWEEN)])
def test_without_privileges_shares_are_right_and_no_stack_is_stitched(unprivileged, version):
    command = [*readable_python(unprivileged, version), 1.5, "shares", "flicker"]
    printed = unprivileged(*RECORD, *command).stdout
    stacks = stacks_of(unprivileged)
    assert_shares(stacks, printed, 3)
    assert ways_to(stacks, "main").total() > 0.9 * stacks.total()
    for caller in "ab":
        assert set(ways_to(stacks, f"in_{caller}")) == {("main", "flicker", caller, f"in_{caller}")}
    for stack in stacks_of(unprivileged, "--frames", "all"):
        assert "main" not in stack or "burn" not in stack or stack[-1] == "burn", stack


@pytest.mark.slow
def test_an_unknown_version_is_named_and_keeps_its_native_frames(stethos):
    said = stethos(*RECORD, python("3.7"), SCRIPT, 0.3, "shares").stderr
    assert "Python 3.7 is not a version that stethos reads" in said
    stacks = stacks_of(stethos)
    assert not ways_to(stacks, "burn")
    assert any("_PyEval_EvalFrameDefault" in stack for stack in stacks)


@every_version
def test_layouts_are_those_of_the_headers(run, build, version):
    question = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = run(python(version), "-c", question).stdout.strip()
    printed = run(build("python_layout.c", "-w", f"-I{headers}", f"-I{headers}/internal")).stdout
    theirs = {name: int(value) for name, value in re.findall(r"\.(\w+) = (\d+)", printed)}
    minor = int(re.search(r"python3\.(\d+)", headers)[1])
    assert theirs.pop("string_kind_bit") == (8 if version == "3.14t" else 2)
    assert theirs.pop("string_state_bits") == 0b11001
    assert theirs.pop("string_wide_extra") == (24 if minor < 12 else 16)
    assert theirs.pop("entry_owner", 3) == 3
    source = ROOT / "src/runtimes/python/layouts.c"
    table = run("cpp", "-P", f"-I{ROOT}/src", "-D_GNU_SOURCE", source).stdout
    entry = re.search(rf"\[{minor}\] = {{(.*?)}}", table, re.S)[1]
    ours = {name: int(value) for name, value in re.findall(r"\.(\w+) = (\d+)", entry)}
    assert {name: ours.get(name, 0) for name in theirs | ours} == theirs
