"""inject: its output must serve both stethos and perf."""

import os
import re
import shutil

import pytest
from pytest import approx
from support import WORKLOADS
from support.naming import build_id
from support.runtimes import remove_files_of, runtime, share, stacks, tiny_jit

REUSE = "load 0 early run 0 100 load 0 late run 0 200 move 0 1 run 1 100 run 0 100"
FLAT = ("report", "--stdio", "--no-children", "-g", "none", "-s", "sym")


def shares(result):
    rows = re.findall(r"^ +([\d.]+)% +\[\.\] (.*?) *$", result.stdout, re.M)
    return {name: sum(float(part) for part, other in rows if other == name) for _, name in rows}


@pytest.fixture(scope="module")
def program(build):
    return build("known_split.c", "-O2", "-g")


@pytest.fixture(scope="module")
def piped(runners, tmp_path_factory, program):
    """perf's pipe format, which has no build ids."""
    with runners("perf", tmp_path_factory.mktemp("piped")) as perf:
        return perf("record", "-g", "-o", "-", "sh", "-c", f"{program} 100 >/dev/null").data


@pytest.mark.parametrize("output", ["out.data", "-"])
def test_build_ids_are_added(stethos, perf, run, piped, program, output):
    entry = f"{build_id(run, program)} {program}"
    assert entry not in stethos("buildid-list", "-i", "-", input=piped).stdout
    injected = stethos("inject", "-b", "-o", output, input=piped).data
    fields = ("script", "-F", "tid,time,ip,sym")
    for tool in stethos, perf:
        assert entry in tool("buildid-list", "-i", output, input=injected).stdout
        after = tool(*fields, "-i", output, input=injected).stdout
        assert "sixty" in after and after == tool(*fields, "-i", "-", input=piped).stdout


def test_a_file_goes_down_a_pipe_with_its_build_ids(stethos, perf, run, program):
    perf("record", program, 50)
    injected = stethos("inject", "-i", "perf.data").data
    assert shares(perf(*FLAT, "-i", "-", input=injected)) == shares(perf(*FLAT))
    assert build_id(run, program) in perf("buildid-list", "-i", "-", input=injected).stdout


def test_buildid_all_lists_what_was_not_hit(stethos, perf, build):
    library = build("void unused() {}", "-shared", "-fPIC", "-nostartfiles", name="libidle.so")
    command = ("env", f"LD_PRELOAD={library}", build("known_split.c", "-O2"), 20)
    perf("record", "-B", *command)
    for flag, listed in ("-b", False), ("--buildid-all", True):
        stethos("inject", flag, "-i", "perf.data", "-o", "out.data")
        assert ("libidle.so" in perf("buildid-list", "-i", "out.data").stdout) == listed


def test_our_own_recording_keeps_its_stored_names(stethos, perf, program, tmp_path):
    copy = shutil.copy(program, tmp_path)
    stethos("record", "-g", copy, 100)
    script = ("script", "-F", "+srcline")
    before, by_perf = stethos(*script).stdout, shares(perf(*FLAT))
    stethos("inject", "-b", "-i", "perf.data", "-o", "perf.data")
    assert shares(perf(*FLAT)) == by_perf
    os.unlink(copy)
    assert "known_split.c:" in before and stethos(*script).stdout == before


@pytest.mark.parametrize("recorder", ["perf", "stethos", "stethos without the jitdump"])
@pytest.mark.sampled
def test_jit_code_is_named_by_time_in_both_tools(stethos, perf, build, recorder):
    tool = perf if recorder == "perf" else stethos
    tool("record", "-g", "-k", "mono", *tiny_jit(build, REUSE))
    before = stacks(stethos)
    if "without" in recorder:
        assert remove_files_of(stethos)
    stethos("inject", "--jit", "-i", "perf.data", "-o", "jit.data")
    remove_files_of(stethos)
    assert stacks(stethos, "-i", "jit.data") == before
    by_perf = shares(perf(*FLAT, "-i", "jit.data"))
    ours = shares(stethos(*FLAT, "-i", "jit.data"))
    for name, expected in ("early", 20), ("late", 60):
        assert by_perf[name] == approx(expected, abs=8)
        assert by_perf[name] == approx(ours[name], abs=0.05)


def test_the_elf_files_hold_code_lines_and_unwind_data(stethos, run, build, tmp_path):
    pid = int(stethos("record", *tiny_jit(build, "bare 0 hot load 1 cold run 0 50")).stdout)
    (tmp_path / "victim").write_text("untouched")
    (tmp_path / f"jitted-{pid}-0.so").symlink_to("victim")
    stethos("inject", "-j", "-i", "perf.data", "-o", "jit.data")
    assert (tmp_path / "victim").read_text() == "untouched"
    (file,) = tmp_path.glob("jitted-*")
    assert re.search(r"<hot>:.*dec +%rdi", run("objdump", "-d", file).stdout, re.S)
    assert run("addr2line", "-s", "-e", file, "0x84").stdout == "hot.tiny:20\n"
    assert "def_cfa_offset: 24" in run("readelf", "-wf", file).stdout


def test_jit_through_pipes(stethos, perf, build):
    recorded = perf("record", "-k", "mono", "-o", "-", *tiny_jit(build, "load 0 piped run 0 100"))
    injected = stethos("inject", "-b", "-j", input=recorded.data).data
    for tool in stethos, perf:
        assert shares(tool(*FLAT, "-i", "-", input=injected))["piped"] > 80


@pytest.mark.sampled
def test_node(stethos, perf):
    perf("record", "-g", "-k", 1, runtime("node"), "--perf-prof", WORKLOADS / "hot.js", 400)
    stethos("inject", "--jit", "-i", "perf.data", "-o", "jit.data")
    by_perf = shares(perf(*FLAT, "-i", "jit.data"))
    assert sum(part for name, part in by_perf.items() if "hot.js" in name) > 20
    assert share(stacks(stethos, "-i", "jit.data"), "hot.js") > 20


def test_jit_without_a_jitdump_says_so(stethos, piped):
    assert "--perf-prof" in stethos("inject", "-j", "-o", "out.data", input=piped).stderr


@pytest.mark.parametrize("flag", ["--sched-stat", "--itrace", "--strip", "--aslr"])
def test_other_flags_are_refused_by_name(stethos, flag):
    assert flag in stethos("inject", flag, status=129).stderr


def test_bad_input_leaves_the_output_alone(stethos, tmp_path):
    (tmp_path / "out.data").write_text("precious")
    stethos("inject", "-b", "-o", "out.data", input=b"nonsense" * 99, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
