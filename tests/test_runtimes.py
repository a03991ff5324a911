"""What all runtimes share: their frames in recordings and in views. Python stands for them all."""

import gzip
import json
import os
import re
import shutil
import signal

import pytest

from support import WORKLOADS
from support.marks import needs_root
from support.pages import Page
from support.profiles import quality, samples, self_shares
from support.running import wait_for
from support.runtimes import runtime, share, stacks

pytestmark = needs_root

RECORD = ("record", "-g", "-F", 2000)
LOOP = "_PyEval_EvalFrameDefault"


def mixed(milliseconds, *flags, script=WORKLOADS / "mixed.py"):
    return [runtime("python3.13"), *flags, script, milliseconds]


def serve(run):
    server = run.start(*mixed(600_000))
    wait_for(lambda: server.so_far("stdout"))
    return server


@pytest.fixture(scope="module")
def recorded(runners, tmp_path_factory):
    """Of two processes."""
    directory = tmp_path_factory.mktemp("mixed")
    with runners("stethos", directory) as stethos:
        stethos(*RECORD, "sh", "-c", '"$@" & "$@"; wait', "sh", *mixed(300))
    return directory / "perf.data"


# ---- Views


def test_the_interpreter_is_hidden_and_what_it_calls_is_not(stethos, recorded):
    found = stacks(stethos, "-i", recorded)
    assert share(found, "<module> (mixed.py)", "main", "spin") > 30
    assert share(found, "main", "pack", "deflate") > 3
    assert share(found, "main", "spin", "_Py") == 0


def test_all_and_native_show_the_rest(stethos, recorded):
    spins = share(stacks(stethos, "-i", recorded), "main", "spin")
    every = stacks(stethos, "-i", recorded, "--frames", "all")
    assert share(every, "_start", "Py_RunMain", "main", "spin", LOOP) == pytest.approx(spins, abs=1)
    native = stacks(stethos, "-i", recorded, "--frames", "native")
    assert share(native, "_start", LOOP) > spins
    assert not any("spin" in stack or "pack" in stack for stack in native)
    said = stethos("report", "-i", recorded, "--frames", "some", status=None)
    assert said.returncode and "language, all or native" in said.stderr


def test_a_function_is_one_row_with_the_interpreters_time(stethos, recorded):
    text = stethos("report", "-i", recorded, "--no-children", "-g", "none").stdout
    (row,) = re.findall(r"([\d.]+)% +\S+ +mixed\.py +\[\.\] spin *$", text, re.M)
    leaves = stacks(stethos, "-i", recorded).items()
    assert float(row) == pytest.approx(sum(w for s, w in leaves if s[-1:] == ("spin",)), abs=0.1)
    only = stacks(stethos, "-i", recorded, "--symbols", "spin")
    assert {stack[-1] for stack in only} == {"spin"}


def test_script_and_the_name_perf_hide_nothing(stethos, binary, run, recorded, tmp_path):
    spinning = re.compile(rf"{LOOP}.*\n\s*\w+ spin \(\S+/mixed\.py\)\n")
    assert spinning.search(stethos("script", "-i", recorded).stdout)
    assert not spinning.search(stethos("script", "-i", recorded, "--frames", "language").stdout)
    (tmp_path / "perf").symlink_to(binary)
    text = run(tmp_path / "perf", "report", "-i", recorded, "--no-children", "-g", "none").stdout
    assert float(re.search(rf"([\d.]+)%.*{LOOP}", text)[1]) > 10


def test_annotate_shows_the_hot_lines(stethos, recorded):
    result = stethos("annotate", "-i", recorded, "spin")
    lines = {int(n): float(part) for part, n in re.findall(r"([\d.]+) : (\d+) ", result.stdout)}
    assert lines[10] + lines[11] > 95
    assert "total += i * i" in result.stdout and "disassemble" not in result.stderr


def test_pictures_and_exports_know_the_language(stethos, recorded, tmp_path):
    assert "running Python" in stethos("flame", "-i", recorded, "-o", "-").stdout
    stethos("export", "-i", recorded, "--format", "pprof", "-o", "out.pb.gz")
    assert b"/mixed.py" in gzip.decompress((tmp_path / "out.pb.gz").read_bytes())
    text = stethos("export", "-i", recorded, "--format", "speedscope", "-o", "-").stdout
    files = {each["name"]: each.get("file") for each in json.loads(text)["shared"]["frames"]}
    assert files["spin"] == str(WORKLOADS / "mixed.py")


def test_the_pages_source_has_the_hot_lines(stethos, browser, recorded, tmp_path):
    stethos("view", "-i", recorded, "-o", "page.html")
    assert "total += i * i" in Page(browser, tmp_path / "page.html", "#tab=source").text("article")


def test_merged_recordings_have_one_row_for_it(stethos, recorded):
    stethos(*RECORD, *mixed(100))
    text = stethos("report", "-i", recorded, "-i", "perf.data", "-g", "none").stdout
    assert len(re.findall(r"\[\.\] spin *$", text, re.M)) == 1


def test_a_perf_map_adds_no_second_frame(stethos, binary, run, tmp_path):
    result = stethos(*RECORD, "sh", "-c", 'echo $$ >&2; exec "$@"', "sh", *mixed(150, "-X", "perf"))
    os.unlink(f"/tmp/perf-{result.stderr.split()[0]}.map")
    for choice in "language", "all":
        found = stacks(stethos, "--frames", choice)
        assert share(found, "main", "spin") > 20 and share(found, "py::spin") == 0
    assert share(stacks(stethos, "--frames", "native"), "py::main", "py::spin") > 20
    (tmp_path / "perf").symlink_to(binary)  # whose callers look for the map's names
    found = stacks(lambda *words: run(tmp_path / "perf", *words))
    assert share(found, "py::main", "py::spin") > 20


# ---- Live commands


def test_trace_and_latency_have_them(stethos):
    calls = stethos("trace", "--call-graph", "dwarf", "-e", "clock_nanosleep", *mixed(30)).stderr
    naps = re.findall(r"nap \(\S+mixed\.py\)\n +main ", calls)
    assert len(naps) == calls.count("clock_nanosleep(") > 0 and LOOP not in calls
    words = ("latency", "--syscall", "clock_nanosleep", "--slowest", 1, "--", *mixed(30))
    assert re.search(r"nap \(mixed\.py\)\n +main ", stethos(*words).stdout)


def test_top_has_them(stethos, run):
    words = ("top", "-g", "--no-children", "-p", serve(run).pid, "-d", 1, "--iterations", 1)
    assert re.search(r"mixed\.py +\[\.\] spin", stethos(*words).stdout)


# ---- The recording


def test_it_travels(stethos, tmp_path):
    stethos(*RECORD, "-N", *mixed(100, script=shutil.copy(WORKLOADS / "mixed.py", tmp_path)))
    (tmp_path / "mixed.py").unlink()
    (tmp_path / "empty").mkdir()
    stethos("export", "--format", "perf", "-o", "copy.data")
    found = stacks(stethos, "-i", "copy.data", "--symfs", "empty", "--srcline")
    assert share(found, "main:mixed.py:28", "spin:mixed.py:11") > 10
    assert share(found, "spin", "_Py") == 0


@pytest.mark.parametrize("which", ["perf", "newer_perf"])
def test_perf_opens_it(stethos, request, recorded, which):
    fields = ("-F", "tid,ip,sym", "--no-inline")
    text = request.getfixturevalue(which)("script", "-i", recorded, *fields).stdout
    assert len(re.findall(r"^ *\d+ *$", text, re.M)) == len(samples(stethos, "-i", recorded))
    assert LOOP in text


def test_a_killed_recorder_leaves_the_names(stethos, run):
    recorder = stethos.start(*RECORD, "-p", serve(run).pid)
    wait_for(lambda: "spin" in stethos("collapse", status=None).stdout)
    recorder.end()
    found = stacks(stethos)
    assert share(found, "main", "spin") > 20 and share(found, "[unknown]") == 0


@pytest.mark.parametrize("flags", [["--wall"], ["-g", "--overwrite", "-m", "16"]])
def test_each_file_of_a_series_has_its_own(stethos, run, tmp_path, flags):
    server = serve(run)
    recorder = stethos.start("record", *flags, "--switch-output=1s", "-p", server.pid)
    wait_for(lambda: recorder.so_far("stderr").count(b"wrote") >= 2)
    recorder.send_signal(signal.SIGINT)
    recorder.finish(status=None)
    first, second, *_ = sorted(tmp_path.glob("perf.data.2*"))
    for path in first, second:
        found = stacks(stethos, "-i", path)
        assert share(found, "main", "spin") > 0 and share(found, "[unknown]") == 0
        assert "--wall" not in flags or share(found, "main", "nap", "[sleeping]") > 0


# ---- The quality line


def test_a_runtime_that_is_read_gets_no_advice(stethos, recorded):
    assert (
        "Python" not in stethos("report", "-i", recorded, "-g", "none").stdout.split("Samples")[0]
    )
    assert "unread_runtime" not in quality(stethos, "-i", recorded)


def test_without_stacks_the_remedy_is_given(stethos):
    assert "'stethos record -g' reads Python's frames" in stethos("record", *mixed(100)).stderr
    assert LOOP in self_shares(stethos, "symbol")


@pytest.mark.parametrize(
    "name, advice",
    [("ruby", "Ruby's frames; .*--yjit-perf"), ("php-fpm8.2", "PHP's frames; .*jit")],
)
def test_a_runtime_that_is_not_read_is_named(stethos, build, tmp_path, name, advice):
    program = shutil.copy(build("known_split.c", "-O2"), tmp_path / name)
    assert re.search(f"does not read {advice}", stethos(*RECORD, program, 50).stderr)
